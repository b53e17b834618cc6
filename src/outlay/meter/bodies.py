"""Reads what passes through the meter: a request's model and messages, and a response's usage, tools and text."""

import re
import time
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from email.utils import mktime_tz, parsedate_tz

import msgspec

from outlay.core.usage import Message
from outlay.meter.calls import Call, CallResult
from outlay.pricing.hosts import Seller
from outlay.pricing.rates import TIERS
from outlay.vendors import bedrock
from outlay.vendors.conversation import Conversation
from outlay.vendors.counts import dollars, shown
from outlay.vendors.reply import WRONG_SHAPE, ReplyParser, decode_json
from outlay.vendors.vendor import Api

_READABLE = ("identity", "gzip", "deflate", "zstd")
_MODEL_IN_PATH = re.compile(r"/models/([^/:]+):\w+$|/model/(.+)/(?:converse|invoke)[\w-]*$")
"""Gemini's place for it, and Bedrock's."""
_BLANK_LINE = re.compile(rb"\n\r?\n|\r\r")
_SERVERS_FAULT = re.compile(r"overloaded|server_error|api_error|rate_limit|\b(429|5\d\d)\b")
"""In the type or the code of an error that comes with status 200."""

_CACHE_STATUS_HEADERS = (
    "cf-aig-cache-status",  # Cloudflare AI Gateway
    "helicone-cache",
    "x-cache-status",  # Kong and nginx
    "x-openrouter-cache-status",
    "x-portkey-cache-status",  # also says SEMANTIC HIT
)

_decode_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
"""Raw values spare a long prompt from being decoded, and are written back byte for byte."""


def parse_request(
    api: Api | None, path: str, content: bytes, encoding: str, conversation: Conversation | None = None
) -> tuple[Call, bytes | None]:
    """The call that a request makes, and the body to send instead if the reply to its own would hold no usage."""
    model = limit = body = None
    messages: tuple[Message, ...] = ()
    with suppress(ValueError, RecursionError):  # it is for the upstream to refuse a malformed request
        content = decompressor(encoding)(content)
        fields = _decode_fields(content)
        model = msgspec.json.decode(fields.get("model", b"null"))
        limit = _output_limit(fields, api.output_limit_fields) if api else None
        if api and api.ask_for_usage and (changed := api.ask_for_usage(fields)):
            body = msgspec.json.encode(fields | changed)
        if conversation and api and api.prompt:
            messages = conversation.added_by(fields, api.prompt)
    if in_path := _MODEL_IN_PATH.search(path):
        model = in_path[1] or in_path[2]
    call = Call(api.name if api else "other", model if isinstance(model, str) else "", len(content), limit, messages)
    return call, body


def _output_limit(fields: dict[str, msgspec.Raw], places: tuple[str, ...]) -> int | None:
    for place in places:
        outer, _, inner = place.partition(".")
        if outer in fields:
            limit = msgspec.json.decode(fields[outer])
            if inner:
                limit = limit.get(inner) if isinstance(limit, dict) else None
            if type(limit) is int and limit > 0:  # some local servers take -1 for no limit
                return limit
    return None


class ResponseReader:
    """Follows one successful response, whether that is a JSON document or a stream of events."""

    def __init__(
        self,
        parser: ReplyParser,
        encoding: str = "",
        withhold_usage: bool = False,
        conversation: Conversation | None = None,
    ) -> None:
        self.parser, self._conversation = parser, conversation
        parser.keeps_text = conversation is not None
        self._decompress = decompressor(encoding)
        self._withhold_usage = withhold_usage
        self._pending = bytearray()
        self._streamed: bool | None = None
        self._error = ""

    def feed(self, piece: bytes) -> bytes:
        """Return what the agent gets: `piece` itself or, when usage is withheld, the other events decompressed."""
        try:
            plain = self._decompress(piece)
        except ValueError:
            self.parser.output_unread = True
            return piece
        searched = max(0, len(self._pending) - 2)
        self._pending += plain
        if self._streamed is None and (start := self._pending.lstrip()):
            self._streamed = start[:1] not in b"{["  # compatible servers are careless with Content-Type
        if self._pending.startswith(b"\0"):
            self._take_aws_events()
            return piece
        kept = self._take_events(searched) if self._streamed else b""
        return kept if self._withhold_usage else piece

    def finish(self) -> bytes:
        """Take the end of the body, and return what the agent has yet to get."""
        rest = bytes(self._pending)
        self._pending.clear()
        if self._streamed:
            rest = self._take_event(rest)
        else:
            self._take(rest)
            self.parser.usage_is_final = bool(self.parser.usage) or self.parser.is_free
        return rest if self._withhold_usage else b""

    def result(self, status: int, cut: str = "") -> CallResult:
        """`cut` is why the body did not reach its end, if it did not."""
        parser = self.parser
        # No model call uses nothing: zeros are how some servers say that they do not count.
        usage = tuple(used for used in parser.usage if used.tokens.total)
        unknown = parser.unknown_charge
        if not (parser.usage_is_final and (usage or parser.is_free)):
            missing = "the stream ended before its final usage" if usage else "the response held no usage"
            unknown = cut or unknown or missing
        parser.note(*(f"the tier {shown(used.tier)}" for used in usage if used.tier not in TIERS))
        reply = self._conversation.replied(parser.text()) if self._conversation else None
        ended = parser.model_stopped or parser.saw_last_event or parser.usage_is_final
        return CallResult(
            usage,
            unknown,
            status,
            billed_usd=parser.billed_usd,
            not_understood=tuple(parser.not_understood),
            tools=parser.tools(),
            reply=reply,
            tools_unread=parser.output_unread or not ended,
            broke_off=bool(
                _SERVERS_FAULT.search(self._error) if self._error else self._streamed and not (ended or cut)
            ),
        )

    def _take_aws_events(self) -> None:
        """Each has its length, its headers' length and a checksum, four bytes each; headers; JSON; and a checksum."""
        pending = self._pending
        while len(pending) >= (length := max(16, int.from_bytes(pending[:4]))):
            self._take(bytes(pending[12 + int.from_bytes(pending[4:8]) : length - 4]))
            del pending[:length]

    def _take_events(self, searched: int) -> bytes:
        kept, start = [], 0
        for end in [blank.end() for blank in _BLANK_LINE.finditer(self._pending, searched)]:
            kept.append(self._take_event(bytes(self._pending[start:end])))
            start = end
        del self._pending[:start]
        return b"".join(kept)

    def _take_event(self, event: bytes) -> bytes:
        """Return the event, unless it holds only usage."""
        data = b"\n".join([line[5:] for line in event.splitlines() if line.startswith(b"data:")]).strip()
        return b"" if data and self._take(data) else event

    def _take(self, document: bytes) -> bool:
        if b'"error"' in document:
            self._error = _kind_of_error(document) or self._error
        try:
            return self.parser.parse(document)
        except (ValueError, RecursionError):  # it is not JSON
            self.parser.output_unread = True
            return False


def _kind_of_error(document: bytes) -> str:
    """The type and code of the error in an event or a body, or "" if it holds none."""
    with suppress(*WRONG_SHAPE):
        event = decode_json(document)
        if error := event.get("response", event).get("error") or (event.get("type") == "error" and event):
            return f"{error.get('type')} {error.get('code')}"
    return ""


def completed(result: CallResult, headers: Mapping[str, str], seller: Seller) -> CallResult:
    """A result with what its body does not say: who sold the call, and what the response's headers add."""
    usage = tuple(replace(each, provider=seller.provider, region=each.region or seller.region) for each in result.usage)
    if tier := bedrock.tier_in(headers):
        usage = tuple(replace(each, tier=tier) for each in usage)
    # LiteLLM's own price, margin included, where `usage.cost` is its upstream's. It sends 0 when it does not know.
    charged = dollars(headers.get("x-litellm-response-cost")) if usage else None
    return replace(
        result,
        usage=usage,
        cached=result.status is not None and result.status < 300 and _is_from_cache(headers),
        billed_usd=charged or result.billed_usd,
        account_refused=result.account_refused or bedrock.refuses_key(headers),
        retry_after_seconds=retry_after_seconds(headers),
    )


def _is_from_cache(headers: Mapping[str, str]) -> bool:
    """Whether a gateway says that it replayed a stored response. LiteLLM names the cache's key only on a hit."""
    hit = any(headers.get(name, "").upper().endswith("HIT") for name in _CACHE_STATUS_HEADERS)
    return hit or bool(headers.get("x-litellm-cache-key"))


def retry_after_seconds(headers: Mapping[str, str]) -> float | None:
    """From milliseconds, seconds or a date, in the order that the vendors' SDKs prefer them."""
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        if re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", value := headers.get(name, "").strip()):
            return float(value) / per_second
    with suppress(ValueError, OverflowError):
        if moment := parsedate_tz(value):
            return max(0, mktime_tz(moment) - time.time())
    return None


def decompressor(encoding: str) -> Callable[[bytes], bytes]:
    """A function from each piece of a body to its plain bytes, which raises `ValueError` if it cannot read them."""
    encoding = encoding.strip().lower()
    if encoding in ("", "identity"):
        return bytes
    import zstandard

    zlib_or_gzip = zlib.MAX_WBITS | 32
    decompress: Callable[[bytes], bytes]
    if encoding == "zstd":
        decompress = zstandard.ZstdDecompressor().decompressobj(read_across_frames=True).decompress
    else:
        decompress = zlib.decompressobj(zlib_or_gzip).decompress

    def plain(piece: bytes) -> bytes:
        try:
            return decompress(piece)
        except (zlib.error, zstandard.ZstdError) as error:
            raise ValueError(f"cannot decompress {encoding}") from error

    return plain


def readable_only(accept_encoding: str) -> str:
    """An Accept-Encoding header, less what the meter could not read."""
    offers = [offer for offer in accept_encoding.split(",") if offer.partition(";")[0].strip().lower() in _READABLE]
    return ",".join(offers).strip() or "identity"
