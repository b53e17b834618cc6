"""Writes a canonical copy of a tasks or attempts file: UTF-8, commas, columns in order, plain values."""

import filecmp
import io
import shutil
import tempfile
from array import array
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from itertools import compress
from operator import ne
from pathlib import Path
from typing import Any, Literal

from outlay.accounting import mend
from outlay.accounting.columns import (
    ALL_RULES,
    ATTEMPT_COLUMNS,
    ATTEMPT_RULES,
    COST_COLUMNS,
    FREE_TEXT_COLUMNS,
    NAME,
    TASK_COLUMNS,
    TASK_RULES,
    VERDICT,
    BadCell,
    with_totals_named,
)
from outlay.accounting.manifest import sorted_by_line
from outlay.accounting.workbook import Sheet, read_sheet
from outlay.core.errors import OutlayError, Problem, Problems, quoted
from outlay.core.json_form import fields_json
from outlay.core.words import count
from outlay.files.cells import lookalike_warnings
from outlay.files.output import check_output, open_output
from outlay.files.spreadsheet import verbatim_csv
from outlay.files.table import Table, is_workbook, open_table
from outlay.files.text import StrPath

MAX_LISTED_CHANGES = 50_000
"""Different respellings. In a file with decimal commas, almost every amount is one of its own."""

_OPTIONAL = (*ATTEMPT_COLUMNS, *COST_COLUMNS.values())
_DECIMAL_MARKS = {"point": ".", "comma": ","}


@dataclass(frozen=True, slots=True)
class CellChange:
    """One respelling, and every place where it was made."""

    column: str
    before: str
    after: str
    lines: Sequence[int]
    """The source's lines or, for a workbook, its rows."""


@dataclass(frozen=True, slots=True)
class TidyReport:
    """What `tidy` wrote, and what it changed."""

    source: str
    output: str
    kind: Literal["tasks", "attempts"]
    rows: int
    layout: tuple[str, ...]
    """What was done to the file as a whole."""
    changes: tuple[CellChange, ...]
    warnings: tuple[str, ...]
    changed_cells: int
    """More than `changes` holds only if there were over `MAX_LISTED_CHANGES` different respellings."""

    def to_json(self) -> dict[str, Any]:
        changes = [fields_json(each, without=["lines"]) | {"lines": list(each.lines)} for each in self.changes]
        return fields_json(replace(self, changes=())) | {"changes": changes}


def tidy(
    path: StrPath,
    output: StrPath | None = None,
    *,
    encoding: str | None = None,
    sheet: str | None = None,
    decimal: Literal["point", "comma"] | None = None,
    force: bool = False,
) -> TidyReport:
    """Copy a CSV file or a workbook's sheet to `output`, spelled as `summarize` requires, and list each change.

    `output` is `NAME.tidy.csv` beside the source unless given. A file with other content is replaced only with `force`.
    `decimal` is the mark that the source's numbers use. If any value is unusable or ambiguous, nothing is written.
    """
    target = Path(path).parent / f"{Path(path).stem}.tidy.csv" if output is None else Path(output)
    if target.exists() and target.samefile(path):
        raise OutlayError("the copy would replace its source", "give -o another name", target)
    if Path(path).exists() and not Path(path).is_file():
        raise OutlayError("this is not a regular file", "name a CSV file or a workbook", path)
    if is_workbook(target):
        raise OutlayError("the copy is CSV, not a workbook", "give -o a name that ends in .csv", target)
    if sheet is not None and not is_workbook(path):
        raise OutlayError("--sheet applies only to a workbook", "leave it out", path)
    source = read_sheet(path, TASK_COLUMNS, sheet) if is_workbook(path) else Sheet("", "", {}, set(), set())

    def opened() -> AbstractContextManager[Table]:
        if is_workbook(path):
            return nullcontext(Table(io.StringIO(source.text, newline=""), path, TASK_COLUMNS, _OPTIONAL))
        return open_table(path, TASK_COLUMNS, _OPTIONAL, encoding=encoding)

    with opened() as table:
        marks = {_DECIMAL_MARKS[decimal]} if decimal else _decimal_marks_of(table, source)
    with opened() as table, tempfile.TemporaryDirectory() as folder:
        mender = _TableMender(table, source, mend.NumberFormat(marks, bool(decimal), source.numbers))
        _write_whole_copy(mender.pieces(), Path(folder, "copy.csv"), target, force)
    # A tuple of millions of lines would take ten times the array's memory.
    changes = tuple(
        CellChange(*change, tuple(lines) if len(lines) < 100_000 else lines) for change, lines in mender.changes.items()
    )
    layout = tuple(_layout_changes(table, mender.columns, source, encoding))
    warnings = tuple(lookalike_warnings(mender.configurations))
    return TidyReport(str(path), str(target), mender.kind, mender.rows, layout, changes, warnings, mender.changed_cells)


def _write_whole_copy(pieces: Iterator[str], draft: Path, target: Path, force: bool) -> None:
    """Write to `draft` first, so that a bad cell in the last row leaves no output, even in a pipe."""
    with open(draft, "w", encoding="utf-8", newline="") as file:
        file.writelines(pieces)
    check_output(target, lambda path: filecmp.cmp(path, draft, shallow=False), force)
    target.parent.mkdir(parents=True, exist_ok=True)
    with open(draft, "rb") as copy, open_output(target) as output:
        shutil.copyfileobj(copy, output)


class _TableMender:
    """Writes a table again with its cells mended, and keeps what it changed."""

    def __init__(self, table: Table, source: Sheet, number_format: mend.NumberFormat) -> None:
        self.table, self.source, self.number_format = table, source, number_format
        self.kind = _file_kind(table)
        leading = ATTEMPT_COLUMNS if self.kind == "attempts" else TASK_COLUMNS
        self.rules = ALL_RULES if self.kind == "attempts" else TASK_RULES
        self.columns = (*leading, *(column for column in table.columns if column not in leading))
        self.changes: dict[tuple[str, str, str], array[int]] = {}
        self.configurations: set[str] = set()
        self.rows = self.changed_cells = 0

    def pieces(self) -> Iterator[str]:
        problems = Problems()
        yield verbatim_csv([list(map(mend.mend_text, self.columns))])
        for lines, rows in self.table.records(problems):
            numbers = [self.source.rows[line] for line in lines] if self.source.rows else lines
            columns = list(zip(self.table.header.columns, zip(*rows, strict=True), strict=True))
            found = list(self._unnamed_column_problems(columns, numbers))
            cells = dict.fromkeys(self.columns, ("",) * len(rows)) | dict(columns)
            mended = {column: self._mend_column(column, cells, numbers, found) for column in self.columns}
            for column, after in mended.items():
                self._note_changes(column, cells[column], after, numbers)
            if found:
                problems.add(*sorted_by_line(with_totals_named(found, numbers, cells, self.table.path)))
            self.configurations.update(mended["configuration"] if self.kind == "attempts" else ())
            self.rows += len(rows)
            yield verbatim_csv(zip(*mended.values(), strict=True))
        problems.check()

    def _unnamed_column_problems(self, columns: Sequence[tuple[str, Any]], lines: Sequence[int]) -> Iterator[Problem]:
        """A column with no name is left out of the copy, so it must be empty."""
        for number, (name, cells) in enumerate(columns, 1):
            for line, cell in zip(lines, cells, strict=True) if not name else ():
                if cell.strip():
                    cause = f"column {number} has no name, but holds {quoted(cell)}"
                    yield Problem(cause, "name the column, or empty it", self.table.path, line)
                    break

    def _mend_column(
        self, column: str, cells: Mapping[str, Sequence[str]], lines: Sequence[int], found: list[Problem]
    ) -> Sequence[str]:
        """The column's cells, mended. One that cannot be is left as it is, and its problem is added to `found`."""
        before, rule = cells[column], self.rules.get(column)
        needs_a_look = column == "currency" or (self.source.unusable and self.source.unusable.intersection(before))
        if rule and not needs_a_look and (plain := mend.mend_plain_column(before, rule, self.number_format)):
            return plain
        usual_currency = "USD" if column in COST_COLUMNS.values() else None
        currencies = cells["currency"] if rule and column == "billed_cost" else [usual_currency] * len(before)
        given = list(zip(before, currencies, strict=True))
        mended, refused = {}, {}
        for each in set(given):
            try:
                mended[each] = self._mend_cell(column, *each)
            except BadCell as bad:
                mended[each], refused[each] = each[0], bad
        for line, each in zip(lines, given, strict=True) if refused else ():
            if each in refused:
                found.append(refused[each].to_problem(column, each[0], self.table.path, line))
        return list(map(mended.__getitem__, given))

    def _note_changes(self, column: str, before: Sequence[str], after: Sequence[str], lines: Sequence[int]) -> None:
        if after is before:
            return
        for line, old, new in compress(zip(lines, before, after, strict=True), map(ne, before, after)):
            self.changed_cells += 1
            if (change := (column, old, new)) in self.changes:
                self.changes[change].append(line)
            elif len(self.changes) < MAX_LISTED_CHANGES:
                self.changes[change] = array("I", [line])

    def _mend_cell(self, column: str, cell: str, currency: str | None) -> str:
        rule = self.rules.get(column)
        if rule is None:
            return mend.mend_text(cell)
        if cell in self.source.unusable:
            raise BadCell("is a date, an error or a rounded number in the sheet", "format it as text, and retype it")
        if rule is NAME:
            mended = mend.mend_currency(cell) if column == "currency" else mend.mend_name(cell)
        else:
            mended = mend.mend_value(cell, rule, self.number_format, currency and mend.mend_currency(currency))
        rule.parse(mended)
        return mended


def _file_kind(table: Table) -> Literal["tasks", "attempts"]:
    missing = [column for column in ATTEMPT_RULES if column not in table.columns]
    if {"attempt", "accepted", "billed_cost"} <= set(missing):
        return "tasks"
    if missing:
        cause = f"missing {count(len(missing), 'column')}: {', '.join(missing)}"
        raise OutlayError(cause, "add and fill in what an attempts file needs", table.path, table.header.line)
    return "attempts"


def _decimal_marks_of(table: Table, source: Sheet) -> set[str]:
    numeric = [column for column in table.columns if ALL_RULES.get(column, NAME) not in (NAME, VERDICT)]
    marks: set[str] = set()
    for batch in table.batches(Problems()):
        for cells in map(batch.columns.__getitem__, numeric):
            mend.add_decimal_marks(set(cells) - source.numbers if source.numbers else cells, marks)
        if len(marks) == len(_DECIMAL_MARKS):
            break
    return marks


def _layout_changes(table: Table, columns: Sequence[str], source: Sheet, encoding: str | None) -> Iterator[str]:
    header = table.header
    if source.name:
        yield f"read the sheet {quoted(source.name)}"
    elif encoding:
        yield f"converted {encoding} to UTF-8"
    if header.separator != ",":
        yield f"replaced the separator {header.separator!r} with a comma"
    for title in table.titles:
        if title.strip(header.separator + ' "'):
            yield f"left out the title {quoted(title.strip(header.separator))}"
    if table.skipped_rows:
        yield f"left out {count(table.skipped_rows, 'row')}, empty or a repeat of the header"
    for cell, column in zip(header.cells, header.columns, strict=True):
        if column and cell != mend.mend_text(column):
            yield f"renamed the column {quoted(cell)} to {mend.mend_text(column)}"
    for column in FREE_TEXT_COLUMNS:
        if column in columns and column not in table.columns:
            yield f"added the empty column {column}"
    if [column for column in columns if column in table.columns] != list(table.columns):
        yield "put the columns in order"
