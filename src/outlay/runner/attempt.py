"""One attempt, from the record made before its launch to its verdict. Spend is always written before judging."""

import asyncio
import os
import re
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from outlay.core.errors import OutlayError
from outlay.core.plan import Case
from outlay.core.round import FieldScore, Outcome
from outlay.core.stop_reasons import StopReason, can_be_resumed, is_agents_fault
from outlay.graders.grader import GraderError
from outlay.graders.registry import GRADERS, outcome_of, score
from outlay.journal.records import Ended, Started
from outlay.journal.redaction import Redactor
from outlay.runner.active_round import ActiveRound
from outlay.runner.agent import AgentResult, Configuration, Job
from outlay.runner.executors.local import Executor
from outlay.runner.grader_services import GraderPool, ServicesForAttempt
from outlay.runner.recorder import STOPPED, AttemptRecorder
from outlay.runner.throttle import VendorTrouble

_CACHED = "the answer came from a cache, so it is not an independent repeat"


AttemptEnd = tuple[Ended, VendorTrouble | None]
"""An attempt's verdict, with the trouble if it is a `vendor_error`."""


async def make_attempt(
    active: ActiveRound, executor: Executor, graders: GraderPool, job: Job, case: Case
) -> AttemptEnd:
    journal = active.journal
    started = Started(journal.state.last_attempt + 1, time.time(), job.configuration, case.id, job.repeat, job.number)
    journal.append(started)
    configuration = active.suite.configurations[job.configuration]
    recorder, clock = AttemptRecorder(active, started, case, configuration.provider), time.perf_counter()
    try:
        try:
            result = await (_run_within_limits(executor, job, recorder) if case.limits else executor.run(job, recorder))
        finally:
            recorder.close()
    except asyncio.CancelledError:
        _end_unanswered(recorder, *(recorder.stop or (StopReason.INTERRUPTED, "")))
        raise
    seconds = round(time.perf_counter() - clock - result.waited_seconds, 6)
    if not (recorder.calls or recorder.refusal):  # or the agent's calls came to the meter, which has them all
        for reading in result.readings:
            recorder.report(reading)
    if result.stop_reason == StopReason.CRASH and not (recorder.calls or recorder.model_replies):
        result = _unstarted_if_variable_is_missing(result, configuration, journal.redactor)
    if result.trouble and not recorder.vendor_trouble:
        recorder.vendor_trouble = result.trouble
        active.throttle.slow_down()
    if result.refused and recorder.refusal:
        recorder.stop = recorder.stop or (StopReason.MAX_COST, recorder.refusal)
    if active.interrupted.is_set():  # the same signal may have reached the agent or its check
        recorder.stop = recorder.stop or (StopReason.INTERRUPTED, "")
    elif result.stop_reason == StopReason.UNSTARTED:
        cause = journal.redactor.text(f"{job.configuration} could not start: {result.error}")
        active.stop_scheduling("an agent could not start", OutlayError(cause, _remedy(result.error), active.suite.path))
    try:
        return await _judge(recorder, graders, job, case, result, seconds)
    finally:
        journal.save(started, result.files)


def _unstarted_if_variable_is_missing(
    crash: AgentResult, configuration: Configuration, redactor: Redactor
) -> AgentResult:
    """A crash for want of a key, or of a base URL that the meter left unset, says nothing of the agent."""
    for variable, why in configuration.unset_variables.items():
        if re.search(rf"{variable}|\b(None|undefined)/", crash.error):
            return replace(crash, stop_reason=StopReason.UNSTARTED, error=f"{crash.error}. {variable} is unset: {why}")
    if redactor.text(crash.error) != crash.error:  # it shows a key, which it may have loaded from `.env`
        return crash
    names = re.findall(r"\b[A-Z][A-Z0-9_]*_API_KEY\b", crash.error)
    if not names and "Could not resolve authentication method" in crash.error:  # Anthropic's SDKs name no variable
        names = ["ANTHROPIC_API_KEY"]
    if not names or configuration.http or any(configuration.env.get(name, os.environ.get(name)) for name in names):
        return crash
    return replace(crash, stop_reason=StopReason.UNSTARTED, error=f"{crash.error.rstrip('.')}; set {names[0]}")


async def _run_within_limits(executor: Executor, job: Job, recorder: AttemptRecorder) -> AgentResult:
    try:
        async with asyncio.timeout(None) as recorder.stopper:
            return await executor.run(job, recorder)
    except TimeoutError:
        if not recorder.passed_limit:
            raise
        return AgentResult()


async def _judge(
    recorder: AttemptRecorder, graders: GraderPool, job: Job, case: Case, result: AgentResult, seconds: float
) -> AttemptEnd:
    active, started = recorder.active, recorder.started
    trouble = VendorTrouble(recorder.broken_connection) if recorder.broken_connection else recorder.vendor_trouble
    if trouble and recorder.violations():
        trouble = None  # no vendor made it call that tool, or spend that much
    if recorder.stop or recorder.passed_limit or result.stop_reason not in ("", StopReason.GRADER_ERROR):
        stop_reason, error = recorder.stop or (result.stop_reason, result.error)
        if not (trouble and is_agents_fault(stop_reason)):
            if stop_reason == StopReason.TIMEOUT and case.limits and case.limits.seconds == job.timeout_seconds:
                recorder.passed_limit = f"went over its limit of {job.timeout_seconds:g} s"
            return _end_unanswered(recorder, stop_reason, error, result.output, seconds), None
        how = f"it ended in {stop_reason}: {error}"
    else:
        conduct = recorder.conduct() if case.tools or case.limits else ()
        stop, scores = await grade(active, graders, started, case, result, seconds, conduct, excused=bool(trouble))
        if not (trouble and _went_badly(stop[0], scores)):
            if _is_cached(recorder, result.output, scores):
                stop, scores = (StopReason.CACHED, _CACHED), []
            return active.end(started, *stop, result.output, scores, seconds), None
        how = "its answer did not pass"
    ended = active.end(started, StopReason.VENDOR_ERROR, f"{trouble.what}, and {how}", result.output, (), seconds)
    return ended, trouble


def _went_badly(stop_reason: str, scores: list[FieldScore]) -> bool:
    """Whether a graded run did not pass, unless it was cut off before it could."""
    outcome = outcome_of(scores)
    return outcome is Outcome.FAILED or (outcome is Outcome.UNJUDGED and not can_be_resumed(stop_reason))


def _end_unanswered(
    recorder: AttemptRecorder, stop_reason: str, error: str, output: Any = None, seconds: float | None = None
) -> Ended:
    """End a run that gave nothing to grade. It is unjudged, unless what it did until then fails it."""
    if violations := recorder.violations():
        error = error or STOPPED
    return recorder.active.end(recorder.started, stop_reason, error, output, violations, seconds)


async def grade(
    active: ActiveRound,
    graders: GraderPool,
    started: Started,
    case: Case,
    result: AgentResult,
    seconds: float | None,
    conduct: Sequence[FieldScore] = (),
    *,
    excused: bool = False,
) -> tuple[tuple[str, str], list[FieldScore]]:
    """Grade an output. Returns the stop reason and error, which are empty if every grader answered, and the scores.

    `conduct` has the scores for the case's `tools` and `limits`. An `excused` run is a vendor's error if it fails, so
    nothing is held against it meanwhile.
    """
    attempt = active.journal.state.attempt_so_far(started.attempt, result.output, seconds)
    try:
        scores = [*score(case, attempt)[: len(case.goal_state)], *conduct]
    except OutlayError as error:  # the goal state is at error, so other runs would fare no better
        active.stop_scheduling("a goal state cannot be scored", error)
        return (StopReason.GRADER_ERROR, str(error)), [each for each in conduct if each.passed is False]
    if case.check:
        scores.append(result.checked or FieldScore("check", "check", None))
    stop = result.stop_reason, result.error  # set if the check gave no verdict
    for each in conduct:
        if each.passed is None and outcome_of(scores) is not Outcome.FAILED:
            stop = StopReason.CALLS_UNSEEN, f"{each.field}: {each.detail}"
    for place, expected in enumerate(case.goal_state):
        if not (grade_in_round := GRADERS[expected.mode].grade_in_round):
            continue
        # Written ahead, so that a kill during grading loses neither the output nor a field that has already failed.
        so_far = () if excused else scores
        active.end(started, StopReason.INTERRUPTED, "", result.output, so_far, seconds, provisional=True)
        judge = active.suite.judge if expected.mode == "judge" else None
        recorder = AttemptRecorder(active, started, provider=judge.provider if judge else "")
        try:
            scores[place] = await grade_in_round(expected, case, attempt, ServicesForAttempt(graders, recorder))
        except GraderError as error:
            if active.interrupted.is_set():
                return (StopReason.INTERRUPTED, ""), scores
            stop = StopReason.GRADER_ERROR, f"{expected.field}: {error}"
            if error.lasting:
                active.stop_scheduling("the judge's key or model was refused")
            if error.raised_on_output and not (recorder.refusal or excused or recorder.broken_connection):
                active.note_failure(started, "gave an output that made its grader raise an error", by_grading=True)
        finally:
            recorder.close()
        if recorder.refusal:
            scores[place] = FieldScore(expected.field, expected.mode, None)
            stop = StopReason.MAX_COST, recorder.refusal
            break
    return stop, scores


def _is_cached(recorder: AttemptRecorder, output: Any, scores: list[FieldScore]) -> bool:
    detector, so_far = recorder.active.cache_detector, recorder.active.journal.state.open[recorder.started.attempt]
    if so_far.unread or not (so_far.uses_model or so_far.calls):
        return False
    if recorder.model_replies:
        detector.note_model_call(recorder.started, output)
        return False
    failed = outcome_of(scores) is Outcome.FAILED
    if len(recorder.calls) > recorder.embeddings:  # a gateway's cache answered them, or they were refused
        return bool(recorder.cached_replies) and not failed
    return detector.is_cached(recorder.started, output, failed=failed)


def _remedy(error: str) -> str:
    if "ModuleNotFoundError" in error:
        return "check the name, or set the configuration's `interpreter` to a Python that has the agent's packages"
    return "" if "; " in error else "mend that and run again"  # it may have a remedy of its own
