"""Cline's sessions: a folder each, with one JSON document of messages for the lead and one for each subagent."""

from pathlib import Path

from msgspec import Struct

from outlay.logs.agents import LogFile
from outlay.logs.findings import Findings, RequestContext
from outlay.logs.records import (
    Count,
    Instant,
    LogReader,
    Milliseconds,
    RecordDecoder,
    Text,
    decode_file,
    from_whole_prompt,
    milliseconds,
)


class Metrics(Struct, gc=False, forbid_unknown_fields=True):
    """Input includes the cache. Output leaves out the reasoning, which only the cost includes."""

    inputTokens: Count = 0
    outputTokens: Count = 0
    cacheReadTokens: Count = 0
    cacheWriteTokens: Count = 0
    cost: float | None = None


class Detail(Struct, gc=False):
    """The little that is wanted of a message's `modelInfo` or content, a log's `origin`, or any `metadata`."""

    type: Text = None
    id: Text = None
    provider: Text = None
    version: Text = None
    title: Text = None
    branch: Text = None
    git: "Detail | None" = None
    userRunSpan: Count = None


class Message(Struct, gc=False):
    id: Text = None
    role: Text = None
    content: list[Detail] | str | None = None
    ts: Milliseconds = None
    modelInfo: Detail | None = None
    metrics: Metrics | None = None
    metadata: Detail | None = None


class Conversation(Struct):
    messages: list[Message]
    origin: Detail | None = None


class Session(Struct):
    started_at: Instant = None
    model: Text = None
    cwd: Text = None
    metadata: Detail | None = None


class State(Struct):
    """A document is read whole."""


_CONVERSATIONS = RecordDecoder(Conversation, (b"",))


def is_own(metadata: Detail | None) -> bool:
    """Whether Cline wrote a message in the user's name."""
    return metadata is not None and metadata.userRunSpan == 0


def session_of(path: str) -> Session:
    folder = Path(path).parent
    return decode_file(Session, folder / f"{folder.name}.json")


class Reader(LogReader[State]):
    state_type = State

    def __init__(self, file: LogFile, state: State | None) -> None:
        self.state, self._file = State(), file

    def read_document(self, content: bytes, found: Findings) -> None:
        if not (conversation := _CONVERSATIONS.one(content, 0, found)):
            return
        session, path = session_of(self._file.path), Path(self._file.printable_path)
        git = session.metadata.git if session.metadata else None
        owner = RequestContext(
            "cline",
            path.parent.name,
            session.cwd or "",
            git.branch or "" if git else "",
            subagent=not path.name.startswith(f"{path.parent.name}."),
            born_ms=milliseconds(session.started_at),
        )
        if conversation.origin:
            found.versions.add(("cline", conversation.origin.version or ""))
        for message in conversation.messages:
            at_ms = message.ts or owner.born_ms
            key = f"cline {message.id or (owner.session, at_ms)}"
            blocks = {block.type for block in message.content} if isinstance(message.content, list) else set()
            if used := message.metrics:
                model = message.modelInfo or Detail(id=session.model)
                counts = from_whole_prompt(
                    used.inputTokens, used.cacheReadTokens, used.cacheWriteTokens, used.outputTokens
                )
                provider = "" if model.provider == "openai-compatible" else model.provider or ""  # only a protocol
                context = owner._replace(model=model.id or "", provider=provider, unsplit=bool(counts.cache_write_5m))
                if any(counts):  # a reply need not show that there was reasoning, so every output is a lower bound
                    found.request(key, at_ms, context, counts, incomplete=True)
            elif message.role == "user" and not (owner.subagent or "tool_result" in blocks or is_own(message.metadata)):
                found.prompt(key, at_ms, owner)
