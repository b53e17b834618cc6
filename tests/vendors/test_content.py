"""The tools and text of a reply, and the messages that a request adds."""

import json
from urllib.request import urlopen

import pytest
from hypothesis import given
from hypothesis import strategies as st

from outlay.core.usage import Message, ToolCall
from outlay.meter.bodies import parse_request
from outlay.vendors.conversation import Conversation
from outlay.vendors.registry import APIS
from tests.mock_vendor import MockVendor, Reply
from tests.vendors.replies import read

PATHS = {
    "chat": "/chat/completions",
    "responses": "/responses",
    "messages": "/messages",
    "gemini": "/m:generateContent",
}
TOOLS = [("look_up", {"order": "訂單 7"}), ("issue_refund", {"amount": 9.5, "lines": [1, {"a": None}]}), ("done", {})]
CHAT = {"prompt_tokens": 10, "completion_tokens": 5}
PLAIN = {"input_tokens": 10, "output_tokens": 5}


def served(api, stream, reply):
    with MockVendor(lambda request: reply) as vendor:
        request = json.dumps({"model": "m", "stream": stream, "stream_options": {"include_usage": True}})
        with urlopen(vendor.url + PATHS[api], request.encode()) as response:
            return response.read()


def delta(*calls, finish=None):
    return {"choices": [{"delta": {"tool_calls": calls}, "finish_reason": finish}]}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", PATHS)
def test_tools_are_always_read_and_text_only_when_it_is_kept(api, stream):
    asked, said = served(api, stream, Reply(tools=TOOLS)), served(api, stream, Reply("Done."))
    result = read(api, asked)

    assert [(tool.name, tool.arguments) for tool in result.tools] == TOOLS
    assert (result.tools_unread, result.not_understood, result.unknown) == (False, (), "")
    assert read(api, asked[: len(asked) // 2]).tools_unread
    assert (read(api, said).reply, read(api, said, conversation=Conversation()).reply) == (None, "Done.")


@pytest.mark.parametrize("api", PATHS)
def test_a_gateway_may_end_any_stream_as_a_chats(api):
    result = read(api, served(api, True, Reply(tools=TOOLS)) + b"data: [DONE]\n\n")

    assert (len(result.tools), result.tools_unread, result.unknown) == (3, False, "")


def test_calls_that_share_an_index_are_told_apart_by_their_ids():
    first = {"index": 0, "id": "1", "function": {"name": "a", "arguments": '{"x"'}}
    rest = {"index": 0, "id": "1", "function": {"name": "a", "arguments": ": 1}"}}
    second = {"index": 0, "id": "2", "function": {"name": "b", "arguments": {"y": 2}}}

    result = read("chat", (delta(first), delta(rest), delta(second, finish="tool_calls")))

    assert result.tools == (ToolCall("a", {"x": 1}, "1"), ToolCall("b", {"y": 2}, "2"))


def test_items_that_the_last_event_leaves_out_still_count():
    items = [{"type": "custom_tool_call", "name": "patch", "input": "*** Begin"}, {"type": "web_search_call"}]
    done = [{"type": "response.output_item.done", "item": item} for item in items]
    done.append({"type": "response.shell_call_output_content.done", "output": [{"stdout": ""}]})

    result = read("responses", (*done, {"type": "response.completed", "response": {"output": [], "usage": PLAIN}}))

    assert result.tools == (ToolCall("patch", "*** Begin"), ToolCall("web_search", {}))
    assert result.usage[0].searches == 1


@pytest.mark.parametrize(
    ("api", "body"),
    [
        ("chat", {"choices": [{"message": {"tool_calls": "refund"}}], "usage": CHAT}),
        ("chat", {"choices": [{"message": {}, "finish_reason": "tool_calls"}], "usage": CHAT}),
        ("responses", {"output": [{"type": "teleport_call"}], "usage": PLAIN}),
        ("messages", {"content": [{"type": "teleport_use"}], "usage": PLAIN}),
        (
            "gemini",
            {"candidates": [{"content": {"parts": [{"teleport": 1}]}}], "usageMetadata": {"promptTokenCount": 10}},
        ),
    ],
)
def test_output_that_cannot_be_read_is_marked_and_keeps_its_usage(api, body):
    result = read(api, body)

    assert (result.tools_unread, result.usage[0].tokens.input) == (True, 10)


def test_half_an_emoji_loses_neither_the_text_nor_the_usage():
    body = {"choices": [{"message": {"content": "a\ud83d"}}], "usage": CHAT}

    result = read("chat", body, conversation=Conversation())

    assert (result.reply, result.unknown, result.tools_unread) == ("a?", "", False)


CONVERSATIONS = {
    "chat": lambda turns: {"messages": [{"role": "developer", "content": "Be kind."}, *turns]},
    "responses": lambda turns: {"instructions": "Be kind.", "input": turns},
    "messages": lambda turns: {"system": [{"type": "text", "text": "Be kind."}], "messages": turns},
    "gemini": lambda turns: {"systemInstruction": {"parts": [{"text": "Be kind."}]}, "contents": turns},
}
RESULTS = {
    "chat": {"role": "tool", "tool_call_id": "t", "content": '{"a":1}'},
    "responses": {"type": "function_call_output", "call_id": "t", "output": '{"a":1}'},
    "messages": {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t", "content": '{"a":1}'}]},
    "gemini": {"role": "user", "parts": [{"functionResponse": {"name": "t", "response": {"a": 1}}}]},
}


@pytest.mark.parametrize("api", PATHS)
def test_a_request_adds_only_what_no_earlier_request_or_reply_held(api):
    def turn(role, text, **marks):
        if api == "gemini":
            return {"role": role.replace("assistant", "model"), "parts": [{"text": text, **marks}]}
        return {"role": role, "content": [{"type": "text", "text": text, **marks}]}

    def added(*turns):
        return parse_request(APIS[api], "", json.dumps(CONVERSATIONS[api](turns)).encode(), "", conversation)[
            0
        ].messages

    conversation = Conversation()
    assert added(turn("user", "yes", cache_control={})) == (Message("system", "Be kind."), Message("user", "yes"))
    read(api, served(api, False, Reply("Looking.\n")), conversation=conversation)
    later = turn("user", "yes"), turn("assistant", "Looking."), RESULTS[api], turn("user", "yes")
    assert added(*later) == (Message("tool", '{"a":1}', "t"), Message("user", "yes"))
    assert added(*later) == ()


FIELDS = """type usage usageMetadata choices delta message content tool_calls function name arguments index output item
    response candidates parts text role messages input contents system model iterations cost service_tier
    prompt_tokens completion_tokens input_tokens output_tokens total_tokens promptTokenCount stop_reason"""
KEYS = st.sampled_from(FIELDS.split())
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | KEYS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=4),
)


@given(api=st.sampled_from(list(APIS)), body=st.dictionaries(KEYS, JSON))
def test_json_of_any_shape_is_read_without_an_error(api, body):
    messages = parse_request(APIS[api], "", json.dumps(body).encode(), "", Conversation())[0].messages
    result = read(api, body, conversation=Conversation())

    assert all(isinstance(message.text, str) for message in messages)
    assert result.usage or result.unknown
