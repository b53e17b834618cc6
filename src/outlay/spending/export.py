"""Writes the ledger's requests to a file that another machine can merge, or a warehouse can load."""

import os
import re
import socket
from collections.abc import Callable, Iterator
from datetime import tzinfo
from decimal import Decimal
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from outlay.core.errors import OutlayError
from outlay.core.money import from_picodollars, plain
from outlay.files.output import check_folder_of, check_output, open_output, read_ends
from outlay.files.text import StrPath
from outlay.ledger.charges import charge_of
from outlay.ledger.queries import CURSOR, LOCAL, Selection, folders, instant_of, local_name
from outlay.ledger.requests import hex_id, priced_rows
from outlay.ledger.scan import Progress
from outlay.ledger.sources import note_own_label
from outlay.ledger.store import Ledger
from outlay.logs.findings import RequestContext
from outlay.pricing.book import PriceBook, load_prices
from outlay.spending.exchange import COLUMNS, Exported, context_columns, format_of, write_rows
from outlay.spending.filters import Names, When, parse_filters
from outlay.spending.sync import current_ledger


class Export(NamedTuple):
    file: str
    format: str
    label: str
    requests: int

    def to_json(self) -> dict[str, Any]:
        return self._asdict()


def export(
    path: StrPath,
    *,
    label: str | None = None,
    since: When = None,
    until: When = None,
    timezone: str | tzinfo | None = None,
    agent: Names = None,
    project: Names = None,
    force: bool = False,
    progress: Progress | None = None,
) -> Export:
    """Save what is new in the agents' logs, then write the requests as JSONL, CSV or Parquet, by `path`'s extension.

    This machine's requests are labelled `label`, by default the name that a merge gave it, or else its host name.
    Merged ones keep their labels. The file holds projects' names, and no path or text. The filters are `usage`'s. An
    existing file is replaced only if it is an earlier export, or with `force`.
    """
    format, filters, book = format_of(path), parse_filters(since, until, timezone, agent, project), load_prices()
    label = None if label is None else checked_label(label)
    check_output(path, _is_export, force)
    check_folder_of(path)
    with current_ledger(book, progress) as ledger:
        label = label or local_name(ledger)
        label = checked_label(socket.gethostname().partition(".")[0]) if label == LOCAL else label
        selection, places = filters.selection(ledger), folders(ledger)

        @lru_cache(4096)
        def columns_of(context: RequestContext) -> dict[str, Any]:
            return context_columns(context, label, places[context.cwd][1])

        with open_output(path) as file:
            if format == "parquet":
                from outlay.spending.parquet import write_parquet

                requests = write_parquet(file, ledger, selection, book, columns_of)
            else:
                requests = write_rows(file, format, _exported(ledger, selection, book, columns_of))
        ledger.commit()
        note_own_label(ledger, label)
    return Export(os.fspath(path), format, label, requests)


def _exported(
    ledger: Ledger, selection: Selection, book: PriceBook, columns_of: Callable[[RequestContext], dict[str, Any]]
) -> Iterator[Exported]:
    for context, row, price in priced_rows(ledger, selection, book, empty_too=True):
        charge = charge_of(ledger, row.id) if context.agent == CURSOR else None
        yield Exported(
            id=hex_id(row.id),
            at=instant_of(row.at_ms),
            input=row.input,
            cache_read=row.cache_read,
            cache_write_5m=row.cache_write_5m,
            cache_write_1h=row.cache_write_1h,
            output=row.output,
            searches=row.searches,
            list_cost_usd=None if price is None else plain(from_picodollars(price)),
            incomplete=bool(row.incomplete),
            billed_usd=None if charge is None else Decimal(plain(from_picodollars(charge))),
            **columns_of(context),
        )


def checked_label(label: str) -> str:
    if label.strip() in ("", LOCAL) or not label.strip().isprintable():
        raise OutlayError(f"the label cannot be {label.strip()!r}", "give the name of this machine or person")
    return label.strip()


def _is_export(path: Path) -> bool:
    """Whether the file has an export's columns, perhaps without the later ones, and ends with one of its rows."""
    start, end = read_ends(path)
    last = end.rpartition("\n")[2]
    if start.startswith("PAR1") and format_of(path) == "parquet":
        from pyarrow.parquet import read_schema

        try:
            columns = read_schema(path).names
        except (ValueError, OSError):
            return False
    elif start.startswith("{"):
        return all(re.fullmatch(r'\{"format":\d+,"id":"\w{16}",.*\}', row) for row in (start.partition("\n")[0], last))
    else:
        columns = start.partition("\n")[0].split(",")
        if not re.match(r"format,id,|\d+,\w{16},", last):
            return False
    return "reader" in columns and set(columns) <= set(COLUMNS)
