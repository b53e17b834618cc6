"""Merging a team's exports, and reporting on the result. The usual size is 500,000 requests; the large, 5 million."""

import json
import random
import shutil
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import pairwise

import outlay
from benchmarks.harness import OUTLAY, Bench, Row, Timing
from benchmarks.make_logs import CLAUDE_MODELS
from outlay.core.dates import format_instant
from outlay.files.home import data_folder
from outlay.spending.exchange import Exported, write_rows

MACHINES, DAYS = 20, 270
FIRST_DAY = datetime(2026, 4, 1, tzinfo=UTC)


def machine_requests(source: str, requests: int, rng: random.Random) -> Iterator[Exported]:
    """Sessions of about 60 requests, some 15 seconds apart, over nine months."""
    left = 0
    for _ in range(requests):
        if not left:
            left, at = int(rng.lognormvariate(3.5, 1.1)) + 1, FIRST_DAY + timedelta(days=DAYS * rng.random())
            place = f"project-{rng.randrange(40)}", f"feature/T-{rng.randrange(2000)}", f"{rng.getrandbits(128):032x}"
            offer = rng.choice(CLAUDE_MODELS), "", "standard", ""
        left, at = left - 1, at + timedelta(milliseconds=rng.randrange(30_000))
        counts = rng.randrange(40), rng.randrange(170_000), 0, rng.randrange(6_000), rng.randrange(1, 900), 0
        id, flags = f"{rng.getrandbits(64):016x}", (False, False, False, False)
        yield Exported(1, id, at, source, "claude", *place, *offer, *counts, None, "request", *flags, 1)


def cursor_lines(rows: int, rng: random.Random) -> Iterator[str]:
    yield "Date,User,Kind,Model,Input (w/ Cache Write),Input (w/o Cache Write),Cache Read,Output Tokens,Cost\n"
    for row in machine_requests("", rows, rng):
        counts = f"{row.cache_write_1h},{row.input},{row.cache_read},{row.output}"
        yield f"{format_instant(row.at)},{row.project}@shop.test,On-Demand,{row.model},{counts},{rng.random():.2f}\n"


def cost_report(rng: random.Random) -> dict[str, object]:
    """Anthropic's, with a line for each model and kind of token."""
    days = [format_instant(FIRST_DAY + timedelta(days=number)) for number in range(DAYS + 1)]
    models = list(CLAUDE_MODELS) * 5
    data = [
        {
            "starting_at": start,
            "ending_at": end,
            "results": [{"amount": f"{rng.random() * 900:.4f}", "currency": "USD", "model": each} for each in models],
        }
        for start, end in pairwise(days)
    ]
    return {"data": data, "has_more": False}


def measure(bench: Bench) -> Iterator[Row]:
    each, rng = bench.scaled(500_000) // MACHINES, random.Random(bench.seed)
    files = [bench.folder / f"machine-{number}.jsonl" for number in range(MACHINES)]
    for path in files:
        with path.open("wb") as file:
            write_rows(file, "jsonl", machine_requests(path.stem, each, rng))
    size = f"{each * MACHINES:,} requests"
    once, is_large = replace(bench, repeats=1), bench.size == "large"
    quick = once if is_large else bench

    def forget() -> None:
        shutil.rmtree(data_folder(), ignore_errors=True)

    def slow_call(function: Callable[[], object], **options: Callable[[], object]) -> Timing | None:
        """Left out at the large size, where it would only repeat the command's long wait."""
        return None if is_large else once.call(function, **options)

    api = slow_call(partial(outlay.merge, files), before=forget)
    yield Row(f"Merge {MACHINES} exports", size, once.command(OUTLAY, "merge", *files, before=forget), api)
    if outlay.usage().totals.requests != each * MACHINES:
        raise RuntimeError("the merge lost or added requests")
    again = once.command(OUTLAY, "merge", files[0]), slow_call(partial(outlay.merge, files[0]))
    yield Row("Merge one of them again", size, *again)
    for by in ("day", "source", "month,project", "day,model", "session"):
        command = quick.command(OUTLAY, "--by", by, "--json")
        yield Row(f"Report by {by}", size, command, quick.call(partial(outlay.usage, by)))
    page = slow_call(lambda: outlay.format_report(outlay.usage(timelines=True), "html"))
    yield Row("Report as HTML", size, quick.command(OUTLAY, "--format", "html"), page)
    parquet = bench.folder / "team.parquet"
    export = once.command(OUTLAY, "export", "-o", parquet), slow_call(partial(outlay.export, parquet))
    yield Row("Export as Parquet", size, *export)
    bill = bench.folder / "bill.json"
    bill.write_text(json.dumps(cost_report(rng)))
    reconciled = quick.command(OUTLAY, "reconcile", bill), quick.call(partial(outlay.reconcile, bill))
    yield Row(f"Reconcile {DAYS} days by model", size, *reconciled)
    removal = once.command(OUTLAY, "merge", "--remove", files[0].stem)
    yield Row("Remove one source", size, removal, slow_call(partial(outlay.merge, remove=files[1].stem)))
    events = bench.folder / "usage-events.csv"
    events.write_text("".join(cursor_lines(each * 2, rng)))
    api = slow_call(partial(outlay.merge, events), before=forget)
    yield Row("Merge Cursor's CSV", f"{each * 2:,} rows", once.command(OUTLAY, "merge", events, before=forget), api)
