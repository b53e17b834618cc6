"""Runs each coding task's check on the untouched copy, before any agent is paid to work on it."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from outlay.core.errors import OutlayError, Problem
from outlay.core.money import Cost
from outlay.core.plan import Case
from outlay.core.stop_reasons import StopReason
from outlay.core.words import some
from outlay.journal.redaction import Redactor
from outlay.meter.calls import Call, CallResult, Tunnel
from outlay.runner.agent import AgentResult
from outlay.runner.coding.agent import CheckOnlyJob
from outlay.runner.executors.channel import Message
from outlay.runner.executors.local import Executor
from outlay.runner.progress import Progress, Watch
from outlay.runner.suite import Suite

_TRIES_ON_LOST_WORKERS = 3
_ALREADY_PASSES = (
    "the check passes on the untouched copy, so an agent that changes nothing would be accepted",
    "make it fail until the task is done, or if this is meant, write `input: {prompt: ..., already_passes: true}`",
)


async def check_untouched_copies(
    suite: Suite,
    work: Iterable[tuple[str, Case]],
    executors: Sequence[Executor],
    redactor: Redactor,
    watch: Watch | None = None,
) -> None:
    """Refuse the tasks whose check already passes or cannot start. `work` gives a configuration and a case each.

    Each task is checked once, on the executors that the agents will use, so a cluster's workers check it with their own
    tools. A check that runs out of time is let through, since the task may be to mend a hang. `watch` is told how
    many tasks have been checked, and of how many.
    """
    jobs: dict[str, CheckOnlyJob] = {}
    seconds = suite.timeout_seconds
    for name, case in sorted(work, key=lambda each: (each[1].id, each[0])):
        if case.check and suite.configurations[name].coding:
            jobs.setdefault(case.id, CheckOnlyJob(name, replace(case, goal_state=()), 0, 0, seconds, seconds))
    results = await _run_all(list(jobs.values()), executors, _NoCalls(redactor), watch)
    refused: dict[tuple[str, str], list[str]] = defaultdict(list)
    for case_id, job in jobs.items():
        result, coding = results[case_id], suite.configurations[job.configuration].coding
        assert coding
        if result.stop_reason in (StopReason.UNSTARTED, StopReason.WORKER_LOST):
            refused[redactor.text(result.error), ""].append(case_id)
        elif (
            result.checked and result.checked.passed and not coding["workspace"]["tasks"][case_id].get("already_passes")
        ):
            refused[_ALREADY_PASSES].append(case_id)
    if refused:
        problems = [
            Problem(f"{some(ids, 20)}: {cause}", remedy, suite.path) for (cause, remedy), ids in refused.items()
        ]
        raise OutlayError.of(problems)


@dataclass(frozen=True, slots=True)
class _NoCalls:
    """The listener of a job that starts no agent."""

    redactor: Redactor

    async def admit(self, call: Call) -> str | None:
        return "no run has begun"

    async def record(self, call: Call, reading: CallResult) -> None:
        pass

    async def hear(self, message: Message) -> None:
        pass

    async def note_tunnel(self, tunnel: Tunnel) -> None:
        pass

    async def learn(self, secrets: Collection[str]) -> None:
        self.redactor.learn(secrets)


async def _run_all(
    jobs: Sequence[CheckOnlyJob], executors: Sequence[Executor], listener: _NoCalls, watch: Watch | None
) -> dict[str, AgentResult]:
    """Each job's result, by case. An executor that is still waiting for room on a cluster is not waited for."""
    results: dict[str, AgentResult] = {}
    waiting = deque((job, 1) for job in jobs)

    def show() -> None:
        if watch and jobs:
            watch(Progress(0, (), (), Cost(), None, False, untouched=(len(results), len(jobs))))

    async def serve(executor: Executor) -> None:
        while waiting and await executor.ready() and waiting:
            job, tries = waiting.popleft()
            result = await executor.run(job, listener)
            if result.stop_reason == StopReason.WORKER_LOST and tries < _TRIES_ON_LOST_WORKERS:
                waiting.append((job, tries + 1))
            else:
                results[job.case.id] = result
                show()

    show()
    pending = {asyncio.create_task(serve(executor)) for executor in executors[: len(jobs)]}
    try:
        while len(results) < len(jobs):
            if not pending:
                raise OutlayError("no worker was left to check the tasks on", "make room on the cluster")
            done, pending = await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                task.result()
    finally:
        for task in pending:
            task.cancel()
        await asyncio.gather(*pending, return_exceptions=True)
    return results
