"""Ties spend to a task and its outcome, as a row of the attempts file."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from hashlib import sha256
from pathlib import Path
from typing import Any

from outlay.accounting.append import append_attempt
from outlay.core.errors import OutlayError
from outlay.core.money import Cost, plain
from outlay.core.tokens import Tokens
from outlay.estimate.claims.project import Project, open_project
from outlay.estimate.claims.shares import cost_of
from outlay.estimate.claims.store import Change
from outlay.estimate.claims.unclaimed import Scope, find_work
from outlay.estimate.claims.work import Work, shortfalls, span_of
from outlay.files.spreadsheet import escape_formula
from outlay.files.table import open_table
from outlay.files.text import StrPath

Number = Decimal | int | str
_KEY = ("configuration", "task_id", "attempt")
_Copy = tuple[dict[str, str], str]
"""A recorded row, and the `_digest` of its file just before it was added. That is empty once it has been put back."""


@dataclass(frozen=True, slots=True)
class Recorded:
    file: str
    row: Mapping[str, str]
    """The cells by column, as they were appended."""
    requests: int
    tokens: Tokens
    cost: Cost
    """The list price."""
    warnings: tuple[str, ...] = ()

    def to_json(self) -> dict[str, Any]:
        spend = {"requests": self.requests, "tokens": self.tokens.to_json(), "cost": self.cost.to_json()}
        return {"file": self.file, "row": dict(self.row), **spend}


def record(
    tasks: StrPath,
    attempts: StrPath,
    *,
    configuration: str,
    task_id: str,
    accepted: bool,
    review_minutes: Number,
    fix_minutes: Number,
    billed_cost: Number | None = None,
    currency: str = "",
    wall_seconds: Number | None = None,
    stop_reason: str = "",
    notes: str = "",
    session: str | Sequence[str] = (),
    branch: str | None = None,
    since: str | datetime | None = None,
    transcript: StrPath | None = None,
    encoding: str | None = None,
    project_root: StrPath = ".",
) -> Recorded:
    """Append the task's next attempt, from the project's requests that no attempt has yet.

    The verdict, the minutes and any bill are the caller's; the list price goes in its own column, `list_cost`.
    If the manifest or the file refuses the row, `OutlayError` is raised and the requests stay unrecorded.
    """
    scope = Scope.of(session, branch, since, transcript)
    warnings: list[str] = []
    with open_project(project_root, warnings, "attempts", holds_attempt) as project:
        copies = _put_back_rows(project, tasks, Path(attempts), encoding)
        work = find_work(project, scope)
        if work is None:
            remedy = "; ".join(warnings) or "see `outlay doctor`"
            raise OutlayError("no agent's logs were found for this project", remedy, project.repository)
        if not work.new:
            remedy = "; ".join(warnings) or "see `outlay usage --by session`"
            raise OutlayError("there are no requests left to record", remedy, project.repository)
        # Rows are never rewritten, so what an earlier attempt's last response has grown by is counted here.
        shares = [*work.new, *(share for share in work.grown if share.claim and share.claim.owner)]
        tokens, cost = Tokens.sum(share.tokens for share in shares), cost_of(shares)
        cells = {
            "configuration": configuration,
            "task_id": task_id,
            "accepted": {True: "true", False: "false"}.get(accepted, repr(accepted)),
            "billed_cost": "" if billed_cost is None else str(billed_cost),
            "currency": currency,
            "input_uncached_tokens": str(tokens.input + tokens.cache_write),
            "input_cached_tokens": str(tokens.cache_read),
            "output_tokens": str(tokens.output),
            "wall_seconds": _elapsed_seconds(work, scope) if wall_seconds is None else str(wall_seconds),
            "human_review_minutes": str(review_minutes),
            "human_fix_minutes": str(fix_minutes),
            "stop_reason": stop_reason,
            "notes": notes,
            "list_cost": "" if cost.total is None else plain(cost.total),
        }
        row = append_attempt(tasks, attempts, cells, encoding=encoding, dry_run=True)
        mark = json.dumps([[row[column] for column in _KEY], encoding])
        change = work.taken_by(mark)
        change.facts |= _with_copies(project, attempts, [*copies, (row, _digest(Path(attempts)))])
        with project.claims.staging(change, Path(attempts), mark):
            append_attempt(tasks, attempts, row, encoding=encoding)
        warnings += filter(None, [work.first_note, *shortfalls(project.ledger, shares, cost)])
    return Recorded(str(attempts), row, work.requests, tokens, cost, tuple(warnings))


def _put_back_rows(project: Project, tasks: StrPath, attempts: Path, encoding: str | None) -> list[_Copy]:
    """Restore the rows that a rollback, such as `git checkout`, took out of the file. Return the copies to keep.

    The file was rolled back if it is exactly as it was before a lost row was added. Any other loss is taken for the
    user's own edit, and so is a second loss of one row. Such a row is only printed, once.
    """
    copies: list[_Copy] = (project.claims.fact("rows") or {}).get(_name_of(project, attempts), [])
    present = _keys_in(attempts, encoding) if copies and attempts.exists() else set()
    kept, is_rolled_back = [], False
    for row, before in copies:
        if tuple(escape_formula(row[column]) for column in _KEY) in present:
            kept.append((row, before))
            continue
        is_rolled_back = is_rolled_back or bool(before and before == _digest(attempts))
        if is_rolled_back and _append_if_accepted(tasks, attempts, row, encoding):
            kept.append((row, ""))
            name = f"attempt {row['attempt']} at {row['task_id']}"
            project.warnings.append(f"put back {name}, which {attempts} had lost; to drop it, delete it again")
        else:
            cells = ", ".join(f"{column}={cell}" for column, cell in row.items() if cell)
            project.warnings.append(f"{attempts} has lost a recorded attempt; to keep it, add it again: {cells}")
    if is_rolled_back:
        project.claims.apply(Change(facts=_with_copies(project, attempts, kept)))
    return kept


def _append_if_accepted(tasks: StrPath, attempts: Path, row: Mapping[str, str], encoding: str | None) -> bool:
    try:
        return bool(append_attempt(tasks, attempts, row, encoding=encoding))
    except OutlayError:  # the manifest may have been rolled back too
        return False


def _with_copies(project: Project, attempts: StrPath, copies: list[_Copy]) -> dict[str, Any]:
    return {"rows": (project.claims.fact("rows") or {}) | {_name_of(project, attempts): copies}}


def _name_of(project: Project, attempts: StrPath) -> str:
    return os.path.relpath(os.path.realpath(attempts), project.repository)


def _digest(attempts: Path) -> str:
    """Empty if there is no file, since deleting it is how one starts over."""
    return sha256(attempts.read_bytes()).hexdigest() if attempts.is_file() else ""


def holds_attempt(attempts: Path, mark: str) -> bool:
    key, encoding = json.loads(mark)
    return tuple(map(escape_formula, key)) in _keys_in(attempts, encoding)


def _keys_in(attempts: Path, encoding: str | None) -> set[tuple[str, ...]]:
    if not attempts.stat().st_size:
        return set()
    with open_table(attempts, _KEY, encoding=encoding) as table:
        return {tuple(cells[column] for column in _KEY) for _, cells in table.rows()}


def _elapsed_seconds(work: Work, scope: Scope) -> str:
    """The time from the first prompt to the last response."""
    span = span_of(work.new, scope.transcript)
    elapsed = span.ended_at - min([span.started_at, *(sent for _, sent in work.turns or ())])
    if not elapsed:
        raise OutlayError("the logs do not show how long the attempt took", "give --wall-seconds")
    return plain(Decimal(elapsed // timedelta(milliseconds=1)).scaleb(-3))
