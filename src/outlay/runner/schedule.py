"""Which runs are left, in what order they go, and the handing of them to executors until the round stops."""

import asyncio
import random
import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Coroutine, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from itertools import islice, product
from typing import Any, NamedTuple, TypeVar

from outlay.core.errors import OutlayError
from outlay.core.money import Cost
from outlay.core.plan import Case, Plan
from outlay.core.round import Attempt, Outcome, Round
from outlay.core.stop_reasons import can_be_resumed
from outlay.journal.failures import over_policy
from outlay.journal.records import Slot
from outlay.runner.active_round import ActiveRound
from outlay.runner.agent import Job
from outlay.runner.attempt import make_attempt
from outlay.runner.executors.local import Executor
from outlay.runner.grader_services import GraderPool
from outlay.runner.progress import Progress, Watch
from outlay.runner.throttle import POLL_SECONDS, VendorTrouble

TICK_SECONDS = 0.2
SYNC_SECONDS = 1.0
"""A kill loses nothing. A power cut loses at most about this much."""

T = TypeVar("T")


class PendingRun(NamedTuple):
    """A slot with tries left."""

    configuration: str
    case: Case
    repeat: int
    made: int = 0
    """Attempts so far, those that were cut off included."""
    tries_left: int = 1
    vendor_errors: int = 0
    """How often it has been tried again for one, since the round last started."""


def work_left(plan: Plan, shard: tuple[int, int] | None, attempts: Iterable[Attempt]) -> list[PendingRun]:
    """In a random order, so that no case or configuration always meets the same cache or hour."""
    earlier: dict[Slot, list[Attempt]] = defaultdict(list)
    for attempt in attempts:
        earlier[attempt.configuration, attempt.case, attempt.repeat].append(attempt)
    # Sorted, because shards must agree on the split, and the order of the cases is no part of the fingerprint.
    slots = product(
        sorted(plan.configurations), sorted(plan.cases, key=lambda case: case.id), range(1, plan.repeats + 1)
    )
    index, shards = shard or (1, 1)
    work = []
    for configuration, case, repeat in islice(slots, index - 1, None, shards):
        made, left = earlier.get((configuration, case.id, repeat), ()), plan.max_attempts or 1
        if made:
            accepted = any(attempt.outcome is Outcome.PASSED for attempt in made)
            left = 0 if accepted else left - sum(not can_be_resumed(attempt.stop_reason) for attempt in made)
        if left > 0:
            work.append(PendingRun(configuration, case, repeat, len(made), left))
    random.Random().shuffle(work)
    return work


def likeliest_failures_first(work: list[PendingRun], history: Sequence[Round]) -> list[PendingRun]:
    """By the chance of failing (with a Jeffreys prior) over the mean cost. Each repeat assumes the last one passed."""
    runs, failures, costs = Counter[tuple[str, str]](), Counter[tuple[str, str]](), defaultdict(list)
    for attempt in (each for round in history for each in round.attempts if not can_be_resumed(each.stop_reason)):
        key = attempt.configuration, attempt.case
        runs[key] += 1
        failures[key] += attempt.outcome is Outcome.FAILED
        if attempt.spend.cost.total:
            costs[key].append(float(attempt.spend.cost.known))
    means = {key: sum(each) / len(each) for key, each in costs.items()}
    usual = sum(means.values()) / len(means) if means else 1.0

    def failures_per_dollar(each: PendingRun) -> float:
        key = each.configuration, each.case.id
        return (failures[key] + 0.5) / (runs[key] + each.repeat) / means.get(key, usual)

    return sorted(work, key=failures_per_dollar, reverse=True)


class Scheduler:
    def __init__(self, active: ActiveRound, graders: GraderPool, work: Sequence[PendingRun], fail_fast: bool) -> None:
        self._active, self._graders, self._fail_fast = active, graders, fail_fast
        self._queue, self._total = deque(work), len(work)
        self._running: set[Slot] = set()
        self._done, self._attempts_reported = 0, len(active.journal.state.attempts)
        self._failed = [each for each in active.journal.state.attempts if each.outcome is Outcome.FAILED]
        self._began = time.monotonic()
        self._for_agents = {case.id: replace(case, goal_state=(), tools=None) for case in active.suite.plan.cases}

    async def run(self, executors: Sequence[Executor], watch: Watch | None) -> None:
        def tick() -> bool:
            if watch:
                watch(self._progress(last=False))
            # Otherwise only idle executors are left.
            return bool(self._running or (self._queue and not self._active.why_stopped))

        try:
            await supervise(self._active, [self._serve(executor) for executor in executors], tick)
        finally:
            await asyncio.gather(*(executor.close() for executor in executors))
            self._active.journal.state.cut_off()
            if watch:
                watch(self._progress(last=True))
        if self._queue:
            self._active.stop_scheduling("no worker was left to run on")

    async def _serve(self, executor: Executor) -> None:
        while self._queue and await self._ready(executor) and self._queue and self._active.may_start_a_run():
            if len(self._running) + 1 > self._active.throttle.max_runs:
                await asyncio.sleep(POLL_SECONDS)
                continue
            work = self._queue.popleft()
            slot = work.configuration, work.case.id, work.repeat
            self._running.add(slot)
            try:
                again = await self._try(executor, work)
            finally:
                self._running.remove(slot)
            if again:
                self._queue.appendleft(again._replace(made=work.made + 1))
            else:
                self._done += 1

    async def _try(self, executor: Executor, work: PendingRun) -> PendingRun | None:
        """Make one attempt. Returns the work that is left of its slot, if any is."""
        active, case, timeout = self._active, self._for_agents[work.case.id], self._active.suite.timeout_seconds
        limit = min(timeout, (case.limits and case.limits.seconds) or timeout)
        job = Job(work.configuration, case, work.repeat, work.made + 1, limit, timeout)
        ended, trouble = await make_attempt(active, executor, self._graders, job, work.case)
        if trouble:
            return await self._after_vendor_error(work, trouble)
        active.throttle.note_run(work.configuration)
        if ended.outcome is not Outcome.PASSED and not can_be_resumed(ended.stop_reason) and work.tries_left > 1:
            return work._replace(tries_left=work.tries_left - 1)
        if self._fail_fast and ended.outcome is Outcome.FAILED and self._queue:
            self._failed.append(active.journal.state.attempts[-1])
            if over_policy(active.allowance, self._failed):
                active.stop_scheduling("--fail-fast met a failure")
        return None

    async def _after_vendor_error(self, work: PendingRun, trouble: VendorTrouble) -> PendingRun | None:
        active = self._active
        if (seconds := active.throttle.seconds_to_next_try(trouble, work.vendor_errors)) is None:
            if reason := active.throttle.give_up(work.configuration, trouble):
                active.stop_scheduling(reason)
            return None
        due = time.monotonic() + seconds
        while time.monotonic() < due and not active.why_stopped:
            await asyncio.sleep(POLL_SECONDS)
        return work._replace(vendor_errors=work.vendor_errors + 1)

    async def _ready(self, executor: Executor) -> bool:
        try:
            return await executor.ready()
        except OutlayError as error:  # the runs under way on other executors are left to finish
            self._active.stop_scheduling("a worker could not start", error)
            return False

    def _progress(self, last: bool) -> Progress:
        state = self._active.journal.state
        ended, self._attempts_reported = state.attempts[self._attempts_reported :], len(state.attempts)
        left = (time.monotonic() - self._began) / self._done * (self._total - self._done) if self._done else None
        cost = Cost(state.known_usd, state.unknown.total())
        return Progress(self._done, tuple(self._running), ended, cost, left, last)


async def supervise(
    active: ActiveRound, jobs: Sequence[Coroutine[Any, Any, None]], tick: Callable[[], bool] = lambda: True
) -> None:
    """Run `jobs` until they end, one of them raises, the user interrupts, or `tick` returns False."""
    tasks, synced = [asyncio.create_task(job) for job in jobs], time.monotonic()
    try:
        while tasks:
            done, pending = await asyncio.wait(tasks, timeout=TICK_SECONDS, return_when=asyncio.FIRST_EXCEPTION)
            for task in done:
                task.result()
            if not pending or not tick():
                break
            if active.interrupted.is_set():
                active.stop_scheduling("it was interrupted")
                break
            active.heartbeat()
            if time.monotonic() - synced > SYNC_SECONDS:
                await asyncio.to_thread(active.journal.sync)
                synced = time.monotonic()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def run_on_own_thread(main: Coroutine[Any, Any, T], interrupted: threading.Event) -> T:
    """Run `main` on a thread of its own, and turn Ctrl-C into the setting of `interrupted`.

    So an interrupt never lands in the middle of a record, and a caller may have its own event loop, as a notebook does.
    """
    with ThreadPoolExecutor(1, "outlay") as thread:
        outcome = thread.submit(asyncio.run, main)
        while not outcome.done():
            try:
                wait([outcome], TICK_SECONDS)  # on Windows, Ctrl-C cannot break a wait that has no time-out
            except (KeyboardInterrupt, SystemExit):  # Ray turns SIGTERM into the latter
                interrupted.set()
    return outcome.result()
