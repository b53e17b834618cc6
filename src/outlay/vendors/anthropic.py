"""Anthropic's Messages."""

from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import convert, structs

from outlay.core.tokens import Tokens
from outlay.core.usage import Message, ModelUsage
from outlay.vendors.anthropic_usage import BILLED_REFUSALS, FREE_REFUSALS, Usage, not_understood
from outlay.vendors.counts import shown
from outlay.vendors.reply import HOSTED_TOOL, ReplyParser, ToolSoFar, text_of
from outlay.vendors.vendor import Api, HttpRequest, Prompt, Question, Vendor, bearer, find_key

MAX_REPLY_TOKENS = 4096
"""The API needs a limit. This leaves room for a model that thinks before it answers a `Question`."""

_TOOL_BLOCKS = ("tool_use", "server_tool_use", "mcp_tool_use")
_OTHER_BLOCKS = ("thinking", "redacted_thinking", "compaction", "container_upload", "mcp_tool_listing")
_CONTAINER_TOOLS = ("code_execution", "bash_code_execution", "text_editor_code_execution")


def _model_usage(usage: Usage, model: str) -> ModelUsage:
    *tokens, searches = usage.counts()
    return ModelUsage(usage.model or model, Tokens(*tokens), usage.tier(), region=usage.region(), searches=searches)


def _updated(earlier: Usage, later: Usage) -> Usage:
    """A delta's counts are cumulative. It leaves out those that have not changed, or some gateways give them as 0.

    A zero stands only if the delta accounts for the whole prompt, as when it moves the input to the cache.
    """
    is_whole = sum(later.counts()[:4]) >= sum(earlier.counts()[:4])
    given = {name: value for name, value in structs.asdict(later).items() if value is not None}
    if not is_whole:
        given = {name: value for name, value in given.items() if value}
        if not any(later.counts()[2:4]):
            given.pop("cache_creation", None)
    if earlier.output_tokens and not later.output_tokens:
        given.pop("output_tokens", None)
    if not later.counts()[5]:
        given.pop("server_tool_use", None)
    return structs.replace(earlier, **given)


class MessagesParser(ReplyParser):
    _so_far = Usage()
    _gave_output = _ran_code = _used_web = False
    _fallbacks: tuple[str | None, ...] = ()
    """The category in which each model before the last declined."""
    _stop: Mapping[str, Any] = {}

    def read_output(self, event: Any) -> None:
        match event.get("type"):
            case "content_block_start":
                self._block(event["content_block"], event.get("index"))
            case "content_block_delta":
                self.add_text(event["delta"].get("text"))
                if (piece := event["delta"].get("partial_json")) and event.get("index") in self.tools_so_far:
                    self.tools_so_far[event.get("index")].add(piece)
            case _:
                message = event.get("message") or event
                for block in message.get("content") or ():
                    self._block(block, object())
                if (ending := event.get("delta") or message).get("stop_reason"):
                    self._stop, self.model_stopped = ending, True
                    self.expect_tools(ending["stop_reason"] == "tool_use")

    def _block(self, block: Any, place: object) -> None:
        kind = block.get("type", "text").removeprefix("incomplete_")
        self._gave_output = kind != "fallback"
        if kind == "text":
            self.add_text(block.get("text"))
        elif kind in _TOOL_BLOCKS:
            self.start_tool(place, ToolSoFar(block["name"], block.get("id"), block.get("input")))
            if kind == "server_tool_use":
                self._ran_code |= block["name"] in _CONTAINER_TOOLS
                self._used_web |= block["name"] in ("web_search", "web_fetch")
        elif kind == "fallback":
            self._fallbacks += ((block.get("trigger") or {}).get("category"),)
        elif kind not in _OTHER_BLOCKS and not kind.endswith("_tool_result"):
            self.unknown_item(kind)

    def read_usage(self, event: Any) -> bool:
        kind = event.get("type")
        self.saw_last_event = self.saw_last_event or kind == "message_stop"
        message = event.get("message") or event
        self.name_model(message.get("model"))
        if (given := message.get("usage")) is None:
            return False
        later = convert(given, Usage)
        usage = self._so_far = _updated(self._so_far, later)
        self.note(*not_understood(given))
        self.read_bill(given)
        own = [] if self._is_free_refusal() else usage.own_steps()
        steps = [*own, *(step for _, step in usage.extra_steps(self._fallbacks))]
        self.usage = tuple(_model_usage(step, self.model) for step in steps)
        self.is_free = not steps
        self._check_charges(usage, given.get("total_tokens"))
        self.model_stopped = kind != "message_start"
        self.usage_is_final = self.model_stopped and usage.input_tokens is not None and later.output_tokens is not None
        return False

    def _is_free_refusal(self) -> bool:
        if self._stop.get("stop_reason") != "refusal" or self._gave_output or not self._stop.get("stop_details"):
            return False
        self._check_category(category := self._stop["stop_details"].get("category"))
        return category in FREE_REFUSALS

    def _check_category(self, category: str | None) -> None:
        if category not in (*FREE_REFUSALS, *BILLED_REFUSALS):
            self.note(f"a refusal in the category {shown(category)}")

    def _check_charges(self, usage: Usage, total: object) -> None:
        declined = list(usage.declined().values())
        fell_back = any(step.type == "fallback_message" for step in usage.iterations or ())
        if not all(declined[len(self._fallbacks) :]) or (fell_back and not usage.fallback_model()):
            self.unknown_charge = "a fallback model took over, and the reply does not say which tries were billed"
        for gave_output, category in zip(declined, self._fallbacks, strict=False):
            if not gave_output:
                self._check_category(category)
        if self._ran_code and not self._used_web:  # the container is free beside the web tools
            self.unknown_charge = HOSTED_TOOL
        # A gateway's total may leave out the cache. If the input is large enough, it may instead include the cache.
        fresh, *cache, output, _ = usage.counts()
        if total and not (fresh < sum(cache) and total == fresh + output):
            self.check_total("usage.total_tokens", total, fresh + sum(cache) + output)


def _messages(turn: Any) -> Iterator[Message]:
    content = turn["content"]
    if isinstance(content, list):
        for block in content:
            if block.get("type") == "tool_result":
                yield Message("tool", text_of(block.get("content")), str(block.get("tool_use_id", "")))
        content = [block for block in content if block.get("type") in ("text", "image", "document")]
    yield Message(str(turn["role"]), text_of(content))


def _request(question: Question, environment: Mapping[str, str]) -> HttpRequest:
    key = find_key(VENDOR.key_variables, environment)
    login = {"x-api-key": key} if environment.get("ANTHROPIC_API_KEY") else bearer(key)
    body: dict[str, Any] = {
        "model": question.model,
        "max_tokens": MAX_REPLY_TOKENS,
        "system": question.system,
        "messages": [{"role": "user", "content": question.user}],
    }
    if question.schema:
        body["output_config"] = {"format": {"type": "json_schema", "schema": question.schema}}
    return HttpRequest("/v1/messages", {"anthropic-version": "2023-06-01", **login}, body)


PROMPT = Prompt(("system",), ("messages",), _messages)
VENDOR: Vendor = Vendor(
    name="anthropic",
    model_prefixes=("claude",),
    default_url="https://api.anthropic.com",
    url_variable="ANTHROPIC_BASE_URL",
    other_url_variables=("ANTHROPIC_API_BASE", "ANTHROPIC_API_URL"),
    key_variables=("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    apis=(
        Api(
            "messages",
            ("/messages", ":rawPredict", ":streamRawPredict"),  # the last two are Vertex's
            MessagesParser,
            ("max_tokens",),
            prompt=PROMPT,
        ),
    ),
    free_path_endings=(
        *("/count_tokens", "/count-tokens", "/count-tokens:rawPredict", "/files", "/cancel", "/token"),
        *("/event_logging/batch", "/event_logging/v2/batch"),  # the Agent SDK's telemetry
    ),
    request=_request,
)
