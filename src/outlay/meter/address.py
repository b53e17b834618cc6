"""The base URLs and the proxy that the meter gives to one agent, and the calls in flight at them."""

from __future__ import annotations

import asyncio
import json
import os
import re
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING
from weakref import WeakSet

from outlay.meter.calls import CallRecorder, Tunnel
from outlay.meter.upstreams import LOOPBACK, Upstreams, is_local
from outlay.vendors.conversation import Conversation

if TYPE_CHECKING:
    from outlay.meter.relay import Relay
    from outlay.meter.server import Meter

HOST = "127.0.0.1"

NoteTunnel = Callable[[Tunnel], Awaitable[None]]

_STARTUP = os.path.join(os.path.dirname(__file__), "startup")
_LOCAL_MODEL_PORTS = (11434, 1234)
"""Ollama's and LM Studio's."""


class Address:
    """One agent's way into the meter: unguessable base URLs and, if it has one, a proxy port.

    Its calls are charged to one account at a time, since a Python worker keeps its address from run to run.
    """

    def __init__(self, meter: Meter, upstreams: Upstreams) -> None:
        self._meter, self.origin = meter, meter.origin
        self.token = os.urandom(16).hex()
        self.upstreams = upstreams
        self.account: CallRecorder | None = None
        self.admitted = 0
        """How many calls that may be billed were let through."""
        self.conversation: Conversation | None = None
        """What the account's calls have said so far, if text is kept."""
        self.proxy_port: asyncio.Server | None = None
        self.proxy_variables: dict[str, str] = {}
        self.proxy_login = f"outlay:{self.token}" if any("@" in url for url in upstreams.proxies.values()) else ""
        """Some clients cannot log in to a proxy. So one is asked for only to guard the caller's own proxy's login."""
        self.connections: WeakSet[asyncio.Transport] = WeakSet()
        """Those to its proxy port."""
        self.trusting: set[bytes] = set()
        """The CONNECT requests after which a client has accepted the meter's certificate."""
        self.own_origins = [meter.origin]
        """Outlay's services on this machine, which no report names."""
        self.agent_reports_usage = False
        """If so, its reports are taken to cover the calls that went around the meter."""
        self._bypassed: set[tuple[str, int]] = set()
        """Hosts that its agent reached without the proxy. A connection may be kept, so each later run counts too."""
        self._untrusted = frozenset(upstreams.untrusted)
        self._note_tunnel: NoteTunnel | None = None
        self._noted: dict[Tunnel, asyncio.Future[None]] = {}
        self._in_flight: dict[asyncio.Task[object], Relay] = {}
        self._fault: BaseException | None = None
        """The first error that the account raised, or that the meter itself did."""

    def url(self, variable: str) -> str:
        """What stands in for one base URL variable, such as `OPENAI_BASE_URL`."""
        return self.root(variable) + self.upstreams.routes[variable].version

    def root(self, variable: str) -> str:
        return f"{self.origin}/{self.token}/{variable}"

    def environment(self, *, for_vendors_client: bool = False) -> dict[str, str]:
        """The variables to lay over an agent's environment.

        With only `OPENAI_API_BASE` set, LiteLLM calls that host and OpenAI's SDK calls OpenAI. Both would obey
        `OPENAI_BASE_URL`, so no value of it suits both, and it stays unset unless the client is known to be the
        vendor's own.
        """
        upstreams = self.upstreams
        names = upstreams.routes if for_vendors_client else filter(upstreams.is_led_to_meter, upstreams.routes)
        variables = {name: self.url(name) for name in names}
        direct = upstreams.proxies.get("no", "")
        if upstreams.proxies and direct != "*":  # the user's proxy cannot reach this machine's loopback
            variables["NO_PROXY"] = variables["no_proxy"] = f"{direct},{HOST}".lstrip(",")
        return variables | self.proxy_variables

    @property
    def is_outdated(self) -> bool:
        """Whether a new address would leave more base URLs to the agent."""
        return self._untrusted != self.upstreams.untrusted

    def use_proxy(self, server: asyncio.Server, authorities: dict[str, str], own: Mapping[str, str]) -> None:
        """Make `environment` name the proxy on this port. `own` is the environment that it will be laid over.

        The caller's NO_PROXY then applies beyond the meter.
        """
        self.proxy_port, port = server, server.sockets[0].getsockname()[1]
        url = f"http://{self.proxy_login}@{HOST}:{port}" if self.proxy_login else f"http://{HOST}:{port}"
        # Local services are reached directly, unless one of them is a model's server.
        serves_models = any(is_local(host) for host, _ in self.upstreams.model_hosts)
        direct = self.origin.removeprefix("http://") if serves_models else ",".join(LOOPBACK)
        for name, value in {"http_proxy": url, "https_proxy": url, "no_proxy": direct}.items():
            self.proxy_variables |= {name: value, name.upper(): value}
        script = json.dumps(os.path.join(_STARTUP, "node.cjs"), ensure_ascii=False)
        overridden_alone = {
            "verify": self.upstreams.authorities.keys() & {"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"},
            "proxies": self.upstreams.proxies.keys() - {"no"},
        }
        self.proxy_variables |= authorities | {
            "OUTLAY_PROXY": url,
            "OUTLAY_SESSION_KEEPS": ",".join(name for name, by in overridden_alone.items() if not by),
            "NODE_OPTIONS": f"{own.get('NODE_OPTIONS', '')} --require {script}".lstrip(),
            "PYTHONPATH": os.pathsep.join(filter(None, (_STARTUP, own.get("PYTHONPATH")))),
        }
        if not self.upstreams.proxies:  # or Node would start to use a proxy that it ignores when alone
            self.proxy_variables["NODE_USE_ENV_PROXY"] = "1"

    def bind(self, account: CallRecorder, note_tunnel: NoteTunnel | None = None) -> None:
        """Charge calls to `account` from now on."""
        if self.account is not None:
            raise RuntimeError("the address is still bound; release it first")
        self.account, self._note_tunnel = account, note_tunnel
        self.conversation = Conversation() if self.upstreams.keeps_text else None

    def note_unread(self, host: str, port: int = 0, why: str = "", broke_connection: bool = False) -> bool:
        """Tell of traffic that passes unread, once a run. Returns whether it may pass: a model's needs a run.

        `why` is empty unless the host serves models.
        """
        if self.account is None:
            return not why
        is_own = f"http://{host}:{port}" in self.own_origins
        tunnel = Tunnel(f"localhost:{port}" if port and is_local(host) else host, why, broke_connection)
        if self._note_tunnel and tunnel not in self._noted and not is_own:
            self._noted[tunnel] = asyncio.ensure_future(self._note_tunnel(tunnel))
        return True

    def note_other_host(self, host: str, port: int, got_model_call: bool = False) -> None:
        """Tell of traffic to a host that is not listed as a model's. If it plainly is one, the spend is unknown."""
        serves_models = got_model_call or (port in _LOCAL_MODEL_PORTS and is_local(host))
        why = f"{host}:{port} serves models; list it under `model_hosts`" if serves_models else ""
        self.note_unread(host, port, why)

    def note_bypass(self, host: str, port: int, connected: bool) -> None:
        """Remember a host that the agent looked up or connected to by itself.

        A remote address mostly follows a name's look-up, and a local look-up may be a server's, so neither counts.
        """
        if is_local(host):
            counts = connected
        else:
            counts = not (connected and re.fullmatch(r"[\d.]+|.*:.*", host)) or self.upstreams.is_model_host(host, port)
        if counts:
            self._bypassed.add((host, port))

    def _note_bypasses(self) -> None:
        for host, port in self._bypassed:
            if not self.upstreams.is_model_host(host, port):
                self.note_other_host(host, port)
            elif not self.agent_reports_usage:
                remedy = "let it use HTTPS_PROXY, or call `outlay.report_usage`"
                self.note_unread(host, port, f"a client went to {host} around the meter's proxy; {remedy}")

    def stop_reading(self, host: str, why: str) -> None:
        """Tunnel a model host for the rest of the round, since opening a connection to it has broken that one."""
        if self.note_unread(host, why=why, broke_connection=True):
            self.upstreams.unread_hosts.setdefault(host, why)

    def track(self, task: asyncio.Task[object], relay: Relay) -> None:
        """Count a call as in flight until its task is done."""
        self._in_flight[task] = relay
        task.add_done_callback(self._untrack)

    def _untrack(self, task: asyncio.Task[object]) -> None:
        del self._in_flight[task]
        if not task.cancelled():
            self._fault = self._fault or task.exception()

    async def release(self, grace_seconds: float = 0) -> None:
        """End the account's run. Once this returns, all its calls are recorded and later ones are refused.

        A call still in flight after `grace_seconds` is cut off. An error from the account's hooks is raised here.
        """
        try:
            await self._meter.catch_up()
            self._note_bypasses()
        finally:
            self.account = None
            for relay in self._in_flight.values():
                relay.cut("the run ended during the call", grace_seconds)
        if self._in_flight:
            await asyncio.wait(self._in_flight)
        noted, self._noted = self._noted, {}
        for noting in noted.values():
            await noting
        fault, self._fault = self._fault, None
        if fault:
            raise fault

    async def close(self, grace_seconds: float = 0) -> None:
        """Release the address for good."""
        await self.release(grace_seconds)
        self._meter.forget(self)
        for connection in list(self.connections):
            connection.abort()
