"""A runs file's values, as programs and spreadsheets write them. Each parser raises `ValueError(remedy)`."""

import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal

_VERDICTS = {
    **dict.fromkeys(("true", "yes", "y", "t", "1", "1.0", "pass", "passed"), True),
    **dict.fromkeys(("false", "no", "n", "f", "0", "0.0", "fail", "failed"), False),
}
_GROUPED = re.compile(r"[1-9]\d{0,2}([,'’ \xa0\u202f])\d{3}(\1\d{3})*(\.\d+)?")
_PLAIN = re.compile(r"\+?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?")
_MAYBE_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)[ T]+(\d\d?)(:.*)")
_LIMIT = 10**15


def verdict(value: object) -> bool:
    try:
        return _VERDICTS[str(value).strip().lower()]
    except KeyError:
        raise ValueError("write true or false, or leave it empty if the run was not judged") from None


def amount(value: object) -> Decimal:
    text = str(value).strip().removeprefix("US$").removeprefix("$").lstrip()
    if "," in text and _MAYBE_THOUSANDS.fullmatch(text):
        raise ValueError("the comma could mark thousands or decimals: write it with a point, or with neither")
    if grouped := _GROUPED.fullmatch(text):
        text = text.replace(grouped[1], "")
    text = text.replace(",", ".")
    if not _PLAIN.fullmatch(text) or len(text) > 100 or Decimal(text) >= _LIMIT:
        raise ValueError("write a number that is 0 or more, or leave it empty if it is unknown")
    return Decimal(text)


def whole(value: object) -> int:
    text = str(value).strip()
    if text.isdecimal() and len(text) <= 15:
        return int(text)
    if _MAYBE_THOUSANDS.fullmatch(text):
        if text.endswith(".000"):
            raise ValueError("the point could mark thousands or decimals: write digits only")
        return int(text[:-4] + text[-3:])
    try:
        number = amount(text)
        if number == int(number):
            return int(number)
    except ValueError:
        pass
    raise ValueError("write a whole number that is 0 or more")


def instant(value: object) -> datetime:
    """ISO 8601, another year-first spelling, or Unix seconds or milliseconds. With no offset it is UTC."""
    text = str(value).strip()
    try:
        if re.fullmatch(r"\d{10}(\d{3})?(\.\d+)?", text):
            seconds = float(text) / (1000 if float(text) > 1e11 else 1)
            return datetime.fromtimestamp(0, UTC) + timedelta(seconds=seconds)
        if parts := _YEAR_FIRST.fullmatch(text):
            text = "{}-{:0>2}-{:0>2}T{:0>2}{}".format(*parts.groups()).upper().replace(" UTC", "Z").replace(" ", "")
            moment = datetime.fromisoformat(text)
            return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        pass
    raise ValueError("write the year first, and the time too, as in 2026-09-16T09:54:50Z")
