"""Titles, prompts and tool calls in Cline's sessions."""

import re

from msgspec import Raw, Struct

from outlay.logs.activity import Activity, Log
from outlay.logs.cline.reader import Detail, is_own, session_of
from outlay.logs.records import NOTHING, Milliseconds, Text, decode_file


class Block(Struct, gc=False):
    type: Text = None
    text: Text = None
    id: Text = None
    name: Text = None
    input: Raw = NOTHING
    tool_use_id: Text = None
    content: Raw = NOTHING


class Message(Struct, gc=False):
    role: Text = None
    content: list[Block] | str | None = None
    ts: Milliseconds = None
    metadata: Detail | None = None


class Conversation(Struct):
    messages: list[Message] = []


def read(log: Log, found: Activity) -> None:
    if metadata := session_of(log.file.path).metadata:
        found.title(metadata.title)
    if log.titles_only and found.titles:
        return
    for message in decode_file(Conversation, log.file.path).messages:
        for block in message.content if isinstance(message.content, list) else [Block(text=message.content)]:
            if block.type == "tool_use":
                found.call(block.id, message.ts or 0, block.name, block.input)
            elif block.type == "tool_result":
                found.result(block.tool_use_id, len(block.content))
            elif message.role == "user" and block.text and not is_own(message.metadata):
                found.prompt(message.ts or 0, re.sub(r"</?user_input[^>]*>", "", block.text))
