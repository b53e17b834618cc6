"""What is fixed before a round starts. It supplies every denominator."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from outlay.core.errors import OutlayError, quoted
from outlay.core.words import choose_from

DEFAULT_CONFIGURATION = "default"
"""The configuration of runs that name none."""
MAX_REPEATS = 10_000
MAX_RUNS = 2_000_000


@dataclass(frozen=True, slots=True)
class Expectation:
    """One field of a goal state."""

    field: str
    mode: str
    argument: Any = None
    """What the mode compares with: its values, keywords, value, pattern, schema, rubric or function."""
    note: str = ""
    ignore_case: bool = False
    tolerance: float | str | None = None
    """For a number: how far off it may be, as an amount or as a share such as `1%`."""


class ToolPattern(NamedTuple):
    """A tool's name, and the arguments that a call must have among its own to match."""

    name: str
    arguments: dict[str, Any] | None = None


class ToolRules(NamedTuple):
    called: tuple[ToolPattern, ...] = ()
    never: tuple[ToolPattern, ...] = ()
    orders: tuple[tuple[ToolPattern, ...], ...] = ()
    """The suite's `order` and the case's own."""


class Limits(NamedTuple):
    """The most that one run may take. A run that passes one is stopped, and fails."""

    cost_usd: Decimal | None = None
    calls: int | None = None
    seconds: float | None = None


@dataclass(frozen=True, slots=True)
class Case:
    """One task, and what a run of it must do to pass."""

    id: str
    input: Any = None
    goal_state: tuple[Expectation, ...] = ()
    check: str | tuple[str, ...] | None = None
    """A command that decides acceptance: a shell line, or a program and its arguments."""
    category: str = ""
    tags: tuple[str, ...] = ()
    known_failure: str = ""
    """Why the case is expected to fail. It then runs and is shown, but does not gate."""
    tools: ToolRules | None = None
    limits: Limits | None = None
    """In a round's plan, these two include what the suite sets for all cases."""


@dataclass(frozen=True, slots=True)
class Policy:
    """What a release needs, in place of every run of every case passing."""

    min_pass_rate: float | None = None
    """Of all gated runs."""
    min_passes: int | None = None
    """For each case. By default, more than half of its repeats."""
    critical: tuple[str, ...] = ()
    """A case with one of these tags must pass every run."""


@dataclass(frozen=True, slots=True)
class Plan:
    """Every configuration on every case, `repeats` times."""

    cases: tuple[Case, ...]
    configurations: tuple[str, ...]
    repeats: int
    """Slots of a case, all of which must pass."""
    max_attempts: int | None = None
    """Tries at a slot, any of which accepts it. A plan that sets this cannot be gated."""
    inferred: tuple[str, ...] = ()
    """The parts ("cases", "repeats") that were read off the results for want of a plan."""
    recall_floor: float | None = None
    """Recall below this warns. It never changes the verdict."""
    max_blocks: int | None = None
    """The most safety-gate blocks that a released configuration may have."""
    fingerprint: str = ""
    policy: Policy | None = None
    part: str = ""
    """What was chosen of a suite, such as `2 of 40 cases`. Empty for a whole suite."""
    left_out: frozenset[tuple[str, str]] = frozenset()
    """Pairs of a configuration and a case that another harness did not plan to run."""

    @property
    def runs(self) -> int:
        return (len(self.configurations) * len(self.cases) - len(self.left_out)) * self.repeats

    def cases_of(self, configuration: str) -> tuple[Case, ...]:
        return tuple(case for case in self.cases if (configuration, case.id) not in self.left_out)

    def chosen_configurations(self, name: str | None, source: str | None = None) -> tuple[str, ...]:
        """The one that is named, which the plan must have, or else all of them."""
        if name is not None and name not in self.configurations:
            raise OutlayError(f"no configuration {quoted(name)}", choose_from(name, self.configurations), source)
        return self.configurations if name is None else (name,)

    def check_size(self, source: str | None = None) -> None:
        if not 1 <= self.repeats <= MAX_REPEATS:
            raise OutlayError(f"the plan has {self.repeats:,} repeats", f"give from 1 to {MAX_REPEATS:,}", source)
        if self.runs > MAX_RUNS:
            raise OutlayError(f"the plan has {self.runs:,} runs, over the limit of {MAX_RUNS:,}", "split it", source)


def matching(patterns: str | Sequence[str], names: Sequence[str], noun: str) -> list[str]:
    """The names that any pattern matches, or all if there is none. A name such as `cart[2]` stands for itself alone."""
    patterns = [patterns] if isinstance(patterns, str) else patterns
    found: set[str] = set()
    for pattern in patterns:
        if not (matches := [pattern] if pattern in names else [name for name in names if fnmatchcase(name, pattern)]):
            remedy = choose_from(pattern, names) if names else f"the suite has no {noun}s"
            raise OutlayError(f"no {noun} matches {quoted(pattern)}", remedy)
        found.update(matches)
    return [name for name in names if name in found or not patterns]
