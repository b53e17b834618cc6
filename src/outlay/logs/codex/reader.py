"""Codex's rollouts. New versions log each response; old ones only a running total, which repeats and forks replay."""

import os
from collections.abc import Sequence
from typing import Any

from msgspec import Struct, field
from msgspec.structs import astuple

from outlay.logs.agents import LogFile
from outlay.logs.findings import ASSUMED_TIER, SEARCH, UNKNOWN, Counts, Findings, RequestContext
from outlay.logs.records import Count, Instant, Line, LogReader, RecordDecoder, Text, from_whole_prompt, milliseconds

_TIERS = {"default": "standard", "auto": "standard", "fast": "priority"}
_UUID_LENGTH = 36
_LOCAL_CALLS = ("function_call", "custom_tool_call", "local_shell_call", "tool_search_call")
"""Tool calls that Codex runs itself. Any other runs at the vendor, and may have a fee."""


class Usage(Struct, gc=False):
    """Input contains both kinds of cached token, and output the reasoning."""

    input_tokens: Count = 0
    cached_input_tokens: Count = 0
    cache_write_input_tokens: Count = 0
    output_tokens: Count = 0


class RequestUsage(Struct, gc=False, forbid_unknown_fields=True):
    """One request's `Usage`, with the rest of its fields. An overflow sets `total_tokens` alone, to the window."""

    input_tokens: Count = 0
    cached_input_tokens: Count = 0
    cache_write_input_tokens: Count = 0
    output_tokens: Count = 0
    reasoning_output_tokens: Count = 0
    total_tokens: Count = 0

    def billed(self) -> Usage:
        return Usage(self.input_tokens, self.cached_input_tokens, self.cache_write_input_tokens, self.output_tokens)


class Info(Struct, gc=False):
    total_token_usage: Usage | None = None
    last_token_usage: RequestUsage | None = None


class Detail(Struct, gc=False):
    """The little that is wanted of a payload's `git`, `item`, `action` or `thread_settings`."""

    type: Text = None
    branch: Text = None
    model: Text = None
    model_provider_id: Text = None
    service_tier: Text = None
    """The settings are a whole snapshot, which leaves out a tier that is not set."""


class RateLimits(Struct, gc=False):
    limit_id: Text = None


class Payload(Struct, gc=False):
    type: Text = None
    info: Info | None = None
    rate_limits: RateLimits | None = None
    id: Text = None
    session_id: Text = None
    forked_from_id: Text = None
    history_base: Any = None
    source: Any = None
    model_provider: Text = None
    git: Detail | None = None
    cwd: Text = None
    model: Text = None
    turn_id: Text = None
    thread_settings: Detail | None = None
    item: Detail | None = None
    response_id: Text = None
    usage: RequestUsage | None = None
    thread_token_usage: Usage | None = None
    action: Detail | str | None = None
    cli_version: Text = None


class Record(Struct, gc=False):
    timestamp: Instant = None
    type: Text = None
    payload: Payload | None = None


class Counted(Struct, gc=False, array_like=True):
    usage: Usage
    key: str


class State(Struct):
    context: RequestContext = field(name="strand")
    thread: str = ""
    root: str = ""
    """The thread where this history began, which scopes its running totals."""
    parent: str = ""
    continues_parent: bool = False
    turn: str = ""
    replayed_ms: int = 0
    """When the current turn really ran, if it is replayed from the parent."""
    total: Usage | None = None
    resets: int = 0
    recorded: list[Usage] = []  # msgspec copies empty defaults
    """Responses whose `token_count` is still to come."""
    counted: Counted | None = None
    """The last `token_count`, in case its response record follows."""
    searches: int = 0
    """So far in this turn."""
    settings_turn: str = ""
    """The turn of the first request since the settings were last logged."""
    total_by_limit: dict[str, Usage | None] = {}
    """Each rate limit may have a running total of its own, and repeat it between another's."""


_RECORDS = RecordDecoder(
    Record,
    (b'"token_count"', b'"token_usage_record"', b'"session_meta"', b'"turn_context"', b'"thread_settings"'),
    skip_if=rb'\{[^{]*+(?<="type":"response_item","payload":)'
    rb'\{"type":"(?:message|reasoning|function_call|custom_tool_call)',
)


class Reader(LogReader[State]):
    state_type = State

    def __init__(self, file: LogFile, state: State | None) -> None:
        name = os.path.basename(file.printable_path).removesuffix(".zst").removesuffix(".jsonl")[-_UUID_LENGTH:]
        self.state = state or State(RequestContext("codex", name), root=name)

    def read_lines(self, lines: Sequence[Line], first: int, found: Findings) -> None:
        state = self.state
        for number, record in _RECORDS.each(lines, first, found):
            payload = record.payload
            if payload is None:
                if number == 1:
                    found.problem(number, "the log is in an unknown format, or too old to hold token counts")
            elif payload.type == "token_count":
                if payload.info:
                    self._count(record, payload.info, payload.rate_limits, found)
            elif record.type == "token_usage_record":
                self._response(record, payload, found)
            elif record.type == "response_item":
                self._item(record, payload, found)
            elif record.type == "session_meta":
                self._begin(record, payload, found)
            elif record.type == "turn_context" or payload.type == "task_started":
                self._turn(payload)
            elif payload.thread_settings:
                self._settings(payload.thread_settings)
            elif record.type == "event_msg" and not state.context.subagent and _is_prompt(payload):
                at_ms = state.replayed_ms or milliseconds(record.timestamp)
                found.prompt(f"codex {self._scope()} {_as_key(state.total or Usage())}", at_ms, self._context())

    def _begin(self, record: Record, meta: Payload, found: Findings) -> None:
        """Read a `session_meta`. The first owns the file; any others are its ancestors', replayed."""
        state, spawner = self.state, _spawner(meta.source)
        ancestor = meta.forked_from_id or spawner
        if not state.thread:
            found.versions.add(("codex", meta.cli_version or ""))
            state.thread = meta.id or state.root
            state.parent = (meta.session_id or spawner) if spawner else ancestor
            state.continues_parent = bool(ancestor and meta.history_base)
            state.context = RequestContext(
                "codex",
                meta.session_id or spawner or state.thread,
                meta.cwd or "",
                meta.git.branch or "" if meta.git else "",
                subagent=isinstance(meta.source, dict) and "subagent" in meta.source,
                born_ms=milliseconds(record.timestamp),
                provider=meta.model_provider or "",
            )
            state.root = ancestor or state.thread
            if meta.forked_from_id:
                found.forks.append((state.context.session, meta.forked_from_id))
            if spawner and not meta.session_id:  # its own subagents will take this thread for their session
                found.forks.append((state.thread, spawner))
        elif meta.id == state.root:
            state.root = ancestor or state.root

    def _turn(self, turn: Payload) -> None:
        state, context = self.state, self.state.context
        model, cwd = turn.model or context.model, turn.cwd or context.cwd
        if (model, cwd) != (context.model, context.cwd):
            state.context = context._replace(model=model, cwd=cwd)
        if turn.turn_id and turn.turn_id != state.turn:
            state.turn, state.recorded, state.searches = turn.turn_id, [], 0
            ran_ms = _created_ms(turn.turn_id)
            state.replayed_ms = ran_ms if state.parent and ran_ms < _created_ms(state.thread) else 0

    def _settings(self, settings: Detail) -> None:
        context, self.state.settings_turn = self.state.context, ""
        tier = settings.service_tier or "standard"
        self.state.context = context._replace(
            model=settings.model or context.model,
            provider=settings.model_provider_id or context.provider,
            tier=_TIERS.get(tier, tier),
        )

    def _item(self, record: Record, item: Payload, found: Findings) -> None:
        """Count a web search. Opening a page or finding in one has no fee."""
        state, kind, at_ms = self.state, item.type or "", self.state.replayed_ms or milliseconds(record.timestamp)
        if kind != "web_search_call":
            if kind.endswith("_call") and kind not in _LOCAL_CALLS:
                found.notice(UNKNOWN, f"item {kind}", at_ms, self._context())
        elif not isinstance(item.action, Detail) or item.action.type not in ("open_page", "find", "find_in_page"):
            state.searches += 1
            position = "" if len(state.turn) == _UUID_LENGTH else _as_key(state.total or Usage())
            key = f"codex search {self._scope()} {state.searches} {position}"
            found.request(key, at_ms, self._context()._replace(kind=SEARCH), Counts(searches=1))

    def _billed(self, record: Record, logged: RequestUsage, found: Findings) -> Usage:
        counted = (logged.input_tokens or 0) + (logged.output_tokens or 0)
        if found.unknown_counts or (counted and logged.total_tokens != counted):
            at_ms, context = milliseconds(record.timestamp), self._context()
            found.place_unknown_counts(context, at_ms)
            found.check_total(logged.total_tokens if counted else 0, Counts(counted), at_ms, context)
        return logged.billed()

    def _response(self, record: Record, response: Payload, found: Findings) -> None:
        if response.usage is None:
            return
        state, usage = self.state, self._billed(record, response.usage, found)
        key = f"codex {response.response_id or (self._scope(), _as_key(response.thread_token_usage or usage))}"
        if state.counted and state.counted.usage == usage and response.thread_token_usage in (None, state.total):
            key = state.counted.key
        else:
            state.recorded = [*state.recorded[-3:], usage]
        state.counted, context = None, self._context()
        if response.model and response.model != context.model:
            context = context._replace(model=response.model)
        self._add(key, record, context, usage, found)

    def _count(self, record: Record, info: Info, limits: RateLimits | None, found: Findings) -> None:
        state, total, before = self.state, info.total_token_usage, self.state.total
        own_before = before
        if limits and limits.limit_id:
            own_before = state.total_by_limit.get(limits.limit_id, before)
            state.total_by_limit[limits.limit_id] = total
        if total is not None and total in (before, own_before):
            found.unknown_counts.clear()  # they were placed when it was first logged
            return
        fell = total is not None and before is not None and (total.input_tokens or 0) < (before.input_tokens or 0)
        last = info.last_token_usage
        usage = self._billed(record, last, found) if last else total if fell else _difference(total, before)
        state.total, state.resets = total or before, state.resets + fell
        if usage is None:
            return
        if usage in state.recorded:
            state.recorded.remove(usage)
            return
        key = f"codex {self._scope()} {_as_key(total) if total else record.timestamp} {usage.input_tokens}"
        state.counted = Counted(usage, key)
        # A thread that continues its parent's file may open by repeating the parent's last count.
        inherited = state.replayed_ms or (state.continues_parent and before is None and usage != total)
        context, position = state.context, ""
        if inherited:
            context = context._replace(session=state.parent, copy=True, duplicate_rank=1)
        elif total and len(state.turn) != _UUID_LENGTH:
            # A fork of a fork may not name its root, and so keys its replay anew. The older thread's row is kept.
            context = context._replace(duplicate_rank=context.born_ms) if state.parent else context
            position = f"{state.turn} {state.resets} {_as_key(total)} "
        self._add(key, record, context, usage, found, position)

    def _add(
        self, key: str, record: Record, context: RequestContext, usage: Usage, found: Findings, position: str = ""
    ) -> None:
        counts = from_whole_prompt(
            usage.input_tokens, usage.cached_input_tokens, usage.cache_write_input_tokens, usage.output_tokens
        )
        if any(counts):
            at_ms = milliseconds(record.timestamp)
            if self.state.replayed_ms and at_ms >= context.born_ms:  # the replay rewrote the timestamp
                at_ms = self.state.replayed_ms
            if context.tier != "standard":  # a resume with fast mode off sends no tier, and logs no new settings
                self.state.settings_turn = self.state.settings_turn or self.state.turn
                if self.state.settings_turn != self.state.turn:
                    found.notice(ASSUMED_TIER, context.tier, at_ms, context)
            # The counts serve as the message, since a replay may keep a count and drop its response record.
            found.request(key, at_ms, context, counts, False, f"{position}{usage.input_tokens} {usage.output_tokens}")

    def _context(self) -> RequestContext:
        state = self.state
        return state.context._replace(session=state.parent, copy=True) if state.replayed_ms else state.context

    def _scope(self) -> str:
        """The span within which a running total names one request. Early versions numbered their turns, or had none."""
        state = self.state
        return state.turn if len(state.turn) == _UUID_LENGTH else f"{state.root} {state.turn} {state.resets}"


def _is_prompt(event: Payload) -> bool:
    return event.type == "user_message" or (
        event.type == "item_completed" and event.item is not None and event.item.type == "UserMessage"
    )


def _spawner(source: Any) -> str:
    for name in ("subagent", "thread_spawn", "parent_thread_id"):
        source = source.get(name) if isinstance(source, dict) else None
    return source if isinstance(source, str) else ""


def _created_ms(uuid: str) -> int:
    """When a version 7 UUID was made; 0 for any other id."""
    try:
        return int(uuid[:8] + uuid[9:13], 16) if uuid[13:15] == "-7" else 0
    except ValueError:
        return 0


def _as_key(usage: Usage) -> str:
    return f"{usage.input_tokens} {usage.cached_input_tokens} {usage.output_tokens}"


def _difference(total: Usage | None, before: Usage | None) -> Usage | None:
    if total is None or before is None:
        return total
    return Usage(*(max(0, (now or 0) - (then or 0)) for now, then in zip(astuple(total), astuple(before), strict=True)))
