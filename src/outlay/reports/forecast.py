"""The forecast for one spec or for a backlog, and how well earlier ranges held."""

from __future__ import annotations

from typing import TYPE_CHECKING

from outlay.core.words import count
from outlay.reports.document import Document, Heading, Part, Span, Table
from outlay.reports.estimator import WORK_NOTE, attention, dollar_range, level, source, typical_dollars, work_range
from outlay.reports.figures import compact, cost, percent

if TYPE_CHECKING:
    from outlay.estimate.backlog import Backlog, BacklogSpec
    from outlay.estimate.forecast import Backtest, Forecast
    from outlay.estimate.samples import Evidence


def forecast_document(report: Forecast) -> Document:
    if report.spec_level is None and not report.range:
        needed = "No forecast yet: it takes three merged changes, or three captured specs."
        return [Span(needed, "warn"), Span("`outlay changes` shows what git holds.", "dim")]
    parts: list[Part] = [*_headline(report)]
    rows = []
    if report.range:
        rows.append(("Work", compact(report.range.centre), work_range(report.range)))
    if report.cost:
        rows.append(("List price", typical_dollars(report.cost), dollar_range(report.cost)))
    if rows:
        basis = f"With {count(report.n_tasks, 'task')}" if report.n_tasks else "All levels pooled"
        basis = "" if report.evidence.source == "git" else basis
        parts.append(Table((basis, "Typical", "80% range"), rows, "lrr"))
    else:
        parts.append(Span("A range takes three cycles of any level, or three merged changes."))
    facts = []
    if report.size and report.sizes:
        small, medium, large = map(compact, report.sizes.tops)
        facts.append(("Size", f"{report.size} (S to {small}, M to {medium}, L to {large}, then XL)"))
    if report.attention:
        facts.append(("Attention", attention(report.attention)))
    if facts:
        parts.append(Table((), facts))
    return [*parts, source(report.evidence), WORK_NOTE]


def _headline(report: Forecast) -> list[Span]:
    if report.range and (report.spec_level is None or report.median_work_metric is None):
        typical = typical_dollars(report.cost) if report.cost else f"{compact(report.range.centre)} tokens of work"
        headline = Span(f"The next {_unit(report.evidence)}: typically {typical}", "strong")
        if report.spec_level is None:
            return [headline]
        samples = f"{report.have} of {count(report.need, 'sample')}"
        return [headline, Span(f"Level {report.spec_level} has too little history for its own median ({samples}).")]
    name = f"Level {report.spec_level}"
    if report.median_work_metric is not None:
        work = f"{report.median_work_metric:,.0f}"
        return [Span(f"{name}: a median of {work} tokens of work, over {count(report.have, 'sample')}", "strong")]
    return [
        Span(f"{name}: too little history for a median ({report.have} of {count(report.need, 'sample')})", "warn"),
        Span(f"Its seed of {report.bootstrap:,.0f} tokens is uncalibrated, not a measurement."),
    ]


def _unit(evidence: Evidence) -> str:
    return "change" if evidence.source == "git" else "spec"


def backtest_document(report: Backtest) -> Document:
    if not report.trials:
        return [Span("Nothing to test yet: the first range is for the fourth spec.", "warn"), source(report.evidence)]
    tried = count(len(report.trials), _unit(report.evidence))
    held = f"{report.count('within'):,} of {tried} ({percent(report.coverage)})"
    rows = [
        ("Above the range", f"{report.count('above'):,}"),
        ("Below the range", f"{report.count('below'):,}"),
        ("Median error", _factor(report.median_error)),
        ("Median width of a range", _factor(report.median_width)),
    ]
    listing = "`--json`" if report.evidence.source == "git" else "`outlay history`"
    return [
        Span(f"The 80% range held {held}", "strong"),
        Table((), rows, "lr"),
        source(report.evidence),
        Span(f"Each was forecast from those before it. {listing} lists them.", "dim"),
    ]


def _factor(times: float | None) -> str:
    return "n/a" if times is None else f"{times:,.1f}×"


def backlog_document(report: Backlog) -> Document:
    header = ("Spec", "Level", "Tasks", "Size", "Done in", "80% range")
    specs = Table(header, [_spec_row(item) for item in report.items], "lrrrrr")
    return [
        *backlog_summary(report),
        Heading("Specs"),
        specs,
        *burndown_parts(report),
        source(report.evidence),
        WORK_NOTE,
    ]


def backlog_summary(report: Backlog) -> list[Part]:
    now, total, dollars = report.now, report.total, report.cost_left
    headline = Span(f"Backlog: {now.specs_left:,} of {count(len(report.items), 'spec')} left", "strong")
    if not (now.left and total):
        return [headline, Span("A total takes three captured cycles of any level, or three merged changes.", "warn")]
    left = (typical_dollars(dollars), dollar_range(dollars)) if dollars else ("unknown", "")
    rows = [
        ("Spent", compact(now.spent), "", cost(report.spent_cost), ""),
        ("Left", compact(now.left.centre), work_range(now.left), *left),
    ]
    header = ("", "Work", "80% range", "List price", "80% range")
    return [headline, Table(header, rows, "lrrrr", ("Total", compact(total.centre), work_range(total), "", ""))]


def burndown_parts(report: Backlog) -> list[Part]:
    table = burndown_table(report)
    return [Heading("Burndown"), table] if table else []


def burndown_table(report: Backlog) -> Table | None:
    """None until a spec is finished."""
    if len(report.burndown) == 1:
        return None
    rows = [
        (
            step.spec or "(start)",
            step.captured_at[:10],
            f"{step.specs_left:,}",
            compact(step.spent),
            compact(step.left.centre) if step.left else "unknown",
            work_range(step.left),
        )
        for step in report.burndown
    ]
    finished = "Merged" if report.evidence.source == "git" else "Captured"
    return Table(("After", finished, "Specs left", "Spent", "Work left", "80% range"), rows, "lrrrrr")


def _spec_row(item: BacklogSpec) -> tuple[str, ...]:
    tasks = "" if item.n_tasks is None else f"{item.n_tasks:,}"
    done = "" if item.actual is None else compact(item.actual)
    return item.spec, level(item.level), tasks, item.size or "", done, work_range(item.forecast)
