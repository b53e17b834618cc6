"""Writes a document as GitHub's Markdown."""

import re
from collections.abc import Sequence

from outlay.render.document import Bullets, Document, Heading, Span, Table, as_span
from outlay.render.terminal import inert

_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])|^[#+=-]|(?<=^\d)[.)](?= )|(?<=^\d\d)[.)](?= )")
# GitHub links mentions, issue numbers and addresses even when they are escaped; a word joiner stops it.
_AUTOLINK = re.compile(r"(@(?=\w)|#(?=\d)|:(?=//)|www(?=\.))")


def escape(text: str) -> str:
    return _AUTOLINK.sub(r"\1&#8288;", _MARKUP.sub(r"\\\g<0>", inert(text).strip()))


def to_markdown(document: Document) -> str:
    blocks = []
    for part in document:
        match part:
            case Heading(text):
                blocks.append(f"### {escape(text)}")
            case Span():
                blocks.append(_inline(part))
            case Bullets(items):
                blocks.append("\n".join(f"- {escape(item)}" for item in items))
            case Table():
                blocks.append(_table(part))
    return "\n\n".join(filter(None, blocks)) + "\n"


def _inline(cell: str | Span) -> str:
    text, tone = as_span(cell)
    return f"**{escape(text)}**" if text.strip() and tone in ("strong", "bad") else escape(text)


def _table(table: Table) -> str:
    def line(row: Sequence[str | Span]) -> str:
        return f"| {' | '.join(map(_inline, row))} |"

    rows = [*table.rows, table.footer] if table.footer else table.rows
    if not (table.header or rows):
        return ""
    header = table.header or [""] * len(rows[0])
    rule = "|".join(" ---: " if side == "r" else " --- " for side in table.align.ljust(len(header), "l"))
    return "\n".join([line(header), f"|{rule}|", *map(line, rows)])
