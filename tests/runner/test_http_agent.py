"""Rounds against a service that is already up, with the manual's own handlers."""

import json
import re
import socket
import threading
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

import pytest

from outlay import OutlayError, Tokens, run
from tests.mock_vendor import MockVendor, Reply
from tests.runner.rig import case, endings, saved_text, write_suite

MANUAL = (Path(__file__).parents[2] / "docs/services.md").read_text("utf-8")
METERED, REPORTING = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
[SUITE] = re.findall(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)
RIGHT = {"flags": ["right"]}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        task = json.loads(self.rfile.read(int(self.headers["content-length"])))
        output, headers, *status = self.server.handle(task, self.headers)
        body = output if isinstance(output, bytes) else json.dumps(output).encode()
        with suppress(OSError):
            self.send_response(*status or [200])
            for name, value in ({"Content-Length": len(body)} | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def serve():
    with ExitStack() as stack:

        def serve(handle):
            server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
            server.handle = handle
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            stack.callback(server.shutdown)
            return f"http://127.0.0.1:{server.server_port}/answer"

        yield serve


@pytest.mark.parametrize("source", [METERED, REPORTING], ids=["metered", "reporting"])
def test_the_manuals_services_have_their_spend_known_run_by_run(serve, write, monkeypatch, source):
    tokens = Tokens(700, 200, 0, 0, 90)
    with MockVendor(lambda _: Reply(text="hello", tokens=tokens)) as vendor:
        for name, value in (vendor.environment() | {"UNDER_TEST": "1"}).items():
            monkeypatch.setenv(name, value)
        exec(source, service := {})
        report = run(write("suite.yaml", SUITE.replace("http://127.0.0.1:8000/answer", serve(service["handle"]))))

    assert (report.verdict, report.configurations[0].spend.cost.unknown) == ("released", 0)
    assert [attempt.spend.tokens for attempt in report.round.attempts] == [tokens] * len(vendor.bills) == [tokens] * 5


@pytest.mark.parametrize("headers", [{}, {"Outlay-Usage": '{"model": "gpt-5.4-mini", "prompt_tokens": 5}'}])
def test_a_service_that_tells_nothing_readable_has_its_spend_unknown(serve, home, headers):
    report = run(write_suite(home, case("a"), agent={"http": serve(lambda *_: (RIGHT, headers))}, repeats=1))

    assert (endings(report), report.configurations[0].spend.cost.total) == ({"a": ["passed"]}, None)


def test_a_service_that_reports_no_calls_cost_nothing(serve, home):
    url = serve(lambda *_: (RIGHT, {"Outlay-Usage": "[]"}))
    report = run(write_suite(home, case("a"), agent={"http": url}, repeats=1))

    assert (endings(report), report.configurations[0].spend.cost.total) == ({"a": ["passed"]}, 0)
    assert not report.round.attempts[0].calls


def test_a_service_that_is_down_leaves_the_round_before_as_the_latest(cli, serve, home):
    run(write_suite(home, case("a"), agent={"http": serve(lambda *_: (RIGHT, {}))}, repeats=1))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        path = write_suite(home, case("b"), agent={"http": f"http://127.0.0.1:{closed.getsockname()[1]}/"})
        assert "cannot reach" in cli("run", path, status=2).stderr

    assert [each["case"] for each in cli.json("trace", path)["runs"]] == ["a"]


def test_how_a_reply_ends_a_run(serve, home):
    usage = {"Outlay-Usage": '{"model": "gpt-5.4-mini", "input_tokens": 5}, {"model": "gpt-5.4", "input_tokens": 6}'}
    replies = {
        "crash": ({"error": "oops"}, usage, 500),
        "unreadable": (b"<html>", {}),
        "cut": (b"{", {"Content-Length": 9}),
        "marked": (b"\xef\xbb\xbf" + json.dumps(RIGHT).encode(), {}),
    }
    url = serve(lambda task, _: replies[task["do"]])
    report = run(write_suite(home, *(case(name, name) for name in replies), agent={"http": url}, repeats=1))

    assert endings(report) == {"crash": ["crash"], "unreadable": ["unreadable"], "cut": ["crash"], "marked": ["passed"]}
    assert report.configurations[0].spend.tokens == Tokens(11)


def test_a_service_that_hangs_is_timed_out(serve, home):
    over = threading.Event()
    url = serve(lambda *_: (over.wait(120), {}))
    report = run(write_suite(home, case("a"), agent={"http": url}, repeats=1, timeout=0.2))
    over.set()

    assert endings(report) == {"a": ["timeout"]}


@pytest.mark.parametrize(("status", "message"), [(None, "cannot reach"), (401, "HTTP 401"), (307, "HTTP 307")])
def test_a_wrong_address_or_login_stops_the_round_and_is_not_held_against_the_agent(serve, home, status, message):
    url = serve(lambda *_: ({}, {}, status)) if status else "http://127.0.0.1:9/answer"

    with pytest.raises(OutlayError, match=message) as raised:
        run(write_suite(home, case("a"), agent={"http": url.replace("//", "//me:CANARY@")}))
    assert "CANARY" not in str(raised.value)


def test_a_remote_service_is_told_which_run_it_is_and_no_local_address(serve, network, home, monkeypatch):
    seen = []
    url = serve(lambda _, headers: seen.append(headers) or (RIGHT | {"echo": headers["X-Token"]}, {}))
    network.ports["staging.test"] = int(re.search(r":(\d+)/", url)[1])
    for name, value in (network.environment() | {"TOKEN": "CANARY-0123456789"}).items():
        monkeypatch.setenv(name, value)
    agent = {"http": "http://staging.test/answer", "headers": {"X-Token": "${TOKEN}"}}
    run(write_suite(home, case("退款\n1"), agent=agent, repeats=1), out="round")

    told = {name: unquote(value) for name, value in seen[0].items() if name.startswith("Outlay-")}
    assert told == {"Outlay-Configuration": "a", "Outlay-Case": "退款\n1", "Outlay-Run": "1", "Outlay-Attempt": "1"}
    assert seen[0]["X-Token"] == "CANARY-0123456789"
    assert "CANARY" not in saved_text(home / "round")


def test_a_services_own_429_is_tried_again_and_not_held_against_it(serve, home):
    replies = [(RIGHT, {}), ({"error": "slow down"}, {"Retry-After": "0"}, 429)]
    report = run(write_suite(home, case("a"), agent={"http": serve(lambda *_: replies.pop())}, repeats=1))

    assert (endings(report), report.verdict) == ({"a": ["vendor_error", "passed"]}, "released")
