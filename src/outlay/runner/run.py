"""`outlay run`: freeze a plan, run it, and judge the round."""

import asyncio
import dataclasses
import os
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from decimal import Decimal
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from outlay.core.errors import OutlayError
from outlay.core.money import plain
from outlay.core.policy import allowance
from outlay.core.round import Outcome, Round
from outlay.core.stop_reasons import can_be_resumed
from outlay.core.words import count, some
from outlay.files.node import Node
from outlay.files.text import StrPath
from outlay.journal.failures import failures_of_version, over_policy, recent_failure, went_wrong
from outlay.journal.index import Index
from outlay.journal.read import cases_of, folder_of, read_plan, round_of, suite_of
from outlay.journal.records import PLAN
from outlay.journal.write import Journal, check_vacant
from outlay.rounds.gate import judge_round
from outlay.rounds.report import GateReport
from outlay.runner.active_round import ActiveRound
from outlay.runner.agent_files import AgentFiles, possible_sources
from outlay.runner.env_files import follow_env_files
from outlay.runner.executors.local import Executor, LocalExecutor, Machine, open_machine
from outlay.runner.fingerprint import PreparedRound, check_resumable, prepare_round
from outlay.runner.grader_services import GraderPool
from outlay.runner.history import History, migrate_failures, recall
from outlay.runner.progress import Opening, Watch
from outlay.runner.schedule import (
    PendingRun,
    Scheduler,
    likeliest_failures_first,
    run_on_own_thread,
    supervise,
    work_left,
)
from outlay.runner.selection import Selection, narrow, select
from outlay.runner.suite import Suite, load_suite

ExecutorMaker = Callable[[Machine], Executor]
MakeAttempts = Callable[[ActiveRound, Machine, GraderPool], Awaitable[None]]


class Options(NamedTuple):
    """How this start of a round goes. None of it is frozen in the plan."""

    max_cost: Decimal | None = None
    fail_fast: bool = False
    explanation: str = ""
    ray: str | None = None
    watch: Watch | None = None
    choose: Callable[[list[PendingRun]], list[PendingRun]] = list
    """Picks from the shuffled work, as a pilot does."""


def run(
    suite: StrPath | None = None,
    *,
    out: StrPath | None = None,
    resume: StrPath | None = None,
    max_cost: Decimal | int | str | None = None,
    fail_fast: bool = False,
    explain: str | None = None,
    shard: tuple[int, int] | None = None,
    ray: str | None = None,
    watch: Watch | None = None,
    cases: str | Sequence[str] = (),
    tags: str | Sequence[str] = (),
    configurations: str | Sequence[str] = (),
    repeats: int | None = None,
    failed: bool = False,
) -> GateReport:
    """Run every case of a suite and judge the round, whose folder is the report's `round.source`.

    The suite is `suite.yaml` unless named, or else that of the earlier round which `resume` finishes.
    `max_cost` caps the round's list price in US dollars, and a resumed round keeps its last cap. `explain` gives the
    cause of an earlier failure of this same version. `shard` is (which, of how many), from 1. `ray` is a cluster's
    address, or `local`. Ctrl-C ends the agents and returns the round as it stands.

    `cases`, `tags` and `configurations` take names or patterns such as `refund-*`. With `repeats`, and `failed` for the
    cases that failed when they last ran, they choose part of the suite, which is never released.
    """
    if explain is not None and not explain.strip():
        raise OutlayError("--explain is empty", "say what caused the earlier failure")
    if shard and not 1 <= shard[0] <= shard[1] <= 10_000:
        raise OutlayError(f"there is no shard {shard[0]}/{shard[1]}", "write I/N, with I from 1 to N, and N to 10,000")
    if resume is not None and out is not None and Path(out).resolve() != Path(resume).resolve():
        raise OutlayError("a round is resumed in its own folder", "leave out --out")
    explanation = (explain or "").strip().encode(errors="replace").decode()
    cap = None if max_cost is None else Node(str(max_cost)).dollars("--max-cost")
    options = Options(cap, fail_fast, explanation, ray, watch)
    selection = Selection(cases, tags, configurations, repeats, failed)
    if resume is not None and selection.is_part:
        raise OutlayError("a resumed round keeps its own cases and repeats", "leave out the flags that choose them")
    if resume is None:
        new = prepare_round(load_suite(suite or "suite.yaml"), out)
        if selection.is_part:
            new = select(new, selection)
        check_vacant(new.folder)
        plan = replace(new.plan, shard=shard, explanation=new.redactor.text(explanation))
    else:
        folder = folder_of(Path(resume))
        plan = read_plan(folder)
        new = prepare_round(load_suite(suite or suite_of(folder, plan)), folder)
        if plan.part is not None and plan.fingerprint == new.plan.fingerprint:
            new = narrow(new, {case["id"] for case in plan.cases}, plan.configurations, plan.repeats)
        check_resumable(plan, new.plan, new.folder)
        if shard and shard != plan.shard:
            raise OutlayError(f"this is not shard {shard[0]}/{shard[1]}", "leave out --shard", new.folder)
    return judge_round(run_round(new._replace(plan=plan), options))


def run_round(new: PreparedRound, options: Options) -> Round:
    """Run what is left of a round."""
    suite, plan = _with_upstream_settings(new), new.plan
    suite.index.create()
    if new.files.repository:
        with suppress(OutlayError):  # it lists the reports that are written elsewhere in the repository
            Index(new.files.repository).create()
    migrate_failures(suite, plan)
    if not (new.folder / PLAN).exists():
        recent = recent_failure(suite.index, plan, suite.path.name)
        plan = replace(plan, earlier=(*failures_of_version(suite.index, plan), *([recent] if recent else ())))
    new = new._replace(suite=suite, plan=plan)
    with _executor(new, options.ray) as make_executor:
        return record_round(new, options, partial(_run_agents, new, options, make_executor))


def record_round(new: PreparedRound, options: Options, make_attempts: MakeAttempts) -> Round:
    """Open a round's journal and its graders, await `make_attempts`, and close them. `rescore` does this too."""

    async def main(active: ActiveRound) -> None:
        active.record_opening(options.explanation)
        async with open_machine(new.suite.folder, _environment(new.files)) as machine:
            graders = GraderPool(new.suite, machine, new.env_files, new.files)
            await graders.check()
            await make_attempts(active, machine, graders)
            await graders.close()
        if new.plan.kind != "rescore":
            active.note_changed_files(new.files.changed())
        active.record_closing()

    journal, is_new = Journal(new.folder, new.plan, new.redactor), not (new.folder / PLAN).exists()
    try:
        with journal:
            active = ActiveRound(new.suite, journal, options.max_cost)
            with active.indexed():
                active.index.add_names("sources", new.files.digests.keys() - new.files.tracked)
                active.index.add_names("reports", new.files.redirections())
                run_on_own_thread(main(active), active.interrupted)
            if active.error:
                raise active.error
    except OutlayError:
        if is_new and journal.state.openings:
            journal.discard_if_idle()
        raise
    return round_of([journal.state], cases_of(new.plan, new.suite.plan.cases), str(new.folder))


def shard_is_clean(round: Round) -> bool:
    """Whether `round` is one shard of several that did all its runs, and that nothing of its own holds back."""
    if round.journalled:  # it is whole
        return False
    plan, shard = round.plan, read_plan(Path(round.source)).shard
    if not shard or shard[1] == 1 or work_left(plan, shard, round.attempts):
        return False
    allowed = allowance(plan.policy, plan.cases, plan.repeats)
    gated = [each for each in round.attempts if each.case in allowed.by_case and not can_be_resumed(each.stop_reason)]
    misses = [each for each in gated if each.outcome is not Outcome.PASSED]
    passed = all(map(went_wrong, misses)) and not over_policy(allowed, misses)
    only_the_missing_shards = len(round.holds) == 1
    return only_the_missing_shards and (passed or plan.max_attempts is not None)


def _with_upstream_settings(new: PreparedRound) -> Suite:
    """The suite, with where each agent's `.env` would send its calls."""
    suite, configurations = new.suite, dict(new.suite.configurations)
    sources = cache(partial(possible_sources, new.files, suite))
    for name, each in configurations.items():
        if each.uses_model and not (each.coding or each.http):  # those work away from these files
            configurations[name] = follow_env_files(each, new.env_files, sources(), suite.path)
    return dataclasses.replace(suite, configurations=configurations)


def _executor(new: PreparedRound, ray: str | None) -> AbstractContextManager[ExecutorMaker]:
    for each in new.suite.configurations.values():
        # A coding agent's attempt is dear, so a program that is missing must show before the others begin theirs.
        if each.coding and ray in (None, "local"):
            from outlay.runner.coding.agent import check_can_start

            check_can_start(each, {**os.environ, **each.env}, new.suite.folder)
    if ray is None:
        return nullcontext(lambda machine: LocalExecutor(machine, new.suite.configurations))
    from outlay.runner.executors.ray import connect

    return connect(ray, new)


async def _run_agents(
    new: PreparedRound,
    options: Options,
    make_executor: ExecutorMaker,
    active: ActiveRound,
    machine: Machine,
    graders: GraderPool,
) -> None:
    suite = new.suite
    if cap := active.cost_cap:
        # A coding agent's model may be an alias, so it is checked when its first call names the real one.
        for each in suite.configurations.values():
            cap.check_priced("" if each.coding else each.model, each.provider)
        if suite.judge:
            cap.check_priced(suite.judge.model, suite.judge.provider)
    work = _plan_work(new, active, options)
    executors = [make_executor(machine) for _ in range(min(suite.concurrency, len(work)))]
    watcher = asyncio.create_task(_watch_files(new.files, active))
    try:
        if any(each.coding for each in suite.configurations.values()):
            from outlay.runner.coding.untouched import check_untouched_copies

            tasks = [(each.configuration, each.case) for each in work]
            await supervise(active, [check_untouched_copies(suite, tasks, executors, new.redactor, options.watch)])
        await Scheduler(active, graders, work, options.fail_fast).run(executors, options.watch)
    finally:
        watcher.cancel()


async def _watch_files(files: AgentFiles, active: ActiveRound) -> None:
    """Note edits while the round runs too, or a kill and an undo would hide them from a resume."""
    seconds_to_look = 0.0
    while True:
        await asyncio.sleep(max(0.5, 20 * seconds_to_look))
        began = time.monotonic()
        active.note_changed_files(await asyncio.to_thread(files.changed))
        seconds_to_look = time.monotonic() - began


def _plan_work(new: PreparedRound, active: ActiveRound, options: Options) -> list[PendingRun]:
    """Order the work, and tell the watcher what is about to happen."""
    attempts = active.journal.state.attempts
    work = options.choose(work_left(new.suite.plan, new.plan.shard, attempts))
    history = recall(new.suite, new.plan) if options.watch or options.fail_fast else History([], False, [])
    if options.fail_fast:
        work = likeliest_failures_first(work, history.rounds)
    if options.watch:
        budget = None
        if history.rounds:
            from outlay.rounds.budget import project_budget

            budget = project_budget(history.rounds, new.suite.plan)
        notes = (*history.notes, *_warnings(active, work))
        options.watch(Opening(new.folder, new.suite.plan, len(work), budget, notes, tuple(attempts)))
    return work


def _warnings(active: ActiveRound, work: Sequence[PendingRun]) -> Iterator[str]:
    state = active.journal.state
    if len(state.openings) > 1 and state.plan.kind != "pilot":
        for what, was_begun in (("Cut off", True), ("Never started", False)):
            if runs := sorted({(each.case.id, each.repeat) for each in work if bool(each.made) == was_begun}):
                yield f"{what}: {some([f'{case} #{repeat}' for case, repeat in runs], 20)}."
    earlier = {each.round for each in state.past_failures if not each.changed} - {state.plan.id}
    if earlier and state.kind == "round" and not (state.explanations or state.plan.max_attempts or state.plan.part):
        yield (
            f"This same version went wrong in {count(len(earlier), 'earlier round')}, so a clean result will not"
            " release it. Fix the agent, or give the cause with --explain TEXT."
        )
    unset = {name: why for each in active.suite.configurations.values() for name, why in each.unset_variables.items()}
    yield from (f"{name} is left unset: {why}." for name, why in unset.items())
    if active.cost_cap:
        yield f"New calls stop at ${plain(active.cost_cap.cap_usd)}. The total can pass that by about one call."


def _environment(files: AgentFiles) -> dict[str, str]:
    # Python checks bytecode by its source's second and size. Cached now, it could outlive an edit in the same second.
    recently = time.time_ns() - 2 * 10**9
    just_edited = any(stamp and stamp[1] > recently and name.endswith(".py") for name, stamp in files.stamps.items())
    return {**os.environ, "PYTHONDONTWRITEBYTECODE": "1"} if just_edited else dict(os.environ)
