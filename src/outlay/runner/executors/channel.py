"""The runner's end of the channel that `outlay.tools.channel` writes to."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated, Self

import msgspec

from outlay.core.stop_reasons import StopReason, can_be_resumed, is_agents_fault
from outlay.core.tokens import Tokens
from outlay.core.usage import ModelUsage

if TYPE_CHECKING:
    from aiohttp import web

Count = Annotated[int, msgspec.Meta(ge=0, le=10**12)]


class _Message(msgspec.Struct, frozen=True, tag_field="type", forbid_unknown_fields=True):
    pass


class UsageMessage(_Message, frozen=True, tag="usage"):
    model: str
    input_tokens: Count = 0
    output_tokens: Count = 0
    cache_read_tokens: Count = 0
    cache_write_tokens: Count = 0
    provider: str = ""
    tier: str = "standard"

    def usage(self) -> ModelUsage:
        tokens = Tokens(self.input_tokens, self.cache_read_tokens, self.cache_write_tokens, 0, self.output_tokens)
        return ModelUsage(self.model, tokens, self.tier, self.provider)


class BlockMessage(_Message, frozen=True, tag="block"):
    rule: str
    tool: str
    reason: str


class UnjudgedMessage(_Message, frozen=True, tag="unjudged"):
    stop_reason: Annotated[str, msgspec.Meta(min_length=1, max_length=40)]
    message: str = ""

    def __post_init__(self) -> None:
        reason = self.stop_reason
        if can_be_resumed(reason) or is_agents_fault(reason) or reason == StopReason.GRADER_ERROR:
            raise ValueError(f"the stop reason {reason} is the runner's to give")


Message = UsageMessage | BlockMessage | UnjudgedMessage
Hear = Callable[[Message], Awaitable[None]]


class ChannelServer:
    """A loopback port with an unguessable path for each agent. The HTTP library loads at the first message."""

    def __init__(self) -> None:
        self.listeners: dict[str, Hear] = {}
        """By URL."""
        self._http: web.Server | None = None

    async def __aenter__(self) -> Self:
        self._server = await asyncio.get_running_loop().create_server(self._connect, "127.0.0.1", 0, backlog=1024)
        self.origin = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_: object) -> None:
        self._server.close()
        if self._http:
            self._http.pre_shutdown()
            await self._http.shutdown(1)

    def new_url(self) -> str:
        return f"{self.origin}/{os.urandom(16).hex()}"

    def _connect(self) -> asyncio.Protocol:
        from aiohttp import web

        self._http = self._http or web.Server(self._receive, access_log=None)
        return self._http()

    async def _receive(self, request: web.BaseRequest) -> web.Response:
        from aiohttp import web

        hear = self.listeners.get(self.origin + request.path)
        if hear is None:
            return web.Response(status=404, text="no run is under way at this address")
        try:
            await hear(msgspec.json.decode(await request.read(), type=Message))
        except ValueError as error:
            return web.Response(status=400, text=str(error))
        except OSError as error:
            return web.Response(status=503, text=str(error))
        return web.Response(status=204)
