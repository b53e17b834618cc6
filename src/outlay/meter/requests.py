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


class _GenerationConfig(msgspec.Struct, rename="camel"):
    max_output_tokens: Any = None


class _Body(msgspec.Struct):
    model: Any = None
    stream: Any = None
    stream_options: dict[str, Any] | None = None
    max_tokens: Any = None
    max_completion_tokens: Any = None
    max_output_tokens: Any = None
    generation_config: _GenerationConfig | None = msgspec.field(default=None, name="generationConfig")


@dataclass(frozen=True, slots=True)
class Asked:
    model: str
    size_bytes: int
    max_output_tokens: int | None = None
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
        body = msgspec.json.decode(content, type=_Body)
    except (ValueError, RecursionError):  # the upstream is the judge of a request
        body = _Body()
    in_path = _MODEL_IN_PATH.search(path)
    model = in_path[1] if in_path else body.model if isinstance(body.model, str) else ""
    limit = body.max_completion_tokens or body.max_output_tokens or body.max_tokens
    if body.generation_config:
        limit = body.generation_config.max_output_tokens
    with_usage = None
    options = body.stream_options or {}
    if api == "chat" and body.stream is True and not options.get("include_usage"):
        fields = msgspec.json.decode(content, type=dict[str, msgspec.Raw])  # raw, so that no other value changes
        with_usage = msgspec.json.encode(fields | {"stream_options": options | {"include_usage": True}})
    return Asked(model, len(content), limit if isinstance(limit, int) and limit > 0 else None, with_usage)
