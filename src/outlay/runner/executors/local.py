"""Runs jobs on this machine. A cluster's worker is a machine too, so both run an agent the same way."""

import os
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

from outlay.core.errors import OutlayError
from outlay.core.stop_reasons import StopReason
from outlay.meter.address import Address
from outlay.meter.calls import CallRecorder, Tunnel
from outlay.meter.server import Meter
from outlay.meter.upstreams import Upstreams
from outlay.runner.agent import AgentResult, Configuration, Job, JobContext
from outlay.runner.command import run_check, run_command
from outlay.runner.env_files import upstreams_of
from outlay.runner.executors.channel import ChannelServer, Message, UsageMessage
from outlay.runner.processes import Processes
from outlay.runner.python import PythonWorker
from outlay.runner.run_clock import RunClock
from outlay.tools.channel import VARIABLE


class AttemptListener(CallRecorder, Protocol):
    """Is told what an attempt does, as it happens."""

    async def hear(self, message: Message) -> None:
        """Something that the agent sent through its channel."""

    async def note_tunnel(self, tunnel: Tunnel) -> None:
        """Traffic that passed the meter unread. Each is told once a run."""

    async def learn(self, secrets: Collection[str]) -> None:
        """Credentials that the meter saw, ahead of any text that might hold them."""


class Executor(Protocol):
    """Runs one job at a time, somewhere. This is all that differs between a local round and a cluster's."""

    async def ready(self) -> bool:
        """Wait until a job could start at once. False if this executor will never take another."""

    async def run(self, job: Job, listener: AttemptListener) -> AgentResult:
        """Cancelling this ends the agent."""

    async def close(self) -> None: ...


@dataclass(frozen=True, slots=True)
class Machine:
    folder: Path
    environment: Mapping[str, str]
    meter: Meter
    channel_server: ChannelServer
    processes: Processes
    upstreams: dict[str, Upstreams] = field(default_factory=dict)
    """By configuration. The executors share them, so that a rejected certificate is offered only once."""


@asynccontextmanager
async def open_machine(folder: Path, environment: Mapping[str, str]) -> AsyncIterator[Machine]:
    async with Meter() as meter, ChannelServer() as channel_server, Processes() as processes:
        yield Machine(folder, environment, meter, channel_server, processes)


class LocalExecutor:
    def __init__(self, machine: Machine, configurations: Mapping[str, Configuration]) -> None:
        self._agents = {name: _Agent(machine, each) for name, each in configurations.items()}

    async def ready(self) -> bool:
        return True

    async def run(self, job: Job, listener: AttemptListener) -> AgentResult:
        try:
            return await self._agents[job.configuration].run(job, listener)
        except OutlayError as error:
            return AgentResult(None, StopReason.UNSTARTED, str(error))

    async def close(self) -> None:
        for agent in self._agents.values():
            if agent.worker:
                await agent.worker.close()


class _Agent:
    """One configuration in one executor. A Python worker keeps its addresses, as a module's client keeps its first."""

    def __init__(self, machine: Machine, configuration: Configuration) -> None:
        self._machine, self._configuration = machine, configuration
        self._environment = {**machine.environment, **configuration.env}
        if configuration.model and not configuration.coding:
            self._environment["OUTLAY_MODEL"] = configuration.model
        if configuration.name not in machine.upstreams:
            machine.upstreams[configuration.name] = upstreams_of(configuration, self._environment, machine.folder)
        self._upstreams = machine.upstreams[configuration.name]
        # A coding agent is told where the meter is in its own settings, and the commands that it runs need no proxy.
        is_elsewhere = configuration.coding or configuration.http
        self._wants_proxy = configuration.proxy and configuration.uses_model and not is_elsewhere
        self._address: Address | None = None
        self.worker: PythonWorker | None = None
        if function := configuration.python:
            self.worker = PythonWorker(function, configuration.interpreter, machine.folder, machine.processes)

    async def run(self, job: Job, listener: AttemptListener) -> AgentResult:
        """Raises `OutlayError` if the agent cannot start."""
        machine, address = self._machine, await self._open_address()

        async def hear(message: Message) -> None:
            address.agent_reports_usage |= isinstance(message, UsageMessage)
            await listener.learn(machine.meter.take_new_secrets())
            await listener.hear(message)

        address.bind(clock := RunClock(listener), listener.note_tunnel)
        if self._wants_proxy and not self._upstreams.can_be_proxied:
            address.note_unread("", why="calls may have gone through a SOCKS proxy, which the meter cannot follow")
        machine.channel_server.listeners[self._channel] = hear
        try:
            with clock:
                result = await self._launch(job, address)
        except OSError as error:
            place = f"{os.fsdecode(error.filename)}: " if error.filename else ""
            raise OutlayError(f"{place}{error.strerror or error}") from None
        except UnicodeEncodeError:
            raise OutlayError("a name or a variable is not in the locale's encoding", "set PYTHONUTF8=1") from None
        finally:
            del machine.channel_server.listeners[self._channel]
            try:
                await address.release()
            finally:
                await listener.learn(machine.meter.take_new_secrets())
        if clock.waited_seconds:
            return replace(result, waited_seconds=clock.waited_seconds, refused=clock.refused)
        return result

    async def _open_address(self) -> Address:
        """The meter's address, with a channel beside it. Both are new unless a worker that has the last ones lives."""
        if self._address and self.worker and self.worker.alive:
            if not self._address.is_outdated:
                return self._address
            await self.worker.close()
        if self._address:
            await self._address.close()
        self._address = address = self._machine.meter.open(self._upstreams)
        self._channel = self._machine.channel_server.new_url()
        address.own_origins.append(self._machine.channel_server.origin)
        if self._wants_proxy and self._upstreams.can_be_proxied:
            settings = {**self._environment, **self._configuration.upstream_settings}
            try:
                await self._machine.meter.open_proxy(address, settings)
            except OSError as error:
                cause = f"the meter's proxy cannot be set up ({error.strerror})"
                raise OutlayError(cause, "mend that, or say `proxy: false`") from None
        self._overlay = {**address.environment(), VARIABLE: self._channel}
        return address

    async def _launch(self, job: Job, address: Address) -> AgentResult:
        machine, configuration, worker = self._machine, self._configuration, self.worker
        run = {
            "OUTLAY_CONFIGURATION": job.configuration,
            "OUTLAY_CASE": job.case.id,
            "OUTLAY_RUN": str(job.repeat),
            "OUTLAY_ATTEMPT": str(job.number),
        }
        if worker and worker.alive and not job.case.check:  # it has its environment already
            return await worker.call([job.case.input], run, job.timeout_seconds)
        overlay = {**self._overlay, **run}
        setting = JobContext(configuration, machine.folder, self._environment, overlay, address, machine.processes)
        if configuration.coding:
            from outlay.runner.coding.agent import run as run_coding

            return await run_coding(job, setting)
        if configuration.http:
            from outlay.runner.http_agent import call_service

            result = await call_service(job, setting, run)
        elif not worker:
            result = await run_command(job, setting)
        elif not worker.alive and (failed := await worker.start({**self._environment, **overlay}, job.timeout_seconds)):
            return failed
        else:
            result = await worker.call([job.case.input], run, job.timeout_seconds)
        return await run_check(job, result, setting, run) if job.case.check and not result.stop_reason else result
