"""Amazon Bedrock's Converse, and Anthropic's models behind its InvokeModel. No base URL leads here, only the proxy."""

from base64 import b64decode
from collections.abc import Iterator, Mapping
from typing import Any

from outlay.core.tokens import Tokens
from outlay.core.usage import Message, ModelUsage
from outlay.vendors import anthropic
from outlay.vendors.counts import count, numbers_in, shown, unknown_counts
from outlay.vendors.reply import HOSTED_TOOL, OTHER_RATES, ReplyParser, ToolSoFar, decode_json, text_of
from outlay.vendors.vendor import Api, Prompt

_COUNTS = ("inputTokens", "cacheReadInputTokens", "cacheWriteInputTokens", "outputTokens", "totalTokens")
_RESTATED = ("cacheReadInputTokenCount", "cacheWriteInputTokenCount")
_GUARDRAIL = "the call used a guardrail, which has a fee of its own"
_KNOWN_BLOCKS = {"text", "toolUse", "toolResult", "reasoningContent", "citation", "citationsContent"}


class _ConverseParser(ReplyParser):
    def read_output(self, event: Any) -> None:
        for block in event.get("output", {}).get("message", {}).get("content", ()):
            self._block(block, object())
        if piece := event.get("start") or event.get("delta"):
            self._block(piece, event.get("contentBlockIndex"))
        if reason := event.get("stopReason"):
            self.model_stopped = True
            self.expect_tools(reason == "tool_use")

    def _block(self, block: Any, place: object) -> None:
        self.add_text(block.get("text"))
        if tool := block.get("toolUse"):
            if "name" in tool:
                self.start_tool(place, ToolSoFar(tool["name"], tool.get("toolUseId")))
            self.tools_so_far[place].add(tool.get("input"))
            if tool.get("type") == "server_tool_use":
                self.unknown_charge = HOSTED_TOOL
        for kind in block.keys() - _KNOWN_BLOCKS:
            if kind in ("image", "audio", "video"):
                self.unknown_charge = OTHER_RATES
            else:
                self.unknown_item(kind)

    def read_usage(self, event: Any) -> bool:
        if not (usage := event.get("usage")):
            return False
        numbers, trace = numbers_in(usage), event.get("trace", {})
        fresh, read, written, output, total = (count(numbers, name) for name in _COUNTS)
        write_1h = sum(
            count(numbers_in(each), "inputTokens") for each in usage.get("cacheDetails", ()) if each["ttl"] == "1h"
        )
        self.note(*unknown_counts(numbers, _COUNTS + _RESTATED))
        self.check_total("usage.totalTokens", total, fresh + read + written + output)
        self.name_model(trace.get("promptRouter", {}).get("invokedModelId"))
        if trace.get("guardrail"):
            self.unknown_charge = _GUARDRAIL
        tier = event.get("serviceTier", {}).get("type", "default")
        if tier == "default":
            tier = event.get("performanceConfig", {}).get("latency", "standard")
        tokens = Tokens(fresh, read, max(0, written - write_1h), write_1h, output)
        self.usage = (ModelUsage(self.model, tokens, tier),)
        self.usage_is_final = self.saw_last_event = True
        return False


class _InvokeParser(anthropic.MessagesParser):
    """The body is the model's maker's own. In a stream, each of its events is wrapped in base64."""

    def parse(self, document: bytes) -> bool:
        wrapper = decode_json(document)
        is_wrapped = isinstance(wrapper, dict) and isinstance(wrapper.get("bytes"), str)
        return super().parse(b64decode(wrapper["bytes"]) if is_wrapped else document)

    def name_model(self, name: object) -> None:
        """The request's name stands, since its prefix, such as `us.` or `global.`, decides the price."""


def _messages(turn: Any) -> Iterator[Message]:
    for block in turn["content"]:
        if result := block.get("toolResult"):
            yield Message("tool", text_of(result.get("content")), str(result.get("toolUseId", "")))
    files = ["[file]" for block in turn["content"] if block.keys() & {"image", "document", "video", "audio"}]
    yield Message(str(turn["role"]), text_of([block.get("text") for block in turn["content"]] + files))


def guardrail_fee(headers: Mapping[str, str], request: bytes) -> str:
    """Why a request has a charge that its reply will not show unless a trace was asked for. Empty if it has none."""
    return _GUARDRAIL if "x-amzn-bedrock-guardrailidentifier" in headers or b'"guardrailConfig"' in request else ""


def tier_in(headers: Mapping[str, str]) -> str:
    """The tier of a reply to InvokeModel, whose body does not give it. Empty for the standard one."""
    named = (headers.get(f"x-amzn-bedrock-{name}", "") for name in ("service-tier", "performanceconfig-latency"))
    return next((shown(tier) for tier in named if tier not in ("", "default", "standard")), "")


def refuses_key(headers: Mapping[str, str]) -> bool:
    """Whether a reply says that the key is unknown or has expired, which AWS does with a 403."""
    return headers.get("x-amzn-errortype", "").startswith(("ExpiredToken", "UnrecognizedClient"))


APIS = (
    Api(
        "converse",
        ("/converse", "/converse-stream"),
        _ConverseParser,
        ("inferenceConfig.maxTokens",),
        prompt=Prompt(("system",), ("messages",), _messages),
    ),
    Api("invoke", ("/invoke", "/invoke-with-response-stream"), _InvokeParser, ("max_tokens",), prompt=anthropic.PROMPT),
)
