"""Titles, prompts and tool calls in Gemini CLI's chats."""

import re

from msgspec import Raw, Struct, field

from outlay.logs.activity import Activity, Log, text_of
from outlay.logs.agents import AGENTS
from outlay.logs.gemini.reader import HARNESS_WORDS
from outlay.logs.locations import DOCUMENT
from outlay.logs.records import NOTHING, Instant, Part, Text, decode_file, milliseconds

_MCP = re.compile(r"(.+) \((.+) MCP Server\)")


class Call(Struct, gc=False):
    id: Text = None
    name: Text = None
    displayName: Text = None
    args: Raw = NOTHING
    result: Raw = NOTHING


class Record(Struct):
    id: Text = None
    timestamp: Instant = None
    type: Text = None
    content: str | list[Part] | None = None
    toolCalls: list[Call] | None = None
    summary: Text = None
    messages: "list[Record] | None" = None
    change: "Record | None" = field(default=None, name="$set")


def read(log: Log, found: Activity) -> None:
    is_document = AGENTS[log.file.agent].format_of(log.file.path) == DOCUMENT
    prompts: set[tuple[Text, int]] = set()
    for record in [decode_file(Record, log.file.path)] if is_document else log.records(Record, found):
        _add(record, prompts, found)


def _add(record: Record, prompts: set[tuple[Text, int]], found: Activity) -> None:
    """A message is written again whenever it changes, so its calls and its prompt may have been seen."""
    for inner in filter(None, (record.change, *(record.messages or ()))):
        _add(inner, prompts, found)
    found.title(record.summary)
    at_ms = milliseconds(record.timestamp)
    for number, call in enumerate(record.toolCalls or ()):
        id, served = (record.id, call.id or number), _MCP.fullmatch(call.displayName or "")
        name = f"mcp__{served[2]}__{served[1]}" if served else call.name
        step = found.calls.get(id) or found.call(id, at_ms, name, call.args)
        step.size = max(step.size, len(call.result))
    if record.type == "user" and (record.id, at_ms) not in prompts:
        prompts.add((record.id, at_ms))
        text = text_of(record.content)
        if text.startswith("<state_snapshot"):
            found.compaction(at_ms)
        elif text and not text.startswith(HARNESS_WORDS):
            found.prompt(at_ms, text)
