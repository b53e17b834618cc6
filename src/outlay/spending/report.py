"""The records that `usage` returns."""

from collections.abc import Iterator, Mapping
from datetime import date
from decimal import Decimal
from typing import TYPE_CHECKING, Any, NamedTuple

from outlay.core.money import EXACT, Cost, from_picodollars, plain, plain_or_none
from outlay.core.tokens import Tokens
from outlay.ledger.queries import Totals

if TYPE_CHECKING:
    from outlay.spending.breakdown import Breakdown
    from outlay.spending.budgets import Spending
    from outlay.spending.sessions import Session


class Row(NamedTuple):
    keys: Mapping[str, str]
    """A value for each `by` key; empty where the logs do not say."""
    requests: int
    tokens: Tokens
    cost: Cost
    """At list price. Its unknown parts are the `unpriced` requests and the `incomplete` ones."""
    cache_saved: Decimal
    """How much more the priced requests would have cost with no cache. Negative if writes never paid off."""
    share: float
    """Of the report's known cost."""
    incomplete: int
    """Requests whose output is only a lower bound."""
    derived: int
    """Rows taken from a session's own total. They are in the tokens and the cost, but are not requests."""
    unpriced: int = 0
    session: "Session | None" = None
    """What the row's session was, if it is of one."""
    previous: Cost | None = None
    """The cost of the same names in the period before, where there are other keys and the report covers that period."""
    billed: Cost | None = None
    """What Cursor charged beyond its plan, if any request has such a figure. The other requests are unknown parts."""

    @classmethod
    def of(
        cls,
        keys: Mapping[str, str],
        totals: Totals,
        whole: Totals,
        charged: Totals | None,
        session: "Session | None" = None,
        previous: Cost | None = None,
    ) -> "Row":
        billed = None
        if charged and charged.requests:
            unknown = totals.requests + totals.derived - charged.requests
            billed = Cost(from_picodollars(charged.cost_picodollars), unknown, basis="billed")
        return cls(
            keys,
            totals.requests,
            Tokens(totals.input, totals.cache_read, totals.cache_write_5m, totals.cache_write_1h, totals.output),
            totals.cost,
            from_picodollars(totals.saved_picodollars),
            totals.cost_picodollars / (whole.cost_picodollars or 1),
            totals.incomplete,
            totals.derived,
            totals.unpriced,
            session,
            previous,
            billed,
        )

    @property
    def change(self) -> Decimal | None:
        """Of the known cost, from the period before. None if nothing is known of either's."""
        if self.previous is None or any(each.unknown and not each.known for each in (self.cost, self.previous)):
            return None
        return EXACT.subtract(self.cost.known, self.previous.known)

    @property
    def has_stopped(self) -> bool:
        """It has no spend, and is there only for its change from the period before."""
        return self.previous is not None and not (self.requests or self.derived or self.incomplete)

    def to_json(self) -> dict[str, Any]:
        about = self.session.to_json() if self.session else {}
        compared = {"previous": self.previous.to_json(), "change": plain_or_none(self.change)} if self.previous else {}
        return {
            **self.keys,
            **{key: value for key, value in about.items() if key not in self.keys},
            "requests": self.requests,
            "tokens": self.tokens.to_json(),
            "cost": self.cost.to_json(),
            **({"billed": self.billed.to_json()} if self.billed else {}),
            "cache_saved": plain(self.cache_saved),
            "incomplete": self.incomplete,
            "derived": self.derived,
            **compared,
        }


class Usage(NamedTuple):
    by: tuple[str, ...]
    rows: tuple[Row, ...]
    """Oldest period first, then dearest first."""
    totals: Row
    since: date | None
    until: date | None
    """Each is a day, which is included, or a `datetime` where a time was given."""
    timezone: str
    prices: str
    """The price book's version."""
    unpriced_models: tuple[str, ...]
    unreadable_lines: int
    unreadable_files: int
    """These two are of all the logs: there is no telling which day or project they belong to."""
    caveats: tuple[str, ...]
    """What the totals lack or assume, in words."""
    looked_in: tuple[str, ...] = ()
    """Where logs were sought, if the ledger is empty."""
    breakdown: "Breakdown | None" = None
    """What the page is made from, if `timelines` asked for it."""
    filters: Mapping[str, tuple[str, ...]] = {}
    """The names that the report was narrowed to, by key."""
    subtotals: tuple[Row, ...] = ()
    """With several keys, a row for each value of the first, each pair of the first two, and so on."""
    omitted: Row | None = None
    """What the rows that are left out add up to. It is in the totals and subtotals."""
    omitted_rows: int = 0
    overview: bool = False
    """It has only the latest days, to fit one screen."""
    partial_period: str = ""
    """A period with a `change` that the report covers only part of, as it does one that is not over."""
    spending: "Spending | None" = None
    """All spend against the user's plans and budgets, whatever the filters. None if there are none."""

    def to_json(self) -> dict[str, Any]:
        stopped = [row.to_json() for row in self.rows if row.has_stopped]
        return {
            "by": list(self.by),
            "since": self.since and self.since.isoformat(),
            "until": self.until and self.until.isoformat(),
            "timezone": self.timezone,
            "prices": self.prices,
            "rows": [row.to_json() for row in self.rows if not row.has_stopped],
            "totals": self.totals.to_json(),
            "unpriced_models": list(self.unpriced_models),
            "unreadable_lines": self.unreadable_lines,
            "unreadable_files": self.unreadable_files,
            "caveats": list(self.caveats),
            **({"filters": {key: list(names) for key, names in self.filters.items()}} if self.filters else {}),
            **({"stopped": stopped} if stopped else {}),
            **({"subtotals": [row.to_json() for row in self.subtotals]} if self.subtotals else {}),
            **({"omitted": {"rows": self.omitted_rows, **self.omitted.to_json()}} if self.omitted else {}),
            **(self.spending.to_json() if self.spending else {}),
        }

    def to_rows(self) -> Iterator[list[object]]:
        costs = ["list_cost_usd", "known_list_cost_usd", "unpriced", "incomplete"]
        yield [*self.by, "requests", *Tokens().to_json(), *costs, *["known_billed_usd"] * bool(self.totals.billed)]
        for row in (row for row in self.rows if not row.has_stopped):
            cost = [plain_or_none(row.cost.total), plain(row.cost.known), row.unpriced]
            billed = [row.billed and plain(row.billed.known)] * bool(self.totals.billed)
            yield [*row.keys.values(), row.requests, *row.tokens.to_json().values(), *cost, row.incomplete, *billed]
