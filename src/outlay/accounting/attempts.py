"""Checks the rows of an attempts file against the manifest and each other, and tallies them."""

from collections.abc import Iterable, Iterator
from itertools import compress, islice
from operator import not_
from typing import Any

from outlay.accounting.cells import ATTEMPT_RULES, COST, COST_COLUMNS, parse_batch
from outlay.accounting.manifest import Manifest, by_line
from outlay.accounting.names import folded
from outlay.accounting.tally import Clash, Tally
from outlay.core.errors import MAX_PROBLEMS, Problem, Problems, quoted
from outlay.files.table import Batch, Table
from outlay.files.text import StrPath

_MAX_TASKS_SEARCHED = 20_000  # for a near match to an unknown id


def tally_table(tally: Tally, table: Table) -> None:
    problems = Problems()
    for batch in table.batches(problems):
        problems.add(*tally_batch(tally, batch, table.path))
    problems.found = by_line(problems.found)
    problems.check()


def tally_batch(tally: Tally, batch: Batch, path: StrPath) -> list[Problem]:
    """Add rows to `tally`, and return what is wrong with them. If anything is, its totals mean nothing."""
    found: list[Problem] = []
    cost_column = COST_COLUMNS[tally.basis]
    values = parse_batch(batch, ATTEMPT_RULES | {cost_column: COST}, path, found)
    positions = list(map(tally.manifest.positions.get, values["task_id"]))
    if not _match_manifest(tally.manifest, positions, values["acceptance_id"]):
        found += _mismatches(tally.manifest, batch, values, path)

    keys = (values["configuration"], values["currency"], positions, values["attempt"])
    entries: Iterable[Any] = zip(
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
        entries = compress(entries, [None not in key for key in zip(*keys, strict=True)])
    found += [_explain(clash, tally, batch, values, path) for clash in tally.add(entries)]
    return by_line(found)


def unknown_task(manifest: Manifest, task: str, path: StrPath | None = None, line: int | None = None) -> Problem:
    """Spreadsheets change an id's case and drop its leading zeros, so those are the near matches looked for."""
    remedy = "correct it, or plan the task in the tasks file"
    if len(manifest.positions) <= _MAX_TASKS_SEARCHED:
        wanted = folded(task).lstrip("0")
        if near := next((known for known in manifest.positions if folded(known).lstrip("0") == wanted), None):
            remedy = f"the manifest spells it {quoted(near)}"
    return Problem(f"task_id {quoted(task)} is not in the manifest", remedy, path, line)


def _match_manifest(manifest: Manifest, positions: list[Any], acceptance_ids: list[str]) -> bool:
    return None not in positions and manifest.acceptance_ids(positions) == acceptance_ids


def _mismatches(manifest: Manifest, batch: Batch, values: dict[str, list[Any]], path: StrPath) -> Iterator[Problem]:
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


def _explain(clash: Clash, tally: Tally, batch: Batch, values: dict[str, list[Any]], path: StrPath) -> Problem:
    at = batch.lines.index(clash.line)
    row = {column: cells[at] for column, cells in values.items()}
    configuration = f"configuration {quoted(row['configuration'])}"
    if clash.is_duplicate:
        cause = f"duplicate attempt {row['attempt']} at task {quoted(row['task_id'])} in {configuration}"
        remedy = "give a retry the next number, and an independent replicate a file of its own"
    else:
        first = tally.totals[row["configuration"]].currency
        cause = f"currency {quoted(row['currency'])} differs from the earlier {quoted(first)} of {configuration}"
        remedy = "use one currency for each configuration, since none is converted"
    return Problem(cause, remedy, path, clash.line)
