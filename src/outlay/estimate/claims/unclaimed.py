"""Finds the work that is there to be taken, and says why any that was asked for is not. Nothing here takes it."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from outlay.core.dates import parse_span
from outlay.core.errors import OutlayError, quoted
from outlay.core.request import Request
from outlay.core.words import count, some
from outlay.estimate.claims.project import Project
from outlay.estimate.claims.shares import Share, share_of
from outlay.estimate.claims.start import (
    EarlierCaptures,
    first_note,
    first_start,
    list_older,
    start_at,
    stored_start,
)
from outlay.estimate.claims.store import SET_ASIDE, Change, Claim, Start
from outlay.estimate.claims.work import Work, work_of
from outlay.files.text import StrPath
from outlay.ledger.queries import Selection
from outlay.ledger.requests import select_requests
from outlay.ledger.scan import scan
from outlay.logs.records import milliseconds

_SESSIONS_EXPLAINED = 5
_FOLDERS_NAMED = 3
_WHY_NOT_TAKEN = {
    "set aside": "were marked as unrelated with --set-aside, which is for good",
    "counted": "come before the watermark, so count as captured already",
    "older": "come before the first capture, which set them aside; add --since or --session to take them",
}


class Scope(NamedTuple):
    """Which requests a command is asked to take: all that are not yet taken, narrowed by each part that is set."""

    sessions: tuple[str, ...] = ()
    """Session ids, or their first characters."""
    branch: str | None = None
    since: datetime | None = None
    transcript: StrPath | None = None

    @staticmethod
    def of(
        session: str | Sequence[str], branch: str | None, since: str | datetime | None, transcript: StrPath | None
    ) -> "Scope":
        sessions = (session,) if isinstance(session, str) else tuple(session)
        return Scope(sessions, branch, None if since is None else parse_span(since)[0], transcript or None)

    @property
    def names_sessions(self) -> bool:
        return bool(self.sessions or self.transcript)

    @property
    def is_narrowed(self) -> bool:
        return self.names_sessions or self.branch is not None or self.since is not None

    def admits(self, request: Request) -> bool:
        """Whether the request is on the branch and late enough. `_named_sessions` deals with sessions."""
        return self.branch in (None, request.branch) and (self.since is None or request.at >= self.since)

    def reaches_older(self, start: Start) -> bool:
        return self.names_sessions or self.since is not None or (self.branch is not None and start.by_branch)


def find_work(project: Project, scope: Scope, earlier: Callable[[], EarlierCaptures] = EarlierCaptures) -> Work | None:
    """The work in `scope`; None if the project has no requests at all. Only a first capture calls `earlier`."""
    # Totals are read before requests, so a scan in between can only make a session look unsettled.
    totals, named = project.totals, _named_sessions(project, scope)
    if not (totals or named):
        _report_unplaced(project, None, named)
        return None
    stored, change = stored_start(project), Change()
    start = stored or first_start(project, earlier(), scope.is_narrowed)
    start = start and list_older(project, start, change)
    limits = start or Start()  # a narrowed first capture has no older work until it has chosen its own
    sessions = named or _sessions_to_read(project, scope, limits, change)
    requests, claims = _read(project, scope, sessions)
    shares, unfinished = _choose_shares(project, scope, limits, change, requests, claims)

    if start:
        start = _start_after(start, project, scope, named)
    elif shares:
        begin = scope.since or shares[0].request.at
        start = list_older(project, start_at(begin, totals, keep_parallel_work=scope.since is None), change)
    change.start = start
    change.settled = {session: totals[session].key for session in (sessions & totals.keys()) - unfinished}
    change.facts = _report_unplaced(project, start, named)
    note = first_note(start, totals, named) if start and not stored else ""
    return work_of(project.ledger, shares, requests, claims, change)._replace(first_note=note)


def _named_sessions(project: Project, scope: Scope) -> set[str]:
    """The sessions that the scope names: by a log file anywhere, or by id among the project's and the unplaced."""
    named = set(scan(project.ledger, [scope.transcript]).sessions) if scope.transcript else set()
    if scope.transcript and not named:
        raise OutlayError("the transcript has no requests", "check that it is an agent's log", scope.transcript)
    for given in scope.sessions:
        matches = _matching(given, project.totals) or _matching(given, {each.session for each in project.unplaced})
        if not matches:
            raise OutlayError(f"this project has no session {quoted(given)}", "see `outlay usage --by session`")
        if len(matches) > 1:
            raise OutlayError(f"{quoted(given)} starts several sessions ({some(matches, 3)})", "give more of the id")
        named.add(matches[0])
    return named


def _matching(given: str, sessions: Collection[str]) -> list[str]:
    return [given] if given in sessions else sorted(each for each in sessions if given and each.startswith(given))


def _sessions_to_read(project: Project, scope: Scope, start: Start, change: Change) -> set[str]:
    """The sessions that may have something to take, so that the cost of a capture does not grow with the history."""
    candidates = project.totals if scope.branch is None else project.totals_on(scope.branch)
    if not candidates:
        unplaced = sorted({place.session for place in project.unplaced if place.branch == scope.branch})
        remedy = f"in folders that are gone, --session takes {some(unplaced)}" if unplaced else None
        cause = f"this project has no requests on {quoted(scope.branch)}"
        raise OutlayError(cause, remedy or "see `outlay usage --by branch`")
    since = milliseconds(scope.since) if scope.since else -1
    settled = {session: older.totals for session, older in change.older.items()} | project.settled
    sessions, passed_over = set(), set()
    for session in candidates.keys() & project.totals.keys():
        each = project.totals[session]
        if each.last < since:
            continue
        has_older = "older" in (start.age_of(session, each.first), start.age_of(session, min(each.last, start.until)))
        if settled.get(session) != each.key or (has_older and scope.reaches_older(start)):
            sessions.add(session)
        elif scope.is_narrowed and start.age_of(session, max(candidates[session].first, since)) != "current":
            passed_over.add(session)
    if scope.branch is not None:
        passed_over |= project.claims.set_aside_among(candidates.keys() - sessions)
    # The latest few that were passed over are read too, so that a narrowed capture can say why it leaves them.
    return sessions.union(sorted(passed_over, key=lambda session: candidates[session].last)[-_SESSIONS_EXPLAINED:])


def _read(project: Project, scope: Scope, sessions: Collection[str]) -> tuple[list[Request], dict[str, Claim]]:
    """The sessions' requests that the project may take, and the claims that bear on them."""
    if not sessions:
        return [], {}
    everywhere = Selection(sessions=tuple(sessions))
    if scope.transcript:
        requests = list(select_requests(project.ledger, everywhere))
    else:
        requests = project.requests(sessions, unplaced_too=bool(scope.sessions))
    ids = {request.id for request in requests}
    claims = project.claims.on(ids, sessions)
    if absent := claims.keys() - ids:  # one that was taken from another folder has not left the ledger
        for id in absent.intersection(request.id for request in select_requests(project.ledger, everywhere)):
            del claims[id]
    return requests, claims


def _choose_shares(
    project: Project,
    scope: Scope,
    start: Start,
    change: Change,
    requests: Sequence[Request],
    claims: Mapping[str, Claim],
) -> tuple[list[Share], set[str]]:
    """The shares to take, and the sessions that will still have work left for a later command."""
    sessions = {request.session for request in requests}
    older = project.claims.older(sessions) | change.older
    listed = {id for session in sessions & older.keys() for id in older[session].requests.split()}

    def age_of(request: Request) -> str:
        """The lists hold no derived row, nor a session that was named from outside the project."""
        is_listed = request.session in older if request.derived else request.id in listed
        if is_listed or request.session not in project.totals:
            return start.age_of(request.session, milliseconds(request.at))
        return "current"

    shares, unfinished, refused = [], set(), set()
    for request in requests:
        claim = claims.get(request.id)
        share, reason = share_of(request, claim), ""
        if claim:
            if share:
                shares.append(share)
            reason = "set aside" if claim.owner == SET_ASIDE else ""
        elif share:
            age = age_of(request)
            if age == "counted" or (age == "older" and not scope.reaches_older(start)):
                reason = age
            elif scope.admits(request):
                shares.append(share)
            elif age == "current":
                unfinished.add(request.session)
        if reason and scope.is_narrowed and scope.admits(request) and not request.derived:
            refused.add(reason)
    project.warnings += [f"some requests that were asked for {_WHY_NOT_TAKEN[reason]}" for reason in sorted(refused)]
    return shares, unfinished


def _start_after(start: Start, project: Project, scope: Scope, named: Collection[str]) -> Start:
    """The start as it stands once the scope's work is taken."""
    if not scope.is_narrowed:
        return start._replace(by_branch=False)
    if scope.branch is None and scope.since is None:
        # So that a subagent's file which turns up late is not lost among the older work.
        early = (session for session, each in project.totals.items() if session in named and each.first <= start.until)
        return start._replace(whole_sessions=sorted({*start.whole_sessions, *early}))
    return start


def _report_unplaced(project: Project, start: Start | None, named: Collection[str]) -> dict[str, dict[str, int]]:
    """Warn of new work in folders that are gone, and return the fact that keeps it from being reported again."""
    stored = project.claims.fact("reported")
    reported: dict[str, int] = stored or {}
    begin = -1
    if start and stored is None:  # what ended before the first capture began would be older work anyway
        whole = project.totals.keys() & start.whole_sessions
        begin = min([start.until, *(project.totals[session].first for session in whole)])
    sessions: dict[str, list[str]] = defaultdict(list)
    latest: dict[str, int] = {}
    for place in sorted(project.unplaced, key=lambda place: -place.last):
        if place.last > reported.get(place.repository, -1):
            latest.setdefault(place.repository, place.last)
            if place.last >= begin and place.session not in named:
                sessions[place.repository].append(place.session)
    for folder, ids in list(sessions.items())[:_FOLDERS_NAMED]:
        ids = list(dict.fromkeys(ids))
        project.warnings.append(
            f"{folder} is gone, and nothing shows whose its work was ({count(len(ids), 'session')}: {some(ids)}); "
            f"if it was this project's, take it with --session {ids[0]}"
        )
    if others := list(sessions)[_FOLDERS_NAMED:]:
        project.warnings.append(f"the same goes for {some(others)}; see `outlay usage --by session`")
    return {"reported": reported | latest} if latest or stored is None else {}
