"""What happened between a log's requests: titles, prompts and tool calls. It is read for a report, and never stored.

Each agent gives these through `read(log: Log, found: Activity) -> None`, in the `activity.py` beside its reader.
"""

import sqlite3
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeVar

import msgspec

from outlay.logs.agents import LogFile
from outlay.logs.reading import Bookmark, decompressed_blocks, module_for, read_blocks, whole_lines
from outlay.logs.records import Line, Part, Text, decode_lines
from outlay.logs.workers import read_all_with

Record = TypeVar("Record")

FIRST_PROMPT, SUMMARY, AGENTS_TITLE, USERS_TITLE = range(4)
"""Where a title comes from, from the worst to the best."""

_END_BYTES = 64 << 10
_LONGEST_TEXT = 120
_TARGETS = (
    *("command", "commands", "cmd", "pattern", "file_path", "filePath", "absolute_path", "path", "paths", "files"),
    *("url", "query", "queries", "notebook_path", "dir_path", "description", "task_name", "task", "skill", "name"),
)
"""The arguments that may say what a call was about, the best first."""


class Step(msgspec.Struct, gc=False):
    """A tool call or a prompt: something that makes the next request's prompt larger."""

    at_ms: int
    """From the instant that the reader gives the request before it, and earlier than that of the next."""
    tool: str
    """Empty for a prompt. An MCP tool is `mcp__SERVER__TOOL`, where the log names the server."""
    arguments: object = None
    """A mapping, its JSON as bytes, or text."""
    size: int = 0
    """Of the result or the prompt, in bytes. It only shares the growth among the steps between two requests."""

    @property
    def target(self) -> str:
        """The file, command or query that it was about."""
        given = self.arguments
        if isinstance(given, bytes):
            with suppress(ValueError, RecursionError):
                given = msgspec.json.decode(given)
        return one_line(_target(given))


def _target(given: object, depth: int = 3) -> str:
    if isinstance(given, Mapping) and depth:
        return _target(next((given[name] for name in _TARGETS if given.get(name)), ""), depth - 1)
    if isinstance(given, list) and depth:  # several files, or a command as its words
        return " ".join(_target(each, depth - 1) for each in (given[2:] if given[1:2] in (["-c"], ["-lc"]) else given))
    return given if isinstance(given, str) else ""


class Activity:
    """All that was found in one log.

    Where a log holds several conversations, such as a session's and its subagents', the agent's module names them as it
    likes. The default one is "".
    """

    def __init__(self) -> None:
        self.steps: dict[str, list[Step]] = {}
        self.compactions: dict[str, list[int]] = {}
        """When each conversation was compacted, by the rule of `Step.at_ms`."""
        self.conversation_of: dict[int | str, str] = {}
        """For a request's `message`, or else its `at_ms`, its conversation."""
        self.subagents: dict[str, str] = {}
        """What a subagent's conversation was for."""
        self.titles: dict[str, tuple[int, str]] = {}
        self.calls: dict[Hashable, Step] = {}
        """The calls that wait for their results, by id."""

    def call(self, id: Hashable, at_ms: int, tool: Text, arguments: object, conversation: str = "") -> Step:
        if isinstance(arguments, msgspec.Raw):  # it would keep its whole line in memory
            arguments = bytes(arguments)
        step = self.calls[id] = Step(at_ms, tool or "unnamed", arguments)
        self.steps.setdefault(conversation, []).append(step)
        return step

    def result(self, id: Hashable, size: int) -> None:
        if call := self.calls.pop(id, None):
            call.size = size

    def compaction(self, at_ms: int, conversation: str = "") -> None:
        self.compactions.setdefault(conversation, []).append(at_ms)

    def note(self, at_ms: int, text: str, conversation: str = "") -> None:
        """Report text that was added in the user's name, whoever wrote it."""
        self.steps.setdefault(conversation, []).append(Step(at_ms, "", text[: 4 * _LONGEST_TEXT], len(text)))

    def prompt(self, at_ms: int, text: str, conversation: str = "") -> None:
        """Report what a person typed. The first in the default conversation is the title, unless it has a better."""
        self.note(at_ms, text, conversation)
        if not conversation:
            self.title(text, FIRST_PROMPT)

    def title(self, text: str | None, rank: int = AGENTS_TITLE, session: str = "") -> None:
        """Report a title. `session` is needed only where a log holds several."""
        best = self.titles.get(session, (-1, ""))[0]
        if text and (rank > best or rank == best != FIRST_PROMPT) and (text := one_line(text)):
            self.titles[session] = rank, text

    def title_of(self, session: str) -> str:
        return (self.titles.get(session) or self.titles.get("") or (0, ""))[1]


class Log(NamedTuple):
    """A log, and what is wanted of it."""

    file: LogFile
    sessions: Collection[str]
    """A database need only be searched for these."""
    titles_only: bool = False

    def records(self, kind: type[Record], found: Activity) -> Iterator[Record]:
        """The records of a JSONL file."""
        for lines in self.lines(found):
            yield from decode_lines(kind, lines)

    def lines(self, found: Activity) -> Iterator[Sequence[Line]]:
        """Batches of lines. For titles, only the top of the file until it has given one, and then its end."""
        compressed = self.file.path.endswith(".zst")
        with open(self.file.path, "rb", buffering=0) as stream:
            if compressed:
                blocks = decompressed_blocks(stream)
            else:
                blocks = read_blocks(stream, _END_BYTES) if self.titles_only else read_blocks(stream)
            read = 0
            for lines, size in whole_lines(blocks):
                yield lines
                read += size
                if self.titles_only and found.titles:
                    break
            else:
                return
            if not compressed:
                start = stream.seek(max(read, self.file.size - _END_BYTES))
                yield stream.read().splitlines()[start > read :]


def text_of(content: str | Sequence[Part] | None) -> str:
    return content if isinstance(content, str) else "\n".join(part.text for part in content or () if part.text)


def one_line(text: str) -> str:
    words = " ".join(text[: 4 * _LONGEST_TEXT].split())
    return words if len(words) <= _LONGEST_TEXT else words[: _LONGEST_TEXT - 1] + "…"


def read_activity(log: Log) -> Activity | None:
    """None if the log cannot be read now."""
    with suppress(OSError, sqlite3.Error):
        module_for(log.file, "activity").read(log, found := Activity())
        return found
    return None


class _Read(NamedTuple):
    file: LogFile
    activity: Activity | None
    last: bool = True


def read_activities(logs: Sequence[Log]) -> Iterator[tuple[LogFile, Activity | None]]:
    """What each log holds, in any order. The sessions that are wanted reach a worker as its bookmark's state."""
    jobs = [(log.file, Bookmark(state=msgspec.json.encode(list(log.sessions)))) for log in logs]
    for file, activity, _ in read_all_with(_read_job, jobs):
        yield file, activity


def _read_job(file: LogFile, bookmark: Bookmark) -> Iterator[_Read]:
    yield _Read(file, read_activity(Log(file, msgspec.json.decode(bookmark.state))))
