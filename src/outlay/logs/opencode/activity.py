"""Titles, prompts and tool calls in OpenCode's stores. Each of its sessions is a conversation, named by its id."""

import json
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from msgspec import Raw, Struct

from outlay.logs.activity import FIRST_PROMPT, Activity, Log, one_line
from outlay.logs.opencode.reader import connect, named_rows, tables_of
from outlay.logs.records import NOTHING, Text, decode, decode_file

_UNTITLED = ("New session - ", "Child session - ")


class ToolState(Struct, gc=False):
    input: Raw = NOTHING
    output: Raw = NOTHING
    content: Raw = NOTHING


class Time(Struct, gc=False):
    created: int | None = None


class Record(Struct, gc=False):
    """A session, a message, or a part of one."""

    type: Text = None
    role: Text = None
    time: Time | None = None
    title: Text = None
    text: Text = None
    synthetic: bool | None = False
    tool: Text = None
    name: Text = None
    state: ToolState | None = None
    content: "list[Record] | str | None" = None


_FAMILY = """WITH RECURSIVE family(id) AS (
                 SELECT value FROM json_each(?)
                 UNION SELECT child.id FROM {0} AS child, family WHERE parent_id = family.id)
             SELECT * FROM {0} WHERE id IN family"""
_PARTS = """SELECT message.id, message.time_created, CAST(message.data AS BLOB), NULL, CAST(part.data AS BLOB)
            FROM message LEFT JOIN part ON message_id = message.id WHERE message.session_id = ? ORDER BY 2, part.id"""
_MESSAGES = """SELECT id, time_created, CAST(data AS BLOB), type, NULL FROM session_message WHERE session_id = ?
               ORDER BY 2"""


def read(log: Log, found: Activity) -> None:
    if log.file.path.endswith(".json"):
        _read_files(Path(log.file.path).parent, log.titles_only, found)
    else:
        _read_database(log, found)


def _read_files(folder: Path, titles_only: bool, found: Activity) -> None:
    """The oldest store, where `folder` has a file for each of one session's messages."""
    storage, session = folder.parent.parent, folder.name
    for path in storage.glob(f"session/*/{session}.json"):
        _name(session, decode_file(Record, path).title, found)
    rows = (
        (message.stem, 0, message.read_bytes(), None, part and part.read_bytes())
        for message in sorted(folder.glob("*.json"))
        for part in (None, *sorted(storage.glob(f"part/{message.stem}/*.json")))
    )
    if not (titles_only and found.titles):
        _read_session(rows, session, found)


def _name(session: str, title: Text, found: Activity) -> None:
    if title and not title.startswith(_UNTITLED):
        found.title(title, session=session)
        found.subagents[session] = one_line(title)


def _read_database(log: Log, found: Activity) -> None:
    with closing(connect(Path(log.file.path))) as database:
        tables = tables_of(database)
        queries = [query for table, query in (("part", _PARTS), ("session_message", _MESSAGES)) if table in tables]
        sessions = {}
        for table in sorted(tables & {"session", "session_v2"}):
            for row in named_rows(database.execute(_FAMILY.format(table), [json.dumps(list(log.sessions))])):
                sessions[row["id"]] = str(row.get("title") or "")
        for session, title in sessions.items():
            _name(session, title, found)
            for query in queries:
                if not (log.titles_only and session in found.titles):
                    _read_session(database.execute(query, [session]), session, found)


def _read_session(rows: Iterable[Sequence[Any]], session: str, found: Activity) -> None:
    known = set(found.conversation_of) if session in found.steps else ()  # a migration leaves copies behind
    for name, created_ms, data, role, part in rows:
        if name in known:
            continue
        message = decode(Record, data)
        at_ms = (message.time and message.time.created) or (created_ms if isinstance(created_ms, int) else 0)
        found.conversation_of[name] = session
        parts = message.content if isinstance(message.content, list) else [message]
        for each in [decode(Record, part)] if part else parts:
            if each.type == "tool" and (state := each.state):
                found.call(name, at_ms, each.tool or each.name, state.input, session)
                found.result(name, max(len(state.output), len(state.content)))
            elif (role or message.role) == "user" and each.text:
                found.prompt(at_ms, each.text, session)
                found.title(None if each.synthetic else each.text, FIRST_PROMPT, session)
