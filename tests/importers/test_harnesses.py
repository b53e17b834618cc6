"""Each harness's results give the counts that its rows hold, whatever its own summary says."""

import json
import pickle
import shutil
from decimal import Decimal
from pathlib import Path

import pytest

from outlay import Cost, Tokens, compare, format_report, gate, load_round

SAMPLES = Path(__file__).parent / "samples"
USUAL = {"c00": (3, 0, 0), "c01": (2, 1, 0), "c02": (2, 0, 1), "c03": (2, 0, 1), "c04": (1, 1, 1)}
KILLED = {"c00": (2, 0, 1), "c01": (1, 1, 1), "c02": (1, 0, 2), "c03": (1, 0, 2), "c04": (1, 1, 1)}


def judged(path, **options):
    (only,) = gate(path, **options).configurations
    return only


def counts(judgement):
    return {row.case.id: (row.passed, row.failed, row.unjudged) for row in judgement.by_case}


def causes(judgement):
    return {cause.cause: cause.runs for cause in judgement.causes}


@pytest.fixture
def edited(write):
    """A copy of a sample, after `change` has had its way with it."""

    def edited(sample, change, name="edited.json"):
        document = json.loads((SAMPLES / sample).read_bytes())
        change(document)
        return write(name, json.dumps(document))

    return edited


@pytest.mark.parametrize(
    ("sample", "cases", "tokens", "known", "unknown"),
    [
        ("inspect/log.eval", USUAL, 16_500, "0.018", 0),
        ("inspect/log.json", USUAL, 16_500, "0.018", 0),
        ("inspect/killed.eval", KILLED, 11_000, "0.012", 5),
        ("promptfoo/output.json", USUAL, 13_200, "0.0144", 3),
        ("promptfoo/hang-cascade.json", USUAL | {"c03": (1, 0, 2), "c04": (0, 0, 3)}, 9_900, "0.0108", 6),
        ("pydantic-evals/report.json", USUAL, 13_200, "0.00252", 3),
    ],
)
def test_errors_and_timeouts_are_unjudged_and_their_spend_unknown(sample, cases, tokens, known, unknown):
    round = judged(SAMPLES / sample)

    assert counts(round) == cases
    assert (round.tokens.total, round.spend.unmetered) == (tokens, unknown)
    assert (round.cost.known, round.cost.unknown, round.cost.basis) == (Decimal(known), unknown, "reported")
    assert round.verdict == "failed"


@pytest.mark.parametrize("sample", ["inspect/log.eval", "promptfoo/output.json", "pydantic-evals/report.json"])
def test_a_timeout_is_told_from_a_crash(sample):
    assert causes(judged(SAMPLES / sample)).items() >= {"timeout": 1, "error": 2}.items()


@pytest.mark.parametrize("sample", ["inspect/killed.eval", "promptfoo/output.json", "harbor"])
def test_budget_reads_them_too(cli, sample):
    assert cli.json("budget", SAMPLES / sample)["runs"] in (15, 8)


def test_inspect_retries_cached_answers_and_nan_scores_are_shown():
    report = gate(SAMPLES / "inspect/traps.json")
    (round,) = report.configurations

    assert counts(round) == {"retried": (2, 0, 0), "cached": (1, 0, 1), "unscored": (0, 0, 2)}
    assert causes(round) == {"no verdict": 2, "cached": 1}
    assert [(each.number, each.stop_reason) for each in round.by_case[0].slots[0].attempts] == [(1, "retried"), (2, "")]
    assert (round.retries, round.tokens.total, round.spend.unmetered) == (1, 5_500, 1)
    assert "Inspect's own total is 1,100 tokens more than its samples hold." in report.round.notes


@pytest.mark.parametrize(
    ("value", "outcome"),
    [
        *((each, "passed") for each in ("C", "yes", True, 1, 1.0, "1", {"a": "C", "b": 1})),
        *((each, "failed") for each in ("I", "P", "N", False, 0.9, {"a": "C", "b": 0}, [1, 0])),
        *((each, "unjudged") for each in (7, -1, "good", None, {})),
    ],
)
def test_an_inspect_score_passes_only_at_full_marks(edited, value, outcome):
    path = edited("inspect/log.json", lambda log: log["samples"][0]["scores"]["match"].update(value=value))

    assert judged(path).by_case[0].slots[0].outcome == outcome


def test_list_prices_fill_in_only_where_inspect_reports_no_cost_at_all(edited):
    def unprice(samples):
        for sample in samples:
            del sample["model_usage"]["openai/gpt-4o-mini"]["total_cost"]

    wholly = judged(edited("inspect/log.json", lambda log: unprice(log["samples"]))).cost
    partly = judged(edited("inspect/log.json", lambda log: unprice(log["samples"][:5]))).cost

    assert (wholly.total, wholly.basis) == (Decimal("0.00315"), "list")
    assert (partly.known, partly.unknown, partly.basis) == (Decimal("0.012"), 5, "reported")


def test_an_older_inspect_log_is_priced_at_its_own_date(edited):
    def older(log):
        for sample in log["samples"]:
            del sample["model_usage"]["openai/gpt-4o-mini"]["total_cost"], sample["started_at"], sample["completed_at"]

    round = load_round(edited("inspect/log.json", older))

    assert round.price_book
    assert "Runs that have no date are priced at today's rates." not in round.notes


def test_the_round_that_promptfoo_passed_fails(cli):
    report = cli.json("gate", SAMPLES / "promptfoo/resumed-false-green.json", status=1)

    assert report["runs"] == {"planned": 80, "passed": 79, "failed": 1, "unjudged": 0}
    assert report["tokens"] == {"input": 80_000, "cache_read": 0, "cache_write": 0, "output": 8_000}
    assert (report["cost"]["total"], report["cost"]["unknown"]) == (None, 80)
    assert report["elapsed_seconds"] is None
    assert "says 64 passed and 0 did not, but its rows say 79 and 1" in report["notes"][0]


def test_a_promptfoo_round_stopped_early_is_incomplete(edited):
    def stop(file):
        del file["results"]["results"][4:]

    round = judged(edited("promptfoo/output.json", stop))

    assert (round.verdict, tuple(round.runs)) == ("incomplete", (15, 4, 0, 11))


def test_promptfoo_tests_with_no_assertion_release_nothing(edited):
    def unasserted(file):
        for row in file["results"]["results"]:
            row |= {"success": True, "failureReason": 0, "gradingResult": {"pass": True, "reason": "No assertions"}}
            row["testCase"]["assert"] = []

    round = judged(edited("promptfoo/output.json", unasserted))

    assert (round.verdict, causes(round)) == ("incomplete", {"no verdict": 15})


@pytest.mark.parametrize(("other_passed", "first_case"), [(True, (2, 0, 1)), (False, (2, 1, 0))])
def test_a_promptfoo_grader_that_could_not_answer_has_not_failed_the_run(edited, other_passed, first_case):
    parts = [{"pass": False, "metadata": {"graderError": True}}, {"pass": other_passed}]
    failure = {"success": False, "failureReason": 1, "gradingResult": {"pass": False, "componentResults": parts}}

    round = judged(edited("promptfoo/output.json", lambda file: file["results"]["results"][0].update(failure)))

    assert counts(round)["c00"] == first_case


def test_inspect_counts_of_zero_are_unknown_and_not_free(edited):
    def unmetered(log):
        for sample in log["samples"]:
            sample["model_usage"] = {"openai/gpt-4o-mini": {"input_tokens": 0, "output_tokens": 0}}

    assert judged(edited("inspect/log.json", unmetered)).cost.unknown == 15


def test_promptfoo_answers_from_the_cache_are_not_repeats(edited):
    def from_cache(file):
        for row in file["results"]["results"][1:3]:
            row["response"]["cached"] = True

    round = judged(edited("promptfoo/output.json", from_cache))

    assert counts(round)["c00"] == (1, 0, 2)
    assert (round.tokens.total, round.cost.known) == (11_000, Decimal("0.012"))


def test_promptfoo_rows_with_no_repeat_fields_are_grouped_by_their_test(edited):
    def older(file):
        del file["runtimeOptions"]
        for row in file["results"]["results"]:
            del row["repeatGroupId"], row["repeatIndex"]

    report = gate(edited("promptfoo/output.json", older))

    assert counts(report.configurations[0]) == USUAL
    assert report.round.plan.inferred == ("repeats",)


def test_promptfoo_tests_that_share_a_description_stay_apart(edited):
    def alike(file):
        for test in (*file["config"]["tests"], *(row["testCase"] for row in file["results"]["results"])):
            test["description"] = "ticket"

    assert counts(judged(edited("promptfoo/output.json", alike))) == {f"ticket id={k}": v for k, v in USUAL.items()}


def test_promptfoo_tests_from_a_csv_file_are_not_known_by_their_row_number(edited):
    def numbered(file):
        for test in (*file["config"]["tests"], *(row["testCase"] for row in file["results"]["results"])):
            test["description"] = f"Row #{test['description'][-1]}"

    assert list(counts(judged(edited("promptfoo/output.json", numbered)))) == [f"id={case}" for case in USUAL]


def test_each_item_of_a_promptfoo_list_is_a_planned_case(edited):
    path = edited("promptfoo/output.json", lambda file: file["config"]["tests"].append({"vars": {"id": ["x", "y"]}}))

    assert counts(judged(path)) == USUAL | {"id=x": (0, 0, 3), "id=y": (0, 0, 3)}


def test_a_promptfoo_provider_with_no_rows_is_still_planned(edited):
    path = edited(
        "promptfoo/output.json", lambda file: file["results"]["prompts"].append(file["results"]["prompts"][0])
    )

    assert {each.configuration: each.runs.unjudged for each in gate(path).configurations} == {
        "fake-agent": 3,
        "fake-agent #2": 15,
    }


def test_a_pydantic_evaluator_that_raised_leaves_the_run_unjudged(edited):
    def raised(report):
        report["cases"][0]["evaluator_failures"] = [{"name": "Judge", "error_message": "no key"}]
        report["cases"][1]["assertions"] = {}

    report = gate(edited("pydantic-evals/report.json", raised))

    assert counts(report.configurations[0])["c00"] == (1, 0, 2)
    assert report.round.plan.inferred == ("cases",)


@pytest.mark.parametrize(
    ("sample", "change"),
    [
        ("inspect/log.json", lambda log: [each.update(target="NO") for each in log["samples"] if each["id"] == "c00"]),
        (
            "promptfoo/output.json",
            lambda file: [row["testCase"]["assert"].clear() for row in file["results"]["results"][:3]],
        ),
        ("pydantic-evals/report.json", lambda report: [run.update(expected_output=1) for run in report["cases"][:3]]),
    ],
)
def test_compare_leaves_out_a_harness_case_with_another_target(edited, sample, change):
    report = compare(SAMPLES / sample, edited(sample, change))

    assert "their goal states changed: 1 case (c00" in format_report(report, "json")


def test_harbors_steps_take_the_trajectorys_model_and_go_on_in_its_continuation(home, write):
    job = shutil.copytree(SAMPLES / "harbor", home / "job")
    step = {"source": "agent", "metrics": {"prompt_tokens": 1000, "completion_tokens": 100}}
    parts = {"trajectory.json": [step, {"source": "agent", "llm_call_count": 0}], "trajectory.cont-1.json": [step]}
    trial = next(job.glob("*/result.json")).parent.name
    for name, steps in parts.items():
        more = {"agent": {"model_name": "gpt-4o-mini"}, "continued_trajectory_ref": "trajectory.cont-1.json"}
        write(f"job/{trial}/agent/{name}", json.dumps({"steps": steps, **more}))

    calls = [call for attempt in load_round(job).attempts for call in attempt.calls]
    assert [call.cost.total for call in calls] == [Decimal("0.00021"), 0, Decimal("0.00021")]


@pytest.mark.parametrize("named", ["harbor", "harbor/result.json"])
def test_a_harbor_job_is_recounted_from_its_trials(named):
    round = judged(SAMPLES / named)

    assert counts(round) == {
        "demo/flaky": (1, 1, 0),
        "demo/slow": (0, 0, 2),
        "demo/steady": (2, 0, 0),
        "unstarted": (0, 0, 2),
    }
    assert [slot.outcome for slot in round.by_case[0].slots] == ["passed", "failed"]
    assert round.tokens.to_json() == {"input": 3_600, "cache_read": 2_400, "cache_write": 0, "output": 600}
    # Unknown: an unpriced trial, one that never built, one that was retried, and two that never started.
    assert (round.cost.known, round.cost.unknown, round.retries) == (Decimal("0.006"), 5, 1)


def test_a_harbor_job_short_of_trials_is_never_released(home):
    job = shutil.copytree(SAMPLES / "harbor", home / "job", ignore=shutil.ignore_patterns("fl*", "sl*", "lock.json"))

    round = judged(job)

    assert round.verdict == "incomplete"
    assert "The job planned 8 trials, and 2 left a result." in round.reasons


def test_a_tau_bench_crash_is_not_a_failure(write):
    runs = [
        {"task_id": 0, "trial": 0, "reward": 0.9999999, "info": {"user_cost": 0.25}, "traj": []},
        {"task_id": 0, "trial": 1, "reward": 0.0, "info": {"error": "boom"}, "traj": []},
        {"task_id": 1, "trial": 0, "reward": 0.0, "info": {"user_cost": None}, "traj": []},
    ]

    report = gate(write("tau.json", json.dumps(runs, indent=1)), repeats=2)
    (round,) = report.configurations

    assert counts(round) == {"0": (1, 0, 1), "1": (0, 1, 1)}
    assert (round.cost.known, round.cost.total) == (0, None)
    assert report.round.notes == ("The simulated user cost $0.25 more, as tau-bench reported it.",)


def simulation(task, trial, ending="user_stop", reward=1.0, **more):
    usage = {"prompt_tokens": 100, "completion_tokens": 10}
    messages = [{"role": "assistant", "usage": usage}, {"role": "user", "usage": usage}, {"role": "tool"}]
    run = {"task_id": task, "trial": trial, "termination_reason": ending, "reward_info": {"reward": reward}}
    return run | {"agent_cost": 0.1, "duration": 2.5, "messages": messages} | more


@pytest.mark.parametrize("as_folder", [False, True])
def test_tau2_bench_keeps_errored_and_missing_runs_in_the_denominator(write, as_folder):
    simulations = [
        simulation("a", 0, hallucination_retries_used=1),
        simulation("a", 1, "max_steps", 0.0, agent_cost=0.0),
        simulation("b", 0, "infrastructure_error", reward_info=None, messages=[], agent_cost=None, info={"error": "x"}),
        simulation("b", 1, "timeout", 0.0),
        simulation("c", 0, reward_info={"reward": 0.0, "info": {"error": "the grader raised"}}),
    ]
    results = {"info": {"num_trials": 2, "agent_info": {"llm": "gpt-4.1"}}, "tasks": [{"id": each} for each in "abc"]}
    if as_folder:
        for number, each in enumerate(simulations):
            write(f"round/simulations/{number}.json", json.dumps(each))
        path = write("round/results.json", json.dumps(results | {"simulation_index": []})).parent
    else:
        path = write("round.json", json.dumps(results | {"simulations": simulations}))

    round = judged(path)

    assert counts(round) == {"a": (1, 1, 0), "b": (0, 0, 2), "c": (0, 0, 2)}
    assert (round.tokens.total, round.cost.known, round.cost.unknown, round.retries) == (440, Decimal("0.3"), 4, 1)


@pytest.mark.parametrize(
    ("last", "unmetered"),
    [
        ({"role": "user", "usage": {"prompt_tokens": 7}}, 0),
        ({"role": "tool"}, 0),
        ({"role": "Assistant", "usage": {"prompt_tokens": 7}}, 1),
        ({"usage": {"prompt_tokens": 7}}, 1),
        ({"role": "assistant"}, 1),
    ],
)
def test_tau2_benchs_tokens_are_a_floor_unless_every_call_is_accounted_for(write, last, unmetered):
    messages = [{"role": "assistant"}, {"role": "assistant", "usage": {"prompt_tokens": 100}}, last]
    results = {"info": {"num_trials": 1}, "tasks": [{"id": "a"}]}
    path = write("round.json", json.dumps(results | {"simulations": [simulation("a", 0, messages=messages)]}))

    (attempt,) = load_round(path).attempts

    assert (attempt.spend.tokens.total, attempt.spend.unmetered) == (100, unmetered)


def test_tau2_bench_lists_the_agents_calls_and_not_the_simulated_users(write):
    usage = {"prompt_tokens": 100, "completion_tokens": 10}
    messages = [
        {"role": "assistant"},
        {"role": "user", "usage": usage, "cost": 0.5},
        {"role": "assistant", "usage": usage, "cost": 0.25},
        {"role": "assistant", "usage": usage, "cost": 0.0},
    ]
    results = {"info": {"num_trials": 1, "agent_info": {"llm": "gpt-4.1"}}, "tasks": [{"id": "a"}]}
    path = write("round.json", json.dumps(results | {"simulations": [simulation("a", 0, messages=messages)]}))

    (attempt,) = load_round(path).attempts

    assert [(call.model, call.usage[0].tokens.total, call.cost.total) for call in attempt.calls] == [
        ("gpt-4.1", 110, Decimal("0.25")),
        ("gpt-4.1", 110, None),
    ]


@pytest.mark.parametrize("sample", ["inspect/log.eval", "inspect/killed.eval"])
def test_inspects_calls_add_up_to_each_attempts_spend(sample):
    round = load_round(SAMPLES / sample)

    for attempt in round.attempts:
        assert Tokens.sum(usage.tokens for call in attempt.calls for usage in call.usage) == attempt.spend.tokens
        assert Cost.sum(call.cost for call in attempt.calls) == attempt.spend.cost
    assert round == load_round(SAMPLES / sample) == pickle.loads(pickle.dumps(round))


def test_inspects_calls_are_priced_at_list_or_free_from_its_cache_or_unknown(edited):
    def change(log):
        sample = log["samples"][0]
        event = next(each for each in sample["events"] if each["event"] == "model")
        del event["output"]["usage"]["total_cost"]
        sandbox = {"event": "sandbox", "output": "text"}
        sample["events"] = [event | {"output": {}, "error": "429"}, event, sandbox, event | {"cache": "read"}]

    failed, paid, cached = load_round(edited("inspect/log.json", change)).attempts[0].calls

    assert (failed.cost.total, paid.cost, cached.cost.total) == (None, Cost(Decimal("0.00021")), 0)
    assert (paid.model, paid.seconds) == ("openai/gpt-4o-mini", pytest.approx(0.038, abs=0.001))


@pytest.fixture
def clarifier_run(write):
    def clarifier_run(case, number, missing=(), unexpected=(), prompt="abc"):
        flags = {"field": "ac_flags", "mode": "exact_set", "pass": not (missing or unexpected)}
        times = {"startedAt": "2026-09-16T10:00:00Z", "finishedAt": "2026-09-16T10:00:05Z"}
        files = {
            "model": {"model": "gpt-4o-mini", "promptVersion": prompt, **times},
            "score": {"pass": True, "fields": [flags | {"missing": missing, "unexpected": unexpected}]},
            "trajectory": {
                "usage": {"promptTokens": 1000, "completionTokens": 100},
                "blocks": [{"gate": "no-mentions", "tool": "comment", "reason": "it mentions someone"}],
            },
        }
        for name, content in files.items():
            write(f"round/{case}/run-{number}/{name}.json", json.dumps(content))

    return clarifier_run


def test_clarifier_folders_give_precision_recall_and_lost_runs(write, clarifier_run):
    rows = [{"caseId": case, "passes": 2, "annotation": ["1:conflict", "2:mismatch"]} for case in "abc"]
    folder = write("round/all.json", json.dumps({"k": 2, "rows": rows})).parent
    clarifier_run("a", 1)
    clarifier_run("a", 2, missing=["1:conflict"], unexpected=["3:mismatch", "4:mismatch"])
    write("round/b/run-1.fixture-miss.json", "{}")

    round = judged(folder)

    assert counts(round) == {"a": (1, 1, 0), "b": (0, 0, 2), "c": (0, 0, 2)}
    assert (round.fields["ac_flags"].precision, round.fields["ac_flags"].recall) == (0.6, 0.75)
    assert causes(round).items() >= {"fixture_miss": 1, "missing": 3}.items()
    assert (round.cost.known, round.cost.basis, round.blocked_calls) == (Decimal("0.00042"), "list", 2)


def test_an_unfinished_clarifier_round_of_two_prompts_says_so(home, write, clarifier_run):
    clarifier_run("a", 1)
    clarifier_run("a", 2, prompt="def")
    write("round/a/run-1/final-ticket.json", json.dumps({"goal": "g", "acFlags": [{"ac": 1, "type": "conflict"}]}))

    report = gate(home / "round")
    (round,) = report.configurations

    assert report.round.plan.inferred == ("cases", "repeats")
    assert "The runs are not of one model and prompt: gpt-4o-mini abc, gpt-4o-mini def." in round.reasons
    assert round.fields["ac_flags"].matched == 1
