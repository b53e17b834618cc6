"""`compare` tells a change from noise, and says what it cannot tell."""

import json
import math
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.simulate_compare import World, rates
from benchmarks.simulate_regression import failure_rate
from outlay import Attempt, Cost, Outcome, OutlayError, Round, compare, format_report
from outlay.core.plan import Case, Expectation, Plan
from outlay.core.round import Spend
from outlay.rounds.compare.compare import compare_rounds


def rows(passes, repeats=5, **more):
    """A case for each item of `passes`, with that many runs passed."""
    return [
        {"case": f"c{case}", "run": run, "passed": run <= passed, **more}
        for case, passed in enumerate(passes)
        for run in range(1, repeats + 1)
    ]


@pytest.fixture
def runs(write):
    return lambda name, records: write(f"{name}.jsonl", "".join(json.dumps(each) + "\n" for each in records))


@pytest.fixture
def versus(runs):
    def versus(a, b, **options):
        (pair,) = compare(runs("a", a), runs("b", b), **options).pairs
        return pair

    return versus


def measure(pair, name):
    return next(change for change in pair.changes if change.measure == name)


def test_the_interval_is_the_paired_t_interval_over_cases(versus):
    change = measure(versus(rows([1] * 4 + [0] * 12, 1), rows([0] * 2 + [1] * 12 + [0] * 2, 1)), "pass_rate")

    # Ten cases gained, two lost and four stayed: a variance of 8/15, and t is 2.1314 at 15 degrees of freedom.
    margin = 2.1314 * math.sqrt(8 / 15 / 16)
    assert (change.a, change.b, change.change, change.verdict) == (0.25, 0.75, 0.5, "better")
    assert (change.low, change.high) == pytest.approx((0.5 - margin, 0.5 + margin), abs=1e-4)


def test_repeats_of_one_case_are_not_independent_evidence(versus):
    pair = versus(rows([50] * 16, 50), rows([0] + [50] * 15, 50))

    assert pair.verdict == "within noise"
    assert [(flip.case, flip.direction) for flip in pair.flips] == [("c0", "regressed")]


def test_rounds_that_agree_on_every_case_still_have_an_interval(versus):
    same = rows([5] * 16, cost=0.01, seconds=2)

    for change in versus(same, same).changes:
        assert change.low < 0 == change.change < change.high
        assert (change.verdict, change.cases_needed) == ("within noise", None)


def test_the_cases_needed_are_enough_to_tell_the_same_change(versus):
    before, after = [5, 4, 3, 2] * 4, [3, 5, 1, 3] * 4
    needed = measure(versus(rows(before), rows(after)), "pass_rate").cases_needed

    times = math.ceil(needed / 16)
    assert measure(versus(rows(before * times), rows(after * times)), "pass_rate").verdict == "worse"
    assert measure(versus(rows(before * (times // 4)), rows(after * (times // 4))), "pass_rate").cases_needed


@pytest.mark.parametrize(
    ("after", "verdict", "status"),
    [
        (rows([4] * 16, cost=0.01, seconds=1), "within noise", 0),
        (rows([4] * 16, cost=0.01, seconds=9), "within noise", 0),
        (rows([1] * 16, cost=0.01), "worse", 1),
        (rows([4] * 16, cost=0.02), "worse", 1),
        (rows([4] * 16, cost=0.005), "better", 0),
        (rows([5] * 16, cost=0.05), "mixed", 1),
        (rows([4], cost=0.01), "unknown", 3),
    ],
)
def test_the_flag_fails_on_quality_or_cost_but_not_on_time(cli, runs, after, verdict, status):
    paths = runs("a", rows([4] * 16, cost=0.01, seconds=1)), runs("b", after)

    assert cli.json("compare", *paths, "--fail-on-regression", status=status)["verdict"] == verdict


def test_without_the_flag_a_regression_is_only_reported(cli, runs):
    text = cli("compare", runs("a", rows([5] * 16)), runs("b", rows([2] * 16))).stdout

    assert text.startswith("WORSE: b.jsonl is worse in pass rate, pass^5")
    assert "; 16 cases fell" in text


def test_cost_is_exact_and_covers_only_fully_priced_cases(versus):
    after = rows([4] * 16, cost=0.3)
    del after[0]["cost"]

    pair = versus(rows([4] * 16, cost=0.1), after)

    change = measure(pair, "cost_per_passed_run")
    assert (change.a, change.b, change.cases) == (Decimal("0.125"), Decimal("0.375"), 15)
    assert pair.b.cost_per_passed_run is None
    assert any("only the 15 of 16 cases" in note for note in pair.notes)


def test_a_reported_cost_is_not_set_against_a_list_price(versus):
    listed = rows([5] * 16, model="gpt-4o-mini", input_tokens=1000, output_tokens=100)

    change = measure(versus(listed, rows([5] * 16, cost=9)), "cost_per_passed_run")

    assert (change.verdict, change.reason) == ("unknown", "A's cost is list, B's is reported")


def test_paying_for_what_was_free_is_worse(versus):
    assert versus(rows([5] * 16, cost=0), rows([5] * 16, cost=1)).verdict == "worse"


def test_crashes_count_as_not_passed(versus):
    crashing = [row | {"error": "boom"} if row["run"] > 2 else row for row in rows([5] * 16)]

    pair = versus(rows([5] * 16), crashing)

    assert pair.verdict == "worse"
    assert [(cause.cause, cause.a, cause.b) for cause in pair.causes] == [("error", 0, 48)]


def test_a_baseline_that_lost_its_runs_does_not_make_the_candidate_better(versus):
    pair = versus(rows([2] * 16, 2), rows([5] * 16), repeats=5)

    assert (pair.verdict, pair.changes[0].reason) == ("unknown", "A lacks a verdict for 48 runs")


def ungraded(records, beyond=0):
    return [row | {"passed": None} if row["run"] > beyond else row for row in records]


@pytest.mark.parametrize(
    ("a", "b", "reason"),
    [
        (ungraded(rows([5] * 16)), rows([5] * 16), "A lacks a verdict for 80 runs"),
        (ungraded(rows([5] * 16), 1), rows([4] * 16), "A lacks a verdict for 64 runs"),
        (rows([5] * 16, cost=1), ungraded(rows([5] * 16, cost=1), 1), "B lacks a verdict for 64 runs"),
        (rows([5] * 16, cost=1), rows([5] * 6, cost=0.1), "B has no run of 10 cases of A"),
        (rows([5] * 16, error="no key"), rows([5] * 16, error="no key"), "no run has a verdict"),
    ],
    ids=["not better", "not within noise", "not worse", "cut short and cheaper", "both crashed"],
)
def test_a_verdict_that_hangs_on_what_the_rounds_lack_is_unknown(cli, runs, a, b, reason):
    done = cli("compare", runs("a", a), runs("b", b), "--fail-on-regression", status=3)

    assert done.stdout.startswith(f"UNKNOWN: {reason}")


@pytest.mark.parametrize(
    ("a", "b", "verdict"),
    [
        (rows([5] * 16)[:-1], rows([5] * 16), "within noise"),
        (rows([5] * 16), rows([5] * 15), "within noise"),
        (rows([5] * 16), rows([1] * 16)[:-1], "worse"),
        (rows([1] * 16)[:-1], rows([5] * 16), "better"),
    ],
)
def test_a_gap_too_small_to_matter_leaves_the_verdict(versus, a, b, verdict):
    assert versus(a, b).verdict == verdict


def with_c3_ungraded(records):
    return [each for each in records if each["case"] != "c3"] + ungraded(records[15:20])


@pytest.mark.parametrize(("cost", "start"), [(1, "UNKNOWN: 1 case"), (0.1, "BETTER")])
def test_a_case_that_lost_its_verdicts_may_have_fallen(cli, runs, cost, start):
    a, b = runs("a", rows([5] * 20, cost=1)), runs("b", with_c3_ungraded(rows([5] * 20, cost=cost)))
    said = " ".join(cli("compare", a, b, "--fail-on-regression", status=3).stdout.split())

    assert said.startswith(start)
    assert "1 case may have fallen, in runs with no verdict: c3" in said
    assert cli.json("compare", a, b)["pairs"][0]["regression"]["undecided"] == ["c3"]


def test_runs_with_no_verdict_that_could_show_no_fall_leave_the_answer(versus):
    whole, lacking = rows([5] * 20), with_c3_ungraded(rows([5] * 20))

    assert versus(lacking, lacking).regression.undecided == versus(whole, whole[:-1]).regression.undecided == ()


@pytest.mark.parametrize(("cost", "shown"), [(0.02, "-98%"), (0.004, "-99.6%"), (0.0002, "-99.98%")])
def test_a_far_lower_cost_does_not_read_as_free(cli, runs, cost, shown):
    said = cli("compare", runs("a", rows([5] * 20, cost=1)), runs("b", rows([5] * 20, cost=cost))).stdout

    assert shown in said
    assert "-100" not in said


def test_a_round_that_stopped_early_does_not_look_cheap_on_the_frontier():
    plan = Plan(tuple(map(Case, "abcd")), ("whole", "stopped"), 1)
    made = [("whole", case, 1) for case in "abcd"] + [("stopped", "a", 2)]
    attempts = (
        Attempt(name, case, 1, Outcome.PASSED, spend=Spend(cost=Cost(Decimal(usd)))) for name, case, usd in made
    )
    round = Round(plan, tuple(attempts), journalled=True)

    sides = compare_rounds(round, round).sides

    assert [(side.cost_per_run, side.on_frontier) for side in sides] == [(1, True), (2, False)]


def test_precision_and_recall_move_apart(write, versus):
    goal = {"flags": {"mode": "exact_set", "values": ["x", "y"]}}
    cases = write("cases.json", json.dumps([{"id": f"c{n}", "goal_state": goal} for n in range(16)]))

    def answering(*flags):
        return [{"case": f"c{n}", "run": 1, "output": {"flags": flags}} for n in range(16)]

    pair = versus(answering("x"), answering("x", "y", "z", "w"), cases=cases)

    precision, recall = measure(pair, "precision"), measure(pair, "recall")
    assert (precision.a, precision.b, precision.verdict) == (1, 0.5, "worse")
    assert (recall.a, recall.b, recall.verdict) == (0.5, 1, "better")
    assert {cause.cause for cause in pair.causes} == {"flags: only missing items", "flags: only unexpected items"}


def test_pass_hat_k_is_taken_at_the_fewer_repeats(versus):
    change = measure(versus(rows([3] * 16, 3), rows([4] * 16, 5)), "pass_hat_k")

    assert (change.label, change.a, change.b) == ("pass^3", 1, pytest.approx(0.4))


@pytest.mark.parametrize(("later", "said"), [("16T11", False), ("17T09", True)])
def test_rounds_far_apart_in_time_say_so(versus, later, said):
    pair = versus(rows([5] * 3, started_at="2026-09-16T10:00:00Z"), rows([5] * 3, started_at=f"2026-09-{later}:00:00Z"))

    assert any("ran 23 hours apart" in note for note in pair.notes) == said


def test_cases_that_one_round_lacks_are_named(runs):
    report = compare(runs("a", rows([5] * 4)), runs("b", rows([5] * 3)))

    assert report.cases == 3
    assert "Left out, as only A has them: 1 case (c3)." in report.notes
    with pytest.raises(OutlayError, match="no case in common"):
        compare(runs("a", rows([5])), runs("b", rows([5], case="other")))


def test_only_what_can_change_a_verdict_makes_goal_states_differ():
    def round_of(*expected):
        return Round(Plan((Case("a", goal_state=expected),), ("x",), 1), ())

    first = round_of(Expectation("flags", "exact_set", ("x", "y")))
    reworded = round_of(Expectation("flags", "exact_set", ("y", "x"), "a note"), Expectation("tone", "ignore"))

    assert compare_rounds(first, reworded).cases == 1
    with pytest.raises(OutlayError, match="the goal state of 1 case differs"):
        compare_rounds(first, round_of(Expectation("flags", "exact_set", ("x",))))


@pytest.fixture
def many(runs):
    return runs(
        "many",
        rows([5] * 8 + [0] * 8, configuration="middling", cost=0.2)
        + rows([5] * 16, configuration="best", cost=1)
        + rows([5] * 4 + [0] * 12, configuration="wasteful", cost=0.3)
        + rows([1] * 16, configuration="cheap", cost=0.01)
        + rows([5] * 16, configuration="unpriced"),
    )


def test_the_frontier_holds_what_nothing_beats_on_both_counts(cli, many):
    report = cli.json("compare", many)

    assert report["frontier"] == ["cheap", "middling", "best"]
    assert {side["name"]: side["on_frontier"] for side in report["sides"]}.items() >= {
        ("wasteful", False),
        ("unpriced", None),
    }
    assert "★ cheap" in cli("compare", many, "--format", "markdown").stdout


@pytest.mark.parametrize("format", ["text", "markdown", "html"])
def test_a_baseline_with_one_run_suggests_another(runs, many, format):
    thin = runs("thin", [*rows([1], 1, configuration="stray"), *map(json.loads, many.read_text().splitlines())])

    text = " ".join(format_report(compare(thin), format).replace("\\", "").split())

    assert all(words in text for words in ("only 1 of 80 runs", "--baseline middling", "Cost per run"))


def test_configurations_are_paired_by_name_or_as_asked(many, runs):
    def names(*paths, **options):
        return [(pair.a.configuration, pair.b.configuration) for pair in compare(*paths, **options).pairs]

    later, single = (
        runs("later", rows([5], configuration="best") + rows([5], configuration="new")),
        runs("one", rows([5])),
    )

    assert names(many, baseline="best", candidate="cheap") == [("best", "cheap")]
    assert names(many, candidate="middling") == [("best", "middling")]
    assert names(many, later) == [("best", "best")]
    assert names(single, later) == [("default", "best"), ("default", "new")]
    with pytest.raises(OutlayError, match="--baseline"):
        names(many, single)
    with pytest.raises(OutlayError, match="did you mean best"):
        names(many, baseline="bset")
    with pytest.raises(OutlayError, match="name a second round"):
        names(single)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=20))
def test_swapping_the_rounds_swaps_every_verdict(versus, passes):
    a, b = (
        rows(side, 3, cost=cost, seconds=cost) for side, cost in zip(zip(*passes, strict=True), (1, 2), strict=True)
    )
    opposite = {"better": "worse", "worse": "better"}

    forward, backward = versus(a, b), versus(b, a)

    assert [opposite.get(each.verdict, each.verdict) for each in forward.changes] == [
        each.verdict for each in backward.changes
    ]
    json.dumps(forward.to_json(), allow_nan=False)


@pytest.mark.parametrize("world", [World(), World(repeats=1), World(pass_rate=0.98)])
def test_an_agent_is_seldom_called_different_from_itself(world):
    different, fails_ci = rates(world, trials=300)

    assert max(fails_ci, different) <= 0.05


def test_cases_whose_repeats_all_go_one_way_are_no_evidence_about_other_cases():
    assert rates(World(stuck=True, alike=20), trials=300)[0] <= 0.05


def test_a_real_drop_is_mostly_caught_at_sixteen_cases():
    assert rates(World(drop=0.3), trials=100)[1] >= 0.8


@pytest.mark.parametrize(("cases", "repeats", "status"), [(2, 1, 3), (1, 3, 3), (1, 4, 1), (2, 5, 1), (5, 5, 1)])
def test_a_fall_from_all_to_none_never_passes_ci(runs, cases, repeats, status):
    before, after = rows([repeats] * cases, repeats), rows([0] * cases, repeats)

    assert compare(runs("a", before), runs("b", after)).exit_status == status


@pytest.mark.parametrize("cases", [20, 200])
def test_a_case_that_dies_fails_ci_and_is_named_without_the_flakes(cli, runs, cases):
    paths = runs("a", rows([5, 5, 4] + [5] * (cases - 3))), runs("b", rows([0, 4] + [5] * (cases - 2)))

    report = cli.json("compare", *paths, "--fail-on-regression", status=1)

    (pair,) = report["pairs"]
    assert (report["verdict"], report["regressed"]) == ("within noise", True)
    assert [(each["case"], each["p"]) for each in pair["regression"]["fell"]] == [("c0", pytest.approx(1 / 252))]
    assert cli("compare", *paths).stdout.startswith("REGRESSED: 1 case fell in b.jsonl: c0\n")


def test_a_small_fall_in_many_cases_names_them_all(versus):
    assert len(versus(rows([5] * 200), rows([4] * 6 + [5] * 194)).regression.fell) == 6
    assert versus(rows([5] * 200), rows([4] * 5 + [5] * 195)).regression.fell == ()


def test_a_crash_is_a_fall_and_a_run_with_no_verdict_is_not(versus):
    before, rest = rows([5] * 20), rows([5] * 20)[5:]

    assert versus(before, rows([5], error="boom") + rest).regression.fell
    assert not versus(before, ungraded(rows([5])) + rest).regression.fell


def test_a_known_failure_is_no_regression(write, versus):
    cases = [{"id": "c0", "known_failure": "needs the tool"}, *({"id": f"c{n}"} for n in range(1, 20))]

    pair = versus(rows([5] * 20), rows([0] + [5] * 19), cases=write("cases.json", json.dumps(cases)))

    assert not pair.regression.fell
    assert "Not tested for a fall, as 1 known failure: c0." in pair.notes


def test_too_few_repeats_to_tell_one_dead_case_are_said_to_be(versus):
    assert any("takes 4 runs a side" in note for note in versus(rows([3] * 20, 3), rows([3] * 20, 3)).notes)


@pytest.mark.parametrize(("suite", "change"), [("All at 99%", "1 case dies"), ("30% flaky", "2 die")])
def test_dead_cases_are_caught_and_false_alarms_are_few(suite, change):
    assert failure_rate(suite, 20, change, 100) >= 0.95
    assert failure_rate(suite, 20, "No change", 200) <= 0.05


def round_of(passes, goals=None, spend=None, **plan):
    """Five runs of a case for each item of `passes`."""
    goals, outcomes = goals or {}, (Outcome.FAILED, Outcome.PASSED)
    cases = [Case(f"c{n}", goal_state=(Expectation("$", "equals", goals.get(n, 0)),)) for n in range(len(passes))]
    attempts = (
        Attempt("x", case.id, run, outcomes[run <= passed], spend=spend or Spend())
        for case, passed in zip(cases, passes, strict=True)
        for run in range(1, 6)
    )
    return Round(Plan(tuple(cases), ("x",), 5, **plan), tuple(attempts))


def test_a_case_whose_goal_state_changed_is_left_out_and_the_rest_are_compared():
    before = round_of([5] * 20)

    calm = compare_rounds(before, round_of([0] + [5] * 19, {0: "new"}))
    fallen = compare_rounds(before, round_of([0, 0] + [5] * 18, {0: "new"}))

    assert (calm.cases, calm.changed_cases, calm.exit_status) == (19, ("c0",), 0)
    assert "Left out, as their goal states changed: 1 case (c0)." in calm.notes
    assert [each.case for each in fallen.pairs[0].regression.fell] == ["c1"]


def test_a_case_that_one_configuration_was_not_planned_to_run_is_left_out():
    report = compare_rounds(round_of([5] * 20), round_of([0] + [5] * 19, left_out=frozenset({("x", "c0")})))

    assert (report.cases, report.exit_status) == (19, 0)


def test_bills_are_compared_beside_list_prices_and_never_with_them():
    def billed(usd):
        return round_of([5] * 16, spend=Spend(cost=Cost(Decimal(1)), billed=usd and Cost(Decimal(usd), basis="billed")))

    (pair,) = compare_rounds(billed(2), billed(6)).pairs
    (lopsided,) = compare_rounds(billed(None), billed(6)).pairs

    assert measure(pair, "cost_per_passed_run").verdict == "within noise"
    assert (measure(pair, "billed_per_passed_run").b, pair.verdict) == (6, "worse")
    assert (lopsided.verdict, lopsided.a.billed, lopsided.b.billed.total) == ("within noise", None, 480)


def test_a_whole_round_that_is_a_little_slower_is_within_noise_however_many_its_cases(versus):
    def timed(seconds):
        return measure(versus(rows([1] * 500, 1, seconds=10), rows([1] * 500, 1, seconds=seconds)), "seconds_per_run")

    assert (timed(12.5).verdict, timed(12.5).cases_needed, timed(20).verdict) == ("within noise", None, "worse")


@pytest.mark.parametrize("format", ["text", "html"])
def test_a_dead_case_in_too_few_repeats_is_named_with_the_command_that_tells(runs, format):
    report = compare(runs("a", rows([3] * 20, 3)), runs("b", rows([3, 0, 2] + [3] * 17, 3)))

    said = " ".join(format_report(report, format).split())

    assert (report.exit_status, report.pairs[0].regression.unconfirmed) == (0, ("c1",))
    assert "1 case went from always passing to always failing, which may be chance: c1." in said
    assert "outlay run --case c1 --repeats 4" in said
    assert compare(runs("a", rows([4], 4)), runs("b", rows([0], 4))).exit_status == 1
