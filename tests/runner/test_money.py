"""Projections, the cap and --fail-fast."""

import threading
from decimal import Decimal

import pytest

from outlay import OutlayError, budget, gate, run
from tests.mock_vendor import Reply
from tests.runner.rig import PYTHON, WRONG, case, endings


def test_the_cap_stops_new_calls_and_the_run_that_it_cut_is_not_judged(suite, vendor):
    path = suite(case("a", calls=2), repeats=4, concurrency=1)
    capped = run(path, out="round", max_cost="0.003")

    assert len(vendor.bills) == 3
    assert sorted(endings(capped)["a"]) == ["max_cost", "passed"]  # though the agent ignored the refusal
    assert capped.verdict == "incomplete"
    assert run(path, resume="round").round.attempts == capped.round.attempts  # the cap is remembered
    resumed = run(path, resume="round", max_cost=1)
    assert resumed.verdict == "released"
    assert resumed.configurations[0].spend.tokens == vendor.tokens


AT_ONCE = """
from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor(6) as pool: list(pool.map(call, ["gpt-5.4-mini"] * 6))
"""


def test_the_overshoot_is_one_call_however_many_are_made_at_once(cli, suite, vendor):
    vendor.script = lambda request: Reply(delay=0.02)
    done = cli("run", suite(case("a", AT_ONCE), repeats=20, concurrency=6), "--max-cost", "$0.0125", status=3)

    assert len(vendor.bills) == 11
    assert "about one call" in done.stderr


def test_waiting_for_room_under_the_cap_is_not_counted_against_a_run(suite, vendor):
    vendor.script = lambda request: Reply(delay=0.25)
    report = run(suite(case("a", AT_ONCE), repeats=3, concurrency=3, timeout=3), max_cost="0.03")

    assert endings(report) == {"a": ["passed"] * 3}
    assert report.round.elapsed_seconds > 3 > max(each.seconds for each in report.round.attempts)


def test_a_call_that_hangs_under_the_cap_still_meets_its_time_limit(suite, vendor):
    vendor.script = lambda request: Reply(delay=600)

    assert endings(run(suite(case("a", AT_ONCE), repeats=1, timeout=1), max_cost="0.03")) == {"a": ["timeout"]}


def test_calls_go_ahead_together_while_the_cap_is_far_off(suite, vendor):
    together = threading.Barrier(6, timeout=60)
    vendor.script = lambda request: together.wait() is None or Reply()

    assert run(suite(case("a", AT_ONCE), repeats=1), max_cost=5).verdict == "released"


def test_an_unknown_cost_counts_against_the_cap(suite, vendor):
    vendor.script = lambda request: Reply(usage=False)
    run(suite(case("a", calls=1), repeats=20, concurrency=1), max_cost="0.40")
    unseen = run(suite(case("a"), repeats=20, concurrency=1), max_cost="2.50")

    assert len(vendor.bills) == 3  # 100,000 in and 16,000 out is $0.147
    assert len(unseen.round.attempts) == 3


@pytest.mark.parametrize("agent", [PYTHON, PYTHON | {"model": "home-made"}])
def test_a_cap_refuses_an_unpriced_model_before_any_call_is_made(suite, vendor, agent):
    with pytest.raises(OutlayError, match="'home-made' has no price"):
        run(suite(case("a", "call('home-made')"), agent=agent), max_cost=5)

    assert not vendor.requests


@pytest.mark.parametrize("cap", ["0", "-1", "nan", "inf", "1,50", "1e-999999"])
def test_a_cap_must_be_an_amount(suite, cap):
    with pytest.raises(OutlayError, match="--max-cost"):
        run(suite(case("a")), max_cost=cap)


def test_retries_cut_short_by_the_cap_exit_3(suite, vendor):
    assert run(suite(case("a", WRONG, calls=1), max_attempts=3), max_cost="0.001").exit_status == 3


def test_fail_fast_tries_the_likeliest_failure_for_the_money_first(suite, vendor):
    cases = [case("dear", WRONG, calls=4), case("cheap", WRONG, calls=1), *(case(f"g{n}", calls=1) for n in range(6))]
    path = suite(*cases, concurrency=1)
    assert len(run(path).round.attempts) == 16

    report = run(path, fail_fast=True)
    assert (endings(report), report.verdict) == ({"cheap": ["failed"]}, "failed")


def test_the_next_round_is_projected_before_it_starts(cli, suite, vendor):
    path = suite(case("a", calls=1), case("b", calls=1))
    assert budget(path).cost is None
    run(path)

    assert budget(path, repeats=10).cost.expected == Decimal("0.024")
    assert "Projected for the whole plan: $0.0048" in cli("run", path).stderr


def test_a_pilot_runs_a_sample_only_when_there_is_no_history_of_this_model(suite, vendor):
    cases = [case(f"c{n}", calls=1) for n in range(20)]
    path = suite(*cases, repeats=5, env={"MODEL": "one"})
    budgets = [budget(path, pilot=True) for _ in range(2)]

    assert [each.cost.expected for each in budgets] == [Decimal("0.12")] * 2
    assert len({request.body["who"][0] for request in vendor.requests}) == len(vendor.bills) == 10

    path = suite(*cases, repeats=5, env={"MODEL": "two"})
    stale = budget(path)
    assert stale.cost is None
    assert any("model of a has changed" in note for note in stale.notes)
    assert budget(path, pilot=True).history_runs == 10


def test_a_pilot_is_resumed_into_a_round_without_paying_for_its_runs_again(suite, vendor):
    path = suite(*(case(f"c{n}", calls=1) for n in range(5)), repeats=2)
    advice = budget(path, pilot=True).notes[-1]
    [pilot] = path.parent.glob(".outlay/rounds/*")
    assert f"--resume {pilot.relative_to(path.parent.parent)}" in advice
    assert (gate(pilot).verdict, len(vendor.bills)) == ("incomplete", 8)

    assert run(resume=pilot).verdict == gate(pilot).verdict == "released"
    assert len(vendor.bills) == 10


def test_a_pilot_that_crashed_before_any_call_is_no_history(suite, vendor, monkeypatch):
    path = suite(*(case(f"c{n}", calls=1) for n in range(10)), repeats=5)
    (path.parent / "agent.py").write_text(
        (path.parent / "agent.py")
        .read_text()
        .replace("def answer(task):", "def answer(task):\n    os.environ['NEEDED']")
    )
    assert budget(path, pilot=True).cost is None
    monkeypatch.setenv("NEEDED", "yes")

    projected = budget(path, pilot=True)

    assert projected.cost.expected == Decimal("0.06")
    assert not any("no whole record" in note for note in projected.notes)


def test_a_gateways_bill_is_kept_beside_the_list_price_and_counts_against_the_cap(suite, vendor):
    vendor.script = lambda request: Reply(extra_usage={"cost": 0.5})
    agent = {"python": "agent:answer", "provider": "openrouter"}

    report = run(suite(case("a", "call('openai/gpt-5.4-mini')"), agent=agent, repeats=9, concurrency=1, max_cost=1))

    spends = [each.spend for each in report.round.attempts]
    assert [(each.billed.total, each.billed.basis) for each in spends] == [(Decimal("0.5"), "billed")] * 2
    assert all(each.cost.known < Decimal("0.01") for each in spends)


def test_a_configurations_provider_prices_its_calls(suite, vendor):
    agent = {"python": "agent:answer", "provider": "groq"}

    round = run(suite(case("a", "call('llama-3.3-70b-versatile')"), agent=agent, repeats=1)).round

    assert (round.attempts[0].spend.cost.total, round.cost_caveats) == (Decimal("0.000669"), ())


def test_what_the_meter_did_not_understand_is_stored_and_named(suite, vendor):
    vendor.script = lambda request: Reply(extra_usage={"hologram_tokens": 5})
    run(suite(case("a", calls=1)), out="round")

    assert "hologram_tokens" in gate("round").round.cost_caveats[0]


@pytest.mark.parametrize(
    ("declared", "is_known"),
    [
        ("openai:gpt-5.4-mini", True),
        ("gpt-5.4-mini-2026-03-17", True),
        ("gpt-5.4", False),
        ("claude-sonnet-4-6", False),
    ],
)
def test_a_declared_model_that_no_call_asked_for_makes_the_total_unknown(suite, vendor, declared, is_known):
    agent = {"python": "agent:answer", "model": declared}

    round = run(suite(case("a", calls=1), agent=agent, repeats=1, tools={"never": "refund"})).round

    (attempt,) = round.attempts
    assert (attempt.spend.cost.total is not None, attempt.outcome == "passed") == (is_known, is_known)
    assert any(declared in each for each in round.cost_caveats) is not is_known


@pytest.mark.parametrize(("usage", "calls"), [({"cost": 0.5}, 4), ({}, 2)])
def test_a_gateway_that_bills_needs_no_list_price_under_a_cap(suite, vendor, usage, calls):
    vendor.script = lambda request: Reply(extra_usage=usage)
    agent = PYTHON | {"model": "home-made", "provider": "openrouter"}

    run(suite(case("a", "call('home-made')"), agent=agent, repeats=20, concurrency=1), max_cost=2)

    assert len(vendor.bills) == calls


def test_a_judge_may_name_its_provider(suite, vendor):
    vendor.script = lambda request: Reply('{"passed": true, "reason": "fine"}')
    judged = case("a", goal_state={"flags": {"mode": "judge", "rubric": "It is right."}})

    def caveats(**more):
        return run(suite(judged, uses_model=False, judge={"model": "gpt-5.4-mini", **more})).round.cost_caveats

    assert "A price is assumed" in caveats()[0]
    assert not caveats(provider="OpenAI")


def test_a_declared_model_that_the_meter_never_sees_counts_against_the_cap(suite, vendor):
    def runs(model):
        path = suite(case("a", "call('gpt-5.4-nano')"), agent=PYTHON | {"model": model}, repeats=8, concurrency=1)
        return len(run(path, max_cost="0.40").round.attempts)

    assert (runs("gpt-5.4-mini"), runs("gpt-5.4-nano")) == (3, 8)  # a cautious call is $0.147
