"""The phrases that the reports of a round, a comparison and a trace share."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from outlay.core.money import Cost, share
from outlay.core.round import Attempt, FieldScore
from outlay.reports import figures


def cost_per(cost: Cost, runs: int) -> str:
    """The cost of one of so many runs, or its floor while part of it is unknown."""
    return figures.cost(replace(cost, known=share(cost.known, runs))) if runs else "no pass"


def cost_fact(cost: Cost) -> str:
    """A cost for a list of facts, where it has no label."""
    return figures.cost(cost) if cost.known or not cost.unknown else "cost unknown"


def basis_lines(costs: Iterable[Cost], more: str = "") -> list[str]:
    """`Cost is list price, not a bill.` and `more`, if any of these costs is known."""
    bases = sorted({cost.basis for cost in costs if cost.known})
    return [f"Cost is {', or '.join(figures.BASIS_LABELS[basis] for basis in bases)}.{more}"] if bases else []


def wrong_items(scores: Iterable[FieldScore]) -> Iterator[tuple[str, tuple[str, ...]]]:
    """What is wrong in each failed field, as a line's start and the items that end it: `flags lacks `, `("x",)`."""
    for score in scores:
        if score.passed is False:
            name = "output" if score.field == "$" else score.field
            ways = {" lacks ": score.missing, " adds ": score.unexpected, ": ": (score.detail,) if score.detail else ()}
            yield from ((name + way, items) for way, items in ways.items() if items)


def blocked_calls(attempt: Attempt) -> list[str]:
    return [f"{block.tool} was blocked by {block.rule}: {block.reason}" for block in attempt.blocks]


def error_line(error: str) -> str:
    """The line that says most: the last of a Python traceback, and the first of any other text."""
    return error.strip().split("\n")[-1 if "Traceback (most recent call last)" in error else 0].strip()


def error_end(error: str, most: int) -> str:
    """The last characters, since a traceback ends with its cause."""
    error = error.strip()
    return error if len(error) <= most else "…" + error[-most:]


def cut(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"
