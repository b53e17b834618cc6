"""How well forecasts would have done on a project's own history."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from outlay.estimate.cycles import read_cycles
from outlay.estimate.samples import Evidence, Sample, add_work, choose_evidence, gather, median, work_range_json
from outlay.files.text import StrPath
from outlay.stats.pooled import LEVEL, Pool, Range


class Trial(NamedTuple):
    """A sample beside what the samples before it foretold."""

    sample: Sample
    forecast: Range | None
    """None while there were too few."""

    @property
    def outcome(self) -> str:
        """`below`, `within` or `above` the range; empty if there was none."""
        if not self.forecast:
            return ""
        if self.forecast.holds(self.sample.work):
            return "within"
        return "below" if self.sample.work < self.forecast.low else "above"

    def to_json(self) -> dict[str, Any]:
        return {
            "spec": self.sample.spec,
            "spec_level": self.sample.level,
            "work_metric": self.sample.work,
            "range": work_range_json(self.forecast),
            "outcome": self.outcome,
        }


def replay(samples: Sequence[Sample]) -> Iterator[Trial]:
    """Forecast each sample from those before it that were counted the same way."""
    pools = {"corrected": Pool(), "original": Pool()}
    for sample in samples:
        pool = pools[sample.counting]
        yield Trial(sample, pool.predict(sample.kind))
        add_work(pool, sample)


@dataclass(frozen=True, slots=True)
class Backtest:
    evidence: Evidence
    trials: tuple[Trial, ...]
    """Those that had a forecast."""
    warnings: tuple[str, ...] = ()

    def count(self, outcome: str) -> int:
        return sum(trial.outcome == outcome for trial in self.trials)

    @property
    def coverage(self) -> float | None:
        return self.count("within") / len(self.trials) if self.trials else None

    @property
    def median_error(self) -> float | None:
        """The median factor between a forecast's centre and the truth, whichever is larger."""
        ratios = [forecast.centre / sample.work for sample, forecast in self.trials if forecast and sample.work >= 1]
        return median(max(ratio, 1 / ratio) for ratio in ratios) if ratios else None

    @property
    def median_width(self) -> float | None:
        """The median factor from a range's low end to its high end."""
        widths = [forecast.high / forecast.low for _, forecast in self.trials if forecast]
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
            "by_spec": [trial.to_json() for trial in self.trials],
        }


def backtest(*, project_root: StrPath = ".") -> Backtest:
    """Forecast each spec from the ones finished before it, and count how often the 80% range held."""
    warnings: list[str] = []
    evidence = choose_evidence(gather(read_cycles(project_root, warnings).cycles.values()))
    trials = tuple(trial for trial in replay(evidence.samples) if trial.forecast)
    return Backtest(evidence, trials, tuple(warnings))
