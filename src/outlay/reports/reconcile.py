"""A bill beside the list price, by day and by model."""

from collections.abc import Callable, Sequence

from outlay.core.words import count, some
from outlay.reports.document import Bullets, Document, Heading, Part, Span, Table
from outlay.reports.figures import cost, money, percent
from outlay.spending.reconcile import Comparison, Reconciliation


def document(report: Reconciliation) -> Document:
    parts: list[Part] = [Span(_headline(report), "strong")]
    if report.caveats:
        parts.append(Bullets(report.caveats, "warn"))
    parts.append(_table("Day", lambda row: str(row.day), report.rows, report.totals))
    if report.models:
        parts.append(_table("Model or item", lambda row: row.model or "(not itemised)", report.models, report.totals))
    if report.explanations:
        parts += [Heading("Why the bill can be higher or lower"), Bullets(report.explanations)]
    rounds = f"Rounds are {cost(report.rounds)} of the list price. " if report.rounds else ""
    span = f"The bill runs from {report.rows[0].day} to {report.rows[-1].day}. "
    return [*parts, Span(f"{span}{rounds}Time zone: {report.timezone}. Prices: {report.prices}.", "dim")]


def _headline(report: Reconciliation) -> str:
    totals, vendors = report.totals, sorted({row.vendor for row in report.rows} - {""})
    days = count(len({row.day for row in report.rows}), "day")
    billed = f"Billed {cost(totals.billed)}{f' by {some(vendors)}' if vendors else ''} for {days}"
    return f"{billed}, against {cost(totals.list)} at list price."


def _table(title: str, name_of: Callable[[Comparison], str], rows: Sequence[Comparison], totals: Comparison) -> Table:
    several = len({row.vendor for row in rows}) > 1
    cells = [[name_of(row), *[row.vendor] * several, *_figures(row)] for row in rows]
    header = [title, *["Vendor"] * several, "Billed", "List price", "Difference", "Of list"]
    return Table(header, cells, "l" * (1 + several) + "rrrr", ["Total", *[""] * several, *_figures(totals)])


def _figures(row: Comparison) -> list[str]:
    """A list price that is a floor makes the difference a ceiling."""
    amount, billed, listed = row.known_difference, row.billed, row.list
    if (billed.unknown and listed.unknown) or any(each.unknown and not each.known for each in (billed, listed)):
        return [cost(billed), cost(listed), "unknown", ""]
    amount, sign = round(amount, 4), "+" if round(amount, 4) > 0 else ""
    bound = "≤" if listed.unknown else "≥" if billed.unknown else ""
    share = percent(abs(float(amount) / float(listed.known))) if amount and listed.known and not bound else ""
    signed_share = share if not share or share.startswith("<") else (sign or "-") + share
    return [cost(billed), cost(listed), bound + sign + money(amount), signed_share]
