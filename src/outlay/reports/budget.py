"""The next round's cost and time, and its chance of passing."""

from collections.abc import Callable
from typing import Any

from outlay.core.words import count, some
from outlay.reports import figures
from outlay.reports.document import Bullets, Document, Part, Span, Table
from outlay.rounds.budget import LEAST_CHANCE, Budget, Range, ReleaseOutlook


def document(budget: Budget) -> Document:
    shape = f"{count(budget.cases, 'case')} × {count(budget.repeats, 'repeat')}"
    if len(budget.configurations) > 1:
        shape += f" × {len(budget.configurations)} configurations"
    if lacking := budget.cases * budget.repeats * len(budget.configurations) - budget.runs:
        shape += f", less {lacking:,} not planned"
    rows = [_row("Cost", budget.cost, figures.money), _row("Waiting time", budget.seconds, figures.duration)]
    if budget.judge_cost:
        rows.insert(1, _row("Judge", budget.judge_cost, figures.money))
    basis = f" Cost is {figures.BASIS_LABELS[budget.basis]}." if budget.cost else ""
    books = f" Rates: {some(budget.price_books)}." if budget.cost and budget.price_books else ""
    return [
        Span(f"Next round: {count(budget.runs, 'run')} ({shape})", "strong"),
        Table(["", "Expected", "80% range"], rows, "lrr"),
        *(_release_parts(budget.release) if budget.release else ()),
        Bullets([f"From {count(budget.history_runs, 'earlier run')}.{basis}{books}", *budget.notes]),
    ]


def _release_parts(release: ReleaseOutlook) -> Document:
    expected = release.expected_cost
    cost = "" if expected is None else f", so a release is expected to cost {figures.money(expected)}"
    if release.chance < LEAST_CHANCE:
        cost = ", so running it again is not likely to give a release"
    parts: list[Part] = [Span(f"Chance of passing: {_chance(release.chance)}{cost}", "strong")]
    if len(release.by_configuration) > 1:
        rows = [[name, _chance(chance)] for name, chance in release.by_configuration.items()]
        parts.append(Table(["Configuration", "Chance"], rows, "lr"))
    return [*parts, Span(f"To pass: {release.policy}.", "dim")]


def _chance(chance: float) -> str:
    """An estimate, and so never 0% or 100%."""
    return ">99%" if chance > 0.99 else figures.percent(max(chance, 1e-9), int(chance < 0.1))


def _row(label: str, amounts: Range[Any] | None, spell: Callable[[Any], str]) -> list[str]:
    if amounts is None:
        return [label, "unknown", ""]
    spread = "too few runs" if amounts.low is None else f"{spell(amounts.low)} to {spell(amounts.high)}"
    return [label, spell(amounts.expected), spread]
