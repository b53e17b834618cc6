"""OpenCode's messages, in its three stores: a JSON file each, the `message` table, and `session_message`.

Kilo keeps the same tables, and is read by the same reader.
"""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct, ValidationError, convert

from outlay.logs.agents import LogFile
from outlay.logs.findings import UNKNOWN, Counts, Findings, RequestContext, identity
from outlay.logs.records import Count, LogReader, Milliseconds, RecordDecoder, Text, decode, decode_file

_V2, _V1, _FILES = range(3)
"""A migration leaves stale copies behind, so these numbers are also each store's `duplicate_rank`."""
_TABLES = {_V2: "session_message", _V1: "message"}
_STEPS = """SELECT CAST(data AS BLOB) FROM part WHERE message_id = {} AND length(CAST(data AS BLOB)) < 8000
            AND data GLOB '*"step-finish"*' ORDER BY id"""
"""A message's `step-finish` parts, each of which is one request. The length spares a search through tools' output."""
_SESSION_COLUMNS = "parent_id", "directory", "time_created"
_OVERLAP_MS = 600_000  # a row is stamped before it is committed
_REMEMBERED_MESSAGES = 500


class Cache(Struct, gc=False, forbid_unknown_fields=True):
    read: Count = 0
    write: Count = 0


class Usage(Struct, gc=False, forbid_unknown_fields=True):
    input: Count = 0
    output: Count = 0
    reasoning: Count = 0
    cache: Cache | None = None
    total: Count = None


class Detail(Struct, gc=False):
    """The little that is wanted of a message's `time`, `path`, `model` or content."""

    created: Milliseconds = None
    cwd: Text = None
    id: Text = None
    modelID: Text = None
    providerID: Text = None
    sessionID: Text = None
    native: "Detail | None" = None


class Message(Struct, gc=False):
    """A message, or the `step-finish` part of one."""

    type: Text = None
    cost: float | None = None
    id: Text = None
    sessionID: Text = None
    parentID: Text = None
    role: Text = None
    time: Detail | None = None
    path: Detail | None = None
    modelID: Text = None
    providerID: Text = None
    model: Detail | str | None = None
    tokens: Usage | None = None
    content: list[Detail] | str | None = None


class Session(NamedTuple):
    parent: str | None
    directory: str | None
    created_ms: Milliseconds


class State(Struct):
    seen: dict[str, tuple[int, int]] = {}  # msgspec copies empty defaults
    """For each table, the last row and the latest update."""
    keys: dict[str, str] = {}
    """The keys of the latest messages, which may still change in place."""


_RECORDS = RecordDecoder(Message, (b'"tokens"',))
_UNKNOWN_SESSION = Session(None, None, None)


class Reader(LogReader[State]):
    state_type = State

    def __init__(self, file: LogFile, state: State | None) -> None:
        self.state = state or State()
        self._path, self._agent = Path(file.path), file.agent
        self._sessions: dict[str, Session] = {}

    def read_document(self, content: bytes, found: Findings) -> None:
        if message := _RECORDS.one(content, 0, found):
            session = child = message.sessionID or self._path.parent.name
            while child and child not in self._sessions:
                self._sessions[child] = self._stored_session(child)
                child = self._sessions[child].parent or ""
            self._message(message, message.id or self._path.stem, session, _FILES, found)

    def _stored_session(self, name: str) -> Session:
        for folder in self._path.parent.parent.parent.glob("session/*"):
            if (stored := decode_file(Message, folder / f"{name}.json")) != Message():
                return Session(stored.parentID, None, stored.time.created if stored.time else None)
        return _UNKNOWN_SESSION

    def read_database(self, found: Findings) -> None:
        with closing(connect(self._path)) as database:
            database.execute("BEGIN")
            tables = tables_of(database)
            if tables and not tables & {"message", "session_message"}:
                found.problem(0, "the database is in an unknown format")
            for table in sorted(tables & {"session", "session_v2"}):
                self._read_sessions(database, table, found)
            for store, table in _TABLES.items():
                if table in tables:
                    self._read_messages(database, store, store == _V1 and "part" in tables, found)
        self.state.keys = dict(list(self.state.keys.items())[-_REMEMBERED_MESSAGES:])

    def _read_sessions(self, database: sqlite3.Connection, table: str, found: Findings) -> None:
        for row in named_rows(database.execute(f"SELECT * FROM {table}")):
            found.versions.add((self._agent, str(row.get("version"))))
            with suppress(ValidationError):  # its messages still count, with what they say themselves
                self._sessions[row.get("id", "")] = convert([row.get(name) for name in _SESSION_COLUMNS], Session)

    def _read_messages(self, database: sqlite3.Connection, store: int, has_parts: bool, found: Findings) -> None:
        table, unreported = _TABLES[store], Findings()
        last_row, latest_ms = self.state.seen.get(table, (0, 0))
        role = "type" if store == _V2 else "NULL"
        last_step = f"({_STEPS.format('message.id')} DESC LIMIT 1)" if has_parts else "NULL"
        # SQLite lets any column hold any type.
        changed = f"""SELECT rowid, CAST(id AS TEXT), CAST(session_id AS TEXT), {role}, CAST(time_created AS INTEGER),
                             CAST(data AS BLOB), {last_step}
                      FROM {table} WHERE rowid > ? OR time_updated >= ?"""
        rows = database.execute(changed, (last_row, latest_ms - _OVERLAP_MS))
        for row, name, session, kind, created_ms, data, step in rows:
            if message := _RECORDS.one(data or b"", row, found if row > last_row else unreported):
                message.role, message.time = kind or message.role, message.time or Detail(created_ms)
                if kind == "compaction" and not message.model:
                    message.model = _model_before(database, row)
                steps = _steps(database, name, message, step, unreported) if step else []
                self._message(message, name or "", session or "", store, found, steps)
        extent = f"SELECT coalesce(max(rowid), 0), coalesce(max(CAST(time_updated AS INTEGER)), 0) FROM {table}"
        self.state.seen[table] = database.execute(extent).fetchone()

    def _message(
        self, message: Message, name: str, session: str, store: int, found: Findings, steps: Sequence[Message] = ()
    ) -> None:
        at_ms, usage = message.time.created or 0 if message.time else 0, message.tokens
        context = self._context(message, session, at_ms, store)
        found.place_unknown_counts(context, at_ms)
        if message.role == "user" and not context.subagent:
            found.prompt(f"{self._agent} {at_ms}", at_ms, context)
        if usage is None or _also_in_claude(message, context):
            return
        if message.role not in ("assistant", "compaction"):
            if any(_counts(usage, store)[0]):
                found.notice(UNKNOWN, f"role {message.role}", at_ms, context)
            return
        for number, step in enumerate(_earlier_steps(usage, steps)):
            counts, incomplete = _counts(step, store)
            if any(counts):
                key, unsplit = f"{_key(context, at_ms, step)} {number}", bool(counts.cache_write_5m)
                found.request(key, at_ms, context._replace(unsplit=unsplit), counts, incomplete, name)
        counts, incomplete = _counts(usage, store)
        if any(counts):
            key = _key(context, at_ms, usage)
            if (before := self.state.keys.pop(f"{store} {name}", key)) != key:
                found.withdrawn.append(identity(before))
            self.state.keys[f"{store} {name}"] = key
            found.request(key, at_ms, context, counts, incomplete, name)
            found.check_total(usage.total, counts, at_ms, context)
            # A message's cost is that of all its steps, and in Kilo of its subagents too.
            if steps and steps[-1].tokens == usage:
                found.check_cost(steps[-1].cost, counts, at_ms, context)

    def _context(self, message: Message, name: str, at_ms: int, store: int) -> RequestContext:
        session, family = self._sessions.get(name, _UNKNOWN_SESSION), [name]
        while (parent := self._sessions.get(family[-1], _UNKNOWN_SESSION).parent) and parent not in family:
            family.append(parent)
        model = message.model if isinstance(message.model, Detail) else Detail(id=message.model)
        return RequestContext(
            self._agent,
            family[-1],
            session.directory or (message.path.cwd if message.path else None) or "",
            subagent=len(family) > 1,
            copy=at_ms < (session.created_ms or 0),
            born_ms=session.created_ms or 0,
            duplicate_rank=store,
            model=message.modelID or model.id or model.modelID or "",
            provider=message.providerID or model.providerID or "",
            unsplit=bool(message.tokens and message.tokens.cache and message.tokens.cache.write),
        )


def connect(path: Path) -> sqlite3.Connection:
    """Open a database read-only. Even then SQLite makes side files, unless told that the database is `immutable`.

    That would hide the rows in a write-ahead log, so it is only for where there is none and none can be made.
    """
    frozen = not os.access(path.parent, os.W_OK) and not os.path.exists(f"{path}-wal")
    return sqlite3.connect(f"{path.as_uri()}?mode=ro&immutable={frozen:d}", uri=True, timeout=2)


def tables_of(database: sqlite3.Connection) -> set[str]:
    return {name for (name,) in database.execute("SELECT name FROM sqlite_master")}


def named_rows(cursor: sqlite3.Cursor) -> Iterator[dict[str, Any]]:
    """For a table whose columns differ from version to version."""
    columns = [column[0] for column in cursor.description]
    return (dict(zip(columns, values, strict=True)) for values in cursor)


def _key(context: RequestContext, at_ms: int, usage: Usage) -> str:
    """A fork copies its messages under new ids, so the id cannot be the key.

    The output is in it because parallel subagents may start in the same millisecond, with prompts of the same size.
    """
    cache = usage.cache or Cache()
    counts = f"{usage.input or 0} {cache.read or 0} {cache.write or 0} {usage.output or 0}"
    return f"{context.agent} {at_ms} {context.provider} {context.model} {counts}"


def _steps(database: sqlite3.Connection, name: str, message: Message, last: bytes, found: Findings) -> list[Message]:
    """A message's steps, in order. Nearly always the `last` has all of its cost, and no other part need be read."""
    step = _RECORDS.one(last, 0, found)
    if step and step.cost and (step.cost, step.tokens) == (message.cost, message.tokens):
        return [step]
    parts = (_RECORDS.one(data, 0, found) for (data,) in database.execute(_STEPS.format("?"), (name,)))
    return [part for part in parts if part and part.type == "step-finish"]


def _earlier_steps(usage: Usage, steps: Sequence[Message]) -> list[Usage]:
    """The steps that a message's own counts leave out, since each step overwrites them. None if they are a sum."""
    used = [step.tokens for step in steps if step.tokens]
    if len(used) < 2 or used[-1] == usage:
        return used[:-1]
    is_sum = (usage.input or 0) >= sum(step.input or 0 for step in used)
    return [] if is_sum else [step for step in used if step != usage]


def _model_before(database: sqlite3.Connection, row: int) -> Detail | str | None:
    """The model that last answered in a row's session. A compaction that names none runs on it."""
    query = """SELECT CAST(earlier.data AS BLOB) FROM session_message AS later JOIN session_message AS earlier
               ON earlier.session_id = later.session_id AND earlier.seq < later.seq AND earlier.type = 'assistant'
               WHERE later.rowid = ? ORDER BY earlier.seq DESC"""
    (data,) = database.execute(query, (row,)).fetchone() or (None,)
    return decode(Message, data).model


def _counts(usage: Usage, store: int) -> tuple[Counts, bool]:
    """The counts, and whether the output may lack the reasoning, which was once part of it and is now apart."""
    fresh, output, reasoning = usage.input or 0, usage.output or 0, usage.reasoning or 0
    cache = usage.cache or Cache()
    read, written = cache.read or 0, cache.write or 0
    if usage.total is None:
        apart = store == _V2 or reasoning > output
    else:
        apart = usage.total != fresh + read + written + output
    incomplete = usage.total is None and reasoning > 0 and not apart
    return Counts(fresh, read, written, output=output + reasoning * apart), incomplete


def _also_in_claude(message: Message, context: RequestContext) -> bool:
    """Whether the provider drove Claude Code, whose own transcript has the same request in more detail."""
    parts = message.content if context.provider == "claude-agent" and isinstance(message.content, list) else []
    return any(part.native and part.native.sessionID for part in parts)
