"""promptfoo's `--output results.json`. Each prompt and provider is a configuration, and each test a case."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import islice, product
from pathlib import Path
from typing import Any

from msgspec import Struct, field, structs

from outlay.core.errors import OutlayError
from outlay.core.plan import MAX_RUNS, Plan
from outlay.core.round import NO_SPEND, Attempt, FieldScore, Outcome, Round
from outlay.core.stop_reasons import StopReason
from outlay.core.tokens import Tokens
from outlay.importers import harness
from outlay.importers.harness import Count, Repeats, Seconds
from outlay.importers.plans import infer_plan
from outlay.importers.spend import reported_spend

FORMAT = "promptfoo's results"
_ASSERTION_FAILED, _ERROR = 1, 2
_ROW_NUMBER = re.compile(r"Row #\d+")
"""What promptfoo calls a test from a CSV file. It names another test once a row is inserted."""


class _CacheCounts(Struct, rename="camel"):
    cache_read_input_tokens: Count = 0
    cache_creation_input_tokens: Count = 0


class _Usage(Struct, rename="camel"):
    prompt: Count = 0
    completion: Count = 0
    completion_details: _CacheCounts = field(default_factory=_CacheCounts)
    assertions: "_Usage | None" = None

    def tokens(self) -> Tokens | None:
        cache = self.completion_details
        return harness.disjoint_tokens(
            self.prompt, self.completion, cache.cache_read_input_tokens, cache.cache_creation_input_tokens
        )


class _Response(Struct, rename="camel"):
    output: Any = None
    cached: bool | None = None
    token_usage: _Usage | None = None


class _Test(Struct):
    description: Any = None
    vars: dict[str, Any] | None = None
    asserts: Any = field(default=None, name="assert")
    prompts: Any = None
    providers: Any = None
    """These two limit the test to some columns."""


class _Grade(Struct, rename="camel"):
    passed: bool | None = field(default=None, name="pass")
    reason: Any = None
    assertion: Any = None
    metadata: Any = None
    component_results: "list[_Grade | None] | None" = None

    def is_grader_error(self) -> bool:
        """Whether all that failed is a grading model that could not answer, which promptfoo counts as a failure."""
        if failed := [each for each in self.component_results or () if each and not each.passed]:
            return all(each.is_grader_error() for each in failed)
        return isinstance(self.metadata, dict) and bool(self.metadata.get("graderError"))


class _Row(Struct, rename="camel"):
    success: bool
    prompt_idx: Count
    test_idx: Count
    test_case: _Test
    repeat_group_id: str | None = None
    repeat_index: Repeats | None = None
    failure_reason: int | None = None
    error: str | None = None
    grading_result: _Grade | None = None
    response: _Response | None = None
    provider: Any = None
    token_usage: _Usage | None = None
    cost: float | None = None
    latency_ms: Seconds | None = None


class _PromptColumn(Struct):
    id: str = ""
    label: str = ""
    provider: str = ""


class _Stats(Struct, rename="camel"):
    successes: int = 0
    failures: int = 0
    errors: int = 0
    duration_ms: Seconds | None = None


class _Results(Struct):
    results: list[_Row]
    prompts: list[_PromptColumn]
    timestamp: datetime | None = None
    stats: _Stats = field(default_factory=_Stats)


class _Options(Struct):
    repeat: int | None = None


class _Config(Struct):
    tests: Any = None
    scenarios: Any = None


class _File(Struct, rename="camel"):
    results: _Results
    config: _Config = field(default_factory=_Config)
    runtime_options: _Options | None = None


class _Version(Struct):
    version: Any = None


class _FileVersion(Struct):
    results: _Version


def read(path: Path, content: bytes) -> Round:
    harness.check_version(harness.decode(content, _FileVersion, path, FORMAT).results.version, (3,), path, FORMAT)
    file = harness.decode(content, _File, path, FORMAT)
    rows, stats = sorted(file.results.results, key=lambda row: row.test_idx), file.results.stats
    columns, keys = _column_names(file.results.prompts), list(map(_repeat_key, rows))
    if any(row.prompt_idx >= len(columns) for row in rows):
        raise OutlayError("a result is of a prompt that the file does not list", "export the round again", path)
    ran = {key: row.test_case for key, row in zip(keys, rows, strict=True)}
    unrun = _tests_without_rows(file.config, list(ran.values()))
    tests = _by_case_name([*ran.values(), *(unrun or ())])
    case_of, attempts = dict(zip(ran, tests, strict=False)), []
    seen: Counter[tuple[int, str]] = Counter()
    for key, row in zip(keys, rows, strict=True):
        seen[row.prompt_idx, key] += 1
        repeat = seen[row.prompt_idx, key] if row.repeat_index is None else row.repeat_index + 1
        attempts.append(_attempt(row, columns[row.prompt_idx], case_of[key], repeat))

    # A test may ask for more repeats than the round does.
    options = file.runtime_options
    repeats = max([options.repeat or 1, *(each.repeat for each in attempts)]) if options else None
    plan = infer_plan(attempts, None if unrun is None else tests, repeats, columns)
    left_out = _left_out(file.results, columns, tests) - {(each.configuration, each.case) for each in attempts}
    tasks = {name: (test.vars, test.asserts) for name, test in tests.items()}
    disagreement = list(_notes_on_summary(stats, rows))
    round = harness.recorded_round(path, "promptfoo", _without(plan, left_out), attempts, tasks, disagreement)
    return replace(
        round,
        elapsed_seconds=stats.duration_ms / 1000 if stats.duration_ms and not disagreement else None,
        started_at=harness.known_instant(file.results.timestamp),
        goal_digests={case: round.goal_digests[case] for case in case_of.values()},  # only a row has all its assertions
    )


def _left_out(results: _Results, columns: Sequence[str], tests: dict[str, _Test]) -> set[tuple[str, str]]:
    """The configurations and cases that a test's `prompts` or `providers` keep apart."""
    ids = {row.prompt_idx: str(row.provider.get("id")) for row in results.results if isinstance(row.provider, dict)}
    return {
        (columns[at], name)
        for name, test in tests.items()
        for at, column in enumerate(results.prompts)
        if not _allows(test.prompts, column.label, column.id)
        or not _allows(test.providers, column.provider, ids.get(at))
    }


def _allows(references: Any, label: str, id: str | None) -> bool:
    """Whether a test's `prompts` or `providers` take in a column: by name, by `prefix*`, or by `group` of `group:name`.

    A provider's id is known only from its rows. Without it a column may have been planned, and stays in the plan.
    """
    if not isinstance(references, list) or (id is None and references):
        return True
    prefixes = tuple(each[:-1] if each.endswith("*") else f"{each}:" for each in map(str, references))
    return any(name in references or name.startswith(prefixes) for name in (label, id or label))


def _without(plan: Plan, left_out: set[tuple[str, str]]) -> Plan:
    """The plan less those pairs, and less any configuration or case that then has nothing planned."""
    names = tuple(name for name in plan.configurations if any((name, case.id) not in left_out for case in plan.cases))
    cases = tuple(case for case in plan.cases if any((name, case.id) not in left_out for name in names))
    if not (left_out and names):
        return plan
    kept = frozenset(left_out & set(product(names, (case.id for case in cases))))
    return replace(plan, configurations=names, cases=cases, left_out=kept)


def _column_names(columns: Sequence[_PromptColumn]) -> list[str]:
    several_prompts = len({column.label for column in columns}) > 1
    return harness.unique_names(
        f"{column.provider}, {' '.join(column.label.split())[:60]}" if several_prompts else column.provider
        for column in columns
    )


def _repeat_key(row: _Row) -> str:
    """What a test's repeats have in common. `testIdx` changes on every repeat."""
    if row.repeat_group_id or row.repeat_index is not None:
        return row.repeat_group_id or str(row.test_idx)
    test = row.test_case
    return json.dumps([test.description, test.vars, test.asserts], sort_keys=True)


def _tests_without_rows(config: _Config, ran: Sequence[_Test]) -> list[_Test] | None:
    """The planned tests that left no row. None if the config does not list them one by one."""
    if config.scenarios or not isinstance(config.tests, list) or not all(isinstance(t, dict) for t in config.tests):
        return None
    planned = [
        _Test(test.get("description"), test.get("vars") or {}, None, test.get("prompts"), test.get("providers"))
        for test in config.tests
    ]
    if not all(isinstance(test.vars, dict) for test in planned):
        return None
    # promptfoo makes a test of each item of a list, unless it is told not to. Rows that keep theirs show which.
    kept = {name for test in ran for name, value in (test.vars or {}).items() if isinstance(value, list)}
    planned = list(islice((each for test in planned for each in _expanded(test, kept)), MAX_RUNS + 1))
    if len(ran) >= len(planned):
        return []
    own = {name for test in planned for name in test.vars or ()}  # a row also has the default test's variables

    def key(test: _Test) -> str:
        return harness.digest([test.description, {k: v for k, v in (test.vars or {}).items() if k in own}])

    left, unrun = Counter(map(key, ran)), []
    for test in planned:
        left[key(test)] -= 1
        if left[key(test)] < 0:
            unrun.append(test)
    return unrun if len(ran) + len(unrun) == len(planned) else None


def _expanded(test: _Test, kept: set[str]) -> Iterator[_Test]:
    variables = test.vars or {}
    choices = [
        each if each and isinstance(each, list) and name not in kept else [each] for name, each in variables.items()
    ]
    for values in product(*choices):
        yield structs.replace(test, vars=dict(zip(variables, values, strict=True)))


def _by_case_name(tests: Sequence[_Test]) -> dict[str, _Test]:
    """A test is named by its description if it alone has it, or else by its variables too, so that two rounds agree."""
    described = Counter(str(test.description) for test in tests)

    def name(test: _Test) -> str:
        description = str(test.description or "")
        if test.vars and _ROW_NUMBER.fullmatch(description):
            description = ""
        if description and described[description] == 1:
            return description
        variables = ", ".join(f"{key}={value}" for key, value in sorted((test.vars or {}).items()))
        if len(variables) > 60:
            variables = f"{variables[:50]}… {harness.digest(variables)}"
        return f"{description} {variables}".strip() or "test"

    return dict(zip(harness.unique_names(map(name, tests)), tests, strict=True))


def _attempt(row: _Row, configuration: str, case: str, repeat: int) -> Attempt:
    response = row.response or _Response()
    usage = row.token_usage or response.token_usage or _Usage()
    grading = usage.assertions and usage.assertions.tokens()
    attempt = Attempt(
        configuration,
        case,
        repeat,
        Outcome.UNJUDGED,
        output=response.output,
        spend=reported_spend(usage.tokens(), harness.known_dollars(row.cost)),
        judge_spend=reported_spend(grading, None) if grading else NO_SPEND,
        seconds=row.latency_ms / 1000 if row.latency_ms else None,
    )
    if response.cached:
        return harness.as_cached(attempt)
    # `error` holds the text of a failed assertion too.
    if row.failure_reason == _ERROR or not (
        row.success or row.failure_reason == _ASSERTION_FAILED or row.grading_result
    ):
        return harness.with_error(attempt, row.error or "")
    if row.success and not (row.test_case.asserts or (row.grading_result and row.grading_result.component_results)):
        error = "the test has no assertion, so any answer would pass"
        return replace(attempt, stop_reason=StopReason.NO_VERDICT, error=error)
    if row.success:
        return replace(attempt, outcome=Outcome.PASSED)
    if row.grading_result and row.grading_result.is_grader_error():
        return replace(attempt, stop_reason=StopReason.GRADER_ERROR, error=row.error or "")
    parts = (row.grading_result.component_results or ()) if row.grading_result else ()
    scores = tuple(_failed_score(part) for part in parts if part and not part.passed)
    return replace(
        attempt, outcome=Outcome.FAILED, stop_reason="assertion failed", error=row.error or "", scores=scores
    )


def _failed_score(grade: _Grade) -> FieldScore:
    kind = grade.assertion.get("type") if isinstance(grade.assertion, dict) else None
    return FieldScore(str(kind or "assertion"), harness.RECORDED, False, detail=str(grade.reason or "")[:2000])


def _notes_on_summary(stats: _Stats, rows: Sequence[_Row]) -> Iterator[str]:
    passed = sum(row.success for row in rows)
    if (stats.successes, stats.failures + stats.errors) != (passed, len(rows) - passed):
        claimed = f"{stats.successes:,} passed and {stats.failures + stats.errors:,} did not"
        yield f"promptfoo's own summary says {claimed}, but its rows say {passed:,} and {len(rows) - passed:,}."
