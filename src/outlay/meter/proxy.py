"""The HTTP side of the meter: finds each request's address and upstream, and starts its relay."""

import asyncio
import itertools
import logging
import re
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from functools import partial

from aiohttp import ClientSession, ClientTimeout, DummyCookieJar, TCPConnector, web
from yarl import URL

from outlay.meter.address import Address
from outlay.meter.relay import Relay, refusal
from outlay.meter.route import Route
from outlay.meter.tunnel import pass_request, pass_websocket
from outlay.meter.upstreams import Upstream

_CREDENTIAL = re.compile(r"(^key|api[-_]?key|subscription-key|authorization|auth|token|secret)$", re.IGNORECASE)

_SURELY_A_MODEL_CALL = ("/chat/completions", "/v1/responses", "/v1/embeddings", ":generateContent")
"""Not `/messages`, which many other services have too."""

_MAX_HEADER_BYTES = 1 << 16
_IDLE_SECONDS = 4
"""Under the five after which many servers drop an idle connection. A call sent as one drops would be unknown."""
_SILENT = logging.Logger(__name__, logging.CRITICAL)
"""aiohttp would log a malformed request, keys and all."""


def _server(handler: Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]) -> web.Server:
    return web.Server(
        handler,
        handler_cancellation=True,
        auto_decompress=False,
        access_log=None,
        logger=_SILENT,
        max_line_size=_MAX_HEADER_BYTES,
        max_field_size=_MAX_HEADER_BYTES,
    )


def _is_websocket(request: web.BaseRequest) -> bool:
    return request.headers.get("Upgrade", "").lower() == "websocket"


class Proxy:
    def __init__(self, addresses: Mapping[str, Address], secrets: set[str]) -> None:
        """Serves `addresses`, by their tokens, and adds each credential that it sees to `secrets`."""
        self._addresses, self._secrets = addresses, secrets
        self._ids = itertools.count(1)
        self._session = ClientSession(
            connector=TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS),
            timeout=ClientTimeout(),  # the agent's own time-out is the only one
            cookie_jar=DummyCookieJar(),
            auto_decompress=False,
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
            max_field_size=_MAX_HEADER_BYTES,
        )
        self.server = _server(self._at_base_url)
        self._tunnels: set[asyncio.Task[None]] = set()

    def serve(self, address: Address, origin: URL | None, on_request: Callable[[], None]) -> asyncio.Protocol:
        """What takes the requests on one connection to a proxy port: to `origin`, or else each to its whole URL."""

        async def handle(request: web.BaseRequest) -> web.StreamResponse:
            on_request()
            return await self._as_proxy(request, address, origin)

        return _server(handle)()

    def keep_running(self, tunnel: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(tunnel)
        self._tunnels.add(task)
        task.add_done_callback(self._tunnels.discard)

    async def close(self) -> None:
        for task in self._tunnels:
            task.cancel()
        await asyncio.gather(*self._tunnels, return_exceptions=True)
        self.server.pre_shutdown()
        await self.server.shutdown(1)
        await self._session.close()

    async def _at_base_url(self, request: web.BaseRequest) -> web.StreamResponse:
        _, token, variable, *rest = [*request.rel_url.raw_path.split("/", 3), "", ""]
        address = self._addresses.get(token)
        if address is None or variable not in address.upstreams.routes or ".." in re.split(r"[/\\]", request.path):
            return refusal(404, "no run has this address")
        if _is_websocket(request):
            return refusal(426, "a WebSocket cannot be metered; use HTTP")
        route = Route(address.upstreams.routes[variable], address.root(variable), f"/{rest[0]}")
        return await self._relay(request, address, route)

    async def _as_proxy(self, request: web.BaseRequest, address: Address, origin: URL | None) -> web.StreamResponse:
        if origin is None and not request.raw_path.lower().startswith(("http://", "https://")):
            return refusal(400, "this port is a proxy, and takes whole URLs")
        root = str((origin or URL(request.raw_path, encoded=True)).origin())
        if root == address.origin:  # from a client that does not understand a port in NO_PROXY
            return await self._at_base_url(request)
        url, upstreams = URL(root + request.rel_url.raw_path_qs, encoded=True), address.upstreams
        host, port = url.raw_host or "", url.port or 0
        serves_models = upstreams.is_model_host(host, port)
        route = Route(Upstream(root), root, url.raw_path)
        if _is_websocket(request):
            why = f"a client used a WebSocket to {host}" if serves_models else ""
            self._note_secrets(request, route)
            await pass_websocket(request, url, upstreams, partial(address.note_unread, host, port, why))
            return web.Response()
        if not serves_models:
            is_call = request.method == "POST" and url.path.endswith(_SURELY_A_MODEL_CALL)
            address.note_other_host(host, port, got_model_call=is_call)
            return await pass_request(request, url, upstreams, self._session)
        return await self._relay(request, address, route)

    async def _relay(self, request: web.BaseRequest, address: Address, route: Route) -> web.StreamResponse:
        self._note_secrets(request, route)
        if address.account is None:
            return refusal(403, "the run that had this address has ended")
        relay = Relay(next(self._ids), request, route, address, self._session)
        task = asyncio.create_task(relay.run())
        address.track(task, relay)
        try:
            response = await asyncio.shield(task)
        except asyncio.CancelledError:
            relay.hang_up()
            raise
        if relay.tls_failed and address.proxy_variables:
            # The client may have its own authority or certificate for this host, which only a tunnel lets it use.
            host = URL(route.upstream.origin).raw_host or ""
            address.stop_reading(host, f"the meter could not make a secure connection to {host}")
            address.upstreams.untrusted.add(route.upstream.origin)
            response.force_close()
        return response

    def _note_secrets(self, request: web.BaseRequest, route: Route) -> None:
        for name, value in (*request.headers.items(), *request.query.items()):
            if value.strip() and _CREDENTIAL.search(name):
                self._secrets.update((value, value.split()[-1]))
        if password := route.upstream.login.partition(":")[2]:
            self._secrets.add(password)
