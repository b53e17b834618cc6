"""Titles, prompts and tool calls in Claude Code's transcripts."""

import re

from msgspec import Raw, Struct

from outlay.logs.activity import SUMMARY, USERS_TITLE, Activity, Log, one_line
from outlay.logs.records import NOTHING, Instant, Text, decode_file, decode_lines, milliseconds

_RESULT = b'"role":"user","content":[{"tool_use_id"'
_IMAGE_BYTES = 6000
"""Text of about as many tokens as a picture takes, whatever the size of its file."""
_COMMAND = re.compile(r"<command-name>(.*?)</command-name>(?:.*?<command-args>(.*?)</command-args>)?", re.DOTALL)
_NOT_TYPED = re.compile(r"\s*(<[a-z]+[-_][a-z_-]+[ >]|\[Request interrupted|Caveat: The messages below)")


class Block(Struct, gc=False):
    type: Text = None
    id: Text = None
    name: Text = None
    input: Raw = NOTHING
    tool_use_id: Text = None
    content: Raw = NOTHING
    text: Text = None


class Message(Struct, gc=False):
    content: list[Block] | str | None = None


class Progress(Struct, gc=False):
    agentId: Text = None
    message: "Record | str | None" = None


class Record(Struct, gc=False):
    type: Text = None
    subtype: Text = None
    timestamp: Instant = None
    message: Message | None = None
    isSidechain: bool | None = False
    agentId: Text = None
    isMeta: bool | None = False
    isCompactSummary: bool | None = False
    data: Progress | str | None = None
    customTitle: Text = None
    aiTitle: Text = None
    summary: Text = None
    leafUuid: Text = None
    uuid: Text = None
    parentUuid: Text = None


class Subagent(Struct):
    agentType: Text = None
    description: Text = None


def read(log: Log, found: Activity) -> None:
    transcript = _Transcript(found)
    for lines in log.lines(found):
        if log.titles_only:
            lines = [line for line in lines if line.find(_RESULT, 0, 512) < 0]
        for record in decode_lines(Record, lines):
            transcript.add(record)
    for last_line, summary in transcript.summaries.items():
        if last_line in transcript.lines:
            found.title(summary, SUMMARY)
    if not log.titles_only and found.conversation_of:
        meta = decode_file(Subagent, log.file.path.removesuffix(".jsonl") + ".meta.json")
        if name := one_line(": ".join(filter(None, (meta.agentType, meta.description)))):
            found.subagents = dict.fromkeys(found.conversation_of.values(), name)


class _Transcript:
    def __init__(self, found: Activity) -> None:
        self._found, self._last_subagent = found, "subagent"
        self.lines: dict[Text, str] = {}
        """Each line's conversation."""
        self.summaries: dict[Text, Text] = {}
        """By the line that each ends at. Claude Code also writes other sessions' summaries into a transcript."""

    def add(self, record: Record) -> None:
        found, at_ms = self._found, milliseconds(record.timestamp)
        conversation = self.lines[record.uuid] = self._subagent(record) if record.isSidechain else ""
        if record.message is None or record.type not in ("user", "assistant"):  # others only repeat messages
            self._other(record, at_ms, conversation)
            return
        is_reply, content = record.type == "assistant", record.message.content
        if is_reply and conversation:
            found.conversation_of[at_ms] = conversation
        for block in [Block(text=content)] if isinstance(content, str) else content or ():
            if block.type == "tool_use" and block.id not in found.calls:
                found.call(block.id, at_ms, block.name, block.input, conversation)
            elif block.tool_use_id:
                found.result(block.tool_use_id, _size(block.content))
            elif block.text and not is_reply:
                self._text(record, block.text, at_ms, conversation)

    def _subagent(self, record: Record) -> str:
        """Early versions name no agent, so it is known by the line that its chain begins at.

        A prompt with no parent begins a subagent. Any other line whose parent is missing continues the last.
        """
        if named := record.agentId or self.lines.get(record.parentUuid or ""):
            return named
        if record.type == "user" and not record.parentUuid and record.uuid:
            self._last_subagent = record.uuid
        return self._last_subagent

    def _text(self, record: Record, text: str, at_ms: int, conversation: str) -> None:
        found = self._found
        if record.isCompactSummary:
            found.compaction(at_ms, conversation)
        elif text.startswith("<command-message>") and (command := _COMMAND.search(text, 0, 2000)):
            found.prompt(at_ms, " ".join(filter(None, command.groups())), conversation)
        elif record.isMeta or _NOT_TYPED.match(text):
            found.note(at_ms, text, conversation)
        else:
            found.prompt(at_ms, text, conversation)
            if conversation:
                found.subagents.setdefault(conversation, one_line(text))

    def _other(self, record: Record, at_ms: int, conversation: str) -> None:
        self._found.title(record.customTitle, USERS_TITLE)
        self._found.title(record.aiTitle)
        if record.type == "summary":
            self.summaries[record.leafUuid] = record.summary
        elif record.subtype == "compact_boundary":
            self._found.compaction(at_ms, conversation)
        elif isinstance(record.data, Progress) and isinstance(nested := record.data.message, Record):
            nested.isSidechain, nested.agentId = True, record.data.agentId
            nested.timestamp = nested.timestamp or record.timestamp
            self.add(nested)


def _size(content: Raw) -> int:
    if len(content) > _IMAGE_BYTES and memoryview(content)[0] == ord("["):
        return bytes(content).count(b'"base64"') * _IMAGE_BYTES or len(content)
    return len(content)
