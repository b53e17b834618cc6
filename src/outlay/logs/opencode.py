"""OpenCode's messages, in its three stores: a JSON file each, the `message` table, and `session_message`."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct

from outlay.logs.findings import Findings, Strand, identity
from outlay.logs.records import Count, Shape, Text

_V2, _V1, _FILES = range(3)
"""A migration leaves stale copies behind, so an older store's row is only an echo of a newer one's."""
_TABLES = {_V2: ("session_message", "type"), _V1: ("message", "NULL")}
_OVERLAP_MS = 600_000  # a row is stamped before it is committed
_REMEMBERED_MESSAGES = 500


class Cache(Struct, gc=False):
    read: Count = 0
    write: Count = 0


class Usage(Struct, gc=False):
    input: Count = 0
    output: Count = 0
    reasoning: Count = 0
    cache: Cache | None = None
    total: Count = None


class Detail(Struct, gc=False):
    """The little that is wanted of a message's `time`, `path`, `model` or content."""

    created: int | None = None
    cwd: Text = None
    id: Text = None
    modelID: Text = None
    providerID: Text = None
    sessionID: Text = None
    native: "Detail | None" = None


class Message(Struct, gc=False):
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
    created_ms: int | None


class State(Struct):
    seen: dict[str, tuple[int, int]] = {}  # msgspec copies empty defaults
    """For each table, the last row and the latest update."""
    keys: dict[str, str] = {}
    """The keys of the latest messages, which may still change in place."""


_SHAPE = Shape(Message, (b'"tokens"',))


class Reader:
    def __init__(self, path: str, state: State | None) -> None:
        self.state = state or State()
        self._path = Path(path)
        self._sessions: dict[str, Session] = {}

    def read_document(self, content: bytes, found: Findings) -> None:
        if message := _SHAPE.one(content, 0, found):
            session = child = message.sessionID or self._path.parent.name
            while child and child not in self._sessions:
                self._sessions[child] = self._stored_session(child)
                child = self._sessions[child].parent or ""
            self._message(message, message.id or self._path.stem, session, _FILES, found)

    def _stored_session(self, name: str) -> Session:
        for file in self._path.parent.parent.parent.glob("session/*"):
            if (file := file / f"{name}.json").is_file() and (stored := _SHAPE.one(file.read_bytes(), 0, Findings())):
                return Session(stored.parentID, None, stored.time.created if stored.time else None)
        return Session(None, None, None)

    def read_database(self, found: Findings) -> None:
        # Read-only, but not `immutable`, which would hide the rows that are still in the write-ahead log.
        with closing(sqlite3.connect(self._path.as_uri() + "?mode=ro", uri=True, timeout=2)) as database:
            database.execute("BEGIN")
            tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
            if tables and not tables & {"message", "session_message"}:
                found.problem(0, "the database is in an unknown format")
            for table in sorted(tables & {"session", "session_v2"}):
                for row in _rows(database, f"SELECT * FROM {table}"):
                    self._sessions[row["id"]] = Session(*map(row.get, ("parent_id", "directory", "time_created")))
            for store, (table, role) in _TABLES.items():
                if table in tables:
                    self._read_table(database, table, role, store, found)
        self.state.keys = dict(list(self.state.keys.items())[-_REMEMBERED_MESSAGES:])

    def _read_table(self, database: sqlite3.Connection, table: str, role: str, store: int, found: Findings) -> None:
        last_row, latest_ms = self.state.seen.get(table, (0, 0))
        changed = f"""SELECT rowid, id, session_id, {role}, time_created, CAST(data AS BLOB)
                      FROM {table} WHERE rowid > ? OR time_updated >= ?"""
        for row, name, session, kind, created_ms, data in database.execute(
            changed, (last_row, latest_ms - _OVERLAP_MS)
        ):
            if message := _SHAPE.one(data or b"", row, found if row > last_row else Findings()):
                message.role, message.time = kind or message.role, message.time or Detail(created_ms)
                self._message(message, name, session, store, found)
        extent = f"SELECT coalesce(max(rowid), 0), coalesce(max(time_updated), 0) FROM {table}"
        self.state.seen[table] = database.execute(extent).fetchone()

    def _message(self, message: Message, name: str, session: str, store: int, found: Findings) -> None:
        at_ms, usage = message.time.created or 0 if message.time else 0, message.tokens
        strand = self._strand(message, session, at_ms, store)
        if message.role == "user" and not strand.subagent:
            found.prompt(f"opencode {at_ms}", at_ms, strand)
        if message.role != "assistant" or usage is None or _also_in_claude(message, strand):
            return
        fresh, output, reasoning, cache = (
            usage.input or 0,
            usage.output or 0,
            usage.reasoning or 0,
            usage.cache or Cache(),
        )
        read, written = cache.read or 0, cache.write or 0
        # Reasoning was once part of the output, and is now apart.
        doubtful = False
        if usage.total is not None:
            apart = usage.total != fresh + read + written + output
        else:
            apart = store == _V2 or reasoning > output
            doubtful = bool(reasoning) and not apart
        counts = fresh, read, written, 0, output + reasoning * apart, 0
        if any(counts):
            # A fork copies its messages under new ids, so the id cannot be the key.
            key = f"opencode {at_ms} {strand.provider} {strand.model} {fresh} {read} {written}"
            if (before := self.state.keys.pop(f"{store} {name}", key)) != key:
                found.withdrawn.append(identity(before))
            self.state.keys[f"{store} {name}"] = key
            found.request(key, at_ms, strand._replace(unsplit=bool(written)), counts, doubtful, name)

    def _strand(self, message: Message, name: str, at_ms: int, store: int) -> Strand:
        session, family = self._sessions.get(name, Session(None, None, None)), [name]
        while (known := self._sessions.get(family[-1])) and known.parent and known.parent not in family:
            family.append(known.parent)
        model = message.model if isinstance(message.model, Detail) else Detail(id=message.model)
        return Strand(
            "opencode",
            family[-1],
            session.directory or (message.path.cwd if message.path else None) or "",
            subagent=len(family) > 1,
            copy=at_ms < (session.created_ms or 0),
            born_ms=session.created_ms or 0,
            echo=store,
            model=message.modelID or model.id or model.modelID or "",
            provider=message.providerID or model.providerID or "",
        )


def _rows(database: sqlite3.Connection, query: str) -> Iterator[dict[str, Any]]:
    cursor = database.execute(query)
    names = [column[0] for column in cursor.description]
    return (dict(zip(names, row, strict=True)) for row in cursor)


def _also_in_claude(message: Message, strand: Strand) -> bool:
    """This provider drives Claude Code, whose own transcript has the same requests in more detail."""
    parts = message.content if strand.provider == "claude-agent" and isinstance(message.content, list) else []
    return any(part.native and part.native.sessionID for part in parts)
