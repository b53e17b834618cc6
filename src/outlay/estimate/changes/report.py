"""The answer of `changes`: each change with its state and spend, and the cost per merged change."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from outlay.core.dates import format_instant
from outlay.core.money import Cost, plain_or_none, share

State = Literal["merged", "abandoned", "open", "unknown"]
STATES: tuple[State, ...] = ("merged", "abandoned", "open", "unknown")


class Change(NamedTuple):
    """A branch up to its merge, or a commit made straight on the default branch."""

    branch: str
    """Empty for work on a detached HEAD, or whose branch nothing shows."""
    state: State
    reason: str
    """If merged, how: `merge`, `fast-forward`, `rebase`, `squash`, `similar`, `pull request` or `commit`."""
    requests: int
    cost: Cost
    unpriced: int
    """Requests that have no price. The rest of `cost.unknown` are those whose output is a lower bound."""
    work: int
    """Output plus cache-write tokens."""
    sessions: tuple[str, ...]
    agents: tuple[str, ...]
    started_at: datetime
    ended_at: datetime
    """The first and last requests."""
    merged_at: datetime | None = None
    commit: str = ""
    """The one that brought it into the default branch."""
    title: str = ""
    """That commit's subject."""
    pull_request: int | None = None
    other_branches: tuple[str, ...] = ()
    """Those that were merged as part of this one. Their spend is included."""

    @property
    def is_commit(self) -> bool:
        return self.reason == "commit"

    def to_json(self) -> dict[str, Any]:
        row = {
            "work_metric" if name == "work" else name: format_instant(value) if isinstance(value, datetime) else value
            for name, value in self._asdict().items()
        }
        lists = {name: list(row[name]) for name in ("sessions", "agents", "other_branches")}
        return row | {"cost": self.cost.to_json(), **lists}


@dataclass(frozen=True, slots=True)
class Changes:
    project: str
    default_branch: str
    changes: tuple[Change, ...]
    """Those with the latest work come first."""
    caveats: tuple[str, ...] = ()

    def in_state(self, *states: State) -> list[Change]:
        return [change for change in self.changes if change.state in states]

    def cost(self, *states: State) -> Cost:
        return Cost.sum(change.cost for change in self.in_state(*states))

    @property
    def per_merged_change(self) -> Cost | None:
        """The spend on merged and abandoned work, over the merged changes. None if there are none."""
        merged, spent = len(self.in_state("merged")), self.cost("merged", "abandoned")
        return Cost(share(spent.known, merged), spent.unknown) if merged else None

    @property
    def cost_per_merged_change(self) -> Decimal | None:
        """None also if that is only a floor."""
        return self.per_merged_change.total if self.per_merged_change else None

    def to_json(self) -> dict[str, Any]:
        each = self.per_merged_change
        return {
            "project": self.project,
            "default_branch": self.default_branch,
            "cost_per_merged_change": plain_or_none(self.cost_per_merged_change),
            "known_cost_per_merged_change": plain_or_none(each.known if each else None),
            "states": {
                state: {"changes": len(self.in_state(state)), "cost": self.cost(state).to_json()} for state in STATES
            },
            "changes": [change.to_json() for change in self.changes],
            "caveats": list(self.caveats),
        }

    def to_rows(self) -> Iterator[Sequence[object]]:
        names = "branch", "state", "reason", "pull_request", "commit", "started_at", "ended_at", "merged_at", "requests"
        yield *names, "sessions", "work_metric", "list_cost_usd", "known_list_cost_usd"
        for change in self.changes:
            row = change.to_json()
            amounts = row["cost"]["total"], row["cost"]["known"]
            yield *map(row.get, names), len(change.sessions), change.work, *amounts
