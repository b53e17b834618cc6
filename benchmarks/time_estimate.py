"""The estimator on scanned logs and a long history of cycles, beside ccusage's report on the same logs."""

import json
import random
import shutil
from collections.abc import Callable, Iterator
from datetime import timedelta
from functools import partial
from pathlib import Path
from unittest.mock import patch

import outlay
from benchmarks import make_logs as logs
from benchmarks.harness import OUTLAY, Bench, Row, Timing
from outlay.estimate.aria import HISTORY

REQUESTS_A_CYCLE = 100
BACKLOG = 50
MOST_MEGABYTES = 2000
"""The large size has ten times the cycles, on the usual logs. The benchmark of `usage` times larger logs."""


def measure(bench: Bench) -> Iterator[Row]:
    megabytes, cycles = min(bench.scaled(2000), MOST_MEGABYTES), bench.scaled(10_000)
    projects = [bench.folder / Path(project).name for project in logs.PROJECTS]
    root = projects[0]
    (root / ".git").mkdir(parents=True)
    with patch.object(logs, "PROJECTS", list(map(str, projects))):
        logs.make_logs(bench.folder, megabytes, bench.seed)
    peer = ()
    if ccusage := next(bench.peers.glob("node_modules/@ccusage/*/bin/ccusage"), None):
        ccusage.chmod(0o755)  # npm does not mark it executable
        peer = "ccusage", bench.command(ccusage, "daily", "--json", "--offline")
    size, program = f"{megabytes:,} MB, {cycles:,} cycles", (OUTLAY, "--project-root", root)

    def take():
        return outlay.capture("next", 2, project_root=root).record

    def start_afresh() -> None:
        shutil.rmtree(root / ".git/outlay", ignore_errors=True)
        shutil.rmtree(root / ".aria", ignore_errors=True)

    model = take()  # this also scans the logs
    command = (*program, "capture", "--spec-slug", "next", "--spec-level", 2)
    first = bench.command(*command, before=start_afresh), bench.call(take, before=start_afresh)
    yield Row("First capture", f"{megabytes:,} MB", *first, *peer)

    outlay.capture("everything", since="2020-01-01", project_root=root)  # so that every request so far has a claim
    _write_history(root, model, cycles, bench.seed)
    writer = logs.Writer(bench.folder, bench.seed + 1)
    writer.now = logs.FIRST_DAY + timedelta(days=2 * logs.DAYS)

    def work() -> None:
        session = writer.uuid()
        lines = writer.claude_lines(session, str(root), REQUESTS_A_CYCLE, False)
        writer.save("claude", bench.folder / f".claude/projects/shop/{session}.jsonl", list(lines))

    later = bench.command(*command, before=work), bench.call(take, before=work)
    added = (root / HISTORY).read_text(encoding="utf-8").splitlines()[cycles:]
    if [json.loads(line)["n_turns"] for line in added] != [REQUESTS_A_CYCLE] * 2 * bench.repeats:
        raise RuntimeError(f"the captures did not each take one session: {added}")
    yield Row(f"Capture of {REQUESTS_A_CYCLE} new requests", size, *later, *peer)

    asked = bench.command(*program, "forecast", "--spec-level", 2, "--n-tasks", 8)
    yield Row("Forecast", size, asked, bench.call(lambda: outlay.forecast(2, n_tasks=8, project_root=root)), *peer)

    backlog = bench.folder / "backlog.csv"
    backlog.write_text("spec,spec_level\n" + "".join(f"todo-{n},{n % 3 + 1}\n" for n in range(BACKLOG)))
    for job, words, function in (
        (f"Forecast of {BACKLOG} specs", ("forecast", "--backlog", backlog), partial(outlay.forecast_backlog, backlog)),
        ("Backtest", ("forecast", "--backtest"), outlay.backtest),
        ("History", ("history",), lambda **where: outlay.history(**where).to_json()),
        ("Velocity", ("velocity",), outlay.velocity),
    ):
        yield Row(job, size, bench.command(*program, *words), bench.call(partial(function, project_root=root)))
    yield Row(f"Record of {REQUESTS_A_CYCLE} new requests", size, *_record(bench, root, work))
    yield from _recount(bench, root, start_afresh, f"{megabytes:,} MB")


def _record(bench: Bench, root: Path, work: Callable[[], None]) -> tuple[Timing, Timing]:
    tasks, attempts = bench.folder / "tasks.csv", bench.folder / "attempts.csv"
    tasks.write_text("task_id,acceptance_id\ncart,tests\n")
    given = {"configuration": "sonnet", "task_id": "cart", "accepted": False, "review_minutes": 1, "fix_minutes": 0}
    record = partial(outlay.record, tasks, attempts, **given, project_root=root)
    record(since="2020-01-01")  # so that every request so far has a claim
    flags = ("--configuration=sonnet", "--task=cart", "--accepted=false", "--review-minutes=1", "--fix-minutes=0")
    command = (OUTLAY, "--project-root", root, "record", "--tasks", tasks, "--attempts", attempts, *flags)
    return bench.command(*command, before=work), bench.call(record, before=work)


def _recount(bench: Bench, root: Path, start_afresh: Callable[[], None], size: str) -> Iterator[Row]:
    """The original estimator has captured a cycle for each of the project's Claude Code sessions."""
    ranges = []
    for transcript in bench.folder.glob(".claude/projects/*/*.jsonl"):
        with transcript.open("rb") as file:
            if json.loads(file.readline()).get("cwd") == str(root):
                replies = [line for line in map(json.loads, file) if line["type"] == "assistant"]
                ranges.append((replies[0]["timestamp"], [replies[0]["uuid"], replies[-1]["uuid"]]))
    records = (
        {"cycle_id": f"old-{n}-0", "spec": f"old-{n}", "spec_level": 2, "work_metric": 1, "uuid_range": uuids}
        for n, (_, uuids) in enumerate(sorted(ranges))
    )
    history = "".join(json.dumps(record) + "\n" for record in records)

    def restore() -> None:
        start_afresh()
        (root / HISTORY).parent.mkdir(parents=True)
        (root / HISTORY).write_text(history)

    command = bench.command(OUTLAY, "--project-root", root, "recount", before=restore)
    if '"original"' not in (root / HISTORY).read_text():
        raise RuntimeError("no cycle was recounted")
    api = bench.call(partial(outlay.recount, project_root=root), before=restore)
    yield Row("Recount", f"{size}, {len(ranges):,} old cycles", command, api)


def _write_history(root: Path, model: dict, cycles: int, seed: int) -> None:
    rng = random.Random(seed)
    with open(root / HISTORY, "a", encoding="utf-8") as file:
        for number in range(cycles - len((root / HISTORY).read_bytes().splitlines())):
            level = rng.randint(1, 3)
            spec = {"cycle_id": f"spec-{number}-0", "spec": f"spec-{number}", "spec_level": level}
            spec["uuid_range"] = [f"{number}-first", f"{number}-last"]
            sizes = {"n_tasks": rng.randint(1, 20), "work_metric": round(rng.lognormvariate(10 + level, 0.8))}
            file.write(json.dumps(model | spec | sizes) + "\n")
