"""From cycles to the samples that forecasts learn from: one a spec, and never two ways of counting together."""

import operator
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from outlay.core.money import Cost
from outlay.estimate.cycles import Attention, Counting, Cycle
from outlay.stats.pooled import FEWEST_ITEMS, LEVEL, Kind, Pool, Range

SIZES = ("S", "M", "L", "XL")


class Sample(NamedTuple):
    """One spec's work, over all of its captures."""

    spec: str
    level: int | None
    n_tasks: int | None
    work: float
    cycles: tuple[Cycle, ...]

    @property
    def kind(self) -> Kind:
        return kind_of(self.level, self.n_tasks)

    @property
    def counting(self) -> Counting:
        return self.cycles[0].counting

    @property
    def captured_at(self) -> str:
        """Of the last capture; empty if the record does not say."""
        return self.cycles[-1].captured_at or ""

    @property
    def cost(self) -> Cost:
        return Cost.sum(cycle.cost for cycle in self.cycles)

    @property
    def attention(self) -> Attention | None:
        parts = [cycle.attention for cycle in self.cycles if cycle.attention]
        if len(parts) < len(self.cycles):
            return None
        return Attention(sum(part.prompts for part in parts), round(sum(part.estimated_minutes for part in parts), 1))


def whole_or_none(number: int | None) -> int | None:
    """Raises `TypeError` for such as `"2"`, which would silently be a level of its own."""
    return None if number is None else operator.index(number)


def kind_of(level: int | None, n_tasks: int | None) -> Kind:
    return Kind(level, n_tasks if n_tasks and n_tasks > 0 else None)


def gather(cycles: Iterable[Cycle]) -> list[Sample]:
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


class Evidence(NamedTuple):
    """The samples that an answer rests on."""

    counting: Counting
    samples: Sequence[Sample]
    left_out: int
    """Samples that were counted the other way."""

    def to_json(self) -> dict[str, Any]:
        return {"counting": self.counting, "samples": len(self.samples), "left_out": self.left_out}


def choose_evidence(samples: Sequence[Sample], level: int | None = None, need: int = 0) -> Evidence:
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


def work_pool(samples: Iterable[Sample]) -> Pool:
    pool = Pool()
    for sample in samples:
        add_work(pool, sample)
    return pool


def add_work(pool: Pool, sample: Sample) -> None:
    if sample.work >= 1:  # zero has no logarithm
        pool.add(sample.kind, sample.work)


def median(amounts: Iterable[float]) -> float:
    """As `statistics.median`, whose import costs more than a forecast does."""
    ordered = sorted(amounts)
    middle = len(ordered) // 2
    return ordered[middle] if len(ordered) % 2 else (ordered[middle - 1] + ordered[middle]) / 2


def work_range_json(work: Range | None) -> dict[str, float] | None:
    return {"low": round(work.low), "high": round(work.high), "level": LEVEL} if work else None


@dataclass(frozen=True, slots=True)
class Sizes:
    """The quarters of a project's own history."""

    tops: tuple[float, ...]
    """The most work that S, M and L each hold."""

    @staticmethod
    def of(samples: Sequence[Sample]) -> "Sizes | None":
        """None until there is a sample for each size."""
        if len(samples) < len(SIZES):
            return None
        ordered = sorted(sample.work for sample in samples)
        return Sizes(tuple(ordered[(len(ordered) * quarters - 1) // 4] for quarters in (1, 2, 3)))

    def name(self, work: float) -> str:
        return SIZES[bisect_left(self.tops, work)]

    def to_json(self) -> dict[str, float | None]:
        return dict(zip(SIZES, (*self.tops, None), strict=True))
