"""Titles, prompts and tool calls in Kimi Code's sessions."""

from msgspec import Raw, Struct

from outlay.logs.activity import Activity, Log, text_of
from outlay.logs.kimi.reader import session_of
from outlay.logs.records import NOTHING, Milliseconds, Part, Text


class Event(Struct, gc=False):
    type: Text = None
    toolCallId: Text = None
    name: Text = None
    args: Raw = NOTHING
    result: Raw = NOTHING


class Record(Struct, gc=False):
    type: Text = None
    input: list[Part] | None = None
    event: Event | None = None
    usageScope: Text = None
    time: Milliseconds = None


def read(log: Log, found: Activity) -> None:
    found.title(session_of(log.file.path).title)
    for record in log.records(Record, found):
        at_ms, event = record.time or 0, record.event or Event()
        if record.type == "turn.prompt":
            found.prompt(at_ms, text_of(record.input))
        elif record.usageScope == "session":
            found.conversation_of[at_ms] = "compaction"
        elif record.type == "context.apply_compaction":
            found.compaction(at_ms)
        elif event.type == "tool.call":
            found.call(event.toolCallId, at_ms, event.name, event.args)
        elif event.type == "tool.result":
            found.result(event.toolCallId, len(event.result))
