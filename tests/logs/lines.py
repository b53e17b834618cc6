"""Small logs, as the agents write them."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import count

from outlay import Tokens
from outlay.ledger.queries import problems
from outlay.ledger.requests import select_requests
from outlay.ledger.scan import scan
from outlay.ledger.store import open_ledger

MONDAY = datetime(2026, 11, 2, 12, tzinfo=UTC)
DAY = 86_400
SONNET = "claude-sonnet-4-6"
CLAUDE = ".claude/projects/-work-shop"
CODEX = ".codex/sessions/2026/11/02"
GEMINI = ".gemini/tmp/shop/chats"
OPENCODE = ".local/share/opencode/opencode.db"
_serial = count(1)


def stamp(at):
    """`at` is seconds after noon on a Monday, or already a timestamp."""
    if isinstance(at, str):
        return at
    return (MONDAY + timedelta(seconds=at)).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def ms(at):
    return round((MONDAY.timestamp() + at) * 1000)


def jsonl(*records):
    return "".join(json.dumps(record, separators=(",", ":"), ensure_ascii=False) + "\n" for record in records)


def append(path, *records):
    with open(path, "a", encoding="utf-8", newline="") as file:
        file.write(jsonl(*records))


def read_logs(home):
    """The requests and problems in a home folder's logs, with no ledger on disk."""
    with open_ledger(":memory:") as ledger:
        scan(ledger, environment={"HOME": str(home)})
        return list(select_requests(ledger)), problems(ledger)


def total_tokens(requests):
    return Tokens.sum(request.tokens for request in requests)


# Claude Code


def _line(at, session, body, fields):
    place = {"uuid": f"line-{next(_serial)}", "timestamp": stamp(at), "cwd": "/work/shop", "sessionId": session}
    return {"isSidechain": False, **body, **place, "gitBranch": "main", **fields}


def assistant(
    message="m", request="r", *, input=0, output=0, at=0, session="s", model=SONNET, stop="end_turn", usage=(), **fields
):
    usage = {"input_tokens": input, "output_tokens": output, **dict(usage)}
    content = [{"type": "text", "text": "a secret reply"}]
    reply = {
        "model": model,
        "id": message,
        "role": "assistant",
        "content": content,
        "stop_reason": stop,
        "usage": usage,
    }
    body = {"message": reply, "type": "assistant"} | ({"requestId": request} if request else {})
    return _line(at, session, body, fields)


def prompt(text="a secret prompt", *, at=0, session="s", **fields):
    return _line(at, session, {"type": "user", "message": {"role": "user", "content": text}}, fields)


def tool_result(text="ok", *, at=0, session="s", **fields):
    return prompt([{"tool_use_id": "t", "type": "tool_result", "content": text}], at=at, session=session, **fields)


def cost_state(input, *, session="s", started=-1, model=SONNET, **counts):
    used = {model: {"inputTokens": input, **counts}}
    return {"type": "cost-state", "sessionId": session, "startTime": ms(started), "modelUsage": used}


def forked(lines, session, marked=True):
    return [
        line | {"sessionId": session} | ({"requestSessionId": line["sessionId"]} if marked else {}) for line in lines
    ]


# Codex


def event(kind, at=0, /, **payload):
    return {"timestamp": stamp(at), "type": kind, "payload": payload}


def uuid7(at):
    digits = f"{ms(at):012x}"
    return f"{digits[:8]}-{digits[8:]}-7000-8000-{next(_serial):012x}"


def meta(thread="t", at=0, **fields):
    return event("session_meta", at, id=thread, cwd="/work/shop", model_provider="openai", **fields)


def turn(at=0, model="gpt-5.4", **fields):
    return event("turn_context", at, model=model, **fields)


def token_count(total, last, at=0):
    info = {"total_token_usage": {"input_tokens": total}, "last_token_usage": last and {"input_tokens": last}}
    return event("event_msg", at, type="token_count", info=info)


def response(id, input, at=0):
    return event("token_usage_record", at, response_id=id, usage={"input_tokens": input})


def settings(at=0, **thread_settings):
    return event("event_msg", at, type="thread_settings_applied", thread_settings=thread_settings)


# Gemini CLI and OpenCode


def gemini(id, input, at=0, **tokens):
    return {
        "id": id,
        "timestamp": stamp(at),
        "type": "gemini",
        "model": "gemini-2.5-pro",
        "tokens": {"input": input, **tokens},
    }


def opencode(input, at=0, **tokens):
    place = {"role": "assistant", "modelID": SONNET, "providerID": "anthropic", "time": {"created": ms(at)}}
    return place | {"tokens": {"input": input, **tokens}}


def opencode_database(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    database = sqlite3.connect(path, isolation_level=None)
    database.executescript(
        """PRAGMA journal_mode = WAL;
           CREATE TABLE IF NOT EXISTS session (id PRIMARY KEY, parent_id, directory, time_created);
           CREATE TABLE IF NOT EXISTS message (id PRIMARY KEY, session_id, time_created, time_updated, data);
           CREATE TABLE IF NOT EXISTS session_message
               (id PRIMARY KEY, session_id, type, seq, time_created, time_updated, data);"""
    )
    return closing(database)


def save_message(database, id, session, data, updated=0):
    database.execute(
        "INSERT INTO message VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE SET time_updated = ?4, data = ?5",
        (id, session, data["time"]["created"], ms(updated), json.dumps(data)),
    )
