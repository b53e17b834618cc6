"""A comparison, as a page: the text report's headline and tables, with a chart of each change and of the frontier."""

from collections.abc import Sequence
from typing import Any

from outlay.core.words import count
from outlay.reports import compare as text
from outlay.reports import figures
from outlay.reports.compare import TONES, amount_text, interval_text, level_text
from outlay.reports.page import Axis, Chart, Page, Point, Series, Tile
from outlay.rounds.compare.report import Change, ChangeVerdict, ComparedConfiguration, CompareReport, Comparison

MOST_ROWS = 200
_COLOURS = {ChangeVerdict.BETTER: "good", ChangeVerdict.WORSE: "bad", ChangeVerdict.UNKNOWN: "warn"}
_CHARTS = {"share": "Change in quality", "money": "Change in cost", "seconds": "Change in time"}


def page(report: CompareReport) -> Page:
    status, has_frontier = text.overall_status(report), len(report.sides) > 2
    return Page(
        "compare",
        styles=["assets/compare.css"],
        report=report,
        headline=text.headline(report),
        tone="dim" if status in text.UNTOLD else TONES[status],
        lead=text.lead_lines(report),
        candidates=_candidate_charts(report.pairs) if len(report.pairs) > 1 else [],
        frontier=_frontier_chart(report) if has_frontier else None,
        sides=text.frontier_card(report)._replace(title="Configurations") if has_frontier else None,
        sections=[_section(pair) for pair in report.pairs],
        limits=text.limit_lines(report),
    )


def _section(pair: Comparison) -> dict[str, Any]:
    """All that the page shows of one candidate against its baseline."""
    return {
        "pair": pair,
        "headline": text.pair_headline(pair),
        "lead": text.pair_lines(pair),
        "status": text.pair_status(pair),
        "tone": TONES[text.pair_status(pair)],
        "fell": text.fell_card(pair, MOST_ROWS),
        "tiles": [_tile(each) for each in pair.changes if not each.field and each.b is not None],
        "charts": [
            _interval_chart(title, [(each.label, each) for each in pair.changes if each.unit == unit])
            for unit, title in _CHARTS.items()
        ],
        "changes": text.change_table(pair),
        "remarks": text.remark_lines(pair),
        "flips": text.flip_card(pair, MOST_ROWS),
        "causes": text.cause_card(pair, MOST_ROWS),
    }


def _tile(change: Change) -> Tile:
    moved = ", ".join(filter(None, (amount_text(change, change.change), change.verdict)))
    levels = f"{level_text(change, change.a)} → {level_text(change, change.b)}"
    return Tile(change.label, levels, moved, TONES[change.verdict])


def _candidate_charts(pairs: Sequence[Comparison]) -> list[Chart | None]:
    def of(measure: str) -> list[tuple[str, Change]]:
        named = [(pair.b.name, each) for pair in pairs for each in pair.changes if each.measure == measure]
        return sorted(named, key=lambda row: (row[1].change or 0) * (-1 if row[1].unit == "share" else 1))

    return [
        _interval_chart("Change in pass rate", of("pass_rate")),
        _interval_chart("Change in cost per passed run", of("cost_per_passed_run")),
    ]


def _interval_chart(title: str, named: Sequence[tuple[str, Change]]) -> Chart | None:
    """A row for each change. They are all shares, or none of them is."""
    known = [(name, change) for name, change in named if change.change is not None]
    if not known:
        return None
    shares = known[0][1].unit == "share"

    def placed(amount: float | None) -> float | None:
        """Cost and time as a multiple of A's, on a log axis, so that half and double are equally far from it."""
        return amount if shares or amount is None else 1 + amount

    ranges: dict[ChangeVerdict, list[Point]] = {verdict: [] for verdict in ChangeVerdict}
    for at, (name, change) in enumerate(known):
        if change.low is not None:
            ranges[change.verdict].append(
                Point(name, interval_text(change), at, placed(change.high), placed(change.low))
            )
    amounts = [amount_text(each, each.change) for _, each in known]
    dots = [Point(name, amounts[at], at, placed(each.change)) for at, (name, each) in enumerate(known)]
    return Chart(
        title,
        Axis(labels=[name for name, _ in known]),
        Axis(unit="points") if shares else Axis(unit="times", log=True),
        [
            Series("measured", "dots", dots, "ink"),
            *(Series(verdict, "range", each, _COLOURS.get(verdict, "dim")) for verdict, each in ranges.items() if each),
        ],
        "Right is better. A bar that crosses zero is within noise."
        if shares
        else "Left is better. A bar that crosses 1× is within noise.",
        sideways=True,
        totals=amounts,
    )


def _frontier_chart(report: CompareReport) -> Chart | None:
    placed = [side for side in report.sides if side.on_frontier is not None]
    if not placed:
        return None

    def dot(side: ComparedConfiguration) -> Point:
        said = f"{figures.percent(side.pass_hat_k, 1)} at {figures.money(side.cost_per_run)} a run"
        return Point(side.name, said, side.cost_per_run or 0, side.pass_hat_k)

    def whisker(side: ComparedConfiguration) -> Point:
        low, high = side.pass_hat_k_range
        return dot(side)._replace(text=f"{figures.percent(low)} to {figures.percent(high)}", value=high, low=low)

    series = [
        Series("On the frontier", "line", [dot(side) for side in report.frontier]),
        Series("Behind it", "dots", [dot(side) for side in placed if not side.on_frontier], "dim"),
        Series("95% interval", "range", [whisker(side) for side in placed], "dim"),
    ]
    return Chart(
        "Cost against reliability",
        Axis("Cost per run", "USD", log=all(side.cost_per_run for side in placed)),
        Axis(f"pass^{report.k}", "percent"),
        [each for each in series if each.points],
        f"Up and to the left is better. On the frontier, no other is both as cheap and as reliable "
        f"over these {count(report.cases, 'case')}.",
        named=True,
    )
