"""The few facts about Claude Code's transcript lines that the original's records name and the ledger does not keep."""

import glob
import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from itertools import dropwhile
from pathlib import Path
from typing import NamedTuple

import msgspec

from outlay.estimate.cycles import parse_instant
from outlay.logs.agents import AGENTS


class Line(NamedTuple):
    uuid: str
    at: datetime | None


class _Message(msgspec.Struct, gc=False):
    id: str | None = None


class _Record(msgspec.Struct, gc=False):
    type: str
    uuid: str
    message: _Message
    timestamp: str | None = None


_decode = msgspec.json.Decoder(_Record).decode


def find_transcripts(sessions: Collection[str]) -> Iterator[Path]:
    """The sessions' main files, where they survive."""
    pattern = f"*/{glob.escape(next(iter(sessions)))}.jsonl" if len(sessions) == 1 else "*/*.jsonl"
    for folder in AGENTS["claude"].roots(os.environ):
        yield from (path for path in Path(folder).glob(pattern) if path.stem in sessions)


def last_line_of(path: Path, first_uuid: str) -> Line | None:
    """The last line of the response that begins with the line `first_uuid`."""
    first = last = None
    for record in _responses(path, first_uuid.encode()):
        if first is None and record.uuid == first_uuid:
            first = last = record
        elif first and first.message.id and record.message.id == first.message.id:
            last = record
    return Line(last.uuid, parse_instant(last.timestamp)) if last else None


def instants_of(paths: Iterable[Path], uuids: Collection[str]) -> dict[str, datetime]:
    """When each of the lines `uuids` was written, for those that are found."""
    found = {}
    for path in paths:
        for record in _responses(path):
            if record.uuid in uuids and (instant := parse_instant(record.timestamp)):
                found[record.uuid] = instant
    return found


def _responses(path: Path, start: bytes = b"") -> Iterator[_Record]:
    """Assistant lines, from the first line that holds `start`. What cannot be read is the ledger's to report."""
    try:
        with open(path, "rb", buffering=1 << 20) as file:
            for line in dropwhile(lambda line: start not in line, file):
                if b'"assistant"' in line:
                    with suppress(ValueError, RecursionError):
                        if (record := _decode(line)).type == "assistant":
                            yield record
    except OSError:
        return
