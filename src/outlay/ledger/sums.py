"""Prices requests, and keeps their sums by quarter hour, so that no report has to walk the requests."""

from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from outlay.ledger.rows import COUNT_COLUMNS, NOT_EMPTY, listed
from outlay.ledger.store import QUARTER_HOUR_MS, Ledger
from outlay.logs.findings import REQUEST
from outlay.pricing.book import PriceBook
from outlay.pricing.rates import Rates, Tariff

UNSPLIT = "the log does not say how long cache writes last, so they are priced as five-minute ones"
_PROMPT = "input + cache_read + cache_write_5m + cache_write_1h"
_MILLION = 10**6
_IN_QUARTER = f"""FROM requests
    WHERE strand = ?1 AND at_ms >= ?2 * {QUARTER_HOUR_MS} AND at_ms < (?2 + 1) * {QUARTER_HOUR_MS} AND {NOT_EMPTY}"""
_NEXT_QUARTER = f"""(SELECT min(at_ms) / {QUARTER_HOUR_MS} FROM requests
    WHERE strand = {{}} AND at_ms >= {{}} * {QUARTER_HOUR_MS})"""
# A query for each quarter hour reads the rows in the order that they are stored. GROUP BY would sort them first.
_QUARTER_SUMS = f"""
    SELECT {_NEXT_QUARTER.format("?1", "(?2 + 1)")}, count(*), sum(incomplete), max({_PROMPT}),
           sum(input), sum(cache_read), sum(cache_write_5m), sum(cache_write_1h), sum(output), sum(searches)
    {_IN_QUARTER}"""


class Pricer:
    """The price book, remembered by quarter hour."""

    def __init__(self, book: PriceBook) -> None:
        self._book = book
        self.tariff = lru_cache(4096)(self._tariff)

    def _tariff(self, model: str, provider: str, tier: str, region: str, quarter: int) -> Tariff | None:
        at = datetime.fromtimestamp(quarter * QUARTER_HOUR_MS // 1000, UTC)
        return self._book.tariff(model, at, tier=tier, provider=provider, region=region)


def picodollars(tariff: Tariff | None, kind: int, counts: Sequence[int]) -> int | None:
    """The list price of one row; None if it is unpriced."""
    if tariff is None:
        return None if any(counts) else 0
    return _rates(tariff, kind, sum(counts[:4])).picodollars(*counts)


def _rates(tariff: Tariff, kind: int, prompt_tokens: int) -> Rates:
    """A derived row adds up several calls, so its size says nothing about a long context."""
    return tariff.rates(prompt_tokens if kind == REQUEST else 0)


def refresh_sums(ledger: Ledger, pricer: Pricer, strands: Collection[int] | None) -> None:
    """Add up these strands again, or all of them."""
    chosen = "" if strands is None else f"WHERE strand IN {listed(strands)}"
    ledger.execute(f"DELETE FROM sums {chosen}")
    ledger.executemany(f"INSERT INTO sums VALUES (?{', ?' * 15})", _sums(ledger, pricer, strands))


def _sums(ledger: Ledger, pricer: Pricer, strands: Collection[int] | None) -> Iterator[tuple[Any, ...]]:
    chosen = "" if strands is None else f"WHERE id IN {listed(strands)}"
    first_quarter = _NEXT_QUARTER.format("strands.id", 0)
    query = f"SELECT id, {first_quarter}, kind, unsplit, model, provider, tier, region FROM strands {chosen}"
    for strand, first, kind, unsplit, *offer in ledger.execute(query):
        for quarter, rows, incomplete, largest, *counts in _quarters(ledger, strand, first):
            tariff = pricer.tariff(*offer, quarter)
            if tariff is None:
                cost, saved, unpriced = 0, 0, rows
            elif _rates(tariff, kind, largest) is tariff.brackets[0] and (whole := _price(tariff.brackets[0], counts)):
                cost, saved, unpriced = *whole, 0
            else:  # some had a long context, or used what has no rate
                singly = ledger.execute(f"SELECT {COUNT_COLUMNS} {_IN_QUARTER}", (strand, quarter))
                prices = [price for row in singly if (price := _price(_rates(tariff, kind, sum(row[:4])), row))]
                cost, saved = sum(price[0] for price in prices), sum(price[1] for price in prices)
                unpriced = rows - len(prices)
            numbers = (rows, 0) if kind == REQUEST else (0, rows)
            amounts = *divmod(cost, _MILLION), *divmod(saved, _MILLION)
            assumed = _assumed(tariff, bool(unsplit and counts[2]))
            yield quarter, strand, *numbers, incomplete, unpriced, *counts[:5], *amounts, assumed


def _quarters(ledger: Ledger, strand: int, quarter: int | None) -> Iterator[tuple[int, ...]]:
    while quarter is not None:
        following, *sums = ledger.execute(_QUARTER_SUMS, (strand, quarter)).fetchone()
        if sums[0]:
            yield quarter, *sums
        quarter = following


def _price(rates: Rates, counts: Sequence[int]) -> tuple[int, int] | None:
    """The price, and how much less it is than it would be with no cache."""
    cost = rates.picodollars(*counts)
    uncached = rates.picodollars(sum(counts[:4]), 0, 0, 0, *counts[4:])
    return None if cost is None or uncached is None else (cost, uncached - cost)


def _assumed(tariff: Tariff | None, has_unsplit_writes: bool) -> str:
    if tariff is None:
        return ""
    rates = tariff.brackets[0]
    matters = has_unsplit_writes and rates.cache_write_1h not in (None, rates.cache_write)
    return tariff.assumed or (UNSPLIT if matters else "")
