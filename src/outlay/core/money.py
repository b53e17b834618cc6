"""Exact amounts, and what is not known about them."""

from collections.abc import Iterable
from dataclasses import dataclass
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal
from typing import Any, Literal

Basis = Literal["list", "billed", "reported"]
"""Where an amount came from: the price book, a bill, or another program's own figure."""

EXACT = Context(prec=MAX_PREC, Emax=MAX_EMAX, Emin=MIN_EMIN)
"""Adds and multiplies without rounding, whatever the caller's decimal context. Never divide in it."""

_RATIO = Context(prec=28, Emax=MAX_EMAX, Emin=MIN_EMIN)


def from_picodollars(amount: int) -> Decimal:
    return Decimal(amount).scaleb(-12, EXACT)


def share(amount: Decimal, parts: int | Decimal) -> Decimal:
    """`amount / parts` to 28 significant digits."""
    return _RATIO.divide(amount, parts)


def plain(amount: Decimal) -> str:
    """An amount as JSON and CSV carry it: every digit, no exponent, no trailing zeros."""
    return f"{amount.normalize(EXACT):f}"


def plain_or_none(amount: Decimal | None) -> str | None:
    return None if amount is None else plain(amount)


@dataclass(frozen=True, slots=True)
class Cost:
    """What is known to be spent, and how many parts are unknown. It has no total while any is."""

    known: Decimal = Decimal(0)
    unknown: int = 0
    currency: str = "USD"
    basis: Basis = "list"

    @property
    def total(self) -> Decimal | None:
        return None if self.unknown else self.known

    @staticmethod
    def sum(costs: Iterable["Cost"]) -> "Cost":
        """Add costs. Amounts in different currencies or on different bases are never added."""
        known, unknown, first, priced = Decimal(0), 0, None, None
        for cost in costs:
            first = first or cost
            unknown += cost.unknown
            if cost.known:
                priced = priced or cost
                if cost.currency != priced.currency or cost.basis != priced.basis:
                    raise ValueError(f"cannot add {cost.basis} {cost.currency} to {priced.basis} {priced.currency}")
                known = EXACT.add(known, cost.known)
        kind = priced or first or Cost()
        return Cost(known, unknown, kind.currency, kind.basis)

    def __add__(self, other: "Cost") -> "Cost":
        return Cost.sum((self, other))

    def to_json(self) -> dict[str, Any]:
        return {
            "known": plain(self.known),
            "total": plain_or_none(self.total),
            "unknown": self.unknown,
            "currency": self.currency,
            "basis": self.basis,
        }
