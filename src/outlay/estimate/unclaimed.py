"""Finds the work that is there to be taken. Nothing here takes it."""

import sqlite3
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from outlay.core.errors import OutlayError, quoted
from outlay.core.money import Cost
from outlay.core.request import Request
from outlay.core.words import count
from outlay.estimate.attention import Turn, turns_behind
from outlay.estimate.claims import Change, Claim, Claims, Start
from outlay.estimate.scope import Scope, named_sessions
from outlay.estimate.shares import Share, offset, share_of
from outlay.ledger.queries import Selection, select_prompts, select_requests
from outlay.ledger.scan import problems
from outlay.ledger.sessions import SessionTotals, project_requests, session_totals

_EPOCH, _MILLISECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(milliseconds=1)


@dataclass(frozen=True, slots=True)
class Work:
    new: Sequence[Share]
    """Of requests that nobody has claimed, oldest first."""
    grown: Sequence[Share]
    """Of claimed requests that have grown since."""
    turns: Sequence[Turn] | None
    """The human's turns behind `new`; None if the logs of its sessions show no prompts at all."""
    bookkeeping: Change
    """What taking it also changes."""
    note: str = ""
    """What the user should know, the first time."""

    def taken_by(self, owner: str, leaving: Sequence[Share] = ()) -> Change:
        """The sessions of any growth that it is `leaving` stay unsettled, so that it is found again."""
        left, unsettled = {share.request.id for share in leaving}, {share.request.session for share in leaving}
        claims = [share.claimed_by(owner) for share in (*self.new, *self.grown) if share.request.id not in left]
        settled = {session: key for session, key in self.bookkeeping.settled.items() if session not in unsettled}
        return Change([*self.bookkeeping.claims, *claims], settled, self.bookkeeping.start)


def shortfalls(ledger: sqlite3.Connection, shares: Sequence[Share], cost: Cost) -> list[str]:
    """What the sum of `shares` is known to lack."""
    sessions = {share.request.session for share in shares}
    unread = [each for each in problems(ledger) if any(session in str(each.file) for session in sessions)]
    found = [f"not counted: {each}" for each in unread[:3]]
    if incomplete := sum(share.request.incomplete for share in shares):
        found.append(f"the output of {count(incomplete, 'request')} is not final in the logs, so is a lower bound")
    if cost.unknown:
        found.append(f"no price is known for {count(cost.unknown, 'request')}; see `outlay doctor`")
    return found


def milliseconds(instant: datetime) -> int:
    return (instant - _EPOCH) // _MILLISECOND


def find_work(
    ledger: sqlite3.Connection,
    repository: str,
    claims: Claims,
    scope: Scope,
    counted_until: Callable[[], datetime | None] = lambda: None,
) -> Work | None:
    """None if the project has no requests at all. `counted_until` is asked only the first time."""
    # Totals are read before requests, so a scan in between can only make a session look unsettled.
    totals = session_totals(ledger, repository)
    named = named_sessions(ledger, scope, totals)
    if not (totals or named):
        return None
    before, settled = claims.start, claims.settled()
    start = before or _first_start(counted_until(), totals, settled, scope)
    rule = start or Start(by_branch=True)
    reaches_aside = scope.names_sessions or scope.since is not None or (scope.branch is not None and rule.by_branch)
    sessions = named or _worth_reading(ledger, repository, totals, settled, rule, scope, reaches_aside)
    if scope.transcript:  # it may be from any folder
        requests = list(select_requests(ledger, Selection(sessions=sessions)))
    else:
        requests = project_requests(ledger, repository, sessions) if sessions else []
    held = claims.on([request.id for request in requests], sessions)

    shares, unsettled = [], set()
    for request in requests:
        share, at = share_of(request, held.get(request.id)), milliseconds(request.at)
        if share is None or (not share.claim and at <= rule.counted_until):
            continue
        is_open = at > rule.aside_until or request.session in rule.whole_sessions
        if share.claim or (scope.admits(request) and (is_open or reaches_aside)):
            shares.append(share)
        elif is_open:
            unsettled.add(request.session)

    if start is None and shares:
        start = _start_at(shares, totals, scope)
    elif start:
        named_older = [session for session in named & totals.keys() if totals[session].first <= start.aside_until]
        start = _continued(start, named_older, scope)
    settling = {session: totals[session].key for session in sessions if session in totals and session not in unsettled}
    note = _first_note(start, totals, named) if before is None and start else ""
    return assemble(ledger, shares, requests, held, Change([], settling, None if start == before else start), note)


def assemble(
    ledger: sqlite3.Connection,
    shares: Sequence[Share],
    requests: Sequence[Request],
    held: Mapping[str, Claim],
    bookkeeping: Change,
    note: str = "",
) -> Work:
    """The work that is `shares`, out of whole sessions' `requests` and the claims `held` on them."""
    reduced, lowered = offset(shares, requests, held)
    new: list[Share] = []
    grown: list[Share] = []
    bookkept = []
    for share, rest in zip(shares, reduced, strict=True):
        if any(share.amount) and not any(rest.amount):  # all of it was counted under another row
            owner = next(claim.owner for claim in lowered if claim.session == share.request.session)
            bookkept.append(rest.claimed_by(owner))
        else:
            (grown if rest.claim else new).append(rest)
    sessions = tuple({share.request.session for share in new})
    prompts = list(select_prompts(ledger, Selection(sessions=sessions))) if sessions else []
    turns = turns_behind({share.request.id for share in new}, requests, prompts) if prompts else None
    return Work(new, grown, turns, Change([*lowered, *bookkept], bookkeeping.settled, bookkeeping.start), note)


def _worth_reading(
    ledger: sqlite3.Connection,
    repository: str,
    totals: Mapping[str, SessionTotals],
    settled: Mapping[str, str],
    start: Start,
    scope: Scope,
    reaches_aside: bool,
) -> set[str]:
    """The sessions that may have something to take, so that the cost of a capture does not grow with the history."""
    candidates = totals if scope.branch is None else session_totals(ledger, repository, scope.branch)
    if not candidates:
        raise OutlayError(f"this project has no requests on {quoted(scope.branch)}", "see `outlay usage --by branch`")
    too_old = max(start.counted_until, milliseconds(scope.since) - 1 if scope.since else -1)
    sessions = set()
    for session, each in totals.items():
        if session not in candidates or each.last <= too_old:
            continue
        is_open = each.last > start.aside_until or session in start.whole_sessions or session in settled
        if (is_open and settled.get(session) != each.key) or (reaches_aside and each.first <= start.aside_until):
            sessions.add(session)
    return sessions


def _first_start(
    counted_until: datetime | None, totals: Mapping[str, SessionTotals], settled: Collection[str], scope: Scope
) -> Start | None:
    """From the watermark, or else the newest session with work left. None if it depends on what `scope` takes."""
    if counted_until:
        return Start(counted_until=milliseconds(counted_until))
    if scope.is_narrowed:
        return None
    newest = max(totals, key=lambda session: (session not in settled, totals[session].last, session))
    return Start(aside_until=totals[newest].last, whole_sessions=(newest,))


def _start_at(shares: Sequence[Share], totals: Mapping[str, SessionTotals], scope: Scope) -> Start:
    """Begin with the oldest request taken. Sessions that were under way then are parallel work, and stay whole."""
    if scope.since:
        return Start(aside_until=milliseconds(scope.since) - 1, by_branch=True)
    begin = milliseconds(shares[0].request.at)
    under_way = tuple(session for session, each in totals.items() if each.first < begin <= each.last)
    return Start(aside_until=begin - 1, whole_sessions=under_way, by_branch=True)


def _continued(start: Start, named_older: Collection[str], scope: Scope) -> Start:
    if not scope.is_narrowed:
        return start._replace(by_branch=False)
    if named_older and scope.branch is None and scope.since is None:
        # So that a subagent's file which turns up late is not lost among the older work.
        return start._replace(whole_sessions=tuple(sorted({*start.whole_sessions, *named_older})))
    return start


def _first_note(start: Start, totals: Mapping[str, SessionTotals], named: Collection[str]) -> str:
    older = sum(
        each.first <= start.aside_until and session not in start.whole_sessions and session not in named
        for session, each in totals.items()
    )
    if not older:
        return ""
    return f"starting here, and setting aside {count(older, 'older session')}; --session or --since can still take them"
