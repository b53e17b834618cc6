"""Spend at list price against the user's budgets and the prices of their plans."""

from datetime import UTC, datetime, timedelta, tzinfo
from decimal import Decimal
from typing import Any, NamedTuple

from outlay.core.dates import day_of, next_month, start_of
from outlay.core.json_form import fields_json
from outlay.core.money import EXACT, Cost, share
from outlay.ledger.queries import Selection, Spend, Totals
from outlay.ledger.store import Ledger
from outlay.pricing.book import PriceBook
from outlay.spending.settings import Settings

_LEAST_TO_PROJECT = 0.1
"""The share of a period that must have passed. Before that, one session would set the pace."""


class BudgetUse(NamedTuple):
    period: str
    """`daily` or `monthly`."""
    budget: Decimal
    spent: Cost
    """So far today or this month, by every agent and source in the ledger."""
    projected: Decimal | None
    """The known spend at the period's end, at its pace so far. None early in the period."""

    @property
    def is_over(self) -> bool:
        return self.spent.known > self.budget

    def to_json(self) -> dict[str, Any]:
        return fields_json(self) | {"over": self.is_over}


class PlanUse(NamedTuple):
    agent: str
    price: Decimal
    """For a month."""
    list_value: Cost
    """Of the agent's requests on this machine, so far this calendar month."""

    @property
    def multiple(self) -> Decimal:
        return share(self.list_value.known, self.price)

    def to_json(self) -> dict[str, Any]:
        return fields_json(self)


class Spending(NamedTuple):
    budgets: tuple[BudgetUse, ...] = ()
    plans: tuple[PlanUse, ...] = ()

    def to_json(self) -> dict[str, Any]:
        return fields_json(self)


def against_settings(settings: Settings, ledger: Ledger, book: PriceBook, zone: tzinfo | None) -> Spending:
    now = datetime.now(UTC)
    today = day_of(now.timestamp(), zone)
    month = start_of(today.replace(day=1), zone), start_of(next_month(today), zone)
    spans = {"daily": (start_of(today, zone), start_of(today + timedelta(days=1), zone)), "monthly": month}

    def spent(selection: Selection) -> Cost:
        return Totals.sum(totals for _, totals in Spend(ledger, selection, book).by(())).cost

    budgets = []
    for period, budget in settings.budgets.items():
        start, end = spans[period]
        so_far, projected = spent(Selection(start, end)), None
        passed, whole = (now - start).total_seconds(), (end - start).total_seconds()
        if passed >= whole * _LEAST_TO_PROJECT:
            projected = share(EXACT.multiply(so_far.known, int(whole)), int(passed))
        budgets.append(BudgetUse(period, budget, so_far, projected))
    plans = [
        PlanUse(agent, price, spent(Selection(*month, agents=[agent], sources=[""])))
        for agent, price in settings.plans.items()
    ]
    return Spending(tuple(budgets), tuple(plans))
