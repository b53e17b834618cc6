"""Reports on past cycles: each spec beside its forecast (`history`), and the latest cycles' trend (`velocity`)."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import exp, log, sqrt
from typing import TYPE_CHECKING, Any, NamedTuple

from outlay.core.errors import OutlayError
from outlay.core.money import Cost
from outlay.estimate.aria import read_settings
from outlay.estimate.cycles import Cycle, CycleFile, Record, load_cycles, read_cycles
from outlay.estimate.samples import Sample, Sizes, captured_evidence, replay, samples_of
from outlay.files.text import StrPath
from outlay.stats.pooled import LEVEL
from outlay.stats.student import t_quantile

if TYPE_CHECKING:
    from outlay.estimate.backlog import Backlog

_COLUMNS = "cycle_id", "spec", "spec_level", "captured_at", "n_turns", "n_tasks", "work_metric", "wall_clock_seconds"
_VELOCITY_KEYS = "cycle_id", "spec_level", "work_metric", "wall_clock_seconds"
_FEWEST_DEGREES = 2


@dataclass(frozen=True)
class History:
    file: CycleFile
    backlog: "Backlog | None" = None
    warnings: tuple[str, ...] = ()

    @cached_property
    def entries(self) -> tuple[Sample, ...]:
        """The specs, oldest first, each with its forecast and its size."""
        samples = samples_of(self.file.cycles.values())
        sizes = {
            counting: Sizes.of([sample for sample in samples if sample.counting == counting])
            for counting in ("corrected", "original")
        }
        return tuple(
            each._replace(size=scale.name(each.work)) if (scale := sizes[each.counting]) else each
            for each in replay(samples)
        )

    @property
    def cost(self) -> Cost:
        return Cost.sum(entry.cost for entry in self.entries)

    @property
    def forecasts(self) -> int:
        """Entries that had a range."""
        return sum(entry.forecast is not None for entry in self.entries)

    @property
    def within(self) -> int:
        return sum(entry.outcome == "within" for entry in self.entries)

    @property
    def originals(self) -> int:
        """Entries that the original estimator counted."""
        return sum(entry.counting == "original" for entry in self.entries)

    def to_json(self) -> list[Record]:
        """The records as they are on file."""
        return [self.file.record(position) for position in self.file.cycles]

    def to_rows(self) -> Iterator[tuple[object, ...]]:
        yield *_COLUMNS, "counting", "list_cost", "prompts", "estimated_attention_minutes"
        for cycle in self.file.cycles.values():
            attention = cycle.attention.to_json().values() if cycle.attention else (None, None)
            yield *(getattr(cycle, name) for name in _COLUMNS), cycle.counting, cycle.cost.total, *attention


def history(*, backlog: StrPath | None = None, encoding: str | None = None, project_root: StrPath = ".") -> History:
    """The project's cycles in file order, and the burndown of `backlog` if one is given."""
    warnings: list[str] = []
    file = load_cycles(project_root, warnings, will_save=False)
    if backlog is None:
        return History(file, None, tuple(warnings))
    from outlay.estimate.backlog import forecast_rows, read_backlog  # the table reader is slow to import

    planned = read_backlog(backlog, None, encoding, warnings)
    progress = forecast_rows(planned, samples_of(file.cycles.values()), project_root, warnings)
    return History(file, progress, progress.warnings)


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
    """The cycles whose work ended last, newest first."""
    trend: Trend | None
    last_captured: tuple[Cycle, ...] = ()
    """The cycles that were captured last, newest first. JSON and CSV list these, as the original estimator does."""
    warnings: tuple[str, ...] = ()

    @property
    def shares(self) -> list[float]:
        """Each cycle's work over the largest."""
        works = [cycle.work_metric or 0 for cycle in self.cycles]
        largest = max(works, default=0) or 1
        return [work / largest for work in works]

    def to_json(self) -> list[dict[str, Any]]:
        return [{key: getattr(cycle, key) for key in _VELOCITY_KEYS} for cycle in self.last_captured]

    def to_rows(self) -> Iterator[Sequence[object]]:
        yield _VELOCITY_KEYS
        yield from (tuple(row.values()) for row in self.to_json())


def velocity(window: int | None = None, *, project_root: StrPath = ".") -> Velocity:
    """The latest `window` cycles, by default as many as the configuration says."""
    if window is not None and window < 0:
        raise OutlayError(f"the window is {window}", "give a number of cycles, such as 10")
    warnings: list[str] = []
    settings = read_settings(project_root, warnings)
    window = settings.window if window is None else window
    captured = sorted(read_cycles(project_root, warnings), key=_age)
    # Work may be captured long after it was done, and in any order. A wrong clock can date it after its capture.
    cycles = sorted(captured, key=lambda cycle: min(filter(None, (cycle.ended_at, cycle.captured_at)), default=""))
    latest = cycles[::-1][:window]
    shown = set(map(id, latest))
    # A spec counts whole, even if its first captures are older than the window.
    samples = [sample for sample in samples_of(cycles) if id(sample.cycles[-1]) in shown and sample.work >= 1]
    return Velocity(
        tuple(latest), _trend(captured_evidence(samples).samples), tuple(captured[::-1][:window]), tuple(warnings)
    )


def _age(cycle: Cycle) -> tuple[str, str]:
    """The key that sorts cycles by age. As in the original estimator, the last uuid breaks a tie."""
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
