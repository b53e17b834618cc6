import json
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

import outlay
from outlay import OutlayError, Verdict

CASES = """
- id: a
  goal_state:
    flags: {mode: exact_set, values: [x, y]}
    goal: {mode: must_include, keywords: []}
    style: {mode: ignore}
- id: b
"""
RIGHT = {"flags": ["x", "y"], "goal": "g"}


@pytest.fixture
def files(write):
    def files(*rows):
        return write("runs.jsonl", "".join(json.dumps(row) + "\n" for row in rows)), write("cases.yaml", CASES)

    return files


def run(case, number, **rest):
    return {"case": case, "run": number, **rest}


def clean(**rest):
    return [run(case, number, passed=True, **rest) for case in "ab" for number in (1, 2)]


@pytest.mark.parametrize(
    ("last", "status", "verdict"),
    [
        ([run("b", 2, passed=True)], 0, "released"),
        ([run("b", 2, passed=False)], 1, "failed"),
        ([run("b", 2, passed=None)], 3, "incomplete"),
        ([run("b", 2, passed=True, error="timed out")], 3, "incomplete"),
        ([], 3, "incomplete"),
    ],
)
def test_every_run_of_every_case_must_pass(cli, files, last, status, verdict):
    runs, cases = files(*clean()[:3], *last)

    assert cli.json("gate", runs, "--cases", cases, "--repeats", 2, status=status)["verdict"] == verdict


def test_a_case_can_be_both_failed_and_incomplete_and_one_with_no_rows_stays_planned(files):
    runs, cases = files(run("a", 1, passed=False), run("a", 2, passed=True))

    report = outlay.gate(runs, cases=cases, repeats=3).to_json()

    assert report["cases"] == {"planned": 2, "passed": 0, "failed": 1, "incomplete": 2}
    assert report["runs"] == {"planned": 6, "passed": 1, "failed": 1, "unjudged": 4}
    assert report["pass_hat_k"] == pytest.approx({"1": 1 / 6, "2": 0, "3": 0})


@pytest.mark.parametrize("flags", [[], ["--repeats", 2], ["--cases", "cases.yaml"]])
def test_an_inferred_plan_is_never_released(cli, files, flags):
    runs, _ = files(*clean())

    assert "inferred from the rows" in cli("gate", runs, *flags, status=3).stdout


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (run("a", 1, passed=True), "runs.jsonl:5: run 1 of 'a' is also on line 1"),
        (run("a", 3, passed=True), "runs.jsonl:5: run 3 of 'a' is beyond the 2 planned"),
        (run("z", 1, output={}), "run 1 of 'z' is not of a planned case"),
        (run("a", 0, passed=True), "run is 0"),
        (run("a", 1), "no verdict and nothing to grade it by"),
        (run("b", 1, output=RIGHT), "no verdict and nothing to grade it by"),
        (run("a", 1, passed=True, output={}), "passed is true, but the output failed"),
        (run("a", 1, passed=False, output=RIGHT), "passed is false, but the output passed"),
        (run("a", 1, passed="maybe"), "passed is 'maybe'"),
        (run("a", 1, passed=True, cost=-1), "cost is '-1'"),
        (run("a", 1, passed=True, cost=float("nan")), "cost is 'nan'"),
        (run("a", 1, passed=True, input_tokens=1.5), "input_tokens is '1.5'"),
        (run("a", 1, passed=True, started_at="01/02/2026 10:00"), "write the year first"),
        ([], "not a JSON object"),
    ],
)
def test_nobody_may_pick_the_good_runs(files, row, message):
    runs, cases = files(*clean(), row)

    with pytest.raises(OutlayError, match=message):
        outlay.gate(runs, cases=cases, repeats=2)


def test_nothing_is_released_vacuously(cli, files, write):
    runs, cases = files(*clean())

    assert "0 repeats" in cli.refusal("gate", runs, "--cases", cases, "--repeats", 0)
    assert "no cases" in cli.refusal("gate", runs, "--cases", write("none.yaml", "[]"), "--repeats", 2)
    assert "no runs" in cli.refusal("gate", write("empty.csv", "case,run,passed\n"), "--repeats", 2)


def test_the_report_says_why_and_what_it_does_not_cover(cli, files):
    wrong = {"flags": ["x", "z", "w"], "goal": "g"}
    runs, cases = files(run("a", 1, output=RIGHT), run("a", 2, output=wrong), *clean()[2:])
    arguments = "gate", runs, "--cases", cases, "--repeats", 2, "--recall-floor", "80%"

    report, text = cli.json(*arguments, status=1), cli(*arguments, status=1).stdout

    assert (report["fields"]["flags"]["precision"], report["fields"]["flags"]["recall"]) == (3 / 5, 3 / 4)
    assert report["by_case"][0]["runs"][1]["fields"]["flags"]["missing"] == ["y"]
    for line in ("✓ ✗", "flags lacks y", "flags adds w, z", "below the floor of 80%", "goal is only checked", "78%"):
        assert line in text


def test_cost_counts_failures_and_elapsed_time_is_not_summed_time(files):
    times = {"started_at": "2026-09-16T10:00:00Z", "finished_at": "2026-09-16T18:00:10+08:00"}
    rows = clean(model="gpt-5.4-mini", input_tokens=1000, output_tokens=100, **times)
    rows[0]["passed"] = False
    runs, cases = files(*rows)

    (whole,) = outlay.gate(runs, cases=cases, repeats=2).configurations
    (partial,) = outlay.gate(runs, cases=cases, repeats=3).configurations

    assert (whole.cost.total, whole.cost_per_passed_run) == (Decimal("0.0048"), Decimal("0.0016"))
    assert (whole.elapsed_seconds, whole.run_seconds) == (10, 40)
    assert (partial.cost.known, partial.cost.unknown, partial.cost_per_passed_run) == (Decimal("0.0048"), 2, None)


def test_a_time_that_lacks_runs_says_so(cli, write):
    runs = write("runs.csv", "case,run,passed,started_at,seconds\na,1,true,2026-09-16 10:00,4\na,2,true,,5\na,3,true,,")

    report, text = cli.json("gate", runs, status=3), cli("gate", runs, status=3).stdout

    assert [report[key] for key in ("elapsed_seconds", "undated", "run_seconds", "untimed")] == [4, 2, 9, 1]
    assert "≥4.0 s (2 attempts unknown)" in text
    assert "≥9.0 s (1 attempt unknown)" in text


def test_an_unpriced_model_is_named(write):
    rows = ["case,run,passed,model,input_tokens,output_tokens", "a,1,true,banana,9,9", "a,2,true,gpt-5.4,9,9"]
    runs = write("runs.csv", "\n".join([*rows, "a,3,true,gpt-5.4-mini,,"]))

    (warning,) = outlay.gate(runs).configurations[0].warnings

    assert "used banana;" in warning
    assert warning in outlay.budget(runs).notes


def test_recorded_costs_are_exact_and_never_added_to_list_prices(write):
    row = '{{"case": "a", "run": {}, "passed": true, "model": "gpt-5.4", "input_tokens": 9, "output_tokens": 9{}}}\n'
    runs = write("runs.jsonl", row.format(1, ', "cost": 0.10000000000000000001') + row.format(2, ""))

    cost = outlay.gate(runs).configurations[0].cost

    assert (cost.known, cost.unknown, cost.basis) == (Decimal("0.10000000000000000001"), 1, "reported")


def test_a_spreadsheets_file_gives_the_same_result(write):
    plain = "case,run,passed,cost,input_tokens,started_at,seconds\na,1,true,0.25,1200,2026-09-06T09:05:00Z,1.5\n"
    saved = "\ufeffRuns\r\n\r\nRun;Case;PASSED;Cost;Input Tokens;Started At;Seconds\r\n"
    saved += "1.0; a ;TRUE;0,25;1.200;2026/9/6 9:05;1,5\r\n;;;;;;\r\n"

    assert outlay.gate(write("a.csv", plain)).configurations == outlay.gate(write("b.csv", saved)).configurations


def test_configurations_are_judged_apart(cli, files):
    runs, cases = files(*clean(configuration="good"), *clean(configuration="short")[:3])
    arguments = "gate", runs, "--cases", cases, "--repeats", 2

    report = cli.json(*arguments, status=3)

    assert [each["verdict"] for each in report["configurations"]] == ["released", "incomplete"]
    assert cli.json(*arguments, "--configuration", "good")["runs"]["passed"] == 4
    assert "did you mean good" in cli.refusal(*arguments, "--configuration", "goof")


@given(st.lists(st.sampled_from([True, True, True, False, None, "absent"]), min_size=4, max_size=4), st.randoms())
def test_the_verdict_follows_the_rule_in_any_order_of_rows(files, verdicts, random):
    rows = [row | {"passed": each} for row, each in zip(clean(), verdicts, strict=True) if each != "absent"]
    random.shuffle(rows)
    runs, cases = files(*rows)

    verdict = outlay.gate(runs, cases=cases, repeats=2).verdict

    assert (verdict is Verdict.RELEASED) == (verdicts == [True] * 4)
    assert (verdict is Verdict.FAILED) == (False in verdicts)


VALUES = st.none() | st.booleans() | st.integers() | st.floats() | st.text("01.,-e:T/ Z$", max_size=12) | st.just([{}])
COLUMNS = [
    "run",
    "passed",
    "output",
    "error",
    "model",
    "input_tokens",
    "output_tokens",
    "cost",
    "started_at",
    "seconds",
]


@given(st.dictionaries(st.sampled_from(COLUMNS), VALUES, max_size=3))
def test_any_row_is_judged_or_refused_with_its_line(files, changes):
    runs, cases = files(run("a", 1, passed=True) | changes)
    try:
        json.dumps(outlay.gate(runs, cases=cases, repeats=1).to_json(), allow_nan=False)
    except OutlayError as error:
        assert error.problems[0].line == 1


@pytest.mark.parametrize(
    ("column", "meant"),
    [
        ("errors", "error"),
        ("Error Message", "error"),
        ("cache_creation_input_tokens", "cache_write_tokens"),
        ("cache_read_input_tokens", "cache_read_tokens"),
        ("cached_tokens", "cache_read_tokens"),
    ],
)
def test_a_misnamed_column_that_would_change_the_result_is_refused(files, write, column, meant):
    for path in (files(*clean(**{column: 5}))[0], write("runs.csv", f"case,run,passed,{column}\na,1,true,5\n")):
        with pytest.raises(OutlayError, match=f"name it {meant}"):
            outlay.gate(path)


def test_any_other_column_is_named_as_unread(files):
    notes = outlay.gate(files(*clean(total_tokens=9, cost_usd=1))[0]).round.notes

    assert notes == ("Columns that were not read: cost_usd, total_tokens.",)


@pytest.mark.parametrize(("value", "cell"), [("42", "42"), ("true", "TRUE"), ("'42'", "42"), ("1.5", "1.50")])
def test_a_cell_is_compared_as_the_kind_of_value_that_is_expected(write, value, cell):
    cases = write("cases.yaml", f"id: a\ngoal_state:\n  $: {{mode: equals, value: {value}}}")
    report = outlay.gate(write("runs.csv", f"case,run,output\na,1,{cell}\na,2,0\n"), cases=cases, repeats=2)

    assert [attempt.outcome for attempt in report.round.attempts] == ["passed", "failed"]


def test_a_recall_floor_is_a_share(files):
    with pytest.raises(OutlayError, match="from 0 to 1"):
        outlay.gate(files(*clean())[0], recall_floor=70)


def test_a_suite_stands_for_its_latest_round(cli, write):
    assert "there is no such suite" in cli.refusal("gate")
    write("agent.py", "def echo(given): return given")
    agents = {name: {"python": "agent:echo", "uses_model": False} for name in "ab"}

    def suite(case):
        cases = [{"id": case, "input": 1, "goal_state": {"$": {"mode": "equals", "value": 1}}}]
        return write("suite.yaml", json.dumps({"cases": cases, "repeats": 1, "configurations": agents}))

    assert "no round yet" in cli.refusal("gate", suite("old"))
    outlay.run(suite("old"), out="first"), outlay.run(suite("new"), out="second")
    outlay.rescore("second")

    for command in ("compare", "trace"):
        assert cli(command).stderr == "The suite's latest round is second\n"
    assert [case.id for case in outlay.load_round(".").plan.cases] == ["new"]
    # The agent may have changed since, so a verdict is given only on a round that is named.
    assert "`outlay gate second`" in cli.refusal("gate")
    with pytest.raises(OutlayError, match="may have changed"):
        outlay.gate(".")
    assert outlay.gate("second").exit_status == 0
