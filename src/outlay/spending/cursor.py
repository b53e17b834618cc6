"""Reads the usage CSV that Cursor's dashboard exports, as rows of an Outlay export."""

import re
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from decimal import Decimal
from functools import lru_cache
from typing import TypeVar

from outlay.core.errors import OutlayError, Problem, Problems, quoted
from outlay.files.cells import is_total_label, parse_amount, parse_instant, parse_whole_number, trimmed
from outlay.files.table import open_table
from outlay.files.text import StrPath
from outlay.ledger.queries import CURSOR
from outlay.ledger.requests import hex_id
from outlay.logs.findings import MAX_COUNT, identity
from outlay.logs.records import milliseconds
from outlay.spending.exchange import FORMAT, MAX_BILLED_USD, Exported

_VERSION = 1
_INPUT, _READ, _WRITTEN = "Input (w/o Cache Write)", "Cache Read", "Input (w/ Cache Write)"
_REQUIRED = "Date", "Model", _INPUT, _READ, _WRITTEN
_OUTPUTS, _COSTS = ("Output Tokens", "Output"), ("Cost to you", "Cost", "Cost ($)")
_OPTIONAL = *_OUTPUTS, *_COSTS, "Total Tokens", "Kind", "User", "Cloud Agent ID"
_FAILED = re.compile(r".*\bnot? charge", re.IGNORECASE)
_NO_CHARGE = re.compile(rf"included|free\b|{_FAILED.pattern}", re.IGNORECASE)
_GROUPED = re.compile(r"\d{1,3}(\.\d{3})+")
_ON_DEMAND = re.compile(r"on.?demand|usage.?based", re.IGNORECASE)
_SETTINGS = re.compile(r"-(thinking|none|minimal|low|medium|extra-high|x?high|1m)\b|(?<!codex)(?<!qwen3)-max\b")

Value = TypeVar("Value")


def is_cursor_file(path: StrPath) -> bool:
    """Whether a CSV file has Cursor's columns, or some of them, rather than an export's."""
    own = {_INPUT, _WRITTEN, "Max Mode", "Total Tokens"}
    try:
        with open_table(path, (), [*own, *_REQUIRED], encoding="utf-8") as table:
            return not own.isdisjoint(table.columns)
    except OutlayError:  # the reader of exports says what is wrong
        return False


def read_cursor_rows(path: StrPath, label: str | None, problems: Problems) -> Iterator[tuple[int, Exported]]:
    """Each usage event with its line. One with no `User` goes to `label`, or to whoever else has it, or to `cursor`."""
    with open_table(path, _REQUIRED, _OPTIONAL, encoding="utf-8") as table:
        output, cost = (next((name for name in names if name in table.columns), "") for names in (_OUTPUTS, _COSTS))
        if not output:
            raise OutlayError("missing 1 column: Output Tokens", "download it again", path, table.header.line)
        instants: dict[int, int] = {}
        for line, cells in table.rows(problems):
            date, model = trimmed(cells["Date"]), trimmed(cells["Model"])
            if not date[:1].isdigit() and (not (date or model) or any(map(is_total_label, cells.values()))):
                continue
            try:
                at, counts = _cell(cells, "Date", parse_instant), _counts(cells, output)
                billed = _billed(cells, cost)
            except ValueError as error:
                problems.add(Problem(error.args[0], error.args[1], path, line))
                continue
            if not any(counts) and _FAILED.match(trimmed(cells.get("Kind", ""))):
                continue  # it failed before it used anything
            user, model = trimmed(cells.get("User", "")), model_named(model)
            source = label if user.lower() in ("", "you") else user
            id, session = _id(at, model, counts, instants), trimmed(cells.get("Cloud Agent ID", ""))
            fresh, read, written, out = counts
            yield (
                line,
                Exported(
                    *(FORMAT, id, at, source or CURSOR, CURSOR, "", "", session, model, CURSOR, "standard", ""),
                    *(fresh, read, written, 0, out, 0, None, "request"),
                    subagent=False,
                    copy=not source,
                    incomplete=not any(counts),
                    unsplit=True,
                    reader=_VERSION,
                    billed_usd=billed,
                ),
            )


@lru_cache(1024)
def model_named(name: str) -> str:
    """Its maker's name for a model, less Cursor's settings: `claude-opus-4-5` for `claude-4.5-opus-high-thinking`."""
    name = _SETTINGS.sub("", name.lower())
    if claude := re.fullmatch(r"claude-(\d)(?:\.(\d))?-([a-z]+)(.*)", name):
        major, minor, family, rest = claude.groups()
        version = f"{major}-{minor}" if minor else major
        return f"claude-{version}-{family}{rest}" if major == "3" else f"claude-{family}-{version}{rest}"
    return name


def _id(at: datetime, model: str, counts: tuple[int, ...], instants: dict[int, int]) -> str:
    """An event has no id, and later downloads reword its kind and cost, so it is known by its time and tokens.

    The time counts to the minute, since a spreadsheet may drop the rest, or to the second if there are no tokens.
    Events that are alike so far, but differ in their exact `instants`, are numbered.
    """
    at_ms, number = milliseconds(at), 0
    key = f"cursor {at_ms // (60_000 if any(counts) else 1000)} {model} {counts}"
    while instants.setdefault(id := identity(f"{key} {number}"), at_ms) != at_ms:
        number += 1
    return hex_id(id)


def _cell(cells: Mapping[str, str], column: str, parse: Callable[[str], Value]) -> Value:
    try:
        return parse(cells[column])
    except ValueError as error:
        raise ValueError(f"{column} is {quoted(cells[column])}", str(error)) from None


def _count(cell: str) -> int:
    if len(cell) < 10 and cell.isdecimal():
        return int(cell)
    text = trimmed(cell)
    count = 0 if text in ("", "-") else parse_whole_number(text.replace(".", "") if _GROUPED.fullmatch(text) else text)
    if count > MAX_COUNT:
        raise ValueError("no request is that large")
    return count


def _counts(cells: Mapping[str, str], output: str) -> tuple[int, ...]:
    """Uncached input, cache reads, cache writes and output. They are disjoint, whatever their names suggest."""
    counts = tuple([_cell(cells, column, _count) for column in (_INPUT, _READ, _WRITTEN, output)])
    if "Total Tokens" in cells and (total := _cell(cells, "Total Tokens", _count)) and total != sum(counts):
        cause = f"Total Tokens is {total:,}, but the four counts add up to {sum(counts):,}"
        raise ValueError(cause, "download the file again, since a spreadsheet may have rounded them")
    return counts


def _billed(cells: Mapping[str, str], column: str) -> Decimal | None:
    """What Cursor charged beyond its plan; None if the row does not say. An included row's `Cost` was not charged."""
    kind, cost = trimmed(cells.get("Kind", "")), trimmed(cells.get(column, ""))
    if _NO_CHARGE.match(cost) or (column != "Cost to you" and _NO_CHARGE.match(kind)):
        return Decimal(0)
    if cost.lower() in ("", "-", "nan", "n/a"):
        return None
    amount = _cell(cells, column, _dollars)
    return amount if not amount or column == "Cost to you" or _ON_DEMAND.match(kind) else None


def _dollars(cell: str) -> Decimal:
    if (amount := parse_amount(cell)) > MAX_BILLED_USD:
        raise ValueError("no request costs that much")
    return amount
