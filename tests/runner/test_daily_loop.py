"""Part of a suite, a vendor's trouble, and reruns under a policy."""

import json
import shutil
import time
from decimal import Decimal

import pytest

from outlay import OutlayError, gate, run
from outlay.runner import throttle
from tests.mock_vendor import Reply
from tests.runner.rig import WRONG, case, endings

REFUSED = Reply(status=429, headers={"retry-after": "0"})
NEEDS_A_REPLY = "json.loads(call())['choices']"
FLAKY = f"if str(run) in os.environ.get('WRONG_' + os.environ['OUTLAY_CASE'], ''): {WRONG}"


def planned(report):
    plan = report.round.plan
    return [each.id for each in plan.cases], plan.configurations, plan.repeats


def test_part_of_a_suite_is_chosen_by_flags_and_never_released(suite):
    cases = case("a[1]", tags="fast"), case("a1", tags="fast"), case("a2"), case("b", tags="fast")
    path = suite(*cases, configurations={name: {"python": "agent:answer"} for name in "xy"})

    report = run(path, cases="a*", tags="fast", configurations="y", repeats=1, out="part")

    assert planned(report) == (["a[1]", "a1"], ("y",), 1)
    assert report.round.plan.part == "2 of 4 cases, 1 of 2 configurations, 1 of 2 repeats"
    assert (report.verdict, gate("part").verdict, run(resume="part").verdict) == ("incomplete",) * 3
    assert planned(run(path, cases=["a[1]"], repeats=1))[0] == ["a[1]"]
    assert run(path, cases="*", repeats=3).verdict == "released"
    with pytest.raises(OutlayError, match="no tag matches 'fats'; did you mean fast"):
        run(path, tags="fats")
    with pytest.raises(OutlayError, match="0 repeats"):
        run(path, repeats=0)


def test_a_parts_failure_is_remembered_and_failed_runs_it_again(suite, monkeypatch):
    path = suite(case("a", FLAKY), case("b", FLAKY), case("c"))
    monkeypatch.setenv("WRONG_a", "1")
    run(path, cases="a", repeats=1, out="deleted")
    shutil.rmtree("deleted")
    monkeypatch.setenv("WRONG_b", "1")
    run(path, cases="b")
    monkeypatch.delenv("WRONG_a")

    assert planned(run(path, failed=True))[0] == ["a", "b"]
    monkeypatch.delenv("WRONG_b")
    again = run(path, failed=True)
    assert (planned(again)[0], again.verdict) == (["b"], "incomplete")
    with pytest.raises(OutlayError, match="none of these cases failed"):
        run(path, failed=True)
    assert run(path).verdict == "failed"


def test_a_vendors_error_is_tried_again_and_then_left_to_resume(suite, vendor):
    vendor.script = lambda request: REFUSED
    path = suite(case("crash", NEEDS_A_REPLY), case("apology", WRONG, calls=1), repeats=1)

    report = run(path, out="round")

    assert endings(report) == dict.fromkeys(("crash", "apology"), ["vendor_error"] * 3)
    assert report.verdict == "incomplete"
    vendor.script = lambda request: Reply()
    assert {name: each[-1] for name, each in endings(run(resume="round")).items()} == {
        "crash": "passed",
        "apology": "failed",
    }


def test_a_vendors_error_is_not_held_against_the_version_and_its_spend_counts(suite, vendor, monkeypatch):
    monkeypatch.setattr(throttle, "RETRY_SECONDS", (0, 0))
    replies = iter([Reply(), Reply(status=529)])
    vendor.script = lambda request: next(replies, Reply())
    path = suite(case("a", NEEDS_A_REPLY, calls=1), repeats=1)

    report = run(path)

    assert endings(report) == {"a": ["vendor_error", "passed"]}
    assert sum(each.spend.cost.total for each in report.round.attempts) == 3 * Decimal("0.0012")
    assert (report.verdict, run(path).verdict) == ("released", "released")


def test_a_wrong_answer_after_a_recovered_error_is_a_failure(suite, vendor):
    replies = iter([REFUSED, Reply()])
    vendor.script = lambda request: next(replies)

    assert endings(run(suite(case("a", WRONG, calls=2), repeats=1))) == {"a": ["failed"]}


def test_a_vendor_that_cannot_be_reached_stops_the_round(suite, vendor, monkeypatch):
    monkeypatch.setattr(throttle, "RETRY_SECONDS", (0, 0))
    monkeypatch.setenv("OPENAI_BASE_URL", vendor.url + "/v1")
    vendor.__exit__()

    report = run(suite(case("a", NEEDS_A_REPLY), repeats=50, concurrency=1))

    assert endings(report) == {"a": ["vendor_error"] * 15}
    assert any("kept refusing" in note for note in report.round.notes)


def test_retry_after_is_honoured_and_a_long_one_stops_the_round(suite, vendor):
    times = []

    def refuse_twice(request):
        times.append(time.monotonic())
        return Reply(status=429, headers={"retry-after": "1" if len(times) == 1 else "3600"})

    vendor.script = refuse_twice
    report = run(suite(case("a", NEEDS_A_REPLY, calls=1), concurrency=1))

    assert endings(report) == {"a": ["vendor_error"]}
    assert times[1] - times[0] >= 1
    assert any("a wait of 3,600 s" in note for note in report.round.notes)


def test_a_429_lowers_the_runs_at_a_time(suite, vendor):
    replies = iter([REFUSED])
    vendor.script = lambda request: next(replies, Reply())

    attempts = run(suite(case("a", "time.sleep(0.05)", calls=1), repeats=12, concurrency=8)).round.attempts

    def at_once(attempt):
        return sum(each.started_at <= attempt.started_at < each.finished_at for each in attempts)

    by_start = sorted(attempts, key=lambda each: each.started_at)
    assert at_once(by_start[7]) == 8
    assert max(map(at_once, by_start[8:])) <= 6


@pytest.fixture
def verdict(suite, monkeypatch):
    """Runs four cases five times each, with these runs of each going wrong."""

    def verdict(policy=None, wrong={}, a={}, **flags):  # noqa: B006
        for name in "abcd":
            monkeypatch.setenv(f"WRONG_{name}", wrong.get(name, ""))
        cases = case("a", FLAKY, **a), *(case(name, FLAKY) for name in "bcd")
        return run(suite(*cases, repeats=5, policy=policy), **flags).verdict

    return verdict


RATE, LOOSE = {"min_pass_rate": 0.9}, {"min_pass_rate": 0.5, "min_passes": 1}


def test_under_a_policy_failures_within_it_hold_nothing(verdict):
    assert verdict(RATE, {"a": "1", "b": "2"}) == "released"
    assert verdict(RATE, {"c": "1", "d": "1"}) == "released"
    verdict(RATE, {"a": "1"}, cases="a", repeats=1)
    assert verdict(RATE, {"a": "1"}, fail_fast=True) == "released"
    assert verdict(None) == "failed"


@pytest.mark.parametrize(
    ("policy", "wrong"), [(None, {"a": "1"}), (RATE, {"a": "1", "b": "12"}), ({"min_passes": 4}, {"a": "12"})]
)
def test_a_failed_round_holds_a_rerun_even_under_a_looser_policy(verdict, policy, wrong):
    assert verdict(policy, wrong) == "failed"
    assert verdict(policy) == verdict(LOOSE) == verdict(LOOSE, {"d": "1"}) == "failed"
    assert verdict(LOOSE, explain="a bad fixture") == "released"


def test_a_known_failure_holds_nothing(verdict):
    assert verdict(RATE, {"a": "12345", "b": "1"}) == "failed"
    assert verdict(RATE, {"a": "12345"}, a={"known_failure": "needs the new tool"}) == "released"
    assert verdict(RATE, {"a": "12345"}, a={"known_failure": "needs the new tool"}) == "released"


def test_a_rounds_policy_cannot_be_changed(verdict, suite, home):
    verdict(None, {"a": "1"}, out="round")
    with pytest.raises(OutlayError, match=r"terms have changed.*policy"):
        verdict(LOOSE, resume="round")

    plan = home / "round/plan.json"
    plan.write_text(json.dumps(json.loads(plan.read_text()) | {"policy": LOOSE}))
    with pytest.raises(OutlayError, match="changed after the round began"):
        gate("round")


@pytest.mark.parametrize("status", [401, 402])
def test_a_refused_key_stops_the_round_and_is_not_held_against_the_version(suite, vendor, status):
    vendor.script = lambda request: Reply(status=status)
    path = suite(case("a", NEEDS_A_REPLY), repeats=8, concurrency=1)

    report = run(path)
    vendor.script = lambda request: Reply()

    assert endings(report) == {"a": ["vendor_error"] * 5}
    assert any("see to its key" in note for note in report.round.notes)
    assert run(path).verdict == "released"


def test_a_401_for_a_further_call_does_not_excuse_a_wrong_answer(suite, vendor):
    replies = iter([Reply(), Reply(status=401)])
    vendor.script = lambda request: next(replies)

    assert endings(run(suite(case("a", WRONG, calls=2), repeats=1))) == {"a": ["failed"]}


@pytest.mark.parametrize(("tool", "first_try"), [("refund", "failed"), ("look_up", "vendor_error")])
def test_a_tool_before_its_turn_is_not_excused_by_a_vendors_error(suite, vendor, monkeypatch, tool, first_try):
    monkeypatch.setattr(throttle, "RETRY_SECONDS", ())
    replies = iter([Reply(tool=(tool, {})), Reply(raw=[b"{"]), REFUSED])
    vendor.script = lambda request: next(replies)
    ordered = case("a", NEEDS_A_REPLY, calls=2, tools={"order": ["look_up", "refund"]})

    assert endings(run(suite(ordered, repeats=1))) == {"a": [first_try]}


@pytest.mark.parametrize(
    "broken", [Reply(cut=True), Reply(raw=[b'data: {"error": {"type": "server_error", "message": "Sorry"}}\n\n'])]
)
def test_a_stream_that_the_vendor_breaks_off_is_its_error(suite, vendor, monkeypatch, broken):
    monkeypatch.setattr(throttle, "RETRY_SECONDS", (0, 0))
    replies = iter([broken])
    vendor.script = lambda request: next(replies, Reply())

    report = run(suite(case("a", "assert b'[DONE]' in call(stream=True)"), repeats=1))

    assert endings(report) == {"a": ["vendor_error", "passed"]}
    assert (report.verdict, report.configurations[0].cost.total) == ("released", None)


def test_a_log_says_why_a_run_failed_and_the_verdict_why_the_round_stopped(cli, suite, vendor):
    path = suite(case("a", calls=2, limits={"calls": 1}), repeats=5, concurrency=1)

    done = cli("run", path, "--max-cost", "0.002", status=1)

    assert "limits: went over its limit of 1 call" in done.stderr
    assert done.stdout.index("the cap of $0.002 was reached") < done.stdout.index("Case ")


def test_trace_takes_a_suites_latest_round(cli, suite):
    cli.refusal("trace", suite(case("old")))
    run(suite(case("old"))), run(path := suite(case("new")))

    assert {each["case"] for each in cli.json("trace", cwd=path.parent)["runs"]} == {"new"}


@pytest.mark.parametrize(
    ("variable", "error"),
    [
        ("OPENAI_API_KEY", "KeyError('OPENAI_API_KEY')"),
        ("ANTHROPIC_API_KEY", "TypeError('Could not resolve authentication method')"),
    ],
)
def test_a_missing_key_stops_the_round_and_is_not_held_against_the_version(suite, vendor, monkeypatch, variable, error):
    path = suite(case("a", f"if {variable!r} not in os.environ: raise {error}\ncall()"))
    monkeypatch.delenv(variable)
    with pytest.raises(OutlayError, match=f"set {variable}"):
        run(path, max_cost=1)
    monkeypatch.setenv(variable, "sk-mock-0123456789abcdef")

    assert run(path).verdict == "released"
    assert endings(run(suite(case("a", f"raise {error}"), repeats=1))) == {"a": ["crash"]}
