"""A comparison, as text: the verdict, the cases that fell, each measure with its interval, then what moved."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from decimal import Decimal
from shlex import quote
from typing import NamedTuple

from outlay.core.words import count, some
from outlay.reports import figures
from outlay.reports.document import Bullets, Document, Heading, Part, Span, Table, Tone
from outlay.reports.figures import MARKS
from outlay.reports.round_words import basis_lines, cost_per
from outlay.rounds.compare.report import Change, ChangeVerdict, ComparedConfiguration, CompareReport, Comparison
from outlay.rounds.grid import RunCounts

MOST_ROWS = 15
MOST_DETAILED = 3
"""With more pairs than this, only their summary is shown."""

REGRESSED = "regressed"
TONES: dict[str, Tone] = {
    ChangeVerdict.BETTER: "good",
    ChangeVerdict.WORSE: "bad",
    ChangeVerdict.MIXED: "warn",
    REGRESSED: "bad",
    ChangeVerdict.WITHIN_NOISE: "plain",
    ChangeVerdict.UNKNOWN: "dim",
}
UNTOLD = (ChangeVerdict.WITHIN_NOISE, ChangeVerdict.UNKNOWN)


class Card(NamedTuple):
    """A table with its title, and a note to go under it."""

    title: str
    table: Table
    note: str = ""


def document(report: CompareReport) -> Document:
    parts: list[Part] = []
    several = len(report.pairs) > 1
    if several:
        tone = _headline_tone(overall_status(report))
        parts += [Span(headline(report), tone), Bullets(lead_lines(report)), _overview_table(report)]
    if len(report.pairs) > MOST_DETAILED:
        parts.append(Span("Name one with --candidate to see all its measures, and the cases that flipped.", "dim"))
    else:
        for pair in report.pairs:
            parts += [Heading(pair.b.name)] if several else []
            parts += _comparison_parts(pair, pair_lines(pair) if several else lead_lines(report))
    if len(report.sides) > 2:
        parts += _card_parts(frontier_card(report))
    return [*parts, Heading("What this does not show"), Bullets(limit_lines(report))]


def _status(verdict: ChangeVerdict, cases_fell: bool) -> str:
    """The verdict on cases like these, unless it tells nothing while some of these very cases fell."""
    return REGRESSED if cases_fell and verdict in UNTOLD else verdict


def pair_status(pair: Comparison) -> str:
    if pair.regression.undecided and pair.verdict in UNTOLD:
        return ChangeVerdict.UNKNOWN
    return _status(pair.verdict, bool(pair.regression.fell))


def overall_status(report: CompareReport) -> str:
    if len(report.pairs) == 1:
        return pair_status(report.pairs[0])
    if _thin_baseline(report):
        return ChangeVerdict.UNKNOWN
    return _status(report.verdict, report.regressed)


def headline(report: CompareReport) -> str:
    if len(report.pairs) == 1:
        return pair_headline(report.pairs[0])
    statuses = Counter(map(pair_status, report.pairs))
    baselines = {pair.a.name for pair in report.pairs}
    against = baselines.pop() if len(baselines) == 1 else report.pairs[0].a.source
    found = ", ".join(f"{statuses[each]:,} {each}" for each in TONES if statuses[each])
    return f"{overall_status(report).upper()}: against {against}, {found}"


def _thin_baseline(report: CompareReport) -> ComparedConfiguration | None:
    """The one baseline, if it lacks so many verdicts that most comparisons with it are unknown."""
    baseline, unknown = report.pairs[0].a, sum(pair.verdict is ChangeVerdict.UNKNOWN for pair in report.pairs)
    is_thin = baseline.runs.unjudged > min(side.runs.unjudged for side in report.sides)
    is_only = all(pair.a.name == baseline.name and pair.b.source == baseline.source for pair in report.pairs)
    return baseline if is_thin and is_only and 2 * unknown > len(report.pairs) else None


def lead_lines(report: CompareReport) -> list[str]:
    """What to know first, under the headline."""
    lines = []
    if thin := _thin_baseline(report):
        fullest = min(report.sides, key=lambda side: side.runs.unjudged).configuration
        judged = f"{thin.runs.planned - thin.runs.unjudged:,} of {count(thin.runs.planned, 'run')}"
        lines.append(
            f"The baseline has a verdict for only {judged}. Choose another, as in `--baseline {quote(fullest)}`."
        )
    if len(report.pairs) == 1:
        return lines + pair_lines(report.pairs[0])
    best = max(report.sides, key=lambda side: side.pass_rate)
    lines.append(f"Highest pass rate: {best.name}, at {figures.percent(best.pass_rate, 1)}.")
    if priced := [side for side in report.sides if side.on_frontier is not None and side.runs.passed]:
        cheapest = min(priced, key=lambda side: side.cost_per_passed_run or 0)
        known = "" if len(priced) == len(report.sides) else ", of those that have one"
        lines.append(f"Lowest cost per pass{known}: {cheapest.name}, at {figures.money(cheapest.cost_per_passed_run)}.")
    return lines


def pair_lines(pair: Comparison) -> list[str]:
    """What to know first about one comparison."""
    if pair_status(pair) == REGRESSED:
        return [f"For other cases like these, the change is {pair.verdict}."]
    if not (cases := pair.regression.unconfirmed):
        return []
    repeats = max(pair.regression.repeats_needed, pair.b.repeats)
    return [
        f"{count(len(cases), 'case')} went from always passing to always failing, which may be chance: {some(cases)}.",
        f"To tell, run a case alone on both sides and compare again, as in "
        f"`outlay run --case {quote(cases[0])} --repeats {repeats}`.",
    ]


def pair_headline(pair: Comparison) -> str:
    fell = [each.case for each in pair.regression.fell]
    if pair_status(pair) == REGRESSED:
        return f"REGRESSED: {count(len(fell), 'case')} fell in {pair.b.name}: {some(fell, 4)}"
    if pair.verdict is ChangeVerdict.UNKNOWN:
        return f"UNKNOWN: {pair.changes[0].reason}"
    undecided = pair.regression.undecided
    doubt = f"{count(len(undecided), 'case')} may have fallen, in runs with no verdict: {some(undecided, 4)}"
    if pair_status(pair) == ChangeVerdict.UNKNOWN:
        return f"UNKNOWN: {doubt}"
    decisive = [(c.label[0].lower() + c.label[1:], c.verdict) for c in pair.changes if c.unit != "seconds"]
    moved = [
        f"{verdict} in {some(labels)}"
        for verdict in (ChangeVerdict.WORSE, ChangeVerdict.BETTER)
        if (labels := [label for label, each in decisive if each is verdict])
    ]
    if moved:
        also = f"; {'yet ' * (pair.verdict is ChangeVerdict.BETTER)}{count(len(fell), 'case')} fell" if fell else ""
        also += f"; {doubt}" if undecided else ""
        return f"{pair.verdict.upper()}: {pair.b.name} is {', and '.join(moved)}{also}"
    return f"WITHIN NOISE: {count(pair.changes[0].cases, 'case')} do not tell {pair.b.name} from {pair.a.name}"


def _headline_tone(status: str) -> Tone:
    return "strong" if status in UNTOLD else TONES[status]


def _comparison_parts(pair: Comparison, lead: Sequence[str]) -> Iterator[Part]:
    yield Span(pair_headline(pair), _headline_tone(pair_status(pair)))
    yield from [Bullets(lead)] if lead else []
    yield Table([], [[letter, _described(side)] for letter, side in (("A", pair.a), ("B", pair.b))])
    if pair.regression.fell:
        yield from (*_card_parts(fell_card(pair, MOST_ROWS)), Heading("For cases like these"))
    yield change_table(pair)
    if remarks := remark_lines(pair):
        yield Bullets(remarks, "dim")
    yield from (*_card_parts(flip_card(pair, MOST_ROWS)), *_card_parts(cause_card(pair, MOST_ROWS)))


def _card_parts(card: Card) -> list[Part]:
    note = [Span(card.note, "dim")] if card.note else []
    return [Heading(card.title), card.table, *note] if card.table.rows else []


def _described(side: ComparedConfiguration) -> str:
    bill = f"; cost {figures.cost(side.cost)}, billed {figures.cost(side.billed)}" if side.billed else ""
    return f"{side.name} ({side.runs.passed:,} of {count(side.runs.planned, 'run')} passed{bill})"


def level_text(change: Change, figure: float | Decimal | None) -> str:
    """One side's level."""
    if figure is None:
        return "n/a"
    if isinstance(figure, Decimal):
        return figures.money(figure)
    return figures.percent(figure, 1) if change.unit == "share" else figures.duration(figure)


def amount_text(change: Change, figure: float | None) -> str:
    """A change, or an end of its interval: points for a share, and a percentage otherwise."""
    if figure is None:
        return ""
    if change.unit == "share":
        return _signed(figure, 1) + " pt"
    if -1 < figure < -0.99:  # "-100%" would say that it is free
        return _signed(figure, math.ceil(-math.log10(1 + figure)) - 2 or 1) + "%"
    return _signed(figure, int(abs(figure) < 0.1)) + "%"


def _signed(figure: float, places: int) -> str:
    return f"{figure * 100:+,.{places}f}" if abs(figure) > 1e-12 else "0"


def interval_text(change: Change) -> str:
    if change.low is None:
        return ""
    return " to ".join(amount_text(change, end).removesuffix(" pt") for end in (change.low, change.high))


def _remark(change: Change) -> str:
    if change.cases_needed:
        return f"it would take about {float(f'{change.cases_needed:.3g}'):,.0f} cases to tell a change of this size"
    return change.reason


def remark_lines(pair: Comparison) -> list[str]:
    return [f"{change.label}: {text}." for change in pair.changes if (text := _remark(change))]


def change_table(pair: Comparison) -> Table:
    rows: list[list[str | Span]] = [
        [
            each.label,
            level_text(each, each.a),
            level_text(each, each.b),
            amount_text(each, each.change),
            interval_text(each),
            Span(each.verdict, TONES[each.verdict]),
        ]
        for each in pair.changes
    ]
    return Table(["Measure", "A", "B", "Change", "Interval", "Verdict"], rows, "lrrrrr", main=5)


def _passed(runs: RunCounts) -> str:
    return f"{runs.passed:,}/{runs.planned:,}" + (f" ({runs.unjudged:,} unjudged)" if runs.unjudged else "")


def _first_of(most: int, rows: int) -> str:
    return f"The first {most} of {rows:,}; --json has them all." if rows > most else ""


def fell_card(pair: Comparison, most: int) -> Card:
    def chance(p: float) -> str:
        return figures.percent(max(p, 1e-9), 1)

    found = pair.regression
    rows: list[list[str | Span]] = [
        [each.case, _passed(each.a), Span(_passed(each.b), "bad"), chance(each.p)] for each in found.fell[:most]
    ]
    note = (
        f"Had nothing changed, the chance of so many failures is {chance(found.p_broad)}, "
        f"and of such steep falls {chance(found.p_collapse)}. {_first_of(most, len(found.fell))}"
    )
    return Card(
        "Cases that fell", Table(["Case", "Passed in A", "Passed in B", "By chance"], rows, "lrrr"), note.strip()
    )


def flip_card(pair: Comparison, most: int) -> Card:
    """The cases that flipped, other than those that fell."""
    fell = {each.case for each in pair.regression.fell}
    flips = [flip for flip in pair.flips if flip.case not in fell]
    rows: list[list[str | Span]] = [
        [case, _passed(a), _passed(b), Span(direction, "good" if direction == "improved" else "bad")]
        for case, direction, a, b in flips[:most]
    ]
    ways = ", ".join(f"{cases:,} {way}" for way, cases in Counter(flip.direction for flip in flips).items())
    title = f"{'Other cases' if len(flips) < len(pair.flips) else 'Cases'} that flipped: {ways}"
    return Card(title, Table(["Case", "A", "B", "Flip"], rows, "lrrl"), _first_of(most, len(flips)))


def cause_card(pair: Comparison, most: int) -> Card:
    rows = [[f"{MARKS[each.outcome]} {each.cause}", f"{each.a:,}", f"{each.b:,}"] for each in pair.causes[:most]]
    return Card("Causes that moved", Table(["Cause", "Runs of A", "Runs of B"], rows, "lrr"))


def _overview_table(report: CompareReport) -> Table:
    def cell(pair: Comparison, measure: str) -> Span:
        change = next(each for each in pair.changes if each.measure == measure)
        told = change.verdict in (ChangeVerdict.BETTER, ChangeVerdict.WORSE)
        text = (amount_text(change, change.change) or "n/a") + (f" {change.verdict}" if told else "")
        return Span(text, TONES[change.verdict])

    rows: list[list[str | Span]] = [
        [
            pair.b.name,
            Span(pair_status(pair), TONES[pair_status(pair)]),
            f"{len(pair.regression.fell):,}",
            cell(pair, "pass_rate"),
            cell(pair, "cost_per_passed_run"),
        ]
        for pair in report.pairs
    ]
    return Table(["Candidate", "Verdict", "Cases fell", "Pass rate", "Cost per pass"], rows, "lrrrr")


def frontier_card(report: CompareReport) -> Card:
    sides = sorted(report.sides, key=lambda side: (side.cost_per_run is None, side.cost_per_run))
    columns: dict[str, Sequence[str | Span]] = {
        "Configuration": [Span(f"★ {side.name}", "strong") if side.on_frontier else side.name for side in sides],
        f"All {report.k:,} pass" if report.k > 1 else "Pass rate": [figures.percent(s.pass_hat_k, 1) for s in sides],
        "Interval": [" to ".join(map(figures.percent, side.pass_hat_k_range)) for side in sides],
        "Cost per run": [
            cost_per(side.cost, side.runs.planned) if side.cost_per_run is None else figures.money(side.cost_per_run)
            for side in sides
        ],
        "Cost per pass": [cost_per(side.cost, side.runs.passed) for side in sides],
    }
    if any(side.billed for side in sides):
        columns["Billed per pass"] = [cost_per(s.billed, s.runs.passed) if s.billed else "unknown" for s in sides]
    table = Table(list(columns), list(zip(*columns.values(), strict=True)), "l".ljust(len(columns), "r"))
    return Card("Cost against reliability", table, "★ on the frontier: no other is both as cheap and as reliable")


def limit_lines(report: CompareReport) -> list[str]:
    """What a reader must not conclude."""
    lines = list(dict.fromkeys([*(note for pair in report.pairs for note in pair.notes), *report.notes]))
    lines.append(
        f"Within noise does not mean equal: any change inside the interval is plausible. The changes' intervals "
        f"hold all at once with {figures.percent(report.level)} confidence, for cases like these."
    )
    if len(report.pairs) > 1:
        lines.append(f"Each is wider for there being {len(report.pairs):,} comparisons. One alone can tell more.")
    if len(report.sides) > 2:
        lines.append("The frontier goes by the measured figures, so neighbours on it may be within noise.")
        if unplaced := [side.name for side in report.sides if side.on_frontier is None]:
            lines.append(f"Not placed on it, as cost is unknown or on another basis: {some(unplaced)}.")
    return lines + basis_lines(side.cost for side in report.sides)
