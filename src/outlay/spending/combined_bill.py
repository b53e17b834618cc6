"""Makes one bill of several files. An account's files may overlap, and count once; different accounts add up."""

import os
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, date, datetime, tzinfo
from itertools import combinations, pairwise
from typing import NamedTuple

from outlay.core.dates import start_of
from outlay.core.errors import OutlayError, quoted
from outlay.core.words import count, some
from outlay.pricing.book import PriceBook
from outlay.spending.bills import DAY, BilledDay, read_bill

Key = tuple[str, date]
"""A vendor and one of its days."""


class Bill(NamedTuple):
    days: dict[Key, BilledDay]
    """Oldest first."""
    missing_pages: int
    caveats: list[str]


def combined_bill(accounts: Sequence[Sequence[str]], zone: tzinfo | None, vendor: str | None, book: PriceBook) -> Bill:
    """Each account is a list of files. `zone` and `vendor` describe the CSV files that do not say."""
    for one, other in combinations([set(map(os.path.realpath, files)) for files in accounts], 2):
        if one & other:
            raise OutlayError("this file is given for two accounts", "name it once", min(one & other))
    read = [[day for path in files for day in read_bill(path, zone)] for files in accounts]
    _name_vendors([day for days in read for day in days], vendor, book)
    differing: set[date] = set()
    own_days = [_one_for_each_day(days, differing) for days in read]
    missing = [
        (vendor, day)
        for days in own_days
        for (vendor, day), each in days.items()
        if each.has_next_page and (vendor, day + DAY) not in days
    ]
    days = _added(own_days)
    caveats = [*_lacks(days, missing)]
    if differing:
        remedy = "The highest amount is used; if they are different accounts' bills, give each after an --account."
        caveats.append(f"The files disagree about {some([*map(str, sorted(differing))], 3)}. {remedy}")
    return Bill(days, len(missing), caveats)


def _name_vendors(days: Sequence[BilledDay], vendor: str | None, book: PriceBook) -> None:
    if not days:
        raise OutlayError("the bills cover no day", "name a bill for a period that has begun")
    for day in days:
        day.vendor = book.seller_of("", day.vendor or vendor or "")
    named = {day.vendor for day in days}
    if vendor and book.seller_of("", vendor) not in named:
        raise OutlayError(f"no bill is {quoted(vendor)}'s", "--vendor is for a CSV file that names none")
    if "" in named and len(named) > 1:
        file = next(day.file for day in days if not day.vendor)
        raise OutlayError("this bill names no vendor, and others do", "give --vendor, or add a vendor column", file)


def _one_for_each_day(days: Sequence[BilledDay], differing: set[date]) -> dict[Key, BilledDay]:
    """The highest amount stands, since a later download has more of a day. Such days are added to `differing`."""
    copies: dict[Key, list[BilledDay]] = {}
    for day in days:
        copies.setdefault((day.vendor, day.day), []).append(day)
    chosen = {}
    for key, each in sorted(copies.items()):
        # Groupings of one day differ by rounding, and the one with models is worth more.
        chosen[key] = max(each, key=lambda day: (round(day.total.known, 4), not day.is_partial, sorted(day.lines)))
        chosen[key].has_next_page = any(day.has_next_page for day in each)
        if len({round(day.total.known, 4) for day in each}) > 1:
            differing.add(key[1])
    return chosen


def _added(accounts: Sequence[Mapping[Key, BilledDay]]) -> dict[Key, BilledDay]:
    """A day is partial unless each account with that vendor covers it."""
    vendors, days = [{vendor for vendor, _ in account} for account in accounts], {}
    for key in sorted({key for account in accounts for key in account}, key=lambda key: key[::-1]):
        first, *others = (account[key] for account in accounts if key in account)
        for other in others:
            first.add_account(other)
        first.is_partial |= 1 + len(others) < sum(key[0] in each for each in vendors)
        days[key] = first
    return days


def _lacks(days: Mapping[Key, BilledDay], missing: Sequence[Key]) -> Iterator[str]:
    for vendor, day in missing:
        yield f"A page is missing: {vendor}'s report goes on after {day}. Ask again with its next_page as page."
    skipped = [
        str(day + DAY) + (f" to {next_day - DAY}" if next_day - day > 2 * DAY else "")
        for (vendor, day), (next_vendor, next_day) in pairwise(sorted(days))
        if vendor == next_vendor and next_day - day > DAY and (vendor, day) not in missing
    ]
    if skipped:
        yield f"Days that no bill covers are left out on both sides: {some(skipped, 3)}."
    now = datetime.now(UTC)
    partial = [str(each.day) for each in days.values() if each.is_partial or start_of(each.day + DAY, each.zone) > now]
    if partial:
        yield f"The bill has only part of {some(dict.fromkeys(partial), 3)}."
    if unknown := sum(each.total.unknown for each in days.values()):
        yield f"The bill gives no amount for {count(unknown, 'line')}."
