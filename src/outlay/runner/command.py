"""An agent that is a command in any language, and a case's `check` command."""

import shutil
from codecs import BOM_UTF8
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import msgspec

from outlay.core.process import Command, Finished, ending
from outlay.core.stop_reasons import StopReason
from outlay.files.node import MAX_DEPTH, is_too_deep
from outlay.graders import check
from outlay.runner.agent import AgentResult, Job, JobContext
from outlay.runner.processes import MAX_OUTPUT_BYTES

TOO_LONG = f"the output is over the limit of {MAX_OUTPUT_BYTES >> 20} MiB"
_NOT_FOUND = 127
"""A shell's exit status for a program that it cannot find."""


async def run_command(job: Job, setting: JobContext) -> AgentResult:
    command = setting.configuration.command
    assert command
    stdin = msgspec.json.encode(job.case.input) + b"\n"
    environment = {**setting.environment, **setting.overlay}
    done = await setting.processes.run(command, setting.folder, environment, job.timeout_seconds, stdin)
    files = {"stdout.txt": done.stdout, "stderr.txt": done.stderr}

    def stopped(reason: StopReason, error: str) -> AgentResult:
        return AgentResult(None, reason, error, files=files)

    if done.status is None:
        return timed_out(job.timeout_seconds, files)
    if done.status == _NOT_FOUND and isinstance(command, str):
        program = command.split()[0]
        is_missing = "/" not in program and not shutil.which(program, path=environment.get("PATH"))
        if is_missing and f"{program}: " in done.stderr:
            return stopped(StopReason.UNSTARTED, f"{program}: no such program")
    if done.status:
        return stopped(StopReason.CRASH, ending(done.status, done.stderr))
    if not done.stdout.strip() and not job.case.check:
        return stopped(StopReason.UNREADABLE, "the agent printed nothing; it must print its output as JSON")
    try:
        output = parse_output(done.stdout.encode()) if done.stdout.strip() else None
    except ValueError as error:
        return stopped(StopReason.UNREADABLE, f"stdout is not one JSON value ({error}); print anything else to stderr")
    return AgentResult(output, files={"stderr.txt": done.stderr})


async def run_check(job: Job, result: AgentResult, setting: JobContext, run: Mapping[str, str]) -> AgentResult:
    """Give the output to the case's `check` on stdin. Exit status 0 accepts it."""
    assert job.case.check
    stdin = msgspec.json.encode(result.output) + b"\n"
    environment = {**setting.environment, **run}

    async def start(command: Command, seconds: float) -> Finished:
        return await setting.processes.run(command, setting.folder, environment, seconds, stdin)

    return with_check(result, await check.run_check(job.case.check, start, job.suite_timeout_seconds))


def with_check(result: AgentResult, checked: check.CheckResult) -> AgentResult:
    """An agent's result, with its check's verdict or else a `grader_error`."""
    result = replace(result, files={**result.files, "check.txt": checked.printed})
    if checked.score is None:
        return replace(result, stop_reason=StopReason.GRADER_ERROR, error=checked.error)
    return replace(result, checked=checked.score)


def parse_output(text: bytes) -> Any:
    """Raises `ValueError` for anything that could not be scored, stored and read back."""
    try:
        output = msgspec.json.decode(text.removeprefix(BOM_UTF8))
    except RecursionError:
        output = None
    else:
        if text.count(b"[") + text.count(b"{") <= MAX_DEPTH or not is_too_deep(output):
            return output
    raise ValueError(f"it nests more than {MAX_DEPTH} deep")


def timed_out(timeout_seconds: float, files: Mapping[str, str]) -> AgentResult:
    return AgentResult(None, StopReason.TIMEOUT, f"no answer within {timeout_seconds:g} s", files=files)
