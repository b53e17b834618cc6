"""Titles, prompts and tool calls in Qwen Code's chats."""

from msgspec import Raw, Struct

from outlay.logs.activity import USERS_TITLE, Activity, Log, text_of
from outlay.logs.gemini import activity as gemini
from outlay.logs.qwen import EVENTS
from outlay.logs.records import NOTHING, Instant, Part, Text, decode_file, milliseconds


class Call(Struct, gc=False):
    """A call, or its response."""

    id: Text = None
    name: Text = None
    args: Raw = NOTHING
    response: Raw = NOTHING


class Block(Part, gc=False):
    functionCall: Call | None = None
    functionResponse: Call | None = None


class Detail(Struct, gc=False):
    """The little that is wanted of a record's `message` or `systemPayload`, or of a title's file."""

    parts: list[Block] | None = None
    customTitle: Text = None
    displayName: Text = None
    uiEvent: "Detail | None" = None
    subagent_name: Text = None


class Record(Struct, gc=False):
    type: Text = None
    subtype: Text = None
    timestamp: Instant = None
    message: Detail | None = None
    systemPayload: Detail | None = None


def read(log: Log, found: Activity) -> None:
    path = log.file.path
    if not path.endswith((".jsonl", EVENTS)):
        gemini.read(log, found)
        return
    found.title(decode_file(Detail, path.removesuffix(".jsonl").removesuffix(EVENTS) + ".title.json").displayName)
    for record in log.records(Record, found):
        at_ms, payload = milliseconds(record.timestamp), record.systemPayload or Detail()
        parts = record.message.parts or [] if record.message else []
        found.title(payload.customTitle, USERS_TITLE)
        if payload.uiEvent and (subagent := payload.uiEvent.subagent_name):
            found.conversation_of[at_ms] = found.subagents[subagent] = subagent
        elif record.subtype == "chat_compression":
            found.compaction(at_ms)
        elif record.type == "user" and not record.subtype:
            found.prompt(at_ms, text_of(parts))
        for part in parts:
            if call := part.functionCall:
                found.call(call.id, at_ms, call.name, call.args)
            elif result := part.functionResponse:
                found.result(result.id, len(result.response))
