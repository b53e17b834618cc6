"""The work that a command takes, and its figures: its span, its tokens, and the attention that a person gave it."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from outlay.core.dates import format_instant
from outlay.core.money import Cost
from outlay.core.request import Prompt, Request
from outlay.core.tokens import Tokens
from outlay.core.words import count
from outlay.estimate.aria import find_transcripts, last_line_of
from outlay.estimate.claims.shares import Share, cost_of, offset
from outlay.estimate.claims.store import Change, Claim
from outlay.estimate.cycles import FORMAT, Attention, Cycle, Record
from outlay.files.text import StrPath
from outlay.ledger.queries import Selection, problems
from outlay.ledger.requests import select_prompts
from outlay.ledger.store import Ledger

LONGEST_TURN = timedelta(minutes=5)
"""The most that one prompt is taken to cost in reading and typing. A longer pause is time away."""

Turn = tuple[datetime, datetime]
"""From when the human is taken to have turned to the session, until the prompt was sent."""


class Work(NamedTuple):
    new: Sequence[Share]
    """The requests that nobody has claimed, oldest first."""
    grown: Sequence[Share]
    """What claimed requests have grown by since."""
    turns: Sequence[Turn] | None
    """The human's turns behind `new`; None if the logs of its sessions show no prompts at all."""
    change: Change
    """What taking it changes in the claims, besides claiming it."""
    first_note: str = ""
    """What the user should know of where the first capture begins."""

    @property
    def requests(self) -> int:
        """How many of `new` are real requests, and not derived rows."""
        return sum(not share.request.derived for share in self.new)

    def taken_by(self, owner: str, leaving: Sequence[Share] = ()) -> Change:
        """The change that gives it to `owner`. Growth that it is `leaving` stays unsettled, to be found again."""
        left, unsettled = {share.request.id for share in leaving}, {share.request.session for share in leaving}
        claims = [share.claimed_by(owner) for share in (*self.new, *self.grown) if share.request.id not in left]
        settled = {session: key for session, key in self.change.settled.items() if session not in unsettled}
        return replace(self.change, claims=[*self.change.claims, *claims], settled=settled)


def work_of(
    ledger: Ledger, shares: Sequence[Share], requests: Sequence[Request], claims: Mapping[str, Claim], change: Change
) -> Work:
    """The work that is `shares`, given their whole sessions' `requests` and `claims`. It adds to `change`."""
    reduced, lowered = offset(shares, requests, claims)
    owners = {claim.session: claim.owner for claim in reversed(lowered)}
    new: list[Share] = []
    grown: list[Share] = []
    change.claims += lowered
    for share, rest in zip(shares, reduced, strict=True):
        if any(share.amount) and not any(rest.amount):  # all of it was counted under another row
            change.claims.append(rest.claimed_by(owners[share.request.session]))
        else:
            (grown if rest.claim else new).append(rest)
    sessions = tuple({share.request.session for share in new})
    prompts = list(select_prompts(ledger, Selection(sessions=sessions))) if sessions else []
    turns = _turns_behind({share.request.id for share in new}, requests, prompts) if prompts else None
    return Work(new, grown, turns, change)


def shortfalls(ledger: Ledger, shares: Sequence[Share], cost: Cost) -> list[str]:
    """Warnings of what the sum of `shares` is known to lack."""
    sessions = {share.request.session for share in shares}
    lengths = {len(session) for session in sessions}

    def names_a_session(path: str) -> bool:
        """Each stretch of the path is looked up, so the cost does not grow with the number of sessions."""
        return any(path[at : at + length] in sessions for length in lengths for at in range(len(path) - length + 1))

    unread = (problem for problem in problems(ledger) if names_a_session(str(problem.file)))
    found = [f"not counted: {problem}" for problem in islice(unread, 3)]
    if incomplete := sum(share.request.incomplete for share in shares):
        found.append(f"the output of {count(incomplete, 'request')} is not final in the logs, so is a lower bound")
    if (unpriced := cost.unknown - incomplete) > 0:
        found.append(f"no price is known for {count(unpriced, 'request')}; see `outlay doctor`")
    return found


def _turns_behind(taken: Collection[str], requests: Iterable[Request], prompts: Sequence[Prompt]) -> list[Turn]:
    """The turns whose prompts the `taken` requests answered. `requests` are their whole sessions, oldest first.

    A prompt goes with the first request after it, so it too lands in exactly one cycle.
    """
    replies: dict[str, list[Request]] = defaultdict(list)
    for request in requests:
        if not (request.subagent or request.derived):
            replies[request.session].append(request)
    turns = []
    for prompt in prompts:
        session = replies[prompt.session]
        position = bisect_left(session, prompt.at, key=lambda request: request.at)
        if position < len(session) and session[position].id in taken:
            earliest = prompt.at - LONGEST_TURN
            turns.append((max(earliest, session[position - 1].at) if position else earliest, prompt.at))
    return turns


def _attention_of(turns: Sequence[Turn]) -> Attention:
    """The attention that the turns took. Overlaps count once: nobody attends to two terminals at a time."""
    seconds, covered = 0.0, None
    for start, end in sorted(turns):
        start = max(start, covered or start)
        if end > start:
            seconds, covered = seconds + (end - start).total_seconds(), end
    return Attention(len(turns), round(seconds / 60, 1))


class Span(NamedTuple):
    """Where some work begins and ends, in the terms of the original's records."""

    first_uuid: str
    last_uuid: str
    started_at: datetime
    ended_at: datetime
    session: str
    transcript: Path | None
    """The file that holds the last line, if Claude Code wrote it and it survives."""


def span_of(shares: Sequence[Share], transcript: StrPath | None = None, *, read_transcript: bool = True) -> Span:
    """The shares' span. Its uuids are of main transcripts' lines; for other agents, requests' ids stand in."""
    requests = [share.request for share in shares]
    logged = [request for request in requests if not request.derived] or requests
    main = [request for request in logged if not request.subagent] or logged
    last = main[-1]
    last_uuid, ended_at, path = _uuid(last), logged[-1].at, None
    if last.line_id and read_transcript:
        for candidate in [Path(transcript)] if transcript else find_transcripts([last.session]):
            if line := last_line_of(candidate, last.line_id):
                last_uuid, written_at = line
                ended_at, path = max(ended_at, written_at or ended_at), candidate.absolute()
                break
    return Span(_uuid(main[0]), last_uuid, logged[0].at, ended_at, last.session, path)


def _uuid(request: Request) -> str:
    return request.line_id or request.id


def counted_keys(work: Work, shares: Sequence[Share], span: Span, n_tasks: int | None) -> Record:
    """A record's keys from `n_turns` on: first the original's keys, in its order, and then Outlay's."""
    tokens = Tokens.sum(share.tokens for share in shares)
    requests = [share.request for share in work.new]
    return {
        "n_turns": work.requests,
        "n_tasks": n_tasks,
        "tokens": _token_keys(tokens),
        "work_metric": tokens.output + tokens.cache_write,
        "wall_clock_seconds": int((span.ended_at - span.started_at).total_seconds()),
        "format": FORMAT,
        "started_at": format_instant(span.started_at),
        "ended_at": format_instant(span.ended_at),
        "cost": cost_of(shares).to_json(),
        "attention": None if work.turns is None else _attention_of(work.turns).to_json(),
        "n_sessions": len({request.session for request in requests}),
        "agents": sorted({request.agent for request in requests}),
        "branches": sorted({request.branch for request in requests} - {""}),
    } | ({"incomplete": floors} if (floors := sum(share.request.incomplete for share in shares)) else {})


def with_growth(record: Record, cycle: Cycle, grown: Sequence[Share]) -> Record:
    """A record whose requests have grown since it was written."""
    tokens, before = Tokens.sum(share.tokens for share in grown), record.get("tokens")
    before = before if isinstance(before, dict) else {}
    counts = {key: more + before[key] for key, more in _token_keys(tokens).items() if isinstance(before.get(key), int)}
    finished = min(cycle.incomplete, sum(not (share.request.incomplete or share.request.derived) for share in grown))
    cost = cycle.cost + cost_of(grown)
    return record | {
        **({"incomplete": cycle.incomplete - finished} if finished else {}),
        "tokens": before | counts,
        "work_metric": (cycle.work_metric or 0) + tokens.output + tokens.cache_write,
        "cost": replace(cost, unknown=max(0, cost.unknown - finished)).to_json(),
    }


def _token_keys(tokens: Tokens) -> dict[str, int]:
    return {
        "input": tokens.input,
        "output": tokens.output,
        "cache_read": tokens.cache_read,
        "cache_creation": tokens.cache_write,
    }
