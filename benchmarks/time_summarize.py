"""`summarize` and `tidy` on a million attempts, beside one bare pass of `csv.reader` over the same file."""

import random
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.harness import OUTLAY, Bench, Row
from outlay import summarize, tidy
from outlay.accounting.columns import ATTEMPT_COLUMNS

CONFIGURATIONS, TRIES = 4, 2
BARE_PASS = "import csv, sys\nfor row in csv.reader(open(sys.argv[1], encoding='utf-8', newline='')): pass"


def write_files(folder: Path, attempts: int, seed: int) -> tuple[Path, Path]:
    """Costs, tokens and times seldom repeat and configurations interleave, which is the slow case."""
    chance, tasks = random.Random(seed), attempts // (CONFIGURATIONS * TRIES)
    tasks_path, attempts_path = folder / "tasks.csv", folder / "attempts.csv"
    with tasks_path.open("w", encoding="utf-8") as file:
        file.write("task_id,acceptance_id\n")
        file.writelines(f"task{task},accept{task}\n" for task in range(tasks))
    with attempts_path.open("w", encoding="utf-8") as file:
        file.write(",".join(ATTEMPT_COLUMNS) + "\n")
        for row in range(tasks * CONFIGURATIONS * TRIES):
            task, slot = divmod(row, CONFIGURATIONS * TRIES)
            attempt, configuration = divmod(slot, CONFIGURATIONS)
            accepted = "true" if attempt and chance.random() < 0.7 else "false"
            tokens = ",".join(str(chance.randrange(limit)) for limit in (90_000, 900_000, 9_000))
            file.write(
                f"model-{configuration},task{task},{attempt + 1},accept{task},{accepted},{chance.random():.6f},USD,"
                f"{tokens},{chance.uniform(5, 900):.2f},{chance.randrange(10)},0,done,\n"
            )
    return tasks_path, attempts_path


def measure(bench: Bench) -> Iterator[Row]:
    rows = bench.scaled(1_000_000)
    tasks, attempts = write_files(bench.folder, rows, bench.seed)
    size = f"{rows:,} attempts"
    bare = "a bare csv.reader pass", bench.command(sys.executable, "-c", BARE_PASS, attempts)
    command = bench.command(OUTLAY, "summarize", "--tasks", tasks, "--attempts", attempts)
    is_large = bench.size == "large"  # there the API's time is the command's, and a second run takes a minute
    yield Row("summarize", size, command, None if is_large else bench.call(partial(summarize, tasks, attempts)), *bare)

    saved, copy = bench.folder / "saved.csv", bench.folder / "copy.csv"
    with attempts.open(encoding="utf-8") as clean, saved.open("w", encoding="utf-8") as file:
        file.writelines(line.replace("true", "TRUE").replace("false", "FALSE") for line in clean)
    once, forget = replace(bench, repeats=1), partial(copy.unlink, missing_ok=True)
    attempts.unlink()
    command = once.command(OUTLAY, "tidy", saved, "-o", copy)
    api = None if is_large else once.call(partial(tidy, saved, copy), before=forget)
    yield Row("tidy, a change in every row", size, command, api, *bare)
