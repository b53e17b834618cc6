"""The part of a round that runs on a cluster's worker: one local executor, with its listener on the driver.

The driver pulls each event with `next_event`, and its following call carries the answer. The agent waits
meanwhile, so a model call is in the driver's journal, and under the cap, before it is forwarded.
"""

import asyncio
import os
import tempfile
from collections.abc import Collection, Mapping
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

from outlay.core.stop_reasons import StopReason
from outlay.journal.secrets import secrets_in
from outlay.meter.calls import Call, CallResult, Tunnel
from outlay.runner.agent import AgentResult, Configuration, Job
from outlay.runner.executors.bundle import Bundle, unpack
from outlay.runner.executors.channel import Message
from outlay.runner.executors.local import LocalExecutor, open_machine

Event = tuple[str, tuple[Any, ...]] | AgentResult
"""A listener's method and its arguments, or the end of the job."""
ASK_AGAIN = "there is no room under the cap yet"


class RayWorker:
    async def open(
        self,
        bundle: Bundle,
        configurations: Mapping[str, Configuration],
        base_urls: dict[str, str],
        environment: dict[str, str] | None,
    ) -> None:
        """Agents get `environment`, or else this node's own under `base_urls`."""
        environment = environment or {**os.environ, **base_urls}
        self._stack, self._listener = AsyncExitStack(), _Relay()
        top = self._stack.enter_context(tempfile.TemporaryDirectory(prefix="outlay-", ignore_cleanup_errors=True))
        folder = unpack(bundle, Path(top))
        self._machine = machine = await self._stack.enter_async_context(open_machine(folder, environment))
        machine.meter.secrets.update(secrets_in(os.environ))
        self._executor = LocalExecutor(machine, configurations)
        self._job: asyncio.Task[None] | None = None

    async def start(self, job: Job, unread_hosts: Mapping[str, str]) -> Event:
        """`unread_hosts` are those that this configuration's runs on any worker have found must be tunnelled."""
        self._machine.upstreams[job.configuration].unread_hosts.update(unread_hosts)
        self._job = asyncio.create_task(self._run(job))
        return await self._listener.events.get()

    async def next_event(self, answer: str | None) -> Event:
        self._listener.answers.put_nowait(answer)
        return await self._listener.events.get()

    async def close(self) -> None:
        if self._job:
            self._listener.abandon()
            self._job.cancel()
            await asyncio.wait([self._job])
        await self._executor.close()
        await self._stack.aclose()

    async def _run(self, job: Job) -> None:
        try:
            result = await self._executor.run(job, self._listener)
        except Exception as error:
            result = AgentResult(None, StopReason.WORKER_LOST, f"{type(error).__name__}: {error}")
        async with self._listener.turn:
            self._listener.events.put_nowait(result)


class _Relay:
    """A listener that passes everything on, one event at a time."""

    def __init__(self) -> None:
        self.events: asyncio.Queue[Event] = asyncio.Queue()
        self.answers: asyncio.Queue[str | None] = asyncio.Queue()
        self.turn = asyncio.Lock()
        self._abandoned = False

    async def admit(self, call: Call) -> str | None:
        while (answer := await self._ask("admit", call)) == ASK_AGAIN:
            pass
        return answer

    async def record(self, call: Call, reading: CallResult) -> None:
        await self._ask("record", call, reading)

    async def hear(self, message: Message) -> None:
        await self._ask("hear", message)

    async def note_tunnel(self, tunnel: Tunnel) -> None:
        await self._ask("note_tunnel", tunnel)

    async def learn(self, secrets: Collection[str]) -> None:
        if secrets:
            await self._ask("learn", secrets)

    def abandon(self) -> None:
        """The driver has stopped listening, so every call is refused from now on."""
        self._abandoned = True
        self.answers.put_nowait("the round has ended")

    async def _ask(self, method: str, *arguments: Any) -> str | None:
        # Shielded, since an asker that was cancelled would leave its answer for the next to take.
        return await asyncio.shield(self._exchange(method, arguments))

    async def _exchange(self, method: str, arguments: tuple[Any, ...]) -> str | None:
        async with self.turn:
            if self._abandoned:
                return "the round has ended"
            self.events.put_nowait((method, arguments))
            return await self.answers.get()
