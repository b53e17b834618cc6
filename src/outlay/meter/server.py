"""The meter's listening sockets. The HTTP library is imported only when an agent first connects."""

from __future__ import annotations

import asyncio
import selectors
import socket
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Self

from outlay.meter.address import HOST, Address
from outlay.meter.calls import CallRecorder
from outlay.meter.upstreams import Upstreams

if TYPE_CHECKING:
    from outlay.meter.certificates import Authority
    from outlay.meter.proxy import Proxy

_TURNS_TO_ARRIVE = 10
"""Turns of the event loop that take a request from a waiting connection to its handler, with some to spare."""


class Meter:
    """Listens on a loopback port for as long as its `async with` block lasts."""

    def __init__(self) -> None:
        self.secrets: set[str] = set()
        """The credentials seen since the last `take_new_secrets`."""
        self._taken_secrets: set[str] = set()
        self.addresses: dict[str, Address] = {}
        self._proxy: Proxy | None = None
        self._authority: Authority | None = None

    async def __aenter__(self) -> Self:
        self._arrivals = selectors.DefaultSelector()
        self._server = await self._listen(lambda: self._http().server())
        self.origin = f"http://{HOST}:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_: object) -> None:
        self._server.close()
        try:
            await asyncio.gather(*(address.close() for address in list(self.addresses.values())))
        finally:
            self._arrivals.close()
            if self._proxy:
                await self._proxy.close()
            if self._authority:
                self._authority.close()

    def open(self, upstreams: Upstreams, account: CallRecorder | None = None) -> Address:
        """A new address. It refuses calls while it has no account."""
        address = Address(self, upstreams)
        if account:
            address.bind(account)
        self.addresses[address.token] = address
        return address

    async def open_proxy(self, address: Address, environment: Mapping[str, str]) -> None:
        """Give an address a port of its own, on which it is its agent's proxy. `environment` is the agent's own."""
        if self._authority is None:
            from outlay.meter.certificates import Authority

            self._authority = Authority()
        trusting = self._authority.environment(address.upstreams.authorities)
        server = await self._listen(partial(self._connect_to_proxy, address, self._authority))
        address.use_proxy(server, trusting, environment)

    def forget(self, address: Address) -> None:
        """Stop serving an address."""
        if self.addresses.pop(address.token, None) and address.proxy_port:
            self._arrivals.unregister(address.proxy_port.sockets[0].fileno())
            address.proxy_port.close()

    def take_new_secrets(self) -> set[str]:
        """The credentials that no earlier call returned, for the owner to redact from what it saves."""
        new = self.secrets - self._taken_secrets
        self._taken_secrets |= new
        self.secrets.clear()
        return new

    async def catch_up(self) -> None:
        """Let requests that were already sent reach their address, so that they find the account of their own run."""
        waiting = not self._proxy and self._server.is_serving() and self._arrivals.select(0)
        await asyncio.sleep(0)
        if waiting or self._proxy:
            for _ in range(_TURNS_TO_ARRIVE):
                await asyncio.sleep(0)

    async def _listen(self, protocol: Callable[[], asyncio.Protocol]) -> asyncio.Server:
        listener = socket.create_server((HOST, 0))
        self._arrivals.register(listener.fileno(), selectors.EVENT_READ)
        return await asyncio.get_running_loop().create_server(protocol, sock=listener, backlog=socket.SOMAXCONN)

    def _http(self) -> Proxy:
        if self._proxy is None:
            from outlay.meter.proxy import Proxy

            self._proxy = Proxy(self.addresses, self.secrets)
        return self._proxy

    def _connect_to_proxy(self, address: Address, authority: Authority) -> asyncio.Protocol:
        from outlay.meter.proxy_connection import ProxyConnection

        return ProxyConnection(address, self._http(), authority)
