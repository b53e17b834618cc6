"""`trace`, on another harness's results and on a round with full traces."""

import random
from collections.abc import Iterator
from decimal import Decimal

from benchmarks.harness import OUTLAY, Bench, Row
from benchmarks.time_compare import write_inspect
from outlay import Attempt, Cost, Outcome, Round, Tokens, format_report, trace
from outlay.core.plan import Case, Plan
from outlay.core.usage import Message, ModelCall, ModelUsage, ToolCall

REPEATS = 5
CALLS = 20


def traced_round(bench: Bench, cases: int) -> Round:
    """Runs with full traces, in which no two tool results, of about 300 characters, are alike. One in ten fails."""
    chance = random.Random(bench.seed)

    def call(case: int, step: int, strays: bool) -> ModelCall:
        usage = ModelUsage("gpt-5.4-mini", Tokens(chance.randrange(9000), output=chance.randrange(400)))
        result = Message("tool", chance.randbytes(150).hex(), f"call-{step - 1}")
        tool = ToolCall("refund" if strays else "look_up", {"order": case, "page": step}, f"call-{step}")
        cost = Cost(Decimal(chance.randrange(9000)).scaleb(-6))
        return ModelCall(
            usage.model, (usage,), cost, None, chance.uniform(1, 9), 200, tools=(tool,), messages=(result,)
        )

    def attempt(case: int, repeat: int) -> Attempt:
        fails = chance.random() < 0.1
        calls = tuple(call(case, step, fails and step == 12) for step in range(CALLS))
        return Attempt("v1", f"case-{case}", repeat, Outcome.FAILED if fails else Outcome.PASSED, calls=calls)

    plan = Plan(tuple(Case(f"case-{case}") for case in range(cases)), ("v1",), REPEATS)
    return Round(plan, tuple(attempt(case, repeat + 1) for case in range(cases) for repeat in range(REPEATS)))


def measure(bench: Bench) -> Iterator[Row]:
    runs = bench.scaled(1_000)
    log = write_inspect(bench.folder, runs)
    yield Row(
        "trace on Inspect's results",
        f"{runs:,} runs",
        bench.command(OUTLAY, "trace", log),
        bench.call(lambda: format_report(trace(log))),
    )
    round = traced_round(bench, bench.scaled(80))
    size = f"{len(round.attempts):,} runs of {CALLS} calls"
    yield Row("trace --diff", size, None, bench.call(lambda: format_report(trace(round, diff=True))))
    for format in ("text", "json", "otlp"):
        timing = bench.call(lambda format=format: format_report(trace(round), format))
        yield Row(f"trace --format {format}", size, None, timing)
