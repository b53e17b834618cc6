"""Forecasts in dollars at list price. The model works in floats; what it says is rounded to a millionth."""

from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from outlay.core.money import plain
from outlay.estimate.samples import Sample
from outlay.stats.pooled import LEVEL, Pool, Range


@dataclass(frozen=True, slots=True)
class Dollars:
    centre: Decimal
    """A median for one spec, and a mean for a total."""
    low: Decimal
    high: Decimal
    samples: int
    """Those with a whole price. A sample with an unpriced request would pull the forecast down, so is left out."""

    @staticmethod
    def of(amounts: Range, samples: int) -> "Dollars":
        centre, low, high = (Decimal(f"{amount:.6f}") for amount in amounts)
        return Dollars(centre, low, high, samples)

    def to_json(self, centre: str) -> dict[str, Any]:
        bounds = {centre: plain(self.centre), "low": plain(self.low), "high": plain(self.high)}
        return bounds | {"level": LEVEL, "samples": self.samples, "currency": "USD", "basis": "list"}


def cost_pool(samples: Iterable[Sample]) -> Pool:
    pool = Pool()
    for sample in samples:
        dollars = 0.0
        for cycle in sample.cycles:
            if not cycle.stored_cost or cycle.stored_cost.unknown:
                break
            dollars += float(cycle.stored_cost.known)
        else:
            if dollars:
                pool.add(sample.kind, dollars)
    return pool
