"""The records that `compare` returns."""

from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from enum import StrEnum
from typing import Any, Literal, NamedTuple

from outlay.core.json_form import fields_json
from outlay.core.money import Cost
from outlay.core.round import Outcome
from outlay.rounds.grid import RunCounts

Unit = Literal["share", "money", "seconds"]


class ChangeVerdict(StrEnum):
    """What a change from A to B amounts to."""

    BETTER = "better"
    WORSE = "worse"
    MIXED = "mixed"
    """Better on one measure and worse on another. No single measure is this."""
    WITHIN_NOISE = "within noise"
    UNKNOWN = "unknown"


@dataclass(frozen=True, slots=True)
class ComparedConfiguration:
    """One configuration of one round, over the cases that are compared. It is a point of the frontier's chart."""

    name: str
    """Unique in its report."""
    source: str
    configuration: str
    repeats: int
    runs: RunCounts
    pass_rate: float
    pass_hat_k: float
    """At the report's `k`."""
    pass_hat_k_range: tuple[float, float]
    """A 95% interval for this side alone."""
    cost: Cost
    billed: Cost | None
    """What gateways said that they charged, if any did."""
    cost_per_run: Decimal | None
    """The mean over the runs that were made. None while any cost is unknown."""
    cost_per_passed_run: Decimal | None
    started_at: datetime | None
    on_frontier: bool | None = None
    """Whether no other side is both as cheap and as reliable, and better at one. None if it cannot be placed."""

    def to_json(self) -> dict[str, Any]:
        return fields_json(self) | {
            "started_at": self.started_at and self.started_at.isoformat().replace("+00:00", "Z")
        }


@dataclass(frozen=True, slots=True)
class Change:
    """How one measure moved from A to B.

    For a share, `change`, `low` and `high` are differences (0.1 is ten points) and higher is better.
    For money and seconds they are relative (0.1 is 10% more) and lower is better. In both, 0 is no change.
    """

    measure: str
    """`pass_rate`, `pass_hat_k`, `precision`, `recall`, `seconds_per_run`, or `cost_` or `billed_per_passed_run`."""
    field: str
    """The output's field, for precision and recall."""
    label: str
    unit: Unit
    a: float | Decimal | None
    b: float | Decimal | None
    cases: int
    """The cases that it rests on."""
    verdict: ChangeVerdict
    change: float | None = None
    low: float | None = None
    high: float | None = None
    cases_needed: int | None = None
    """If within noise, the cases it would take to tell a change of this size four times in five."""
    reason: str = ""
    """Why it is unknown, or has no interval."""


class FlippedCase(NamedTuple):
    """A case that passed all its runs on one side only, or none of them on one side only."""

    case: str
    direction: Literal["improved", "regressed"]
    a: RunCounts
    b: RunCounts


class FallenCase(NamedTuple):
    case: str
    a: RunCounts
    b: RunCounts
    p: float
    """The chance of so large a fall in this one case, if nothing changed."""


class Regression(NamedTuple):
    """The exact test of whether any of these very cases got worse. It says nothing of other cases."""

    p_broad: float
    """The chance of so many failures in B, if nothing changed."""
    p_collapse: float
    """The chance that a few cases fall so far."""
    fell: tuple[FallenCase, ...]
    """Empty unless the fall is beyond noise. The surest first."""
    undecided: tuple[str, ...]
    """The cases that may have fallen, where the answer depends on B's runs with no verdict."""
    unconfirmed: tuple[str, ...]
    """The cases that went from always passing to always failing, but in too few runs to rule out chance."""
    repeats_needed: int
    """The runs on each side that would confirm one such case, if it were run alone."""


class CauseChange(NamedTuple):
    """A way of not passing, and how many runs of each side ended so."""

    outcome: Outcome
    cause: str
    a: int
    b: int


@dataclass(frozen=True, slots=True)
class Comparison:
    """A candidate, B, against its baseline, A."""

    a: ComparedConfiguration
    b: ComparedConfiguration
    verdict: ChangeVerdict
    """The verdict on quality and cost, for cases like these. Time has its own verdict, and no part in this one."""
    regression: Regression
    changes: tuple[Change, ...]
    flips: tuple[FlippedCase, ...]
    """Regressions first, and the largest first."""
    causes: tuple[CauseChange, ...]
    """The largest move first."""
    notes: tuple[str, ...]

    def to_json(self) -> dict[str, Any]:
        return {"a": self.a.name, "b": self.b.name} | fields_json(self, without=("a", "b"))


@dataclass(frozen=True, slots=True)
class CompareReport:
    """Each candidate against its baseline, and the figures of every configuration compared."""

    verdict: ChangeVerdict
    """The verdict over all the pairs."""
    cases: int
    changed_cases: tuple[str, ...]
    """Those left out because their goal states differ."""
    k: int
    """The k of pass^k: the fewer repeats of the two rounds."""
    level: float
    """The chance that all the report's intervals hold at once."""
    pairs: tuple[Comparison, ...]
    sides: tuple[ComparedConfiguration, ...]
    frontier: tuple[ComparedConfiguration, ...]
    """The sides on the frontier of cost per run against pass^k, cheapest first."""
    notes: tuple[str, ...]

    @property
    def regressed(self) -> bool:
        """Whether any candidate's quality or cost is worse, or any of its cases fell, beyond noise."""
        is_worse = self.verdict in (ChangeVerdict.WORSE, ChangeVerdict.MIXED)
        return is_worse or any(pair.regression.fell for pair in self.pairs)

    @property
    def exit_status(self) -> int:
        """For CI: 1 on a regression, 3 if a pair cannot show whether there is one, and otherwise 0."""
        is_unknown = any(pair.verdict is ChangeVerdict.UNKNOWN or pair.regression.undecided for pair in self.pairs)
        return 1 if self.regressed else 3 if is_unknown else 0

    def to_json(self) -> dict[str, Any]:
        frontier = [side.name for side in self.frontier]
        return {"verdict": self.verdict, "regressed": self.regressed} | fields_json(self) | {"frontier": frontier}
