"""The meter's socket and its addresses. The HTTP library is imported only when an agent first connects."""

from __future__ import annotations

import asyncio
import os
import selectors
import socket
from typing import TYPE_CHECKING, Self

from outlay.meter.calls import Account
from outlay.meter.upstreams import Upstreams

if TYPE_CHECKING:
    from outlay.meter.proxy import Proxy
    from outlay.meter.relay import Relay

HOST = "127.0.0.1"

_TURNS_TO_ARRIVE = 10
"""Turns of the event loop that take a request from a waiting connection to its handler, with some to spare."""


class Meter:
    """Listens on a loopback port for as long as its `async with` block lasts."""

    def __init__(self) -> None:
        self.secrets: set[str] = set()
        """Every credential seen so far, for the owner to redact from what it saves."""
        self.addresses: dict[str, Address] = {}
        self._proxy: Proxy | None = None

    async def __aenter__(self) -> Self:
        listener = socket.create_server((HOST, 0))
        self.origin = f"http://{HOST}:{listener.getsockname()[1]}"
        self._arrivals = selectors.DefaultSelector()
        self._arrivals.register(listener, selectors.EVENT_READ)
        loop = asyncio.get_running_loop()
        self._server = await loop.create_server(self._connect, sock=listener, backlog=socket.SOMAXCONN)
        return self

    async def __aexit__(self, *_: object) -> None:
        self._arrivals.close()
        self._server.close()
        try:
            await asyncio.gather(*(address.close() for address in list(self.addresses.values())))
        finally:
            if self._proxy:
                await self._proxy.close()

    def open(self, upstreams: Upstreams, account: Account | None = None) -> Address:
        """A new address. It refuses calls while it has no account."""
        address = Address(self, upstreams, account)
        self.addresses[address.token] = address
        return address

    async def catch_up(self) -> None:
        """Let requests that were already sent reach their address, so that they find the account of their own run."""
        waiting = not self._proxy and self._server.is_serving() and self._arrivals.select(0)
        await asyncio.sleep(0)
        if waiting or self._proxy:
            for _ in range(_TURNS_TO_ARRIVE):
                await asyncio.sleep(0)

    def _connect(self) -> asyncio.Protocol:
        if self._proxy is None:
            from outlay.meter.proxy import Proxy

            self._proxy = Proxy(self)
        return self._proxy.server()


class Address:
    """An unguessable base URL, whose calls are charged to one account at a time."""

    def __init__(self, meter: Meter, upstreams: Upstreams, account: Account | None) -> None:
        self.token = os.urandom(16).hex()
        self.upstreams = upstreams
        self.account = account
        self.admitted = 0
        """How many calls that may be billed were let through."""
        self.in_flight: dict[asyncio.Task[object], Relay] = {}
        self.fault: BaseException | None = None
        """The first error that the account raised, or that the meter itself did."""
        self._meter = meter

    def url(self, variable: str) -> str:
        """What stands in for one base URL variable, such as `OPENAI_BASE_URL`."""
        return self.root(variable) + self.upstreams.routes[variable].version

    def root(self, variable: str) -> str:
        return f"{self._meter.origin}/{self.token}/{variable}"

    def environment(self) -> dict[str, str]:
        """The variables to lay over an agent's environment."""
        variables = {name: self.url(name) for name in self.upstreams.routes}
        direct = self.upstreams.proxies.get("no", "")
        if self.upstreams.proxies and direct != "*":  # the user's proxy cannot reach this machine's loopback
            variables["NO_PROXY"] = variables["no_proxy"] = f"{direct},{HOST}".lstrip(",")
        return variables

    def bind(self, account: Account) -> None:
        """Charge calls to `account` from now on."""
        if self.account is not None:
            raise RuntimeError("the address is still bound; release it first")
        self.account = account

    async def release(self, grace_seconds: float = 0) -> None:
        """End the account's run. Once this returns, all its calls are recorded and later ones are refused.

        A call still in flight after `grace_seconds` is cut off. An error from the account's hooks is raised here.
        """
        try:
            await self._meter.catch_up()
        finally:
            self.account = None
            for relay in self.in_flight.values():
                relay.cut("the run ended during the call", grace_seconds)
        if self.in_flight:
            await asyncio.wait(self.in_flight)
        fault, self.fault = self.fault, None
        if fault:
            raise fault

    async def close(self, grace_seconds: float = 0) -> None:
        """Release the address for good."""
        await self.release(grace_seconds)
        self._meter.addresses.pop(self.token, None)
