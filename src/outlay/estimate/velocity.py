"""The latest cycles, and which way their work is going."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import exp, log, sqrt
from typing import Any, NamedTuple

from outlay.core.errors import OutlayError
from outlay.estimate.cycles import Cycle, read_cycles
from outlay.estimate.samples import Sample, choose_evidence, gather
from outlay.estimate.settings import read_settings
from outlay.files.text import StrPath
from outlay.stats.pooled import LEVEL
from outlay.stats.student import t_quantile

_KEYS = ("cycle_id", "spec_level", "work_metric", "wall_clock_seconds")
_FEWEST_DEGREES = 2


class Trend(NamedTuple):
    """The change in work from one spec to the next, level for level: 0.05 is 5% more."""

    change: float
    low: float
    high: float
    """With `low`, an 80% interval."""
    specs: int

    @property
    def direction(self) -> str:
        return "rising" if self.low > 0 else "falling" if self.high < 0 else "unclear"


@dataclass(frozen=True, slots=True)
class Velocity:
    cycles: tuple[Cycle, ...]
    """Newest first."""
    trend: Trend | None
    warnings: tuple[str, ...] = ()

    @property
    def shares(self) -> list[float]:
        """Each cycle's work over the largest."""
        works = [cycle.work_metric or 0 for cycle in self.cycles]
        largest = max(works, default=0) or 1
        return [work / largest for work in works]

    def to_json(self) -> list[dict[str, Any]]:
        return [{key: getattr(cycle, key) for key in _KEYS} for cycle in self.cycles]

    def to_rows(self) -> Iterator[Sequence[object]]:
        yield _KEYS
        yield from (tuple(row.values()) for row in self.to_json())


def velocity(window: int | None = None, *, project_root: StrPath = ".") -> Velocity:
    """The latest `window` cycles, by default as many as the configuration says."""
    if window is not None and window < 0:
        raise OutlayError(f"the window is {window}", "give a number of cycles, such as 10")
    warnings: list[str] = []
    settings = read_settings(project_root, warnings)
    cycles = sorted(read_cycles(project_root, warnings).cycles.values(), key=_age)
    latest = cycles[::-1][: settings.window if window is None else window]
    shown = set(map(id, latest))
    # A spec counts whole, even if its first captures are older than the window.
    samples = [sample for sample in gather(cycles) if id(sample.cycles[-1]) in shown and sample.work >= 1]
    return Velocity(tuple(latest), _trend(choose_evidence(samples).samples), tuple(warnings))


def _age(cycle: Cycle) -> tuple[str, str]:
    """The original breaks a tie by the last uuid."""
    return cycle.captured_at or "", (cycle.uuid_range or ("",))[-1] or ""


def _trend(samples: Sequence[Sample]) -> Trend | None:
    """Regress log work on position within each level, so that a run of large specs is not taken for a slowdown."""
    levels = defaultdict(list)
    for position, sample in enumerate(samples):
        levels[sample.level].append((position, log(sample.work)))
    degrees = len(samples) - len(levels) - 1
    if degrees < _FEWEST_DEGREES:
        return None
    points = []
    for level in levels.values():
        mean_x, mean_y = (sum(column) / len(level) for column in zip(*level, strict=True))
        points += [(x - mean_x, y - mean_y) for x, y in level]
    squares = sum(x * x for x, _ in points)
    slope = round(sum(x * y for x, y in points) / squares, 12)  # so that equal cycles have no slope at all
    variance = sum((y - slope * x) ** 2 for x, y in points) / degrees
    reach = t_quantile((1 + LEVEL) / 2, degrees) * sqrt(variance / squares)
    return Trend(exp(slope) - 1, exp(slope - reach) - 1, exp(slope + reach) - 1, len(samples))
