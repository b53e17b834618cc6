"""Reads a backlog, a table with a row for each spec, and forecasts its total and how much of it is left."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple
from unicodedata import normalize

from outlay.core.errors import OutlayError, Problem, Problems, quoted
from outlay.core.money import Cost
from outlay.core.words import some
from outlay.estimate.cycles import read_cycles
from outlay.estimate.samples import (
    Dollars,
    Evidence,
    Sample,
    Sizes,
    best_evidence,
    captured_evidence,
    kind_of,
    pools_of,
    sample_of_change,
    samples_of,
    work_range_json,
)
from outlay.files.cells import first_cell, is_total_label, normalized, parse_whole_number
from outlay.files.table import open_table
from outlay.files.text import StrPath
from outlay.stats.pooled import LEVEL, ItemFeatures, PooledModel, Range

_SPEC, _LEVEL, _TASKS = ("spec", "spec_slug", "slug"), ("spec_level", "level"), ("n_tasks", "tasks")


class BacklogSpec(NamedTuple):
    spec: str
    level: int | None
    n_tasks: int | None
    actual: float | None = None
    """The work that it took; None while it is still to do."""
    forecast: Range | None = None
    """The range for this spec alone, if it is still to do. The centre is a median."""
    size: str | None = None


def read_backlog(
    path: StrPath, default_level: int | None, encoding: str | None, warnings: list[str]
) -> list[BacklogSpec]:
    problems = Problems()
    planned: list[BacklogSpec] = []
    lines: dict[str, int] = {}
    since_total = 0  # where the rows after the last row of totals begin

    def number(text: str, prefix: str, name: str, line: int) -> int | None:
        try:
            return parse_whole_number(re.sub(f"(?i)^{prefix}", "", normalized(text))) if text else None
        except ValueError:
            problems.add(Problem(f"{name} is {quoted(text)}", "write a whole number, or leave it blank", path, line))
            return None

    with open_table(path, (), (*_SPEC, *_LEVEL, *_TASKS), encoding=encoding) as table:
        if not set(_SPEC) & set(table.columns):
            raise OutlayError("no column spec", "use the header spec,spec_level,n_tasks", path, table.header.line)
        if table.extra and (absent := [each[0] for each in (_LEVEL, _TASKS) if not set(each) & set(table.columns)]):
            warnings.append(f"the backlog has no column {' or '.join(absent)}; not read: {some(table.extra)}")
        for line, cells in table.rows(problems):
            spec, level_text, tasks_text = (first_cell(cells, names) for names in (_SPEC, _LEVEL, _TASKS))
            if is_total_label(spec) and _is_total_row(normalized(level_text), planned, since_total):
                since_total = len(planned)
                continue
            level = number(level_text, r"(level|l) ?", "spec_level", line)
            n_tasks = number(tasks_text, "", "n_tasks", line)
            first = lines.setdefault(_key_of(spec), line)
            if not spec:
                problems.add(Problem("spec is blank", "give the slug that it will be captured under", path, line))
            elif first != line:
                problems.add(Problem(f"spec {quoted(spec)} is also on line {first}", "list it once", path, line))
            planned.append(BacklogSpec(spec, default_level if level is None else level, n_tasks))
    problems.check()
    if not planned:
        raise OutlayError("the backlog has no specs", "add a row for each", path)
    return planned


def _is_total_row(level: str, above: list[BacklogSpec], since_total: int) -> bool:
    """Whether a row labelled like a total is one: its level is blank, or the sum of all rows or of its own section.

    A spec that is really called `total` comes first, or has a level of its own.
    """
    sums = [str(sum(row.level or 0 for row in rows)) for rows in (above, above[since_total:])]
    return bool(above) and level in ("", *sums)


def _key_of(spec: str) -> str:
    """Names match in any letter case, and whether an accent is part of its letter or follows it, as on macOS."""
    return normalize("NFC", spec).casefold()


class BurndownPoint(NamedTuple):
    """A point of the burndown: the start, or just after a spec was finished."""

    spec: str
    """Empty at the start."""
    captured_at: str
    specs_left: int
    spent: float
    """The work of the specs finished so far."""
    left: Range | None
    """The work then still to do, by today's model. The centre is a mean. None without enough history."""


@dataclass(frozen=True, slots=True)
class Backlog:
    evidence: Evidence
    items: tuple[BacklogSpec, ...]
    burndown: tuple[BurndownPoint, ...]
    """The start, then a point for each finished spec. The last is the present."""
    spent_cost: Cost
    cost_left: Dollars | None
    warnings: tuple[str, ...] = ()

    @property
    def now(self) -> BurndownPoint:
        return self.burndown[-1]

    @property
    def total(self) -> Range | None:
        """What was spent, plus what is left."""
        left = self.now.left
        return Range(*(self.now.spent + part for part in left)) if left else None

    def to_json(self) -> dict[str, Any]:
        now = self.now
        return {
            "status": "ok" if now.left else "insufficient",
            "specs": {"planned": len(self.items), "done": len(self.items) - now.specs_left, "left": now.specs_left},
            "total": _total_json(self.total),
            "spent": {"work_metric": now.spent, "cost": self.spent_cost.to_json()},
            "left": {
                "work_metric": _total_json(now.left),
                "cost": self.cost_left and self.cost_left.to_json("expected"),
            },
            **self.evidence.to_json(),
            "by_spec": [
                {
                    "spec": item.spec,
                    "spec_level": item.level,
                    "n_tasks": item.n_tasks,
                    "done": item.actual is not None,
                    "work_metric": item.actual,
                    "range": work_range_json(item.forecast),
                    "size": item.size,
                }
                for item in self.items
            ],
            "burndown": [step._asdict() | {"left": _total_json(step.left)} for step in self.burndown],
        }


def _total_json(total: Range | None) -> dict[str, float] | None:
    if total is None:
        return None
    return {"expected": round(total.centre), "low": round(total.low), "high": round(total.high), "level": LEVEL}


def forecast_backlog(
    backlog: StrPath, *, spec_level: int | None = None, encoding: str | None = None, project_root: StrPath = "."
) -> Backlog:
    """The total work of the specs in a CSV file, with an 80% range. A spec is done once it has been captured.

    With too few captures, the total comes from merged changes, and a spec is also done once a branch of its name is
    merged. `spec_level` is for rows that give none. A backlog that cannot be read raises `OutlayError`.
    """
    warnings: list[str] = []
    planned = read_backlog(backlog, spec_level, encoding, warnings)
    samples = samples_of(read_cycles(project_root, warnings))
    return forecast_rows(planned, samples, project_root, warnings)


def forecast_rows(
    planned: Sequence[BacklogSpec], samples: Sequence[Sample], project_root: StrPath, warnings: list[str]
) -> Backlog:
    keys = {_key_of(row.spec) for row in planned}
    evidence = best_evidence(captured_evidence(samples), project_root, warnings)
    samples = [*samples, *_merged_specs(keys - {_key_of(sample.spec) for sample in samples}, evidence)]
    has_levels = evidence.source == "captures" and any(row.level is not None for row in planned)
    evidence = evidence if has_levels else evidence.without_levels()
    done = _finished(keys, samples, evidence)
    kinds = {_key_of(row.spec): kind_of(row.level if has_levels else None, row.n_tasks) for row in planned}
    use_sizes = any(kind.size for kind in kinds.values())
    model, cost_model = (pool.fit(use_sizes) for pool in pools_of(evidence.samples))
    sizes = Sizes.of(evidence.samples)

    items = []
    for row in planned:
        key = _key_of(row.spec)
        actual = done[key].work if key in done else None
        forecast = model.one(kinds[key]) if model and actual is None else None
        work = forecast.centre if forecast else actual
        size = sizes.name(work) if sizes and work is not None else None
        items.append(row._replace(actual=actual, forecast=forecast, size=size))

    to_do = Counter(kind for key, kind in kinds.items() if key not in done)
    others = [quoted(sample.spec) for sample in done.values() if sample.counting != evidence.counting]
    if others:
        warnings = [*warnings, f"the work of {some(others)} was counted another way and is not in the totals"]
    return Backlog(
        evidence,
        tuple(items),
        tuple(_burndown(kinds, done, model, evidence)),
        Cost.sum(sample.cost for sample in done.values()),
        Dollars.of(cost_model.total(to_do), evidence.samples) if cost_model else None,
        tuple(warnings),
    )


def _merged_specs(keys: set[str], evidence: Evidence) -> Iterator[Sample]:
    """The specs among `keys` that a merged branch is named after, as `cart` is by `cart` or `feature/cart`."""
    for change in evidence.merged:
        for name in (sample_of_change(change).spec, *change.other_branches):
            spec = name if _key_of(name) in keys else name.rpartition("/")[2]
            if _key_of(spec) in keys:
                yield sample_of_change(change)._replace(spec=spec)
                change = change._replace(work=0, cost=Cost(), unpriced=0)  # the first spec has all of its spend


def _finished(keys: set[str], samples: Sequence[Sample], evidence: Evidence) -> dict[str, Sample]:
    """The captured specs among `keys`, in the order that they were finished."""
    done: dict[str, Sample] = {}
    for sample in samples:
        key = _key_of(sample.spec)
        if key not in keys:
            continue
        earlier = done.pop(key, None)
        if earlier and earlier.counting == sample.counting:
            sample = sample._replace(work=earlier.work + sample.work, cycles=earlier.cycles + sample.cycles)
        elif earlier and earlier.counting == evidence.counting:
            sample = earlier
        done[key] = sample
    return done


def _burndown(
    kinds: Mapping[str, ItemFeatures], done: Mapping[str, Sample], model: PooledModel | None, evidence: Evidence
) -> Iterator[BurndownPoint]:
    left = Counter(kinds.values())
    spent: float = 0

    def step(spec: str, captured_at: str) -> BurndownPoint:
        count = left.total()
        work = model.total(left) if model else None if count else Range(0, 0, 0)
        return BurndownPoint(spec, captured_at, count, spent, work)

    yield step("", "")
    for key, sample in done.items():
        left[kinds[key]] -= 1
        spent += sample.work if sample.counting == evidence.counting else 0
        yield step(sample.spec, sample.captured_at)
