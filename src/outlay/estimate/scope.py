"""Which of a project's requests a command is asked to take."""

import re
import sqlite3
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta

from outlay.core.dates import parse_days, parse_span
from outlay.core.errors import OutlayError, quoted
from outlay.core.request import Request
from outlay.core.words import some
from outlay.files.text import StrPath
from outlay.ledger.scan import scan


@dataclass(frozen=True, slots=True)
class Scope:
    """With nothing set, every request that is not yet taken. Each part that is set narrows that."""

    sessions: tuple[str, ...] = ()
    """Ids, or their first characters."""
    branch: str | None = None
    since: datetime | None = None
    transcript: StrPath | None = None

    @staticmethod
    def of(
        session: str | Sequence[str], branch: str | None, since: str | datetime | None, transcript: StrPath | None
    ) -> "Scope":
        if isinstance(since, str):
            since = _instant(since)
        sessions = (session,) if isinstance(session, str) else tuple(session)
        return Scope(sessions, branch, since and since.astimezone(), transcript or None)

    @property
    def names_sessions(self) -> bool:
        return bool(self.sessions or self.transcript)

    @property
    def is_narrowed(self) -> bool:
        return self.names_sessions or self.branch is not None or self.since is not None

    def admits(self, request: Request) -> bool:
        """For a request of one of the sessions that `named_sessions` allows."""
        return self.branch in (None, request.branch) and (self.since is None or request.at >= self.since)


def _instant(typed: str) -> datetime:
    """Work is parted more finely than by days, so a time is understood too. It is local unless it names a zone."""
    text = typed.strip()
    if ago := re.fullmatch(r"(\d{1,5}) ?(h|hours?|m|mins?|minutes?)( ago)?", text.lower()):
        return datetime.now(UTC) - timedelta(minutes=int(ago[1]) * (60 if ago[2][0] == "h" else 1))
    parts = re.fullmatch(r"(?:(.+?)[ T]+)?(\d\d?)(:\d\d.*)", text, re.IGNORECASE)
    if parts is None:
        return parse_span(text)[0]
    try:
        clock = time.fromisoformat(parts[2].zfill(2) + parts[3].upper())
    except ValueError:
        raise OutlayError(f"{quoted(typed)} is not a time", "write it as 14:30, 2026-09-01 14:30 or 2h") from None
    return datetime.combine(parse_days(parts[1] or "today")[0], clock)


def named_sessions(ledger: sqlite3.Connection, scope: Scope, known: Collection[str]) -> set[str]:
    """The sessions that the scope names: by id among the project's `known` ones, or by a log file anywhere."""
    named = set(scan(ledger, [scope.transcript]).sessions) if scope.transcript else set()
    if scope.transcript and not named:
        raise OutlayError("the transcript has no requests", "check that it is an agent's log", scope.transcript)
    for given in scope.sessions:
        matches = [given] if given in known else [session for session in known if given and session.startswith(given)]
        if not matches:
            raise OutlayError(f"this project has no session {quoted(given)}", "see `outlay usage --by session`")
        if len(matches) > 1:
            raise OutlayError(f"{quoted(given)} starts several sessions ({some(matches, 3)})", "give more of the id")
        named.add(matches[0])
    return named
