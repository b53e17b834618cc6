"""Adds one attempt to an attempts file."""

import io
from collections.abc import Mapping
from itertools import chain
from pathlib import Path

from outlay.accounting.attempts import AttemptTotals, add_batch, add_table, unknown_task
from outlay.accounting.columns import ALL_RULES, ATTEMPT_COLUMNS, ATTEMPT_RULES, NAME, parse_batch
from outlay.accounting.manifest import read_manifest
from outlay.core.errors import OutlayError, Problems, quoted
from outlay.files.home import data_folder
from outlay.files.spreadsheet import escape_formula, verbatim_csv
from outlay.files.stores import refuse_store
from outlay.files.table import Batch, Table, open_table
from outlay.files.text import StrPath, write_whole

_NEW_FILE = ",".join(ATTEMPT_COLUMNS) + "\n"


def append_attempt(
    tasks: StrPath, attempts: StrPath, cells: Mapping[str, str], *, encoding: str | None = None, dry_run: bool = False
) -> dict[str, str]:
    """Check a row as `summarize` would, append it in the file's own layout, and return it as completed.

    Left out, `acceptance_id` is the manifest's, `attempt` is the next number, `currency` is the configuration's (USD
    for a new one), and the rest are blank. A column that the file lacks is added to it, and a file that does not exist
    is made. The file is replaced in one step, under a lock, and is left alone if it or the row has any problem.
    """
    from filelock import FileLock

    refuse_store(attempts)
    totals = AttemptTotals(read_manifest(tasks, encoding), "billed")
    extra = [column for column in cells if column not in ATTEMPT_COLUMNS]
    data_folder().mkdir(0o700, parents=True, exist_ok=True)
    with FileLock(data_folder() / "attempts.lock"):
        exists = _add_file_if_any(totals, attempts, encoding)
        text = Path(attempts).read_bytes().decode(encoding or "utf-8") if exists else _NEW_FILE
        row = _with_defaults(cells, totals, tasks)
        written = {column: escape_formula(cell) if _is_text(column) else cell for column, cell in row.items()}
        _check_row(written, totals, attempts)
        content = _encoded(_with_row(text, written, extra, attempts), encoding or "utf-8", attempts)
        if not dry_run:
            write_whole(attempts, content)
    return row


def _add_file_if_any(totals: AttemptTotals, attempts: StrPath, encoding: str | None) -> bool:
    if not Path(attempts).exists() or not Path(attempts).stat().st_size:
        return False
    with open_table(attempts, ATTEMPT_COLUMNS, encoding=encoding) as table:
        add_table(totals, table)
    return True


def _with_defaults(cells: Mapping[str, str], totals: AttemptTotals, tasks: StrPath) -> dict[str, str]:
    row = dict.fromkeys(ATTEMPT_COLUMNS, "") | dict(cells)
    position = totals.manifest.positions.get(row["task_id"])
    if position is None:
        raise OutlayError(*unknown_task(totals.manifest, row["task_id"], tasks))
    earlier = totals.by_configuration.get(row["configuration"])
    row["acceptance_id"] = row["acceptance_id"] or totals.manifest.acceptance_id(row["task_id"])
    row["attempt"] = row["attempt"] or str(earlier.last_number(position) + 1 if earlier else 1)
    row["currency"] = row["currency"] or (earlier and earlier.currency) or "USD"
    return row


def _is_text(column: str) -> bool:
    return ALL_RULES.get(column, NAME) is NAME


def _check_row(row: Mapping[str, str], totals: AttemptTotals, path: StrPath) -> None:
    batch = Batch([0], {column: [cell] for column, cell in row.items()})
    found = add_batch(totals, batch, path)
    extra_costs = {column: rule for column, rule in ALL_RULES.items() if column in row and column not in ATTEMPT_RULES}
    parse_batch(batch, extra_costs, path, found)
    if found:
        raise OutlayError.of([each._replace(cause=f"the new row's {each.cause}", line=None) for each in found])


def _with_row(text: str, row: Mapping[str, str], extra: list[str], path: StrPath) -> str:
    table = Table(io.StringIO(text, newline=""), path, ATTEMPT_COLUMNS, extra)
    layout = (table.header.separator, table.line_end)
    if added := [column for column in extra if column not in table.columns]:
        start = "\ufeff" * text.startswith("\ufeff") + "".join(title + table.line_end for title in table.titles)
        widened = (cells + [""] * len(added) for _, rows in table.records(Problems()) for cells in rows)
        text = start + verbatim_csv(chain([[*table.header.cells, *added]], widened), *layout)
    elif not text.endswith(("\n", "\r")):
        text += table.line_end
    return text + verbatim_csv([[row.get(column, "") for column in (*table.header.columns, *added)]], *layout)


def _encoded(text: str, encoding: str, path: StrPath) -> bytes:
    try:
        return text.encode(encoding)
    except UnicodeEncodeError as error:
        cause = f"{quoted(text[error.start : error.end])} cannot be written in {encoding}"
        raise OutlayError(cause, "leave it out, or convert the file to UTF-8 with `outlay tidy`", path) from None
