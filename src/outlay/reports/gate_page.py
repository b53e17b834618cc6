"""A round, as a page: the text report's headline and tables, with tiles, charts and the grid of runs."""

from typing import Any

from outlay.core.money import Cost
from outlay.core.round import Outcome
from outlay.core.words import count
from outlay.reports import figures
from outlay.reports import gate as text
from outlay.reports.document import Table
from outlay.reports.figures import MARKS
from outlay.reports.page import Axis, Chart, Page, Point, Series, Tile
from outlay.reports.round_words import cost_per
from outlay.rounds.grid import attempts_of
from outlay.rounds.report import ConfigurationResult, GateReport

COSTLIEST_RUNS = 8
MOST_POINTS = 100
_COLOURS = {Outcome.PASSED: "good", Outcome.FAILED: "bad", Outcome.UNJUDGED: "warn"}


def page(report: GateReport) -> Page:
    from outlay.reports.run_grid import grid_data  # late, since it needs the graders

    sections = [_section(result, report.round.plan.part) for result in report.configurations]
    verdicts = [result.verdict for result in report.configurations]
    # Where verdicts differ, what all share is not the reason for the worst.
    reasons = text.in_all([each["reasons"] for each in sections]) if len(set(verdicts)) == 1 else []
    if len(sections) > 1:
        reasons = list(dict.fromkeys([*text.policy_lines(report), *reasons]))
    return Page(
        "gate",
        scripts=["assets/grid.js"],
        report=report,
        headline=text.headline_of_round(report),
        reasons=reasons,
        overview=text.overview_table(report) if len(sections) > 1 else None,
        sections=sections,
        first=verdicts.index(report.verdict),
        grid=grid_data(report),
        limits=[*report.round.notes, *text.limit_lines(report)],
    )


def _section(result: ConfigurationResult, part: str) -> dict[str, Any]:
    """All that the page shows of one configuration, but for its grid."""
    return {
        "result": result,
        "headline": text.headline(result, part),
        "reasons": text.reason_lines(result),
        "tiles": _tiles(result),
        "causes": text.cause_table(result),
        "fields": text.field_table(result),
        "reliability": _reliability_chart(result) if result.repeats > 1 else None,
        "costliest": _costliest_runs_chart(result),
        "spend": Table([], text.spend_rows(result)),
    }


def _tiles(result: ConfigurationResult) -> list[Tile]:
    runs, elapsed = result.runs, figures.duration(result.elapsed_seconds)
    is_floor = result.undated and result.elapsed_seconds is not None
    return [
        Tile(
            "Runs passed", f"{runs.passed:,} of {runs.planned:,}", f"{runs.failed:,} failed, {runs.unjudged:,} unjudged"
        ),
        Tile(f"pass^{result.repeats}", figures.percent(result.pass_hat_k[-1], 1), "of cases pass every run"),
        _cost_tile("Cost", result.cost),
        *([_cost_tile("Billed", result.billed)] if result.billed else []),
        Tile("Per passed run", cost_per(result.cost, runs.passed), "failures' cost included"),
        Tile("Elapsed", "≥" + elapsed if is_floor else elapsed, count(result.attempts, "attempt")),
    ]


def _cost_tile(label: str, cost: Cost) -> Tile:
    return Tile(
        label, figures.cost(cost), text.unknown_parts(cost) if cost.unknown else figures.BASIS_LABELS[cost.basis]
    )


def _reliability_chart(result: ConfigurationResult) -> Chart:
    last = result.repeats
    ks = sorted({*range(1, last, -(-last // MOST_POINTS)), last})

    def points(chances: tuple[float, ...]) -> list[Point]:
        return [Point(f"k = {k}", figures.percent(chances[k - 1], 1), at, chances[k - 1]) for at, k in enumerate(ks)]

    return Chart(
        "Reliability",
        Axis("Runs of a case, k", labels=list(map(str, ks))),
        Axis(unit="percent", top=1),
        [
            Series("pass^k, all pass", "line", points(result.pass_hat_k)),
            Series("pass@k, any", "dashes", points(result.pass_at_k), "dim"),
        ],
        "The chance that k runs of a case all pass, against the chance that any one does.",
    )


def _costliest_runs_chart(result: ConfigurationResult) -> Chart | None:
    priced = (attempt for attempt in attempts_of(result.by_case) if attempt.spend.cost.known)
    costliest = sorted(priced, key=lambda attempt: attempt.spend.cost.known, reverse=True)[:COSTLIEST_RUNS]
    if not costliest:
        return None
    labels: list[str] = []
    points: dict[Outcome, list[Point]] = {outcome: [] for outcome in Outcome}
    for at, attempt in enumerate(costliest):
        name = attempt.case + (f", run {attempt.repeat}" if result.repeats > 1 else "")
        labels.append(f"{MARKS[attempt.outcome]} {name}")
        points[attempt.outcome].append(Point(name, figures.cost(attempt.spend.cost), at, attempt.spend.cost.known))
    return Chart(
        "Dearest runs",
        Axis(labels=labels),
        Axis(unit=result.cost.currency),
        [Series(outcome, "bar", each, _COLOURS[outcome]) for outcome, each in points.items() if each],
        "Among those whose cost is known."
        if result.cost.unknown
        else "Where a cap or a shorter prompt would save the most.",
        sideways=True,
    )
