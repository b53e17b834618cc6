"""Cost per accepted task for a round, and the round as tasks and attempts files.

Tries at a slot are retries, so they share a summary. Repeats are independent, so each has its own, and
`Summary.overall` adds them up.
"""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import partial
from hashlib import sha256
from pathlib import Path

from outlay.accounting.attempts import AttemptRow, AttemptTotals
from outlay.accounting.columns import ATTEMPT_COLUMNS, COST_COLUMNS, TASK_COLUMNS
from outlay.accounting.manifest import Manifest
from outlay.accounting.report import ConfigurationSummary, Summary
from outlay.accounting.summary import plan_warnings, planned_names
from outlay.core.errors import OutlayError, Problem, Problems, quoted
from outlay.core.memory import uncollected
from outlay.core.money import Basis, Cost, plain, plain_or_none
from outlay.core.plan import Case, Plan
from outlay.core.round import Attempt, Outcome, Round
from outlay.core.stop_reasons import StopReason
from outlay.core.words import count
from outlay.files.output import write_files
from outlay.files.spreadsheet import escape_formula, verbatim_csv
from outlay.files.text import StrPath
from outlay.rounds.grid import CaseResult, Slot, attempts_of, bill_of, grids, slots_of
from outlay.rounds.load import load_round
from outlay.stats.paired import Ratio, log_ratio

ALPHA = 0.05
_LEAST_CASES_ACCEPTED = 3
"""With fewer, the spread of the accepted tasks is not known at all."""


@uncollected()
def summarize_round(
    path: StrPath,
    *,
    cases: StrPath | None = None,
    repeats: int | None = None,
    configurations: Iterable[str] = (),
    cost: Basis | None = None,
    encoding: str | None = None,
    export: StrPath | None = None,
    force: bool = False,
) -> Summary:
    """What an accepted case cost in a round: as billed if a gateway gave every call's bill, or else at list price or as
    its source reported it, and labelled so.

    `cases` and `repeats` supply the plan of a round that holds none. `cost` chooses the basis, if the round has it.
    `export` names a folder to write the round to, as the files that `summarize` reads. That is refused if any attempt's
    tokens or time are unknown, or if it would replace a different file without `force`.
    """
    round = load_round(path, cases, repeats, encoding=encoding)
    summary = summary_of(_as_billed(round) if _is_billed(round, cost) else round, configurations)
    for each in summary.configurations:
        if cost and each.attempts and each.cost.basis != cost:
            cause = f"{quoted(each.configuration)} has {each.cost.basis} costs, not {cost} ones"
            raise OutlayError(cause, "leave out --cost", path)
    if export is None:
        return summary
    files = {Path(export, name): text.encode() for name, text in tables_of(round).items()}
    write_files(files, force)
    return replace(summary, exported=tuple(map(str, files)))


def summary_of(round: Round, configurations: Iterable[str] = ()) -> Summary:
    plan, bases = round.plan, _cost_bases(round)
    round = replace(round, attempts=tuple(_real_attempts(round)))
    planned, rows = planned_names(configurations, plan.configurations), grids(round)
    unrun = grids(replace(round, plan=replace(plan, configurations=tuple({*planned} - rows.keys()))))
    summaries, overall = [], []
    for name, cases in sorted((rows | unrun).items()):
        summarize = partial(_configuration_summary, name, bases.get(name, "list"))
        if plan.repeats == 1:
            summaries.append(summarize({row.case.id: row.slots[0] for row in cases}))
            overall.append(summaries[-1])
            continue
        for at in range(plan.repeats):
            summaries.append(replace(summarize({row.case.id: row.slots[at] for row in cases}), repeat=at + 1))
        overall.append(summarize({f"{row.case.id} #{slot.repeat}": slot for row in cases for slot in row.slots}))
    overall, cheapest = _with_intervals(overall, rows, plan)
    kinds: set[Basis] = set(bases.values()) or {"list"}
    warnings = dict.fromkeys((*plan_warnings(planned, plan.configurations), *_caveats(round, rows), *round.notes))
    basis_of_all = kinds.pop() if len(kinds) == 1 else None
    return Summary(
        tuple(summaries), basis_of_all, round.source, tuple(warnings), overall=tuple(overall), cheapest=cheapest
    )


def _is_billed(round: Round, wanted: Basis | None) -> bool:
    """Whether to report gateways' bills: if they were asked for, or by default if they cover all that was spent."""
    if wanted not in (None, "billed") or not any(attempt.spend.billed for attempt in round.attempts):
        return False
    return wanted == "billed" or not any(bill_of(attempt.spend).unknown for attempt in round.attempts)


def _as_billed(round: Round) -> Round:
    attempts = (replace(each, spend=replace(each.spend, cost=bill_of(each.spend))) for each in round.attempts)
    return replace(round, attempts=tuple(attempts))


def tables_of(round: Round) -> dict[str, str]:
    """CSV text by file name: the manifest, and an attempts file for each repeat that has any."""
    attempts = sorted(_real_attempts(round), key=lambda each: (each.repeat, each.configuration, each.case, each.number))
    _refuse_unknowns(attempts, round.source)
    acceptance_ids, bases = {case.id: _acceptance_id(case) for case in round.plan.cases}, _cost_bases(round)
    extra = [COST_COLUMNS[basis] for basis in sorted(set(bases.values()) - {"billed"})]
    extra += ["judge_cost"] if any(map(_was_judged_by_model, attempts)) else []
    columns = (*ATTEMPT_COLUMNS, *extra)

    by_repeat = defaultdict(list)
    for attempt in attempts:
        row = _csv_cells(attempt, acceptance_ids[attempt.case], bases[attempt.configuration])
        name = "attempts.csv" if round.plan.repeats == 1 else f"attempts-repeat-{attempt.repeat}.csv"
        by_repeat[name].append([row.get(column, "") for column in columns])
    tasks = [(escape_formula(case), acceptance) for case, acceptance in acceptance_ids.items()]
    tables = {name: verbatim_csv([columns, *rows]) for name, rows in by_repeat.items()}
    return {"tasks.csv": verbatim_csv([TASK_COLUMNS, *tasks])} | tables


def _real_attempts(round: Round) -> list[Attempt]:
    """The attempts, renumbered without those whose agent never started and that surely spent nothing."""
    kept = []
    left_out: Counter[tuple[str, str, int]] = Counter()
    for attempt in sorted(round.attempts, key=lambda each: each.number):
        slot, spend = (attempt.configuration, attempt.case, attempt.repeat), attempt.spend
        if attempt.stop_reason == StopReason.UNSTARTED and spend.cost.total == 0 and not spend.tokens.total:
            left_out[slot] += 1
        else:
            kept.append(replace(attempt, number=attempt.number - left_out[slot]) if left_out[slot] else attempt)
    return kept


def _cost_bases(round: Round) -> dict[str, Basis]:
    costs = defaultdict(list)
    for attempt in round.attempts:
        costs[attempt.configuration].append(attempt.spend.cost)
    bases = {}
    for name, parts in costs.items():
        try:
            bases[name] = Cost.sum(parts).basis
        except ValueError as error:
            raise OutlayError(f"{quoted(name)}: {error}", "record its costs one way", round.source) from None
    return bases


def _configuration_summary(name: str, basis: Basis, tasks: dict[str, Slot]) -> ConfigurationSummary:
    totals = AttemptTotals(Manifest({task: at for at, task in enumerate(tasks)}), basis)
    totals.add(_attempt_row(attempt, at) for at, slot in enumerate(tasks.values()) for attempt in slot.attempts)
    (summary,) = totals.summaries([name])
    # A slot that would have a try left if only one were allowed has had no whole try.
    cut_off = sum(bool(slot.attempts) and slot.has_tries_left(1) for slot in tasks.values())
    summary = replace(summary, cut_off_tasks=cut_off)
    attempts = [attempt for slot in tasks.values() for attempt in slot.attempts]
    if any(attempt.spend.unmetered for attempt in attempts):
        summary = replace(summary, input_uncached_tokens=None, input_cached_tokens=None, output_tokens=None)
    if any(_seconds(attempt) is None for attempt in attempts):
        summary = replace(summary, cumulative_attempt_duration_seconds=None)
    if any(map(_was_judged_by_model, attempts)):
        summary = replace(summary, judge_cost=Cost.sum(attempt.judge_spend.cost for attempt in attempts))
    return summary


def _attempt_row(attempt: Attempt, task: int = 0) -> AttemptRow:
    """An attempt as a row. Unknown tokens and time go in as zero, and the summary then withholds their sums."""
    tokens, cost = attempt.spend.tokens, attempt.spend.cost
    return AttemptRow(
        line=0,
        configuration=attempt.configuration,
        currency=cost.currency,
        task=task,
        number=attempt.number,
        accepted=attempt.outcome is Outcome.PASSED,
        known_cost=Decimal(plain(cost.known)),
        cost_is_unknown=bool(cost.unknown),
        input_uncached_tokens=tokens.input + tokens.cache_write,
        input_cached_tokens=tokens.cache_read,
        output_tokens=tokens.output,
        seconds=_seconds(attempt) or Decimal(0),
        review_minutes=Decimal(0),
        fix_minutes=Decimal(0),
    )


def _csv_cells(attempt: Attempt, acceptance_id: str, basis: Basis) -> dict[str, str]:
    row, cost = _attempt_row(attempt), attempt.spend.cost
    notes = ["unjudged"] if attempt.outcome is Outcome.UNJUDGED else []
    if cost.unknown and cost.known:
        notes.append(f"cost at least {plain(cost.known)}")
    usual_reason = {Outcome.PASSED: "accepted", Outcome.FAILED: "acceptance_failed", Outcome.UNJUDGED: "unjudged"}
    return {
        "configuration": escape_formula(attempt.configuration),
        "task_id": escape_formula(attempt.case),
        "attempt": str(attempt.number),
        "acceptance_id": acceptance_id,
        "accepted": str(row.accepted).lower(),
        "billed_cost": plain_or_none(attempt.spend.billed.total if attempt.spend.billed else None) or "",
        COST_COLUMNS[basis]: plain_or_none(cost.total) or "",
        "currency": cost.currency,
        "input_uncached_tokens": str(row.input_uncached_tokens),
        "input_cached_tokens": str(row.input_cached_tokens),
        "output_tokens": str(row.output_tokens),
        "wall_seconds": plain(row.seconds),
        "human_review_minutes": "0",
        "human_fix_minutes": "0",
        "stop_reason": escape_formula(attempt.stop_reason or usual_reason[attempt.outcome]),
        "notes": "; ".join(notes),
        "judge_cost": plain_or_none(attempt.judge_spend.cost.total) or "",
    }


def _seconds(attempt: Attempt) -> Decimal | None:
    seconds = attempt.seconds
    if seconds is None and attempt.started_at and attempt.finished_at:
        seconds = (attempt.finished_at - attempt.started_at).total_seconds()
    return None if seconds is None else Decimal(plain(Decimal(f"{seconds:.6f}")))


def _was_judged_by_model(attempt: Attempt) -> bool:
    return bool(attempt.judge_spend.cost.known or attempt.judge_spend.cost.unknown)


def _acceptance_id(case: Case) -> str:
    """A digest of what accepts the case. The prefix keeps a spreadsheet from reading it as a number."""
    expectations = sorted((each.field, each.mode, _json_text(each.argument)) for each in case.goal_state)
    # Each of these is added only where it is set, so that a case without them keeps its id.
    options = sorted(
        (each.field, each.mode, each.ignore_case, str(each.tolerance))
        for each in case.goal_state
        if each.ignore_case or each.tolerance is not None
    )
    more = [part for part in (options, case.tools, case.limits) if part]
    return "goal-" + sha256(_json_text([expectations, case.check, *more]).encode()).hexdigest()[:12]


def _json_text(value: object) -> str:
    return json.dumps(value, default=str)


def _refuse_unknowns(attempts: Sequence[Attempt], source: str) -> None:
    if not attempts:
        raise OutlayError("the round has no attempts to export", "run it first", source)
    problems = Problems()
    for attempt in attempts:
        lacks = ["tokens"] * bool(attempt.spend.unmetered) + ["seconds"] * (_seconds(attempt) is None)
        place = f"{quoted(attempt.configuration)}, case {quoted(attempt.case)}, repeat {attempt.repeat}"
        if lacks:
            cause = f"the {' and '.join(lacks)} of try {attempt.number} of {place} are unknown"
            problems.add(Problem(cause, "an attempts file cannot say so, so leave out --export", source))
        if any(name != name.strip() for name in (attempt.configuration, attempt.case)):
            problems.add(Problem(f"a name in {place} has whitespace around it", "rename it", source))
    problems.check()


def _caveats(round: Round, rows: dict[str, tuple[CaseResult, ...]]) -> Iterator[str]:
    if "cases" in round.plan.inferred:
        yield "the planned cases were read off the results, so one with no run is not counted; name them with --cases"
    attempts, allowed = round.attempts, round.plan.max_attempts or 1
    if unjudged := sum(attempt.outcome is Outcome.UNJUDGED for attempt in attempts):
        yield f"{count(unjudged, 'attempt')} had no verdict: counted as not accepted, with their cost"
    if cached := sum(attempt.stop_reason == StopReason.CACHED for attempt in attempts):
        yield f"a cache answered {cached:,} of those, so their repeats are not independent; run with the cache off"
    begun = (slot for cases in rows.values() for slot in slots_of(cases) if slot.attempts)
    if unfinished := sum(slot.has_tries_left(allowed) for slot in begun):
        yield f"{count(unfinished, 'run')} stopped early or had tries left, so these figures are not the round's last"
    if unmetered := sum(bool(attempt.spend.unmetered) for attempt in attempts):
        yield f"the tokens of {count(unmetered, 'attempt')} are unknown"


def _with_intervals(
    summaries: Sequence[ConfigurationSummary], rows: Mapping[str, Sequence[CaseResult]], plan: Plan
) -> tuple[list[ConfigurationSummary], str | None]:
    """The summaries with their intervals, and the configuration that is cheapest beyond noise, if one is.

    As in `compare`, a case is one observation however many repeats it has, and configurations are paired by case.
    """
    priced = sorted((each for each in summaries if each.cost_per_accepted_task), key=_unit_cost)
    ratios = {each.configuration: _by_case(rows[each.configuration]) for each in priced}
    result = [
        replace(each, interval=_interval(each, ratios[each.configuration])) if each.configuration in ratios else each
        for each in summaries
    ]
    kinds = {(each.cost.currency, each.cost.basis) for each in priced}
    # One that accepted nothing is no rival, but one whose cost is unknown might be the cheapest.
    rivals = [each for each in summaries if each.unique_accepted_tasks or each.status != "complete"]
    if len(priced) < max(2, len(rivals)) or len(kinds) > 1 or plan.left_out:
        return result, None
    first, *others = ratios.values()
    alpha = ALPHA / len(others)  # it was picked for being the lowest of them all
    estimates = (log_ratio(first, other) for other in others)
    is_clear = _has_enough(first) and all(each.change > each.margin(alpha) for each in estimates)
    return result, priced[0].configuration if is_clear else None


def _unit_cost(summary: ConfigurationSummary) -> Decimal:
    return summary.cost_per_accepted_task or Decimal(0)


def _by_case(rows: Sequence[CaseResult]) -> Ratio:
    """Each case's cost, and how many of its repeats were accepted."""
    costs = [sum(float(attempt.spend.cost.known) for attempt in attempts_of([row])) for row in rows]
    return Ratio(costs, [row.passed for row in rows])


def _has_enough(ratio: Ratio) -> bool:
    return sum(map(bool, ratio.denominators)) >= _LEAST_CASES_ACCEPTED


def _interval(summary: ConfigurationSummary, ratio: Ratio) -> tuple[Decimal, Decimal] | None:
    if not _has_enough(ratio):
        return None
    without_noise = Ratio(ratio.denominators, ratio.denominators)
    factor = Decimal(f"{math.exp(log_ratio(without_noise, ratio).margin(ALPHA)):.6g}")
    return _unit_cost(summary) / factor, _unit_cost(summary) * factor
