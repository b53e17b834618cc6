"""The records that `why` returns. Amounts are US dollars at list price."""

from collections.abc import Iterator, Mapping
from datetime import date, datetime
from decimal import Decimal
from typing import Any, NamedTuple

from outlay.core.dates import format_instant
from outlay.core.json_form import fields_json
from outlay.core.money import Cost, plain
from outlay.spending.sessions import Session


class Cause(NamedTuple):
    cause: str
    """Such as `start`, `tool:Read` or `cache_miss`."""
    cost: Decimal
    tokens: int
    """What it put into priced prompts, counted once. For a cache miss, the tokens that were paid for again."""
    share: float
    """Of the known cost."""
    floor: bool
    """The true cost may be more, since some requests are unpriced or their counts are lower bounds."""

    def to_json(self) -> dict[str, Any]:
        return fields_json(self, without=["share"])


class UnpricedCause(NamedTuple):
    """A cause of the requests that have no price."""

    cause: str
    tokens: int
    """What it put into their prompts, counted once."""
    carried: int
    """The same, counted for every request that carried it. These add up to the requests' tokens."""


class SessionCauses(NamedTuple):
    session: Session
    cost: Cost
    causes: tuple[Cause, ...]

    def to_json(self) -> dict[str, Any]:
        return {"session": self.session.id, **self.session.to_json(), **fields_json(self, without=["session"])}


class Step(NamedTuple):
    """A tool's result or a prompt, with its cost until it left the context. In a saving, also a cache miss."""

    tool: str
    """Empty for a prompt or a cache miss."""
    target: str
    """The file, command or query, or how the prompt began."""
    session: Session
    at: datetime
    tokens: int
    requests: int
    """How many carried it."""
    cost: Decimal | None
    """None where no step has a price. They are then ranked by `tokens` times `requests`."""
    idle_seconds: float = 0
    """For a cache miss, the time since the request before."""

    def to_json(self) -> dict[str, Any]:
        return fields_json(self) | {"session": self.session.id, "at": format_instant(self.at)}


class Subagent(NamedTuple):
    name: str
    requests: int
    cost: Decimal


class ContextGrowth(NamedTuple):
    points: tuple[tuple[datetime, int], ...]
    """For each of a session's own requests, the tokens in its prompt."""
    compactions: int

    def to_json(self) -> dict[str, Any]:
        points = [{"at": format_instant(at), "tokens": tokens} for at, tokens in self.points]
        return {"requests": points, "compactions": self.compactions}


class Saving(NamedTuple):
    kind: str
    """For cache misses `idle`, `model_change` or `unexplained`; `large_results`, `repeated_results`; or `start`."""
    cost: Decimal
    """What it cost, and so the most that avoiding it would have saved. For `start`, of each 1,000 tokens."""
    times: int
    dearest: Step | None
    median_tokens: int | None = None
    """For `start`, what a conversation began with."""


class Why(NamedTuple):
    cost: Cost
    """The total that `usage` gives. `causes` add up to its known part."""
    requests: int
    causes: tuple[Cause, ...]
    servers: tuple[Cause, ...]
    """Each MCP server's tools, added up. They are in `causes` one by one."""
    unpriced: tuple[UnpricedCause, ...]
    cache_misses: Mapping[str, Decimal]
    """The cost of misses of 1,024 tokens or more, by likely reason."""
    sessions: tuple[SessionCauses, ...]
    """The dearest."""
    session_count: int
    steps: tuple[Step, ...]
    """The dearest."""
    context: ContextGrowth | None
    subagents: tuple[Subagent, ...]
    """These two are given where the selection is of one session."""
    savings: tuple[Saving, ...]
    since: date | None
    until: date | None
    timezone: str
    filters: Mapping[str, tuple[str, ...]]
    prices: str
    caveats: tuple[str, ...]

    def to_json(self) -> dict[str, Any]:
        servers = [{"server": each.cause, "cost": plain(each.cost), "tokens": each.tokens} for each in self.servers]
        period = {"since": self.since and self.since.isoformat(), "until": self.until and self.until.isoformat()}
        return fields_json(self) | {"servers": servers} | period

    def to_rows(self) -> Iterator[list[object]]:
        yield ["cause", "tokens", "known_list_cost_usd"]
        for cause in self.causes:
            yield [cause.cause, cause.tokens, plain(cause.cost)]
