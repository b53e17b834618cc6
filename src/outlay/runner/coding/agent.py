"""One attempt of a coding agent: copy, run, diff, check."""

import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from outlay.core.errors import OutlayError
from outlay.core.process import ending
from outlay.core.stop_reasons import StopReason
from outlay.core.words import some
from outlay.runner.agent import AgentResult, Configuration, Job, JobContext
from outlay.runner.coding.copies import carry_over
from outlay.runner.coding.metering import Invocation, is_metered
from outlay.runner.coding.programs import PROGRAMS, LaunchOptions
from outlay.runner.coding.settings import Settings, locate, prompt_of
from outlay.runner.coding.task_copies import COPY, TaskCopies, in_thread, scratch_folder
from outlay.runner.command import with_check
from outlay.runner.processes import find_program

_WHICH_RUN = ("OUTLAY_CONFIGURATION", "OUTLAY_CASE", "OUTLAY_RUN", "OUTLAY_ATTEMPT")


@dataclass(frozen=True, slots=True)
class CheckOnlyJob(Job):
    """A job that runs a task's check on the untouched copy, and no agent."""


def check_can_start(configuration: Configuration, environment: Mapping[str, str], suite_folder: Path) -> None:
    """Refuse a program that is missing, or that cannot be metered as the suite asks, before any other spends."""
    settings = msgspec.convert(configuration.coding, Settings)
    name = settings.program[0]
    if not os.path.dirname(name):  # a path is not looked for, since the workspace's `setup` may make it
        try:
            find_program(name, Path(), environment)
        except FileNotFoundError:
            raise _no_program(name, settings.agent) from None
    is_metered(_invocation(configuration, settings, environment, suite_folder), configuration.env)


def _invocation(
    configuration: Configuration, settings: Settings, environment: Mapping[str, str], suite_folder: Path
) -> Invocation:
    model = configuration.model or settings.model  # the former has its variables filled in
    return Invocation(settings, model, environment, locate(suite_folder, settings.workspace.source))


def _no_program(name: str, agent: str) -> OutlayError:
    remedy = f"correct `program`, or run `npm install -g {PROGRAMS[agent].npm_package}`"
    return OutlayError(f"there is no program {name}", remedy)


async def run(job: Job, setting: JobContext) -> AgentResult:
    async with scratch_folder() as scratch:
        attempt = _Attempt(job, setting, scratch)
        return await (attempt.check_untouched() if isinstance(job, CheckOnlyJob) else attempt.run())


class _Attempt:
    """One attempt in a scratch folder, of which the agent is given `agent/`."""

    def __init__(self, job: Job, setting: JobContext, scratch: Path) -> None:
        self.job, self.setting, self.scratch = job, setting, scratch
        self.settings = msgspec.convert(setting.configuration.coding, Settings)
        self.workspace, case = self.settings.workspace, job.case.id
        self.task, seconds = self.workspace.tasks[case], job.suite_timeout_seconds
        self.copies = TaskCopies(
            self.workspace, self.task, case, setting.folder, setting.processes, setting.environment, seconds
        )
        self.agent_folder = scratch / "agent"
        self.copy = self.agent_folder / COPY

    async def run(self) -> AgentResult:
        for name in ("home", "tmp"):
            (self.agent_folder / name).mkdir(parents=True)
        command, environment = self._prepare_launch()
        await self.copies.make(self.copy, self.workspace.withheld)
        began, prompt = time.time(), prompt_of(self.job.case).encode()
        try:
            done = await self.setting.processes.run(command, self.copy, environment, self.job.timeout_seconds, prompt)
        except FileNotFoundError:
            raise _no_program(command[0], self.settings.agent) from None
        result = AgentResult(files={"stdout.txt": done.stdout, "stderr.txt": done.stderr})
        if done.status is None:
            error = f"stopped after {self.job.timeout_seconds:g} s"
            result = replace(result, stop_reason=StopReason.TIMEOUT, error=error)
        elif done.status:
            error = ending(done.status, done.stderr or done.stdout)
            result = replace(result, stop_reason=StopReason.CRASH, error=error)
        if not self.setting.address.admitted:
            from outlay.runner.coding.spend import logged_calls

            readings = await in_thread(
                logged_calls, self.settings.agent, environment, self.copy, began, done.status == 0
            )
            result = replace(result, readings=readings)
        return await self._judge(result, done.stdout.strip())

    async def check_untouched(self) -> AgentResult:
        """The check's verdict on a copy that no agent has changed. Raises if the check cannot start."""
        assert self.job.case.check
        await self.copies.make(self.copy)
        checked = await self.copies.check(self.copy, self.job.case.check)
        if not checked.started:
            remedy = "correct it, or if the agent is to write that program, begin the check with `test -x PROGRAM &&`"
            raise OutlayError(checked.error, remedy)
        return with_check(AgentResult(), checked)

    def _prepare_launch(self) -> tuple[list[str], dict[str, str]]:
        """Write the program's settings, and return its command and environment."""
        settings, setting = self.settings, self.setting
        invocation = _invocation(setting.configuration, settings, setting.environment, setting.folder)
        metered = is_metered(invocation, setting.configuration.env)
        urls = setting.address.environment(for_vendors_client=True) if metered else {}
        options = LaunchOptions(invocation.model, settings.allow, self.agent_folder / "home", urls, setting.environment)
        launch = PROGRAMS[settings.agent].launch(options)
        which_run = {name: value for name, value in setting.overlay.items() if name in _WHICH_RUN}
        variables = which_run | urls | launch.variables | {"TMPDIR": str(self.agent_folder / "tmp")}
        env_file = self.agent_folder / "variables.env"
        listing = "".join(f"{name}={value}\n" for name, value in variables.items() if "\n" not in value)
        for path, text in (launch.files | {env_file: listing}).items():
            path.parent.mkdir(exist_ok=True)
            path.write_text(text, encoding="utf-8")
        program = list(settings.program)
        for mark, path in {"{attempt}": self.agent_folder, "{copy}": self.copy, "{env_file}": env_file}.items():
            program = [part.replace(mark, str(path)) for part in program]
        if os.path.dirname(program[0]):
            program[0] = os.path.join(setting.folder, os.path.expanduser(program[0]))
        return [*program, *launch.arguments, *settings.args], self.copies.environment_in(self.copy) | variables

    async def _judge(self, result: AgentResult, message: str) -> AgentResult:
        """The result with the agent's patch and, if the agent ended well, its output and the check's verdict."""
        try:
            # Made only now, at a path that the agent was never told. It is as long as the agent's, to share a set-up.
            clean = self.scratch / os.urandom(8).hex()[: len(self.agent_folder.name)] / COPY
            clean.parent.mkdir()
            await self.copies.make(clean)
            changes = await in_thread(carry_over, self.workspace, self.task, self.copy, clean)
            result = replace(result, files={**result.files, "diff.patch": changes.patch})
            if result.stop_reason:
                return result
            result = replace(result, output={"message": message, "changed": sorted(changes.carried + changes.left_out)})
            if not self.job.case.check:
                return result
            checked = await self.copies.check(clean, self.job.case.check)
        except (OutlayError, OSError) as error:  # the agent has run, so this must not pass for a failure to start
            if result.stop_reason:
                return result
            return replace(result, stop_reason=StopReason.GRADER_ERROR, error=str(error))
        if checked.score and changes.left_out:
            details = filter(None, (checked.score.detail, f"checked without the changes to {some(changes.left_out)}"))
            checked = replace(checked, score=replace(checked.score, detail="; ".join(details)))
        return with_check(result, checked)
