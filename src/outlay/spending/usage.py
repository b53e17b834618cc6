"""What coding agents spent, grouped as asked."""

import os
import time
from collections.abc import Callable, Sequence
from datetime import tzinfo

from outlay.core.errors import OutlayError, quoted
from outlay.core.words import choose_from
from outlay.ledger.scan import Progress
from outlay.ledger.selection import LOCAL, Selection, project_names
from outlay.ledger.store import Ledger
from outlay.ledger.tallies import Tally, daily_tallies, tallies
from outlay.logs.agents import AGENTS
from outlay.pricing.book import load_prices
from outlay.spending.current import current_ledger
from outlay.spending.filters import Day, Names, parse_filters, split_names
from outlay.spending.gaps import Gaps
from outlay.spending.periods import PERIODS, timeline
from outlay.spending.report import Row, Timeline, Usage

KEYS = (*PERIODS, "session", "project", "branch", "model", "agent", "source")


def usage(
    by: Names = "day",
    *,
    since: Day = None,
    until: Day = None,
    timezone: str | tzinfo | None = None,
    agent: Names = None,
    project: Names = None,
    timelines: bool = False,
    progress: Progress | None = None,
) -> Usage:
    """Save what is new in the agents' logs, then report on the ledger at list price.

    `by` is any of `KEYS`. `since` and `until` are inclusive days in `timezone`, the local one by default, as dates or
    as typed: `2026-09-01`, `7d`, `today`. `project` is a name or a path. `timelines` adds what a chart needs.
    """
    keys = tuple(split_names(by)) or ("day",)
    for key in keys:
        if key not in KEYS:
            raise OutlayError(f"cannot group by {quoted(key)}", choose_from(key, KEYS))
    filters, book = parse_filters(since, until, timezone, agent, project), load_prices()
    with current_ledger(book, progress) as ledger:
        selection = filters.selection(ledger)
        groups = _groups(ledger, selection, filters.zone, keys)
        whole = Tally.sum(groups.values())
        gaps = Gaps.of(ledger, selection, whole)
        charted = _timelines(ledger, selection, filters.zone, whole) if timelines and groups else {}
        empty = not ledger.execute("SELECT 1 FROM sums LIMIT 1").fetchone()
    return Usage(
        by=keys,
        rows=tuple(
            Row.of(dict(zip(keys, names, strict=True)), groups[names], whole) for names in _ordered(groups, keys)
        ),
        totals=Row.of({}, whole, whole),
        since=filters.since,
        until=filters.until,
        timezone=str(filters.zone or os.environ.get("TZ") or time.strftime("%Z")),
        prices=book.version,
        unpriced_models=tuple(dict.fromkeys(doubt.model for doubt in gaps.doubts if doubt.unpriced)),
        unreadable_lines=gaps.unread.lines,
        unreadable_files=gaps.unread.files,
        caveats=tuple(gaps.caveats()),
        looked_in=tuple(root for each in AGENTS.values() for root in each.roots(os.environ)) if empty else (),
        timelines=charted,
    )


def _groups(
    ledger: Ledger, selection: Selection, zone: tzinfo | None, keys: Sequence[str]
) -> dict[tuple[str, ...], Tally]:
    periods, others = [key for key in keys if key in PERIODS], [key for key in keys if key not in PERIODS]
    columns, namers = list(map(_column, others)), [_namer(ledger, key) for key in others]
    if periods:
        found = (
            ([PERIODS[key](day) for key in periods], values, tally)
            for day, values, tally in daily_tallies(ledger, selection, zone, columns)
        )
    else:
        found = (([], values, tally) for values, tally in tallies(ledger, selection, columns))
    order = [[*periods, *others].index(key) for key in keys]
    groups: dict[tuple[str, ...], Tally] = {}
    for names, values, tally in found:
        names += [name_of(value) for name_of, value in zip(namers, values, strict=True)]
        group = tuple(names[at] for at in order)
        groups[group] = Tally.sum((groups[group], tally)) if group in groups else tally
    return groups


def _column(key: str) -> str:
    return "cwd" if key == "project" else key


def _namer(ledger: Ledger, key: str) -> Callable[[str], str]:
    if key == "project":
        return project_names(ledger).__getitem__
    return (lambda source: source or LOCAL) if key == "source" else str


def _ordered(groups: dict[tuple[str, ...], Tally], keys: Sequence[str]) -> list[tuple[str, ...]]:
    """Key by key: periods by time, and names by what all their rows cost."""
    ordered = sorted(groups)
    for depth in range(len(keys), 0, -1):
        if keys[depth - 1] in PERIODS:
            rank = {names: (0, names[depth - 1]) for names in groups}
        else:
            costs: dict[tuple[str, ...], int] = {}
            for names, tally in groups.items():
                costs[names[:depth]] = costs.get(names[:depth], 0) + tally.cost_picodollars
            rank = {names: (-costs[names[:depth]], names[depth - 1]) for names in groups}
        ordered.sort(key=rank.__getitem__)
    return ordered


def _timelines(ledger: Ledger, selection: Selection, zone: tzinfo | None, whole: Tally) -> dict[str, Timeline]:
    keys = ("model", "project", "agent")
    spent = list(daily_tallies(ledger, selection, zone, list(map(_column, keys))))
    timelines = {}
    for at, key in enumerate(keys):
        name_of = _namer(ledger, key)
        timelines[key] = timeline(key, ((day, name_of(values[at]), tally) for day, values, tally in spent), whole)
    return timelines
