"""Gemini CLI's chats: a message is appended again whenever it changes. Older versions wrote one JSON document."""

import json
import os
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path

from msgspec import Raw, Struct, field

from outlay.logs.agents import LogFile
from outlay.logs.findings import Counts, Findings, RequestContext
from outlay.logs.records import (
    NOTHING,
    UNKNOWN_FORMAT,
    Count,
    Instant,
    Line,
    LogReader,
    RecordDecoder,
    Text,
    milliseconds,
    opening_words,
)

HARNESS_WORDS = ("<session_context", "<state_snapshot", "System: ")
"""How the messages begin that Gemini CLI writes in the user's name."""


class Usage(Struct, gc=False, forbid_unknown_fields=True):
    input: Count = 0
    output: Count = 0
    cached: Count = 0
    thoughts: Count = 0
    tool: Count = 0
    total: Count = None


class Record(Struct):
    """A header, a message, a change, or a whole old document."""

    sessionId: Text = None
    startTime: Instant = None
    kind: Text = None
    id: Text = None
    timestamp: Instant = None
    type: Text = None
    content: Raw = NOTHING
    tokens: Usage | None = None
    model: Text = None
    messages: "list[Record] | None" = None
    change: "Record | None" = field(default=None, name="$set")


class State(Struct):
    context: RequestContext = field(name="strand")
    last: tuple[Text, Usage | None] = (None, None)


_RECORDS = RecordDecoder(Record, (b'"tokens"', b'"sessionId"'))


class Reader(LogReader[State]):
    state_type = State

    def __init__(self, file: LogFile, state: State | None) -> None:
        path = Path(file.printable_path)
        self._nested = path.parent.name != "chats" and path.parent.parent.name == "chats"
        if state is None:
            project = path.parent.parent.parent if self._nested else path.parent.parent
            session = path.parent.name if self._nested else path.stem
            state = State(RequestContext(file.agent, session, _project_root(project), subagent=self._nested))
        self.state = state

    def read_lines(self, lines: Sequence[Line], first: int, found: Findings) -> None:
        for number, record in _RECORDS.each(lines, first, found):
            if number == 1 and not (record.sessionId or record.id) and b'"$' not in lines[0]:
                found.problem(number, UNKNOWN_FORMAT)
            self._record(record, found)

    def read_document(self, content: bytes, found: Findings) -> None:
        if record := _RECORDS.one(content, 0, found):
            if record.messages is None:
                found.problem(0, UNKNOWN_FORMAT)
            self._record(record, found)

    def _record(self, record: Record, found: Findings) -> None:
        state, context = self.state, self.state.context
        if record.sessionId and not context.born_ms:
            context = state.context = context._replace(
                session=context.session if self._nested else record.sessionId,
                subagent=self._nested or record.kind == "subagent",
                born_ms=milliseconds(record.startTime),
            )
        # Turns that were rewound or replaced were still paid for, so nothing is ever removed.
        for message in record.messages or (record.change and record.change.messages) or ():
            self._record(message, found)
        at_ms = milliseconds(record.timestamp) or context.born_ms
        key = f"{context.agent} {record.id or (context.session, at_ms)}"
        if record.tokens and state.last != (key, record.tokens):
            state.last = key, record.tokens
            context = context._replace(model=record.model or "")
            if any(counts := disjoint(record.tokens)):
                found.request(key, at_ms, context, counts)
                found.check_total(record.tokens.total, counts, at_ms, context)
        elif record.type == "user" and not context.subagent:
            words = opening_words(record.content)
            if words is not None and not words.startswith(HARNESS_WORDS):
                found.prompt(key, at_ms, context)
        if record.tokens:
            found.place_unknown_counts(context, at_ms)


def disjoint(usage: Usage, thoughts_apart: bool = True) -> Counts:
    """Separate Gemini-style counts. The total, where there is one, settles what contains what."""
    prompt, cached, tool = usage.input or 0, usage.cached or 0, usage.tool or 0
    output, thoughts = usage.output or 0, usage.thoughts or 0
    rest = None if usage.total is None else usage.total - prompt - output - tool
    if rest in (0, thoughts):
        thoughts_apart = rest == thoughts
    elif rest == thoughts + cached or cached > prompt:  # some old logs hold the input net of the cache
        prompt += cached
    return Counts(max(0, prompt - cached) + tool, cached, output=output + thoughts * thoughts_apart)


def _project_root(folder: Path) -> str:
    """The path that a project's folder stands for. The folder has a short name, or in old versions a hash."""
    try:
        return (folder / ".project_root").read_text("utf-8").strip()
    except (OSError, ValueError):
        pass
    try:
        projects = json.loads((folder.parent.parent / "projects.json").read_bytes())["projects"].items()
        return next(str(at) for at, name in projects if folder.name in (name, sha256(os.fsencode(at)).hexdigest()))
    except (OSError, ValueError, LookupError, TypeError, AttributeError, StopIteration):
        return folder.name
