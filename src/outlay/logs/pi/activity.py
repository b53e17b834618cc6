"""Titles, prompts and tool calls in pi's sessions."""

from msgspec import Raw, Struct

from outlay.logs.activity import USERS_TITLE, Activity, Log, text_of
from outlay.logs.records import NOTHING, Instant, Part, Text, milliseconds


class Block(Part, gc=False):
    id: Text = None
    name: Text = None
    arguments: Raw = NOTHING


class Message(Struct, gc=False):
    role: Text = None
    content: list[Block] | str | None = None
    toolCallId: Text = None


class Entry(Struct, gc=False):
    type: Text = None
    timestamp: Instant = None
    name: Text = None
    message: Message | None = None


def read(log: Log, found: Activity) -> None:
    for entry in log.records(Entry, found):
        at_ms, message = milliseconds(entry.timestamp), entry.message or Message()
        if entry.type == "session_info":
            found.title(entry.name, USERS_TITLE)
        elif entry.type == "compaction":
            found.conversation_of[at_ms] = "compaction"
            found.compaction(at_ms)
        elif message.role == "user":
            found.prompt(at_ms, text_of(message.content))
        elif message.toolCallId:
            found.result(message.toolCallId, len(text_of(message.content)))
        elif isinstance(message.content, list):
            for block in message.content:
                if block.type == "toolCall":
                    found.call(block.id, at_ms, block.name, block.arguments)
