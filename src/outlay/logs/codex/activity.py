"""Titles, prompts and tool calls in Codex's rollouts."""

import os
import re
import sqlite3
from contextlib import closing, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from msgspec import Raw, Struct

from outlay.logs.activity import Activity, Log, Step, one_line, text_of
from outlay.logs.locations import children
from outlay.logs.records import NOTHING, Instant, Part, Text, decode_lines, milliseconds

_CALLS = ("function_call", "custom_tool_call", "local_shell_call", "tool_search_call")
_HOME = re.compile(r"(.*)[/\\](?:archived_)?sessions[/\\]", re.DOTALL)
_SCRIPTED_TOOL = re.compile(r"\btools\.(\w+)\(")
_SCRIPTED_COMMAND = re.compile(r'\bcmd"?: ?("(?:[^"\\]|\\.)*")')
_PATCHED_FILE = re.compile(r"\*\*\* \w+ File: ([^\n\\]+)")


class Item(Struct, gc=False):
    type: Text = None
    content: list[Part] | str | None = None


class Info(Struct, gc=False):
    total_token_usage: Raw = NOTHING


class Payload(Struct, gc=False):
    type: Text = None
    call_id: Text = None
    name: Text = None
    namespace: Text = None
    arguments: Any = None
    input: Any = None
    action: Any = None
    output: Raw = NOTHING
    message: Any = None
    item: Item | None = None
    info: Info | None = None
    source: Any = None


class Record(Struct, gc=False):
    timestamp: Instant = None
    type: Text = None
    payload: Payload | None = None


class Name(Struct):
    id: str
    thread_name: str


def read(log: Log, found: Activity) -> None:
    uncounted: list[Step] = []  # a response's calls are logged before its counts, whose instant the request has
    total = NOTHING
    for record in log.records(Record, found):
        payload = record.payload or Payload()
        if payload.type in _CALLS:
            uncounted.append(found.call(payload.call_id, milliseconds(record.timestamp), *_tool_and_arguments(payload)))
        elif payload.call_id and record.type == "response_item":
            found.result(payload.call_id, len(payload.output))
        elif record.type == "token_usage_record" or (payload.info and payload.info.total_token_usage != total):
            total = payload.info.total_token_usage if payload.info else total
            while uncounted:
                uncounted.pop().at_ms = milliseconds(record.timestamp)
        elif record.type == "compacted":
            found.compaction(milliseconds(record.timestamp))
        elif record.type == "session_meta":
            found.subagents.setdefault("", _role(payload.source))
        elif record.type == "event_msg" and (text := _typed(payload)):
            found.prompt(milliseconds(record.timestamp), text.rpartition("## My request for Codex:")[2])
            if log.titles_only and found.titles:  # any better title is kept apart from the rollout
                break
    if home := _HOME.match(log.file.path):
        databases = os.environ.get("CODEX_SQLITE_HOME") or home[1]
        names = _thread_names(home[1], databases, tuple(map(_last_change, {home[1], databases})))
        for session in log.sessions:
            found.title(names.get(session), session=session)


def _tool_and_arguments(call: Payload) -> tuple[str, object]:
    """A script that calls one tool is named after that tool."""
    name = call.name or str(call.type).removesuffix("_call")
    if call.namespace and call.namespace.startswith("mcp__"):
        name = f"{call.namespace.removesuffix('__')}__{name}"
    if not isinstance(call.input, str):
        return name, call.arguments.encode() if isinstance(call.arguments, str) else call.arguments or call.action
    if name == "exec" and len(tools := set(_SCRIPTED_TOOL.findall(call.input))) == 1:
        name = tools.pop()
    if commands := _SCRIPTED_COMMAND.search(call.input):
        return name, commands[1].encode()
    return name, ", ".join(_PATCHED_FILE.findall(call.input)) or call.input[:500]


def _typed(event: Payload) -> str:
    if event.type == "user_message":
        return event.message if isinstance(event.message, str) else ""
    return text_of(event.item.content) if event.item and event.item.type == "UserMessage" else ""


def _role(source: Any) -> str:
    for name in ("subagent", "thread_spawn"):
        source = source.get(name, source) if isinstance(source, dict) else source
    if isinstance(source, dict):
        source = source.get("agent_path") or source.get("agent_role") or source.get("agent_nickname")
    return one_line(source) if isinstance(source, str) else ""


def _last_change(home: str) -> float:
    with suppress(OSError, ValueError):
        return max(map(os.path.getmtime, (*children(home, "session_"), *children(home, "state_"))))
    return 0


@lru_cache(4)
def _thread_names(home: str, databases: str, _changed: object) -> dict[str, str]:
    """Titles from Codex's database, then its index's names, then the database's, which older versions lack."""
    names = _column(databases, "title")
    with suppress(OSError):
        lines = Path(home, "session_index.jsonl").read_bytes().splitlines()
        names |= {name.id: name.thread_name for name in decode_lines(Name, lines)}
    return names | _column(databases, "name")


def _column(databases: str, column: str) -> dict[str, str]:
    query = f"SELECT id, substr({column}, 1, 500) FROM threads WHERE typeof({column}) = 'text' AND {column} != ''"
    found: dict[str, str] = {}
    for path in sorted(Path(databases).absolute().glob("state_*.sqlite")):
        address = f"{path.as_uri()}?mode=ro&immutable={not os.path.exists(f'{path}-wal'):d}"
        with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True, timeout=0.2)) as database:
            found.update(database.execute(query))
    return found
