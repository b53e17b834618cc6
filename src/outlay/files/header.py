"""Finds a table's header and separator, by looking for the columns that the reader wants."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from unicodedata import normalize

from outlay.core.errors import OutlayError, quoted
from outlay.core.words import count, some
from outlay.files.text import StrPath

SEPARATORS = ",;\t|"
_SPACING = re.compile(r'[\s_\-"\ufeff\u200b]')


class Header(NamedTuple):
    cells: tuple[str, ...]
    """As the file spells them."""
    columns: tuple[str, ...]
    """A wanted column by the reader's name for it, any other by its trimmed cell, which may be empty."""
    separator: str
    line: int
    last_line: int
    """Later than `line` if a cell holds a line break."""


def column_key(name: str) -> str:
    """What `Task ID`, `task-id` and `taskId` have in common."""
    return _SPACING.sub("", normalize("NFKC", name)).casefold()


def find_header(head: Sequence[str], required: Sequence[str], optional: Sequence[str], path: StrPath) -> Header:
    """The first of the lines `head` that names every required column. Lines above it are titles."""
    wanted = {column_key(name): name for name in (*required, *optional)}

    def known(header: Header) -> int:
        return len(set(header.columns) & set(wanted.values()))

    nearest = None
    for start, text in enumerate(head):
        if not text.strip():
            continue
        header = max(_readings(head, start, wanted), key=lambda header: (known(header), len(header.cells)))
        if known(header) and set(required) <= set(header.columns):
            _refuse_duplicates(header, path)
            _refuse_rows_above(head[:start], header, required, path)
            return header
        if nearest is None or known(header) > known(nearest):
            nearest = header

    needed = ", ".join(required or optional)
    if nearest is None:
        raise OutlayError("the file is empty", f"it needs a header row with {needed}", path)
    if not known(nearest):
        cause = f"no header row among the first {count(len(head), 'line')}"
        raise OutlayError(cause, f"name the columns {needed}, separated by commas, semicolons or tabs", path)
    missing = [name for name in required if name not in nearest.columns]
    others = [quoted(name) for name in nearest.columns if name and name not in wanted.values()]
    remedy = f"add {'it' if len(missing) == 1 else 'them'}" + (f", or rename {some(others)}" if others else "")
    raise OutlayError(f"missing {count(len(missing), 'column')}: {', '.join(missing)}", remedy, path, nearest.line)


def _readings(head: Sequence[str], start: int, wanted: dict[str, str]) -> Iterator[Header]:
    for separator in SEPARATORS:
        reader = csv.reader(head[start:], delimiter=separator)
        cells = tuple(next(reader))
        columns = tuple(wanted.get(column_key(cell), cell.strip()) for cell in cells)
        yield Header(cells, columns, separator, start + 1, start + reader.line_num)


def _refuse_duplicates(header: Header, path: StrPath) -> None:
    if twice := [quoted(name) for name, times in Counter(header.columns).items() if name and times > 1]:
        raise OutlayError(f"duplicate column {some(twice)}", "remove or rename one", path, header.line)


def _refuse_rows_above(titles: Sequence[str], header: Header, required: Sequence[str], path: StrPath) -> None:
    """Sorting a sheet can move its header down, and the rows above must not be lost as titles."""
    for line, text in enumerate(titles, 1):
        cells = next(csv.reader([text], delimiter=header.separator), [])
        filled = sum(name in required and bool(cell.strip()) for name, cell in zip(header.columns, cells, strict=False))
        # Two cells may well be a title, as in "Tasks, March", or one that is set off by an empty row.
        may_be_title = filled < 3 and (line < len(titles) or any(cell.startswith(" ") for cell in cells))
        if len(cells) == len(header.cells) and filled > max(1, len(required) / 2) and not may_be_title:
            cause = f"this looks like a row of data, but the header is below it, on line {header.line}"
            raise OutlayError(cause, "move it below the header, or delete it if it is a title", path, line)
