"""`changes` on a long history, in which branches were merged, squashed, rebased or left."""

import json
import random
import sqlite3
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import outlay
from benchmarks.harness import OUTLAY, Bench, Row
from outlay.ledger.store import ledger_path

FATES = ("merge", "squash", "squash", "rebase", "left")
FILES, REQUESTS_A_BRANCH, SECONDS = 2000, 40, 365 * 86_400
LONGEST_FILE = 3000


def measure(bench: Bench) -> Iterator[Row]:
    commits, branches, root = bench.scaled(20_000), bench.scaled(500), bench.folder / "shop"
    merged = make_history(bench.folder, root, commits, branches, bench.seed)
    states = Counter(change.state for change in outlay.changes(project_root=root).changes)  # this also scans the logs
    if states["merged"] != merged or states["unknown"] or states.total() != branches:
        raise RuntimeError(f"{merged} of {branches} branches were merged, but found {states}")

    def forget() -> None:
        with closing(sqlite3.connect(ledger_path())) as ledger:
            ledger.executescript("DELETE FROM outcomes; DELETE FROM commit_paths")

    def commit() -> None:
        identity = "-c", "user.name=Dev", "-c", "user.email=dev@example.test"
        subprocess.run(["git", *identity, "commit", "-q", "--allow-empty", "-m", "More"], cwd=root, check=True)

    size, command = f"{commits:,} commits, {branches:,} branches", (OUTLAY, "changes", "--project-root", root)
    for job, before in (("First changes", forget), ("Changes again", lambda: None), ("After a commit", commit)):
        api = bench.call(lambda: outlay.changes(project_root=root), before=before)
        yield Row(job, size, bench.command(*command, before=before), api)


def make_history(home: Path, root: Path, commits: int, branches: int, seed: int) -> int:
    """A year's history with a Claude Code session on each branch. Returns how many branches were merged."""
    rng, stream, marks = random.Random(seed), [], iter(range(1, 1 << 62))
    paths = [f"src/{n % 10}/{n // 10 % 10}/file-{n}.py" for n in range(FILES)]
    texts = dict.fromkeys(paths, "pass\n")
    step, now = SECONDS // commits, int(time.time()) - SECONDS - 86_400

    def edits() -> dict[str, str]:
        """A few files are changed far more often than the rest. None grows past about 100 lines."""
        chosen = {paths[int(FILES * rng.random() ** 2)] for _ in range(rng.randint(1, 3))}
        return {path: f"{texts[path][-LONGEST_FILE:]}value = {rng.random()}\n" for path in sorted(chosen)}

    def commit(ref: str, subject: str, files: dict[str, str], *parents: int, authored: int = 0) -> int:
        mark, who = next(marks), "Dev <dev@example.test>"
        stream.append(f"commit refs/heads/{ref}\nmark :{mark}\nauthor {who} {authored or now} +0000\n")
        stream.append(f"committer {who} {now} +0000\ndata {len(subject)}\n{subject}\n")
        stream.extend(f"{word} :{parent}\n" for word, parent in zip(("from", "merge"), parents, strict=False))
        stream.extend(f"M 644 inline {path}\ndata {len(text)}\n{text}\n" for path, text in files.items())
        if ref == "main":
            texts.update(files)
        return mark

    main, merged = commit("main", "Begin", dict(texts)), 0
    (logs := home / ".claude/projects/shop").mkdir(parents=True)
    for number in range(branches):
        name, fate, tip, steps = f"topic-{number}", FATES[number % len(FATES)], main, []
        _write_session(logs, root, name, now)
        for part in range(3):
            now += step
            steps.append((f"Part {part} of {name}", edits(), now))
            tip = commit(name, *steps[-1][:2], tip)
        now += step
        main = commit("main", "Meanwhile", {f"notes/{number % 20}": f"{number}\n"}, main)
        whole = {path: text for _, files, _ in steps for path, text in files.items()}
        if fate == "rebase":
            for subject, files, authored in steps:
                main = commit("main", subject, files, main, authored=authored)
        elif fate != "left":
            main = commit("main", f"Add {name}", whole, main, *([tip] if fate == "merge" else []))
        merged += fate != "left"
        for _ in range(commits // branches - 5):
            now += step
            main = commit("main", "Other work", edits(), main)
    subprocess.run(["git", "init", "-q", "-b", "main", root], check=True)
    subprocess.run(["git", "fast-import", "--quiet"], cwd=root, input="".join(stream).encode(), check=True)
    for arguments in (["repack", "-adfq"], ["pack-refs", "--all"], ["reset", "-q", "--hard"]):  # as in a clone
        subprocess.run(["git", *arguments], cwd=root, check=True)
    return merged


def _write_session(logs: Path, root: Path, branch: str, start: int) -> None:
    with open(logs / f"{branch}.jsonl", "w", encoding="utf-8") as file:
        for number in range(REQUESTS_A_BRANCH):
            name, usage = f"{branch}-{number}", {"input_tokens": 9, "output_tokens": 900}
            line = {"type": "assistant", "uuid": name, "sessionId": branch, "cwd": str(root), "gitBranch": branch}
            line["timestamp"] = f"{datetime.fromtimestamp(start + 30 * number + 1, UTC):%Y-%m-%dT%H:%M:%SZ}"
            message = {"id": name, "model": "claude-sonnet-4-6", "stop_reason": "end_turn", "usage": usage}
            print(json.dumps(line | {"requestId": name, "message": message}, separators=(",", ":")), file=file)
