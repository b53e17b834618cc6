"""Boils one configuration's grid down to what a comparison needs: a few figures for each case."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache

from outlay.core.money import Cost
from outlay.core.round import Outcome, Round
from outlay.release.diagnosis import Cause, FieldResult, causes, field_results
from outlay.release.grid import LOST, CaseResult
from outlay.release.report import RunCounts


@dataclass(frozen=True, slots=True)
class Tally:
    """Each sequence has an item for each case, in the order of `rows`."""

    name: str
    round: Round
    configuration: str
    rows: Sequence[CaseResult]
    passes: Sequence[int]
    lost: Sequence[int]
    """Runs that say nothing of the agent: never recorded, cut off from outside, or answered from a cache."""
    costs: Sequence[Cost]
    seconds: Sequence[float]
    timed_runs: Sequence[int]
    fields: Sequence[dict[str, FieldResult]]
    causes: Sequence[Cause]
    started_at: datetime | None

    @property
    def repeats(self) -> int:
        return self.round.plan.repeats

    @property
    def runs(self) -> RunCounts:
        planned, passed, failed = len(self.rows) * self.repeats, sum(self.passes), sum(row.failed for row in self.rows)
        return RunCounts(planned, passed, failed, planned - passed - failed)

    def all_pass_chances(self, k: int, passes: Sequence[int] | None = None) -> list[float]:
        """Each case's pass^k."""
        chance = cache(lambda passed: math.comb(passed, k) / math.comb(self.repeats, k))
        return list(map(chance, self.passes if passes is None else passes))


def tally(name: str, round: Round, configuration: str, rows: Sequence[CaseResult]) -> Tally:
    lost, costs, seconds, timed_runs, fields, starts = [], [], [], [], [], []
    for row in rows:
        attempts = [attempt for slot in row.slots for attempt in slot.attempts]
        unjudged = [slot for slot in row.slots if slot.outcome is Outcome.UNJUDGED] if row.unjudged else []
        lost.append(sum(slot.stop_reason in LOST for slot in unjudged))
        spent = [attempt.spend.cost for attempt in attempts]
        if not round.journalled:  # a run that left no record may have called the model all the same
            spent += [Cost(unknown=1) for slot in unjudged if not slot.attempts]
        costs.append(Cost.sum(spent))
        times = [(attempt.repeat, attempt.seconds) for attempt in attempts if attempt.seconds is not None]
        seconds.append(sum(each for _, each in times))
        timed_runs.append(len(dict(times)))
        fields.append(field_results([row]) if any(attempt.scores for attempt in attempts) else {})
        starts += [attempt.started_at or attempt.finished_at for attempt in attempts]
    passes = [row.passed for row in rows]
    started_at = min(filter(None, starts), default=round.started_at)
    return Tally(
        name, round, configuration, rows, passes, lost, costs, seconds, timed_runs, fields, causes(rows), started_at
    )
