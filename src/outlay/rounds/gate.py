"""The release decision: every planned case passes every one of its k runs, or as many as a policy asks."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from outlay.core.errors import OutlayError
from outlay.core.memory import uncollected
from outlay.core.plan import Plan
from outlay.core.policy import unused_tags
from outlay.core.round import NO_SPEND, Blocker, Round, Spend, Verdict
from outlay.core.stop_reasons import StopReason
from outlay.core.words import count, some
from outlay.files.text import StrPath
from outlay.rounds import diagnosis
from outlay.rounds.grid import (
    CaseResult,
    RunCounts,
    attempts_of,
    cost_per,
    elapsed_seconds,
    grids,
    slots_of,
    span_of,
    spends_of,
)
from outlay.rounds.load import RoundPath, is_own, load_round, refuse_suite
from outlay.rounds.policy import PolicyChoice, PolicyResult, judge_policy
from outlay.rounds.report import CaseCounts, ConfigurationResult, GateReport
from outlay.stats.repeats import failure_rate_bound, pass_at_k, pass_hat_k


@uncollected()
def gate(
    round: RoundPath,
    *,
    cases: StrPath | None = None,
    repeats: int | None = None,
    configuration: str | None = None,
    recall_floor: float | None = None,
    min_pass_rate: float | None = None,
    min_passes: int | None = None,
    critical: Sequence[str] = (),
    known_failures: Mapping[str, str] | None = None,
    encoding: str | None = None,
) -> GateReport:
    """Judge a recorded round. `cases` and `repeats` supply the plan where its source holds none.

    For results that Outlay did not run, `min_pass_rate`, `min_passes` and the `critical` tags are a policy, and
    `known_failures` gives the reason for each case that does not gate.
    """
    if recall_floor is not None and not 0 <= recall_floor <= 1:
        raise OutlayError(f"the recall floor is {recall_floor}", "give a share from 0 to 1, such as 0.7")
    refuse_suite(round)
    loaded = load_round(round, cases, repeats, configuration, encoding=encoding)
    if loaded.plan.max_attempts is not None:
        cause = "the round retries until accepted, so it has no release verdict"
        raise OutlayError(cause, "use `outlay summarize` on it, or run the suite with `repeats`", loaded.source)
    plan = PolicyChoice(min_pass_rate, min_passes, critical, known_failures).applied_to(loaded.plan)
    if is_own(loaded) and plan != loaded.plan:
        remedy = "leave out the policy's flags; to change it, edit the suite and run a new round"
        raise OutlayError("a round's policy is frozen before it runs", remedy, loaded.source)
    if recall_floor is not None:
        plan = replace(plan, recall_floor=recall_floor)
    return judge_round(replace(loaded, plan=plan))


def judge_round(round: Round) -> GateReport:
    """The verdict on a loaded round, with the figures behind it."""
    plan = round.plan
    results = tuple(_judge_configuration(round, name, rows) for name, rows in grids(round).items())
    slots = slots_of(row for result in results for row in result.by_case)
    return GateReport(
        round,
        None if plan.max_attempts else _worst(result.verdict for result in results),
        results,
        unfinished=plan.max_attempts is not None and any(slot.has_tries_left(plan.max_attempts) for slot in slots),
        uncovered=tuple(diagnosis.uncovered(plan)),
        failure_rate_bound=failure_rate_bound(plan.repeats),
    )


def _worst(verdicts: Iterable[Verdict | None]) -> Verdict:
    found = set(verdicts)
    return next((each for each in (Verdict.FAILED, Verdict.INCOMPLETE) if each in found), Verdict.RELEASED)


def _judge_configuration(round: Round, name: str, rows: tuple[CaseResult, ...]) -> ConfigurationResult:
    plan, runs, attempts = round.plan, RunCounts.of(*rows), attempts_of(rows)
    passes = [row.passed for row in rows]
    spend = Spend.sum(spends_of(round, rows))
    blocks = Counter(block for attempt in attempts for block in attempt.blocks)
    fields = diagnosis.field_results(rows)
    policy = judge_policy(plan, rows, chosen_afterwards=not is_own(round))
    holds = (each for each in round.holds if each.configuration in (None, name))
    blockers = [*policy.blockers, *_blockers(plan, blocks.total()), *holds]
    blockers.sort(key=lambda blocker: blocker.verdict is not Verdict.FAILED)
    times = [attempt.seconds for attempt in attempts if attempt.seconds is not None]
    spans = list(filter(None, map(span_of, attempts)))
    waited = round.elapsed_seconds if len(plan.configurations) == 1 else None
    return ConfigurationResult(
        configuration=name,
        verdict=None if plan.max_attempts else _worst(blocker.verdict for blocker in blockers),
        reasons=_reasons(plan, runs, policy, blockers),
        policy=policy,
        warnings=(*_warnings(plan, fields), *diagnosis.unpriced(attempts), *diagnosis.differing_bills(attempts)),
        repeats=plan.repeats,
        cases=CaseCounts(
            planned=len(rows),
            passed=passes.count(plan.repeats),
            failed=sum(row.failed > 0 for row in rows),
            incomplete=sum(row.unjudged > 0 for row in rows),
        ),
        runs=runs,
        attempts=len(attempts),
        retries=len(attempts) - sum(bool(slot.attempts) for slot in slots_of(rows)),
        vendor_errors=sum(attempt.stop_reason == StopReason.VENDOR_ERROR for attempt in attempts),
        pass_hat_k=tuple(pass_hat_k(passes, plan.repeats)),
        pass_at_k=tuple(pass_at_k(passes, plan.repeats)),
        spend=spend,
        judge_spend=Spend.sum(attempt.judge_spend for attempt in attempts if attempt.judge_spend is not NO_SPEND),
        cost_per_passed_run=cost_per(spend.cost, runs.passed),
        elapsed_seconds=elapsed_seconds(spans) if waited is None else waited,
        undated=len(attempts) - len(spans) if waited is None else 0,
        run_seconds=float(f"{sum(times):.3f}") if times else None,
        untimed=len(attempts) - len(times),
        fields=fields,
        causes=diagnosis.causes(rows),
        blocks=tuple(blocks.most_common()),
        max_blocks=plan.max_blocks,
        by_case=rows,
    )


def _blockers(plan: Plan, blocks: int) -> Iterator[Blocker]:
    if plan.max_blocks is not None and blocks > plan.max_blocks:
        yield Blocker(Verdict.FAILED, f"The safety gate's blocks are over the suite's cap of {plan.max_blocks}.")
    if plan.part:
        yield Blocker(
            Verdict.INCOMPLETE, f"This was part of the suite: {plan.part}. Run all of it when you want a release."
        )
    if plan.inferred:
        flags = " and ".join(f"--{part}" for part in plan.inferred)
        inferred = f"The {' and '.join(plan.inferred)} were inferred from the rows, so lost runs would not show"
        yield Blocker(Verdict.INCOMPLETE, f"{inferred}; give {flags}.")


def _reasons(plan: Plan, runs: RunCounts, policy: PolicyResult, blockers: Sequence[Blocker]) -> tuple[str, ...]:
    if plan.max_attempts:
        return (f"{runs.passed:,} of {runs.planned:,} accepted within {count(plan.max_attempts, 'attempt')} each.",)
    every = "Every other case" if policy.known_failures else "Every case"
    clean = f"{every} passed " + (f"all {plan.repeats:,} of its runs." if plan.repeats > 1 else "its one run.")
    lines = [policy.statement, *(blocker.reason for blocker in blockers), *policy.remarks()]
    return tuple(filter(None, [*lines, "" if blockers or policy.rules else clean]))


def _warnings(plan: Plan, fields: dict[str, diagnosis.FieldResult]) -> Iterator[str]:
    if plan.policy and not plan.part and (unused := unused_tags(plan.policy, plan.cases)):
        yield f"No case is tagged {some(unused)}, so that part of the policy guards nothing."
    floor = plan.recall_floor
    for name, field in fields.items():
        if floor is not None and field.recall is not None and field.recall < floor:
            found = f"{field.matched:,} of {field.matched + field.missing:,} expected items found"
            yield f"Recall of {name} is below the floor of {floor * 100:g}%: {found}."
