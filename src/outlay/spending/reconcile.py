"""Puts vendors' bills beside the ledger's list price, by the vendor's day and by model."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, date, datetime, tzinfo
from decimal import Decimal
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from outlay.core.dates import parse_zone, start_of
from outlay.core.json_form import fields_json
from outlay.core.money import EXACT, Cost, plain, plain_or_none
from outlay.core.words import count, some
from outlay.ledger.queries import Selection, Spend, Totals
from outlay.ledger.scan import Progress
from outlay.ledger.store import Ledger
from outlay.logs.agents import AGENTS
from outlay.pricing.book import PriceBook, load_prices
from outlay.spending.bills import DAY, BilledDay
from outlay.spending.combined_bill import Key, combined_bill
from outlay.spending.cursor import model_named
from outlay.spending.filters import Names, Paths, flattened, parse_filters
from outlay.spending.gaps import Gaps
from outlay.spending.settings import load_settings
from outlay.spending.sync import current_ledger

if TYPE_CHECKING:
    from outlay.spending.round_calls import RoundCall

_OWN_SELLERS = {"copilot": "github-copilot"}
"""Who bills an agent's requests, though its log names nobody."""


class Comparison(NamedTuple):
    """A part of a bill, beside the list price of what Outlay knows of that part."""

    billed: Cost
    list: Cost
    vendor: str = ""
    """Empty for a bill that names none, and for totals."""
    day: date | None = None
    model: str | None = None
    """A model, or another item of the bill. Empty for what the bill does not itemise."""
    models: tuple["Comparison", ...] = ()
    """A day's parts, where the bill has them."""

    @classmethod
    def sum(cls, parts: Iterable["Comparison"]) -> "Comparison":
        parts = [*parts]
        billed = Cost.sum([Cost(basis="billed"), *(part.billed for part in parts)])
        return cls(billed, Cost.sum(part.list for part in parts))

    @property
    def known_difference(self) -> Decimal:
        return EXACT.subtract(self.billed.known, self.list.known)

    @property
    def difference(self) -> Decimal | None:
        """Billed less list. None while a part of either is unknown."""
        return None if self.billed.unknown or self.list.unknown else self.known_difference

    def to_json(self) -> dict[str, Any]:
        return {
            **({"day": self.day.isoformat()} if self.day else {}),
            **({"vendor": self.vendor} if self.vendor else {}),
            **({} if self.model is None else {"model": self.model}),
            "billed": self.billed.to_json(),
            "list": self.list.to_json(),
            "difference": plain_or_none(self.difference),
            "known_difference": plain(self.known_difference),
            **({"models": [each.to_json() for each in self.models]} if self.models else {}),
        }


class Reconciliation(NamedTuple):
    totals: Comparison
    rows: tuple[Comparison, ...]
    """One for each vendor's day that the bills cover, oldest first."""
    models: tuple[Comparison, ...]
    """Over all the days, dearest first. Empty if no bill has models."""
    rounds: Cost | None
    """The part of the list price that is rounds' spend. None if no rounds were named."""
    timezone: str
    prices: str
    missing_pages: int
    explanations: tuple[str, ...]
    """What can make the two differ, in words."""
    caveats: tuple[str, ...]
    """What the bills or the list price lack."""

    def to_json(self) -> dict[str, Any]:
        return fields_json(self)

    def to_rows(self) -> Iterator[list[object]]:
        yield ["day", "vendor", "model", "billed_usd", "list_cost_usd", "known_list_cost_usd", "difference_usd"]
        for row in self.rows:
            for each in row.models or [row]:
                amounts = each.billed.total, each.list.total, each.list.known, each.difference
                # As numbers, since a spreadsheet's text must not begin with a minus sign.
                yield [str(row.day), row.vendor, each.model, *(_number(amount) for amount in amounts)]


def _number(amount: Decimal | None) -> Decimal | None:
    return None if amount is None else Decimal(plain(amount))


def reconcile(
    *paths: Paths,
    vendor: str | None = None,
    timezone: str | tzinfo | None = None,
    rounds: Paths = (),
    accounts: Paths | Iterable[Paths] = (),
    agent: Names = None,
    source: Names = None,
    progress: Progress | None = None,
) -> Reconciliation:
    """Compare bills with what the ledger holds for the same vendors and days. The bills are not stored.

    A bill is a saved reply of Anthropic's or OpenAI's cost API, or a CSV file of day and amount. `vendor` and
    `timezone`, UTC by default, describe CSV files. Each of `accounts` is the files of another account, whose bill is
    added. `rounds` adds those rounds' calls to the list price, and `agent` and `source` narrow the ledger.
    """
    book, zone = load_prices(), parse_zone(timezone or UTC)
    others = [accounts] if isinstance(accounts, str | os.PathLike) else accounts
    bill = combined_bill([flattened(*paths), *map(flattened, others)], zone, vendor, book)
    filters = parse_filters(None, None, None, agent, None, source=source)
    listed, calls = _ListPrices(bill.days, book), []
    if rounds := flattened(rounds):
        from outlay.spending.round_calls import not_logged, round_calls

        calls = round_calls(rounds)
    with current_ledger(book, progress) as ledger:
        since = min(start_of(each.day, each.zone) for each in bill.days.values())
        until = max(start_of(each.day + DAY, each.zone) for each in bill.days.values())
        selection = filters.selection(ledger)._replace(since=since, until=until)
        listed.add_ledger(Spend(ledger, selection, book))
        listed.add_rounds(not_logged(calls, ledger, selection, book) if calls else [])
        gaps = listed.gaps(ledger, selection)
    itemised = {each.vendor for each in bill.days.values() if any(each.lines)}
    rows = tuple(_compare(each, listed.costs[key], book, each.vendor in itemised) for key, each in bill.days.items())
    return Reconciliation(
        rows=rows,
        models=_by_model(rows),
        totals=Comparison.sum(rows),
        rounds=Cost.sum(listed.of_rounds) if rounds else None,
        timezone=" and ".join(sorted({str(each.zone or "local") for each in bill.days.values()})),
        prices=book.version,
        missing_pages=bill.missing_pages,
        explanations=tuple(_explanations(rows, bill.days, listed, bool(rounds))),
        caveats=(*bill.caveats, *listed.caveats(), *gaps),
    )


class _ListPrices:
    """What Outlay knows to have been spent with the bills' vendors, on the bills' days."""

    def __init__(self, bills: Mapping[Key, BilledDay], book: PriceBook) -> None:
        self._bills, self._book, self._seller_of = bills, book, cache(book.seller_of)
        self._zones, self._vendors = {bill.zone for bill in bills.values()}, {vendor for vendor, _ in bills}
        self._totals: list[Totals] = []
        self._stored_models: set[str] = set()
        self.costs: dict[Key, list[tuple[str, Cost]]] = {key: [] for key in bills}
        """Each with its model."""
        self.of_rounds: list[Cost] = []
        self.agents: set[str] = set()
        self.sources: set[str] = set()
        self.other_sellers: set[str] = set()

    def _add(self, seller: str, day: date, zone: tzinfo | None, model: str, cost: Cost) -> bool:
        """Whether it is on one of the bills. One that names no vendor takes every seller's requests."""
        key = "" if "" in self._vendors else seller, day
        if key[0] not in self._vendors:
            self.other_sellers.add(seller or "an unknown seller")
        if key not in self._bills or self._bills[key].zone != zone:
            return False
        self.costs[key].append((model, cost))
        return True

    def add_ledger(self, spend: Spend) -> None:
        for zone in self._zones:
            found = spend.by_day(zone, ["model", "provider", "agent", "source"])
            for day, (model, provider, agent, source), totals in found:
                seller = self._seller_of(model, provider or _OWN_SELLERS.get(agent, ""))
                if self._add(seller, day, zone, model, totals.cost):
                    self._totals.append(totals)
                    self._stored_models.add(model)
                    self.agents.add(agent)
                    self.sources.add(source)

    def add_rounds(self, calls: Iterable["RoundCall"]) -> None:
        for at, usage, model, _ in calls:
            cost = self._book.price(usage, at) if usage else Cost(unknown=1)
            seller = self._seller_of(model, usage.provider if usage else "")
            for zone in self._zones:
                for each in [seller] if seller or usage else self._vendors:  # any of them may have billed it
                    if self._add(each, at.astimezone(zone).date(), zone, model, cost):
                        self.of_rounds.append(cost)

    def gaps(self, ledger: Ledger, selection: Selection) -> list[str]:
        if not self._totals:
            return []
        spend = Spend(ledger, selection._replace(models=self._stored_models, agents=self.agents), self._book)
        return Gaps.of(ledger, spend, Totals.sum(self._totals)).caveats()

    def caveats(self) -> Iterator[str]:
        if unknown := Cost.sum(self.of_rounds).unknown:
            yield f"The list price lacks {count(unknown, 'call or run', 'calls or runs')} of the rounds."
        if not any(self.costs.values()):
            others = f", only to {some(sorted(self.other_sellers))}" * bool(self.other_sellers)
            yield f"Outlay has no request to {some(sorted(self._vendors)) or 'anyone'} on these days{others}."
        if "" in self._vendors:
            yield "The bill names no vendor, so it is beside the requests to all of them; --vendor narrows that."


def _compare(bill: BilledDay, listed: Sequence[tuple[str, Cost]], book: PriceBook, itemised: bool) -> Comparison:
    parts, at = [], start_of(bill.day, UTC)
    if any(bill.lines) or (itemised and not bill.lines):  # a day with no charge has no lines
        parts += [Comparison(cost, Cost(), model=_common_name(name, book, at)) for name, cost in bill.lines.items()]
        parts += [Comparison(Cost(basis="billed"), cost, model=_common_name(name, book, at)) for name, cost in listed]
    return Comparison(bill.total, Cost.sum(cost for _, cost in listed), bill.vendor, bill.day, models=_summed(parts))


def _common_name(name: str, book: PriceBook, at: datetime) -> str:
    """The price book's name, which a bill's `Claude Sonnet 4.5` and a log's `claude-sonnet-4-5-20250929` share."""
    claude = re.fullmatch(r"Claude ([A-Za-z]+) (\d(?:\.\d)?)(?: \(?[\d-]{8,10}\)?)?", name)
    spelled = model_named(f"claude-{claude[2]}-{claude[1]}") if claude else name
    tariff = book.tariff(spelled, at) if " " not in spelled else None
    return tariff.model if tariff else name


def _by_model(rows: Sequence[Comparison]) -> tuple[Comparison, ...]:
    if not any(model.model for row in rows for model in row.models):
        return ()
    spent = [row for row in rows if row.models or row.billed.known or row.list != Cost()]
    return _summed(each._replace(vendor=row.vendor) for row in spent for each in row.models or [row])


def _summed(parts: Iterable[Comparison]) -> tuple[Comparison, ...]:
    """By vendor and model, dearest first."""
    alike: dict[tuple[str, str], list[Comparison]] = {}
    for part in parts:
        alike.setdefault((part.vendor, part.model or ""), []).append(part)
    sums = [Comparison.sum(each)._replace(vendor=vendor, model=model) for (vendor, model), each in alike.items()]
    return tuple(sorted(sums, key=lambda part: (-max(part.billed.known, part.list.known), part.model or "")))


def _explanations(
    rows: Sequence[Comparison], bills: Mapping[Key, BilledDay], listed: _ListPrices, has_rounds: bool
) -> Iterator[str]:
    """Only for the ways in which some day or model differs."""
    differences = [each.known_difference for row in rows for each in row.models or [row]]
    agents = [AGENTS[name] for name in sorted(listed.agents) if name in AGENTS]
    if any(round(difference, 4) > 0 for difference in differences):
        machines = f"only {some(sorted(listed.sources))}" if listed.sources else "none of them"
        yield f"Higher: other machines, people and programs use the account. The ledger has {machines}."
        if not has_rounds:
            yield "Higher: rounds are paid for too; --rounds adds their calls."
        for agent in agents:
            if agent.unlogged:
                yield f"Higher: {agent.title} never logs {agent.unlogged}."
        if any(row.list.unknown for row in rows):
            yield "Higher: the list price is only a floor, since some requests have no price or no final count."
        if listed.other_sellers:
            yield f"Higher: requests to {some(sorted(listed.other_sellers))} are left out; a gateway may relay some."
    if any(round(difference, 4) < 0 for difference in differences):
        plans = load_settings().plans
        subscribed = [agent.title for agent in agents if agent.name in plans]
        named = f"you have a plan for {some(subscribed)}" if subscribed else "logs do not say which that is"
        yield f"Lower: work on a subscription or another account is not on this bill, and {named}."
        discount = Cost.sum(Cost(bill.discount) for bill in bills.values()).known
        yield (
            f"Lower: the bill is ${discount:,.2f} below the vendor's own list amount."
            if round(discount, 2) > 0
            else "Lower: discounts, credits and free tokens are not in the list price."
        )
