"""The samples that forecasts learn from: captured specs or, while those are too few for a range, merged changes."""

import os
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from outlay.core.dates import format_instant
from outlay.core.errors import OutlayError
from outlay.core.money import Cost, plain
from outlay.estimate.cycles import Attention, Counting, Cycle, StoredCost
from outlay.files.text import StrPath
from outlay.stats.pooled import FEWEST_ITEMS, LEVEL, ItemFeatures, PooledHistory, Range

if TYPE_CHECKING:
    from outlay.estimate.changes.report import Change, Changes

SIZES = ("S", "M", "L", "XL")


class Sample(NamedTuple):
    """One spec's work, over all of its captures."""

    spec: str
    level: int | None
    n_tasks: int | None
    work: float
    cycles: tuple[Cycle, ...]
    forecast: Range | None = None
    """After `replay`, the 80% range from the samples before it; None while those were too few."""
    size: str | None = None
    """In a `History`, its size among the project's specs."""

    @property
    def outcome(self) -> str:
        """`below`, `within` or `above` its forecast; empty if it had none."""
        if not self.forecast:
            return ""
        if self.forecast.holds(self.work):
            return "within"
        return "below" if self.work < self.forecast.low else "above"

    @property
    def captures(self) -> int:
        return len(self.cycles)

    @property
    def kind(self) -> ItemFeatures:
        return kind_of(self.level, self.n_tasks)

    @property
    def counting(self) -> Counting:
        return self.cycles[0].counting

    @property
    def captured_at(self) -> str:
        """The time of the last capture; empty if the record does not say."""
        return self.cycles[-1].captured_at or ""

    @property
    def cost(self) -> Cost:
        return Cost.sum(cycle.cost for cycle in self.cycles)

    @property
    def dollars(self) -> float:
        """The cost that a forecast learns from. Zero unless every request has a price."""
        dollars = 0.0
        for cycle in self.cycles:
            if not cycle.stored_cost or cycle.stored_cost.unknown > cycle.incomplete:
                return 0
            dollars += float(cycle.stored_cost.known)
        return dollars

    @property
    def attention(self) -> Attention | None:
        parts = [cycle.attention for cycle in self.cycles if cycle.attention]
        if len(parts) < len(self.cycles):
            return None
        return Attention(sum(part.prompts for part in parts), round(sum(part.estimated_minutes for part in parts), 1))


def kind_of(level: int | None, n_tasks: int | None) -> ItemFeatures:
    return ItemFeatures(level, n_tasks if n_tasks and n_tasks > 0 else None)


def samples_of(cycles: Iterable[Cycle]) -> list[Sample]:
    """Samples in the order that they were finished. The latest level and task count given for a spec stand.

    Each of the original's records stays a sample of its own, so that it forecasts as it always did.
    """
    samples: dict[str | int, Sample] = {}
    for position, cycle in enumerate(cycles):
        if cycle.work_metric is None:
            continue
        spec = cycle.spec or ""
        key = spec if cycle.format and spec not in ("", "nospec") else position
        if earlier := samples.pop(key, None):
            level = earlier.level if cycle.spec_level is None else cycle.spec_level
            n_tasks = earlier.n_tasks if cycle.n_tasks is None else cycle.n_tasks
            samples[key] = Sample(spec, level, n_tasks, earlier.work + cycle.work_metric, (*earlier.cycles, cycle))
        else:
            samples[key] = Sample(spec, cycle.spec_level, cycle.n_tasks, cycle.work_metric, (cycle,))
    return list(samples.values())


def sample_of_change(change: "Change") -> Sample:
    name = change.commit[:7] if change.is_commit else change.branch
    cycle = Cycle(
        captured_at=format_instant(change.merged_at or change.ended_at),
        format=1,
        stored_cost=StoredCost(change.cost.known, change.cost.unknown),
        incomplete=change.cost.unknown - change.unpriced,
    )
    return Sample(name, None, None, change.work, (cycle,))


class Evidence(NamedTuple):
    """The samples that an answer rests on."""

    counting: Counting
    samples: Sequence[Sample]
    left_out: int
    """Samples that were counted the other way. From git, commits made straight on the default branch."""
    merged: "Sequence[Change]" = ()
    """If the samples come from git, every merged change, oldest first."""

    @property
    def source(self) -> Literal["captures", "git"]:
        return "git" if self.merged else "captures"

    def without_levels(self) -> "Evidence":
        """For work of no stated level, whose range must span the differences between levels too."""
        return self._replace(samples=[sample._replace(level=None) for sample in self.samples])

    def to_json(self) -> dict[str, Any]:
        return {
            "counting": self.counting,
            "samples": len(self.samples),
            "left_out": self.left_out,
            "source": self.source,
        }


def captured_evidence(samples: Sequence[Sample], level: int | None = None, need: int = 0) -> Evidence:
    """Corrected samples, unless only the original's give `need` at `level`, or give a range, or exist."""
    corrected = [sample for sample in samples if sample.cycles[0].format]
    original = [sample for sample in samples if not sample.cycles[0].format]

    def merit(candidates: list[Sample]) -> tuple[bool, bool, int]:
        at_level = sum(sample.level == level for sample in candidates) if need else len(candidates)
        gives_range = len(candidates) >= FEWEST_ITEMS
        return (True, True, 0) if 0 < need <= at_level else (False, gives_range, 0 if gives_range else at_level)

    if original and (not corrected or merit(original) > merit(corrected)):
        return Evidence("original", original, len(corrected))
    return Evidence("corrected", corrected, len(original))


def best_evidence(captured: Evidence, root: StrPath, warnings: list[str], known: "Changes | None" = None) -> Evidence:
    """The captures if they give a range. Otherwise the merged changes, if they do or if nothing was captured."""
    if len(captured.samples) >= FEWEST_ITEMS:
        return captured
    report = known or _changes_if_any(root, warnings)
    merged = sorted(report.in_state("merged") if report else (), key=lambda change: change.merged_at or change.ended_at)
    if len(merged) < (FEWEST_ITEMS if captured.samples else 1):
        return captured
    # Commits made straight on the default branch are often smaller, so they count only while branches are too few.
    branches = [change for change in merged if not change.is_commit]
    chosen = branches if len(branches) >= FEWEST_ITEMS else merged
    return Evidence("corrected", [*map(sample_of_change, chosen)], len(merged) - len(chosen), merged)


def _changes_if_any(root: StrPath, warnings: list[str]) -> "Changes | None":
    from outlay.files.git import git_folder_of
    from outlay.ledger.projects import repository_of

    if not (os.path.isdir(root) and git_folder_of(repository_of(os.path.abspath(root)))):
        return None
    from outlay.estimate.changes.join import changes

    try:
        return changes(project_root=root)
    except OutlayError as error:
        warnings.append(f"merged changes were not used: {error}")
        return None


def replay(samples: Iterable[Sample]) -> Iterator[Sample]:
    """Each sample with its forecast from those before it that were counted the same way."""
    pools = {"corrected": PooledHistory(), "original": PooledHistory()}
    for sample in samples:
        pool, kind = pools[sample.counting], sample.kind
        yield sample._replace(forecast=pool.predict(kind))
        if sample.work >= 1:
            pool.add(kind, sample.work)


def pools_of(samples: Iterable[Sample]) -> tuple[PooledHistory, PooledHistory]:
    """The histories of work and of dollars. Zero has no logarithm, so it is left out."""
    work, cost = PooledHistory(), PooledHistory()
    for sample in samples:
        kind = sample.kind
        if sample.work >= 1:
            work.add(kind, sample.work)
        if dollars := sample.dollars:
            cost.add(kind, dollars)
    return work, cost


def work_range_json(work: Range | None) -> dict[str, float] | None:
    return {"low": round(work.low), "high": round(work.high), "level": LEVEL} if work else None


@dataclass(frozen=True, slots=True)
class Sizes:
    """The bounds of S, M, L and XL: the quarters of a project's own history."""

    tops: tuple[float, ...]
    """The most work that S, M and L each hold."""

    @staticmethod
    def of(samples: Sequence[Sample]) -> "Sizes | None":
        """The sizes, or None until there is a sample for each."""
        if len(samples) < len(SIZES):
            return None
        ordered = sorted(sample.work for sample in samples)
        return Sizes(tuple(ordered[(len(ordered) * quarters - 1) // 4] for quarters in (1, 2, 3)))

    def name(self, work: float) -> str:
        return SIZES[bisect_left(self.tops, work)]

    def to_json(self) -> dict[str, float | None]:
        return dict(zip(SIZES, (*self.tops, None), strict=True))


@dataclass(frozen=True, slots=True)
class Dollars:
    """A forecast at list price. The model works in floats, so its amounts are rounded to a millionth."""

    centre: Decimal
    """A median for one spec, and a mean for a total."""
    low: Decimal
    high: Decimal
    samples: int
    """How many specs had a price for every request. The others would pull the forecast down, so are left out."""
    floors: int = 0
    """How many of those had output that is a lower bound. If any did, the forecast is a floor too."""

    @staticmethod
    def of(amounts: Range, samples: Iterable[Sample]) -> "Dollars":
        centre, low, high = (Decimal(f"{amount:.6f}") for amount in amounts)
        floors = [any(cycle.incomplete for cycle in sample.cycles) for sample in samples if sample.dollars]
        return Dollars(centre, low, high, len(floors), sum(floors))

    def to_json(self, centre: str) -> dict[str, Any]:
        bounds = {centre: plain(self.centre), "low": plain(self.low), "high": plain(self.high)}
        return bounds | {
            "level": LEVEL,
            "samples": self.samples,
            "floors": self.floors,
            "currency": "USD",
            "basis": "list",
        }
