"""Turns a workbook's sheet into CSV text, so that the table reader can read it."""

import csv
import io
import re
import zlib
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from functools import reduce
from itertools import islice
from typing import Any, NamedTuple
from zipfile import BadZipFile, ZipFile

from outlay.core.errors import OutlayError, quoted
from outlay.core.words import choose_from, some
from outlay.files.spreadsheet import verbatim_csv
from outlay.files.table import HEADER_WITHIN_LINES, column_key, line_breaks
from outlay.files.text import StrPath, read_bytes

MAX_WORKBOOK_BYTES = 100 << 20
MAX_UNPACKED_BYTES = 512 << 20
MAX_CELLS = 20_000_000


class Sheet(NamedTuple):
    """A workbook's sheet as CSV text, with what that text no longer shows."""

    name: str
    text: str
    rows: dict[int, int]
    """The sheet's row for each line of `text` that starts one."""
    numbers: set[str]
    """The text of the cells that hold numbers."""
    unusable: set[str]
    """The text of the cells that hold dates, times, errors, or numbers too long to have kept their digits."""


def read_sheet(path: StrPath, required: Sequence[str], name: str | None) -> Sheet:
    """The sheet `name`, or else the only one that has the `required` columns."""
    sheets = _load_sheets(path, name)
    tables = [sheet for sheet in sheets if len(sheets) == 1 or _has_columns(sheet, required)]
    if len(tables) == 1:
        return tables[0]
    names = some([quoted(sheet.name) for sheet in tables or sheets])
    cause = f"{'several sheets have' if tables else 'no sheet has'} the columns {', '.join(required)}"
    raise OutlayError(cause, f"name one with --sheet: {names}", path)


def _load_sheets(path: StrPath, name: str | None) -> list[Sheet]:
    try:
        from python_calamine import CalamineError, CalamineWorkbook
    except ImportError:
        remedy = "install Outlay's xlsx extra (`pip install python-calamine`), or save the sheet as CSV"
        raise OutlayError("reading a workbook needs python-calamine", remedy, path) from None
    content = read_bytes(path, MAX_WORKBOOK_BYTES, "save it as CSV")
    _check_extent(content, path)
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if name is not None and name not in workbook.sheet_names:
            raise OutlayError(f"no sheet {quoted(name)}", choose_from(name, workbook.sheet_names), path)
        names = workbook.sheet_names if name is None else [name]
        sheets = (workbook.get_sheet_by_name(each, load_merged_cells=False) for each in names)
        return [
            _sheet_from_grid(each.name, each.to_python(skip_empty_area=False, preserve_errors=True)) for each in sheets
        ]
    except CalamineError as error:
        raise OutlayError(f"the workbook cannot be read ({error})", "save it again as xlsx or CSV", path) from None


def _check_extent(content: bytes, path: StrPath) -> None:
    """A sheet is loaded as a full grid up to its last cell, so one stray cell in a small file can take gigabytes."""
    with suppress(BadZipFile, zlib.error, RuntimeError, EOFError), ZipFile(io.BytesIO(content)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            cause = f"unpacked, the workbook is over the limit of {MAX_UNPACKED_BYTES >> 20} MiB"
            raise OutlayError(cause, "save it as CSV", path)
        for name in (name for name in archive.namelist() if name.startswith("xl/worksheets/")):
            with archive.open(name) as sheet:
                last = re.search(r'dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"', sheet.read(4096).decode("latin-1"))
            columns = reduce(lambda total, letter: total * 26 + ord(letter) - 64, last[1], 0) if last else 0
            if last and columns * int(last[2]) > MAX_CELLS:
                cause = f"a sheet reaches to {last[1]}{last[2]}, which is over the limit of {MAX_CELLS:,} cells"
                raise OutlayError(cause, "delete the stray rows and columns, or save it as CSV", path)


def _sheet_from_grid(name: str, grid: Sequence[Sequence[Any]]) -> Sheet:
    sheet, lines, line = Sheet(name, "", {}, set(), set()), [], 1
    for number, cells in enumerate(grid, 1):
        sheet.rows[line] = number
        lines.append(text := verbatim_csv([[_cell_text(cell, sheet) for cell in cells]]))
        line += line_breaks(text)
    return sheet._replace(text="".join(lines))


def _cell_text(cell: Any, sheet: Sheet) -> str:
    if isinstance(cell, str):
        return cell
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, int | float):
        # Spreadsheets keep 15 digits. Any beyond are binary noise, as in 0.1 + 0.2.
        text = f"{cell:.15g}" if abs(cell) >= 1e15 else f"{Decimal(f'{cell:.15g}'):f}"
        (sheet.unusable if abs(cell) >= 1e15 else sheet.numbers).add(text)
        return text
    text = str(cell if isinstance(cell, date | time | timedelta) else cell.value)
    sheet.unusable.add(text)
    return text


def _has_columns(sheet: Sheet, required: Sequence[str]) -> bool:
    head = csv.reader(io.StringIO(sheet.text, newline=""))
    wanted = set(map(column_key, required))
    return any(wanted <= set(map(column_key, row)) for row in islice(head, HEADER_WITHIN_LINES))
