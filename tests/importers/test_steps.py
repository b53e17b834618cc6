"""What other harnesses' files hold beside a verdict: steps, targets, failed assertions and partial plans."""

import json
from decimal import Decimal

import pytest

from outlay import gate, load_round

AT = "2026-02-10T12:00:00+00:00"


def steps(attempt):
    return [
        ([(each.role, each.text) for each in call.messages], [(t.name, t.arguments) for t in call.tools], call.reply)
        for call in attempt.calls
    ]


LOOK_THEN_ANSWER = [([("user", "Where?")], [("look", {"id": 7})], ""), ([("tool", "in Oslo")], [], "Bergen")]


def inspect_log(write, usage, model="openai/gpt-5", **sample):
    sample = {"id": "a", "epoch": 1, "model_usage": {model: usage}, "started_at": AT, "scores": {}} | sample
    header = {"dataset": {"sample_ids": ["a"]}, "model": model, "config": {}}
    return write("log.json", json.dumps({"version": 2, "status": "success", "eval": header, "samples": [sample]}))


def test_an_inspect_run_keeps_its_steps_its_target_and_why_it_failed(write):
    asks = {
        "id": "1",
        "role": "assistant",
        "content": "",
        "tool_calls": [{"id": "t", "function": "look", "arguments": {"id": 7}}],
    }
    answers = {"id": "2", "role": "assistant", "content": [{"type": "text", "text": "attachment://x"}]}
    messages = [{"role": "user", "content": "Where?"}, asks, {"role": "tool", "content": "in Oslo"}, answers]
    events = [{"event": "model", "model": "m", "output": {"choices": [{"message": each}]}} for each in (asks, answers)]
    scores = {"match": {"value": "I", "answer": "Bergen", "explanation": "Not the city."}}
    parts = {"messages": messages, "events": events, "attachments": {"x": "Bergen"}, "scores": scores}
    round = load_round(inspect_log(write, {}, input="Where?", target="Oslo", **parts))

    assert steps(round.attempts[0]) == LOOK_THEN_ANSWER
    assert (round.plan.cases[0].input, round.plan.cases[0].goal_state[0].argument) == ("Where?", "Oslo")
    assert round.attempts[0].scores[0].detail == "its answer was 'Bergen'; Not the city."


@pytest.mark.parametrize(
    "counts",
    [
        {"input_tokens": 10_000, "output_tokens": 1000},
        {"input_tokens": 100_000, "output_tokens": 1000},
        {"input_tokens": 10_000, "output_tokens": 1000, "reasoning_tokens": 400},
        {"input_tokens": 100_000, "output_tokens": 600, "reasoning_tokens": 400},
    ],
)
def test_inspects_counts_are_read_so_that_they_add_up_to_its_total(write, counts):
    log = inspect_log(write, counts | {"input_tokens_cache_read": 90_000, "total_tokens": 101_000})

    assert load_round(log).attempts[0].spend.cost.total == Decimal("0.03375")


def test_an_inspect_run_gets_the_long_context_rate_of_its_single_calls(write):
    model = "google/gemini-2.5-pro"
    events = [{"event": "model", "model": model, "output": {"usage": {"input_tokens": n}}} for n in (100_000, 300_000)]
    log = inspect_log(write, {"input_tokens": 400_000}, model, events=events)

    assert load_round(log).attempts[0].spend.cost.total == Decimal("0.125") + Decimal("0.75")


CHAT = [
    {"role": "user", "content": "Where?"},
    {"role": "assistant", "tool_calls": [{"id": "t", "function": {"name": "look", "arguments": '{"id": 7}'}}]},
    {"role": "tool", "content": "in Oslo"},
    {"role": "assistant", "content": "Bergen"},
]


def test_a_tau_bench_run_keeps_its_steps(write):
    path = write("runs.json", json.dumps([{"task_id": 1, "trial": 0, "reward": 0, "traj": CHAT}]))

    assert steps(load_round(path).attempts[0]) == LOOK_THEN_ANSWER


def test_a_tau2_run_keeps_its_steps_and_names_only_the_failed_checks_that_count(write):
    users_own = [{"role": "user", "tool_calls": [{"name": "toggle"}]}, {"role": "tool", "requestor": "user"}]
    reward = {
        "reward": 0,
        "reward_basis": ["ENV_ASSERTION"],
        "db_check": {"db_match": False},
        "env_assertions": [{"env_assertion": {"func_name": "is_in", "arguments": {"city": "Oslo"}}, "met": False}],
    }
    run = {"task_id": "a", "termination_reason": "user_stop", "reward_info": reward, "messages": users_own + CHAT}
    results = {"info": {"num_trials": 1}, "tasks": [{"id": "a"}], "simulations": [run]}
    (attempt,) = load_round(write("tau2.json", json.dumps(results))).attempts

    assert (steps(attempt), attempt.output) == (LOOK_THEN_ANSWER, "Bergen")
    assert attempt.scores[0].detail == 'not met: is_in {"city": "Oslo"}'


def test_a_harbor_job_of_version_2_is_read_with_its_trajectories_and_its_own_score(write):
    write("job/config.json", json.dumps({"schema_version": 2, "n_samples": 3}))
    write("job/result.json", json.dumps({"schema_version": 1, "n_total_trials": 3}))
    for number, reward in enumerate([1, 0]):
        trial = {"task_name": "a", "trial_name": f"a__{number}", "agent_info": {"name": "mine"}}
        ended = {"verifier_result": {"rewards": {"reward": reward}}, "exception_info": {"exception_type": "Timeout"}}
        write(f"job/a__{number}/result.json", json.dumps(trial | ended))
    tool = {"tool_call_id": "t", "function_name": "look", "arguments": {"id": 7}}
    trajectory = [
        {"source": "user", "message": "Where?"},
        {"source": "agent", "message": "", "tool_calls": [tool], "observation": {"results": [{"content": "in Oslo"}]}},
        {"source": "agent", "message": "Bergen", "metrics": {"prompt_tokens": 9, "cost_usd": 0.5}},
    ]
    write("job/a__0/agent/trajectory.json", json.dumps({"steps": trajectory}))
    round = load_round("job")

    assert (round.plan.repeats, steps(round.attempts[0]), round.attempts[1].calls) == (3, LOOK_THEN_ANSWER, ())
    assert "2 trials that raised or timed out, and passes 1 of them" in round.notes[0]


@pytest.mark.parametrize(
    ("limits", "verdict"),
    [
        ([{"prompts": ["shop:sum"]}, {"prompts": ["reply"]}], "released"),
        ([{"prompts": ["shop"]}, {"prompts": ["re*"]}], "released"),
        ([{"providers": ["one"]}, {"providers": ["vendor:two"]}], "released"),
        ([{"prompts": ["shop:sum", "reply"]}, {"prompts": ["reply"]}], "incomplete"),
        ([{}, {}], "incomplete"),
    ],
)
def test_a_promptfoo_test_is_planned_only_for_the_prompts_and_providers_that_it_names(write, limits, verdict):
    columns = [{"label": "shop:sum", "provider": "one"}, {"label": "reply", "provider": "two"}]
    tests = [{"description": f"t{at}", "assert": [{"type": "equals"}], **each} for at, each in enumerate(limits)]
    rows = [
        {"success": True, "promptIdx": at, "testIdx": at, "testCase": test, "provider": {"id": f"vendor:{name}"}}
        for at, (test, name) in enumerate(zip(tests, ("one", "two"), strict=True))
    ]
    results = {"version": 3, "prompts": columns, "results": rows}
    file = {"evalId": "e", "results": results, "config": {"tests": tests}, "runtimeOptions": {"repeat": 1}}

    assert gate(write("results.json", json.dumps(file))).verdict == verdict


def test_a_configuration_in_two_unicode_forms_is_one_and_in_two_cases_is_named(write):
    rows = "case,run,passed,configuration\na,1,true,café\na,2,true,cafe\u0301\na,1,true,Café\n"
    round = load_round(write("runs.csv", rows))

    assert round.plan.configurations == ("café", "Café") and "differ only in case" in round.notes[0]


def test_an_image_is_marked_and_half_a_character_is_kept(write):
    asked = [{"type": "text", "text": "Look"}, {"type": "image_url", "image_url": {"url": "data:"}}]
    chat = [{"role": "user", "content": asked}, {"role": "assistant", "content": {"a": "\ud83d"}}]
    round = load_round(write("a.json", json.dumps([{"task_id": 0, "trial": 0, "reward": 1, "traj": chat}])))

    assert steps(round.attempts[0]) == [([("user", "Look\n[image_url]")], [], '{"a":"\ud83d"}')]
