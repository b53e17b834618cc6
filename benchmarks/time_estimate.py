"""`capture` and `forecast` on scanned logs and a long history of cycles, beside ccusage's report on the same logs."""

import json
import random
import shutil
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from unittest.mock import patch

from benchmarks import make_logs as logs
from benchmarks.harness import OUTLAY, Bench, Row
from outlay.estimate.capture import capture
from outlay.estimate.forecast import forecast
from outlay.estimate.settings import HISTORY

REQUESTS_A_CYCLE = 100


def measure(bench: Bench) -> Iterator[Row]:
    megabytes, cycles = bench.scaled(2000), bench.scaled(10_000)
    projects = [bench.folder / Path(project).name for project in logs.PROJECTS]
    root = projects[0]
    (root / ".git").mkdir(parents=True)
    with patch.object(logs, "PROJECTS", list(map(str, projects))):
        logs.make_logs(bench.folder, megabytes, bench.seed)
    peer = ()
    if ccusage := next(bench.peers.glob("node_modules/@ccusage/*/bin/ccusage"), None):
        ccusage.chmod(0o755)  # npm does not mark it executable
        peer = "ccusage", bench.command(ccusage, "daily", "--json", "--offline")
    size, outlay = f"{megabytes:,} MB, {cycles:,} cycles", (OUTLAY, "--project-root", root)

    def take():
        return capture("next", 2, project_root=root).record

    def start_afresh() -> None:
        shutil.rmtree(root / ".git/outlay", ignore_errors=True)
        shutil.rmtree(root / ".aria", ignore_errors=True)

    model = take()  # this also scans the logs
    command = (*outlay, "capture", "--spec-slug", "next", "--spec-level", 2)
    first = bench.command(*command, before=start_afresh), bench.call(take, before=start_afresh)
    yield Row("First capture", f"{megabytes:,} MB", *first, *peer)

    capture("everything", since="2020-01-01", project_root=root)  # so that every request so far has a claim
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

    asked = bench.command(*outlay, "forecast", "--spec-level", 2, "--n-tasks", 8)
    yield Row("Forecast", size, asked, bench.call(lambda: forecast(2, n_tasks=8, project_root=root)), *peer)


def _write_history(root: Path, model: dict, cycles: int, seed: int) -> None:
    rng = random.Random(seed)
    with open(root / HISTORY, "w", encoding="utf-8") as file:
        for number in range(cycles):
            level = rng.randint(1, 3)
            spec = {"cycle_id": f"spec-{number}-0", "spec": f"spec-{number}", "spec_level": level}
            sizes = {"n_tasks": rng.randint(1, 20), "work_metric": round(rng.lognormvariate(10 + level, 0.8))}
            file.write(json.dumps(model | spec | sizes) + "\n")
