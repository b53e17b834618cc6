"""How each measure changed from one side to the other, and whether that is beyond noise."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import NamedTuple

from outlay.core.money import Cost
from outlay.core.round import Round, Spend
from outlay.core.stop_reasons import StopReason
from outlay.core.words import count
from outlay.rounds.compare.report import Change, ChangeVerdict, ComparedConfiguration, Unit
from outlay.rounds.diagnosis import Cause, FieldResult, field_results
from outlay.rounds.grid import CaseResult, attempts_of, bill_of, cost_per, spends_of
from outlay.rounds.load import is_own
from outlay.stats.paired import Estimate, Ratio, difference, log_ratio
from outlay.stats.repeats import ROUND_SPEED_SPREAD

PendingChange = Change | Callable[[float], Change]
"""A change that cannot be tested, or a function that tests it with a given chance of a false alarm."""

_WIDEST_LOG_MARGIN = math.log(1000)


class CaseFigures(NamedTuple):
    """One case on one side."""

    row: CaseResult
    cost: Cost
    billed: Cost | None
    seconds: float
    timed_runs: int
    fields: dict[str, FieldResult]


class Side(NamedTuple):
    """One configuration of one round. Both sides of a comparison have the same cases, in the same order."""

    summary: ComparedConfiguration
    round: Round
    rows: Sequence[CaseResult]
    cases: Sequence[CaseFigures]
    causes: Sequence[Cause]


def case_figures(round: Round, row: CaseResult, has_bills: bool) -> CaseFigures:
    attempts, spends = attempts_of([row]), spends_of(round, [row])
    timed = [each for each in attempts if each.seconds is not None and each.stop_reason != StopReason.CACHED]
    return CaseFigures(
        row,
        cost=Cost.sum(spend.cost for spend in spends),
        billed=bill_of(Spend.sum(spends)) if has_bills else None,
        seconds=sum(each.seconds or 0 for each in timed),
        timed_runs=len({each.repeat for each in timed}),
        fields=field_results([row]) if any(each.scores for each in attempts) else {},
    )


def all_pass_chances(rows: Sequence[CaseResult], k: int, at_best: bool = False) -> list[float]:
    """Each case's pass^k, or what it would be if every run that might have passed had."""
    passes = [row.passed + row.maybe_passed if at_best else row.passed for row in rows]
    chances = {passed: math.comb(passed, k) / math.comb(len(rows[0].slots), k) for passed in set(passes)}
    return [chances[passed] for passed in passes]


def changes(a: Side, b: Side, k: int, alpha: float) -> tuple[Change, ...]:
    """Every measure's change, with at most the chance `alpha` that noise makes any of them better or worse.

    The pass rate has half of that chance, and the other measures that can be tested share the rest.
    """
    pass_rate = _pass_change(a, b, 1)
    others = [
        *([_pass_change(a, b, k)] if k > 1 else []),
        *_field_changes(a, b),
        _cost_change(a, b, "cost"),
        *([_cost_change(a, b, "billed")] if a.summary.billed and b.summary.billed else []),
        _time_change(a, b),
    ]
    tested = sum(map(callable, others))
    return (
        pass_rate(alpha / 2 if tested else alpha),
        *(each(alpha / 2 / tested) if callable(each) else each for each in others),
    )


def _untested(measure: str, label: str, unit: Unit, before: Ratio, after: Ratio, field: str = "") -> Change:
    return Change(measure, field, label, unit, before.value, after.value, len(before.numerators), ChangeVerdict.UNKNOWN)


def _mean(values: Sequence[float]) -> Ratio:
    return Ratio(values, [1] * len(values))


def _paired(a: Side, b: Side, has_figure: Callable[[CaseFigures], object]) -> list[list[CaseFigures]]:
    """Each side's figures for the cases in which both have one."""
    pairs = [(x, y) for x, y in zip(a.cases, b.cases, strict=True) if has_figure(x) and has_figure(y)]
    return [[x for x, _ in pairs], [y for _, y in pairs]]


def _pass_change(a: Side, b: Side, k: int) -> Callable[[float], Change]:
    measure, label = ("pass_rate", "Pass rate") if k == 1 else ("pass_hat_k", f"pass^{k}")
    before, after = _mean(all_pass_chances(a.rows, k)), _mean(all_pass_chances(b.rows, k))

    def test(alpha: float) -> Change:
        change = _with_interval(_untested(measure, label, "share", before, after), difference(before, after), alpha)
        if change.verdict is not ChangeVerdict.UNKNOWN and (reason := _why_undecided(a, b, k, change, alpha)):
            return replace(change, verdict=ChangeVerdict.UNKNOWN, cases_needed=None, reason=reason)
        return change

    return test


def _why_undecided(a: Side, b: Side, k: int, change: Change, alpha: float) -> str:
    """Why the verdict on passes cannot stand: the runs with no verdict could reverse it. Empty if they could not."""
    if all(side.summary.runs.unjudged == side.summary.runs.planned for side in (a, b)):
        return "no run has a verdict"
    is_worse = change.verdict is ChangeVerdict.WORSE
    maybe_passed = sum(row.maybe_passed for row in (b if is_worse else a).rows)
    absent = 0
    if not is_worse and "cases" in b.round.plan.inferred:  # a case with no row may be one that B crashed on
        absent = len({case.id for case in a.round.plan.cases} - {case.id for case in b.round.plan.cases})
    reasons = [f"{'B' if is_worse else 'A'} lacks a verdict for {count(maybe_passed, 'run')}"] if maybe_passed else []
    reasons += [f"B has no run of {count(absent, 'case')} of A"] if absent else []
    if not reasons:
        return ""
    before = _mean(all_pass_chances(a.rows, k, at_best=not is_worse) + [1.0] * absent)
    after = _mean(all_pass_chances(b.rows, k, at_best=is_worse) + [0.0] * absent)
    return "" if _verdict(change, difference(before, after), alpha) is change.verdict else ", and ".join(reasons)


def _field_changes(a: Side, b: Side) -> Iterator[PendingChange]:
    for name in dict.fromkeys(name for case in (*a.cases, *b.cases) for name in case.fields):
        yield from _changes_of_field(a, b, name)


def _changes_of_field(a: Side, b: Side, name: str) -> Iterator[PendingChange]:
    sides = [[case.fields[name] for case in side] for side in _paired(a, b, lambda case: name in case.fields)]
    for measure, wrong in (("precision", "unexpected"), ("recall", "missing")):
        before, after = (
            Ratio([each.matched for each in side], [each.matched + getattr(each, wrong) for each in side])
            for side in sides
        )
        untested = _untested(measure, f"{measure.capitalize()} of {name}", "share", before, after, name)
        if untested.a is not None and untested.b is not None:
            yield partial(_with_interval, untested, difference(before, after))
        elif untested.a is not None or untested.b is not None:
            yield replace(untested, reason=f"{'A' if untested.a is None else 'B'} has no items")


def _cost_change(a: Side, b: Side, kind: str) -> PendingChange:
    """`kind` is `cost` or `billed`."""
    cost_of: Callable[[CaseFigures], Cost] = attrgetter(kind)
    # A run that was paid for but not graded would make its case's passes look dear.
    sides = _paired(a, b, lambda case: not (cost_of(case).unknown or case.row.maybe_passed))
    before, after = (
        Ratio([float(cost_of(case).known) for case in side], [case.row.passed for case in side]) for side in sides
    )
    total_a, total_b = (Cost.sum(map(cost_of, side)) for side in sides)
    untested = replace(
        _untested(f"{kind}_per_passed_run", f"{kind.capitalize()} per pass", "money", before, after),
        a=cost_per(total_a, int(sum(before.denominators))),
        b=cost_per(total_b, int(sum(after.denominators))),
    )
    if not untested.cases:
        return replace(untested, reason="no case is fully priced and graded")
    if untested.a is None or untested.b is None:
        return replace(untested, reason=f"{'A' if untested.a is None else 'B'} has no pass")
    if total_a.known and total_b.known and (total_a.basis, total_a.currency) != (total_b.basis, total_b.currency):
        return replace(untested, reason=f"A's cost is {total_a.basis}, B's is {total_b.basis}")
    return _amount_change(untested, before, after)


def _time_change(a: Side, b: Side) -> PendingChange:
    sides = _paired(a, b, lambda case: case.timed_runs)
    before, after = (Ratio([case.seconds for case in side], [case.timed_runs for case in side]) for side in sides)
    untested = _untested("seconds_per_run", "Time per run", "seconds", before, after)
    if not untested.cases:
        return replace(untested, reason="not recorded")
    # Outlay shuffles one round's configurations together, so that a slow hour is slow for them all.
    drift = 0.0 if a.round is b.round and is_own(a.round) else ROUND_SPEED_SPREAD * math.sqrt(2)
    return _amount_change(untested, before, after, drift)


def _amount_change(untested: Change, before: Ratio, after: Ratio, shared_error: float = 0.0) -> PendingChange:
    if before.value and after.value:
        return partial(_with_interval, untested, log_ratio(before, after)._replace(shared_error=shared_error))
    if before.value == after.value:
        return replace(untested, verdict=ChangeVerdict.WITHIN_NOISE, change=0.0, reason="both are 0")
    # There is no ratio to 0, but the plain difference can still be told from noise.
    estimate = difference(before, after)._replace(least_error=0.0)
    return lambda alpha: replace(untested, verdict=_verdict(untested, estimate, alpha), reason="one side is 0")


def _with_interval(untested: Change, estimate: Estimate, alpha: float) -> Change:
    verdict, margin = _verdict(untested, estimate, alpha), estimate.margin(alpha)
    needed = estimate.cases_needed(alpha) if verdict is ChangeVerdict.WITHIN_NOISE else None
    shown = _within_one if untested.unit == "share" else math.expm1
    change = replace(untested, verdict=verdict, change=shown(estimate.change), cases_needed=needed)
    if verdict is ChangeVerdict.UNKNOWN or (untested.unit != "share" and margin > _WIDEST_LOG_MARGIN):
        return replace(change, reason="too few cases for an interval")
    return replace(change, low=shown(estimate.change - margin), high=shown(estimate.change + margin))


def _within_one(difference: float) -> float:
    return max(-1.0, min(1.0, difference))


def _verdict(untested: Change, estimate: Estimate, alpha: float) -> ChangeVerdict:
    if estimate.cases < 2:
        return ChangeVerdict.UNKNOWN
    if untested.unit == "share" and estimate._replace(error=0.0).margin(alpha) >= 1:
        return ChangeVerdict.UNKNOWN  # with so few cases, even a fall from all to none would be within noise
    if abs(estimate.change) <= estimate.margin(alpha):
        return ChangeVerdict.WITHIN_NOISE
    return ChangeVerdict.BETTER if (estimate.change > 0) == (untested.unit == "share") else ChangeVerdict.WORSE
