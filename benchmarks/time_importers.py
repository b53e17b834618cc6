"""`gate` on other harnesses' results, beside one bare `json.load` of the same file."""

import json
import random
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

from benchmarks.harness import OUTLAY, Bench, Row
from outlay import gate

REPEATS = 5
MODEL = "openai/gpt-5.4-mini"
BARE_LOAD = "import json, sys; json.load(open(sys.argv[1], encoding='utf-8'))"
CHAT = [{"role": role, "content": "word " * 40} for role in ("system", "user", "assistant", "user", "assistant")]

Run = tuple[int, int, bool, int]
"""Its case, its repeat from 0, whether it passed, and its input tokens."""


def inspect_log(runs: list[Run], cases: int) -> Any:
    def sample(case: int, repeat: int, passed: bool, tokens: int) -> Any:
        usage = {"input_tokens": tokens, "output_tokens": 200, "total_tokens": tokens + 200}
        return {
            "id": case,
            "epoch": repeat + 1,
            "input": f"question {case}",
            "target": "answer",
            "messages": CHAT,
            "events": [{"event": "model", "model": MODEL, "output": {"usage": usage}}],
            "scores": {"match": {"value": "C" if passed else "I"}},
            "model_usage": {MODEL: usage},
            "started_at": "2026-09-16T10:00:00Z",
            "total_time": 4.2,
        }

    plan = {"model": MODEL, "dataset": {"sample_ids": list(range(cases))}, "config": {"epochs": REPEATS}}
    return {"version": 2, "status": "success", "eval": plan, "samples": [sample(*run) for run in runs]}


def promptfoo_results(runs: list[Run], cases: int) -> Any:
    tests = [{"vars": {"question": case}, "assert": [{"type": "equals", "value": "answer"}]} for case in range(cases)]
    rows = [
        {
            "testIdx": case * REPEATS + repeat,
            "promptIdx": 0,
            "testCase": tests[case],
            "prompt": CHAT,
            "success": passed,
            "failureReason": int(not passed),
            "response": {"output": "answer", "tokenUsage": {"prompt": tokens, "completion": 200}},
            "cost": tokens / 1e6,
        }
        for case, repeat, passed, tokens in runs
    ]
    results = {"version": 3, "prompts": [{"provider": MODEL}], "results": rows}
    return {"evalId": "a", "results": results, "config": {"tests": tests}, "runtimeOptions": {"repeat": REPEATS}}


def tau2_results(runs: list[Run], cases: int) -> Any:
    simulations = [
        {
            "task_id": case,
            "trial": repeat,
            "termination_reason": "user_stop",
            "reward_info": {"reward": float(passed)},
            "messages": [message | {"usage": {"prompt_tokens": tokens}} for message in CHAT],
            "agent_cost": tokens / 1e6,
        }
        for case, repeat, passed, tokens in runs
    ]
    return {"info": {"num_trials": REPEATS}, "tasks": [{"id": n} for n in range(cases)], "simulations": simulations}


def measure(bench: Bench) -> Iterator[Row]:
    chance, cases, path = random.Random(bench.seed), bench.scaled(2_000), bench.folder / "results.json"
    runs = [
        (case, repeat, chance.random() < 0.8, chance.randrange(1000, 9000))
        for case in range(cases)
        for repeat in range(REPEATS)
    ]
    for name, results in (("Inspect", inspect_log), ("promptfoo", promptfoo_results), ("tau2-bench", tau2_results)):
        path.write_text(json.dumps(results(runs, cases)), encoding="utf-8")
        size = f"{len(runs):,} runs, {path.stat().st_size / 1e6:.1f} MB"
        timings = bench.command(OUTLAY, "gate", path, status=(0, 1)), bench.call(partial(gate, path))
        bare = "a bare json.load", bench.command(sys.executable, "-c", BARE_LOAD, path)
        yield Row(f"`gate` on {name}'s results", size, *timings, *bare)
