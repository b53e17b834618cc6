"""The text of a full trace. It has a file of its own, and is read only when a run's calls are asked for.

A line is one attempt's calls, or one long text that those lines name by its offset. So a prompt that every run sends is
stored once.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from outlay.core.usage import Message, ModelCall, ToolCall
from outlay.files.node import is_too_deep
from outlay.journal.redaction import Redactor

MAX_TEXT_CHARACTERS = 50_000
"""Of one message, one reply, or one tool's arguments."""
MAX_RUN_CHARACTERS = 2_000_000
MAX_ROUND_BYTES = 1 << 30
_SHARED_CHARACTERS = 200
"""A shorter text is not worth a line of its own."""
_MAX_REMEMBERED_CHARACTERS = 8 << 20


class _Call(msgspec.Struct, omit_defaults=True, gc=False):
    messages: list[tuple[str, str | int, str]] = []
    """Each one's role, its text or the offset of that, and the tool call that it answers."""
    reply: str | None = None
    tools: list[tuple[str, Any]] = []
    """Each one's id and arguments."""


class _Line(msgspec.Struct, gc=False):
    attempt: int
    calls: dict[int, _Call]
    """By their numbers in the journal."""


class AttemptText:
    """One attempt's text, held until it ends. By then the meter has seen every key that the text might hold."""

    def __init__(self) -> None:
        self.calls: dict[int, _Call] = {}
        self._characters_left = MAX_RUN_CHARACTERS

    def add_request(self, number: int, messages: Sequence[Message]) -> None:
        self.calls[number] = _Call([(each.role, self._cut(each.text), each.tool_call_id) for each in messages])

    def add_reply(self, number: int, reply: str | None, tools: Sequence[ToolCall]) -> None:
        call = self.calls[number]
        call.tools = [(each.id, self._arguments(each.arguments)) for each in tools]
        call.reply = reply and self._cut(reply)

    def _arguments(self, arguments: Any) -> Any:
        """Arguments that are too long, or that could not be read back, are kept as text."""
        if isinstance(arguments, str):
            return self._cut(arguments)
        try:
            text = msgspec.json.encode(arguments).decode()
        except (ValueError, OverflowError, RecursionError):
            return "[not valid JSON]"
        kept = self._cut(text)
        return arguments if kept == text and not is_too_deep(arguments) else kept

    def _cut(self, text: str) -> str:
        room = min(MAX_TEXT_CHARACTERS, self._characters_left)
        self._characters_left -= min(room, len(text))
        if len(text) > room:
            text = f"{text[:room]}[{len(text) - room:,} characters left out]"
        return text if text.isascii() else text.encode(errors="replace").decode()


class TraceWriter:
    def __init__(self, path: Path, redactor: Redactor) -> None:
        self._path, self._redactor = path, redactor
        self._offsets: dict[str, int] = {}
        """Of the long texts that were written lately, by the text before it was redacted."""
        self._remembered_characters = 0

    def write(self, attempt: int, text: AttemptText) -> int | None:
        """Returns the offset of the attempt's line, or None if the round has reached its limit."""
        with open(self._path, "ab") as file:
            if file.tell() >= MAX_ROUND_BYTES:
                return None
            redact = self._redactor.value
            for call in text.calls.values():
                call.messages = [(role, self._stored(str(said), file), redact(to)) for role, said, to in call.messages]
                call.reply, call.tools = redact(call.reply), redact(call.tools)
            return _append(file, _Line(attempt, text.calls))

    def _stored(self, text: str, file: BinaryIO) -> str | int:
        if len(text) < _SHARED_CHARACTERS:
            return self._redactor.text(text)
        if text not in self._offsets:
            self._remembered_characters += len(text)
            if self._remembered_characters > _MAX_REMEMBERED_CHARACTERS:
                self._offsets, self._remembered_characters = {}, len(text)
            self._offsets[text] = _append(file, self._redactor.text(text))
        return self._offsets[text]


def _append(file: BinaryIO, value: object) -> int:
    offset = file.tell()
    file.write(msgspec.json.encode(value) + b"\n")
    return offset


class CallsWithTextOnDisk(Sequence[ModelCall]):
    """An attempt's calls. If the file has been deleted, as before sharing a round, they come without their text."""

    __slots__ = ("_numbers", "_place", "without_text")

    def __init__(
        self, calls: Sequence[ModelCall], numbers: Sequence[int], path: Path, attempt: int, offset: int
    ) -> None:
        self.without_text, self._numbers, self._place = calls, numbers, (path, attempt, offset)

    def __len__(self) -> int:
        return len(self.without_text)

    def __getitem__(self, index: Any) -> Any:
        return tuple(self)[index]

    def __iter__(self) -> Iterator[ModelCall]:
        try:
            return iter(self._read())
        except (OSError, ValueError):
            return iter(self.without_text)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and tuple(self) == tuple(other)

    def _read(self) -> list[ModelCall]:
        path, attempt, offset = self._place
        with open(path, "rb") as file:

            def line_at(offset: int) -> bytes:
                file.seek(offset)
                return file.readline()

            def with_text(call: ModelCall, text: _Call) -> ModelCall:
                messages = tuple(
                    Message(role, said if isinstance(said, str) else msgspec.json.decode(line_at(said), type=str), to)
                    for role, said, to in text.messages
                )
                tools = zip(call.tools, text.tools, strict=False)
                named = tuple(ToolCall(tool.name, arguments, call_id) for tool, (call_id, arguments) in tools)
                return replace(call, messages=messages, reply=text.reply, tools=named)

            line = msgspec.json.decode(line_at(offset), type=_Line)
            texts = line.calls if line.attempt == attempt else {}
            pairs = zip(self.without_text, self._numbers, strict=True)
            return [with_text(call, texts[number]) if number in texts else call for call, number in pairs]
