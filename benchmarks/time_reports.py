"""Writing a round's reports, and opening its page in Chromium."""

import json
import random
import shutil
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.harness import OUTLAY, Bench, Row, Timing
from benchmarks.time_trace import CALLS, REPEATS, traced_round
from outlay import format_report, gate

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
# Two frames, so that the first has been painted.
PAINTED = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(() => done(performance.now()))))"


def write_round(bench: Bench, cases: int) -> tuple[Path, Path]:
    """Runs whose outputs, of about 500 bytes, are scored against goal states. One in ten fails."""
    chance = random.Random(bench.seed)
    case_file, run_file = bench.folder / "cases.jsonl", bench.folder / "runs.jsonl"
    with case_file.open("w", encoding="utf-8") as planned, run_file.open("w", encoding="utf-8") as made:
        for number in range(cases):
            flags = [f"{line}:conflict" for line in chance.sample(range(9), 3)]
            goal_state = {
                "flags": {"mode": "exact_set", "values": flags},
                "goal": {"mode": "must_include", "keywords": []},
            }
            case = {
                "id": f"case-{number}",
                "input": {"ticket": "結帳時可以輸入優惠碼。" * 10},
                "goal_state": goal_state,
            }
            print(json.dumps(case, ensure_ascii=False), file=planned)
            for repeat in range(1, REPEATS + 1):
                output = {
                    "flags": flags if chance.random() < 0.9 else [*flags[1:], "9:mismatch"],
                    "goal": "Let a shopper apply one coupon at checkout",
                    "scope": [f"使用者可以輸入優惠碼並看到折扣 {chance.random()}" for _ in range(5)],
                }
                spend = {"input_tokens": chance.randrange(3000), "output_tokens": 400, "seconds": chance.uniform(2, 9)}
                run = {"case": case["id"], "run": repeat, "output": output, "model": "gpt-5.4-mini", **spend}
                print(json.dumps(run, ensure_ascii=False), file=made)
    return run_file, case_file


def time_to_paint(bench: Bench, browser: str, path: Path) -> Timing:
    from playwright.sync_api import sync_playwright

    seconds = []
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=browser, args=OFFLINE, env=bench.environment)
        for _ in range(bench.repeats):
            page = chromium.new_page(offline=True)
            page.goto(path.as_uri())
            page.locator(".step-list:empty").wait_for(state="detached")
            seconds.append(page.evaluate(PAINTED) / 1000)
            page.locator("#grid .run").first.wait_for()
            page.close()
    return Timing(median(seconds))


def measure(bench: Bench) -> Iterator[Row]:
    cases = bench.scaled(2_000)
    runs, planned = write_round(bench, cases)
    size = f"{cases * REPEATS:,} runs"
    for format in ("html", "junit", "markdown"):
        flags = ("--cases", planned, "--repeats", REPEATS, "--format", format, "-o", f"report.{format}")
        yield Row(
            f"Read, score and write {format}",
            size,
            bench.command(OUTLAY, "gate", runs, *flags, status=(0, 1)),
            bench.call(lambda format=format: format_report(gate(runs, cases=planned, repeats=REPEATS), format)),
        )
    if browser := shutil.which("chromium") or shutil.which("google-chrome"):
        pages = {size: bench.folder / "report.html"}
        if bench.size != "large":  # two million calls would take minutes to make up
            pages[f"{size} of {CALLS} calls"] = traced = bench.folder / "traced.html"
            traced.write_text(format_report(traced_round(bench, cases), "html"), encoding="utf-8")
        for runs_of, page in pages.items():
            described = f"{runs_of}, {page.stat().st_size / 1e6:.1f} MB"
            yield Row("Open the page in Chromium", described, time_to_paint(bench, browser, page))
