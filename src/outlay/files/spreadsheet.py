"""Writes CSV, and text that a spreadsheet will not take for a formula."""

import csv
import io
from collections.abc import Iterable, Sequence
from types import SimpleNamespace

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def as_text(cell: object) -> object:
    """The cell, behind an apostrophe if it is text that a spreadsheet would evaluate. Pass numbers as numbers."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell


def escape_formula(text: str) -> str:
    """As `as_text`, for text that will be read back: `=a` becomes `'=a`, and `'=a` becomes `''=a`."""
    return f"'{text}" if text.lstrip("'").startswith(FORMULA_STARTS) else text


def unescape_formula(cell: str) -> str:
    """The text that `escape_formula` was given."""
    return cell[1:] if cell.startswith("'") and cell.lstrip("'").startswith(FORMULA_STARTS) else cell


def to_csv(rows: Iterable[Sequence[object]]) -> str:
    """CSV to open in a spreadsheet, with every cell passed through `as_text`."""
    text = io.StringIO()
    csv.writer(text).writerows(map(as_text, row) for row in rows)
    return text.getvalue()


def verbatim_csv(rows: Iterable[Sequence[str]], separator: str = ",", line_end: str = "\n") -> str:
    """CSV with each cell as given, so the caller escapes any formula."""
    rows = list(rows)
    lines = list(map(separator.join, rows))
    cells = "".join(map("".join, rows))
    if lines and all(lines) and not any(each in cells for each in f'{separator}"\r\n'):
        return line_end.join(lines) + line_end  # nothing needs quotes, and this is several times as fast
    lines.clear()
    # The writer quotes only the line breaks of its own line end, so it keeps CR LF and each is then replaced.
    csv.writer(SimpleNamespace(write=lines.append), delimiter=separator).writerows(rows)
    return "".join(line.removesuffix("\r\n") + line_end for line in lines)
