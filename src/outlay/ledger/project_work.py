"""A project's spend by branch and time, and what `changes` has learnt of its repository."""

import json
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from outlay.ledger.rows import COUNT_COLUMNS, NOT_EMPTY
from outlay.ledger.store import QUARTER_HOUR_MS, Ledger, writing
from outlay.ledger.totals import Pricer, picodollars
from outlay.logs.findings import REQUEST, Counts

_IN_PROJECT = """cwd IN (SELECT cwd FROM folders WHERE repository IN (SELECT value FROM json_each(?1)))"""
_IN_QUARTER = f"""FROM requests WHERE requests.strand = sums.strand
                  AND at_ms >= quarter * {QUARTER_HOUR_MS} AND at_ms < (quarter + 1) * {QUARTER_HOUR_MS}"""


class Stretch(NamedTuple):
    """Some requests of one context, within one quarter hour."""

    first_ms: int
    last_ms: int
    context_id: int
    agent: str
    session: str
    branch: str
    worktree: str
    """Empty if it was gone before a scan saw it, or is on another machine."""
    source: str
    requests: int
    unknown: int
    """Rows that have no price, or whose output is a lower bound."""
    unpriced: int
    picodollars: int
    work: int
    """Output plus cache-write tokens."""


def stretches(ledger: Ledger, repositories: Collection[str]) -> list[Stretch]:
    """The spend in these repositories, oldest first. For merged exports, a project's name stands for its repository."""
    query = f"""
        SELECT (SELECT min(at_ms) {_IN_QUARTER}), (SELECT max(at_ms) {_IN_QUARTER}),
               strand, agent, session, branch, worktree, source, requests,
               unpriced + incomplete, unpriced,
               cost_micro, cost_pico, output + cache_write_5m + cache_write_1h
        FROM strands JOIN folders USING (cwd) CROSS JOIN sums ON strand = strands.id WHERE {_IN_PROJECT} ORDER BY 1"""
    rows = ledger.execute(query, (json.dumps(list(repositories)),))
    return [Stretch._make((*row, micro * 10**6 + pico, work)) for *row, micro, pico, work in rows]


def request_ids(ledger: Ledger, sessions: Collection[str], until_ms: int) -> dict[str, str]:
    """The ids of each session's requests up to an instant, in hex, with spaces between."""
    query = f"""SELECT session, group_concat(printf('%016x', requests.id), ' ')
                FROM strands CROSS JOIN requests ON strand = strands.id
                WHERE session IN (SELECT value FROM json_each(?)) AND kind = {REQUEST} AND at_ms <= ? GROUP BY 1"""
    return dict.fromkeys(sessions, "") | dict(ledger.execute(query, (json.dumps(list(sessions)), until_ms)))


def singly(ledger: Ledger, pricer: Pricer, stretch: Stretch) -> Iterator[Stretch]:
    """A stretch for each of its requests."""
    query = f"""SELECT at_ms, incomplete, kind, model, provider, tier, region, {COUNT_COLUMNS}
                FROM requests JOIN strands ON strands.id = strand
                WHERE strand = ? AND at_ms BETWEEN ? AND ? AND {NOT_EMPTY}"""
    span = stretch.context_id, stretch.first_ms, stretch.last_ms
    for at_ms, incomplete, kind, model, provider, tier, region, *values in ledger.execute(query, span).fetchall():
        counts = Counts(*values)
        price = picodollars(pricer.tariff(model, provider, tier, region, at_ms // QUARTER_HOUR_MS), kind, counts)
        yield stretch._replace(
            first_ms=at_ms,
            last_ms=at_ms,
            requests=int(kind == REQUEST),
            unknown=(price is None) + incomplete,
            unpriced=int(price is None),
            picodollars=price or 0,
            work=counts.output + counts.cache_write_5m + counts.cache_write_1h,
        )


class PullRequest(NamedTuple):
    """A pull request that a session's log links to."""

    branch: str
    at_ms: int
    number: int
    repository: str


def pull_requests(ledger: Ledger, repositories: Collection[str]) -> list[PullRequest]:
    """Each with the branch that was out when it was first linked, since a session repeats its link after moving on."""
    query = f"""SELECT branch, min(at_ms), number, repository FROM pull_requests JOIN strands ON strands.id = strand
                WHERE {_IN_PROJECT} GROUP BY 3, 4"""
    return list(map(PullRequest._make, ledger.execute(query, (json.dumps(list(repositories)),))))


def worktrees_of(ledger: Ledger, repositories: Collection[str]) -> list[str]:
    """Those whose reflogs are kept."""
    query = f"""SELECT worktree FROM reflogs WHERE worktree IN (SELECT value FROM json_each(?1))
                OR worktree IN (SELECT worktree FROM folders WHERE {_IN_PROJECT})"""
    return [worktree for (worktree,) in ledger.execute(query, (json.dumps(list(repositories)),))]


def unidentified_repositories(ledger: Ledger) -> list[str]:
    """The folders in which no scan has seen a git repository."""
    query = "SELECT DISTINCT repository FROM folders WHERE repository NOT IN (SELECT path FROM repositories)"
    return [repository for (repository,) in ledger.execute(query)]


class StoredOutcomes(NamedTuple):
    default_branch: str
    digest: str
    found: bytes
    """JSON."""


def stored_outcomes(ledger: Ledger, repositories: Collection[str]) -> list[StoredOutcomes]:
    """What was saved for any of a project's repositories, newest first."""
    query = """SELECT default_branch, digest, found FROM outcomes
               WHERE repository IN (SELECT value FROM json_each(?)) ORDER BY rowid DESC"""
    return list(map(StoredOutcomes._make, ledger.execute(query, (json.dumps(list(repositories)),))))


def stored_paths(ledger: Ledger, commit_ids: Collection[str]) -> dict[str, str]:
    query = "SELECT commit_id, paths FROM commit_paths WHERE commit_id IN (SELECT value FROM json_each(?))"
    return dict(ledger.execute(query, (json.dumps(list(commit_ids)),)))


def save_outcomes(ledger: Ledger, repository: str, outcomes: StoredOutcomes, paths: Mapping[str, str]) -> None:
    with writing(ledger):
        ledger.execute("REPLACE INTO outcomes VALUES (?, ?, ?, ?)", (repository, *outcomes))
        ledger.executemany("REPLACE INTO commit_paths VALUES (?, ?)", sorted(paths.items()))
