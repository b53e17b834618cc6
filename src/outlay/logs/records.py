"""Decoding that the readers share. Only the fields that a reader declares are built, which is most of the speed."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Annotated, Generic, TypeVar

import msgspec

from outlay.logs.findings import MAX_COUNT, Findings

Record = TypeVar("Record")
Line = bytes | bytearray
Count = Annotated[int, msgspec.Meta(ge=0, le=MAX_COUNT)] | None
Instant = Annotated[datetime, msgspec.Meta(tz=True)] | None
Text = str | None
NOTHING = msgspec.Raw(b"null")

_EPOCH, _MILLISECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(milliseconds=1)
_HEAD_BYTES, _TAIL_BYTES = 256, 1024
_HALF_CHARACTER = rb"(?i)\\ud[89a-f][0-9a-f]{2}"


class Shape(Generic[Record]):
    """One agent's JSON records."""

    def __init__(
        self, record: type[Record], telling: Sequence[bytes], idle: bytes = b"\0", unless: bytes = b""
    ) -> None:
        """A record of another shape is a problem only if it holds one of `telling`.

        A line is not decoded if it has `idle` near its start, `unless` that is near its end. This is a shortcut for
        the layout that the agent itself writes, so such a line must mean nothing when it is decoded either.
        """
        self._decode = msgspec.json.Decoder(record).decode
        self._telling, self._idle, self._unless = telling, idle, unless

    def each(self, lines: Sequence[Line], first: int, found: Findings) -> Iterator[tuple[int, Record]]:
        """Each record with its line number."""
        decode, idle, unless = self._decode, self._idle, self._unless
        for number, line in enumerate(lines, first):
            if line.find(idle, 0, _HEAD_BYTES) < 0 or (unless and line.rfind(unless, -_TAIL_BYTES) >= 0):
                try:
                    yield number, decode(line)
                except (ValueError, RecursionError):
                    if (record := self.one(line, number, found)) is not None:
                        yield number, record

    def one(self, text: Line, number: int, found: Findings) -> Record | None:
        if not text.strip():
            return None
        try:
            # JavaScript writes half a character where it cuts a string, and editors add a byte-order mark.
            return self._decode(re.sub(_HALF_CHARACTER, rb"\\ufffd", text.removeprefix(b"\xef\xbb\xbf")))
        except msgspec.ValidationError as error:
            if any(word in text for word in self._telling):
                found.problem(number, f"a record has an unknown form ({error})")
        except (ValueError, RecursionError):
            found.problem(number, "not valid JSON")
        return None


def milliseconds(instant: datetime | None) -> int:
    return (instant - _EPOCH) // _MILLISECOND if instant else 0


class Part(msgspec.Struct, gc=False):
    type: Text = None
    text: Text = None


_decode_content = msgspec.json.Decoder(str | list[Part] | None).decode


def opening_words(content: msgspec.Raw) -> str | None:
    """How a user's message starts, which tells a person from the harness. None if it is a tool's result."""
    if len(content) > 1 << 20:  # a paste or a picture, not worth a copy in memory
        return None if re.search(rb'"(tool_result|functionResponse)"', content) else ""
    try:
        parts = _decode_content(content)
    except ValueError:
        return ""
    if isinstance(parts, str):
        return parts[:40].lstrip()
    if not parts or any(part.type == "tool_result" for part in parts):
        return None
    texts = [part.text for part in parts if part.text is not None]
    # Editors and the harness put their context ahead of the person's words.
    return texts[-1][:40].lstrip() if texts else "" if parts[0].type else None
