"""Cells as people and spreadsheets write them: numbers, verdicts, instants, and the label of a row of totals.

Each `parse_` function raises `ValueError(remedy)`. The caller adds the file, the line and the column.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from unicodedata import category, normalize

_TOTAL_LABELS = frozenset(
    {"total", "totals", "subtotal", "subtotals", "grandtotal", "sum", "合計", "合计", "總計", "总计", "小計", "小计"}
)
_VERDICTS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0", "pass", "passed"), True),
    **dict.fromkeys(("wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar", "是"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0", "fail", "failed"), False),
    **dict.fromkeys(("falsch", "faux", "falso", "onwaar", "否"), False),
    "": None,
}
_PADDING = " \ufeff\u200b"
_NUMBER_BY_DECIMAL_MARK = {
    mark: re.compile(
        rf"(?P<units>[1-9][0-9]{{0,2}}(?P<group>[{other} '’_])[0-9]{{3}}(?:(?P=group)[0-9]{{3}})*|[0-9]*)"
        rf"(?:[{mark}](?P<decimals>[0-9]*))?(?P<exponent>[eE][-+]?[0-9]{{1,4}})?"
    )
    for mark, other in ((".", ","), (",", "."))
}
_MAYBE_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)[ T]+(\d\d?)(:.*)")
_ISO_UTC = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+(Z|\+00:00)")
_MAX_DIGITS = 15


def trimmed(cell: str) -> str:
    """The cell without the white space and invisible characters around it."""
    while cell != (shorter := cell.strip().strip(_PADDING)):
        cell = shorter
    return cell


def first_cell(cells: Mapping[str, str], names: Sequence[str]) -> str:
    """The trimmed cell of the first of these columns that a row has."""
    return next((trimmed(cells[name]) for name in names if name in cells), "")


def normalized(cell: str) -> str:
    """The trimmed cell with full-width characters as ASCII, and no leading `'` or `+`.

    NFKC alone would turn 10² into 102, so superscripts stay.
    """
    text = trimmed(cell)
    if not text.isascii():
        text = "".join(char if char.isnumeric() and not char.isdecimal() else normalize("NFKC", char) for char in text)
    return text.removeprefix("'").removeprefix("+")


def is_total_label(cell: str) -> bool:
    """Whether a row that begins with this cell is likely a sum of other rows: `Total:`, `Grand total`, `小 計`."""
    return normalized(cell).casefold().replace(" ", "").rstrip(":") in _TOTAL_LABELS


def parse_verdict(cell: str) -> bool | None:
    """True or false, from `TRUE`, `yes`, `1`, `pass`, `WAHR` and the like. None for an empty cell."""
    try:
        return _VERDICTS[normalized(cell).casefold()]
    except KeyError:
        raise ValueError("write true or false") from None


def readings_by_decimal_mark(text: str) -> dict[str, str]:
    """The plain decimals that `text` could mean. `1,234` gives `{".": "1234", ",": "1.234"}`."""
    readings = {}
    for mark, pattern in _NUMBER_BY_DECIMAL_MARK.items():
        found = pattern.fullmatch(text)
        if found and (found["units"] or found["decimals"]):
            units = re.sub("[^0-9]", "", found["units"]).lstrip("0") or "0"
            readings[mark] = units + (f".{found['decimals']}" if found["decimals"] else "") + (found["exponent"] or "")
    return readings


def parse_amount(cell: str) -> Decimal:
    """A number that is 0 or more, such as `$1,234.50` or `0,06`. A point always marks decimals."""
    if len(cell) <= _MAX_DIGITS and cell.replace(".", "", 1).isdecimal():
        return Decimal(cell)
    text = normalized(cell).removeprefix("US$").removeprefix("$").lstrip()
    readings = readings_by_decimal_mark(text) if len(text) <= 100 else {}
    meanings = {Decimal(number) for mark, number in readings.items() if mark == "." or "." not in text}
    if len(meanings) > 1:
        raise ValueError("the comma could mark thousands or decimals: write it with a point, or with neither")
    if not meanings or max(meanings) >= 10**_MAX_DIGITS:
        raise ValueError("write a number that is 0 or more, or leave it empty if it is unknown")
    return meanings.pop()


def parse_whole_number(cell: str) -> int:
    """A count, such as `12`, `12.0`, `12,345` or `12.345`. The last two are both 12345."""
    if len(cell) <= _MAX_DIGITS and cell.isdecimal():
        return int(cell)
    text = normalized(cell)
    if _MAYBE_THOUSANDS.fullmatch(text):
        if text.endswith(".000"):
            raise ValueError("the point could mark thousands or decimals: write digits only")
        return int(text[:-4] + text[-3:])
    with suppress(ValueError):
        number = parse_amount(text)
        if number == int(number):
            return int(number)
    raise ValueError("write a whole number that is 0 or more")


def parse_instant(cell: str) -> datetime:
    """An instant, from ISO 8601, another year-first spelling, or Unix seconds or milliseconds."""
    try:
        if _ISO_UTC.fullmatch(cell):
            return datetime.fromisoformat(cell)
        text = normalized(cell)
        if re.fullmatch(r"\d{10}(\d{3})?(\.\d+)?", text):
            seconds = float(text) / (1000 if float(text) > 1e11 else 1)
            return datetime.fromtimestamp(0, UTC) + timedelta(seconds=seconds)
        if parts := _YEAR_FIRST.fullmatch(text):
            text = "{}-{:0>2}-{:0>2}T{:0>2}{}".format(*parts.groups()).upper().replace(" UTC", "Z").replace(" ", "")
            return in_utc(datetime.fromisoformat(text))
    except (ValueError, OverflowError):
        pass
    raise ValueError("write the year first, and the time too, as in 2026-09-16T09:54:50Z")


def in_utc(moment: datetime) -> datetime:
    """The same instant in UTC. A recorded time with no offset is taken to be in UTC already."""
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def comparable_name(name: str) -> str:
    """A name less its case, its Unicode form, invisible characters, spaces and any closing punctuation."""
    if not name.isascii():
        name = "".join(letter for letter in normalize("NFKC", name) if category(letter) != "Cf")
    return name.casefold().replace(" ", "").rstrip(".,;。")


def lookalike_warnings(configurations: Iterable[str]) -> Iterator[str]:
    """A warning for each group of names that a person would take for the same. They are never merged."""
    groups = defaultdict(list)
    for name in sorted(set(configurations)):
        groups[comparable_name(name)].append(name)
    for names in groups.values():
        if len(names) > 1:
            case_shows_it = len({name.casefold() for name in names}) == 1
            shown = " and ".join(map(repr if case_shows_it else ascii, names))
            yield (
                f"configurations {shown} differ only in case, Unicode form, spaces or a stray mark, "
                "and are counted apart; spell them alike if they are one"
            )
