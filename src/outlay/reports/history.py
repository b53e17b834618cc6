"""Captured cycles, as text and as a page: each spec's work against its forecast, a burndown, and the trend."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from outlay.core.words import count, some
from outlay.reports.document import Document, Part, Span, Table, Tone
from outlay.reports.estimator import WORK_NOTE, dollar_range, level, work_range
from outlay.reports.figures import BASIS_LABELS, bar, compact, cost, duration, money
from outlay.reports.forecast import backlog_summary, burndown_parts, burndown_table
from outlay.reports.page import Axis, Chart, Page, Point, Series, Tile

if TYPE_CHECKING:
    from outlay.estimate.backlog import Backlog
    from outlay.estimate.cycles import Cycle
    from outlay.estimate.history import History, Trend, Velocity
    from outlay.estimate.samples import Sample

_NO_CYCLES = Span("No cycles yet. When a spec is done, run: outlay capture --spec-slug NAME --spec-level N")
_ORIGINAL_NOTE = Span("* Counted by the original estimator; `outlay recount` corrects it.", "warn")
_OUTCOME_TONES: dict[str, Tone] = {"within": "good", "below": "warn", "above": "bad", "": "plain"}
_OUTCOME_MARKS = {"within": "=", "below": "<", "above": ">", "": ""}
_OUTCOME_WORDS = {"within": "within", "below": "under", "above": "overran", "": ""}
_BAR_WIDTH = 10
MOST_CHARTED = 80
MOST_ROWS = 1_000
_OUTCOMES = (
    ("within", "Within its range", "series-1"),
    ("above", "Above", "bad"),
    ("below", "Below", "warn"),
    ("", "No range yet", "dim"),
)


def history_document(report: History) -> Document:
    parts: list[Part] = [_NO_CYCLES]
    if report.entries:
        held = f"; {report.within:,} of {report.forecasts:,} fell within their range" if report.forecasts else ""
        parts = [
            Span(f"{count(len(report.entries), 'spec')}, {cost(report.cost)} at list price{held}", "strong"),
            _spec_table(report),
            WORK_NOTE,
            Span("The range was forecast from earlier specs. Min is estimated attention minutes.", "dim"),
        ]
    if report.originals:
        parts.append(_ORIGINAL_NOTE)
    if report.backlog:
        parts += [Span(""), *backlog_summary(report.backlog), *burndown_parts(report.backlog)]
    return parts


def _spec_table(report: History) -> Table:
    header = ("Spec", "Captured", "Level", "Size", "Work", "", "80% range", "Price", "Min")
    return Table(header, [_spec_row(entry) for entry in report.entries], "lrrrrrrrr")


def _starred(name: str, counting: str) -> str:
    """With the star that `_ORIGINAL_NOTE` explains."""
    return name + (" *" if counting == "original" else "")


def _spec_row(entry: Sample) -> tuple[str | Span, ...]:
    return (
        _starred(entry.spec, entry.counting),
        entry.captured_at[:10],
        level(entry.level),
        entry.size or "",
        compact(entry.work),
        Span(_OUTCOME_MARKS[entry.outcome], _OUTCOME_TONES[entry.outcome]),
        work_range(entry.forecast),
        cost(entry.cost),
        f"{entry.attention.estimated_minutes:,.0f}" if entry.attention else "?",
    )


def velocity_document(report: Velocity) -> Document:
    if not report.cycles:
        return [_NO_CYCLES]
    rows = [_cycle_row(cycle, share) for cycle, share in zip(report.cycles, report.shares, strict=True)]
    originals = [_ORIGINAL_NOTE] if any(cycle.counting == "original" for cycle in report.cycles) else []
    return [
        _trend(report.trend),
        Table(("Spec", "Level", "Work", "", "Price", "Prompts", "Elapsed"), rows, "lrrrrrr"),
        WORK_NOTE,
        Span("Elapsed is calendar time, not effort.", "dim"),
        *originals,
    ]


def _trend(trend: Trend | None) -> Span:
    if trend is None:
        return Span("Trend: too few specs of the same level to tell", "strong")
    interval = f"80% interval {trend.low:+.0%} to {trend.high:+.0%}"
    change = f"{trend.change:+.0%} a spec over {count(trend.specs, 'spec')}"
    return Span(f"Trend: {trend.direction}, {change} ({interval})", "strong")


def _cycle_row(cycle: Cycle, share: float) -> tuple[str, ...]:
    return (
        _starred(cycle.spec or cycle.cycle_id or "", cycle.counting),
        level(cycle.spec_level),
        "unknown" if cycle.work_metric is None else compact(cycle.work_metric),
        bar(share, _BAR_WIDTH).ljust(_BAR_WIDTH),
        cost(cycle.cost),
        f"{cycle.attention.prompts:,}" if cycle.attention else "?",
        duration(cycle.wall_clock_seconds),
    )


def history_page(report: History) -> Page:
    entries, backlog = report.entries, report.backlog
    notes = [WORK_NOTE.text, "Minutes are estimated attention."]
    return Page(
        "figures",
        kind="Cycles",
        source="",
        headline=_headline(report),
        warnings=report.warnings,
        tiles=_tiles(report),
        charts=[[_work_chart(entries)], [_burndown_chart(backlog) if backlog else None]],
        tables=_tables(report),
        limits=[*notes, *([_ORIGINAL_NOTE.text] if report.originals else [])] if entries else [_NO_CYCLES.text],
    )


def _headline(report: History) -> str:
    if not report.entries:
        return "No cycles yet"
    over = [entry.spec for entry in report.entries if entry.outcome == "above"]
    overran = f"; {some(over, 3)} overran {'its range' if len(over) == 1 else 'their ranges'}" if over else ""
    return f"{count(len(report.entries), 'spec')} captured{overran}"


def _tiles(report: History) -> list[Tile]:
    tiles = []
    if report.entries:
        tiles.append(Tile("Cost", cost(report.cost), BASIS_LABELS["list"]))
    if report.forecasts:
        held = f"{report.within:,} of {report.forecasts:,}"
        tiles.append(Tile("Within their range", held, "about four in five should be"))
    if backlog := report.backlog:
        left, dollars = backlog.now.left, backlog.cost_left
        names = [item.spec for item in backlog.items if item.actual is None]
        tiles += [
            Tile("Specs left", f"{backlog.now.specs_left:,} of {len(backlog.items):,}", some(names, 3)),
            Tile("Work left", compact(left.centre), f"80% range {work_range(left)}")
            if left
            else Tile("Work left", "unknown", "a total takes three specs or changes"),
            Tile("Cost left", money(dollars.centre), f"80% range {dollar_range(dollars)}")
            if dollars
            else Tile("Cost left", "unknown"),
        ]
    return tiles


def _tables(report: History) -> list[tuple[str, Table, str]]:
    tables = [("Specs", _specs_in_words(report))] if report.entries else []
    if report.backlog:
        tables.append(("Specs left", _specs_left(report.backlog)))
        if burndown := burndown_table(report.backlog):
            tables.append(("The backlog, spec by spec", burndown._replace(main=4)))
    return [
        (title, table._replace(rows=table.rows[-MOST_ROWS:]), _latest(table.rows, MOST_ROWS)) for title, table in tables
    ]


def _specs_in_words(report: History) -> Table:
    """A page has room to spell out what the terminal marks with a sign."""
    header = ("Spec", "Work", "Outcome", "80% range", "Price", "Captured", "Level", "Size", "Minutes")
    rows = []
    for entry in report.entries:
        name, captured, spec_level, size, work, _, expected, price, minutes = _spec_row(entry)
        outcome = Span(_OUTCOME_WORDS[entry.outcome], _OUTCOME_TONES[entry.outcome])
        rows.append((name, work, outcome, expected, price, captured, spec_level, size, minutes))
    return Table(header, rows, "lrrrrrrrr")


def _specs_left(backlog: Backlog) -> Table:
    rows = [
        (item.spec, work_range(item.forecast) or "unknown", level(item.level), item.size or "")
        for item in backlog.items
        if item.actual is None
    ]
    return Table(("Spec", "80% range", "Level", "Size"), rows, "lrrr")


def _latest(items: Sequence[object], most: int) -> str:
    return f"The latest {most:,} of {len(items):,}." if len(items) > most else ""


def _work_chart(every: Sequence[Sample]) -> Chart | None:
    entries = every[-MOST_CHARTED:]
    if not entries:
        return None

    def dots(outcome: str) -> list[Point]:
        return [
            Point(entry.spec, compact(entry.work), at, entry.work)
            for at, entry in enumerate(entries)
            if entry.outcome == outcome
        ]

    ranges = [
        Point(entry.spec, work_range(entry.forecast), at, entry.forecast.high, entry.forecast.low)
        for at, entry in enumerate(entries)
        if entry.forecast
    ]
    series = [
        *(Series(name, "dots", dots(outcome), colour) for outcome, name, colour in _OUTCOMES),
        Series("80% range", "range", ranges, "series-1"),
    ]
    log = all(entry.work > 0 for entry in entries)
    return Chart(
        "Actual work against its forecast",
        Axis(labels=[_starred(entry.spec, entry.counting) for entry in entries]),
        Axis("Work, tokens" + (" (log scale)" if log else ""), log=log),
        [each for each in series if each.points],
        f"Oldest first. Each range was forecast from the specs before it. {_latest(every, MOST_CHARTED)}",
    )


def _burndown_chart(backlog: Backlog) -> Chart | None:
    steps = [(at, step.spec or "(start)", step.left) for at, step in enumerate(backlog.burndown) if step.left]
    if len(steps) < 2:
        return None
    return Chart(
        "Burndown",
        Axis("Specs finished", top=len(backlog.items)),
        Axis("Work left, tokens"),
        [
            Series(
                "Expected",
                "line",
                [Point(name, compact(left.centre), at, left.centre) for at, name, left in steps],
            ),
            Series(
                "80% range",
                "band",
                [Point(name, work_range(left), at, left.high, left.low) for at, name, left in steps],
                "series-1",
            ),
        ],
        "The work still to do after each finished spec, by all that is known today.",
    )
