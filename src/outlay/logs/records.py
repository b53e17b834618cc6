"""What a reader must do, and the decoding that readers share."""

import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from typing import Annotated, Any, Generic, Protocol, TypeVar

import msgspec

from outlay.logs.agents import LogFile
from outlay.logs.findings import LAST_INSTANT_MS, MAX_COUNT, Counts, Findings
from outlay.vendors import counts

Record = TypeVar("Record")
State = TypeVar("State")
Line = bytes | bytearray
Count = Annotated[int, msgspec.Meta(ge=0, le=MAX_COUNT)] | None
Instant = Annotated[datetime, msgspec.Meta(tz=True)] | None
Milliseconds = Annotated[int, msgspec.Meta(ge=0, le=LAST_INSTANT_MS)] | None
Text = str | None
NOTHING = msgspec.Raw(b"null")
UNKNOWN_FORMAT = "the log is in an unknown format"

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_HALF_CHARACTER = rb"(?i)\\ud[89a-f][0-9a-f]{2}"
_UNKNOWN_FIELD = r"(?s)Object contains unknown field `(.*)` - at `\$(.*)`"
_REMEMBERED_FIELDS, _MOST_UNKNOWN_FIELDS = 32, 256


class LogReader(Protocol[State]):
    """Turns one log into findings. Each agent's `reader.py` has one, named `Reader`.

    It overrides the methods for the formats that its agent writes.
    """

    state_type: type[State]
    state: State
    """What must survive until the next scan. It is stored as JSON, so its names must not change. It holds no text."""

    def __init__(self, file: LogFile, state: State | None) -> None:
        """`state` is None at the top of a log."""

    def read_lines(self, lines: Sequence[Line], first: int, found: Findings) -> None:
        """Read the next whole lines of a JSONL file, which are numbered from `first`."""
        found.problem(0, UNKNOWN_FORMAT)

    def read_document(self, content: bytes, found: Findings) -> None:
        """Read all of a JSON file."""
        found.problem(0, UNKNOWN_FORMAT)

    def read_database(self, found: Findings) -> None:
        """Read what has changed in a SQLite file."""
        found.problem(0, UNKNOWN_FORMAT)


class RecordDecoder(Generic[Record]):
    """Decodes one agent's JSON records. Only the fields that `record` declares are built, which is most of the speed.

    A record of another shape is a problem only if it holds one of the words in `matters_if`.

    Declare a struct of token counts with `forbid_unknown_fields`, and with every field that is known to be harmless.
    Its other fields are then passed over too, but those that hold a count are reported in `Findings.unknown_counts`.

    A line is not decoded if its start matches the pattern `skip_if`, `unless` that test of the line and the match's end
    holds. This is a shortcut for the layouts that the agent itself writes, so such a line must mean nothing when it is
    decoded either.
    """

    def __init__(
        self,
        record: type[Record],
        matters_if: Sequence[bytes],
        skip_if: bytes = b"(?!)",
        unless: Callable[[Line, int], bool] | None = None,
    ) -> None:
        self._decode = msgspec.json.Decoder(record).decode
        self._matters_if, self._skip_if, self._unless = matters_if, re.compile(skip_if).match, unless
        self._unknown_fields: list[list[str]] = []
        """The paths of those met lately, since a log that has one has it on many lines."""

    def each(self, lines: Sequence[Line], first: int, found: Findings) -> Iterator[tuple[int, Record]]:
        """Each record with its line number."""
        decode, skip_if, unless = self._decode, self._skip_if, self._unless
        for number, line in enumerate(lines, first):
            if (start := skip_if(line)) and not (unless and unless(line, start.end())):
                continue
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
            text = text.removeprefix(b"\xef\xbb\xbf")
            mended = re.sub(_HALF_CHARACTER, rb"\\ufffd", text) if b"\\ud" in text or b"\\uD" in text else text
            return self._decode_around_unknown_fields(mended, found)
        except msgspec.ValidationError as error:
            if any(word in text for word in self._matters_if):
                found.problem(number, f"a record has an unknown form ({error})")
        except (ValueError, RecursionError):
            found.problem(number, "not valid JSON")
        return None

    def _decode_around_unknown_fields(self, text: Line, found: Findings) -> Record:
        paths, plain = self._unknown_fields, None
        del paths[:-_REMEMBERED_FIELDS]
        while True:
            try:
                return self._decode(text)
            except msgspec.ValidationError as error:
                field = re.fullmatch(_UNKNOWN_FIELD, str(error))
                if not field or len(paths) > _MOST_UNKNOWN_FIELDS:
                    raise
                if (path := [*re.findall(r"\[\.\.\.\]|[^.[\]]+", field[2]), field[1]]) not in paths:
                    paths.append(path)
                elif plain is not None:
                    raise
            plain = msgspec.json.decode(text) if plain is None else plain
            for path in paths:
                for value in _take(plain, path):
                    found.unknown_counts += _counts_in(path[-1], value)
            text = msgspec.json.encode(plain)


def _take(value: Any, path: Sequence[str]) -> Iterator[object]:
    """Remove and yield what is at a path as msgspec words it, where `[...]` stands for each value of a mapping."""
    step, *rest = path
    if isinstance(value, dict) and not rest:
        if step in value:
            yield value.pop(step)
    elif isinstance(value, dict):
        for inner in value.values() if step == "[...]" else [value.get(step)]:
            yield from _take(inner, rest)
    elif isinstance(value, list) and rest and step.isdecimal() and int(step) < len(value):
        yield from _take(value[int(step)], rest)


def _counts_in(name: str, value: object) -> list[str]:
    """The names of the numbers in a field that are not zero, a timing or a cost, such as `details.audio_tokens`."""
    numbers = counts.numbers_in({name: value})
    return [counts.shown(each) for each in numbers if counts.unknown_counts({_snake_case(each): 1}, ())]


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


def unknown_counts(fields: Mapping[str, object], ending: str, known: Collection[str]) -> list[str]:
    """The unknown counts above zero in a record that mixes counts, whose names have an `ending`, with other facts."""
    names = (name for name in fields if name.endswith(ending) and name not in known)
    return [count for name in names for count in _counts_in(name, fields[name])]


def from_whole_prompt(prompt: Count, read: Count, written: Count, output: Count) -> Counts:
    """Separate the counts of a log whose input includes both cache reads and cache writes."""
    read, written = read or 0, written or 0
    fresh = (prompt or 0) - read - written
    return Counts(fresh if fresh > 0 else 0, read, written, 0, output or 0)


_decoder_of: Callable[[type], RecordDecoder[Any]] = cache(lambda kind: RecordDecoder(kind, ()))


def decode_lines(kind: type[Record], lines: Sequence[Line]) -> list[Record]:
    """Those that can be read. The rest are for a reader to report."""
    return [record for _, record in _decoder_of(kind).each(lines, 1, Findings())]


def decode(kind: type[Record], text: bytes | None) -> Record:
    """One JSON record. An empty one stands for what cannot be read."""
    return _decoder_of(kind).one(text or b"", 0, Findings()) or kind()


def decode_file(kind: type[Record], path: str | os.PathLike[str]) -> Record:
    """A JSON file, such as the one beside a log that holds its title. It may be missing."""
    with suppress(OSError), open(path, "rb") as file:
        return decode(kind, file.read())
    return kind()


def milliseconds(instant: datetime | None) -> int:
    if instant is None:
        return 0
    span = instant - _EPOCH  # dividing it by a millisecond takes twice as long
    return span.days * 86_400_000 + span.seconds * 1000 + span.microseconds // 1000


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
