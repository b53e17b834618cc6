"""Lanes on a Ray cluster. The scheduler, the journal and the grading stay on the driver."""

import asyncio
import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from outlay.core.errors import OutlayError
from outlay.journal.records import Stop
from outlay.journal.secrets import secrets_in
from outlay.meter.upstreams import ALIASES, VENDORS
from outlay.runner.agent import Job, Result
from outlay.runner.bundle import pack
from outlay.runner.draft import Draft
from outlay.runner.outpost import Outpost
from outlay.runner.station import Lane, Listener, Station

DEFAULT_CPUS = 0.01
"""An agent mostly waits for a model, so `concurrency` is the limit. This only keeps runs off nodes with no CPUs."""
PLACEMENT_SECONDS = 600
"""How long a lane waits for room, as when the cluster is scaling up."""
CLOSE_SECONDS = 10


@contextmanager
def connect(address: str, new: Draft) -> Iterator[Callable[[Station], Lane]]:
    """Join the cluster, unless the caller has already, and leave it afterwards."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if address == "local":  # read when Ray is imported; despite its name, it gives the node a loopback address anywhere
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    try:
        import ray
    except ModuleNotFoundError:
        raise OutlayError("--ray needs Ray", "install outlay[ray]") from None

    bundle, joined = pack(new), ray.is_initialized()
    try:
        if not joined:
            _join(address)
        # Without the driver's base URLs, a worker that has none would send a local model's prompts to the vendor.
        named = {name: os.environ[name] for name in (*VENDORS, *ALIASES) if os.environ.get(name)}
        if keyed := [name for name, url in named.items() if secrets_in({name: url}) and not _always_set(new, name)]:
            raise OutlayError(f"{keyed[0]} holds a key", f"to send it, write `{keyed[0]}: ${{{keyed[0]}}}` under `env`")
        base_urls = {name: url for name, url in named.items() if not secrets_in({name: url})}
        cpus = DEFAULT_CPUS if new.suite.cpus is None else new.suite.cpus
        # No restart and no retry: a silent rerun would spend twice and could hide a failure.
        options: dict[str, Any] = {
            "num_cpus": cpus,
            "max_restarts": 0,
            "max_task_retries": 0,
            "scheduling_strategy": "SPREAD",
        }
        outposts = ray.remote(**options)(type("Outpost", (Outpost,), {}))  # Ray adds methods to the class it is given
        arguments = ray.put(bundle), dict(new.suite.configurations), base_urls
        yield lambda _: RayLane(outposts, arguments)
    finally:
        if not joined:
            ray.shutdown()


def _join(address: str) -> None:
    import ray

    own = {"include_dashboard": False} if address == "local" else {}
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **own)  # type: ignore[arg-type]
    except (ConnectionError, ValueError, RuntimeError) as error:
        cause = f"cannot join the Ray cluster at {address}: {str(error).strip().partition(chr(10))[0]}"
        raise OutlayError(cause, "give HOST:PORT, ray://HOST:PORT, auto or local") from None


def _always_set(new: Draft, name: str) -> bool:
    return all(name in each.env for each in new.suite.configurations.values())


class RayLane:
    """One actor at a time. When it is lost, its run stays unjudged and the next run gets a new actor."""

    def __init__(self, outposts: Any, arguments: tuple[Any, ...]) -> None:
        self._outposts, self._arguments = outposts, arguments
        self._actor: Any = None
        self._open = False

    async def ready(self) -> bool:
        from ray.exceptions import RayError

        for tries_left in (2, 1, 0):  # the node that it is placed on may be dying
            if self._open:
                break
            self._actor = self._outposts.remote()
            try:
                async with asyncio.timeout(PLACEMENT_SECONDS):
                    await self._actor.open.remote(*self._arguments)
                self._open = True
            except TimeoutError:
                return False
            except RayError as error:
                self._kill()
                if not tries_left:
                    remedy = "install the same Outlay and Python on every node"
                    raise OutlayError(f"a Ray worker could not start: {_last_line(error)}", remedy) from None
        return True

    async def run(self, job: Job, listener: Listener) -> Result:
        from ray.exceptions import RayError

        try:
            event = await self._actor.start.remote(job)
            while not isinstance(event, Result):
                method, arguments = event
                event = await self._actor.next_event.remote(await getattr(listener, method)(*arguments))
        except RayError as error:
            self._kill()
            return Result(None, Stop.WORKER_LOST, f"the Ray worker was lost ({type(error).__name__})")
        return event

    async def close(self) -> None:
        from ray.exceptions import RayError

        if self._open:
            with suppress(RayError, TimeoutError):
                async with asyncio.timeout(CLOSE_SECONDS):
                    await self._actor.close.remote()
        self._kill()

    def _kill(self) -> None:
        import ray

        if self._actor is not None:
            ray.kill(self._actor)
        self._actor, self._open = None, False


def _last_line(error: Exception) -> str:
    return str(error).strip().rpartition("\n")[2]
