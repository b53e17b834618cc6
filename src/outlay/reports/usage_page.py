"""The usage page. It holds each part's exact amounts, and `html/assets/usage_sums.js` adds up the selected ones."""

from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import Any

from outlay.core.memory import uncollected
from outlay.core.words import count
from outlay.reports.document import Table
from outlay.reports.estimator import dollar_range, source, typical_dollars
from outlay.reports.figures import cost, from_home, money
from outlay.reports.page import Page
from outlay.reports.selection import headline, no_match
from outlay.reports.usage import NO_LOGS, WHAT_TO_TRY, budget_lines, rows_table
from outlay.reports.why import label
from outlay.spending.breakdown import Breakdown, ProjectChanges, SpendPart
from outlay.spending.causes import OF_OUTPUT, server_of
from outlay.spending.filters import NONE
from outlay.spending.report import Usage

MOST_ROWS = 1_000
_SCRIPTS = [f"assets/{name}.js" for name in ("elements", "figures", "usage_sums", "usage_tables", "usage")]
_NAMED = ("day", "session", "project", "branch", "model", "agent", "source")


@uncollected()
def page(report: Usage) -> Page:
    """With no `breakdown`, it has only the report's own rows."""
    if not report.rows:
        advice = [NO_LOGS, *map(from_home, report.looked_in), *WHAT_TO_TRY] if report.looked_in else [no_match(report)]
        return _plain_page(report, "No usage to show", [], advice)
    title, breakdown = headline(report.totals.cost, report), report.breakdown
    notes = [f"Time zone: {report.timezone}. Prices: {report.prices}."]
    if breakdown is None:
        return _plain_page(report, title, [_own_rows(report)], notes)
    return Page(
        "usage",
        scripts=_SCRIPTS,
        styles=["assets/usage.css"],
        headline=title,
        fixed_lines=[*_billed(report), *(line.text for line in budget_lines(report))],
        caveats=[*report.caveats, *breakdown.caveats],
        own_rows=_own_rows(report) if report.by != ("day",) or report.omitted else None,
        data=_data(breakdown),
        notes=notes,
    )


def _billed(report: Usage) -> list[str]:
    billed = report.totals.billed
    return [f"In all, Cursor billed {money(billed.known)} beyond its plan. That is not in the cost."] if billed else []


def _plain_page(report: Usage, title: str, tables: list[tuple[str, Table, str]], notes: list[str]) -> Page:
    parts: dict[str, Any] = {"tiles": [], "charts": [], "tables": tables, "limits": notes}
    return Page("figures", kind="Usage", headline=title, source="", warnings=report.caveats, **parts)


def _own_rows(report: Usage) -> tuple[str, Table, str]:
    """The table that `--by` asked for, with its title and note."""
    whole = rows_table(report, bars=False)
    cut = f"The first {MOST_ROWS:,} of {len(whole.rows):,}; --format csv has them all." * (len(whole.rows) > MOST_ROWS)
    return f"By {' and '.join(report.by)}", whole._replace(rows=whole.rows[:MOST_ROWS]), cut


def _data(breakdown: Breakdown) -> dict[str, Any]:
    """Each name is listed once, and known elsewhere by its place in the list.

    Picodollars are strings, since JavaScript's numbers stop being exact at $9,007.
    """
    names = {key: sorted({getattr(part.keys, key) for part in breakdown.parts}) for key in _NAMED}
    places = {key: {name: at for at, name in enumerate(each)} for key, each in names.items()}
    labels: dict[tuple[str, bool], int] = {}

    @cache
    def place_of(cause: str) -> int:
        text = f"MCP server: {server}" if (server := server_of(cause)) else label(cause)
        return labels.setdefault((text, cause in OF_OUTPUT), len(labels))

    def row(part: SpendPart) -> list[object]:
        totals, causes = part.totals, Counter[int]()
        for cause, amount in part.causes.items():
            if amount:
                causes[place_of(cause)] += amount
        return [
            *(places[key][name] for key, name in zip(_NAMED, part.keys, strict=True)),
            *(totals.requests, totals.unpriced, totals.incomplete, totals.prompt, totals.cache_read, totals.output),
            *map(str, (totals.cost_picodollars, totals.saved_picodollars)),
            *(value for at, amount in causes.items() for value in (at, str(amount))),
        ]

    sessions = [breakdown.sessions[id] for id in names["session"]]
    return {
        "none": NONE,
        "names": names | {"day": list(map(str, names["day"]))},
        "parts": list(map(row, breakdown.parts)),
        "causes": list(labels),
        "sessions": [(each.short_id or NONE, str(each.day), each.project, each.title) for each in sessions],
        "projects": [_project(each, places["project"]) for each in breakdown.projects if each.changes.changes],
        "changes": [row for each in breakdown.projects for row in _changes(each, places, breakdown)],
    }


def _project(joined: ProjectChanges, places: dict[str, int]) -> dict[str, Any]:
    """Each figure is its text, and a number that only sorts it."""
    changes, dollars = joined.changes, joined.forecast.cost
    each, merged, abandoned = changes.per_merged_change, len(changes.in_state("merged")), changes.cost("abandoned")
    return {
        "project": places[joined.project],
        "merged": merged,
        "each": (cost(each), float(each.known)) if each else ("none merged", None),
        "abandoned": (cost(abandoned), float(abandoned.known)),
        "next": (typical_dollars(dollars), float(dollars.centre)) if dollars else ("too few yet", None),
        "range": (dollar_range(dollars), float(dollars.low)) if dollars else ("", None),
        "notes": [*[f"Forecast: {source(joined.forecast.evidence).text}"] * bool(dollars), *_git_caveats(joined)],
    }


def _git_caveats(joined: ProjectChanges) -> list[str]:
    """Only their number, since some name folders."""
    caveats = joined.changes.caveats
    return [f"`outlay changes` has {count(len(caveats), 'warning')} for it."] * bool(caveats)


def _changes(joined: ProjectChanges, places: dict[str, dict[Any, int]], breakdown: Breakdown) -> Iterator[object]:
    """Those that a session in the page worked on."""
    for change in joined.changes.changes:
        sessions = [places["session"][id] for id in change.sessions if id in places["session"]]
        if not sessions:
            continue
        name = change.commit[:7] if change.is_commit else change.branch or "(no branch)"
        yield {
            "name": name + (f" #{change.pull_request}" if change.pull_request else ""),
            "title": change.title if breakdown.titles else "",
            "state": change.state,
            "reason": change.reason,
            "project": places["project"][joined.project],
            "branch": change.branch,
            "sessions": sessions,
            "days": [str(at.astimezone(breakdown.zone).date()) for at in (change.started_at, change.ended_at)],
            "cost": (cost(change.cost), float(change.cost.known)),
        }
