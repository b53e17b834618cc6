"""Bedrock's replies, laid out as its service model in botocore gives them."""

import base64
import json
import struct
import zlib

import pytest

from outlay import Tokens
from outlay.core.usage import Message, ModelUsage, ToolCall
from outlay.meter.bodies import ResponseReader, parse_request
from outlay.vendors.conversation import Conversation
from outlay.vendors.registry import APIS, api_at
from tests.vendors.replies import read

MODEL = "us.anthropic.claude-haiku-4-5-20251001-v1:0"
USAGE = {
    "inputTokens": 10,
    "cacheReadInputTokens": 200,
    "cacheWriteInputTokens": 70,
    "cacheDetails": [{"ttl": "1h", "inputTokens": 30}, {"ttl": "5m", "inputTokens": 40}],
    "outputTokens": 5,
    "totalTokens": 285,
}
TOKENS = Tokens(10, 200, 40, 30, 5)
TOOL = {"toolUseId": "t1", "name": "find"}
WHOLE = {
    "output": {"message": {"role": "assistant", "content": [{"text": "ok"}, {"toolUse": TOOL | {"input": {"id": 7}}}]}},
    "stopReason": "tool_use",
    "usage": USAGE,
}
EVENTS = [
    ("messageStart", {"role": "assistant"}),
    ("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": "ok"}}),
    ("contentBlockStart", {"contentBlockIndex": 1, "start": {"toolUse": TOOL}}),
    ("contentBlockDelta", {"contentBlockIndex": 1, "delta": {"toolUse": {"input": '{"id"'}}}),
    ("contentBlockDelta", {"contentBlockIndex": 1, "delta": {"toolUse": {"input": ": 7}"}}}),
    ("messageStop", {"stopReason": "tool_use"}),
    ("metadata", {"usage": USAGE, "metrics": {"latencyMs": 9}}),
]
MESSAGE = {"model": "claude-haiku-4-5", "content": [], "usage": {"input_tokens": 10, "output_tokens": 5}}
CHUNKS = [
    ("chunk", {"bytes": base64.b64encode(json.dumps(event).encode()).decode()})
    for event in (
        {"type": "message_start", "message": MESSAGE},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 5}},
        {"type": "message_stop"},
    )
]


def event_stream(events):
    stream = b""
    for kind, payload in events:
        fields = {b":event-type": kind.encode(), b":message-type": b"event"}
        headers = b"".join(bytes([len(name), *name, 7, 0, len(value), *value]) for name, value in fields.items())
        body = headers + json.dumps(payload).encode()
        frame = struct.pack(">II", len(body) + 16, len(headers))
        frame += struct.pack(">I", zlib.crc32(frame)) + body
        stream += frame + struct.pack(">I", zlib.crc32(frame))
    return stream


@pytest.mark.parametrize("size", [1, 7, 10_000])
@pytest.mark.parametrize("body", [json.dumps(WHOLE).encode(), event_stream(EVENTS)], ids=["whole", "streamed"])
def test_converse_gives_its_tokens_tools_and_text_however_it_is_split(body, size):
    reader = ResponseReader(APIS["converse"].parser(MODEL), conversation=Conversation())
    passed = b"".join(reader.feed(body[at : at + size]) for at in range(0, len(body), size)) + reader.finish()
    result = reader.result(200)

    assert (passed, result.usage, result.unknown, result.not_understood) == (body, (ModelUsage(MODEL, TOKENS),), "", ())
    assert (result.reply, result.tools, result.tools_unread) == ("ok", (ToolCall("find", {"id": 7}, "t1"),), False)


def test_a_stream_that_ends_in_an_exception_is_unknown_and_the_vendors_fault():
    result = read("converse", event_stream([*EVENTS[:2], ("throttlingException", {"message": "Too many"})]))

    assert result.unknown and result.broke_off


def test_a_tier_and_a_guardrail_are_not_passed_over():
    assert read("converse", WHOLE | {"serviceTier": {"type": "flex"}}).usage[0].tier == "flex"
    assert read("converse", WHOLE | {"performanceConfig": {"latency": "optimized"}}).not_understood
    assert read("converse", WHOLE | {"trace": {"guardrail": {"actionReason": "none"}}}).unknown


@pytest.mark.parametrize("body", [MESSAGE, event_stream(CHUNKS)], ids=["whole", "streamed"])
def test_an_invoked_anthropic_model_keeps_bedrocks_name(body):
    result = read("invoke", body, MODEL)

    assert (result.usage, result.unknown) == ((ModelUsage(MODEL, Tokens(input=10, output=5)),), "")


def test_another_invoked_model_is_unknown():
    assert read("invoke", {"embedding": [0.1], "inputTextTokenCount": 3}).unknown


def test_a_request_gives_its_model_limit_and_messages():
    result = {"toolResult": {"toolUseId": "t1", "content": [{"text": "found"}]}}
    turns = [{"role": "user", "content": [result, {"text": "go on"}]}]
    body = {"system": [{"text": "be brief"}], "messages": turns, "inferenceConfig": {"maxTokens": 64}}
    path = f"/model/{MODEL}/converse-stream"
    call, _ = parse_request(api_at(path), path, json.dumps(body).encode(), "", Conversation())

    assert (call.model, call.max_output_tokens) == (MODEL, 64)
    assert call.messages == (Message("system", "be brief"), Message("tool", "found", "t1"), Message("user", "go on"))
