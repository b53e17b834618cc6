"""Writes a document as GitHub's Markdown."""

import re
from collections.abc import Sequence

from outlay.core.words import count
from outlay.reports.document import Bullets, Document, Heading, Part, Span, Table, as_span
from outlay.reports.terminal import inert

MAX_CHARACTERS = 60_000
"""GitHub refuses a comment of more than 65,536."""

_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])|^[#+=-]|(?<=^\d)[.)](?= )|(?<=^\d\d)[.)](?= )")
# GitHub acts on mentions, issue numbers, addresses and :emoji: even when they are escaped; a word joiner stops it.
_AUTOLINK = re.compile(r"(@(?=\w)|#(?=\d)|:(?=//|[\w+-]+:)|www(?=\.)|GH(?=-\d))")
_COMMAND = re.compile(r"(?<!\S)(`(?=outlay|git |--|[a-z_]+: )[\w .:=/-]+`)(?!`)")
"""A command, a flag or a setting that a report advises, such as `outlay doctor`, `--json` or `trace: full`."""


def escape(text: str) -> str:
    """`text` with no markup, except that a command in backticks is shown as code."""
    pieces = _COMMAND.split(inert(text).strip())
    pieces[::2] = (_AUTOLINK.sub(r"\1&#8288;", _MARKUP.sub(r"\\\g<0>", piece)) for piece in pieces[::2])
    return "".join(pieces)


def to_markdown(document: Document) -> str:
    """The longest tables and lists are cut until the whole fits a comment, so the verdict and caveats survive."""
    shown = {at: len(_rows(part)) for at, part in enumerate(document)}
    blocks = [_block(part, shown[at]) for at, part in enumerate(document)]
    while sum(map(len, blocks)) > MAX_CHARACTERS and any(shown.values()):
        longest = max((at for at in shown if shown[at]), key=lambda at: len(blocks[at]))
        shown[longest] //= 2
        blocks[longest] = _block(document[longest], shown[longest])
    return "\n\n".join(filter(None, blocks)) + "\n"


def _rows(part: Part) -> Sequence[object]:
    return part.rows if isinstance(part, Table) else part.items if isinstance(part, Bullets) else ()


def _block(part: Part, most_rows: int) -> str:
    match part:
        case Heading(text):
            return f"### {escape(text)}"
        case Span(text, tone):
            return _inline(Span(text, "strong" if tone in ("good", "warn") else tone))
        case Bullets(items):
            block = "\n".join(f"- {escape(item)}" for item in items[:most_rows])
        case Table():
            block = _table(part._replace(rows=part.rows[:most_rows]))
    cut = len(_rows(part)) - most_rows
    return f"{block}\n\n{count(cut, 'more row')}; `--json` has them all." if cut else block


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
