"""Decides where a project's first capture begins, and which requests that leaves out as older work."""

import os
from collections.abc import Collection, Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from outlay.core.words import count
from outlay.estimate.aria import CLOCK_SLACK, Watermark, find_transcripts, instants_of, is_in_the_future, parse_instant
from outlay.estimate.claims.project import Project
from outlay.estimate.claims.store import Change, Older, Start
from outlay.estimate.cycles import Cycle, CycleFile
from outlay.files.text import StrPath
from outlay.ledger.project_work import request_ids
from outlay.ledger.sessions import SessionTotals
from outlay.logs.records import milliseconds

Totals = Mapping[str, SessionTotals]

_MILLISECOND = timedelta(milliseconds=1)
_SESSIONS_SEARCHED = 20
_MOST_LATE_SESSIONS = 3
_BEFORE_ANY_AGENT = datetime(2023, 1, 1, tzinfo=UTC)


class EarlierCaptures(NamedTuple):
    """When the captures that have no claims here ended, going by the watermark and the history."""

    own: datetime | None = None
    """The end of those that counted this machine's logs."""
    others: datetime | None = None
    """The end of those that came through git from a teammate, and so counted none of this machine's work."""


def earlier_captures(project: Project, mark: Watermark, file: CycleFile, transcript: StrPath | None) -> EarlierCaptures:
    """The watermark's time if it is this machine's; otherwise the end of this machine's latest cycle."""
    is_own = mark.session_id in (None, *project.totals) or os.path.isfile(mark.transcript_path or "")
    if mark.last_timestamp and is_own:
        return EarlierCaptures(own=mark.last_timestamp)
    dated = [cycle for cycle in file.cycles.values() if cycle.ended_at]
    known = {request.line_id or request.id for request in project.requests()} if dated else set()
    own = [_end_of(cycle) for cycle in dated if not cycle.uuid_range or cycle.uuid_range[0] in known]

    undated = [cycle for cycle in file.cycles.values() if cycle.uuid_range and not cycle.ended_at]
    uuids = {uuid for cycle in undated for uuid in cycle.uuid_range or () if uuid} | {mark.last_uuid or ""}
    if uuids := uuids - {""}:
        captured = parse_instant(undated[-1].captured_at) if undated else None
        paths = find_transcripts(_latest_sessions(project.totals, captured or datetime.now(UTC)))
        found = instants_of([*([Path(transcript)] if transcript else []), *paths], uuids).values()
        own += [instant for instant in found if not is_in_the_future(instant)]
    others = [mark.last_timestamp, *map(_end_of, dated)]
    return EarlierCaptures(max(filter(None, own), default=None), max(filter(None, others), default=None))


def _end_of(cycle: Cycle) -> datetime | None:
    """The cycle's end, which a wrong clock in a log may have put after its capture."""
    return min(filter(None, map(parse_instant, (cycle.ended_at, cycle.captured_at))), default=None)


def _latest_sessions(totals: Totals, instant: datetime) -> set[str]:
    """The sessions that were newest at `instant`. The original estimator read no others."""
    limit = milliseconds(instant)
    begun = [(min(each.last, limit), session) for session, each in totals.items() if each.first <= limit]
    return {session for _, session in sorted(begun)[-_SESSIONS_SEARCHED:]}


def first_start(project: Project, earlier: EarlierCaptures, narrowed: bool) -> Start | None:
    """The start after this machine's earlier captures, or else at the newest session that has work left.

    Work since a teammate's last capture is taken too. None if a narrowed capture decides it: see `start_at`.
    """
    totals = project.totals
    if earlier.own:
        return Start(counted_until=milliseconds(earlier.own))
    if not totals or (narrowed and not earlier.others):
        return None
    now = milliseconds(datetime.now(UTC))

    def rank(session: str) -> tuple[bool, int, int, str]:
        first, last = totals[session].first, totals[session].last
        believable = last if last <= now else first if first <= now else -1
        return session not in project.settled, believable, last, session

    newest = max(totals, key=rank)
    until, whole = min(totals[newest].last, now), {newest}
    if earlier.others:
        until = min(until, milliseconds(earlier.others))
        whole |= _under_way(totals, until + 1)
    return Start(aside_until=until, whole_sessions=sorted(whole), by_branch=narrowed)


def start_at(begin: datetime, totals: Totals, *, keep_parallel_work: bool) -> Start:
    """The start of a narrowed first capture. Parallel work is the sessions that were under way at `begin`."""
    instant = milliseconds(min(begin, datetime.now(UTC)))
    whole = sorted(_under_way(totals, instant)) if keep_parallel_work else []
    return Start(aside_until=instant - 1, whole_sessions=whole, by_branch=True)


def _under_way(totals: Totals, instant: int) -> set[str]:
    return {session for session, each in totals.items() if each.first < instant <= each.last}


def stored_start(project: Project) -> Start | None:
    """The start that an earlier capture decided. Version 1 believed any clock, so it may have to be mended."""
    start, now = project.claims.start, datetime.now(UTC)
    if start and not start.is_listed and start.until > milliseconds(now + CLOCK_SLACK):
        project.warnings.append("a wrong clock made captures pass over work until now; --session or --since takes it")
        return Start(aside_until=milliseconds(now), whole_sessions=start.whole_sessions)
    return start


def list_older(project: Project, start: Start, change: Change) -> Start:
    """Add to `change` the requests that lie before the start: all at first, and later those of a copy of old logs.

    Early requests that turn up in a few sessions stay unlisted, and so are taken, if they look like new work: a late
    log of a session that began within a day of the start, or a time so early that the clock was wrong.
    """
    totals = project.totals
    sessions = [session for session, each in totals.items() if each.first <= start.until]
    if start.is_listed:
        sessions = [session for session in sessions if project.settled.get(session) != totals[session].key]
    early = request_ids(project.ledger, sessions, start.until)
    if start.is_listed:
        early = _only_late(project, early)
        if len(early) <= _MOST_LATE_SESSIONS:
            early = {session: ids for session, ids in early.items() if _began_long_before(start, totals, session)}
        if not early:
            return start
        late = f"{count(len(early), 'session')} turned up with times from before the first capture"
        remedy = "--session or --since can still take them" if start.counted_until < 0 else "they count as captured"
        project.warnings.append(f"{late}; {remedy}")
    for session, ids in early.items():
        has_more = start.age_of(session, totals[session].last) == "current"
        change.older[session] = Older("" if has_more else totals[session].key, ids)
    return start._replace(is_listed=True)


def _began_long_before(start: Start, totals: Totals, session: str) -> bool:
    """Whether a session began, by a believable clock, over a day before the start and the session that it took."""
    taken = max((totals[each].first for each in start.whole_sessions if each in totals), default=start.until)
    limit, first = min(start.until, taken) - CLOCK_SLACK // _MILLISECOND, totals[session].first
    return milliseconds(_BEFORE_ANY_AGENT) < first < limit and start.age_of(session, first) != "current"


def _only_late(project: Project, early: dict[str, str]) -> dict[str, str]:
    """Of these sessions' early requests, those of each session that is new or has one neither listed nor claimed."""
    listed, late = project.claims.older(early), {}
    for session, ids in early.items():
        unlisted = set(ids.split()).difference(listed[session].requests.split() if session in listed else ())
        is_new = session not in listed and session not in project.settled
        if is_new or unlisted - project.claims.on(unlisted, ()).keys():
            late[session] = ids
    return late


def first_note(start: Start, totals: Totals, named: Collection[str]) -> str:
    """What the first capture says of the older work that it leaves."""
    kept = {*start.whole_sessions, *named}
    older = sum(each.first <= start.aside_until and session not in kept for session, each in totals.items())
    if not older:
        return ""
    return f"this first capture leaves out {count(older, 'older session')}; --session or --since can still take them"
