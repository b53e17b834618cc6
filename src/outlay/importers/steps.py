"""An imported attempt's steps: its model calls, with the messages and tools around them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from outlay.core.money import Cost
from outlay.core.usage import Message, ModelCall, ToolCall
from outlay.vendors.reply import ToolSoFar, text_of


class LazyCalls(Sequence[ModelCall]):
    """An attempt's calls, built when first read. Most commands never look at them, and a log can hold millions."""

    def __init__(self, build: Callable[[], Iterable[ModelCall]]) -> None:
        self._build = build

    @cached_property
    def _calls(self) -> tuple[ModelCall, ...]:
        return tuple(self._build())

    def __getitem__(self, index: Any) -> Any:
        return self._calls[index]

    def __len__(self) -> int:
        return len(self._calls)

    def __eq__(self, other: object) -> bool:
        return self._calls == other

    def __hash__(self) -> int:
        return hash(self._calls)

    def __repr__(self) -> str:
        return repr(self._calls)

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, (self._calls,)


def call_without_usage(model: str) -> ModelCall:
    return ModelCall(model, (), Cost(unknown=1), unknown="the file has no usage for it")


def with_messages(conversation: Iterable[Message | ModelCall]) -> Iterator[ModelCall]:
    """The calls of a conversation, each with the messages that came since the call before it."""
    pending: list[Message] = []
    for step in conversation:
        if isinstance(step, Message):
            pending.append(step)
        else:
            yield replace(step, messages=tuple(pending))
            pending.clear()


def tools_of(tool_calls: Any) -> tuple[ToolCall, ...]:
    """The tools in a reply, in OpenAI's shape or in the flat ones of Inspect, tau2-bench and Harbor."""
    tools = []
    for call in objects_in(tool_calls):
        fields = call["function"] if isinstance(call.get("function"), dict) else call
        name = fields.get("name") or fields.get("function") or fields.get("function_name") or ""
        tool = ToolSoFar(name, call.get("id") or call.get("tool_call_id"))
        tool.add(fields.get("arguments"))
        tools.append(tool.call())
    return tuple(tools)


def with_reply(call: ModelCall, message: dict[str, Any]) -> ModelCall:
    return replace(call, tools=tools_of(message.get("tool_calls")), reply=text_of(message.get("content")))


def chat_step(message: dict[str, Any], call: ModelCall) -> Message | ModelCall:
    """One message of a chat. An assistant's is the reply of `call`."""
    if (role := str(message.get("role", ""))) == "assistant":
        return with_reply(call, message)
    answered = str(message.get("tool_call_id") or message.get("id") or "") if role == "tool" else ""
    return Message(role, text_of(message.get("content")), answered)


def objects_in(items: Any) -> list[dict[str, Any]]:
    """The objects of a list. A transcript is shown as far as it has the usual shape, and never refused."""
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []
