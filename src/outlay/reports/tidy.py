"""What `tidy` changed."""

from collections.abc import Sequence
from itertools import groupby

from outlay.accounting.tidy import TidyReport
from outlay.core.errors import quoted
from outlay.core.words import count
from outlay.reports.document import Bullets, Document, Part, Span, Table

_MOST_ROWS = 1000
_MOST_LINES = 200


def document(report: TidyReport) -> Document:
    changed = f"{count(report.changed_cells, 'cell')} changed" if report.changes else "no cell changed"
    parts: list[Part] = [Span(f"Wrote {report.output}: {count(report.rows, 'row')}, {changed}", "strong")]
    if report.layout:
        parts.append(Bullets(report.layout))
    if shown := report.changes[:_MOST_ROWS]:
        rows = [(each.column, quoted(each.before), quoted(each.after), _ranges(each.lines)) for each in shown]
        parts.append(Table(["Column", "Was", "Now", "Lines"], rows))
    if unshown := report.changed_cells - sum(len(each.lines) for each in shown):
        parts.append(Span(f"{count(unshown, 'more cell')} changed; `--json` lists more.", "dim"))
    if report.warnings:
        parts.append(Bullets(report.warnings, "warn"))
    return parts


def _ranges(lines: Sequence[int]) -> str:
    """`2-4, 7`, or for a long list its start and how many lines follow."""
    numbered = enumerate(lines[:_MOST_LINES])
    runs = ([line for _, line in run] for _, run in groupby(numbered, lambda pair: pair[1] - pair[0]))
    shown = ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
    return f"{shown} and {len(lines) - _MOST_LINES:,} more" if len(lines) > _MOST_LINES else shown
