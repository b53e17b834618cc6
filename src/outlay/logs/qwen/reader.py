"""Qwen Code's chats, whose replies have their counts, and its events, which also show subagents and compaction.

Older versions keep the events in the chat. Newer ones keep them in a file beside it, and show their side calls only in
each run's totals.
"""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec import Struct, ValidationError, convert, field

from outlay.logs.agents import LogFile
from outlay.logs.findings import Findings, RequestContext, SessionTotal
from outlay.logs.gemini import reader as gemini
from outlay.logs.qwen import EVENTS, RUNS
from outlay.logs.records import (
    UNKNOWN_FORMAT,
    Count,
    Instant,
    Line,
    LogReader,
    Milliseconds,
    RecordDecoder,
    Text,
    milliseconds,
    unknown_counts,
)


class Event(gemini.Usage, forbid_unknown_fields=False):
    input: Count = field(default=0, name="input_token_count")
    output: Count = field(default=0, name="output_token_count")
    cached: Count = field(default=0, name="cached_content_token_count")
    thoughts: Count = field(default=0, name="thoughts_token_count")
    tool: Count = field(default=0, name="tool_token_count")
    total: Count = field(default=None, name="total_token_count")
    response_id: Text = None
    model: Text = None
    subagent_name: Text = None


class Payload(Struct, gc=False):
    uiEvent: dict[str, Any] | None = None


class Metadata(gemini.Usage):
    input: Count = field(default=0, name="promptTokenCount")
    output: Count = field(default=0, name="candidatesTokenCount")
    cached: Count = field(default=0, name="cachedContentTokenCount")
    thoughts: Count = field(default=0, name="thoughtsTokenCount")
    tool: Count = field(default=0, name="toolUsePromptTokenCount")
    total: Count = field(default=None, name="totalTokenCount")
    promptTokensDetails: Any = None
    cacheTokensDetails: Any = None
    candidatesTokensDetails: Any = None


class Origin(Struct, gc=False):
    sessionId: Text = None
    messageUuid: Text = None


class Record(Struct, gc=False):
    uuid: Text = None
    sessionId: Text = None
    timestamp: Instant = None
    type: Text = None
    subtype: Text = None
    cwd: Text = None
    version: Text = None
    gitBranch: Text = None
    model: Text = None
    systemPayload: Payload | None = None
    usageMetadata: Metadata | None = None
    forkedFrom: Origin | None = None


class ModelTotal(gemini.Usage):
    input: Count = field(default=0, name="inputTokens")
    output: Count = field(default=0, name="outputTokens")
    cached: Count = field(default=0, name="cachedTokens")
    thoughts: Count = field(default=0, name="thoughtsTokens")
    total: Count = field(default=None, name="totalTokens")
    requests: Count = 0
    totalLatencyMs: float | None = None
    errors: Count = None


class Run(Struct, gc=False):
    sessionId: str
    timestamp: Milliseconds
    models: dict[str, ModelTotal]
    startTime: Milliseconds = None
    project: Text = None
    runScoped: bool | None = False
    """Otherwise the totals may include the session's earlier runs."""


class Reply(NamedTuple):
    input: Count = None
    key: str = ""


class State(Struct):
    born_ms: int = 0
    has_events: bool = False
    """Then replies only repeat the events' counts."""
    last_reply: Reply = Reply()
    """The last reply that had no event, which streaming may repeat."""


_RECORDS = RecordDecoder(Record, (b'"qwen-code.api_response"', b'"usageMetadata"'))
_RUNS = RecordDecoder(Run, (b"{",))


class Reader(LogReader[State]):
    state_type = State

    def __init__(self, file: LogFile, state: State | None) -> None:
        self.state = state or State()
        self._file = file
        self._session = os.path.basename(file.printable_path).removesuffix(".jsonl").removesuffix(EVENTS)

    def read_lines(self, lines: Sequence[Line], first: int, found: Findings) -> None:
        if os.path.basename(self._file.path) == RUNS:
            for _, run in _RUNS.each(lines, first, found):
                _run(run, found)
            return
        state = self.state
        for number, record in _RECORDS.each(lines, first, found):
            at_ms = milliseconds(record.timestamp)
            state.born_ms = state.born_ms or at_ms
            origin = record.forkedFrom or Origin()
            session = origin.sessionId or record.sessionId or self._session
            place = session, record.cwd or "", record.gitBranch or ""
            context = RequestContext("qwen", *place, copy=bool(record.forkedFrom), born_ms=state.born_ms)
            key = f"qwen {origin.messageUuid or record.uuid or (session, at_ms)}"
            event = record.systemPayload.uiEvent if record.systemPayload else None
            found.versions.add(("qwen", record.version or ""))
            found.place_unknown_counts(context, at_ms)
            if event and event.get("event.name") == "qwen-code.api_response":
                found.unknown_counts += unknown_counts(event, "_token_count", Event.__struct_encode_fields__)
                try:
                    self._event(convert(event, Event), key, at_ms, context, found)
                except ValidationError as error:
                    found.problem(number, f"a record has an unknown form ({error})")
            elif record.usageMetadata and not state.has_events:
                self._reply(record.usageMetadata, key, at_ms, context._replace(model=record.model or ""), found)
            elif record.type == "user":
                state.last_reply = Reply()
                if not record.subtype:
                    found.prompt(key, at_ms, context)
            elif number == 1 and not record.type:
                found.problem(number, UNKNOWN_FORMAT)

    def read_document(self, content: bytes, found: Findings) -> None:
        """Early versions kept chats as Gemini CLI did."""
        gemini.Reader(self._file, None).read_document(content, found)

    def _event(self, event: Event, key: str, at_ms: int, context: RequestContext, found: Findings) -> None:
        state = self.state
        if state.last_reply.input == event.input and not state.has_events:  # the reply was logged ahead of its event
            key = state.last_reply.key
        elif event.response_id:
            key = f"qwen {event.response_id} {event.input}"  # some gateways reuse an id
        state.has_events = True
        context = context._replace(model=event.model or "", subagent=bool(event.subagent_name))
        if self._file.path.endswith(EVENTS):  # it gives way to its reply in the chat, whose key is older
            context = context._replace(duplicate_rank=1)
        _request(event, key, at_ms, context, found)

    def _reply(self, reply: Metadata, key: str, at_ms: int, context: RequestContext, found: Findings) -> None:
        if self.state.last_reply.input != reply.input:
            self.state.last_reply = Reply(reply.input, key)
        _request(reply, self.state.last_reply.key or key, at_ms, context, found)


def _request(usage: gemini.Usage, key: str, at_ms: int, context: RequestContext, found: Findings) -> None:
    if any(counts := gemini.disjoint(usage, thoughts_apart=False)):
        # A reply and its event share no id, so their counts stand for one.
        found.request(key, at_ms, context, counts, message=f"{counts.input} {counts.cache_read} {counts.output}")
        found.check_total(usage.total, counts, at_ms, context)


def _run(run: Run, found: Findings) -> None:
    models = {model: gemini.disjoint(used, thoughts_apart=False) for model, used in run.models.items()}
    context, at_ms = RequestContext("qwen", run.sessionId, run.project or ""), run.timestamp or 0
    found.place_unknown_counts(context, at_ms)
    if models:
        found.totals.append(SessionTotal(context, at_ms, run.startTime or 0 if run.runScoped else 0, "", models))
