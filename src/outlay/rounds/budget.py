"""What the next round will cost and take, from earlier ones."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, Generic, NamedTuple, TypeVar

from outlay.core.json_form import fields_json
from outlay.core.memory import uncollected
from outlay.core.money import EXACT, Basis, Cost, share
from outlay.core.plan import Plan
from outlay.core.policy import allowance
from outlay.core.round import NO_SPEND, Attempt, Outcome, Round
from outlay.core.stop_reasons import StopReason, is_whole_run
from outlay.core.words import count, some
from outlay.files.text import StrPath
from outlay.graders.cases import load_cases
from outlay.rounds.diagnosis import unpriced
from outlay.rounds.grid import Slot, elapsed_seconds, grids, slots_of, span_of
from outlay.rounds.load import RoundPath, load_history
from outlay.rounds.policy import PolicyChoice, in_words
from outlay.stats.passing import CaseHistory, chance_within
from outlay.stats.repeats import ROUND_SPEED_SPREAD
from outlay.stats.student import t_quantile

LEVEL = 0.8
LEAST_CHANCE = 0.001
"""Below this the chance of a release is too rough to divide a cost by."""
_NORMAL_QUANTILE = 1.28155
"""For `LEVEL`, written out since `statistics` is slow to import."""
T = TypeVar("T", Decimal, float)
EarlierRuns = dict[str, list[Slot]]
"""For each planned configuration, the earlier runs in which the agent worked to an end."""


class Range(NamedTuple, Generic[T]):
    """An expected total and its 80% range, which takes two earlier runs."""

    expected: T
    low: T | None
    high: T | None


class ReleaseOutlook(NamedTuple):
    """How likely the next round is to meet its policy, and so what a release is expected to cost."""

    policy: str
    """In words."""
    chance: float
    """That every configuration meets the policy in one round."""
    by_configuration: dict[str, float]
    expected_cost: Decimal | None
    """The round's cost, the judge's included, over `chance`. None if that is unknown, or the chance is too small."""


@dataclass(frozen=True, slots=True)
class Budget:
    """What a planned round is expected to cost and take."""

    runs: int
    cost: Range[Decimal] | None
    seconds: Range[float] | None
    judge_cost: Range[Decimal] | None
    release: ReleaseOutlook | None
    """None if the plan has retries, or a configuration has no earlier verdict on any case that gates."""
    basis: Basis
    cases: int
    repeats: int
    configurations: tuple[str, ...]
    history_runs: int
    notes: tuple[str, ...]
    """What the history lacks, and what was assumed."""
    price_books: tuple[str, ...]
    """The price books that priced the history."""

    def to_json(self) -> dict[str, Any]:
        return fields_json(self) | {"currency": "USD", "level": LEVEL}


@uncollected()
def budget_round(
    round: RoundPath,
    cases: StrPath | None,
    repeats: int | None,
    configuration: str | None,
    encoding: str | None,
    policy: PolicyChoice,
) -> Budget:
    """Project the next round from a recorded one. `cases`, `repeats` and `policy` are the next round's."""
    planned = () if cases is None else load_cases(cases, encoding)
    history = load_history(round, planned, configuration, encoding)
    cases_now = planned or history.plan.cases
    ids = {case.id for case in cases_now}
    plan = replace(
        history.plan,
        cases=cases_now,
        left_out=frozenset(pair for pair in history.plan.left_out if pair[1] in ids),
        repeats=history.plan.repeats if repeats is None else repeats,
    )
    plan.check_size()
    return project_budget([history], policy.applied_to(plan))


def project_budget(history: Sequence[Round], plan: Plan) -> Budget:
    """The budget of `plan`. Cost scales each configuration's mean run, and time the time waited, gaps included."""
    runs, notes = _earlier_runs(history, plan)
    attempts = [attempt for each in runs.values() for run in each for attempt in run.attempts]
    notes += unpriced(attempts)
    notes += dict.fromkeys(caveat for round in history for caveat in round.cost_caveats)
    bases = {attempt.spend.cost.basis for attempt in attempts if attempt.spend.cost.known}
    if len(bases) > 1:
        notes.append("Recorded costs and list prices are never added; project one --configuration at a time.")
    seconds = _projected_seconds(history, plan, runs, notes)
    judged = any(attempt.judge_spend is not NO_SPEND and attempt.judge_spend != NO_SPEND for attempt in attempts)
    cost = _projected_cost(plan, runs, lambda attempt: attempt.spend.cost) if len(bases) < 2 else None
    judge_cost = _projected_cost(plan, runs, lambda attempt: attempt.judge_spend.cost) if judged else None
    return Budget(
        runs=plan.runs,
        cost=cost,
        seconds=seconds,
        judge_cost=judge_cost,
        release=_release_outlook(plan, runs, [cost, judge_cost] if judged else [cost]),
        basis=min(bases, default="list"),
        cases=len(plan.cases),
        repeats=plan.repeats,
        configurations=plan.configurations,
        history_runs=sum(map(len, runs.values())),
        notes=tuple(notes),
        price_books=tuple(dict.fromkeys(round.price_book for round in history if round.price_book)),
    )


def _earlier_runs(history: Sequence[Round], plan: Plan) -> tuple[EarlierRuns, list[str]]:
    """The runs to project from, and notes on what they lack."""
    runs: EarlierRuns = {name: [] for name in plan.configurations}
    lost = cached = 0
    for round in history:
        for name, rows in grids(round).items():
            for slot in slots_of(rows if name in runs else ()):
                if is_whole_run(reason := slot.stop_reason):
                    runs[name].append(slot)
                elif reason == StopReason.CACHED:
                    cached += 1
                elif slot.attempts or not round.sampled:
                    lost += 1
    notes = list(_history_notes(plan, runs, lost))
    if cached:
        notes.append(f"A cache answered {count(cached, 'run')} of the history, which the means leave out.")
    return runs, notes


def _history_notes(plan: Plan, runs: EarlierRuns, lost: int) -> Iterator[str]:
    if unseen := [name for name, each in runs.items() if not each]:
        yield f"There is no earlier run of {some(unseen)}."
        return
    every = [run.attempts for each in runs.values() for run in each]
    if lost:
        yield f"The history is partial: {lost:,} of its {count(lost + len(every), 'run')} left no whole record."
    if unknown := sum(any(attempt.spend.cost.unknown for attempt in run) for run in every):
        yield f"The history is partial: the cost of {count(unknown, 'run')} is unknown, and is left out of the mean."
    if errors := sum(bool(run[-1].error) and run[-1].outcome is Outcome.UNJUDGED for run in every):
        yield f"The history is partial: {count(errors, 'run')} ended in an error, and a whole run may cost more."
    if new := len({case.id for case in plan.cases} - {run[0].case for run in every}):
        yield f"The history has no run of {count(new, 'case')}; the others' mean stands in."


def _release_outlook(plan: Plan, runs: EarlierRuns, costs: Sequence[Range[Decimal] | None]) -> ReleaseOutlook | None:
    if plan.max_attempts:
        return None
    chances = {}
    for name, earlier in runs.items():
        allowed = allowance(plan.policy, plan.cases_of(name), plan.repeats)
        decided = [run for run in earlier if run.attempts[0].case in allowed.by_case and not run.might_have_passed]
        if all(run.outcome is Outcome.UNJUDGED for run in decided):
            return None  # crashes alone, as for want of a key, say nothing of the agent
        made = Counter(run.attempts[0].case for run in decided)
        missed = Counter(run.attempts[0].case for run in decided if run.outcome is not Outcome.PASSED)
        cases = [CaseHistory(missed[case], made[case], most) for case, most in allowed.by_case.items()]
        chances[name] = chance_within(cases, plan.repeats, allowed.in_all)
    chance, expected = math.prod(chances.values()), None
    if chance >= LEAST_CHANCE and all(costs):
        expected = _rounded(share(Cost.sum(Cost(each.expected) for each in costs if each).known, Decimal(chance)))
    words = in_words(plan.policy, plan.repeats) if plan.policy else "every run passes"
    return ReleaseOutlook(words, chance, chances, expected)


def _projected_cost(plan: Plan, runs: EarlierRuns, cost_of: Callable[[Attempt], Cost]) -> Range[Decimal] | None:
    planned = _planned_runs(plan)
    samples, expected = [], Decimal(0)
    for earlier, new_runs in zip(runs.values(), planned, strict=True):
        costs = (Cost.sum(map(cost_of, tries)) if tries[1:] else cost_of(tries[0]) for _, _, tries in earlier)
        known = [cost for cost in costs if not cost.unknown]
        if not known:
            return None
        expected = EXACT.add(expected, share(EXACT.multiply(Cost.sum(known).known, new_runs), len(known)))
        samples.append([float(cost.known) for cost in known])
    factor = _range_factor(samples, planned)
    if factor is None:
        return Range(_rounded(expected), None, None)
    low, high = share(expected, Decimal(factor)), EXACT.multiply(expected, Decimal(factor))
    return Range(_rounded(expected), _rounded(low), _rounded(high))


def _planned_runs(plan: Plan) -> list[int]:
    return [len(plan.cases_of(name)) * plan.repeats for name in plan.configurations]


def _rounded(amount: Decimal) -> Decimal:
    """The amount to six significant digits, which is more than a projection knows."""
    return Decimal(f"{amount:.5e}")


def _projected_seconds(
    history: Sequence[Round], plan: Plan, runs: EarlierRuns, notes: list[str]
) -> Range[float] | None:
    """The time to wait. What it assumes is added to `notes`."""
    if not all(runs.values()):
        return None
    samples = [[run.seconds or 0 for run in each if run.attempts[-1].seconds is not None] for each in runs.values()]
    planned = _planned_runs(plan)
    timings = [timing for round in history if (timing := _elapsed_time(round))]
    if timings:
        expected = sum(seconds for seconds, _ in timings) / sum(ran for _, ran in timings) * plan.runs
    elif all(samples):
        expected = sum(sum(times) / len(times) * new_runs for times, new_runs in zip(samples, planned, strict=True))
        notes.append("The history has no start and finish times, so the time is for one run after another.")
    else:
        return None
    if all(round.sampled for round in history):
        notes.append("The pilot's start-up is scaled along with its runs, so the time errs long.")
    # The next round has a speed of its own, and so had each earlier one.
    drift = ROUND_SPEED_SPREAD * math.sqrt(1 + 1 / (len(timings) or len(history)))
    factor = _range_factor(samples, planned, drift)
    return Range(expected, None, None) if factor is None else Range(expected, expected / factor, expected * factor)


def _elapsed_time(round: Round) -> tuple[float, int] | None:
    """The time that a round took, and the number of whole runs that fell within it."""
    spans, ran = defaultdict(list), set()
    for attempt in round.attempts:
        if span := span_of(attempt):
            spans[attempt.configuration].append(span)
        if (span or round.elapsed_seconds is not None) and is_whole_run(attempt.stop_reason):
            ran.add((attempt.configuration, attempt.case, attempt.repeat))
    seconds = round.elapsed_seconds
    if seconds is None:
        # One file may hold configurations that ran on different days, and nobody waited through the days between.
        together = elapsed_seconds([span for each in spans.values() for span in each]) or 0
        seconds = min(together, sum(elapsed_seconds(each) or 0 for each in spans.values()))
    return (seconds, len(ran)) if ran else None


def _range_factor(samples: list[list[float]], planned: list[int], shared_error: float = 0) -> float | None:
    """The factor either side of a total of `planned` new runs from each sample: a t interval on its logarithm.

    `shared_error` is the standard deviation, on that scale, of what moves all the runs together.
    """
    fewest = min(map(len, samples))
    if fewest < 2:
        return None
    total = variance = 0.0
    for values, new_runs in zip(samples, planned, strict=True):
        mean = sum(values) / len(values)
        total += new_runs * mean
        sample_variance = sum((value - mean) ** 2 for value in values) / (len(values) - 1)
        variance += new_runs * (1 + new_runs / len(values)) * sample_variance
    if not total:
        return 1.0
    own = t_quantile((1 + LEVEL) / 2, fewest - 1) * math.sqrt(variance) / total
    return math.exp(math.hypot(own, _NORMAL_QUANTILE * shared_error))
