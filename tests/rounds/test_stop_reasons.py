"""What each reason for a missing verdict does to `gate`, `budget`, `compare` and `summarize`."""

import json
from dataclasses import replace
from decimal import Decimal

import pytest

import outlay
from outlay import Attempt, Cost, Outcome, Round
from outlay.core.plan import Case, Plan
from outlay.core.round import UNKNOWN_SPEND, Spend
from outlay.core.stop_reasons import StopReason
from outlay.rounds.accounts import summary_of
from outlay.rounds.budget import project_budget
from outlay.rounds.compare.compare import compare_rounds
from outlay.rounds.gate import judge_round

PLAN = Plan(tuple(Case(f"c{number}") for number in range(16)), ("default",), 2)
CACHED = {"stop_reason": "cached", "spend": Spend(), "seconds": 0.01}
LOST = {"stop_reason": "verdict_lost", "spend": UNKNOWN_SPEND, "seconds": None}


def round_of(**unjudged):
    """Runs that pass, cost $1 and take 10 s. If any fields are given, the second repeats are unjudged, with those."""
    paid = Spend(cost=Cost(Decimal(1)))
    attempts = [
        Attempt("default", case.id, repeat, Outcome.PASSED, spend=paid, seconds=10)
        for case in PLAN.cases
        for repeat in (1, 2)
    ]
    if unjudged:
        attempts[1::2] = [replace(attempt, outcome=Outcome.UNJUDGED, **unjudged) for attempt in attempts[1::2]]
    return Round(PLAN, tuple(attempts), source="b" if unjudged else "a", journalled=True)


@pytest.mark.parametrize("reason", StopReason)
def test_only_the_agents_own_errors_make_it_worse(reason):
    report = compare_rounds(round_of(), round_of(stop_reason=reason.value))

    is_own_error = reason in ("crash", "timeout", "unreadable", "error", "retried")
    assert report.verdict == ("worse" if is_own_error else "unknown")


def test_missing_fixtures_do_not_make_an_agent_worse(write):
    agent = "import outlay\n\n@outlay.Fixtures('fixtures').lookup\ndef search(word):\n    return 'ok'\n\n"
    write("agent.py", agent + "def plain(word):\n    return 'ok'\n\ndef looking(word):\n    return search(word)\n")
    cases = [{"id": f"c{n}", "input": n, "goal_state": {"$": {"mode": "equals", "value": "ok"}}} for n in range(16)]
    configurations = {name: {"python": f"agent:{name}"} for name in ("plain", "looking")}
    suite = write("suite.yaml", json.dumps({"cases": cases, "repeats": 1, "configurations": configurations}))

    (pair,) = outlay.compare(outlay.run(suite).round.source).pairs

    assert [(cause.cause, cause.a, cause.b) for cause in pair.causes] == [("fixture_miss", 0, 16)]
    assert pair.verdict == "unknown"


@pytest.mark.parametrize("unjudged", [CACHED, LOST])
def test_cached_and_lost_runs_neither_release_nor_enter_a_mean(unjudged):
    round = round_of(**unjudged)

    report, budget = judge_round(round), project_budget([round], PLAN)
    (pair,) = compare_rounds(round_of(), round).pairs

    assert report.verdict == "incomplete"
    assert [(cause.cause, cause.runs) for cause in report.configurations[0].causes] == [(unjudged["stop_reason"], 16)]
    assert (budget.cost.expected, budget.seconds.expected, budget.history_runs) == (32, 320, 16)
    assert (pair.verdict, pair.changes[-1].measure, pair.changes[-1].b) == ("unknown", "seconds_per_run", 10)
    assert pair.b.cost_per_run == (1 if unjudged is CACHED else None)


def test_budget_and_summarize_say_that_a_cache_answered():
    round = round_of(**CACHED)

    assert "A cache answered 16 runs of the history, which the means leave out." in project_budget([round], PLAN).notes
    assert any(warning.startswith("a cache answered 16 of those") for warning in summary_of(round).warnings)


def test_a_lost_verdict_leaves_its_repeats_cost_unknown():
    summary = summary_of(round_of(**LOST))

    assert [(each.unique_accepted_tasks, each.total_cost) for each in summary.configurations] == [(16, 16), (0, None)]
    assert any("16 runs stopped early" in warning for warning in summary.warnings)


def test_runs_that_were_cut_off_are_not_read_as_rejected():
    summary = summary_of(round_of(stop_reason="interrupted"))

    assert [each.cut_off_tasks for each in (*summary.configurations, *summary.overall)] == [0, 16, 16]
    assert "≥50%" in outlay.format_report(summary)
    assert summary_of(round_of(stop_reason="crash")).overall[0].cut_off_tasks == 0
