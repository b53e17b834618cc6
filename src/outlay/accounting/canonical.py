"""Writes rows as CSV."""

import csv
from collections.abc import Iterable, Sequence
from types import SimpleNamespace


def canonical_csv(rows: Iterable[Sequence[str]], separator: str = ",", line_end: str = "\n") -> str:
    """Cells are written as given, so text must already be `guarded`."""
    lines: list[str] = []
    # The writer quotes only the line breaks of its own line end, so it keeps CR LF and each is then replaced.
    csv.writer(SimpleNamespace(write=lines.append), delimiter=separator).writerows(rows)
    return "".join(line.removesuffix("\r\n") + line_end for line in lines)
