"""What a session was: its project and start from the ledger, and its title from its log."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from datetime import date, datetime, tzinfo
from itertools import pairwise
from typing import Any, NamedTuple

from outlay.core.dates import format_instant
from outlay.ledger.conversations import Thread, first_requests, main_threads
from outlay.ledger.queries import distinct_values, instant_of, project_names
from outlay.ledger.store import Ledger
from outlay.logs.agents import LogFile, log_file

_SHORTEST_ID, _LONGEST_WHOLE_ID = 8, 24
_SHORTEST_SECRET = 6


class Session(NamedTuple):
    id: str
    short_id: str
    """A prefix that no other session in the ledger has."""
    agent: str
    project: str
    started_at: datetime
    """The instant of its first request, in UTC."""
    day: date
    """The same in the report's zone."""
    title: str = ""
    """Empty if it was not asked for, or the log is gone or has none."""

    def to_json(self) -> dict[str, Any]:
        return {"title": self.title or None, "project": self.project, "started_at": format_instant(self.started_at)}


def find_sessions(ledger: Ledger, ids: Collection[str], zone: tzinfo | None) -> dict[str, Session]:
    """These sessions, with no titles."""
    lengths: dict[str, int] = {}
    for one, other in pairwise(sorted(id.casefold() for id in distinct_values(ledger, "session"))):
        if one[:_SHORTEST_ID] == other[:_SHORTEST_ID]:
            lengths[other] = len(os.path.commonprefix([one, other])) + 1  # noqa: RUF071
            lengths[one] = max(lengths[other], lengths.get(one, 0))
    projects, sessions = project_names(ledger), {}
    for id, at_ms, agent, cwd in first_requests(ledger, ids):
        short = id[: lengths.get(id.casefold(), _SHORTEST_ID)] if len(id) > _LONGEST_WHOLE_ID else id
        at = instant_of(at_ms)
        sessions[id] = Session(id, short, agent, projects[cwd], at, at.astimezone(zone).date())
    return sessions


def with_titles(ledger: Ledger, sessions: Iterable[Session]) -> dict[str, Session]:
    """These sessions by id, with their titles. Only the two ends of each log are read."""
    from outlay.logs.activity import Log, read_activity

    titled = {session.id: session for session in sessions}
    for file, threads in files_of(main_threads(ledger, titled)):
        untitled = [thread.session for thread in threads if not titled[thread.session].title]
        if untitled and (found := read_activity(Log(file, untitled, titles_only=True))):
            titled.update({id: titled[id]._replace(title=without_secrets(found.title_of(id))) for id in untitled})
    return titled


def without_secrets(text: str) -> str:
    """A title or a command, less the keys and passwords that were pasted into it."""
    from outlay.journal.secrets import secrets_in, secrets_in_command

    words = {str(number): word.rstrip(".") for number, word in enumerate(re.findall(r"[\w.-]{20,}", text))}
    for secret in sorted(secrets_in_command(text) | secrets_in(words), key=len, reverse=True):
        is_prose = secret.isalpha() and f": {secret}" in text  # as in "Fix the token: expired"
        text = text if is_prose or len(secret) < _SHORTEST_SECRET else text.replace(secret, "<redacted>")
    return text


def files_of(threads: Iterable[Thread]) -> Iterator[tuple[LogFile, list[Thread]]]:
    """Each log that still exists, with the threads that it may hold."""
    held: dict[tuple[str, str], list[Thread]] = {}
    for thread in threads:
        for path in thread.paths:
            held.setdefault((path, thread.agent), []).append(thread)
    for (path, agent), its_threads in held.items():
        with suppress(OSError):
            yield log_file(path, agent), its_threads
