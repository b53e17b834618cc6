"""Reads vendors' bills: the saved replies of Anthropic's and OpenAI's cost APIs, and CSV files of day and amount."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from decimal import Decimal
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from outlay.core.dates import parse_when
from outlay.core.errors import OutlayError, Problem, Problems, quoted
from outlay.core.money import EXACT, Cost
from outlay.files.cells import first_cell, is_total_label, normalized, parse_amount, parse_instant
from outlay.files.jsonl import parse_json
from outlay.files.table import open_table
from outlay.files.text import StrPath, read_text
from outlay.spending.cursor import is_cursor_file, read_cursor_rows

MAX_JSON_BYTES = 256 << 20
DAY = timedelta(days=1)
_MOST_DOLLARS, _MOST_PLACES = 10**15, 400
_DAYS = "day", "date", "usage_date_utc", "start_time_iso"
_AMOUNTS = "amount", "amount_usd", "amount_value", "billed", "cost", "cost_usd"
_MODELS, _CURRENCIES, _VENDORS = ("model", "line_item"), ("currency", "amount_currency"), ("vendor",)
_DASHBOARDS = {"anthropic": {"usage_date_utc", "cost_usd"}, "openai": {"start_time_iso", "amount_value"}}
"""The columns by which each vendor's own download is known. It is by UTC day, and has no amount for an idle one."""
_LISTED, _ITEMS = ("list_price_usd",), ("cost_type",)
_AGAIN = "save the reply again, as docs/reconcile.md shows"

Instant = Annotated[datetime, Meta(tz=True)]
Seconds = Annotated[int, Meta(ge=86_400, le=7 * 10**9)]


@dataclass
class BilledDay:
    """What one file says that one vendor charged for one day."""

    vendor: str
    """Empty if the file does not say."""
    day: date
    file: StrPath
    zone: tzinfo | None = UTC
    lines: dict[str, Cost] = field(default_factory=dict)
    """By model or other item. The name is empty where the bill gives none."""
    discount: Decimal = Decimal(0)
    """How far the bill is below the vendor's own list amount, where it gives one."""
    is_partial: bool = False
    has_next_page: bool = False

    @property
    def total(self) -> Cost:
        return Cost.sum([Cost(basis="billed"), *self.lines.values()])

    def add(self, name: str, dollars: Decimal | None, listed: Decimal | None = None) -> None:
        cost = Cost(dollars or Decimal(0), int(dollars is None), basis="billed")
        self.lines[name] = self.lines[name] + cost if name in self.lines else cost
        if dollars is not None and listed is not None:
            self.discount = EXACT.add(self.discount, EXACT.subtract(listed, dollars))

    def add_account(self, other: "BilledDay") -> None:
        if other.zone != self.zone:
            raise OutlayError("the accounts' days are in different zones", "give days in UTC", other.file)
        for name, cost in other.lines.items():
            self.lines[name] = self.lines[name] + cost if name in self.lines else cost
        self.discount = EXACT.add(self.discount, other.discount)
        self.is_partial |= other.is_partial


def read_bill(path: StrPath, zone: tzinfo | None) -> list[BilledDay]:
    """A file's days. `zone` is that of a CSV file's days: the APIs' are always in UTC."""
    with open(path, "rb") as file:
        start = file.read(4096).removeprefix(b"\xef\xbb\xbf").lstrip()
    if not (start.startswith((b"{", b"[")) or os.fspath(path).lower().endswith(".json")):
        return _read_cursor(path, zone) if is_cursor_file(path) else _read_csv(path, zone)
    pages = parse_json(read_text(path, MAX_JSON_BYTES), path, None, Decimal)
    if isinstance(pages, list) and all(isinstance(each, dict) and "results" in each for each in pages):
        pages = {"data": pages}  # a script has joined the pages' days
    try:
        return [day for page in (pages if isinstance(pages, list) else [pages]) for day in _read_page(page, path)]
    except msgspec.ValidationError as error:
        raise OutlayError(f"not a cost report ({str(error).replace('$.', '')})", _AGAIN, path) from None


# The APIs' replies


class _Page(Struct):
    data: list[dict[str, Any]]
    has_more: bool | None = None
    next_page: str | None = None


class _AnthropicResult(Struct):
    amount: Decimal
    """In cents."""
    currency: str = "USD"
    list_amount: Decimal | None = None
    model: str | None = None
    description: str | None = None
    rbac_group_id: str | None = None


class _AnthropicBucket(Struct):
    """A day of a `cost_report`, with its `results`, or a row of `analytics/cost`, with its `cost` and `group`."""

    starting_at: Instant
    ending_at: Instant
    results: list[_AnthropicResult] = []
    cost: dict[str, Any] | None = None
    group: dict[str, Any] = {}


class _Dollars(Struct):
    value: Decimal | None = None
    currency: str | None = None


class _OpenAIResult(Struct):
    object: str = "organization.costs.result"
    amount: _Dollars | None = None
    list_amount: _Dollars | None = None
    model: str | None = None
    line_item: str | None = None


class _OpenAIBucket(Struct):
    start_time: Seconds
    end_time: Seconds
    results: list[_OpenAIResult]


def _read_page(reply: Any, path: StrPath) -> list[BilledDay]:
    if isinstance(reply, dict) and isinstance(error := reply.get("error"), dict):
        raise OutlayError(f"the vendor answered with an error: {quoted(error.get('message'), 200)}", _AGAIN, path)
    page, days = msgspec.convert(reply, _Page), dict[date, BilledDay]()
    has_more = bool(page.next_page) if page.has_more is None else page.has_more
    is_by_row = any("cost" in bucket for bucket in page.data)
    if has_more and is_by_row:
        cause = "this report has more pages, and they may split a day"
        raise OutlayError(cause, "ask for a higher limit or fewer days, so that each file is whole", path)
    for bucket in page.data:
        (_add_openai if "start_time" in bucket else _add_anthropic)(bucket, days, path)
    if days and is_by_row:  # it has no row for a day that cost nothing
        days = {each.day: each for each in _with_idle_days([*days.values()])}
    if days:
        days[max(days)].has_next_page = has_more
    return list(days.values())


def _add_anthropic(raw: dict[str, Any], days: dict[date, BilledDay], path: StrPath) -> None:
    bucket = msgspec.convert(raw, _AnthropicBucket)
    if bucket.cost is None and "results" not in raw:
        raise OutlayError("this reply holds no costs", _AGAIN, path)
    day = _day_of("anthropic", bucket.starting_at, bucket.ending_at, days, path, once=bucket.cost is None)
    results = bucket.results if bucket.cost is None else [msgspec.convert(bucket.group | bucket.cost, _AnthropicResult)]
    for result in results:
        if result.rbac_group_id:
            raise OutlayError("a person's cost is in each of their groups", "do not group by rbac_group_id", path)
        amounts = (_checked(each, result.currency, path, -2) for each in (result.amount, result.list_amount))
        day.add(result.model or result.description or "", *amounts)


def _add_openai(raw: dict[str, Any], days: dict[date, BilledDay], path: StrPath) -> None:
    bucket = msgspec.convert(raw, _OpenAIBucket, strict=False)
    start, end = (datetime.fromtimestamp(each, UTC) for each in (bucket.start_time, bucket.end_time))
    day = _day_of("openai", start, end, days, path, once=True)
    for result in bucket.results:
        if "costs" not in result.object:
            raise OutlayError("this is a report of usage, not of costs", _AGAIN, path)
        given = result.amount or _Dollars(), result.list_amount or _Dollars()
        amounts = (_checked(each.value, each.currency, path) for each in given)
        day.add(result.model or _model_in(result.line_item or ""), *amounts)


def _day_of(
    vendor: str, start: datetime, end: datetime, days: dict[date, BilledDay], path: StrPath, once: bool
) -> BilledDay:
    if not (1970 < start.year < 2200 and start.astimezone(UTC).time() == time() and timedelta(0) < end - start <= DAY):
        raise OutlayError("the report is not by whole UTC days", "ask for a bucket width of 1d, from midnight", path)
    day = start.astimezone(UTC).date()
    if once and day in days:
        raise OutlayError(f"the day {day} is in the reply twice", _AGAIN, path)
    return days.setdefault(day, BilledDay(vendor, day, path, is_partial=end - start < DAY))


def _checked(amount: Decimal | None, currency: str | None, path: StrPath, places: int = 0) -> Decimal | None:
    _check_currency(currency or "", path)
    if amount is None:
        return None
    if not (amount.is_finite() and amount.copy_abs() < _MOST_DOLLARS and amount.adjusted() > -_MOST_PLACES):
        if amount.is_zero():  # with any exponent
            return Decimal(0)
        raise OutlayError(f"{quoted(str(amount))} is not an amount", _AGAIN, path)
    return amount.scaleb(places, EXACT)


def _check_currency(currency: str, path: StrPath, line: int | None = None) -> None:
    if normalized(currency).upper() not in ("", "USD", "$", "US$"):
        raise OutlayError(f"the bill is in {quoted(currency)}", "list prices are in USD, so convert it", path, line)


def _model_in(item: str) -> str:
    """`gpt-5` for the line item `gpt-5, input` or `batch api | gpt-5, input`."""
    return item.rpartition("|")[2].partition(",")[0].strip()


def _with_idle_days(billed: Sequence[BilledDay]) -> list[BilledDay]:
    """One vendor's days, with an empty one for each that is missing between the first and the last."""
    days = {each.day: each for each in billed}
    first = days[min(days)]
    every = (first.day + number * DAY for number in range((max(days) - first.day).days + 1))
    return [days.get(day) or BilledDay(first.vendor, day, first.file) for day in every]


# CSV


def _read_csv(path: StrPath, zone: tzinfo | None) -> list[BilledDay]:
    days: dict[tuple[str, date], BilledDay] = {}
    problems, kinds = Problems(), (_DAYS, _AMOUNTS, _MODELS, _CURRENCIES, _VENDORS, _LISTED, _ITEMS)
    known = [name for names in kinds for name in names]
    with open_table(path, (), known, encoding="utf-8") as table:
        required = [_only(_DAYS, table.columns, path), _only(_AMOUNTS, table.columns, path)]
        dashboard = next((name for name, columns in _DASHBOARDS.items() if columns <= {*table.columns}), "")
    zone = UTC if dashboard else zone
    with open_table(path, required, known, encoding="utf-8") as table:
        for line, cells in table.rows(problems):
            when, amount, model, currency, vendor, listed, item = (first_cell(cells, names) for names in kinds)
            if is_total_label(when) or is_total_label(model) or (not when and any(map(is_total_label, cells.values()))):
                continue
            _check_currency(currency, path, line)
            try:
                key = dashboard or vendor.lower(), _parse_day(when, zone)
                day = days.get(key) or days.setdefault(key, BilledDay(*key, path, zone))
                if amount or not dashboard:
                    day.add(_model_in(model.strip("-")) or item, _parse_signed(amount), _parse_listed(listed))
            except OutlayError as error:
                problems.add(Problem(error.problems[0].cause, "write the day as 2026-09-01", path, line))
            except ValueError as error:
                problems.add(Problem(f"the amount is {quoted(amount)}", str(error), path, line))
    problems.check()
    return _with_idle_days([*days.values()]) if dashboard and days else [*days.values()]


def _read_cursor(path: StrPath, zone: tzinfo | None) -> list[BilledDay]:
    """What Cursor charged beyond its plan, which is not the sum of its `Cost` column."""
    days: dict[date, BilledDay] = {}
    problems = Problems()
    for row in {row.id: row for _, row in read_cursor_rows(path, None, problems)}.values():
        day = row.at.astimezone(zone).date()
        days.setdefault(day, BilledDay(row.provider, day, path, zone)).add(row.model, row.billed_usd)
    problems.check()
    return [*days.values()]


def _only(names: Sequence[str], columns: Sequence[str], path: StrPath) -> str:
    """The one of these names that a table uses, or else the first."""
    found = [name for name in names if name in columns]
    if len(found) > 1:
        raise OutlayError(f"{' and '.join(found)} could each be the {names[0]}", "remove or rename one", path)
    return (found or names)[0]


def _parse_day(cell: str, zone: tzinfo | None) -> date:
    """The day as written. A time counts only if it names its own zone."""
    text = normalized(cell)
    if re.search(r"\d:\d\d.*(Z|[+-]\d\d:?\d\d)$", text) and text[:4].isdecimal():
        try:
            return parse_instant(text).astimezone(zone).date()
        except (ValueError, OverflowError):
            raise OutlayError(f"{quoted(cell)} is not a date") from None
    text = re.sub(r"[ T]+\d\d?:\d\d.*", "", text)
    first, last = parse_when(text, zone) if re.search(r"\d{4}", text) else (None, None)
    if first is None or first != last:
        raise OutlayError(f"{quoted(cell)} is not one day")
    return first


def _parse_listed(cell: str) -> Decimal | None:
    """The vendor's own list amount. It only explains a difference, so one that cannot be read is left out."""
    try:
        return _parse_signed(cell)
    except ValueError:
        return None


def _parse_signed(cell: str) -> Decimal | None:
    """A credit is written `-1.50`, `-$1.50` or `(1.50)`. None for an empty cell."""
    text = normalized(cell).removesuffix("USD").removeprefix("USD").strip()
    credit = re.fullmatch(r"\$?[-−](.+)|\((.+)\)", text)
    text = credit[1] or credit[2] if credit else text
    if re.fullmatch(r"\$?\d{1,3}(\.\d{3})+,\d+", text):
        text = text.replace(".", "").replace(",", ".")
    try:
        amount = parse_amount(text) if text else None
    except ValueError:
        raise ValueError("write it as 1234.50, or -1234.50 for a credit, or leave it empty if it is unknown") from None
    if amount is not None and amount.adjusted() < -_MOST_PLACES:  # OpenAI writes nothing as 0E-6176
        return Decimal(0)
    return amount.copy_negate() if amount and credit else amount
