"""What coding agents spent, grouped as asked."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import tzinfo
from itertools import groupby
from typing import TYPE_CHECKING

from outlay.core.errors import OutlayError, quoted
from outlay.core.memory import uncollected
from outlay.core.words import choose_from
from outlay.ledger.queries import Spend, Totals, is_empty
from outlay.ledger.scan import Progress
from outlay.ledger.store import Ledger
from outlay.logs.agents import AGENTS
from outlay.pricing.book import load_prices
from outlay.spending.filters import Names, When, check_top, parse_filters, split_names
from outlay.spending.gaps import Gaps
from outlay.spending.periods import PERIODS, PeriodComparison
from outlay.spending.report import Row, Usage
from outlay.spending.settings import load_settings
from outlay.spending.sync import current_ledger

if TYPE_CHECKING:
    from outlay.spending.sessions import Session

KEYS = (*PERIODS, "session", "project", "branch", "model", "agent", "source", "subagent")
SORTS: dict[str, Callable[[Totals], int]] = {
    "cost": lambda totals: totals.cost_picodollars,
    "requests": lambda totals: totals.requests,
    "tokens": lambda totals: totals.prompt + totals.output,
    "output": lambda totals: totals.output,
    "name": lambda totals: 0,
    "date": lambda totals: 0,
}
Groups = dict[tuple[str, ...], Totals]

_OVERVIEW_DAYS = 7


@uncollected()
def usage(
    by: Names = "day",
    *,
    since: When = None,
    until: When = None,
    timezone: str | tzinfo | None = None,
    agent: Names = None,
    project: Names = None,
    session: Names = None,
    branch: Names = None,
    model: Names = None,
    source: Names = None,
    top: int | None = None,
    sort: str | None = None,
    titles: bool = True,
    overview: bool = False,
    timelines: bool = False,
    progress: Progress | None = None,
) -> Usage:
    """Save what is new in the agents' logs, then report on the ledger at list price.

    `by` is any of `KEYS`. `since` and `until` are inclusive days in `timezone`, the local one by default, as dates or
    as typed: `2026-09-01`, `7d`, `today`. They may also be times, such as `14:30`, `2h` or a `datetime`; the instant
    `until` is then left out. `project` is a name or a path, and `session` any unique prefix.

    `sort` is one of `SORTS`, and orders the last key's rows. `top` keeps the first few in each group, by default
    the dearest. `overview` keeps only the last seven rows. `titles` reads sessions' titles from the logs, and
    `timelines` adds what the page needs, which takes reading the logs as `why` does, and git as `changes` does.
    """
    keys = tuple(split_names(by)) or ("day",)
    for key in keys:
        if key not in KEYS:
            raise OutlayError(f"cannot group by {quoted(key)}", choose_from(key, KEYS))
    sort = _checked_sort(sort, top, keys)
    filters = parse_filters(since, until, timezone, agent, project, session, branch, model, source)
    book = load_prices()
    with current_ledger(book, progress) as ledger:
        selection = filters.selection(ledger)
        spend = Spend(ledger, selection, book)
        groups = _groups(spend, filters.zone, keys)
        whole, sums = Totals.sum(groups.values()), _with_subtotals(groups, len(keys))
        comparison = PeriodComparison(keys, sums, selection, filters.zone)
        if not top and (stopped := comparison.stopped(groups)):
            groups |= dict.fromkeys(stopped, Totals())
            sums = _with_subtotals(groups, len(keys))
        charged = spend.charged()
        charges = _with_subtotals(_groups(charged, filters.zone, keys), len(keys)) if charged else {}
        is_by_start = sort == "date" and keys[-1] == "session"
        ordered = _ordered(groups, sums, keys, sort, _sessions(ledger, groups, keys, None) if is_by_start else {})
        kept = ordered[-_OVERVIEW_DAYS:] if overview else _top(ordered, top)
        sessions = _sessions(ledger, kept, keys, filters.zone, titles)
        gaps, empty = Gaps.of(ledger, spend, whole), is_empty(ledger)
        spending = breakdown = None
        if any(settings := load_settings()):
            from outlay.spending.budgets import against_settings

            spending = against_settings(settings, ledger, book, filters.zone)
        if timelines and groups:
            from outlay.spending.breakdown import break_down

            breakdown = break_down(ledger, selection, book, filters.zone, titles, progress)

    def row(names: tuple[str, ...]) -> Row:
        named = dict(zip(keys, names, strict=False))
        session = sessions[named["session"]] if "session" in named else None
        return Row.of(named, sums[names], whole, charges.get(names), session, comparison.cost_before(names))

    def total_of(some: Collection[tuple[str, ...]]) -> Row:
        charged = Totals.sum(charges[names] for names in some if names in charges)
        return Row.of({}, Totals.sum(groups[names] for names in some), whole, charged)

    left_out = groups.keys() - kept
    parents = dict.fromkeys(names[:depth] for names in kept for depth in range(1, len(keys)))
    return Usage(
        by=keys,
        rows=tuple(map(row, kept)),
        totals=total_of(groups),
        since=filters.since,
        until=filters.until,
        timezone=filters.zone_name,
        prices=book.version,
        unpriced_models=gaps.unpriced_models,
        unreadable_lines=gaps.unread.lines,
        unreadable_files=gaps.unread.files,
        caveats=tuple(gaps.caveats()),
        looked_in=tuple(root for each in AGENTS.values() for root in each.roots(os.environ)) if empty else (),
        breakdown=breakdown,
        filters=filters.named(selection),
        subtotals=tuple(map(row, parents)),
        omitted=total_of(left_out) if left_out else None,
        omitted_rows=len(left_out),
        overview=overview,
        partial_period=comparison.partial_period(),
        spending=spending,
    )


def _sessions(
    ledger: Ledger, rows: Collection[tuple[str, ...]], keys: Sequence[str], zone: tzinfo | None, titles: bool = False
) -> dict[str, "Session"]:
    if "session" not in keys:
        return {}
    from outlay.spending.sessions import find_sessions, with_titles

    sessions = find_sessions(ledger, {names[keys.index("session")] for names in rows}, zone)
    return with_titles(ledger, sessions.values()) if titles else sessions


def _checked_sort(sort: str | None, top: int | None, keys: Sequence[str]) -> str:
    check_top(top)
    sort = (sort or ("date" if keys[-1] in PERIODS and not top else "cost")).strip().lower()
    sort = "name" if sort == keys[-1] else sort
    if sort not in SORTS:
        raise OutlayError(f"cannot sort by {quoted(sort)}", choose_from(sort, SORTS))
    if sort == "date" and keys[-1] not in (*PERIODS, "session"):
        raise OutlayError(f"a {keys[-1]} has no date to sort by", "end --by with session or a period")
    return sort


def _groups(spend: Spend, zone: tzinfo | None, keys: Sequence[str]) -> Groups:
    periods, others = [key for key in keys if key in PERIODS], [key for key in keys if key not in PERIODS]
    found = (
        spend.by(others)
        if not periods
        else (
            ((*(PERIODS[key](day) for key in periods), *names), totals)
            for day, names, totals in spend.by_day(zone, others, hourly="hour" in keys)
        )
    )
    order = [[*periods, *others].index(key) for key in keys]
    groups: Groups = {}
    for names, totals in found:
        group = tuple(names[at] for at in order)
        groups[group] = Totals.sum((groups[group], totals)) if group in groups else totals
    return groups


def _with_subtotals(groups: Groups, width: int) -> Groups:
    """The groups, and the totals of each shorter run of their first names."""
    parts: dict[tuple[str, ...], list[Totals]] = {}
    for names, totals in groups.items():
        for depth in range(1, width):
            parts.setdefault(names[:depth], []).append(totals)
    return groups | {names: Totals.sum(each) for names, each in parts.items()}


def _ordered(
    groups: Groups, sums: Groups, keys: Sequence[str], sort: str, sessions: Mapping[str, "Session"]
) -> list[tuple[str, ...]]:
    """Key by key: periods by time, names by what all their rows cost, and the last key by `sort`."""
    sorts = ["date" if key in PERIODS else "cost" for key in keys[:-1]] + [sort]

    def rank(names: tuple[str, ...]) -> tuple[float, str]:
        by, name = sorts[len(names) - 1], names[-1]
        if by == "date" and keys[len(names) - 1] == "session":
            return -sessions[name].started_at.timestamp(), name
        return -SORTS[by](sums[names]), name

    ranks = {names: rank(names) for names in sums}
    return sorted(groups, key=lambda names: [ranks[names[: depth + 1]] for depth in range(len(keys))])


def _top(ordered: list[tuple[str, ...]], top: int | None) -> list[tuple[str, ...]]:
    return [names for _, group in groupby(ordered, lambda names: names[:-1]) for names in list(group)[:top]]
