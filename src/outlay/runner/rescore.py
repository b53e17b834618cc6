"""`outlay rescore`: a round's stored outputs, scored again under corrected goal states."""

import asyncio
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from msgspec import structs

from outlay.core.errors import OutlayError
from outlay.core.plan import Case
from outlay.core.round import FieldScore, Outcome
from outlay.core.stop_reasons import StopReason
from outlay.core.words import some
from outlay.files.text import StrPath
from outlay.graders.grader import LIMITS, TOOLS
from outlay.graders.tools import score_tools
from outlay.journal.read import TERMS, folder_of, read_events, read_plan, read_state, suite_of
from outlay.journal.records import JOURNAL, TRACE, Billed, Called, Closed, Ended, FrozenPlan, Opened, Started, Tunnelled
from outlay.journal.state import RoundState
from outlay.journal.write import Journal, check_vacant
from outlay.rounds.gate import judge_round
from outlay.rounds.report import GateReport
from outlay.runner.active_round import ActiveRound
from outlay.runner.agent import AgentResult
from outlay.runner.attempt import grade
from outlay.runner.executors.local import Machine
from outlay.runner.fingerprint import prepare_round
from outlay.runner.grader_services import GraderPool
from outlay.runner.run import Options, record_round
from outlay.runner.schedule import supervise
from outlay.runner.selection import narrow
from outlay.runner.suite import load_suite


def rescore(
    round: StrPath, *, suite: StrPath | None = None, cases: StrPath | None = None, out: StrPath | None = None
) -> GateReport:
    """Score a round's outputs against its suite's cases as they are now, or against `cases`.

    No agent runs, though a judge does. The result is a new round that names its parent and is never released.
    """
    folder = folder_of(Path(round))
    parent = read_plan(folder)
    own_suite = suite_of(folder, parent)
    if suite is None and not own_suite.is_file():
        raise OutlayError(f"the round's suite is no longer at {own_suite}", "name it with --suite", folder)
    new = prepare_round(load_suite(suite or own_suite, cases=cases), out)
    if parent.part is not None:
        new = narrow(new, {case["id"] for case in parent.cases}, new.suite.configurations, parent.repeats)
    check_vacant(new.folder)
    _check_same_tasks(parent, new.plan, folder)
    # Only the goal states and `tools` are new. A failure under them is indexed for the version that the parent ran.
    kept = {term: getattr(parent, term) for term in (*TERMS, "configurations", "files", "compared", "shard")}
    fingerprint = f"rescore-{new.plan.fingerprint}"
    plan = structs.replace(new.plan, kind="rescore", parent=parent.id, fingerprint=fingerprint, **kept)
    score_again = partial(_score_again, folder, parent, _last_call(folder, parent))
    new.suite.index.create()
    return judge_round(record_round(new._replace(plan=plan), Options(), score_again))


def _last_call(folder: Path, parent: FrozenPlan) -> int:
    """The number of the round's last model call. A damaged round is refused."""
    state = read_state(folder, parent)
    if state.damaged_lines:
        raise OutlayError("the journal is damaged", "run a new round", folder / JOURNAL, state.damaged_lines[0])
    return state.last_call


def _check_same_tasks(parent: FrozenPlan, now: FrozenPlan, folder: Path) -> None:
    then, tasks = (
        {case["id"]: (case["input"], case["check"], case.get("limits")) for case in plan.cases}
        for plan in (parent, now)
    )
    if differing := sorted(name for name in then.keys() | tasks.keys() if then.get(name) != tasks.get(name)):
        cause = f"more than the goal states changed: the id, input, check or limits of {some(differing)}"
        raise OutlayError(cause, "undo that, or run a new round", folder)


async def _score_again(
    folder: Path, parent: FrozenPlan, last_call: int, active: ActiveRound, _: Machine, graders: GraderPool
) -> None:
    suite, journal = active.suite, active.journal
    cases = {case.id: case for case in suite.plan.cases}
    then, now = ({case["id"]: case.get("tools") for case in plan.cases} for plan in (parent, journal.state.plan))

    async def serve(outputs: Iterator[tuple[Started, Ended]]) -> None:
        for started, ended in outputs:
            case = cases[started.case]
            conduct = _conduct(journal.state, ended, case, is_same=then[case.id] == now[case.id])
            if _was_stopped(ended):
                violations = [each for each in conduct if each.passed is False]
                active.end(started, StopReason.NO_VERDICT, ended.error, None, violations, ended.seconds)
                continue
            checked = next((score for score in ended.scores if score.mode == "check"), None)
            result = AgentResult(ended.output, checked=checked)
            if checked and checked.passed is None:
                result = replace(result, stop_reason=StopReason.GRADER_ERROR, error=ended.error)
            stop, scores = await grade(active, graders, started, case, result, ended.seconds, conduct)
            active.end(started, *stop, result.output, scores, ended.seconds)
            await asyncio.sleep(0)  # pure scoring never waits, and Ctrl-C must get its turn

    with suppress(FileNotFoundError):
        shutil.copyfile(folder / TRACE, journal.folder / TRACE)
    journal.state.last_call = last_call  # the new judge's calls are numbered after all those that are copied
    outputs = _copy_spend(folder, journal)
    await supervise(active, [serve(outputs) for _ in range(suite.concurrency)])
    for _output in outputs:  # after Ctrl-C, the rest of the spend is still copied
        pass
    journal.state.cut_off()


def _was_stopped(ended: Ended) -> bool:
    """Whether the run failed on what it did, with no answer to grade."""
    return (
        ended.outcome is Outcome.FAILED and bool(ended.error) and all(s.mode in (TOOLS, LIMITS) for s in ended.scores)
    )


def _conduct(state: RoundState, ended: Ended, case: Case, *, is_same: bool) -> list[FieldScore]:
    """The stored scores for `tools` and `limits`. Changed rules on tools are judged on the stored calls."""
    scores = [each for each in ended.scores if each.mode == LIMITS or (each.mode == TOOLS and is_same)]
    if case.tools and not any(each.mode == TOOLS for each in scores):
        tools = [tool for call in state.attempt_so_far(ended.attempt, None, None).calls for tool in call.tools]
        unseen = state.open[ended.attempt].why_tools_unseen
        if not state.plan.trace:
            unseen = "this round is from before Outlay kept tool calls"
        scores.insert(0, score_tools(case.tools, tools, unseen, ended=not _was_stopped(ended)))
    return scores


def _copy_spend(folder: Path, journal: Journal) -> Iterator[tuple[Started, Ended]]:
    """Copy what the agent did, and yield each attempt that has an output to grade."""
    for ended in _copy_all_but_verdicts(folder, journal):
        was_graded = ended.stop_reason in (StopReason.GRADER_ERROR, StopReason.CALLS_UNSEEN)
        if was_graded or ended.outcome is not Outcome.UNJUDGED:
            yield journal.state.open[ended.attempt].started, ended
        else:
            journal.append(ended)


def _copy_all_but_verdicts(folder: Path, journal: Journal) -> Iterator[Ended]:
    """Yields each attempt's last verdict. The old judge's calls stay behind."""
    provisional: dict[int, Ended] = {}
    judges_calls = set()
    for event in read_events(folder):
        match event:
            case Ended(provisional=True):
                provisional[event.attempt] = event
            case Ended():
                provisional.pop(event.attempt, None)
                yield event
            case Called(judge=True):
                judges_calls.add(event.call)
            case Billed() if event.call in judges_calls:
                pass
            case Opened() | Closed() | Tunnelled(judge=True):
                pass
            case _:
                journal.append(event)
    yield from provisional.values()
