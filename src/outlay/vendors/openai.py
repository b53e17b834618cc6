"""OpenAI's Chat Completions, Responses and Embeddings, and the many servers that imitate them."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, TypedDict

from msgspec import Raw
from msgspec.json import Decoder, decode

from outlay.core.usage import Message
from outlay.vendors.openai_usage import OpenAIParser
from outlay.vendors.reply import HOSTED_TOOL, ToolSoFar, text_of
from outlay.vendors.vendor import Api, HttpRequest, Prompt, Question, Vendor, bearer, find_key

_SEARCH_MODEL = re.compile(r"-search-(preview|api)|:online$")
_TOOLS_WITH_FEES = {"code_interpreter_call", "file_search_call", "image_generation_call", "x_search_call"}
_NAMED_TOOLS = {"function_call", "custom_tool_call", "mcp_call", "mcp_approval_request"}
_BUILT_IN_TOOLS = _TOOLS_WITH_FEES | {
    *("web_search_call", "computer_call", "shell_call", "local_shell_call", "apply_patch_call", "tool_search_call"),
    *("clock_call", "video_metadata_call", "video_read_call"),
}
_OTHER_ITEMS = {
    *("reasoning", "reasoning_deadline", "current_time_reminder", "compaction", "configuration_update"),
    *("program", "additional_tools", "mcp_list_tools", "mcp_approval_response"),
}
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")
_ACCOUNT_HEADERS = {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"}


class _Response(TypedDict, total=False):
    """A response, or an event that wraps one, less the request's tools and instructions, which it repeats."""

    type: Any
    response: "_Response | None"
    item: Any
    status: Any
    model: Any
    service_tier: Any
    output: Any
    usage: Any


class _ChatParser(OpenAIParser):
    def read_output(self, event: Any) -> None:
        for choice in event.get("choices") or ():
            whole, number = choice.get("message"), choice.get("index") or 0
            message = choice.get("delta") or whole or {"content": choice.get("text")}
            if not number:
                self.add_text(message.get("content") or message.get("refusal"))
            for call in message.get("tool_calls") or ():
                place = object() if message is whole else (number, call.get("index"))
                self._tool(place, call.get("id"), call.get("function") or call.get("custom") or {})
            if function := message.get("function_call"):
                self._tool(number, None, function)
            self.expect_tools(choice.get("finish_reason") in ("tool_calls", "function_call"))

    def _tool(self, place: object, id: str | None, function: Any) -> None:
        """A call, or a piece of one. Some servers give every call the same index, and some repeat its name."""
        tool, name = self.tools_so_far.get(place), function.get("name") or ""
        if tool is None or (name and tool.name and id and id != tool.id):
            tool = self.start_tool(place, ToolSoFar(name, id))
        elif name != tool.name:
            tool.name += name
        tool.add(function.get("arguments") or function.get("input"))

    def read_usage(self, event: Any) -> bool:
        self.read_head(event)
        choices = event.get("choices") or ()
        self.model_stopped |= any(choice.get("finish_reason") for choice in choices)
        # In a stream, Groq and Moonshot each have a place of their own for it.
        usage = event.get("usage") or (event.get("x_groq") or {}).get("usage") or (choices and choices[0].get("usage"))
        if not usage:
            self.usage_is_final = self.usage_is_final and self.model_stopped
            return False
        self.count(usage)
        if _SEARCH_MODEL.search(self.model):
            self.unknown_charge = "a search model has a fee for each call, which its reply does not give"
        # Some servers put a running count on every chunk.
        self.usage_is_final = self.model_stopped or not choices
        return not choices


class _EmbeddingsParser(OpenAIParser):
    decoder = Decoder(_Response)  # which skips the vectors

    def read_output(self, event: Any) -> None:
        self.model_stopped = True

    def read_usage(self, event: Any) -> bool:
        self.read_head(event)
        if usage := event.get("usage"):  # some servers give only the total
            self.count({"prompt_tokens": usage.get("total_tokens"), "completion_tokens": 0} | usage)
        return False


class _ResponsesParser(OpenAIParser):
    decoder = Decoder(_Response)
    _searches = 0

    def read_output(self, event: Any) -> None:
        """The last event repeats the items that came before it, but some servers leave them out there."""
        items = [event["item"]] if event.get("type") == "response.output_item.done" else []
        response = event.get("response", {}) if str(event.get("type")).startswith("response.") else event
        if output := response.get("output"):
            items, self._searches = output, 0
            self.forget_output()
        for item in items:
            self._item(item)

    def _item(self, item: Any) -> None:
        kind = item.get("type", "message")
        if kind == "message":
            self.add_text(item.get("content") if item.get("role", "assistant") == "assistant" else None)
        elif kind in _NAMED_TOOLS or kind in _BUILT_IN_TOOLS:
            name = item["name"] if kind in _NAMED_TOOLS else kind.removesuffix("_call")
            tool = self.start_tool(object(), ToolSoFar(name, item.get("call_id") or item.get("id")))
            given = (item.get(field) for field in ("arguments", "input", "action", "actions", "operation", "code"))
            tool.add(next(filter(None, given), None))
            # Opening a page or finding in one is a web_search_call too, but only a search has a fee.
            self._searches += kind == "web_search_call" and (item.get("action") or {}).get("type", "search") == "search"
            if kind in _TOOLS_WITH_FEES or (item.get("environment") or {}).get("type", "local") != "local":
                self.unknown_charge = HOSTED_TOOL
        elif kind not in _OTHER_ITEMS and not kind.endswith("_output"):
            self.unknown_item(kind)

    def read_usage(self, event: Any) -> bool:
        if event.get("type") in _LAST_EVENTS:
            self.model_stopped = self.saw_last_event = True
        response = event.get("response") or event
        if response.get("status") in ("queued", "in_progress"):
            if response is event:
                self.unknown_charge = "the response goes on in the background"
        elif usage := response.get("usage"):
            self.read_head(response)
            self.count(usage, self._searches)
            self.usage_is_final = True
        self.model_stopped |= response.get("status") in ("completed", "incomplete")
        return False


def _messages(turn: Any) -> Iterator[Message]:
    """A chat's message, or an item of a response's input."""
    if role := turn.get("role"):
        role = {"developer": "system", "function": "tool"}.get(role, role)
        yield Message(str(role), text_of(turn.get("content")), str(turn.get("tool_call_id") or ""))
    elif "output" in turn:
        yield Message("tool", text_of(turn["output"]), str(turn.get("call_id") or ""))


def _ask_for_usage(fields: Mapping[str, Raw]) -> dict[str, Any]:
    """A chat stream has no usage unless the request asks for it."""
    if "stream" not in fields or decode(fields["stream"]) is not True:
        return {}
    given = decode(fields.get("stream_options", b"null"))
    options = given if isinstance(given, dict) else {}
    return {} if options.get("include_usage") else {"stream_options": options | {"include_usage": True}}


def _request(question: Question, environment: Mapping[str, str]) -> HttpRequest:
    messages = [{"role": "system", "content": question.system}, {"role": "user", "content": question.user}]
    account = {header: environment[name] for header, name in _ACCOUNT_HEADERS.items() if environment.get(name)}
    headers = bearer(find_key(VENDOR.key_variables, environment)) | account
    body: dict[str, Any] = {"model": question.model, "messages": messages}
    if question.schema:
        answer = {"name": "answer", "strict": True, "schema": question.schema}
        body["response_format"] = {"type": "json_schema", "json_schema": answer}
    return HttpRequest("/chat/completions", headers, body)


VENDOR: Vendor = Vendor(
    name="openai",
    model_prefixes=("gpt",),
    default_url="https://api.openai.com/v1",
    url_variable="OPENAI_BASE_URL",
    other_url_variables=("OPENAI_API_BASE",),
    key_variables=("OPENAI_API_KEY",),
    apis=(
        Api(
            "chat",
            ("/completions",),
            _ChatParser,
            ("max_completion_tokens", "max_tokens"),
            _ask_for_usage,
            Prompt((), ("messages", "prompt"), _messages),
        ),
        Api(
            "responses",
            ("/responses", "/responses/compact"),
            _ResponsesParser,
            ("max_output_tokens",),
            prompt=Prompt(("instructions",), ("input",), _messages),
        ),
        Api("embeddings", ("/embeddings",), _EmbeddingsParser),
    ),
    free_path_endings=(
        *("/input_tokens", "/tokenize", "/moderations", "/files", "/conversations", "/cancel"),
        "/traces/ingest",  # the Agents SDK's, sent by default
    ),
    request=_request,
)
