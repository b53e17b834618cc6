"""tau-bench's results: a bare list of runs, with no plan, tokens or times."""

from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from outlay.core.plan import DEFAULT_CONFIGURATION
from outlay.core.round import Attempt, Outcome, Round
from outlay.core.usage import ModelCall
from outlay.importers import harness
from outlay.importers.harness import LazyCalls, Repeats, call_without_usage, chat_step, objects_in, with_messages
from outlay.importers.plans import infer_plan

FORMAT = "tau-bench's results"


class _Task(Struct):
    instruction: Any = None
    actions: Any = None
    outputs: Any = None


class _Info(Struct):
    error: str | None = None
    user_cost: float | None = None
    task: _Task | None = None


class _Run(Struct):
    task_id: int | str
    trial: Repeats
    reward: float
    info: _Info = field(default_factory=_Info)


class _Transcript(Struct):
    traj: Any = None


def read(path: Path, content: bytes) -> Round:
    runs = harness.decode(content, list[_Run], path, FORMAT)
    transcripts = cache(lambda: harness.decode(content, list[_Transcript], path, FORMAT))

    def calls(at: int) -> Iterator[ModelCall]:
        return with_messages(chat_step(each, call_without_usage("")) for each in objects_in(transcripts()[at].traj))

    attempts = [_attempt(run, LazyCalls(partial(calls, at))) for at, run in enumerate(runs)]
    tasks = {
        str(run.task_id): (task.instruction, {"actions": task.actions, "outputs": task.outputs})
        for run in runs
        if (task := run.info.task)
    }
    notes = harness.notes_on_simulated_user((run.info.user_cost for run in runs), "tau-bench")
    return harness.recorded_round(path, "tau-bench", infer_plan(attempts), attempts, tasks, notes)


def _attempt(run: _Run, calls: LazyCalls) -> Attempt:
    attempt = Attempt(DEFAULT_CONFIGURATION, str(run.task_id), run.trial + 1, Outcome.UNJUDGED, calls=calls)
    if run.info.error is not None:  # a crash is recorded as a reward of 0
        return harness.with_error(attempt, run.info.error)
    return harness.with_verdicts(attempt, {"reward": harness.is_full_marks(run.reward)})
