"""Executors on a Ray cluster. The scheduler, the journal and the grading stay on the driver."""

import asyncio
import atexit
import logging
import os
import shutil
import site
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from outlay.core.errors import OutlayError
from outlay.core.stop_reasons import StopReason
from outlay.journal.secrets import secrets_in
from outlay.meter.calls import Tunnel
from outlay.runner.agent import AgentResult, Job
from outlay.runner.executors.bundle import pack, portable
from outlay.runner.executors.local import AttemptListener, Executor, Machine
from outlay.runner.executors.ray_worker import ASK_AGAIN, RayWorker
from outlay.runner.fingerprint import PreparedRound
from outlay.runner.suite import Suite
from outlay.vendors.registry import URL_VARIABLES

DEFAULT_CPUS = 0.01
"""An agent mostly waits for a model, so `concurrency` is the limit. This only keeps runs off nodes with no CPUs."""
PLACEMENT_SECONDS = 600
"""How long an executor waits for room, as when the cluster is scaling up."""
CLOSE_SECONDS = 10
HOLD_SECONDS = 0.05


@contextmanager
def connect(address: str, new: PreparedRound) -> Iterator[Callable[[Machine], Executor]]:
    """Join the cluster, unless the caller has already, and leave it afterwards."""
    if not find_spec("ray"):
        raise OutlayError("--ray needs Ray", "install outlay[ray]")
    bundle, base_urls = pack(new), _base_urls(new.suite)
    with ExitStack() as stack:
        own = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"} if address == "local" else {}  # loopback, on any system
        stack.enter_context(_variables({"RAY_USAGE_STATS_ENABLED": "0", **own}))
        stack.enter_context(redirect_stdout(sys.stderr))  # Ray prints a node's death, and stdout is the report's
        import ray

        if not ray.is_initialized():
            stack.callback(ray.shutdown)
            if address == "local":
                home = _home_for_ray().name
                with _variables({"HOME": home, "USERPROFILE": home, "PYTHONUSERBASE": site.getuserbase()}):
                    _join(address, include_dashboard=False)
            else:
                _join(address)
        cpus = DEFAULT_CPUS if new.suite.cpus is None else new.suite.cpus
        if address == "local" and cpus > ray.cluster_resources().get("CPU", 0):
            raise OutlayError(f"this machine has fewer than {cpus:g} CPUs", "lower `cpus`", new.suite.path)
        # No restart and no retry: a silent rerun would spend twice and could hide a failure.
        options: dict[str, Any] = {"num_cpus": cpus, "max_restarts": 0, "max_task_retries": 0}
        actor_class = type("RayWorker", (RayWorker,), {})  # Ray adds methods to the class that it is given
        workers: Any = ray.remote(scheduling_strategy="SPREAD", **options)(actor_class)
        # A cluster of one's own is this machine, so its agents get what they would get without Ray.
        environment = dict(os.environ) if address == "local" else None
        arguments = ray.put(bundle), portable(new.suite), base_urls, environment
        unread_hosts: dict[str, dict[str, str]] = {name: {} for name in new.suite.configurations}
        yield lambda _: RayExecutor(workers, arguments, unread_hosts)


@cache
def _home_for_ray() -> "tempfile.TemporaryDirectory[str]":
    """It lasts as long as the process, and has the user's token if there is one, since Ray reads a token only once."""
    home = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    atexit.register(home.cleanup)
    # Even with its statistics off, Ray asks the clouds' metadata servers where it is, unless this file is at home.
    Path(home.name, "ray_bootstrap_config.yaml").write_text("{}")
    Path(home.name, ".ray").mkdir()
    with suppress(FileNotFoundError):
        shutil.copy(Path.home() / ".ray/auth_token", Path(home.name, ".ray"))
    return home


def _join(address: str, **options: Any) -> None:
    import ray

    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **options)
    except (ConnectionError, ValueError, RuntimeError) as error:
        cause = str(error).strip().partition("\n")[0]
        remedy = "give the head node's HOST:PORT, or local"
        raise OutlayError(f"cannot join the Ray cluster at {address}: {cause}", remedy) from None


def _base_urls(suite: Suite) -> dict[str, str]:
    """The caller's. Without them, a worker would send a private model's prompts to the vendor."""
    urls = {}
    for name in URL_VARIABLES:
        if os.environ.get(name) and not all(name in each.env for each in suite.configurations.values()):
            urls[name] = os.environ[name]
            if secrets_in({name: urls[name]}):
                raise OutlayError(f"{name} holds a key", f"to send it, write `{name}: ${{{name}}}` under `env`")
    return urls


@contextmanager
def _variables(values: dict[str, str]) -> Iterator[None]:
    """Ray takes these settings from the environment alone."""
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(before)


class RayExecutor:
    """One actor at a time. When it is lost, its run stays unjudged and the next run gets a new actor."""

    def __init__(self, workers: Any, arguments: tuple[Any, ...], unread_hosts: dict[str, dict[str, str]]) -> None:
        self._workers, self._arguments, self._unread_hosts = workers, arguments, unread_hosts
        self._actor: Any = None
        self._open = False

    async def ready(self) -> bool:
        from ray.exceptions import RayError

        for tries_left in (2, 1, 0):  # the node that it is placed on may be dying
            if self._open:
                break
            self._actor = self._workers.remote()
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
                    cause = str(error).strip().rpartition("\n")[2]
                    raise OutlayError(f"a Ray worker could not start: {cause}", remedy) from None
        return True

    async def run(self, job: Job, listener: AttemptListener) -> AgentResult:
        from ray.exceptions import RayError

        if not await self.ready():
            return AgentResult(None, StopReason.WORKER_LOST, "the cluster had no room for a new Ray worker")
        unread_hosts = self._unread_hosts[job.configuration]
        try:
            event = await self._actor.start.remote(job, unread_hosts)
            while not isinstance(event, AgentResult):
                method, arguments = event
                if isinstance(tunnel := arguments[0], Tunnel) and tunnel.broke_connection:
                    unread_hosts.setdefault(tunnel.host, tunnel.unread)
                try:
                    # A call that waits for room must not keep the worker from reporting those that would free it.
                    async with asyncio.timeout(HOLD_SECONDS):
                        answer = await getattr(listener, method)(*arguments)
                except TimeoutError:
                    answer = ASK_AGAIN
                event = await self._actor.next_event.remote(answer)
        except asyncio.CancelledError:
            await self.close()
            raise
        except RayError as error:
            self._kill()
            return AgentResult(None, StopReason.WORKER_LOST, f"the Ray worker was lost ({type(error).__name__})")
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
