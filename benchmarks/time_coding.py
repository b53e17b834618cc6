"""Outlay's own work in a coding agent's attempt: two copies of a large repository, the diff, and deleting both."""

import json
import os
import random
import subprocess
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import OUTLAY, Bench, Row, Timing

FILES_A_FOLDER = 40
_CHANGED = {"mode": "equals", "value": "src/0/0.py"}


def measure(bench: Bench) -> Iterator[Row]:
    """A round of one attempt, whose agent does next to nothing. It has no check, which would need a third copy."""
    files = bench.scaled(20_000)
    for objects in ("packed",) if bench.size == "large" else ("packed", "loose"):  # git packs long before that size
        make_repository(bench.folder / objects, files, bench.seed, objects == "loose")
        suite = {
            "max_attempts": 1,
            "workspace": {"repository": objects, "edit": ["src"]},
            "configurations": {"a": {"agent": "claude", "model": "m", "program": ["sh", "-c", "echo >> src/0/0.py"]}},
            "cases": [{"id": "fix", "input": "Fix.", "goal_state": {"changed[0]": _CHANGED}}],
        }
        (bench.folder / "suite.yaml").write_text(json.dumps(suite))
        before = sum(os.times()[2:4])
        timing = bench.command(OUTLAY, "run", "suite.yaml")
        cpu_seconds = (sum(os.times()[2:4]) - before) / bench.repeats
        yield Row("A round of one attempt", f"{files:,} files, {objects}", timing)
        yield Row("Its CPU time, git's included", f"{files:,} files, {objects}", Timing(cpu_seconds))


def make_repository(folder: Path, files: int, seed: int, loose: bool = False) -> None:
    """One commit of files of about 2 kB. Objects are `loose` after `git add`, and packed after `git clone`."""
    chance = random.Random(seed)
    stream = ["commit refs/heads/main\ncommitter Dev <dev@example.test> 1700000000 +0000\ndata 5\nStart\n"]
    for number in range(files):
        text = "".join(f"def f{line}(x):\n    return x + {chance.getrandbits(40)}\n" for line in range(50))
        stream.append(f"M 100644 inline src/{number // FILES_A_FOLDER}/{number}.py\ndata {len(text)}\n{text}\n")
    subprocess.run(["git", "init", "--quiet", "--initial-branch=main", folder], check=True)
    command = ["git", "-c", f"fastimport.unpackLimit={10**9 if loose else 0}", "fast-import", "--quiet"]
    subprocess.run(command, cwd=folder, input="".join(stream).encode(), check=True)
