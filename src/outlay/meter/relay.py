"""One call's passage through the meter. Whatever becomes of an admitted call, it is recorded exactly once."""

import asyncio
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

import aiohttp
from aiohttp import web
from multidict import CIMultiDict

from outlay.meter.address import Address
from outlay.meter.bodies import ResponseReader, completed, decompressor, parse_request
from outlay.meter.calls import Call, CallResult
from outlay.meter.route import Route, connection_options, end_to_end, is_signed
from outlay.pricing.hosts import seller_at
from outlay.vendors.bedrock import guardrail_fee
from outlay.vendors.registry import APIS, api_at, is_free
from outlay.vendors.reply import refuses_account

_LINGER_SECONDS = 2
"""How long a call that is being cut off may take to deliver its usage, once the model has stopped."""

_GATEWAY_GAVE_UP = {408, 499, 502, 504, 520, 524}
"""Statuses that something in front of the model sends when it stops waiting. The model may have gone on."""


def refusal(status: int, reason: str) -> web.Response:
    """An error of the meter's own, in a shape that all three vendors' SDKs can show."""
    error = {"code": status, "type": "outlay_meter", "message": f"Outlay's meter: {reason}"}
    headers = {"x-should-retry": "false"} if status < 500 else {}
    return web.json_response({"type": "error", "error": error}, status=status, headers=headers)


class Relay:
    """Forwards one request, passes its response back, and tells the account how it ended."""

    def __init__(
        self, call_id: int, request: web.BaseRequest, route: Route, address: Address, session: aiohttp.ClientSession
    ) -> None:
        self._id, self._request, self._route, self._address, self._session = call_id, request, route, address, session
        assert address.account
        self._account, self._conversation = address.account, address.conversation
        """The call stays with these, whatever the address is bound to later."""
        self._seller = seller_at(route.upstream.origin + route.upstream.root + route.path, address.upstreams.provider)
        self.tls_failed = False
        """The meter did not trust the upstream's certificate, or was asked for one of the client's."""
        self._call: Call | None = None
        """None if the request is free."""
        self._withhold_usage, self._unknown_charge = False, ""
        self._status: int | None = None
        self._headers: CIMultiDict[str] = CIMultiDict()
        """The response's."""
        self._reader: ResponseReader | None = None
        self._response: web.StreamResponse | None = None
        self._recording: asyncio.Task[None] | None = None
        self._timer: asyncio.Timeout | None = None
        self._deadline: float | None = None
        self._why_cut = ""

    def cut(self, why: str, grace_seconds: float = 0) -> None:
        """Close the call's connections, which is what stops a vendor generating."""
        if self._reader and self._reader.parser.model_stopped:
            grace_seconds = max(grace_seconds, _LINGER_SECONDS)
        deadline = asyncio.get_running_loop().time() + grace_seconds
        if self._deadline is None or deadline < self._deadline:
            self._deadline, self._why_cut = deadline, why
            if self._timer and not self._timer.expired():
                self._timer.reschedule(deadline)

    def hang_up(self) -> None:
        self.cut("the agent hung up during the call")

    async def run(self) -> web.StreamResponse:
        request = self._request
        try:
            async with self._until_cut():
                content = await request.content.read()
        except (OSError, aiohttp.http.HttpProcessingError, web.RequestPayloadError):
            return refusal(400, "the request was not received whole")
        headers = self._route.headers(request.headers)
        if not is_free(request.method, request.path):
            encoding = headers.get("Content-Encoding", "")
            call, asking = parse_request(api_at(request.path), request.path, content, encoding, self._conversation)
            call = replace(call, id=self._id, provider=self._seller.provider)
            if call.api in ("converse", "invoke"):
                self._unknown_charge = guardrail_fee(headers, content)
            if asking and not is_signed(headers):
                content, self._withhold_usage = asking, True
                headers.popall("Content-Encoding", None)
            if (reason := await self._account.admit(call)) is not None:
                return refusal(402, reason)
            self._call = call
            self._address.admitted += 1
        try:
            return await self._forward(headers, content)
        finally:
            await self._record(self._result("the meter failed during the call"))

    @asynccontextmanager
    async def _until_cut(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout_at(self._deadline) as self._timer:
                yield
        finally:
            self._timer = None

    async def _forward(self, headers: CIMultiDict[str], content: bytes) -> web.StreamResponse:
        if self._deadline is not None and self._deadline <= asyncio.get_running_loop().time():
            return await self._fail(self._why_cut, CallResult())
        try:
            url = self._route.url(self._request.rel_url.raw_query_string)
            options = {"headers": headers, "data": content or None, **connection_options(self._address.upstreams, url)}
            sending = self._session.request(self._request.method, url, allow_redirects=False, **options)
            async with self._until_cut(), sending as upstream:
                return await self._pass_on(upstream)
        except (aiohttp.ClientConnectorError, aiohttp.ClientHttpProxyError, aiohttp.InvalidURL) as error:
            # Nothing was sent. The last two errors' own words would show a URL's password.
            detail = "check that the proxy is an HTTP one and allows it"
            if isinstance(error, aiohttp.ClientConnectorError):
                detail = str(error.os_error)
            self.tls_failed = isinstance(error, aiohttp.ClientSSLError)
            why = f"cannot reach {self._route.upstream.origin} ({detail})"
            return await self._fail(why, CallResult(unreachable=True))
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            # In TLS 1.3 a server says that it wanted the client's certificate only after the handshake.
            self.tls_failed = isinstance(error.__cause__, ssl.SSLError) and "CERTIFICATE" in str(error.__cause__)
            why = self._why_cut or "the upstream broke off during the call"
            return await self._fail(why, replace(self._result(why), broke_off=not self._why_cut))

    async def _pass_on(self, upstream: aiohttp.ClientResponse) -> web.StreamResponse:
        self._status, self._headers, body = upstream.status, end_to_end(upstream.headers), upstream.content
        start = b""
        if upstream.status >= 300:
            start = await self._record_error_or_redirect(upstream)
        elif self._call and self._call.api in APIS:
            parser, encoding = APIS[self._call.api].parser(self._call.model), self._headers.get("Content-Encoding", "")
            parser.unknown_charge = self._unknown_charge
            self._reader = ResponseReader(parser, encoding, self._withhold_usage, self._conversation)
            if self._withhold_usage:
                self._headers.popall("Content-Encoding", None)
                self._headers.popall("Content-Length", None)
        response = web.StreamResponse(status=upstream.status, reason=upstream.reason, headers=self._headers)
        self._response, reader = response, self._reader
        if start or not body.is_eof():
            await self._send(response, start)  # with the headers, which an agent may be timing
        while True:
            piece = await body.readany()
            ended = body.at_eof()
            if reader:
                piece = reader.feed(piece) + (reader.finish() if ended else b"")
            if ended or (reader and reader.parser.saw_last_event):
                await self._record(self._result())
            await self._send(response, piece)
            if ended:
                return response

    async def _record_error_or_redirect(self, upstream: aiohttp.ClientResponse) -> bytes:
        """Returns the body, if that had to be read."""
        result, headers, body = self._result(), self._headers, b""
        if upstream.status < 400 and "Location" in headers:
            headers["Location"] = self._route.redirect(upstream.url, headers["Location"])
            if not headers["Location"].startswith(f"{self._route.meter_root}/"):
                result = replace(result, unknown="the upstream redirected the call past the meter", tools_unread=True)
        elif upstream.status in (400, 422):
            body = await upstream.content.read()
            with suppress(ValueError):
                error = decompressor(headers.get("Content-Encoding", ""))(body)
                result = replace(result, account_refused=refuses_account(error))
        await self._record(result)
        return body

    async def _send(self, response: web.StreamResponse, piece: bytes) -> None:
        try:
            await response.prepare(self._request)
            if piece:
                await response.write(piece)
        except ConnectionError:
            self.hang_up()

    async def _fail(self, why: str, result: CallResult) -> web.StreamResponse:
        await self._record(result)
        if self._response is None:
            return refusal(502, why)
        if transport := self._request.transport:
            transport.close()  # without the body's ending, so that the agent too sees a broken response
        return self._response

    def _result(self, cut: str = "") -> CallResult:
        status = self._status
        if status is None:
            return CallResult(unknown=cut)
        if self._reader:
            return self._reader.result(status, cut)
        if status in _GATEWAY_GAVE_UP:
            return CallResult((), f"a gateway gave up on the call (HTTP {status})", status)
        if status >= 300:
            return CallResult(status=status)
        return CallResult((), "the meter cannot read this endpoint's usage", status, tools_unread=True)

    async def _record(self, result: CallResult) -> None:
        """The first result stands. A cut does not interrupt its recording."""
        if self._call and not self._recording:
            result = completed(result, self._headers, self._seller)
            self._recording = asyncio.create_task(self._account.record(self._call, result))
        if self._recording:
            await asyncio.shield(self._recording)
