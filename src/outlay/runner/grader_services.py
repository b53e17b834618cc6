"""What graders need from a running round: processes for the user's functions, and metered calls to the judge."""

import asyncio
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from outlay.core.errors import OutlayError, quoted
from outlay.core.plan import Case
from outlay.core.stop_reasons import StopReason
from outlay.graders.grader import GraderError
from outlay.graders.judge import VERDICT_SCHEMA
from outlay.meter.address import Address
from outlay.meter.upstreams import Upstreams, host_of
from outlay.runner.agent import Configuration
from outlay.runner.agent_files import AgentFiles, possible_sources
from outlay.runner.env_files import EnvFiles, follow_env_files, upstreams_of
from outlay.runner.executors.local import AttemptListener, Machine
from outlay.runner.python import PythonWorker
from outlay.runner.run_clock import RunClock
from outlay.runner.suite import Judge, Suite
from outlay.vendors.registry import VENDORS
from outlay.vendors.reply import refuses_account
from outlay.vendors.vendor import HttpRequest, Question, find_key

MIN_SECONDS = 60
"""A grader gets the suite's time-out, or this if it is more: a quick agent can have a slow judge."""
RETRY_SECONDS = (1, 4)
"""Pauses before trying the judge again after a status that the vendors call transient. Those calls are not billed."""

_TRANSIENT, _LASTING, _BAD_REQUEST = (429, 500, 503, 529), (401, 403, 404), (400, 422)


class _BadRequestError(GraderError):
    """The judge's server would not take the request as it was written."""


class GraderPool:
    """Owns the processes of the suite's grading functions, which every attempt shares."""

    def __init__(self, suite: Suite, machine: Machine, env_files: EnvFiles, files: AgentFiles) -> None:
        self._suite, self._machine = suite, machine
        env = suite.judge.env if suite.judge else {}
        self._environment = {**machine.environment, **env}
        self._judge_upstreams = Upstreams.of(self._environment)
        agent = next(iter(suite.configurations.values()))
        self._functions = Configuration("graders", env=env, model_hosts=agent.model_hosts, proxy=agent.proxy)
        """A grading function's calls are led as an agent's are."""
        if suite.grading_functions:
            sources = possible_sources(files, suite) if agent.proxy else ()
            self._functions = follow_env_files(self._functions, env_files, sources, suite.path)
        self._function_upstreams = upstreams_of(self._functions, self._environment, machine.folder)
        self._seconds = max(suite.timeout_seconds, MIN_SECONDS)
        self._idle: dict[str, list[tuple[PythonWorker, Address]]] = defaultdict(list)
        self._verdict_schema: dict[str, Any] | None = VERDICT_SCHEMA
        """None once the judge's server has shown that it has no structured output."""

    async def check(self) -> None:
        """Refuse graders that cannot work, before an agent is paid for outputs that nothing could judge."""
        judge = self._suite.judge
        if judge and any(field.mode == "judge" for case in self._suite.plan.cases for field in case.goal_state):
            self._check_key(judge)
        for function in self._suite.grading_functions:
            try:
                self._idle[function].append(await self._start(function))
            except GraderError as error:
                raise OutlayError(str(error), "mend the grader", self._suite.path) from None

    async def close(self) -> None:
        await asyncio.gather(*(worker.close() for idle in self._idle.values() for worker, _ in idle))

    async def call_function(self, function: str, case: Case, value: Any, account: AttemptListener) -> Any:
        idle = self._idle[function]
        worker, address = idle.pop() if idle else await self._start(function)
        with RunClock(account) as clock:
            address.bind(clock, account.note_tunnel)
            try:
                result = await worker.call([value, case.input], {"OUTLAY_CASE": case.id}, self._seconds)
            finally:
                await (address.release() if worker.alive else address.close())
        if worker.alive:
            idle.append((worker, address))
        if result.error.startswith("AssertionError: "):
            return [False, result.error.removeprefix("AssertionError: ")]
        if result.stop_reason:
            raise GraderError(f"{function}: {result.error}", raised_on_output=result.stop_reason == StopReason.CRASH)
        return result.output

    async def ask_judge(self, system: str, user: str, account: AttemptListener) -> str:
        judge = self._suite.judge
        assert judge
        if self._verdict_schema:
            with suppress(_BadRequestError):
                return await self._ask(judge, Question(judge.model, system, user, self._verdict_schema), account)
        reply = await self._ask(judge, Question(judge.model, system, user), account)
        self._verdict_schema = None
        return reply

    async def _ask(self, judge: Judge, question: Question, account: AttemptListener) -> str:
        vendor = VENDORS[judge.api]
        request = vendor.request(question, self._environment)
        with RunClock(account) as clock:
            address = self._machine.meter.open(self._judge_upstreams, clock)
            try:
                async with self._machine.processes.time_limit(self._seconds):
                    reply = await _post(address.url(self._url_variable(judge)), request)
            except TimeoutError:
                raise GraderError(f"the judge gave no answer within {self._seconds:g} s") from None
            finally:
                await address.close()
        with suppress(ValueError, RecursionError):
            if answer := vendor.answer_in(reply.encode()):
                return answer
        raise GraderError(f"the judge's reply is not a verdict: {quoted(reply, 200)}")

    def _url_variable(self, judge: Judge) -> str:
        variable = VENDORS[judge.api].url_variable
        return self._judge_upstreams.stand_ins.get(variable, variable)

    def _check_key(self, judge: Judge) -> None:
        """A server of one's own may need no key."""
        vendor, origin = VENDORS[judge.api], self._judge_upstreams.routes[self._url_variable(judge)].origin
        if host_of(origin) == host_of(vendor.default_url) and not find_key(vendor.key_variables, self._environment):
            remedy = f"set {vendor.key_variables[0]}, or {vendor.url_variable} for your own server"
            raise OutlayError(f"the judge {quoted(judge.model)} has no key", remedy)

    async def _start(self, function: str) -> tuple[PythonWorker, Address]:
        machine = self._machine
        interpreters = (each.interpreter for each in self._suite.configurations.values())
        worker = PythonWorker(function, next(filter(None, interpreters), ""), machine.folder, machine.processes)
        address = machine.meter.open(self._function_upstreams)
        if self._functions.unset_variables and self._function_upstreams.can_be_proxied:  # no base URL leads those here
            await machine.meter.open_proxy(address, {**self._environment, **self._functions.upstream_settings})
        if failed := await worker.start({**self._environment, **address.environment()}, self._seconds):
            await address.close()
            raise GraderError(failed.error)
        return worker, address


@dataclass(frozen=True, slots=True)
class ServicesForAttempt:
    """The pool's `GraderServices`, with their model calls charged to one attempt's judge."""

    pool: GraderPool
    account: AttemptListener

    async def call_function(self, function: str, case: Case, value: Any) -> Any:
        return await self.pool.call_function(function, case, value, self.account)

    async def ask_judge(self, system: str, user: str) -> str:
        return await self.pool.ask_judge(system, user, self.account)


async def _post(base_url: str, request: HttpRequest) -> str:
    import aiohttp

    try:
        async with aiohttp.ClientSession(headers=request.headers, timeout=aiohttp.ClientTimeout()) as session:
            for pause_seconds in (*RETRY_SECONDS, None):
                async with session.post(base_url + request.path, json=request.body, allow_redirects=False) as response:
                    text = await response.text(errors="replace")
                if response.status not in _TRANSIENT or pause_seconds is None:
                    break
                await asyncio.sleep(pause_seconds)
    except (aiohttp.ClientError, ValueError) as error:
        raise GraderError(f"the call to the judge failed ({type(error).__name__})") from None
    if response.status != 200:
        cause = f"the judge got HTTP {response.status}: {quoted(text, 300)}"
        if response.status in _LASTING or refuses_account(text.encode()):
            raise GraderError(cause, lasting=True)
        raise _BadRequestError(cause) if response.status in _BAD_REQUEST else GraderError(cause)
    return text
