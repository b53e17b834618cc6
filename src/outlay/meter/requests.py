"""What a request asks for: whether it may be billed, by which API and for which model."""

import re
from dataclasses import dataclass
from typing import Any

import msgspec

from outlay.meter.encodings import decompressor

_APIS = {
    "chat": re.compile(r"/completions$"),
    "responses": re.compile(r"/responses(/compact)?$"),
    "messages": re.compile(r"/messages$"),
    "gemini": re.compile(r":(generateContent|streamGenerateContent)$"),
    "embeddings": re.compile(r"/embeddings$"),
}
_FREE = re.compile(r"(:countTokens|/(count_tokens|input_tokens|tokenize|moderations|files|conversations|cancel))$")
_MODEL_IN_PATH = re.compile(r"/models/([^/:]+):\w+$")
_SETTINGS = ("model", "stream", "stream_options")

_decode_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
"""Raw values spare a long prompt from being decoded, and are written back byte for byte."""


@dataclass(frozen=True, slots=True)
class Asked:
    model: str
    with_usage: bytes | None = None
    """For a streamed chat request that does not ask for usage, the same request asking for it."""


def billed_api(method: str, path: str) -> str | None:
    """The API that a request calls, `other` if the meter does not know it, or None if it is free."""
    path = path.rstrip("/")
    if method != "POST" or _FREE.search(path):
        return None
    return next((api for api, ending in _APIS.items() if ending.search(path)), "other")


def read_request(api: str, path: str, content: bytes, encoding: str) -> Asked:
    try:
        content = decompressor(encoding)(content)
        fields = _decode_fields(content)
        given = {name: msgspec.json.decode(fields[name]) for name in _SETTINGS if name in fields}
    except (ValueError, RecursionError):  # the upstream is the judge of a request
        fields, given = {}, {}
    in_path = _MODEL_IN_PATH.search(path)
    model = in_path[1] if in_path else given.get("model")
    options, with_usage = _mapping(given.get("stream_options")), None
    if api == "chat" and given.get("stream") is True and not options.get("include_usage"):
        with_usage = msgspec.json.encode(fields | {"stream_options": options | {"include_usage": True}})
    return Asked(model if isinstance(model, str) else "", with_usage)


def _mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
