"""Checks attempts against the manifest and each other, and sums them.

Memory grows with the plan, and not with the rows.
"""

from collections.abc import Iterable, Iterator
from decimal import MAX_EMAX, MIN_EMIN, ROUND_HALF_EVEN, Context, Decimal, localcontext
from itertools import compress, islice
from operator import not_
from typing import Any, NamedTuple

from outlay.accounting.columns import ATTEMPT_RULES, COST, COST_COLUMNS, EXACT_ZERO, parse_batch, with_totals_named
from outlay.accounting.manifest import Manifest, sorted_by_line
from outlay.accounting.report import ConfigurationSummary
from outlay.core.errors import MAX_PROBLEMS, OutlayError, Problem, Problems, quoted
from outlay.core.money import EXACT, Basis, Cost
from outlay.files.cells import comparable_name
from outlay.files.table import Batch, Table
from outlay.files.text import StrPath

MIN_PRECISION = 50
MAX_PAIRS = 50_000_000
"""Configurations times tasks."""

_MAX_TASKS_SEARCHED = 20_000  # for a near match to an unknown id
_MAX_MARKED_ATTEMPT = 59
_FIRST_ACCEPTED, _LATER_ACCEPTED = 1, 2


class AttemptRow(NamedTuple):
    """One attempt. A plain tuple in this order serves as well, and is faster to make."""

    line: int
    configuration: str
    currency: str
    task: int
    """Its position in the manifest."""
    number: int
    accepted: bool
    known_cost: Decimal
    cost_is_unknown: bool
    input_uncached_tokens: int
    input_cached_tokens: int
    output_tokens: int
    seconds: Decimal
    review_minutes: Decimal
    fix_minutes: Decimal


class ConfigurationTotals:
    """One configuration's sums so far."""

    def __init__(self, currency: str | None, tasks: int) -> None:
        self.currency = currency
        self.numbers = [0] * tasks
        """For each task, a bit for each attempt number seen. Bit 0 stands for all the high ones."""
        self.high_numbers: set[int] = set()
        """`number * tasks + task` for each of those."""
        self.acceptances = bytearray(tasks)
        self.accepted_attempts = self.failed_attempts = self.unknown_costs = self.unknown_failed_costs = 0
        self.input_uncached_tokens = self.input_cached_tokens = self.output_tokens = 0
        self.accepted_cost = self.failed_cost = self.seconds = self.review_minutes = self.fix_minutes = EXACT_ZERO

    def last_number(self, task: int) -> int:
        """The highest attempt number of a task, or 0."""
        tasks = len(self.numbers)
        high = (key // tasks for key in self.high_numbers if key % tasks == task)
        return max(high, default=(self.numbers[task] >> 1).bit_length())


class Conflict(NamedTuple):
    """A row that repeats an earlier attempt, or is in another currency than its configuration's."""

    line: int
    is_duplicate: bool


class AttemptTotals:
    """The running totals of every configuration's attempts at a manifest's tasks."""

    def __init__(self, manifest: Manifest, basis: Basis) -> None:
        self.manifest = manifest
        self.basis = basis
        self.by_configuration: dict[str, ConfigurationTotals] = {}

    def add(self, rows: Iterable[AttemptRow]) -> list[Conflict]:
        """Add attempts, and return those that conflict with earlier ones. The loop is hot, and so calls nothing."""
        conflicts = []
        by_configuration, tasks = self.by_configuration, len(self.manifest.positions)
        with localcontext(EXACT):
            for (
                line, configuration, currency, task, number, accepted, cost, cost_is_unknown,
                uncached, cached, output, seconds, review_minutes, fix_minutes,
            ) in rows:  # fmt: skip
                totals = by_configuration.get(configuration) or self._add_configuration(configuration, currency)
                if currency != totals.currency:
                    conflicts.append(Conflict(line, is_duplicate=False))

                seen = totals.numbers[task]
                if number <= _MAX_MARKED_ATTEMPT:
                    totals.numbers[task] = marked = seen | 1 << number
                    is_duplicate = marked == seen
                else:
                    totals.numbers[task] = seen | 1
                    is_duplicate = (key := number * tasks + task) in totals.high_numbers
                    totals.high_numbers.add(key)
                if is_duplicate:
                    conflicts.append(Conflict(line, is_duplicate=True))

                if accepted:
                    totals.acceptances[task] |= _FIRST_ACCEPTED if number == 1 else _LATER_ACCEPTED
                    totals.accepted_attempts += 1
                    totals.accepted_cost += cost
                else:
                    totals.failed_attempts += 1
                    totals.failed_cost += cost
                if cost_is_unknown:
                    totals.unknown_costs += 1
                    totals.unknown_failed_costs += not accepted
                totals.input_uncached_tokens += uncached
                totals.input_cached_tokens += cached
                totals.output_tokens += output
                totals.seconds += seconds
                totals.review_minutes += review_minutes
                totals.fix_minutes += fix_minutes
        return conflicts

    def summaries(self, planned: Iterable[str] = ()) -> Iterator[ConfigurationSummary]:
        """A summary for each configuration that has an attempt or is `planned`, sorted by name."""
        for configuration in sorted({*self.by_configuration, *planned}):
            totals = self.by_configuration.get(configuration) or ConfigurationTotals(None, len(self.manifest.positions))
            yield self._summary(configuration, totals)

    def _add_configuration(self, configuration: str, currency: str) -> ConfigurationTotals:
        configurations, tasks = len(self.by_configuration) + 1, len(self.manifest.positions)
        if configurations * tasks > MAX_PAIRS:
            cause = f"{configurations:,} configurations of {tasks:,} tasks are over the limit of {MAX_PAIRS:,} pairs"
            raise OutlayError(cause, "check the configuration column, or summarize fewer at a time")
        totals = self.by_configuration[configuration] = ConfigurationTotals(currency, tasks)
        return totals

    def _summary(self, configuration: str, totals: ConfigurationTotals) -> ConfigurationSummary:
        planned = len(totals.numbers)
        not_attempted = tuple(sorted(compress(self.manifest.positions, map(not_, totals.numbers))))
        attempts = totals.accepted_attempts + totals.failed_attempts
        accepted = planned - totals.acceptances.count(0)
        known = _without_exponent(EXACT.add(totals.accepted_cost, totals.failed_cost), attempts - totals.unknown_costs)
        failed = _without_exponent(totals.failed_cost, totals.failed_attempts)
        currency = totals.currency if self.basis == "billed" else "USD"
        has_unit_cost = accepted and not not_attempted and not totals.unknown_costs
        return ConfigurationSummary(
            configuration=configuration,
            currency=currency,
            status="missing" if not attempts else "incomplete" if not_attempted else "complete",
            planned_tasks=planned,
            observed_tasks=planned - len(not_attempted),
            not_attempted=not_attempted,
            attempts=attempts,
            unique_accepted_tasks=accepted,
            first_attempt_successful_tasks=accepted - totals.acceptances.count(_LATER_ACCEPTED),
            cost=Cost(known, totals.unknown_costs, currency or "", self.basis),
            cost_per_accepted_task=_context_for(known, accepted, 2).divide(known, accepted) if has_unit_cost else None,
            failed_attempts=totals.failed_attempts,
            failed_cost=Cost(failed, totals.unknown_failed_costs, currency or "", self.basis),
            input_uncached_tokens=totals.input_uncached_tokens,
            input_cached_tokens=totals.input_cached_tokens,
            output_tokens=totals.output_tokens,
            cumulative_attempt_duration_seconds=_without_exponent(totals.seconds, attempts),
            human_review_minutes=_without_exponent(totals.review_minutes, attempts),
            human_fix_minutes=_without_exponent(totals.fix_minutes, attempts),
        )


def _without_exponent(total: Decimal, terms: int) -> Decimal:
    """The same value, with a positive exponent written out as zeros as far as the precision goes: 1E+3 is 1000."""
    return _context_for(total, terms, 1).add(Decimal(0), total)


def _context_for(total: Decimal, count: int, spare_digits: int) -> Context:
    precision = max(MIN_PRECISION, len(total.as_tuple().digits) + len(str(count)) + spare_digits)
    return Context(prec=precision, rounding=ROUND_HALF_EVEN, Emax=MAX_EMAX, Emin=MIN_EMIN)


def add_table(totals: AttemptTotals, table: Table) -> None:
    problems = Problems()
    for batch in table.batches(problems):
        problems.add(*add_batch(totals, batch, table.path))
    problems.found = sorted_by_line(problems.found)
    problems.check()


def add_batch(totals: AttemptTotals, batch: Batch, path: StrPath) -> list[Problem]:
    """Add rows to `totals`, and return what is wrong with them. If anything is, its totals mean nothing."""
    found: list[Problem] = []
    cost_column = COST_COLUMNS[totals.basis]
    values = parse_batch(batch, ATTEMPT_RULES | {cost_column: COST}, path, found)
    positions: list[Any] = list(map(totals.manifest.positions.get, values["task_id"]))
    if None in positions or totals.manifest.acceptance_ids(positions) != values["acceptance_id"]:
        found += _manifest_problems(totals.manifest, batch, values, path)

    keys = (values["configuration"], values["currency"], positions, values["attempt"])
    rows: Iterable[Any] = zip(
        batch.lines,
        *keys,
        values["accepted"],
        values[cost_column],
        map(not_, batch.columns[cost_column]),
        values["input_uncached_tokens"],
        values["input_cached_tokens"],
        values["output_tokens"],
        values["wall_seconds"],
        values["human_review_minutes"],
        values["human_fix_minutes"],
        strict=True,
    )
    if found:
        rows = compress(rows, [None not in key for key in zip(*keys, strict=True)])
    found += [_conflict_problem(conflict, totals, batch, values, path) for conflict in totals.add(rows)]
    return sorted_by_line(with_totals_named(found, batch.lines, batch.columns, path)) if found else []


def unknown_task(manifest: Manifest, task: str, path: StrPath | None = None, line: int | None = None) -> Problem:
    """The problem of an unplanned task, naming a planned one that differs only as a spreadsheet would change it."""
    remedy = "correct it, or plan the task in the tasks file"
    if len(manifest.positions) <= _MAX_TASKS_SEARCHED:
        wanted = comparable_name(task).lstrip("0")
        if near := next((known for known in manifest.positions if comparable_name(known).lstrip("0") == wanted), None):
            remedy = f"the manifest spells it {quoted(near)}"
    return Problem(f"task_id {quoted(task)} is not in the manifest", remedy, path, line)


def _manifest_problems(
    manifest: Manifest, batch: Batch, values: dict[str, list[Any]], path: StrPath
) -> Iterator[Problem]:
    unknown = (
        unknown_task(manifest, task, path, line)
        for line, task in zip(batch.lines, values["task_id"], strict=True)
        if task is not None and task not in manifest.positions
    )
    yield from islice(unknown, MAX_PROBLEMS)
    for line, task, given in zip(batch.lines, values["task_id"], values["acceptance_id"], strict=True):
        if task not in manifest.positions or given is None:
            continue
        if given != (frozen := manifest.acceptance_id(task)):
            cause = f"acceptance_id {quoted(given)} is not the manifest's {quoted(frozen)} for task {quoted(task)}"
            yield Problem(cause, "correct it; a changed acceptance check needs a manifest of its own", path, line)


def _conflict_problem(
    conflict: Conflict, totals: AttemptTotals, batch: Batch, values: dict[str, list[Any]], path: StrPath
) -> Problem:
    at = batch.lines.index(conflict.line)
    row = {column: cells[at] for column, cells in values.items()}
    configuration = f"configuration {quoted(row['configuration'])}"
    if conflict.is_duplicate:
        cause = f"duplicate attempt {row['attempt']} at task {quoted(row['task_id'])} in {configuration}"
        remedy = "give a retry the next number, and an independent replicate a file of its own"
    else:
        first = totals.by_configuration[row["configuration"]].currency
        cause = f"currency {quoted(row['currency'])} differs from the earlier {quoted(first)} of {configuration}"
        remedy = "use one currency for each configuration, since none is converted"
    return Problem(cause, remedy, path, conflict.line)
