"""The one reader of CSV tables. It streams, and uses the standard library alone.

Layout never matters: the separator, a byte-order mark, line ends, the header's case, spacing and order, titles above
it, a repeat of it, empty rows. Cells are handed over exactly as written, since only the caller knows what they mean.
"""

import csv
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from typing import NamedTuple, TextIO

from outlay.core.errors import OutlayError, Problem, Problems, quoted
from outlay.core.words import count
from outlay.files.header import column_key, find_header
from outlay.files.text import StrPath

MAX_CELL_CHARACTERS = 16 << 20
HEADER_WITHIN_LINES = 100
_MAX_LINE_CHARACTERS = 4 * MAX_CELL_CHARACTERS
_BATCH_ROWS = 500  # few enough to stay in the processor's cache
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")


class Row(NamedTuple):
    line: int
    """Where the row starts."""
    cells: dict[str, str]
    """By column. An optional column that the file lacks is absent."""


class Batch(NamedTuple):
    """Consecutive rows, turned into columns so that bulk work needs no Python loop."""

    lines: Sequence[int]
    columns: dict[str, Sequence[str]]


@contextmanager
def open_table(
    path: StrPath, required: Sequence[str], optional: Sequence[str] = (), *, encoding: str | None = None
) -> Iterator["Table"]:
    """Open a table in UTF-8, or in `encoding`, and find its header.

    A command that has no `--encoding` gives `utf-8`, so that its errors do not offer that flag.
    """
    try:
        file = open(path, encoding=encoding or "utf-8", newline="")  # noqa: SIM115  # the caller's errors are not ours
    except LookupError:
        raise OutlayError(
            f"unknown encoding {quoted(encoding)}", "give --encoding a name such as big5, gbk, cp1252 or utf-16"
        ) from None
    with file:
        yield Table(file, path, required, optional, offer_encoding=encoding != "utf-8")


def is_workbook(path: StrPath) -> bool:
    return str(path).lower().endswith(_WORKBOOKS)


def line_breaks(text: str) -> int:
    return text.count("\n") + text.count("\r") - text.count("\r\n")


class Table:
    """An open table, which can be read through once."""

    def __init__(
        self,
        file: TextIO,
        path: StrPath,
        required: Sequence[str],
        optional: Sequence[str] = (),
        offer_encoding: bool = True,
    ) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
        self.path = path
        self._encoding, self._offer_encoding = file.encoding, offer_encoding
        head = self._read_head(file)
        if len(head) == HEADER_WITHIN_LINES and not "".join(head).strip():
            raise OutlayError(f"the first {HEADER_WITHIN_LINES} lines are blank", "put the header above them", path)
        try:
            self.header = find_header(head, required, optional, path)
        except csv.Error as error:
            raise OutlayError(*self._unreadable(error, 0)._replace(line=None)) from None
        self.columns = tuple(filter(None, self.header.columns))
        """Every named column, in the file's order."""
        self.extra = tuple(name for name in self.columns if name not in (*required, *optional))
        self.titles = tuple(text.rstrip("\r\n") for text in head[: self.header.line - 1])
        self.line_end = "\r\n" if head[0].endswith("\r\n") else "\r" if head[0].endswith("\r") else "\n"
        self.skipped_rows = 0
        """Those not handed over so far: empty, malformed, or a repeat of the header."""
        # A line past the limit arrives in pieces, so it is refused as an overlong cell or a broken row.
        self._lines = chain(head[self.header.last_line :], iter(partial(file.readline, _MAX_LINE_CHARACTERS), ""))
        self._key = max(at for at, name in enumerate(self.header.columns) if name and name not in self.extra)

    def rows(self, problems: Problems | None = None) -> Iterator[Row]:
        """Each row. Malformed ones are added to `problems`; with none given, they are raised after the last row."""
        for lines, columns in self.batches(problems):
            for line, *cells in zip(lines, *columns.values(), strict=True):
                yield Row(line, dict(zip(columns, cells, strict=True)))

    def batches(self, problems: Problems | None = None) -> Iterator[Batch]:
        """The same rows as `rows`, some hundreds at a time."""
        found = problems or Problems()
        for lines, rows in self.records(found):
            columns = zip(self.header.columns, zip(*rows, strict=True), strict=True)
            yield Batch(lines, {name: cells for name, cells in columns if name})
        if problems is None:
            found.check()

    def records(self, problems: Problems) -> Iterator[tuple[Sequence[int], list[list[str]]]]:
        """Batches of line numbers and rows, each row as wide as the header, unnamed columns included."""
        reader = csv.reader(self._lines, delimiter=self.header.separator, strict=True)
        while True:
            first = self.header.last_line + reader.line_num + 1
            rows: list[list[str]] = []
            failure = None
            try:
                rows.extend(islice(reader, _BATCH_ROWS))
            except (csv.Error, UnicodeError) as error:
                failure = error
            last = self.header.last_line + reader.line_num
            one_line_each = not failure and last + 1 - first == len(rows)
            *lines, next_line = range(first, last + 2) if one_line_each else _starts(first, rows)
            more = len(rows) == _BATCH_ROWS
            if not self._is_plain(rows):
                lines, rows = self._sift(lines, rows, problems)
            if rows:
                yield lines, rows
            if failure:
                problems.add(self._unreadable(failure, last if isinstance(failure, UnicodeError) else next_line))
                problems.check()
            if not more:
                return

    def _read_head(self, file: TextIO) -> list[str]:
        head: list[str] = []
        try:
            while len(head) < HEADER_WITHIN_LINES and (text := file.readline(_MAX_LINE_CHARACTERS)):
                if len(text) == _MAX_LINE_CHARACTERS:
                    cause = f"a line is over the limit of {_MAX_LINE_CHARACTERS:,} characters"
                    raise OutlayError(cause, "check that this is a CSV file", self.path, len(head) + 1)
                if not head and "\0" in text:
                    raise UnicodeError
                head.append(text if head else text.removeprefix("\ufeff"))
        except UnicodeError as error:
            raise OutlayError(*self._unreadable(error, len(head))) from None
        return head

    def _is_plain(self, rows: list[list[str]]) -> bool:
        """Whether every row is whole, and none is empty or a repeat of the header."""
        if set(map(len, rows)) != {len(self.header.cells)}:
            return False
        key = self._key
        keys = {row[key] for row in rows}
        if self.header.cells[key] in keys or self.header.columns[key] in keys:
            return False
        return all(map(str.strip, keys)) or all(map(str.strip, map("".join, rows)))

    def _sift(self, lines: list[int], rows: list[list[str]], problems: Problems) -> tuple[list[int], list[list[str]]]:
        width = len(self.header.cells)
        named_width = self.header.columns.index(self.columns[-1]) + 1
        spellings = (self.header.cells[self._key], self.header.columns[self._key])
        kept_lines, kept = [], []
        for line, row in zip(lines, rows, strict=True):
            if not "".join(row).strip():
                continue
            if not named_width <= len(row) <= width:
                remedy = f"quote any cell that holds {self.header.separator!r}" if len(row) > width else ""
                cause = f"the row has {count(len(row), 'cell')}, but the header has {width}"
                problems.add(Problem(cause, remedy or "complete the row or delete it", self.path, line))
            elif row[self._key] not in spellings or not self._repeats_header(row):
                kept_lines.append(line)
                kept.append(row + [""] * (width - len(row)))
        self.skipped_rows += len(rows) - len(kept)
        return kept_lines, kept

    def _repeats_header(self, row: list[str]) -> bool:
        return all(column_key(cell) == column_key(name) for cell, name in zip(row, self.header.cells, strict=False))

    def _unreadable(self, error: Exception, line: int) -> Problem:
        if isinstance(error, csv.Error):
            if "field limit" in str(error):
                cause = f"a cell is over the limit of {MAX_CELL_CHARACTERS:,} characters"
                return Problem(cause, "look for a quote that is never closed", self.path, line)
            remedy = 'close each quoted cell, and write a quote inside one as ""'
            return Problem(f"malformed CSV ({error})", remedy, self.path, line)
        if is_workbook(self.path):
            return Problem("this is a workbook, not CSV", "save it as CSV, or convert it with `outlay tidy`", self.path)
        if isinstance(error, UnicodeDecodeError):
            line += error.object.count(b"\n", 0, error.start)
        remedy = "save it as UTF-8"
        if self._offer_encoding:
            remedy += ", or name its encoding with --encoding (big5, gbk, cp1252, utf-16)"
        return Problem(f"the file is not {self._encoding.upper()}", remedy, self.path, line + 1)


def _starts(first: int, rows: list[list[str]]) -> Iterator[int]:
    """The line that each row starts on, and then the next, where cells hold line breaks."""
    for text in map(",".join, rows):
        yield first
        first += 1 + line_breaks(text)
    yield first
