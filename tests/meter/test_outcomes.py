"""Which calls are known, which are free and which are unknown."""

import asyncio
import json
import socket
import subprocess
import sys
import zlib
from contextlib import suppress
from http.client import IncompleteRead

import pytest

from outlay.core.usage import ModelUsage
from outlay.meter.calls import CallResult
from outlay.meter.server import Meter
from outlay.meter.upstreams import Upstreams
from tests.meter.rig import ENDPOINTS, Books, eventually
from tests.mock_vendor import TOKENS, MockVendor, Reply

every_api = pytest.mark.parametrize("api", ENDPOINTS)
streamed_or_not = pytest.mark.parametrize("stream", [False, True])
KNOWN = CallResult((ModelUsage("m", TOKENS, provider="127.0.0.1"),), status=200)


@pytest.mark.parametrize("status", [400, 401, 429, 500, 503, 529])
def test_a_vendors_error_passes_intact_and_is_free(rig, status):
    rig.reply(status=status, text="slow down", headers={"Retry-After": "7"})

    response = rig.call(stream=True)

    assert (response.status, response.headers["Retry-After"]) == (status, "7")
    assert json.loads(response.content)["error"]["message"] == "slow down"
    assert (rig.reading, len(rig.vendor.requests)) == (CallResult(status=status, retry_after_seconds=7), 1)


@pytest.mark.parametrize("status", [502, 504, 524])
def test_a_gateway_that_gave_up_leaves_the_call_unknown(rig, status):
    rig.reply(status=status)

    assert rig.call().status == status
    assert str(status) in rig.reading.unknown


def test_a_refused_connection_is_free(rig):
    with MockVendor() as gone:
        rig.open(**gone.environment())

    response = rig.call()

    assert (response.status, rig.reading) == (502, CallResult(unreachable=True))
    assert f"cannot reach {gone.url}".encode() in response.content


def test_an_upstream_that_takes_a_request_and_drops_it_is_unknown_and_not_retried(rig):
    def drop(request):
        raise ConnectionResetError

    rig.call()  # leaves a connection to reuse, which is when an HTTP library is tempted to retry
    rig.vendor.script = drop

    assert rig.call().status == 502
    assert (rig.books.readings[1].unknown, len(rig.vendor.requests)) == ("the upstream broke off during the call", 2)


@every_api
@streamed_or_not
def test_a_response_without_usage_is_unknown(rig, api, stream):
    rig.reply(usage=False)

    assert rig.call(api, stream).status == 200
    assert rig.reading == CallResult((), "the response held no usage", 200)


@every_api
@streamed_or_not
def test_a_response_cut_by_the_upstream_is_broken_for_the_agent_too_and_unknown(rig, api, stream):
    rig.reply(cut=True)

    with pytest.raises(IncompleteRead):
        rig.call(api, stream)

    assert rig.reading.unknown == "the upstream broke off during the call"


@every_api
def test_a_stream_passes_as_it_comes_and_is_unknown_if_the_agent_hangs_up(rig, hold, api):
    rig.reply(hold=hold)
    connection = rig.start(api, stream=True)

    assert connection.getresponse().readline().startswith((b"data:", b"event:"))
    connection.close()

    eventually(lambda: rig.books.readings)
    assert rig.reading.unknown == "the agent hung up during the call"
    if api in ("messages", "gemini"):
        assert rig.reading.usage[0].tokens.input == 1000


def test_an_agent_that_leaves_at_the_finish_reason_is_still_metered(rig, hold):
    usage = b'data: {"choices": [], "usage": {"prompt_tokens": 1000, "completion_tokens": 100}}\n\n'
    rig.reply(hold=hold, raw=[b'data: {"choices": [{"finish_reason": "stop"}]}\n\n', usage])
    connection = rig.start(stream=True)
    connection.getresponse().readline()

    connection.close()
    rig.wait(rig.meter.catch_up())
    hold.set()

    eventually(lambda: rig.books.readings)
    assert rig.reading == KNOWN


def test_a_call_is_recorded_before_the_agent_sees_its_last_event(rig, hold):
    last = {"type": "response.completed", "response": {"usage": {"input_tokens": 1000, "output_tokens": 100}}}
    rig.reply(hold=hold, raw=[f"data: {json.dumps(last)}\n\n".encode()])

    rig.start("responses", stream=True).getresponse().readline()

    assert rig.reading == KNOWN


def test_a_call_is_admitted_before_it_is_forwarded(rig):
    admitted = []
    rig.vendor.script = lambda request: admitted.extend(rig.books.calls) or Reply()

    rig.call("messages")

    [call] = admitted
    assert (call.api, call.model) == ("messages", "m")


@pytest.mark.parametrize(("method", "path"), [("GET", "/models"), ("HEAD", ""), ("POST", "/responses/input_tokens")])
def test_a_free_request_is_forwarded_without_troubling_the_account(rig, method, path):
    response = rig.send(rig.address.url("OPENAI_BASE_URL") + path, method=method).getresponse()

    assert (response.status, rig.books.calls, len(rig.vendor.requests)) == (200, [], 1)


def test_an_endpoint_that_the_meter_cannot_read_is_unknown(rig):
    rig.send(rig.address.url("OPENAI_BASE_URL") + "/images/generations", b"\xff").getresponse().read()

    assert rig.reading.unknown == "the meter cannot read this endpoint's usage"


@streamed_or_not
def test_closing_an_address_cuts_off_and_records_its_calls(rig, hold, stream):
    rig.reply(hold=hold)
    rig.start(stream=stream)
    eventually(lambda: rig.vendor.bills)

    rig.wait(rig.address.close())

    assert rig.reading.unknown == "the run ended during the call"
    assert (rig.call().status, len(rig.vendor.bills)) == (404, 1)


def test_a_call_may_finish_within_the_grace(rig):
    rig.reply(delay=0.1)
    rig.start()
    eventually(lambda: rig.vendor.bills)

    rig.wait(rig.address.release(grace_seconds=50))

    assert rig.reading == KNOWN


def test_a_call_between_runs_is_refused_and_the_next_run_has_its_own_account(rig):
    rig.call()
    rig.wait(rig.address.release())
    assert rig.call().status == 403

    rig.address.bind(following := Books())
    rig.call()

    assert (rig.books.readings, following.readings, len(rig.vendor.bills)) == ([KNOWN], [KNOWN], 2)


def test_a_call_sent_as_a_run_ends_is_never_charged_to_the_next():
    async def main(vendor):
        async with Meter() as meter:
            address, accounts = meter.open(Upstreams.of(vendor.environment())), [Books() for _ in range(3)]
            for books in accounts:
                address.bind(books)
                with socket.create_connection(("127.0.0.1", int(meter.origin.rpartition(":")[2]))) as agent:
                    path = address.url("OPENAI_BASE_URL").removeprefix(meter.origin)
                    agent.sendall(
                        f"POST {path}/responses HTTP/1.1\r\nHost: x\r\nContent-Length: 2\r\n\r\n{{}}".encode()
                    )
                    await address.release(grace_seconds=50)
            return [len(books.readings) for books in accounts]

    with MockVendor() as vendor:
        assert asyncio.run(main(vendor)) == [1, 1, 1]


def test_a_call_whose_run_ends_while_it_is_being_admitted_is_not_forwarded(rig):
    class Slow(Books):
        async def admit(self, call):
            self.calls.append(call)
            while rig.address.account:
                await asyncio.sleep(0.001)

    rig.open(Slow())
    rig.start()
    eventually(lambda: rig.books.calls)

    rig.wait(rig.address.release())

    assert (rig.reading, rig.vendor.bills) == (CallResult(), [])


@pytest.mark.parametrize(("hook", "bills"), [("admit", 0), ("record", 1)])
def test_an_account_that_cannot_write_fails_the_call_and_the_release(rig, hook, bills):
    async def full(*_):
        raise OSError("disk full")

    setattr(rig.books, hook, full)

    with suppress(IncompleteRead):  # the headers may have gone already
        assert rig.call().status == 500
    assert len(rig.vendor.bills) == bills
    with pytest.raises(OSError, match="disk full"):
        rig.wait(rig.address.release())


def test_two_hundred_streams_are_held_at_once(rig, hold):
    rig.reply(hold=hold)
    responses = [rig.start("messages", stream=True).getresponse() for _ in range(200)]
    assert (len(rig.vendor.bills), rig.books.readings) == (200, [])

    hold.set()

    assert all(b"message_stop" in response.read() for response in responses)
    assert rig.books.readings == [KNOWN] * 200
    assert len({call.id for call in rig.books.calls}) == 200


def test_a_meter_that_no_agent_calls_does_not_import_the_http_library():
    script = """
import asyncio, sys
from outlay.meter.server import Meter
from outlay.meter.upstreams import Upstreams
async def main():
    async with Meter() as meter:
        meter.open(Upstreams.of({})).environment()
asyncio.run(main())
print("aiohttp" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"


@pytest.mark.parametrize(
    ("api", "fields", "limit"),
    [
        ("chat", {"max_tokens": 7}, 7),
        ("chat", {"max_tokens": 7, "max_completion_tokens": 9}, 9),
        ("chat", {"max_tokens": -1, "max_completion_tokens": None}, None),
        ("responses", {"max_output_tokens": 7}, 7),
        ("messages", {"max_tokens": 7}, 7),
        ("gemini", {"generationConfig": {"maxOutputTokens": 7}}, 7),
        ("gemini", {"generationConfig": None}, None),
    ],
)
def test_a_call_has_its_size_and_its_limit_on_output(rig, api, fields, limit):
    rig.call(api, prompt="a" * 1000, **fields)

    [call] = rig.books.calls
    assert call.max_output_tokens == limit
    assert 1000 < call.request_bytes < 1200


@pytest.mark.parametrize(
    ("headers", "cached"),
    [
        ({"x-litellm-cache-key": "6b86d8"}, True),
        ({"x-portkey-cache-status": "SEMANTIC HIT"}, True),
        ({"X-Cache-Status": "Hit"}, True),
        ({"cf-aig-cache-status": "MISS"}, False),
        ({}, False),
    ],
)
def test_a_gateways_replay_is_marked(rig, headers, cached):
    rig.reply(headers=headers)
    rig.call()

    assert rig.reading.cached is cached


@pytest.mark.parametrize(
    ("api", "event", "broke_off"),
    [
        ("messages", {"type": "error", "error": {"type": "overloaded_error"}}, True),
        ("chat", {"error": {"type": "server_error"}}, True),
        ("chat", {"error": {"code": 502}, "choices": [{"finish_reason": "error"}]}, True),
        ("responses", {"type": "response.failed", "response": {"error": {"code": "server_error"}}}, True),
        ("responses", {"type": "error", "code": "rate_limit_exceeded"}, True),
        ("responses", {"type": "response.created", "response": {"error": None}}, True),
        ("responses", {"type": "response.completed", "response": {"error": None}}, False),
        ("responses", {"type": "response.failed", "response": {"error": {"code": "context_length_exceeded"}}}, False),
        ("chat", {"error": {"type": "invalid_request_error", "message": "over 500 tools"}}, False),
    ],
)
def test_a_stream_that_ends_early_or_in_the_servers_error_broke_off(rig, api, event, broke_off):
    rig.reply(raw=[f"data: {json.dumps(event)}\n\n".encode()])
    rig.call(api, stream=True)

    assert [each.broke_off for each in rig.next_run().readings] == [broke_off]


@pytest.mark.parametrize(("status", "gzip"), [(400, False), (400, True), (422, False)])
@pytest.mark.parametrize(
    ("error", "is_the_accounts"),
    [
        ({"type": "invalid_request_error", "message": "Your credit balance is too low to access the API."}, True),
        ({"status": "INVALID_ARGUMENT", "details": [{"reason": "API_KEY_INVALID"}]}, True),
        ({"type": "budget_exceeded"}, True),
        ({"type": "invalid_request_error", "message": "max_tokens is too low"}, False),
    ],
)
def test_a_400_that_is_about_the_account_is_told_from_a_bad_request(rig, error, is_the_accounts, status, gzip):
    body = json.dumps({"error": error}).encode()
    sent = zlib.compress(body, wbits=31) if gzip else body
    rig.reply(status=status, raw=[sent[:20], sent[20:]], headers={"Content-Encoding": "gzip"} if gzip else {})

    assert rig.call("messages").content == sent
    assert rig.reading == CallResult(status=status, account_refused=is_the_accounts)


def bedrock_call(rig, action, body=b"{}", headers=None, **reply):
    usage = {"input_tokens": 10, "output_tokens": 5} if action == "invoke" else {"inputTokens": 10, "outputTokens": 5}
    rig.reply(raw=[json.dumps({"usage": usage}).encode()], **reply, headers=headers or {})
    rig.send(f"{rig.address.url('ANTHROPIC_BASE_URL')}/model/m/{action}", body).getresponse().read()
    return rig.next_run().readings[0]


def test_bedrocks_tier_guardrail_and_refused_key_are_read_from_outside_the_replys_body(rig):
    assert bedrock_call(rig, "invoke", headers={"X-Amzn-Bedrock-Service-Tier": "priority"}).usage[0].tier == "priority"
    assert bedrock_call(rig, "invoke", headers={"X-Amzn-Bedrock-Service-Tier": "default"}).usage[0].tier == "standard"
    assert bedrock_call(rig, "converse").unknown == ""
    assert "guardrail" in bedrock_call(rig, "converse", b'{"guardrailConfig": {}}').unknown
    for kind, is_the_key in (("ExpiredTokenException:aws", True), ("AccessDeniedException", False)):
        assert (
            bedrock_call(rig, "converse", headers={"x-amzn-ErrorType": kind}, status=403).account_refused == is_the_key
        )
