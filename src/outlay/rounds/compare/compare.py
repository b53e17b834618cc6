"""`compare`: whether B is better or cheaper than A, beyond noise."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from pathlib import PurePath
from statistics import fmean, mode

from outlay.core.memory import uncollected
from outlay.core.money import Cost
from outlay.core.round import Outcome, Round
from outlay.core.stop_reasons import did_no_work
from outlay.core.words import count, some
from outlay.files.text import StrPath
from outlay.rounds.compare.measures import Side, all_pass_chances, case_figures, changes
from outlay.rounds.compare.pairing import pair_configurations, shared_cases
from outlay.rounds.compare.regression import find_regression
from outlay.rounds.compare.report import (
    CauseChange,
    Change,
    ChangeVerdict,
    ComparedConfiguration,
    CompareReport,
    Comparison,
    FlippedCase,
)
from outlay.rounds.diagnosis import causes
from outlay.rounds.grid import CaseResult, RunCounts, attempts_of, cost_per, grids, slots_of
from outlay.rounds.load import RoundPath, load_round
from outlay.stats.paired import share_range
from outlay.stats.regression import can_tell_one_case

LEVEL = 0.95
FAR_APART = timedelta(hours=6)


@uncollected()
def compare(
    a: RoundPath,
    b: RoundPath | None = None,
    *,
    baseline: str | None = None,
    candidate: str | None = None,
    cases: StrPath | None = None,
    repeats: int | None = None,
    encoding: str | None = None,
) -> CompareReport:
    """Compare round `b` with round `a`, case by case; or, without `b`, the configurations of `a` with its first.

    `baseline` names a configuration of `a`, and `candidate` one of `b`. Otherwise two rounds' configurations are
    paired by name. `cases` and `repeats` supply the plan where a source holds none.
    """
    first = load_round(a, cases, repeats, encoding=encoding)
    second = first if b is None else load_round(b, cases, repeats, encoding=encoding)
    return compare_rounds(first, second, baseline, candidate)


def compare_rounds(a: Round, b: Round, baseline: str | None = None, candidate: str | None = None) -> CompareReport:
    """Compare two loaded rounds, or the configurations of one that is passed twice."""
    names = pair_configurations(a, b, baseline, candidate)
    cases, changed, notes = shared_cases(a, b, names)
    k = min(a.plan.repeats, b.plan.repeats)
    if a is b:
        before = after = _sides_of(a, [name for pair in names for name in pair], cases, "", k)
    else:
        labels = _labels(a.source, b.source)
        before = _sides_of(a, [name for name, _ in names], cases, labels[0], k)
        after = _sides_of(b, [name for _, name in names], cases, labels[1], k)
        notes += _unpaired_notes(a, before, baseline) + _unpaired_notes(b, after, candidate)
    summaries = _with_frontier({side.summary.name: side.summary for side in (*before.values(), *after.values())})
    pairs = tuple(_comparison(before[x], after[y], summaries, k, len(names)) for x, y in names)
    frontier = (side for side in summaries.values() if side.on_frontier)
    return CompareReport(
        verdict=_overall(pair.verdict for pair in pairs),
        cases=len(cases),
        changed_cases=tuple(changed),
        k=k,
        level=LEVEL,
        pairs=pairs,
        sides=tuple(summaries.values()),
        frontier=tuple(sorted(frontier, key=lambda side: side.cost_per_run or 0)),
        notes=tuple(dict.fromkeys([*notes, *_round_notes(a, b)])),
    )


def _labels(a: str, b: str) -> tuple[str, str]:
    """As few of the last parts of two paths as tell them apart."""
    in_a, in_b = PurePath(a).parts or (a,), PurePath(b).parts or (b,)
    for parts in range(1, max(len(in_a), len(in_b)) + 1):
        if in_a[-parts:] != in_b[-parts:]:
            return str(PurePath(*in_a[-parts:])), str(PurePath(*in_b[-parts:]))
    return "A", "B"


def _sides_of(round: Round, configurations: Sequence[str], cases: Sequence[str], label: str, k: int) -> dict[str, Side]:
    by_id = {case.id: case for case in round.plan.cases}
    chosen = tuple(dict.fromkeys(configurations))
    plan = replace(round.plan, cases=tuple(by_id[case] for case in cases), configurations=chosen)
    several = len(round.plan.configurations) > 1
    return {
        name: _side(": ".join(filter(None, (label, name if several else ""))), round, name, rows, k)
        for name, rows in grids(replace(round, plan=plan)).items()
    }


def _unpaired_notes(round: Round, paired: dict[str, Side], chosen: str | None) -> list[str]:
    alone = [name for name in round.plan.configurations if name not in paired]
    return [f"Not compared, as only {round.source} has them: {some(alone)}."] if alone and chosen is None else []


def _side(name: str, round: Round, configuration: str, rows: Sequence[CaseResult], k: int) -> Side:
    attempts, runs = attempts_of(rows), RunCounts.of(*rows)
    has_bills = any(attempt.spend.billed for attempt in attempts)
    cases = [case_figures(round, row, has_bills) for row in rows]
    cost, reliability = Cost.sum(case.cost for case in cases), fmean(all_pass_chances(rows, k))
    # Runs in which the agent did no work stay out of the mean, or a round that stopped early would look cheap.
    unmade = sum(slot.outcome is Outcome.UNJUDGED and did_no_work(slot.stop_reason) for slot in slots_of(rows))
    starts = (attempt.started_at or attempt.finished_at for attempt in attempts)
    summary = ComparedConfiguration(
        name=name,
        source=round.source,
        configuration=configuration,
        repeats=round.plan.repeats,
        runs=runs,
        pass_rate=runs.passed / runs.planned,
        pass_hat_k=reliability,
        pass_hat_k_range=share_range(reliability, len(rows), LEVEL),
        cost=cost,
        billed=Cost.sum(case.billed for case in cases if case.billed) if has_bills else None,
        cost_per_run=cost_per(cost, runs.planned - unmade),
        cost_per_passed_run=cost_per(cost, runs.passed),
        started_at=min(filter(None, starts), default=round.started_at),
    )
    return Side(summary, round, rows, cases, causes(rows))


def _with_frontier(by_name: dict[str, ComparedConfiguration]) -> dict[str, ComparedConfiguration]:
    """The sides, with `on_frontier` set for those on the commonest basis of cost. The pass rate breaks ties."""
    sides = by_name.values()
    basis = mode([side.cost.basis for side in sides if side.cost_per_run] or ["list"])
    placed = [
        side for side in sides if side.cost_per_run is not None and (side.cost.basis == basis or not side.cost_per_run)
    ]

    def beats(one: ComparedConfiguration, other: ComparedConfiguration) -> bool:
        cost, other_cost = one.cost_per_run or 0, other.cost_per_run or 0
        quality, other_quality = (one.pass_hat_k, one.pass_rate), (other.pass_hat_k, other.pass_rate)
        return cost <= other_cost and quality >= other_quality and (cost, quality) != (other_cost, other_quality)

    return by_name | {
        side.name: replace(side, on_frontier=not any(beats(other, side) for other in placed)) for side in placed
    }


def _comparison(a: Side, b: Side, summaries: dict[str, ComparedConfiguration], k: int, comparisons: int) -> Comparison:
    moved = changes(a, b, k, (1 - LEVEL) / comparisons)
    verdict = _overall(change.verdict for change in moved if change.unit != "seconds")
    if verdict in (ChangeVerdict.WITHIN_NOISE, ChangeVerdict.BETTER) and moved[0].verdict is ChangeVerdict.UNKNOWN:
        verdict = ChangeVerdict.UNKNOWN  # cheaper is not better while the pass rate may have fallen
    regression = find_regression(a.rows, b.rows, comparisons)
    notes = list(_comparison_notes(a, b, moved))
    if not can_tell_one_case(a.summary.repeats, b.summary.repeats, comparisons):
        notes.append(
            "With so few runs, even a case that goes from always passing to always failing may be chance. "
            f"Ruling that out takes {regression.repeats_needed} runs a side."
        )
    return Comparison(
        a=summaries[a.summary.name],
        b=summaries[b.summary.name],
        verdict=verdict,
        regression=regression,
        changes=moved,
        flips=_flipped_cases(a.rows, b.rows),
        causes=_cause_changes(a, b),
        notes=tuple(notes),
    )


def _overall(verdicts: Iterable[ChangeVerdict]) -> ChangeVerdict:
    found = set(verdicts)
    if {ChangeVerdict.BETTER, ChangeVerdict.WORSE} <= found:
        return ChangeVerdict.MIXED
    order = (ChangeVerdict.MIXED, ChangeVerdict.WORSE, ChangeVerdict.BETTER, ChangeVerdict.WITHIN_NOISE)
    return next((each for each in order if each in found), ChangeVerdict.UNKNOWN)


def _flipped_cases(a: Sequence[CaseResult], b: Sequence[CaseResult]) -> tuple[FlippedCase, ...]:
    def gain(x: CaseResult, y: CaseResult) -> float:
        return y.passed / len(y.slots) - x.passed / len(x.slots)

    flipped = [
        (x, y)
        for x, y in zip(a, b, strict=True)
        if (x.passed == 0) != (y.passed == 0) or (x.status == "passed") != (y.status == "passed")
    ]
    return tuple(
        FlippedCase(x.case.id, "improved" if gain(x, y) > 0 else "regressed", RunCounts.of(x), RunCounts.of(y))
        for x, y in sorted(flipped, key=lambda pair: (gain(*pair) > 0, -abs(gain(*pair))))
    )


def _cause_changes(a: Side, b: Side) -> tuple[CauseChange, ...]:
    before, after = ({(each.outcome, each.cause): each.runs for each in side.causes} for side in (a, b))
    found = [CauseChange(*cause, before.get(cause, 0), after.get(cause, 0)) for cause in before | after]

    def size(cause: CauseChange) -> int:
        return abs(cause.b * a.summary.repeats - cause.a * b.summary.repeats)

    return tuple(sorted(filter(size, found), key=size, reverse=True))


def _comparison_notes(first: Side, second: Side, moved: Sequence[Change]) -> Iterator[str]:
    a, b = first.summary, second.summary
    for side, holds in ((a, first.round.holds), (b, second.round.holds)):
        if side.runs.unjudged:
            lacking = f"{side.runs.unjudged:,} of {count(side.runs.planned, 'run')}"
            yield f"{side.name} has no verdict for {lacking}, which count as not passed."
        for blocker in holds:
            if blocker.configuration in (None, side.configuration):
                yield f"{side.name}: {blocker.reason}"
    for change in moved:
        if 0 < change.cases < len(first.rows):
            known = f"{change.cases:,} of {count(len(first.rows), 'case')}"
            yield f"{change.label} covers only the {known} for which both {a.name} and {b.name} have it in full."
    if a.started_at and b.started_at and (gap := abs(b.started_at - a.started_at)) >= FAR_APART:
        apart = count(gap.days, "day") if gap.days >= 2 else count(round(gap / timedelta(hours=1)), "hour")
        yield (
            f"{a.name} and {b.name} ran {apart} apart. A model can drift under one name, "
            "so run both together before you put a change down to your own."
        )
    if known_failures := [row.case.id for row in second.rows if row.case.known_failure]:
        yield f"Not tested for a fall, as {count(len(known_failures), 'known failure')}: {some(known_failures)}."


def _round_notes(a: Round, b: Round) -> Iterator[str]:
    for label, round, other in zip(_labels(a.source, b.source), (a, b), (b, a), strict=True):
        shared = {*other.notes, *other.cost_caveats}
        yield from (note if note in shared else f"{label}: {note}" for note in (*round.cost_caveats, *round.notes))
        if round.plan.part:
            yield f"{label if a is not b else 'The round'} ran part of its suite: {round.plan.part}."
    if a.plan.repeats != b.plan.repeats:
        yield f"A has {count(a.plan.repeats, 'run')} of each case, and B has {b.plan.repeats:,}."
    if a.plan.max_attempts != b.plan.max_attempts:
        yield f"A allows {count(a.plan.max_attempts or 1, 'attempt')} at a run, and B {b.plan.max_attempts or 1:,}."
    if a.price_book and b.price_book and a.price_book != b.price_book:
        yield f"The rates differ, which moves cost too: {a.price_book} for A, and {b.price_book} for B."
