"""Ties spend to a task and its outcome, as a row of the attempts file."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

from outlay.accounting.append import append_attempt
from outlay.core.errors import OutlayError
from outlay.core.money import Cost, plain
from outlay.core.tokens import Tokens
from outlay.estimate.claims.project import Project, open_project
from outlay.estimate.claims.shares import cost_of
from outlay.estimate.claims.unclaimed import Scope, find_work
from outlay.estimate.claims.work import Work, shortfalls, span_of
from outlay.files.spreadsheet import escape_formula
from outlay.files.table import open_table
from outlay.files.text import StrPath

Number = Decimal | int | str
_KEY = ("configuration", "task_id", "attempt")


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
        kept = _rows_kept(project, Path(attempts), encoding)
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
        change.facts["rows"] = (project.claims.fact("rows") or {}) | {_name_of(project, attempts): [*kept, row]}
        with project.claims.staging(change, Path(attempts), mark):
            append_attempt(tasks, attempts, row, encoding=encoding)
        warnings += filter(None, [work.first_note, *shortfalls(project.ledger, shares, cost)])
    return Recorded(str(attempts), row, work.requests, tokens, cost, tuple(warnings))


def _rows_kept(project: Project, attempts: Path, encoding: str | None) -> list[dict[str, str]]:
    """The recorded rows that the file still holds. Each that it has lost is printed in a warning.

    None is put back, since a rollback by git leaves the very bytes that deleting a mistaken row does.
    """
    rows = (project.claims.fact("rows") or {}).get(_name_of(project, attempts), [])
    present, kept = _keys_in(attempts, encoding) if rows and attempts.exists() else set(), []
    for row in rows:
        if tuple(escape_formula(row[column]) for column in _KEY) in present:
            kept.append(row)
        else:
            cells = ", ".join(f"{column}={cell}" for column, cell in row.items() if cell)
            project.warnings.append(f"{attempts} has lost a recorded attempt; to keep it, add it again: {cells}")
    return kept


def _name_of(project: Project, attempts: StrPath) -> str:
    return os.path.relpath(os.path.realpath(attempts), project.repository)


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
