"""What `summarize` returns."""

from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, Literal

from outlay.core.money import EXACT, Basis, Cost, share


@dataclass(frozen=True, slots=True)
class ConfigurationSummary:
    """One configuration's attempts at the planned tasks. A figure that is None is unknown or does not apply."""

    configuration: str
    currency: str | None
    status: Literal["complete", "incomplete", "missing"]
    """Whether every, some or no planned task has an attempt. It says nothing of success or of the bills."""
    planned_tasks: int
    observed_tasks: int
    not_attempted: tuple[str, ...]
    attempts: int
    unique_accepted_tasks: int
    first_attempt_successful_tasks: int
    cost: Cost
    """The cost of all attempts. Its `unknown` counts attempts."""
    cost_per_accepted_task: Decimal | None
    failed_attempts: int
    failed_cost: Cost
    """The cost of the attempts that were not accepted."""
    input_uncached_tokens: int | None
    input_cached_tokens: int | None
    output_tokens: int | None
    cumulative_attempt_duration_seconds: Decimal | None
    """Summed over attempts, so not the time that anyone waited for parallel ones."""
    human_review_minutes: Decimal
    human_fix_minutes: Decimal
    repeat: int | None = None
    """Set for a round with several repeats, each of which has a summary of its own."""
    interval: tuple[Decimal, Decimal] | None = None
    """In `Summary.overall`, the 95% interval of `cost_per_accepted_task` on tasks like these."""
    judge_cost: Cost | None = None
    """What grading cost, where a round used a judge. It is in no other figure."""
    cut_off_tasks: int = 0
    """The tasks of a round whose every attempt was cut off from outside, so that they have no verdict yet."""

    @property
    def label(self) -> str:
        return self.configuration if self.repeat is None else f"{self.configuration}, repeat {self.repeat}"

    @property
    def total_cost(self) -> Decimal | None:
        return self.cost.total if self.attempts else None

    @property
    def accepted_cost(self) -> Cost:
        """The cost of the accepted attempts alone, which is not what an accepted task cost."""
        known = EXACT.subtract(self.cost.known, self.failed_cost.known)
        return replace(self.cost, known=known, unknown=self.cost.unknown - self.failed_cost.unknown)

    @property
    def success_rate(self) -> float:
        """The share of planned tasks, attempted or not, that were accepted."""
        return self.unique_accepted_tasks / self.planned_tasks

    @property
    def undecided_tasks(self) -> int:
        return len(self.not_attempted) + self.cut_off_tasks

    @property
    def first_attempt_success_rate(self) -> float:
        return self.first_attempt_successful_tasks / self.planned_tasks

    @property
    def failed_cost_share(self) -> float | None:
        """The part of the total that went on attempts that were not accepted."""
        return float(share(self.failed_cost.known, self.cost.known)) if self.total_cost else None

    @property
    def known_cost_per_accepted_task(self) -> Cost | None:
        """`cost_per_accepted_task`, or its floor while some costs are unknown."""
        if self.status != "complete" or not self.unique_accepted_tasks:
            return None
        return replace(self.cost, known=share(self.cost.known, self.unique_accepted_tasks))

    @property
    def why_no_cost_per_accepted_task(self) -> str:
        """Why `cost_per_accepted_task` is None, or else empty."""
        if self.status != "complete":
            return "tasks not attempted"
        if not self.unique_accepted_tasks:
            return "runs were cut off" if self.cut_off_tasks else "no task accepted"
        return "costs unknown" if self.cost.unknown else ""

    def to_json(self) -> dict[str, Any]:
        """Keys and order are fixed. The last three appear only beyond a plain summary of billed costs."""
        fixed = {
            "configuration": self.configuration,
            "currency": self.currency,
            "status": self.status,
            "planned_tasks": self.planned_tasks,
            "observed_tasks": self.observed_tasks,
            "not_attempted": list(self.not_attempted),
            "attempts": self.attempts,
            "unique_accepted_tasks": self.unique_accepted_tasks,
            "first_attempt_successful_tasks": self.first_attempt_successful_tasks,
            "known_cost_subtotal": _text(self.cost.known),
            "missing_cost_count": self.cost.unknown,
            "total_cost": _text(self.total_cost),
            "cost_per_accepted_task": _text(self.cost_per_accepted_task),
            "input_uncached_tokens": self.input_uncached_tokens,
            "input_cached_tokens": self.input_cached_tokens,
            "output_tokens": self.output_tokens,
            "cumulative_attempt_duration_seconds": _text(self.cumulative_attempt_duration_seconds),
            "human_review_minutes": _text(self.human_review_minutes),
            "human_fix_minutes": _text(self.human_fix_minutes),
        }
        added = {
            "cost_basis": None if self.cost.basis == "billed" else self.cost.basis,
            "repeat": self.repeat,
            "judge_cost": self.judge_cost and self.judge_cost.to_json(),
        }
        return fixed | {key: value for key, value in added.items() if value is not None}


@dataclass(frozen=True, slots=True)
class Summary:
    """What an accepted task cost under each configuration."""

    configurations: tuple[ConfigurationSummary, ...]
    """Sorted by name, then by repeat."""
    basis: Basis | None
    """None if a round's configurations differ in it. Each one's `cost` has its own."""
    source: str
    """The attempts file or the round."""
    warnings: tuple[str, ...] = ()
    """What a reader should know that the figures do not show."""
    exported: tuple[str, ...] = ()
    """The files that a round was written to, if that was asked for."""
    overall: tuple[ConfigurationSummary, ...] = ()
    """For a round, each configuration over all its repeats. A case counts as a task once for each repeat."""
    cheapest: str | None = None
    """The configuration of a round whose accepted task is cheaper than every other's, beyond noise."""

    def to_json(self) -> dict[str, Any]:
        return {"configurations": [each.to_json() for each in self.configurations]}


def _text(number: Decimal | None) -> str | None:
    """Trailing zeros are kept: bills in cents give a total in cents."""
    return None if number is None else str(number)
