"""Claude Code's transcripts: a line for each block of a response, each repeating its usage."""

import os
from collections.abc import Sequence

from msgspec import Raw, Struct, field

from outlay.logs.agents import LogFile
from outlay.logs.findings import SEARCH, UNKNOWN, UNLOGGED, Counts, Findings, PlainCounts, RequestContext, SessionTotal
from outlay.logs.records import (
    NOTHING,
    Count,
    Instant,
    Line,
    LogReader,
    RecordDecoder,
    Text,
    milliseconds,
    opening_words,
)
from outlay.vendors import anthropic_usage

_HARNESS_WORDS = (
    "<local-command-",
    "<bash-stdout",
    "<bash-stderr",
    "<task-notification",
    "<teammate-message",
    "<system-reminder",
    "[Request interrupted",
)
_REMEMBERED_RESPONSES = 32
_VENDOR_ID_LENGTH = 24
_KNOWN_STEPS = (None, "message", "fallback_message", "compaction", "advisor_message")
_KNOWN_SPEEDS = (None, "", "standard", "fast")


class CacheWrites(anthropic_usage.CacheWrites, gc=False, forbid_unknown_fields=True):
    pass


class ServerTools(anthropic_usage.ServerTools, gc=False, forbid_unknown_fields=True):
    web_fetch_requests: Raw = NOTHING
    tool_search_requests: Raw = NOTHING
    """These two cost only their tokens."""


class OutputDetails(Struct, gc=False, forbid_unknown_fields=True):
    thinking_tokens: Count = None
    reasoning_tokens: Count = None


class Usage(anthropic_usage.Usage, gc=False, forbid_unknown_fields=True):
    """The vendor's usage, with the fields that add nothing to the bill, so that any other is noticed."""

    server_tool_use: ServerTools | None = None
    cache_creation: CacheWrites | None = None
    iterations: "list[Usage] | None" = None  # type: ignore[assignment]
    output_tokens_details: OutputDetails | None = None
    fallback_credit: Raw = NOTHING
    total_tokens: Count = None
    prompt_tokens: Count = None
    completion_tokens: Count = None
    cached_tokens: Count = None
    """Some gateways restate the counts under these four names."""


class StopDetails(Struct, gc=False):
    category: Text = None


class Message(Struct, gc=False):
    model: Text = None
    id: Text = None
    content: Raw = NOTHING
    stop_reason: Text = "not logged"
    stop_details: StopDetails | None = None
    usage: Usage | None = None


class ModelTotal(Struct, gc=False, forbid_unknown_fields=True):
    inputTokens: Count = 0
    outputTokens: Count = 0
    cacheReadInputTokens: Count = 0
    cacheCreationInputTokens: Count = 0
    cacheCreationEphemeral1hInputTokens: Count = None
    webSearchRequests: Count = 0
    costUSD: float | None = None
    cacheCreationEphemeral5mInputTokens: Count = None
    thinkingTokens: Count = None
    contextWindow: Count = None
    maxOutputTokens: Count = None


class Detail(Struct, gc=False):
    """The little that is wanted of a record's `origin`, `attachment`, `data` or `toolUseResult`."""

    kind: Text = None
    type: Text = None
    commandMode: Text = None
    searchCount: Count = 0
    agentId: Text = None
    totalToolUseCount: Count = None
    outputFile: Text = None
    message: "Record | str | None" = None


class Record(Struct, gc=False):
    isSidechain: bool | None = False
    message: Message | None = None
    requestId: Text = None
    type: Text = None
    uuid: Text = None
    timestamp: Instant = None
    cwd: Text = None
    sessionId: Text = None
    version: Text = None
    gitBranch: Text = None
    requestSessionId: Text = None
    isMeta: bool | None = False
    isCompactSummary: bool | None = False
    origin: Detail | str | None = None
    attachment: Detail | None = None
    data: Detail | str | None = None
    toolUseResult: Detail | list[Raw] | str | None = None
    startTime: Raw = NOTHING
    modelUsage: dict[str, ModelTotal] | None = None
    prNumber: Count = None
    prRepository: Text = None


class State(Struct):
    born_ms: int = 0
    latest: Instant = None
    cwd: Text = None
    branch: Text = None
    parent: str = ""
    model_awaiting_searches: Text = field(default=None, name="caller")
    """The model of the last response, unless that counted its own searches."""
    unnamed: dict[str, str] = {}
    """The keys given to recent responses that have no request id."""
    has_premium_rates: bool = False
    """A response had a tier or region of its own, which the session's totals do not show."""


def _matters(result: Line, start: int) -> bool:
    """Whether a tool's result may be a search's, or a subagent's, whose content is a list. Both say so near the end."""
    if result.startswith(b'"content":"', start):
        return result.rfind(b"searchCount", -1024) >= 0
    return result.rfind(b'Count"', -4096) >= 0 or result.rfind(b'"outputFile"', -4096) >= 0


_RECORDS = RecordDecoder(
    Record,
    (b'"usage"', b'"modelUsage"'),
    # A tool's result. The message is a line's first object, however many plain fields come before it.
    skip_if=rb'\{[^{]*+(?<="message":)\{"role":"user","content":\[\{(?:"tool_use_id":"[^"]*+",)?"type":"tool_result",',
    unless=_matters,
)
_NO_RECORD, _NO_MESSAGE = Record(), Message()


class Reader(LogReader[State]):
    state_type = State

    def __init__(self, file: LogFile, state: State | None) -> None:
        self.state = state or State()
        folder, name = os.path.split(file.printable_path)
        session_folder, self._in_subagent, _ = (folder + os.sep).rpartition(f"{os.sep}subagents{os.sep}")
        self._session = os.path.basename(session_folder) or name.removesuffix(".zst").removesuffix(".jsonl")
        self._contexts: dict[tuple[object, ...], RequestContext] = {}
        self._last_key: tuple[object, ...] = ()
        self._last_context: RequestContext
        self._version: Text = None
        self._subagent = name.removeprefix("agent-").partition(".")[0] if name.startswith("agent-") else ""

    def read_lines(self, lines: Sequence[Line], first: int, found: Findings) -> None:
        state = self.state
        # Consecutive lines of one response make one request, with the first's origin and the last's counts.
        opening, fullest, output = _NO_RECORD, _NO_MESSAGE, 0
        if self._subagent:
            found.logged_subagents.add(_subagent_key(self._subagent))
        for number, record in _RECORDS.each(lines, first, found):
            if found.unknown_counts:  # now, since the next request to be reported is the one before this
                model = record.message.model if record.message else None
                context = self._owner(record)._replace(model=model or "")
                found.place_unknown_counts(context, milliseconds(record.timestamp or state.latest))
            message = record.message
            if record.type != "assistant" or message is None or (usage := message.usage) is None:
                self._response(opening, fullest, found)
                opening, fullest = _NO_RECORD, _NO_MESSAGE
                self._other(record, number, found)
                continue
            state.latest = record.timestamp = record.timestamp or state.latest
            if not record.timestamp:
                found.problem(number, "a response has no timestamp")
                continue
            if not (
                message.id == fullest.id
                and record.requestId == opening.requestId
                and (usage.output_tokens or 0) >= output
                and (record.requestId or _continues(record, message, opening, fullest))
            ):
                self._response(opening, fullest, found)
                opening = record
            fullest, output = message, usage.output_tokens or 0
        self._response(opening, fullest, found)

    def _response(self, record: Record, message: Message, found: Findings, quoted: bool = False) -> None:
        state, usage = self.state, message.usage
        if usage is None or message.model == "<synthetic>" or (message.stop_details and _is_free_refusal(message)):
            return
        at_ms, counts = milliseconds(record.timestamp), usage.counts()
        fresh, read, write_5m, write_1h, _output, searches = counts
        state.born_ms = state.born_ms or at_ms
        state.cwd, state.branch = record.cwd, record.gitBranch
        if record.version != self._version:
            self._version = record.version
            found.versions.add(("claude", record.version or ""))
        state.model_awaiting_searches = None if searches else message.model
        if record.requestId:
            key = f"claude {message.id} {record.requestId}"
        else:
            key = self._key_without_request_id(record, message.id, counts)
        name = message.id or ""
        if name and not (record.requestId and name.startswith("msg_") and len(name) >= _VENDOR_ID_LENGTH):
            has_prompt = fresh or read or write_5m or write_1h  # a gateway may reuse the id alone
            name = f"{name} ({fresh}, {read}, {write_5m}, {write_1h})" if has_prompt else ""
        if record.requestSessionId and record.requestSessionId != record.sessionId:
            state.parent = record.requestSessionId
        model, incomplete = message.model, message.stop_reason is None
        steps: Sequence[tuple[object, anthropic_usage.Usage]] = ()
        if usage.iterations:
            first, *own = usage.own_steps()
            counts, model = first.counts(), usage.fallback_model() or model
            incomplete |= not all(usage.declined().values())  # some refusals with no output are billed
            steps = (*((f"own {number}", step) for number, step in enumerate(own, 1)), *usage.extra_steps())
        if any(counts):
            context = self._context(record, model, usage)
            if usage.speed not in _KNOWN_SPEEDS:
                found.notice(UNKNOWN, f"speed {usage.speed}", at_ms, context)
            if quoted:  # behind a gateway, it need not get the key that it has in the subagent's own log
                context = context._replace(duplicate_rank=2)
            found.request(key, at_ms, context, counts, incomplete, name, record.uuid or "")
        if usage.iterations:
            for each in usage.iterations:
                if each.type not in _KNOWN_STEPS:
                    found.notice(UNKNOWN, f"step {each.type}", at_ms, self._context(record, message.model, usage))
            for number, step in steps:
                if any(counts := step.counts()):
                    context = self._context(record, step.model or model, step)
                    found.request(f"{key} {number}", at_ms, context, counts, False, name, record.uuid or "")

    def _key_without_request_id(self, record: Record, message_id: str | None, counts: PlainCounts) -> str:
        """The key of a response that came through a gateway, which drops the request id.

        Some gateways also reuse one message id for ever, so lines are one response only if they agree on the input.
        The response is named after its first line, whose uuid every copy keeps.
        """
        session, unnamed = record.sessionId or self._session, self.state.unnamed
        if not message_id:
            return f"claude {record.uuid or (session, record.timestamp, counts)}"
        fresh, read, write_5m, write_1h, _output, _searches = counts
        inputs = f"{session} {message_id} {fresh} {read} {write_5m + write_1h}"
        if inputs not in unnamed:
            placeholder = unnamed.pop(f"{session} {message_id} 0 0 0", None)
            unnamed[inputs] = placeholder or f"claude {record.uuid or inputs}"
            if len(unnamed) > _REMEMBERED_RESPONSES:
                del unnamed[next(iter(unnamed))]
        return unnamed[inputs]

    def _context(self, record: Record, model: str | None, usage: anthropic_usage.Usage) -> RequestContext:
        unsplit = bool(usage.cache_creation_input_tokens) and usage.cache_creation is None
        key = (
            (record.sessionId, record.requestSessionId, record.cwd, record.gitBranch, record.isSidechain),
            (model, usage.speed, usage.service_tier, usage.inference_geo, unsplit),
        )
        if key == self._last_key:  # as it nearly always is, and comparing is quicker than hashing
            return self._last_context
        if (context := self._contexts.get(key)) is None:
            context = self._contexts[key] = self._owner(record)._replace(
                model=model or "",
                tier=usage.tier(),
                region=usage.region(),
                unsplit=unsplit,
            )
            self.state.has_premium_rates |= (context.tier, context.region) != ("standard", "")
        self._last_key, self._last_context = key, context
        return context

    def _owner(self, record: Record) -> RequestContext:
        """The part of a context that says whose a record is."""
        session = record.sessionId or self._session
        subagent = bool(record.isSidechain or self._in_subagent)
        return RequestContext(
            "claude",
            record.requestSessionId or session,
            record.cwd or "",
            "" if record.gitBranch == "HEAD" else record.gitBranch or "",  # outside a repository, or detached
            subagent,
            copy=record.requestSessionId not in (None, session),
            born_ms=self.state.born_ms,
            duplicate_rank=int(subagent),  # side questions replay their parent's message under a new request id
        )

    def _other(self, record: Record, number: int, found: Findings) -> None:
        state, words = self.state, None
        if record.type == "user" and record.message:
            words = opening_words(record.message.content)
            if words is None:
                self._searches(record, found)
                self._launch(record, found)
                return  # most of these are passed over unread, so none may leave any other trace
        if record.timestamp:
            state.latest = record.timestamp
            state.born_ms = state.born_ms or milliseconds(record.timestamp)
        if record.cwd:
            state.cwd, state.branch = record.cwd, record.gitBranch
        if record.type == "assistant":
            found.problem(number, "a response has no token counts")
        elif record.type == "cost-state" and record.modelUsage:
            self._total(record, found)
        elif record.type == "pr-link" and record.prNumber:
            record.cwd, record.gitBranch = state.cwd, state.branch
            if at_ms := milliseconds(state.latest):
                found.pull_requests.append((self._owner(record), at_ms, record.prNumber, record.prRepository or ""))
        elif record.type == "progress" and isinstance(record.data, Detail):
            self._progress(record, record.data.message, found)
        elif words is not None:
            if not words.startswith(_HARNESS_WORDS):
                self._prompt(record, found)
        elif (typed := record.attachment) and (typed.type, typed.commandMode) == ("queued_command", "prompt"):
            self._prompt(record, found)

    def _prompt(self, record: Record, found: Findings) -> None:
        origin = record.origin.kind if isinstance(record.origin, Detail) else record.origin
        context, at_ms = self._owner(record), milliseconds(record.timestamp)
        if origin in (None, "human") and not (context.subagent or record.isMeta or record.isCompactSummary):
            found.prompt(f"claude {record.uuid or (context.session, at_ms)}", at_ms, context)

    def _progress(self, outer: Record, nested: Record | str | None, found: Findings) -> None:
        """A subagent's response, shown in its parent's transcript."""
        if isinstance(nested, Record) and nested.message:
            nested.sessionId, nested.cwd, nested.gitBranch = outer.sessionId, outer.cwd, outer.gitBranch
            nested.timestamp, nested.isSidechain = nested.timestamp or outer.timestamp, True
            self._response(nested, nested.message, found, quoted=True)

    def _searches(self, record: Record, found: Findings) -> None:
        """Count web searches. Each runs in a side call that is not logged, and its result says how many were made."""
        result, at_ms = record.toolUseResult, milliseconds(record.timestamp or self.state.latest)
        if self.state.model_awaiting_searches and isinstance(result, Detail) and result.searchCount:
            self.state.latest = record.timestamp or self.state.latest
            context = self._owner(record)._replace(model=self.state.model_awaiting_searches, kind=SEARCH)
            found.request(f"claude search {record.uuid or at_ms}", at_ms, context, Counts(searches=result.searchCount))

    def _launch(self, record: Record, found: Findings) -> None:
        """Note a subagent that has finished, or has started in the background, so that its log is expected."""
        result, at_ms = record.toolUseResult, milliseconds(record.timestamp or self.state.latest)
        if (
            isinstance(result, Detail)
            and result.agentId
            and (result.outputFile or result.totalToolUseCount is not None)
        ):
            context = self._owner(record)._replace(model=self.state.model_awaiting_searches or "")
            found.launched_subagents.append((_subagent_key(result.agentId), context, at_ms))

    def _total(self, record: Record, found: Findings) -> None:
        state, models, unsplit = self.state, {}, False
        for model, used in (record.modelUsage or {}).items():
            written = used.cacheCreationInputTokens or 0
            long = min(used.cacheCreationEphemeral1hInputTokens or 0, written)
            unsplit |= used.cacheCreationEphemeral1hInputTokens is None
            fresh, read, output = used.inputTokens or 0, used.cacheReadInputTokens or 0, used.outputTokens or 0
            models[model] = Counts(fresh, read, written - long, long, output, used.webSearchRequests or 0)
        start = bytes(record.startTime)
        started_ms = int(start) if start.isdigit() and len(start) <= 13 else 0
        record.cwd, record.gitBranch = state.cwd, state.branch
        context = self._owner(record)._replace(unsplit=unsplit)
        if at_ms := milliseconds(state.latest) or started_ms:
            found.totals.append(SessionTotal(context, at_ms, started_ms, state.parent, models))
        if not (unsplit or state.has_premium_rates):
            for model, used in (record.modelUsage or {}).items():
                priced = context._replace(model=model.partition("[")[0], kind=UNLOGGED)
                found.check_cost(used.costUSD, models[model], at_ms, priced)


def _continues(record: Record, message: Message, opening: Record, fullest: Message) -> bool:
    """Whether a line with no request id is a later line of the same response. If in doubt, the ledger decides."""
    usage, before = message.usage, fullest.usage
    return bool(
        message.id
        and usage
        and before
        and before.input_tokens
        and usage.input_tokens == before.input_tokens
        and usage.cache_read_input_tokens == before.cache_read_input_tokens
        and usage.cache_creation_input_tokens == before.cache_creation_input_tokens
        and usage.cache_creation == before.cache_creation
        and (message.stop_reason or not fullest.stop_reason)
        and message.model == fullest.model
        and record.sessionId == opening.sessionId
        and (record.timestamp, record.uuid or "") > (opening.timestamp, opening.uuid or "")
    )


def _is_free_refusal(message: Message) -> bool:
    """Whether the model declined before any output, in a category that is not billed, and no other took over."""
    usage, details = message.usage, message.stop_details
    if message.stop_reason != "refusal" or not (usage and details) or usage.iterations:
        return False
    return bytes(message.content) in (b"[]", b"null") and details.category in anthropic_usage.FREE_REFUSALS


def _subagent_key(name: str) -> str:
    return f"claude subagent {name}"
