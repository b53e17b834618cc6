"""Forecasts what the next spec will take, and tests such forecasts on the project's own history."""

from dataclasses import dataclass, replace
from statistics import median
from typing import TYPE_CHECKING, Any, Literal

from outlay.estimate.aria import read_settings
from outlay.estimate.cycles import Attention, read_cycles, whole_or_none
from outlay.estimate.samples import (
    Dollars,
    Evidence,
    Sample,
    Sizes,
    best_evidence,
    captured_evidence,
    kind_of,
    pools_of,
    replay,
    samples_of,
    work_range_json,
)
from outlay.files.text import StrPath
from outlay.stats.pooled import FEWEST_ITEMS, LEVEL, Range

if TYPE_CHECKING:
    from outlay.estimate.changes.report import Changes


@dataclass(frozen=True, slots=True)
class Forecast:
    spec_level: int | None
    evidence: Evidence
    have: int = 0
    """Samples at this level."""
    need: int = 0
    median_work_metric: float | None = None
    """The median of this level alone. None while there are too few."""
    bootstrap: float | None = None
    """The configured seed, which is not a measurement."""
    range: Range | None = None
    """The 80% range of the work metric, from every level's samples."""
    n_tasks: int | None = None
    """Set if the task count refined the ranges."""
    cost: Dollars | None = None
    sizes: Sizes | None = None
    size: str | None = None
    attention: Attention | None = None
    """The medians at this level."""
    warnings: tuple[str, ...] = ()

    @property
    def status(self) -> Literal["ok", "insufficient"]:
        return "insufficient" if self.median_work_metric is None else "ok"

    def to_json(self) -> dict[str, Any]:
        answer: dict[str, Any] = {"status": self.status, "spec_level": self.spec_level}
        if self.spec_level is None:
            answer = {"status": self.status, "reason": "no_spec_level"}
        elif self.status == "ok":
            answer |= {"n": self.have, "median_work_metric": self.median_work_metric}
        else:
            answer |= {"have": self.have, "need": self.need, "bootstrap": self.bootstrap, "uncalibrated": True}
        return answer | {
            "range": work_range_json(self.range),
            "typical_work_metric": self.range and round(self.range.centre),
            "n_tasks": self.n_tasks,
            "cost": self.cost and self.cost.to_json("typical"),
            "size": self.size,
            "sizes": self.sizes and self.sizes.to_json(),
            "attention": self.attention and self.attention.to_json(),
            **self.evidence.to_json(),
        }


def forecast(spec_level: int | None = None, *, n_tasks: int | None = None, project_root: StrPath = ".") -> Forecast:
    """The median work at `spec_level`, with 80% ranges for work and list price. Bad files only give warnings.

    With no level, the ranges are for work of any level. With too few captures, they come from merged changes.
    """
    spec_level, n_tasks = whole_or_none(spec_level), whole_or_none(n_tasks)
    warnings: list[str] = []
    settings = read_settings(project_root, warnings)
    samples = samples_of(read_cycles(project_root, warnings))
    captured = captured_evidence(samples, spec_level, 0 if spec_level is None else settings.min_samples)
    same = [sample for sample in captured.samples if spec_level is not None and sample.level == spec_level]
    enough = len(same) >= settings.min_samples
    evidence = captured if enough else best_evidence(captured, project_root, warnings)
    ranges = _ranges_from(evidence, spec_level, n_tasks)
    if kind_of(spec_level, n_tasks).size and not ranges.n_tasks:
        warnings.append(f"the task count was not used: that takes {FEWEST_ITEMS} cycles captured with --n-tasks")
    return replace(
        ranges,
        have=len(same),
        need=settings.min_samples,
        median_work_metric=median(sample.work for sample in same) if enough else None,
        bootstrap=None if enough or spec_level is None else settings.bootstrap(spec_level),
        attention=_median_attention(same, settings.min_samples),
        warnings=tuple(warnings),
    )


def next_change(changes: "Changes", project_root: StrPath) -> Forecast:
    """The ranges of `forecast` with no level, for a project whose changes are already known."""
    captured = captured_evidence(samples_of(read_cycles(project_root, [])))
    return _ranges_from(best_evidence(captured, project_root, [], changes))


def _ranges_from(evidence: Evidence, spec_level: int | None = None, n_tasks: int | None = None) -> Forecast:
    """The ranges and the size alone. Merged changes have no levels, so a level does not move their ranges."""
    kind = kind_of(None if evidence.source == "git" else spec_level, n_tasks)
    samples = (evidence.without_levels() if spec_level is None else evidence).samples
    work, cost = pools_of(samples)
    work_range, cost_range, sizes = work.predict(kind), cost.predict(kind), Sizes.of(samples)
    return Forecast(
        spec_level,
        evidence,
        range=work_range,
        n_tasks=kind.size if work.sized_count >= FEWEST_ITEMS else None,
        cost=Dollars.of(cost_range, samples) if cost_range else None,
        sizes=sizes,
        size=sizes.name(work_range.centre) if sizes and work_range else None,
    )


def _median_attention(samples: list[Sample], need: int) -> Attention | None:
    known = [attention for sample in samples if (attention := sample.attention)]
    if len(known) < need:
        return None
    prompts = median(attention.prompts for attention in known)
    return Attention(round(prompts), round(median(attention.estimated_minutes for attention in known), 1))


@dataclass(frozen=True, slots=True)
class Backtest:
    evidence: Evidence
    trials: tuple[Sample, ...]
    """The samples that had a forecast."""
    warnings: tuple[str, ...] = ()

    def count(self, outcome: str) -> int:
        return sum(trial.outcome == outcome for trial in self.trials)

    @property
    def coverage(self) -> float | None:
        return self.count("within") / len(self.trials) if self.trials else None

    @property
    def median_error(self) -> float | None:
        """The median factor between a forecast's centre and the truth, whichever is larger."""
        ratios = [each.forecast.centre / each.work for each in self.trials if each.forecast and each.work >= 1]
        return median(max(ratio, 1 / ratio) for ratio in ratios) if ratios else None

    @property
    def median_width(self) -> float | None:
        """The median factor from a range's low end to its high end."""
        widths = [each.forecast.high / each.forecast.low for each in self.trials if each.forecast]
        return median(widths) if widths else None

    def to_json(self) -> dict[str, Any]:
        return {
            "status": "ok" if self.trials else "insufficient",
            "forecasts": len(self.trials),
            **{outcome: self.count(outcome) for outcome in ("within", "below", "above")},
            "coverage": self.coverage,
            "level": LEVEL,
            "median_error": self.median_error,
            "median_width": self.median_width,
            **self.evidence.to_json(),
            "by_spec": [
                {
                    "spec": trial.spec,
                    "spec_level": trial.level,
                    "work_metric": trial.work,
                    "range": work_range_json(trial.forecast),
                    "outcome": trial.outcome,
                }
                for trial in self.trials
            ],
        }


def backtest(*, project_root: StrPath = ".") -> Backtest:
    """Forecast each spec, or merged change, from those before it, and count how often the 80% range held."""
    warnings: list[str] = []
    captured = captured_evidence(samples_of(read_cycles(project_root, warnings)))
    evidence = best_evidence(captured, project_root, warnings)
    trials = tuple(trial for trial in replay(evidence.samples) if trial.forecast)
    return Backtest(evidence, trials, tuple(warnings))
