"""Kimi Code's sessions: a file of events for each agent. A request has no id, and names its model by an alias."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from outlay.logs.agents import LogFile
from outlay.logs.findings import Counts, Findings, RequestContext
from outlay.logs.records import (
    UNKNOWN_FORMAT,
    Count,
    Line,
    LogReader,
    Milliseconds,
    RecordDecoder,
    Text,
    decode_file,
    milliseconds,
)

_MOST_WAITING = 16


class Usage(Struct, gc=False, forbid_unknown_fields=True):
    inputOther: Count = 0
    output: Count = 0
    inputCacheRead: Count = 0
    inputCacheCreation: Count = 0


class Detail(Struct, gc=False):
    """The little that is wanted of a record's `event` or `origin`."""

    type: Text = None
    model: Text = None
    kind: Text = None


class Record(Struct, gc=False):
    type: Text = None
    protocol_version: Text = None
    model: Text = None
    modelAlias: Text = None
    usage: Usage | None = None
    event: Detail | None = None
    origin: Detail | None = None
    time: Milliseconds = None


class Session(Struct):
    cwd: Text = None
    workDir: Text = None
    """The folder, in older versions."""
    title: Text = None
    createdAt: Milliseconds | datetime = None


class Request(NamedTuple):
    at_ms: int
    alias: str
    counts: Counts


class State(Struct):
    models: dict[str, str] = {}  # msgspec copies empty defaults
    """The model that each alias last stood for."""
    waiting: list[Request] = []
    """Requests whose model may still be named, by the `step.end` that follows."""


_RECORDS = RecordDecoder(Record, (b'"usage.record"',))


def session_of(path: str) -> Session:
    return decode_file(Session, Path(path).parent.parent.parent / "state.json")


class Reader(LogReader[State]):
    state_type = State

    def __init__(self, file: LogFile, state: State | None) -> None:
        self.state = state or State()
        session, agent = session_of(file.path), Path(file.printable_path).parent
        born = session.createdAt
        born_ms = milliseconds(born if born.tzinfo else None) if isinstance(born, datetime) else born or 0
        cwd, subagent = session.cwd or session.workDir or "", agent.name != "main"
        name = agent.parent.parent.name.removeprefix("session_")
        self._owner = RequestContext("kimi", name, cwd, subagent=subagent, born_ms=born_ms)
        self._agent = agent.name

    def read_lines(self, lines: Sequence[Line], first: int, found: Findings) -> None:
        state = self.state
        for number, record in _RECORDS.each(lines, first, found):
            at_ms, event = record.time or 0, record.event
            if record.type == "usage.record" and (used := record.usage):
                self._report_named(found)
                written = used.inputCacheCreation or 0
                counts = Counts(used.inputOther or 0, used.inputCacheRead or 0, written, 0, used.output or 0)
                state.waiting.append(Request(at_ms, record.model or "", counts))
                found.place_unknown_counts(self._context(at_ms), at_ms)
            elif record.type == "usage.record":
                found.problem(number, "a response has no token counts")
            elif event and event.type == "step.end" and event.model and state.waiting:
                state.models[state.waiting[-1].alias] = event.model
                self._report_named(found)
            elif record.type == "llm.request" and record.modelAlias and record.model:
                self._report_named(found)
                state.models[record.modelAlias] = record.model
            elif record.type == "turn.prompt" and record.origin and record.origin.kind == "user":
                if not self._owner.subagent:
                    found.prompt(f"kimi {at_ms}", at_ms, self._context(at_ms))
            elif record.protocol_version:
                found.versions.add(("kimi", record.protocol_version))
            elif number == 1 and not record.type:
                found.problem(number, UNKNOWN_FORMAT)
        for request in state.waiting:  # a later report that names the model takes the place of one that does not
            self._report(request, found)
        del state.waiting[:-_MOST_WAITING]

    def _report_named(self, found: Findings) -> None:
        state = self.state
        for request in state.waiting:
            if request.alias in state.models or len(state.waiting) > _MOST_WAITING:
                self._report(request, found)
        state.waiting = [request for request in state.waiting if request.alias not in state.models][-_MOST_WAITING:]

    def _report(self, request: Request, found: Findings) -> None:
        at_ms, alias, counts = request
        if any(counts):
            model, unsplit = self.state.models.get(alias, ""), bool(counts.cache_write_5m)
            context = self._context(at_ms)._replace(model=model, unsplit=unsplit)
            found.request(f"kimi {self._agent} {at_ms} {tuple(counts)}", at_ms, context, counts)

    def _context(self, at_ms: int) -> RequestContext:
        """A fork's copies keep their times."""
        return self._owner._replace(copy=at_ms < self._owner.born_ms)
