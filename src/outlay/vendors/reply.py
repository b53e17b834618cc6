"""What every API's reply parser shares: the usage, tools and text so far, and what was not understood."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from msgspec import DecodeError, Raw
from msgspec.json import Decoder

from outlay.core.usage import ModelUsage, ToolCall
from outlay.vendors.counts import bill_in, shown

OTHER_RATES = "the call used audio or image tokens, which have their own rates"
HOSTED_TOOL = "the call used a hosted tool with a fee of its own"
WRONG_SHAPE = (ValueError, LookupError, TypeError, AttributeError, RecursionError)
"""What reading decoded JSON raises when it is not laid out as expected."""

_ACCOUNT_ERRORS = (
    rb"credit balance is too low|reached your specified (workspace )?API usage limits"
    rb'|"(billing_error|budget_exceeded|API_KEY_INVALID)"'
)
_MAX_NOTES = 20
_ANY_JSON = Decoder()


def decode_json(document: bytes | Raw, decoder: Decoder[Any] = _ANY_JSON) -> Any:
    """Half of a surrogate pair, as in an emoji that was cut in two, becomes a question mark."""
    try:
        return decoder.decode(document)
    except DecodeError:
        return decoder.decode(json.dumps(json.loads(bytes(document)), ensure_ascii=False).encode(errors="replace"))


def refuses_account(error: bytes) -> bool:
    """Whether an error's body says that the credit has run out or the key is wrong.

    Anthropic and Gemini send these with HTTP 400, and LiteLLM with 422, as if the request were at fault.
    """
    return bool(re.search(_ACCOUNT_ERRORS, error))


def json_text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def text_of(content: Any, separator: str = "\n") -> str:
    """The text of a string, a part or a list of parts. An image is `[image]`, and a model's thinking is left out."""
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list):
        return separator.join(filter(None, (text_of(part, separator) for part in content)))
    if isinstance(content, dict):
        if content.get("type") == "thinking":
            return ""
        for field in ("text", "refusal", "parts"):
            if field in content:
                return text_of(content[field], separator)
        if "type" in content:
            return f"[{shown(content['type'])}]"
    return json_text(content)


class ToolSoFar:
    """A tool call whose arguments may still be arriving."""

    def __init__(self, name: str, id: str | None, arguments: Any = None) -> None:
        self.name, self.id = str(name), str(id or "")
        self._arguments = arguments
        self._pieces: list[str] = []

    def add(self, arguments: Any) -> None:
        """Take a piece of the arguments' JSON, or all of them decoded."""
        if isinstance(arguments, str):
            self._pieces.append(arguments)
        elif arguments is not None:
            self._arguments = arguments

    def call(self) -> ToolCall:
        """Arguments that are not JSON, such as a custom tool's input, stay text."""
        if not (text := "".join(self._pieces)).strip():
            return ToolCall(self.name, {} if self._arguments is None else self._arguments, self.id)
        try:
            return ToolCall(self.name, decode_json(text.encode()), self.id)
        except (ValueError, RecursionError):
            return ToolCall(self.name, text, self.id)


class ReplyParser(ABC):
    """One response so far, from its JSON documents in order: each event of a stream, or the whole body."""

    decoder: Decoder[Any] = _ANY_JSON

    def __init__(self, model: str) -> None:
        self.model = model
        """The one requested, until the response names its own."""
        self.usage: tuple[ModelUsage, ...] = ()
        self.is_free = False
        """The response reports usage that the vendor does not bill."""
        self.model_stopped = False
        """The model has stopped generating, so that waiting for the rest costs nothing."""
        self.usage_is_final = False
        """`usage` covers the whole call."""
        self.saw_last_event = False
        """A client may take this event as the end of the response."""
        self.unknown_charge = ""
        """A charge that `usage` cannot express."""
        self.billed_usd: Decimal | None = None
        self.not_understood: list[str] = []
        self.output_unread = False
        """Some of the output could not be read, and it may have asked for a tool."""
        self.keeps_text = False
        self.tools_so_far: dict[object, ToolSoFar] = {}
        """By the place that a stream's later pieces refer to."""
        self._tools: list[ToolSoFar] = []
        self._text: list[str] = []

    @abstractmethod
    def read_output(self, event: Any) -> None:
        """Take the tools and text of one decoded document."""

    @abstractmethod
    def read_usage(self, event: Any) -> bool:
        """Take its usage, and return whether it holds nothing else."""

    def parse(self, document: bytes) -> bool:
        """Return whether the document holds usage and nothing else. Raises `ValueError` if it is not JSON."""
        if document == b"[DONE]":  # the end of a chat's stream, and at some gateways of any stream
            self.saw_last_event = True
            return False
        decoded = decode_json(document, self.decoder)
        if not isinstance(decoded, list):
            return self._read(decoded)
        for event in decoded:  # Gemini's stream without `alt=sse` is one array
            self._read(event)
        return False

    def _read(self, event: Any) -> bool:
        """Output of a strange shape does not lose the usage, nor the other way round."""
        try:
            self.read_output(event)
        except WRONG_SHAPE:
            self.output_unread = True
        try:
            return self.read_usage(event)
        except WRONG_SHAPE:
            self.usage_is_final = False
            return False

    def name_model(self, name: object) -> None:
        if name and isinstance(name, str):
            self.model = name

    def read_bill(self, usage: Mapping[str, Any]) -> None:
        if (bill := bill_in(usage)) is not None:
            self.billed_usd = bill or self.billed_usd or bill

    def note(self, *not_understood: str) -> None:
        for each in not_understood:
            if each not in self.not_understood and len(self.not_understood) < _MAX_NOTES:
                self.not_understood.append(each)

    def check_total(self, name: str, given: object, counted: int) -> None:
        if given != counted:
            self.note(f"{name}, which is not the sum of the other counts")

    def unknown_item(self, kind: object) -> None:
        self.output_unread = True
        self.note(f"an output item of type {shown(kind)}")

    def start_tool(self, place: object, tool: ToolSoFar) -> ToolSoFar:
        self.tools_so_far[place] = tool
        self._tools.append(tool)
        return tool

    def expect_tools(self, stopped_for_them: bool) -> None:
        self.output_unread |= stopped_for_them and not self._tools

    def add_text(self, content: Any) -> None:
        if self.keeps_text and content:
            self._text.append(text_of(content, ""))

    def forget_output(self) -> None:
        self._tools, self._text = [], []

    def tools(self) -> tuple[ToolCall, ...]:
        return tuple(tool.call() for tool in self._tools)

    def text(self) -> str:
        return "".join(self._text)
