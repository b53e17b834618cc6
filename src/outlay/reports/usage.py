"""Coding agents' spend, as text: the rows that were asked for, with their subtotals."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from outlay.core.words import count
from outlay.reports.document import Bullets, Document, Heading, Part, Span, Table
from outlay.reports.figures import bar, compact, cost, from_home, money
from outlay.reports.selection import caveat_parts, headline, no_match, shortened
from outlay.reports.terminal import columns_of, to_text
from outlay.spending.filters import NONE
from outlay.spending.report import Row, Usage

_WIDTH, _GAP, _BAR = 80, 2, 8
_SHORTEST_TITLE = 16
_SCREEN_LINES = 23
_NEXT = "Next: `outlay why`, `outlay changes`, `outlay --by session --top 10`."
Columns = dict[str, Callable[[Row], str]]
_TOKENS: Sequence[Columns] = (
    {
        "Input": lambda row: compact(row.tokens.input),
        "Cached": lambda row: compact(row.tokens.cache_read),
        "Written": lambda row: compact(row.tokens.cache_write),
        "Output": lambda row: compact(row.tokens.output),
    },
    {"Tokens": lambda row: compact(row.tokens.total)},
    {},
)
"""Ways to show the tokens, from the widest."""
_ABOUT_SESSION: Columns = {
    "Date": lambda row: row.session.day.isoformat() if row.session else "",
    "Project": lambda row: row.session.project if row.session else "",
    "Title": lambda row: row.session.title if row.session else "",
}
NO_LOGS = "No agent has logged a request here. Outlay looked in:"
WHAT_TO_TRY = (
    "Use a coding agent, such as Claude Code or Codex, then run `outlay` again.",
    "If the logs are elsewhere, `outlay doctor` names the variable to set.",
    "`outlay demo` shows Outlay on bundled examples.",
)


class _Line(NamedTuple):
    names: list[str]
    row: Row
    is_sum: bool = False
    """It is a subtotal, or stands for the rows that are left out."""


def document(report: Usage) -> Document:
    parts: list[Part]
    if report.rows:
        title, footnote = Span(headline(report.totals.cost, report), "strong"), Span(_footnote(report), "dim")
        parts = [title, rows_table(report), *budget_lines(report), footnote]
        if report.overview:
            return _one_screen(parts, report.caveats)
    elif report.looked_in:
        looked_in = Bullets([from_home(path) for path in report.looked_in])
        parts = [Span(NO_LOGS), looked_in, Heading("What to try"), Bullets(WHAT_TO_TRY)]
    else:
        parts = [Span(no_match(report))]
    return [*parts, *caveat_parts(report.caveats)]


def budget_lines(report: Usage) -> list[Span]:
    if not report.spending:
        return []
    from outlay.reports.limits import spending_lines

    return spending_lines(report.spending, brief=report.overview)


def _one_screen(parts: list[Part], caveats: Sequence[str]) -> Document:
    """With as many of the caveats as there is room for, and a count of the rest."""
    for shown in range(len(caveats), -1, -1):
        rest = [f"{count(len(caveats) - shown, 'more warning' if shown else 'warning')}."] * (shown < len(caveats))
        whole = [*parts, *caveat_parts([*caveats[:shown], *rest]), Span(_NEXT, "dim")]
        if to_text(whole).count("\n") <= _SCREEN_LINES:
            break
    return whole


def _footnote(report: Usage) -> str:
    saved = report.totals.cache_saved
    caching = f"Caching {'saved' if saved > 0 else 'added'} {money(saved.copy_abs())}. " if saved else ""
    partial = f"{report.partial_period} is not whole. " if report.partial_period else ""
    billed = "Billed is what Cursor charged beyond its plan; it is not added to the cost. " * bool(report.totals.billed)
    return f"{billed}{partial}{caching}Time zone: {report.timezone}. Prices: {report.prices}."


def rows_table(report: Usage, bars: bool = True) -> Table:
    """Each subtotal is under its rows. With `bars` it is for a terminal, and has as many columns of tokens as fit."""
    lines = list(_lines(report))
    about = {
        label: cell
        for label, cell in _ABOUT_SESSION.items()
        if label.lower() not in report.by and any(map(cell, report.rows))
    }
    labels = [*(key.capitalize() for key in report.by), *about]
    names = [[*line.names, *("" if line.is_sum else cell(line.row) for cell in about.values())] for line in lines]
    figures, room = _figures(report, lines, _TOKENS[0]), 0
    if bars:
        widths = [max(map(columns_of, column)) for column in zip(labels, *names, strict=True)]
        for tokens in _TOKENS[-1:] if "Title" in about else _TOKENS:
            figures = _figures(report, lines, tokens)
            if (room := _room_left(widths, figures, report.totals)) >= _BAR // 2:
                break
        if "Title" in about:
            for cells in names:
                cells[-1] = shortened(cells[-1], max(_SHORTEST_TITLE, widths[-1] + room + _GAP))
    largest = max((row.share for row in report.rows), default=0)
    bars = largest > 0 and room >= _BAR // 2
    rows: list[list[str | Span]] = []
    for cells, (_, row, is_sum) in zip(names, lines, strict=True):
        texts = [*cells, *(cell(row) for cell in figures.values())]
        rows.append([Span(text, "strong") for text in texts] if is_sum and row.keys else [*texts])
        if bars:
            rows[-1].append(Span("" if is_sum else bar(row.share / largest, min(room, _BAR)), "dim"))
    footer = ["Total", *[""] * (len(labels) - 1), *(cell(report.totals) for cell in figures.values())]
    align = "l" * len(labels) + "r" * len(figures)
    return Table([*labels, *figures, *[""] * bars], rows, align, [*footer, *[""] * bars])


def _figures(report: Usage, lines: Sequence[_Line], tokens: Columns) -> Columns:
    columns: Columns = {"Requests": lambda row: f"{row.requests:,}", **tokens, "Cost": lambda row: cost(row.cost)}
    if report.totals.billed:
        columns["Billed"] = lambda row: cost(row.billed) if row.billed else ""
    if any(line.row.previous for line in lines):
        columns["Change"] = _change
    return columns


def _room_left(name_widths: Sequence[int], figures: Columns, totals: Row) -> int:
    """No figure is much wider than its total. A change has no total, and may be wider than its heading."""
    widths = [*name_widths, *(max(len(label), columns_of(cell(totals))) for label, cell in figures.items())]
    return _WIDTH - sum(width + _GAP for width in widths) - 3 * ("Change" in figures)


def _lines(report: Usage) -> Iterator[_Line]:
    width = len(report.by)

    def sum_line(names: list[str], row: Row) -> _Line:
        return _Line([*names, *[""] * (width - len(names))], row, is_sum=True)

    if report.omitted and report.overview:
        yield sum_line(["Earlier"], report.omitted)
    subtotals = {tuple(row.keys.values()): row for row in report.subtotals}
    keys = [tuple(row.keys.values()) for row in report.rows]
    for row, own, following in zip(report.rows, keys, [*keys[1:], ()], strict=True):
        shown = {**row.keys, "session": row.session.short_id} if row.session else row.keys
        names, below = [name or NONE for name in shown.values()], row
        yield _Line(names, row)
        for depth in range(width - 1, 0, -1):
            subtotal = subtotals[own[:depth]]
            says_more = subtotal.tokens != below.tokens or subtotal.previous not in (None, below.previous)
            if following[:depth] != own[:depth] and says_more:
                yield sum_line([*names[:depth], "all"], below := subtotal)
    if report.omitted and not report.overview:
        yield sum_line([f"{report.omitted_rows:,} more"], report.omitted)


def _change(row: Row) -> str:
    """The difference of two floors is no bound, so it reads as approximate."""
    if row.previous is None or (change := row.change) is None:
        return ""
    return ("≈" if row.cost.unknown or row.previous.unknown else "") + ("+" if change > 0 else "") + money(change)
