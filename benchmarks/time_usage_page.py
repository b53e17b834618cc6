"""Writing the usage page for 5,000 sessions, then opening and narrowing it in Chromium."""

import json
import random
import shutil
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median

import outlay
from benchmarks.harness import OUTLAY, Bench, Row, Timing
from benchmarks.time_reports import OFFLINE

MODELS = ("claude-sonnet-4-6", "claude-opus-4-6", "claude-haiku-4-5")
TOOLS = ("Read", "Bash", "Edit", "Grep", "Write", "Glob", "mcp__docs__search")
# The chart is drawn last. Each script gives the milliseconds until the frame after it.
CHARTED = """const charted = async (earlier) => {
    const chart = () => Chart.getChart(document.querySelector("canvas"));
    do await new Promise(requestAnimationFrame); while (!chart() || chart() === earlier);
    await new Promise(requestAnimationFrame);
    return performance.now();
};"""
OPENED = f"async () => {{ {CHARTED} return charted(); }}"
CLICKED = f"""async (selector) => {{ {CHARTED}
    const [start, earlier] = [performance.now(), Chart.getChart(document.querySelector("canvas"))];
    document.querySelector(selector).click();
    return (await charted(earlier)) - start;
}}"""
CLICKS = {"Narrow it to a model": '[aria-label="Models"] .choose', "Clear the selection": "#selection .clear"}


def write_sessions(folder: Path, sessions: int, seed: int) -> None:
    """Four months of 40 projects. A session has a title and 12 requests, and changes its model twice."""
    chance, logs = random.Random(seed), folder / ".claude/projects/p"
    logs.mkdir(parents=True)
    for number in range(sessions):
        at, held = datetime(2026, 9, 1, tzinfo=UTC) + timedelta(minutes=chance.randrange(120 * 1440)), 0
        shared = {"sessionId": chance.randbytes(16).hex(), "cwd": f"/work/project-{chance.randrange(40)}"}
        shared["gitBranch"] = f"feature/{chance.randrange(sessions // 5 + 1)}"
        lines = [(at, "user", {"content": f"Task {number}: 結帳時可以輸入優惠碼, and show the discount in the basket"})]
        for step in range(12):
            at, id, written = at + timedelta(minutes=2), f"{number}-{step}", chance.randrange(9_000)
            usage = {"input_tokens": 3, "output_tokens": chance.randrange(900)}
            usage |= {"cache_read_input_tokens": held, "cache_creation_input_tokens": written}
            call = {"type": "tool_use", "id": id, "name": chance.choice(TOOLS), "input": {}}
            reply = {"id": id, "model": MODELS[step // 4], "stop_reason": "tool_use", "usage": usage, "content": [call]}
            result = {"content": [{"type": "tool_result", "tool_use_id": id, "content": "ok"}]}
            lines += [(at, "assistant", reply), (at + timedelta(seconds=1), "user", result)]
            held += written
        with (logs / f"{number}.jsonl").open("w", encoding="utf-8") as log:
            for line, (at, role, message) in enumerate(lines):
                record = {"type": role, "message": {"role": role, **message}, "timestamp": at.isoformat(), **shared}
                ids = {"uuid": f"{number}-{line}", "requestId": f"req-{number}-{line}"}
                print(json.dumps(record | ids, separators=(",", ":")), file=log)


def time_in_browser(bench: Bench, browser: str, path: Path) -> dict[str, Timing]:
    from playwright.sync_api import sync_playwright

    milliseconds = {job: [] for job in ("Open it in Chromium", *CLICKS)}
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=browser, args=OFFLINE, env=bench.environment)
        for _ in range(bench.repeats):
            page = chromium.new_page(offline=True)
            page.goto(path.as_uri())
            milliseconds["Open it in Chromium"].append(page.evaluate(OPENED))
            for job, selector in CLICKS.items():
                milliseconds[job].append(page.evaluate(CLICKED, selector))
            page.close()
    return {job: Timing(median(each) / 1000) for job, each in milliseconds.items()}


def measure(bench: Bench) -> Iterator[Row]:
    sessions, page = bench.scaled(5_000), bench.folder / "usage.html"
    write_sessions(bench.folder, sessions, bench.seed)
    outlay.sync()
    if bench.size == "large":  # one wait is long enough
        command, api = replace(bench, repeats=1).command(OUTLAY, "-o", page), None
    else:
        command = bench.command(OUTLAY, "-o", page)
        api = bench.call(lambda: outlay.format_report(outlay.usage(timelines=True), "html"))
    size = f"{sessions:,} sessions, {page.stat().st_size / 1e6:.1f} MB"
    yield Row("Write the page", size, command, api)
    if browser := shutil.which("chromium") or shutil.which("google-chrome"):
        for job, timing in time_in_browser(bench, browser, page).items():
            yield Row(job, size, timing)
