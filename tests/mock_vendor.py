"""A loopback vendor that speaks the four model APIs, streamed or not, and keeps its own bill.

    with MockVendor(lambda request: Reply(text="4", tokens=Tokens(input=10, output=1))) as vendor:
        subprocess.run(agent, env=os.environ | vendor.environment())
    assert vendor.tokens == Tokens(input=10, output=1)

It shares no code with the meter, so that the two cannot share a mistake.
"""

import itertools
import json
import re
import socket
import threading
import time
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from outlay import Tokens

KEY = "sk-mock-0123456789abcdef"
TOKENS = Tokens(input=1000, output=100)

_APIS = {
    "chat": r"/chat/completions$",
    "responses": r"/responses$",
    "messages": r"/messages$",
    "gemini": r":(streamG|g)enerateContent$",
}
_serial = itertools.count(1)


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    """With its query."""
    headers: Message
    content: bytes
    body: dict
    api: str
    """Empty for a request that generates nothing."""
    model: str
    stream: bool


@dataclass(frozen=True)
class Reply:
    text: str = "ok"
    tokens: Tokens = TOKENS
    tool: tuple[str, dict | str] | None = None
    """A tool to call, with its arguments, in place of the text. A string is the input of a Responses custom tool."""
    tools: tuple | list = ()
    """Several such tools, in one reply."""
    extra_usage: dict = field(default_factory=dict)
    """Fields to add to the usage, such as a gateway's `cost`."""
    searches: int = 0
    status: int = 200
    """Only 200 is billed."""
    headers: dict = field(default_factory=dict)
    usage: bool = True
    """False leaves the usage out of a call that is still billed."""
    delay: float = 0
    hold: threading.Event | None = None
    """Waited for after a stream's first event, or before a whole response."""
    cut: bool = False
    """Drop the connection halfway through the body."""
    gzip: bool = False
    raw: list[bytes] | None = None
    """Pieces to send as the body, in place of the API's own."""

    @property
    def calls(self):
        return [self.tool] if self.tool else list(self.tools)


@dataclass(frozen=True)
class Bill:
    api: str
    model: str
    tokens: Tokens
    searches: int = 0


class MockVendor:
    """Serves from a thread. `script` gives the reply to each request for a generation."""

    def __init__(self, script=lambda request: Reply(), tls=None):
        self.script = script
        self.requests = []
        self.bills = []
        """Appended to before the reply starts, as a vendor bills a call whether or not the caller stays for it."""
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.vendor = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_address[1]}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    @property
    def tokens(self):
        return Tokens.sum(bill.tokens for bill in self.bills)

    def environment(self):
        urls = {"OPENAI_BASE_URL": f"{self.url}/v1", "ANTHROPIC_BASE_URL": self.url, "GOOGLE_GEMINI_BASE_URL": self.url}
        return urls | dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"), KEY)


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def server_bind(self):  # the inherited one looks up the host's name, which is slow without a network
        self.socket.bind(self.server_address)
        self.server_address = self.socket.getsockname()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(OSError):  # the caller hung up
            super().handle()

    def serve(self):
        vendor, request = self.server.vendor, self.read_request()
        vendor.requests.append(request)
        if not request.api and not request.path.startswith("/model/"):  # a script gives Bedrock's replies `raw`
            counts = {"object": "list", "data": [], "models": [], "input_tokens": 12, "totalTokens": 12}
            return self.send(Reply(), [json.dumps(counts).encode()], stream=False)
        reply = vendor.script(request)
        if reply.status == 200:
            vendor.bills.append(Bill(request.api, request.model, reply.tokens, reply.searches))
        time.sleep(reply.delay)
        stream = request.stream and reply.status == 200
        return self.send(reply, reply.raw or _pieces(request, reply), stream)

    do_GET = do_HEAD = do_POST = serve

    def read_request(self):
        length = int(self.headers.get("content-length", 0))
        content = self.rfile.read(length)
        if len(content) < length:
            raise ConnectionResetError
        path = self.path.partition("?")[0]
        api = next((api for api, ending in _APIS.items() if self.command == "POST" and re.search(ending, path)), "")
        body = {}
        if api:
            body = json.loads(zlib.decompress(content, 31) if self.headers["content-encoding"] == "gzip" else content)
        model = re.search(r"([^/]+):\w+$", path)[1] if api == "gemini" else body.get("model", "")
        stream = bool(body.get("stream")) or ":stream" in path
        return Request(self.command, self.path, self.headers, content, body, api, model, stream)

    def send(self, reply, pieces, stream):
        headers = {"Content-Type": "text/event-stream" if stream else "application/json"}
        if reply.gzip:
            packer = zlib.compressobj(wbits=31)
            pieces = [packer.compress(piece) + packer.flush(zlib.Z_SYNC_FLUSH) for piece in pieces] + [packer.flush()]
            headers["Content-Encoding"] = "gzip"
        if stream:
            pieces = [b"%x\r\n%b\r\n" % (len(piece), piece) for piece in [*pieces, b""]]
            headers["Transfer-Encoding"] = "chunked"
        else:
            whole = b"".join(pieces)
            pieces = [whole[: len(whole) // 2], whole[len(whole) // 2 :]] if reply.cut else [whole]
            headers["Content-Length"] = str(len(whole))
            if reply.hold:
                reply.hold.wait(120)
        self.send_response(reply.status)
        for name, value in (headers | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "HEAD":
            return
        for piece in pieces[:1] if reply.cut else pieces:
            self.wfile.write(piece)
            if stream and reply.hold:
                reply.hold.wait(120)
        if reply.cut:
            self.close_connection = True
            self.connection.shutdown(socket.SHUT_RDWR)


def _pieces(request, reply):
    if reply.status != 200:
        error = {"code": reply.status, "type": "mock_error", "message": reply.text}
        return [json.dumps({"type": "error", "error": error}).encode()]
    speak = {"chat": _chat, "responses": _responses, "messages": _messages, "gemini": _gemini}[request.api]
    whole, events = speak(request, reply, f"{next(_serial):08}")
    if not request.stream:
        return [json.dumps(whole).encode()]
    ending = "\r\n\r\n" if request.api == "gemini" else "\n\n"
    pieces = []
    for event in events:
        name = f"event: {event['type']}\n" if "type" in event else ""
        pieces.append(f"{name}data: {json.dumps(event)}{ending}".encode())
    return [*pieces, b"data: [DONE]\n\n"] if request.api == "chat" else pieces


def _openai_usage(tokens, read, written):
    return {
        f"{read}_tokens": tokens.prompt,
        f"{read}_tokens_details": {"cached_tokens": tokens.cache_read, "cache_write_tokens": tokens.cache_write},
        f"{written}_tokens": tokens.output,
        f"{written}_tokens_details": {"reasoning_tokens": tokens.output // 4},
        "total_tokens": tokens.total,
    }


def _halves(arguments):
    text = json.dumps(arguments)
    return text[: len(text) // 2], text[len(text) // 2 :]


def _chat(request, reply, serial):
    head = {"id": f"chatcmpl-{serial}", "created": 1, "model": request.model, "service_tier": "default"}
    message, finish = {"role": "assistant", "content": reply.text}, "stop"
    deltas = [message]
    if reply.calls:
        message, finish, deltas = {"role": "assistant", "content": None, "tool_calls": []}, "tool_calls", []
    for index, (name, arguments) in enumerate(reply.calls):
        call, (start, end) = {"id": f"call_{serial}_{index}", "type": "function"}, _halves(arguments)
        message["tool_calls"].append(call | {"function": {"name": name, "arguments": start + end}})
        opening = call | {"index": index, "function": {"name": name, "arguments": start}}
        deltas.append({"role": "assistant", "tool_calls": [opening]})
        deltas.append({"tool_calls": [{"index": index, "function": {"arguments": end}}]})
    usage = {"usage": _openai_usage(reply.tokens, "prompt", "completion") | reply.extra_usage} if reply.usage else {}
    choice = {"index": 0, "message": message, "finish_reason": finish}
    chunk = head | {"object": "chat.completion.chunk"}
    events = [chunk | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    events.append(chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]})
    if usage and (request.body.get("stream_options") or {}).get("include_usage"):
        events = [event | {"usage": None} for event in events] + [chunk | {"choices": []} | usage]
    return head | {"object": "chat.completion", "choices": [choice]} | usage, events


def _output_item(reply, call, serial, index):
    """An item of a response, and the events that stream it."""
    item = {"id": f"item_{serial}_{index}", "status": "completed"}
    place = {"item_id": item["id"], "output_index": index}
    if not call:
        part = {"type": "output_text", "text": reply.text, "annotations": []}
        item |= {"type": "message", "role": "assistant", "content": [part]}
        opening = item | {"content": []}
        deltas = [
            {"type": "response.content_part.added", "content_index": 0, "part": part | {"text": ""}} | place,
            {"type": "response.output_text.delta", "content_index": 0, "delta": reply.text} | place,
        ]
    elif isinstance(call[1], str):
        item |= {"type": "custom_tool_call", "call_id": f"call_{serial}_{index}", "name": call[0], "input": call[1]}
        opening, deltas = item | {"input": ""}, []
    else:
        item |= {"type": "function_call", "call_id": f"call_{serial}_{index}", "name": call[0]}
        opening, item = item | {"arguments": ""}, item | {"arguments": json.dumps(call[1])}
        deltas = [
            {"type": "response.function_call_arguments.delta", "delta": half} | place for half in _halves(call[1])
        ]
    added = {"type": "response.output_item.added", "output_index": index, "item": opening}
    return item, [added, *deltas, {"type": "response.output_item.done", "output_index": index, "item": item}]


def _responses(request, reply, serial):
    items = [_output_item(reply, call, serial, index) for index, call in enumerate(reply.calls or [None])]
    search = {"type": "web_search_call", "id": f"ws_{serial}", "status": "completed", "action": {"type": "search"}}
    started = {"id": f"resp_{serial}", "object": "response", "created_at": 1, "model": request.model}
    started |= {"status": "in_progress", "service_tier": "auto", "output": [], "usage": None}
    output = [item for item, _ in items] + [search] * reply.searches
    whole = started | {"status": "completed", "service_tier": "default", "output": output}
    if reply.usage:
        whole["usage"] = _openai_usage(reply.tokens, "input", "output") | reply.extra_usage
    events = [
        {"type": "response.created", "response": started},
        *(event for _, streamed in items for event in streamed),
        {"type": "response.completed", "response": whole},
    ]
    return whole, [event | {"sequence_number": number} for number, event in enumerate(events)]


def _content_block(reply, call, serial, index):
    """A block of a message, and the events that stream it."""
    block = {"type": "text", "text": reply.text}
    opening, deltas = block | {"text": ""}, [{"type": "text_delta", "text": reply.text}]
    if call:
        block = {"type": "tool_use", "id": f"toolu_{serial}_{index}", "name": call[0], "input": call[1]}
        opening = block | {"input": {}}
        deltas = [{"type": "input_json_delta", "partial_json": half} for half in _halves(call[1])]
    return block, [
        {"type": "content_block_start", "index": index, "content_block": opening},
        *({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": index},
    ]


def _messages(request, reply, serial):
    tokens, stop = reply.tokens, "tool_use" if reply.calls else "end_turn"
    blocks = [_content_block(reply, call, serial, index) for index, call in enumerate(reply.calls or [None])]
    first = {
        "input_tokens": tokens.input,
        "cache_read_input_tokens": tokens.cache_read,
        "cache_creation_input_tokens": tokens.cache_write,
        "cache_creation": {
            "ephemeral_5m_input_tokens": tokens.cache_write_5m,
            "ephemeral_1h_input_tokens": tokens.cache_write_1h,
        },
        "output_tokens": min(1, tokens.output),
        "service_tier": "standard",
    }
    last = {"output_tokens": tokens.output, "server_tool_use": {"web_search_requests": reply.searches}}
    last |= reply.extra_usage

    def usage(counts):
        return {"usage": counts} if reply.usage else {}

    head = {"id": f"msg_{serial}", "type": "message", "role": "assistant", "model": request.model}
    events = [
        {"type": "message_start", "message": head | {"content": [], "stop_reason": None} | usage(first)},
        *(event for _, streamed in blocks for event in streamed),
        {"type": "message_delta", "delta": {"stop_reason": stop, "stop_sequence": None}} | usage(last),
        {"type": "message_stop"},
    ]
    return head | {"content": [block for block, _ in blocks], "stop_reason": stop} | usage(first | last), events


def _gemini(request, reply, serial):
    tokens = reply.tokens
    parts = [{"functionCall": {"name": name, "args": arguments}} for name, arguments in reply.calls]
    ending = {"finishReason": "STOP"}
    if reply.searches:
        ending["groundingMetadata"] = {"webSearchQueries": [f"query {n}" for n in range(reply.searches)]}

    def chunk(parts, output, **candidate):
        counts = {
            "promptTokenCount": tokens.prompt,
            "cachedContentTokenCount": tokens.cache_read,
            "candidatesTokenCount": output - output // 4,
            "thoughtsTokenCount": output // 4,
            "totalTokenCount": tokens.prompt + output,
        }
        candidate |= {"index": 0, "content": {"role": "model", "parts": parts}}
        head = {"responseId": serial, "modelVersion": request.model, "candidates": [candidate]}
        return head | ({"usageMetadata": counts | reply.extra_usage} if reply.usage else {})

    whole = chunk(parts or [{"text": reply.text}], tokens.output, **ending)
    return whole, [chunk([{"text": ""}], 0), whole]
