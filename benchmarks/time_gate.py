"""Start-up, and `gate`, `budget`, `prices`, `init` and `demo`."""

import json
import random
import shutil
import sys
from functools import partial

import outlay
from benchmarks.harness import OUTLAY, Row

CASES = {"small": 16, "usual": 2_000, "large": 20_000}
FLAGS = [f"{number}:{kind}" for number in range(1, 4) for kind in ("conflict", "mismatch")]


def write_round(bench, cases, repeats):
    """A runs file with outputs to score, and its cases: a folder of YAML if they are few, or else JSONL."""
    rng, runs, records = random.Random(bench.seed), [], []
    for number in range(cases):
        wanted = rng.sample(FLAGS, 2)
        goal = {"flags": {"mode": "exact_set", "values": wanted}, "goal": {"mode": "must_include", "keywords": []}}
        records.append(json.dumps({"id": f"case-{number}", "input": {"ticket": "text " * 60}, "goal_state": goal}))
        for run in range(1, repeats + 1):
            output = {"flags": wanted if rng.random() < 0.8 else rng.sample(FLAGS, 2), "goal": "word " * 20}
            row = {"case": f"case-{number}", "run": run, "model": "gpt-5.4-mini", "output": output}
            row |= {"input_tokens": rng.randrange(1000, 3000), "output_tokens": rng.randrange(100, 600)}
            row |= {"started_at": f"2026-09-16T10:{rng.randrange(60):02}:00Z", "seconds": rng.randrange(10, 90) / 10}
            runs.append(json.dumps(row))
    (bench.folder / "runs.jsonl").write_text("\n".join(runs))
    if cases > 100:
        (bench.folder / "cases.jsonl").write_text("\n".join(records))
        return bench.folder / "runs.jsonl", bench.folder / "cases.jsonl"
    (bench.folder / "cases").mkdir()
    for number, record in enumerate(records):
        (bench.folder / f"cases/{number}.yaml").write_text(record)
    return bench.folder / "runs.jsonl", bench.folder / "cases"


def measure(bench):
    if bench.size == "small":
        bare = {"peer": "a bare interpreter", "peer_timing": bench.command(sys.executable, "-c", "pass")}
        yield Row("`--help`", "", bench.command(OUTLAY, "--help"), **bare)
        yield Row(
            "`prices`",
            "one model",
            bench.command(OUTLAY, "prices", "gpt-5.4"),
            bench.call(lambda: outlay.prices("gpt-5.4")),
        )
        new = bench.folder / "new"
        forget = partial(shutil.rmtree, new, ignore_errors=True)
        init = bench.call(partial(outlay.init, "clarifier", new), before=forget)
        yield Row("`init`", "the clarifier", bench.command(OUTLAY, "init", "clarifier", new, before=forget), init)
        yield Row("`demo`", "", bench.command(OUTLAY, "demo"), bench.call(partial(outlay.demo, new), before=forget))
    repeats = 3 if bench.size == "small" else 5
    runs, cases = write_round(bench, CASES[bench.size], repeats)
    size, flags = f"{CASES[bench.size] * repeats:,} runs", (runs, "--cases", cases, "--repeats", repeats)
    for name, function in (("gate", outlay.gate), ("budget", outlay.budget)):
        api = bench.call(lambda function=function: function(runs, cases=cases, repeats=repeats))
        yield Row(f"`{name}`", size, bench.command(OUTLAY, name, *flags, status=(0, 1)), api)
