"""The rates in force for a model, for people to read."""

from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

from outlay.core.dates import parse_span
from outlay.core.errors import OutlayError, quoted
from outlay.core.json_form import fields_json, json_of
from outlay.pricing.book import load_prices, own_rates_path
from outlay.pricing.rates import TIERS, UNITS, to_quoted


@dataclass(frozen=True, slots=True)
class QuotedRates:
    tier: str
    above: int
    """They apply to the whole of a request whose prompt has more tokens than this."""
    rates: dict[str, Decimal | None]
    """Dollars for a million tokens, or for a thousand searches."""
    source: str
    assumed: str

    def to_json(self) -> dict[str, Any]:
        notes = {"source": self.source, "assumed": self.assumed or None}
        return {"tier": self.tier, "above": self.above, **json_of(self.rates), **notes}


@dataclass(frozen=True, slots=True)
class Quote:
    model: str | None
    """The book's name for the model. None if none was asked for."""
    at: datetime
    rates: tuple[QuotedRates, ...]
    price_book: str
    own_rates_path: str

    def to_json(self) -> dict[str, Any]:
        head = {"model": self.model, "at": self.at.isoformat(timespec="seconds"), "currency": "USD"}
        return head | fields_json(self, without=head)


def prices(model: str | None = None, *, on: str | date | None = None, provider: str = "") -> Quote:
    """Every tier's rates for `model` at the start of a UTC day, or now. With no model, only the book is described."""
    book, at = load_prices(), datetime.now(UTC) if on is None else parse_span(on, UTC)[0]
    tariffs = {tier: each for tier in TIERS if model and (each := book.tariff(model, at, tier=tier, provider=provider))}
    if model and not tariffs:
        remedy = (
            f"give its exact name, add its rates or an alias to {own_rates_path()}, or run `outlay prices --update`"
        )
        raise OutlayError(f"{quoted(model)} is unpriced", remedy)
    rates = tuple(
        QuotedRates(
            tier,
            above,
            {unit: None if rate is None else to_quoted(unit, rate) for unit, rate in zip(UNITS, bracket, strict=True)},
            tariff.source,
            tariff.assumed,
        )
        for tier, tariff in tariffs.items()
        for above, bracket in zip((0, *tariff.thresholds), tariff.brackets, strict=True)
    )
    return Quote(next((each.model for each in tariffs.values()), None), at, rates, book.version, own_rates_path())
