import math
import random
from decimal import Decimal
from statistics import fmean

import pytest

import outlay
from benchmarks.simulate_policy import trials

HISTORY = """case,run,cost,started_at,finished_at
a,1,0.10,2026-09-16T10:00:00Z,2026-09-16T10:00:10Z
a,2,0.20,2026-09-16T10:00:20Z,2026-09-16T10:00:30Z
b,1,0.30,2026-09-16T10:00:40Z,2026-09-16T10:01:00Z
"""


def test_cost_scales_the_mean_run_and_time_scales_the_wait_with_its_gaps(cli, write):
    report = cli.json("budget", write("runs.csv", HISTORY), "--repeats", 6)

    assert (report["runs"], report["cost"]["expected"], report["seconds"]["expected"]) == (12, "2.4", 240)
    # sqrt(12 * (1 + 12 / 3)) * 0.1 / 2.4, times t = 1.8856 at two degrees of freedom
    assert float(report["cost"]["high"]) / 2.4 == pytest.approx(1.8378, abs=0.001)
    assert report["notes"] == ["The history is partial: 1 of its 4 runs left no whole record."]


def test_the_next_round_may_have_other_cases_and_fewer_repeats(write):
    budget = outlay.budget(write("runs.csv", HISTORY), cases=write("c.yaml", "[{id: a}, {id: new}]"), repeats=1)

    assert (budget.runs, budget.cost.expected) == (2, Decimal("0.4"))
    assert "no run of 1 case" in budget.notes[-1]


def test_unknown_costs_are_not_zero(cli, write):
    some = outlay.budget(write("a.csv", "case,run,cost\na,1,0.5\nb,1,\n"))
    none = write("b.csv", "case,run,passed\na,1,true\n")

    assert some.cost == (Decimal(1), None, None)
    assert "the cost of 1 run is unknown" in some.notes[0]
    assert [cli.json("budget", none)[key] for key in ("cost", "seconds")] == [None, None]
    assert cli("budget", none).stdout.count("unknown") == 3


def test_the_days_between_two_configurations_are_not_waiting_time(write):
    text = "case,run,configuration,started_at,seconds\na,1,old,2026-09-16 10:00,60\na,1,new,{},30\n"

    assert outlay.budget(write("apart.csv", text.format("2026-09-19 10:00"))).seconds.expected == 90
    assert outlay.budget(write("together.csv", text.format("2026-09-16 10:00"))).seconds.expected == 60


def test_a_run_with_no_known_end_does_not_shorten_the_wait(write):
    runs = write("runs.csv", "case,run,started_at,seconds\na,1,2026-09-16 10:00,60\na,2,2026-09-16 10:01,\n")

    assert outlay.budget(runs).seconds.expected == 120


def test_runs_that_ended_in_an_error_make_the_history_partial(write):
    budget = outlay.budget(write("runs.csv", "case,run,cost,error\na,1,0.5,\nb,1,0,rate limit\n"))

    assert "partial: 1 run ended in an error" in budget.notes[0]


def test_a_planned_case_may_be_named_like_a_total(write):
    runs = write("runs.csv", "case,run,cost\nsum,1,0.5\n")

    assert outlay.budget(runs, cases=write("c.yaml", "id: sum"), repeats=2).cost.expected == 1


def test_a_budget_at_list_price_names_its_book(cli, write):
    runs = write("runs.csv", "case,run,model,input_tokens,output_tokens\na,1,gpt-5.4-mini,1000,10\n")

    assert cli.json("budget", runs)["price_books"] == [cli.json("prices")["price_book"]]
    assert "genai-prices" in cli("budget", runs).stdout


def test_the_range_covers_about_four_rounds_in_five(write):
    rng, covered = random.Random(7), 0
    for _ in range(200):
        rows = "".join(f"c{case},1,{rng.lognormvariate(0, 0.5):.4f}\n" for case in range(16))
        cost = outlay.budget(write("runs.csv", "case,run,cost\n" + rows), repeats=5).cost
        covered += cost.low <= sum(rng.lognormvariate(0, 0.5) for _ in range(80)) <= cost.high

    assert 0.73 <= covered / 200 <= 0.88


def history(write, passes, **more):
    """Five runs of a case for each item of `passes`, at a cent each."""
    rows = (f"c{n},{run},{run <= passed},0.01\n" for n, passed in enumerate(passes) for run in range(1, 6))
    return outlay.budget(write("runs.csv", "case,run,passed,cost\n" + "".join(rows)), **more)


def test_a_large_suite_at_99_percent_needs_a_policy_to_be_released(write):
    passes = [4] * 10 + [5] * 190

    strict, lenient = history(write, passes).release, history(write, passes, min_pass_rate=0.98).release

    assert strict.chance < 0.01
    assert 0.85 < lenient.chance < 0.99
    assert float(lenient.expected_cost) == pytest.approx(10 / lenient.chance, rel=1e-5)


def test_a_dead_case_rules_a_release_out_unless_it_is_a_known_failure(write):
    passes = [0] + [5] * 39

    assert history(write, passes, min_pass_rate=0.9).release.chance < 0.05
    assert history(write, passes, min_pass_rate=0.9, known_failures={"c0": "why"}).release.chance > 0.95


def test_a_clean_round_does_not_make_the_next_certain(cli, write):
    # With alike cases, n clean runs are followed by n more with the chance 1 / sqrt(2). Unlike ones raise it.
    assert history(write, [5] * 40).release.chance == pytest.approx(0.8, abs=0.09)
    assert "so a release is expected to cost $2." in cli("budget", "runs.csv").stdout
    assert "Chance of passing: >99%" in cli("budget", "runs.csv", "--min-pass-rate", "90%", "--min-passes", 1).stdout


def test_there_is_no_chance_without_verdicts(cli, write):
    assert cli.json("budget", write("runs.csv", HISTORY))["release"] is None
    assert outlay.budget(write("crashed.csv", "case,run,error\na,1,no key\n")).release is None


def test_the_chance_of_passing_comes_true():
    said, released = zip(*trials(150, sizes=(8, 20)), strict=True)

    assert fmean(said) == pytest.approx(fmean(released), abs=0.08)
    assert fmean((chance - happened) ** 2 for chance, happened in zip(said, released, strict=True)) < 0.15


def test_the_range_for_time_allows_for_a_whole_round_being_slower(write):
    seconds = outlay.budget(
        write("runs.csv", "case,run,seconds\n" + "".join(f"c{n},1,2\n" for n in range(500)))
    ).seconds

    assert seconds.high / seconds.expected == pytest.approx(math.exp(1.2816 * 0.13 * math.sqrt(2)), abs=0.001)
