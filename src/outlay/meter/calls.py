"""What the meter tells its owner about a model call. No record holds a key."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Protocol

from outlay.core.usage import Message, ModelUsage, ToolCall


@dataclass(frozen=True, slots=True)
class Call:
    """A request that may be billed, before it is forwarded."""

    api: str
    """The name of one of the vendors' `APIS`, or `other`."""
    model: str
    """As requested. Empty if the request names none."""
    request_bytes: int = 0
    """The size of the request's body, decompressed."""
    max_output_tokens: int | None = None
    """The request's own limit on its output, if it has one."""
    messages: tuple[Message, ...] = ()
    """What the request added to the conversation, if the address keeps text."""
    provider: str = ""
    """Who sells the call."""
    id: int = 0
    """From 1, and unique within one meter."""


@dataclass(frozen=True, slots=True)
class CallResult:
    """How a call ended. With no usage and nothing unknown, it is known to be free."""

    usage: tuple[ModelUsage, ...] = ()
    """More than one where the vendor ran extra steps, such as an advisor or a compaction."""
    unknown: str = ""
    """Why the bill may be higher than `usage`, which is then a floor."""
    status: int | None = None
    """The upstream's HTTP status, if it answered."""
    cached: bool = False
    """A gateway says that it replayed an earlier response. This is not a vendor's prompt caching."""
    billed_usd: Decimal | None = None
    not_understood: tuple[str, ...] = ()
    tools: tuple[ToolCall, ...] = ()
    """With their arguments."""
    reply: str | None = None
    """The reply's text, if the address keeps text."""
    retry_after_seconds: float | None = None
    tools_unread: bool = False
    """The reply may have asked for tools that are not in `tools`."""
    unreachable: bool = False
    """The meter got no connection to the upstream, so nothing was sent."""
    broke_off: bool = False
    """The upstream took the call, and then gave an error of its own or ended early. The agent did not cut it."""
    account_refused: bool = False
    """The error says that the credit has run out or the key is wrong, although its status blames the request."""


@dataclass(frozen=True, slots=True)
class Tunnel:
    """Traffic that passed the meter unread."""

    host: str
    unread: str = ""
    """Why model calls may have gone unread, which leaves the run's spend unknown. Empty for any other host."""
    broke_connection: bool = False
    """The attempt to read the host's calls broke a connection that would have worked without the meter."""


class CallRecorder(Protocol):
    """Whoever pays for the calls at an address: one attempt, or one judge's grading of it."""

    async def admit(self, call: Call) -> str | None:
        """Awaited before the call is forwarded. Return a reason to refuse it, or None to let it through.

        It may wait, and is never cancelled. If the agent hangs up or its run ends meanwhile, a call that is then let
        through is recorded as free and not sent.
        """

    async def record(self, call: Call, result: CallResult) -> None:
        """Awaited once for each admitted call, before the agent sees the end of the response."""
