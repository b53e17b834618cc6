"""A connection to an agent's proxy port, until it is known to be a model host's, a tunnel or plain HTTP."""

import asyncio
import re
from asyncio.sslproto import SSLProtocol
from base64 import b64encode
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from hmac import compare_digest
from ssl import SSLContext
from typing import cast

from yarl import URL

from outlay.meter.address import Address
from outlay.meter.certificates import Authority
from outlay.meter.proxy import Proxy
from outlay.meter.tunnel import CANNOT_CONNECT, Streams, connect, join, take_over

_MAX_HEAD_BYTES = 1 << 18
_TLS_HANDSHAKE = 0x16
_ONLY_HTTP2 = re.compile(rb"\x00\x10\x00(?:\x05\x00\x03|\x0e\x00\x0c\x08grpc-exp)\x02h2")
"""The extension of a TLS hello with which a gRPC client offers no HTTP/1.1."""

_ESTABLISHED = b"HTTP/1.1 200 Connection established\r\n\r\n"
_ERROR = b"HTTP/1.1 %b\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
_LOG_IN = b'407 Proxy Authentication Required\r\nProxy-Authenticate: Basic realm="Outlay"'


class ProxyConnection(asyncio.Protocol):
    def __init__(self, address: Address, proxy: Proxy, authority: Authority) -> None:
        self._address, self._proxy, self._authority = address, proxy, authority
        self._received = b""
        self._model_host: URL | None = None
        """Set once a CONNECT to one has been granted."""
        self._connect = b""
        """The head of that CONNECT, which tells one kind of client from another."""
        self._used = self._awaits_answer = False
        self._from_script = False
        """Whether `startup/node.cjs` made it, for a client that expects no answer to CONNECT and uses no proxy."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._address.connections.add(self._transport)

    def data_received(self, data: bytes) -> None:
        self._received += data
        if not self._model_host:
            self._read_head()
        if self._model_host and self._received:
            self._read_greeting(self._model_host)

    def _read_head(self) -> None:
        head, ended, rest = self._received.partition(b"\r\n\r\n")
        if not ended:
            return self._refuse(b"431 Request Header Fields Too Large") if len(head) > _MAX_HEAD_BYTES else None
        if login := self._address.proxy_login:
            given = re.search(rb"(?im)^proxy-authorization: *basic +(\S+)", head)
            if not (given and compare_digest(given[1], b64encode(login.encode()))):
                return self._refuse(_LOG_IN)
        if not head.startswith((b"CONNECT ", b"DIRECT ", b"LOOKUP ")):
            return self._serve(None)
        try:
            url = URL(f"https://{head.split()[1].decode()}")
            host, port = url.raw_host, url.port
        except (ValueError, IndexError):
            host = port = None
        if not (host and port):
            return self._refuse(b"400 Bad Request")
        if not head.startswith(b"CONNECT "):  # from the scripts in startup/, which wait for no answer
            self._address.note_bypass(host, port, connected=head.startswith(b"DIRECT "))
            return self._transport.close()
        self._received, self._from_script = rest, b"\r\nOutlay-Client: fetch" in head
        self._awaits_answer = not self._from_script
        if not self._address.upstreams.reads(host, port):
            # Node's fetch asks for a tunnel for plain HTTP too, and then the caller's HTTP proxy applies.
            return self._tunnel(url.with_scheme("http") if port == 80 else url)
        self._model_host, self._connect = url, head
        return self._answer(_ESTABLISHED)

    def _read_greeting(self, url: URL) -> None:
        received, host = self._received, url.raw_host or ""
        if received[0] != _TLS_HANDSHAKE and not received.startswith(b"PRI "):
            return self._serve(url.with_port(url.port).with_scheme("http"))
        if received[0] == _TLS_HANDSHAKE and len(received) < 5 + int.from_bytes(received[3:5]):
            return None
        if received[0] != _TLS_HANDSHAKE or _ONLY_HTTP2.search(received):
            return self._tunnel(url, f"a client spoke gRPC or only HTTP/2 to {host}")
        protocol = self._proxy.serve(self._address, url, self._note_request)
        secure = _TlsServer(protocol, self._authority.server_context(host), partial(self._note_end, host))
        self._transport.set_protocol(secure)
        secure.connection_made(self._transport)
        secure.get_buffer(len(received))[: len(received)] = received
        return secure.buffer_updated(len(received))

    def _serve(self, origin: URL | None) -> None:
        protocol = self._proxy.serve(self._address, origin, lambda: None)
        self._transport.set_protocol(protocol)
        protocol.connection_made(self._transport)
        protocol.data_received(self._received)

    def _note_request(self) -> None:
        self._used = True
        self._address.trusting.add(self._connect)

    def _note_end(self, host: str, shook_hands: bool) -> None:
        """Most clients reject a certificate in the handshake, but wget and those that pin it hang up just after.

        So does a client that had opened a spare connection, but that one has made a request on another.
        """
        if not self._used and not (shook_hands and self._connect in self._address.trusting):
            self._address.stop_reading(host, f"a client rejected the meter's certificate for {host}")

    def _tunnel(self, url: URL, unread: str = "") -> None:
        agent = take_over(self._transport, self._received)
        self._proxy.keep_running(self._run_tunnel(agent, url, unread))

    async def _run_tunnel(self, agent: Streams, url: URL, unread: str) -> None:
        host, port, upstreams = url.raw_host or "", url.port or 0, self._address.upstreams
        if upstreams.is_model_host(host, port):
            unread = unread or upstreams.unread_hosts[host]
        try:
            upstream = await connect(replace(upstreams, proxies={}) if self._from_script else upstreams, url)
        except CANNOT_CONNECT:
            self._answer(_ERROR % b"502 Bad Gateway")
        else:
            self._answer(_ESTABLISHED)
            await join(agent, upstream, partial(self._address.note_unread, host, port, unread))
        finally:
            agent[1].close()

    def _answer(self, head: bytes) -> None:
        """Answer the CONNECT, unless that has been done."""
        if self._awaits_answer:
            self._awaits_answer = False
            self._transport.write(head)

    def _refuse(self, status: bytes) -> None:
        self._transport.write(_ERROR % status)
        self._transport.close()


class _TlsServer(SSLProtocol):
    """What `loop.start_tls` sets up, which could not be given a hello that has already been read."""

    def __init__(self, protocol: asyncio.Protocol, context: SSLContext, on_end: Callable[[bool], None]) -> None:
        loop = asyncio.get_running_loop()
        self._handshake, self._on_end = loop.create_future(), on_end
        self._handshake.add_done_callback(asyncio.Future.exception)  # or asyncio would log the rejection
        super().__init__(loop, protocol, context, self._handshake, server_side=True)

    def connection_lost(self, exc: BaseException | None) -> None:
        self._on_end(self._handshake.done() and not self._handshake.exception())
        super().connection_lost(exc)
