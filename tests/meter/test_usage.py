"""What each API's counts mean."""

import json

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from outlay import Tokens
from outlay.core.usage import ModelUsage
from outlay.meter.bodies import ResponseReader
from outlay.meter.calls import CallResult
from outlay.vendors.registry import APIS

CHAT = {"prompt_tokens": 10, "completion_tokens": 5}
PLAIN = {"input_tokens": 10, "output_tokens": 5}
SMALL = Tokens(input=10, output=5)


def read(api, *events, whole=None):
    reader = ResponseReader(APIS[api].parser("asked"))
    reader.feed(json.dumps(whole).encode() if whole else b"".join(map(event, events)))
    reader.finish()
    return reader.result(200)


def event(document):
    return f"data: {json.dumps(document)}\n\n".encode()


def test_the_model_and_tier_are_the_responses_own():
    reading = read("chat", whole={"model": "served", "service_tier": "flex", "usage": CHAT})

    assert reading == CallResult((ModelUsage("served", SMALL, "flex"),), status=200)


def test_reasoning_that_only_the_total_counts_is_output():
    assert read("chat", whole={"usage": CHAT | {"total_tokens": 45}}).usage[0].tokens == Tokens(input=10, output=35)


def test_embeddings_have_input_alone():
    reading = read("embeddings", whole={"data": [], "usage": {"prompt_tokens": 8, "total_tokens": 8}})

    assert reading == CallResult((ModelUsage("asked", Tokens(input=8)),), status=200)


def test_a_running_count_is_final_only_once_the_model_stops():
    running = {"choices": [{"finish_reason": None}], "usage": CHAT | {"completion_tokens": 1}}
    last = {"choices": [{"finish_reason": "stop"}], "usage": CHAT}

    assert read("chat", running, {"error": {}}).unknown
    assert read("chat", running, last) == CallResult((ModelUsage("asked", SMALL),), status=200)


@pytest.mark.parametrize(
    "usage",
    [
        {},
        {"prompt_tokens": 0, "completion_tokens": 0},
        {"prompt_tokens": 10},
        CHAT | {"prompt_tokens": -1},
        CHAT | {"prompt_tokens": "many"},
        CHAT | {"prompt_tokens_details": {"cached_tokens": 11}},
    ],
)
def test_usage_that_cannot_be_true_is_unknown(usage):
    assert read("chat", whole={"usage": usage}) == CallResult((), "the response held no usage", 200, tools_unread=True)


def test_only_a_search_counts_as_a_search():
    output = [{"type": "web_search_call", "action": {"type": kind}} for kind in ("search", "open_page", "search")]

    assert read("responses", whole={"usage": PLAIN, "output": output}).usage[0].searches == 2


def test_an_incomplete_response_is_billed_and_a_background_one_is_unknown():
    assert not read("responses", {"type": "response.incomplete", "response": {"usage": PLAIN}}).unknown
    assert "background" in read("responses", whole={"status": "queued", "usage": None}).unknown


@pytest.mark.parametrize(
    ("api", "whole"),
    [
        ("chat", {"usage": CHAT | {"prompt_tokens_details": {"audio_tokens": 4}}}),
        ("responses", {"usage": PLAIN, "output": [{"type": "image_generation_call", "action": "generate"}]}),
        ("messages", {"usage": PLAIN | {"iterations": [{"type": "fallback_message"}]}}),
        ("gemini", {"usageMetadata": {"promptTokenCount": 10, "candidatesTokensDetails": [{"modality": "IMAGE"}]}}),
    ],
)
def test_a_charge_that_tokens_cannot_express_makes_them_a_floor(api, whole):
    reading = read(api, whole=whole)

    assert reading.unknown
    assert reading.usage[0].tokens.input == 10


def test_a_messages_deltas_are_cumulative_and_keep_what_they_leave_out():
    start = {"input_tokens": 3, "cache_read_input_tokens": 7, "output_tokens": 1, "speed": "fast"}
    delta = PLAIN | {"cache_read_input_tokens": None, "server_tool_use": {"web_search_requests": 2}}

    reading = read(
        "messages",
        {"type": "message_start", "message": {"model": "served", "usage": start | {"inference_geo": "us"}}},
        {"type": "message_delta", "usage": {"output_tokens": 2}},
        {"type": "message_delta", "usage": delta},
    )

    assert reading == CallResult(
        (ModelUsage("served", Tokens(10, 7, 0, 0, 5), "fast", region="us", searches=2),), status=200
    )


def test_an_error_in_a_stream_leaves_a_floor():
    reading = read("messages", {"type": "message_start", "message": {"usage": PLAIN}}, {"type": "error"})

    assert reading == CallResult(
        (ModelUsage("asked", SMALL),), "the stream ended before its final usage", 200, tools_unread=True
    )


def test_compaction_and_an_advisor_are_billed_on_top():
    steps = [PLAIN | {"type": "compaction"}, PLAIN | {"type": "message"}, PLAIN | {"type": "advisor_message"}]
    steps[2]["model"] = "wiser"

    reading = read("messages", whole={"usage": PLAIN | {"iterations": steps}})

    assert reading.usage == (ModelUsage("asked", SMALL), ModelUsage("asked", SMALL), ModelUsage("wiser", SMALL))


@pytest.mark.parametrize(("model", "searches"), [("gemini-2.5-pro", 1), ("gemini-3-flash-preview", 2)])
def test_gemini_counts_thoughts_and_searches_but_not_what_they_retrieved(model, searches):
    counts = {"promptTokenCount": 10, "cachedContentTokenCount": 4, "toolUsePromptTokenCount": 100}
    counts |= {"candidatesTokenCount": 5, "thoughtsTokenCount": 20, "trafficType": "ON_DEMAND_FLEX"}
    candidate = {"finishReason": "STOP", "groundingMetadata": {"webSearchQueries": ["a", "", "b", "a"]}}
    last = {"modelVersion": model, "candidates": [candidate], "usageMetadata": counts}

    reading = read("gemini", whole=[{"usageMetadata": {"promptTokenCount": 10}}, last])

    assert reading == CallResult((ModelUsage(model, Tokens(6, 4, 0, 0, 25), "flex", searches=searches),), status=200)


@given(
    text=st.text(st.characters() | st.just("\ud83d")),
    newline=st.sampled_from([b"\n", b"\r\n", b"\r"]),
    size=st.integers(1, 80),
    encoding=st.sampled_from(["", "zstd"]),
)
def test_a_stream_reads_the_same_however_it_is_split(text, newline, size, encoding):
    first = b": ping\n\n" + event({"choices": []}) + event({"choices": [{"delta": {"content": text}}]})
    events = [part.replace(b"\n", newline) for part in (first, event({"usage": CHAT}), b"data: [DONE]\n\n")]
    body = zstandard.compress(b"".join(events)) if encoding else b"".join(events)
    reader = ResponseReader(APIS["chat"].parser("asked"), encoding, withhold_usage=True)

    passed = b"".join(reader.feed(body[at : at + size]) for at in range(0, len(body), size)) + reader.finish()

    assert passed == events[0] + events[2]
    assert reader.result(200) == CallResult((ModelUsage("asked", SMALL),), status=200)


@given(api=st.sampled_from(list(APIS)), body=st.binary(), encoding=st.sampled_from(["", "gzip", "zstd", "br"]))
def test_a_body_that_cannot_be_read_passes_and_is_unknown(api, body, encoding):
    reader = ResponseReader(APIS[api].parser("asked"), encoding)

    assert reader.feed(body) + reader.finish() == body
    assert reader.result(200).unknown


@pytest.mark.parametrize(("total", "five_minutes"), [(0, 30), (None, 30), (100, 30), (120, 50)])
def test_cache_writes_are_the_larger_of_their_total_and_their_split(total, five_minutes):
    split = {"ephemeral_5m_input_tokens": 30, "ephemeral_1h_input_tokens": 70}

    reading = read("messages", whole={"usage": PLAIN | {"cache_creation_input_tokens": total, "cache_creation": split}})

    assert reading.usage[0].tokens == Tokens(10, 0, five_minutes, 70, 5)
