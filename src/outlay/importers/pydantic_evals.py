"""A pydantic-evals report, as `EvaluationReportAdapter.dump_json` writes it."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct, field

from outlay.core.plan import DEFAULT_CONFIGURATION
from outlay.core.round import Attempt, Outcome, Round
from outlay.core.stop_reasons import StopReason
from outlay.importers import harness
from outlay.importers.harness import Seconds
from outlay.importers.plans import infer_plan
from outlay.importers.spend import reported_spend

FORMAT = "pydantic-evals' report"
_REPEAT = re.compile(r" \[(\d{1,9})/(\d{1,9})\]$")
_Tokens = Annotated[float, Meta(ge=0, le=1e15)]


class _Metrics(Struct):
    """A run's usage. Tracing names the cache's counts in two ways."""

    input_tokens: _Tokens = 0
    output_tokens: _Tokens = 0
    cache_read_tokens: _Tokens = 0
    cache_write_tokens: _Tokens = 0
    cache_read: _Tokens = field(default=0, name="cache_read.input_tokens")
    cache_write: _Tokens = field(default=0, name="cache_creation.input_tokens")
    cost: float | None = None


class _Assertion(Struct):
    value: bool
    reason: str | None = None


class _EvaluatorFailure(Struct):
    name: str = "evaluator"
    error_message: str = ""


class _Run(Struct):
    name: str
    source_case_name: str | None = None
    inputs: Any = None
    expected_output: Any = None
    output: Any = None
    metrics: _Metrics = field(default_factory=_Metrics)
    assertions: dict[str, _Assertion] = {}
    evaluator_failures: list[_EvaluatorFailure] = []
    task_duration: Seconds | None = None
    error_message: str | None = None


class _Report(Struct):
    cases: list[_Run]
    failures: list[_Run] = []


def read(path: Path, content: bytes) -> Round:
    report = harness.decode(content, _Report, path, FORMAT)
    attempts, tasks, repeats = [], {}, 1
    for run in (*report.cases, *report.failures):
        # The repeat is only in the name, as in `c01 [2/3]`.
        numbers = _REPEAT.search(run.name) if run.source_case_name else None
        repeats = max(repeats, int(numbers[2]) if numbers else 1)
        attempts.append(_attempt(run, int(numbers[1]) if numbers else 1))
        tasks[attempts[-1].case] = run.inputs, run.expected_output
    return harness.recorded_round(path, "pydantic-evals", infer_plan(attempts, None, repeats), attempts, tasks)


def _attempt(run: _Run, repeat: int) -> Attempt:
    used = run.metrics
    cache = used.cache_read or used.cache_read_tokens, used.cache_write or used.cache_write_tokens
    tokens = harness.disjoint_tokens(*map(int, (used.input_tokens, used.output_tokens, *cache)))
    attempt = Attempt(
        DEFAULT_CONFIGURATION,
        run.source_case_name or run.name,
        repeat,
        Outcome.UNJUDGED,
        output=run.output,
        spend=reported_spend(tokens, harness.known_dollars(used.cost)),
        seconds=run.task_duration,
    )
    if run.error_message is not None:
        return harness.with_error(attempt, run.error_message)
    verdicts: dict[str, bool | None] = {name: each.value for name, each in run.assertions.items()}
    for failure in run.evaluator_failures:
        verdicts[f"{failure.name} (raised)"] = None
        attempt = replace(attempt, stop_reason=StopReason.GRADER_ERROR, error=failure.error_message)
    return harness.with_verdicts(attempt, verdicts, {name: each.reason or "" for name, each in run.assertions.items()})
