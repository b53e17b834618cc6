"""Respells a cell that a spreadsheet or a person wrote, where it can mean only one thing."""

import re
from collections.abc import Collection, Sequence
from decimal import Decimal
from typing import NamedTuple

from outlay.accounting.columns import AMOUNT, COST, NAME, ORDINAL, VERDICT, WHOLE_NUMBER, BadCell, Rule
from outlay.files.cells import normalized, parse_verdict, readings_by_decimal_mark, trimmed
from outlay.files.spreadsheet import as_text

_SYMBOLS = {
    "$": ("USD", "CAD", "AUD", "NZD", "SGD", "HKD", "TWD", "MXN"),
    "US$": ("USD",),
    "NT$": ("TWD",),
    "HK$": ("HKD",),
    "€": ("EUR",),
    "£": ("GBP",),
    "¥": ("JPY", "CNY", "RMB"),
    "₹": ("INR",),
    "₩": ("KRW",),
}
_UNIT = "|".join([*map(re.escape, _SYMBOLS), "[A-Z]{3}"])
_WITH_UNIT = re.compile(rf"({_UNIT}) ?([0-9.,].*)|(.*[0-9]) ?({_UNIT})")
_PLAIN_NAME = re.compile(r"\w(?:.*\w)?")


class NumberFormat(NamedTuple):
    """What is known of how a file writes numbers."""

    decimal_marks: Collection[str]
    """The one that the user gave, or else those that the file's unambiguous numbers use."""
    is_stated: bool
    workbook_numbers: Collection[str] = ()
    """Numbers that a workbook holds as numbers, so that their point is beyond doubt."""


def mend_text(cell: str) -> str:
    """Keep free text from being taken for a formula. A negative number is none."""
    return cell if re.fullmatch(r"[-+]?[0-9]*[.,]?[0-9]+%?", cell) else str(as_text(cell))


def mend_name(cell: str) -> str:
    return str(as_text(trimmed(cell)))


def mend_currency(cell: str) -> str:
    code = mend_name(cell)
    return code.upper() if re.fullmatch("[a-zA-Z]{3}", code) else code


def mend_value(cell: str, rule: Rule, number_format: NumberFormat, currency: str | None = None) -> str:
    """A verdict or a number. `currency` is the one that a cost's symbol must agree with."""
    if mended := mend_plain_column([cell], rule, number_format):
        return mended[0]
    text = normalized(cell)
    if rule is VERDICT:
        try:
            return {True: "true", False: "false", None: ""}[parse_verdict(text)]
        except ValueError as remedy:
            raise BadCell("is not a verdict", str(remedy)) from None
    if currency is not None:
        text = _without_unit(text, currency)
    if not text or text.startswith("-"):
        return text
    is_whole = rule in (ORDINAL, WHOLE_NUMBER)
    readings = {".": text} if cell in number_format.workbook_numbers else readings_by_decimal_mark(text)
    if not readings:
        raise BadCell("is not a number", "write digits, with a point before any decimals")
    if is_whole:
        # Where decimals have points, 12.345 is a fraction and no count, however well it would do as 12345.
        readings = _whole_readings(
            {mark: readings[mark] for mark in number_format.decimal_marks if mark in readings} or readings
        )
    return _choose_reading(readings, number_format, is_whole)


def mend_plain_column(cells: Sequence[str], rule: Rule, number_format: NumberFormat) -> Sequence[str] | None:
    """A whole column at once, if it needs at most its decimal commas replaced. None if a cell needs a closer look."""
    if rule is NAME:
        return cells if all(map(_PLAIN_NAME.fullmatch, set(cells))) else None
    if "," in number_format.decimal_marks:
        if "." in "".join(cells):  # it could be a thousands mark
            return None
        if rule in (AMOUNT, COST) and "." not in number_format.decimal_marks:
            cells = [cell.replace(",", ".") for cell in cells]
    return cells if rule.fits_fast_path(cells) else None


def add_decimal_marks(cells: Collection[str], marks: set[str]) -> None:
    """Add to `marks` the decimal mark of each cell that can be read with only one."""
    only_mark = next(iter(marks)) if len(marks) == 1 else ""
    # Most columns hold nothing but digits, and at most once in a cell the mark that is known already.
    text = "\n".join(cells).encode().translate(None, b"0123456789").decode()
    if not f"{text}\n".replace(f"{only_mark}\n", "").strip("\n"):
        return
    for cell in map(normalized, set(cells)):
        with_unit = _WITH_UNIT.fullmatch(cell)
        readings = readings_by_decimal_mark(with_unit[2] or with_unit[3] if with_unit else cell)
        if len(readings) == 1:
            marks.update(readings)


def _without_unit(text: str, currency: str) -> str:
    if not (found := _WITH_UNIT.fullmatch(text)):
        return text
    unit = found[1] or found[4]
    if currency != unit and currency not in _SYMBOLS.get(unit, ()):
        raise BadCell(f"is not in {currency or 'a named currency'}", "correct the amount or the row's currency")
    return found[2] or found[3]


def _whole_readings(readings: dict[str, str]) -> dict[str, str]:
    numbers = {mark: Decimal(text) for mark, text in readings.items()}
    if any(int(number.as_tuple().exponent) > 0 for number in numbers.values()):
        raise BadCell("has lost its last digits", "format the column as a plain number, and save the sheet again")
    whole = {mark: f"{number.to_integral():f}" for mark, number in numbers.items() if number == number.to_integral()}
    if not whole:
        raise BadCell("is not a whole number", "correct it")
    return whole


def _choose_reading(readings: dict[str, str], number_format: NumberFormat, is_whole: bool) -> str:
    if len(set(readings.values())) == 1:
        return next(iter(readings.values()))
    marks = number_format.decimal_marks
    mark = next(iter(marks)) if len(marks) == 1 else None
    # An amount is made a thousand times larger only on the user's word, since one file can mix two habits.
    if mark and (number_format.is_stated or "." in readings[mark]):
        return readings[mark]
    if not marks and not is_whole and "." in readings["."]:
        return readings["."]  # valid as it stands, and nothing in the file suggests otherwise
    cause = f"could be {readings['.']} or {readings[',']}"
    raise BadCell(cause, "say which mark the file's decimals use: --decimal point or --decimal comma")
