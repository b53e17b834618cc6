"""The line in Claude Code's status bar."""

from typing import TYPE_CHECKING

from outlay.reports.figures import cost, money, percent
from outlay.spending.statusline import Status

if TYPE_CHECKING:
    from outlay.reports.document import Document


def line(status: Status) -> str:
    parts = [f"{cost(status.session)} session"] if status.session else []
    if status.today:
        parts += [f"{cost(status.today)} today", f"{money(status.per_hour)}/h"]
    else:
        parts.append("today: reading logs…")
    if status.session or status.today:
        parts.append("list price")
    return " · ".join([*parts, *(f"{each.name} {percent(each.used_percent / 100)}" for each in status.windows)])


def document(status: Status) -> "Document":
    from outlay.reports.document import Span  # late, since the command needs only the line, and runs often

    return [Span(line(status))]
