"""Writes a document for a terminal, with the standard library alone, as `summarize` requires."""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from unicodedata import category, east_asian_width

from outlay.reports.document import Bullets, Document, Heading, Span, Table

_STYLES = {"good": "32", "bad": "31", "warn": "33", "dim": "2", "strong": "1"}
_CONTROLS = "[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"  # compiled only when needed
_GAP = "  "
_NARROWEST_COLUMN = 8

_Cell = tuple[str, str, int]
"""Its text, tone and width."""


def inert(text: str) -> str:
    """`text` with control characters spelled out, so that it cannot move the cursor or forge a line."""
    return text if text.isprintable() else re.sub(_CONTROLS, lambda found: ascii(found[0])[1:-1], text)


def columns_of(text: str) -> int:
    """How many terminal columns `text` fills."""
    if text.isascii():
        return len(text)
    others = re.findall("[^\0-\x7f]", text)
    widths = (0 if category(c) in ("Mn", "Me", "Cf") else 2 if east_asian_width(c) in "WF" else 1 for c in others)
    return len(text) - len(others) + sum(widths)


def wrap(text: str, width: int) -> list[str]:
    """Break at spaces, and inside a word only if it is wider than a line, as Chinese text is."""
    if columns_of(text) <= width:
        return [text]
    lines, line, used = [], "", 0
    for word in re.findall(r" *[^ ]+", text):
        for piece in [word] if columns_of(word.lstrip()) <= width else word:
            line += piece
            used += columns_of(piece)
            if used > width and line != piece:
                lines.append(line.removesuffix(piece))
                line = piece.lstrip()
                used = columns_of(line)
    return [*lines, line]


def to_text(document: Document, width: int = 80, colour: bool = False) -> str:
    lines: list[str] = []
    before = None
    for part in document:
        follows_on = isinstance(before, Heading) or (isinstance(before, Span) and isinstance(part, Span | Bullets))
        if lines and not follows_on:
            lines.append("")
        match part:
            case Heading(text):
                lines += [_paint(line, "strong", colour) for line in wrap(inert(text), width)]
            case Span(text, tone):
                lines += [_paint(line, tone, colour) for line in wrap(inert(text), width)]
            case Bullets(items, tone):
                for item in items:
                    for number, line in enumerate(wrap(inert(item), width - 2)):
                        lines.append(("  " if number else "- ") + _paint(line, tone, colour))
            case Table():
                lines += _table(part, width, colour)
        before = part
    return "".join(line + "\n" for line in lines)


def _paint(text: str, tone: str, colour: bool) -> str:
    return f"\x1b[{_STYLES[tone]}m{text}\x1b[0m" if colour and text and tone in _STYLES else text


def _cell(text: str, tone: str = "plain") -> _Cell:
    text = inert(text)
    return text, tone, columns_of(text)


def _table(table: Table, width: int, colour: bool) -> Iterator[str]:
    def cells(row: Sequence[str | Span]) -> list[_Cell]:
        return [_cell(cell) if isinstance(cell, str) else _cell(*cell) for cell in row]

    header, footer = [_cell(text, "strong") for text in table.header], cells(table.footer)
    rows = list(map(cells, table.rows))
    filled = [row for row in (header, *rows, footer) if row]
    widths = [max(used for _, _, used in column) for column in zip(*filled, strict=True)]
    align = table.align.ljust(len(widths), "l")
    _shrink(widths, align, width - len(_GAP) * (len(widths) - 1))
    rule = _paint(_GAP.join("─" * each for each in widths), "dim", colour)

    def line(row: Sequence[_Cell]) -> str:
        shown = []
        for (text, tone, used), room, side in zip(row, widths, align, strict=True):
            space, text = " " * (room - used), _paint(text, tone, colour) if colour else text
            shown.append(space + text if side == "r" else text + space)
        return _GAP.join(shown).rstrip()

    def lines(row: list[_Cell]) -> list[str]:
        if all(cell[2] <= room for cell, room in zip(row, widths, strict=True)):
            return [line(row)]
        pieces = [
            [_cell(piece, tone) for piece in wrap(text, room)]
            for (text, tone, _), room in zip(row, widths, strict=True)
        ]
        return list(map(line, zip_longest(*pieces, fillvalue=_cell(""))))

    if header:
        yield from (*lines(header), rule)
    for row in rows:
        yield from lines(row)
    if footer:
        yield from (rule, *lines(footer))


def _shrink(widths: list[int], align: str, room: int) -> None:
    """Narrow the widest text columns until the table fits. Figures are never broken."""
    text_columns = [column for column, side in enumerate(align) if side == "l"]
    for column in text_columns:
        widths[column] = min(widths[column], max(room, _NARROWEST_COLUMN))
    while text_columns and sum(widths) > room:
        widest = max(text_columns, key=widths.__getitem__)
        if widths[widest] <= _NARROWEST_COLUMN:
            return
        widths[widest] -= 1
