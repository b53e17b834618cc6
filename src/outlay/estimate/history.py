"""Every captured cycle, beside what was forecast for it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from outlay.core.money import Cost
from outlay.estimate.backlog import Backlog, assess
from outlay.estimate.backlog_file import read_backlog
from outlay.estimate.backtest import replay
from outlay.estimate.cycles import Attention, Counting, CycleFile, Record, read_cycles
from outlay.estimate.samples import Sizes, gather
from outlay.files.text import StrPath
from outlay.stats.pooled import Range

_COLUMNS = (
    "cycle_id",
    "spec",
    "spec_level",
    "captured_at",
    "n_turns",
    "n_tasks",
    "work_metric",
    "wall_clock_seconds",
    "counting",
)


class Entry(NamedTuple):
    """One spec, over all of its captures."""

    spec: str
    level: int | None
    n_tasks: int | None
    captured_at: str
    """ISO 8601 in UTC, of the last capture; empty if the record does not say."""
    captures: int
    counting: Counting
    work: float
    cost: Cost
    """At list price."""
    attention: Attention | None
    size: str | None
    forecast: Range | None
    """The 80% range from the specs finished before it; None for the first three."""
    outcome: str
    """`below`, `within` or `above` that range; empty if there was none."""


@dataclass(frozen=True)
class History:
    file: CycleFile
    backlog: Backlog | None = None
    warnings: tuple[str, ...] = ()

    @cached_property
    def entries(self) -> tuple[Entry, ...]:
        """Oldest first."""
        samples = gather(self.file.cycles.values())
        sizes = {
            counting: Sizes.of([sample for sample in samples if sample.counting == counting])
            for counting in ("corrected", "original")
        }
        entries = []
        for trial in replay(samples):
            sample = trial.sample
            scale = sizes[sample.counting]
            entry = Entry(
                spec=sample.spec,
                level=sample.level,
                n_tasks=sample.n_tasks,
                captured_at=sample.captured_at,
                captures=len(sample.cycles),
                counting=sample.counting,
                work=sample.work,
                cost=sample.cost,
                attention=sample.attention,
                size=scale.name(sample.work) if scale else None,
                forecast=trial.forecast,
                outcome=trial.outcome,
            )
            entries.append(entry)
        return tuple(entries)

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
        yield (*_COLUMNS, "list_cost", "prompts", "estimated_attention_minutes")
        for cycle in self.file.cycles.values():
            attention = (
                (cycle.attention.prompts, cycle.attention.estimated_minutes) if cycle.attention else (None, None)
            )
            yield (*(getattr(cycle, name) for name in _COLUMNS), cycle.cost.total, *attention)


def history(*, backlog: StrPath | None = None, encoding: str | None = None, project_root: StrPath = ".") -> History:
    """The project's cycles in file order, and the burndown of `backlog` if one is given."""
    warnings: list[str] = []
    file = read_cycles(project_root, warnings)
    if backlog is None:
        return History(file, None, tuple(warnings))
    progress = assess(read_backlog(backlog, None, encoding, warnings), gather(file.cycles.values()), warnings)
    return History(file, progress, progress.warnings)
