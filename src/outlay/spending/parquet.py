"""Writes an export as Parquet, a column at a time, so that no record is made for each request."""

from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any, BinaryIO

import pyarrow
from pyarrow.parquet import ParquetWriter

from outlay.core.memory import uncollected
from outlay.ledger.charges import charge_of
from outlay.ledger.queries import CURSOR, Selection
from outlay.ledger.requests import stored_batches, stored_id
from outlay.ledger.rows import Contexts
from outlay.ledger.store import Ledger
from outlay.ledger.totals import Pricer, picodollars_of_each
from outlay.logs.findings import REQUEST, Counts, RequestContext
from outlay.pricing.book import PriceBook
from outlay.spending.exchange import BATCH_ROWS, COLUMNS

_DOLLARS = pyarrow.decimal128(38, 12)
_TYPES = (
    dict.fromkeys(COLUMNS, pyarrow.string())
    | dict.fromkeys(("format", *Counts._fields, "reader"), pyarrow.int64())
    | dict.fromkeys(("subagent", "copy", "incomplete", "unsplit"), pyarrow.bool_())
    | {"at": pyarrow.timestamp("ms", "UTC"), "list_cost_usd": _DOLLARS, "billed_usd": _DOLLARS}
)
_OF_ROW = *Counts._fields, "id", "at"
_run_of, _counts_of = itemgetter(0, 1), itemgetter(slice(2, 8))


@uncollected()
def write_parquet(
    file: BinaryIO,
    ledger: Ledger,
    selection: Selection,
    book: PriceBook,
    columns_of: Callable[[RequestContext], Mapping[str, Any]],
) -> int:
    """Returns the number of requests. `columns_of` gives the values that a context's rows share."""
    contexts, pricer, schema, requests = Contexts(ledger), Pricer(book), pyarrow.schema(_TYPES), 0
    repeating = [name for name in COLUMNS if name not in (*_OF_ROW, "list_cost_usd")]
    with ParquetWriter(file, schema, compression="zstd", use_dictionary=repeating) as writer:
        for rows in stored_batches(ledger, selection, BATCH_ROWS):
            shared, positions, prices, charges = list[Mapping[str, Any]](), list[int](), list[Any](), list[Any]()
            for (context_id, quarter), group in groupby(rows, _run_of):
                context, run = contexts.with_id(context_id), list(group)
                if not shared or shared[-1] is not columns_of(context):
                    shared.append(columns_of(context))
                positions += [len(shared) - 1] * len(run)
                tariff = pricer.tariff(context.model, context.provider, context.tier, context.region, quarter)
                prices += picodollars_of_each(tariff, context.kind, map(_counts_of, run))
                is_charged = context.agent == CURSOR
                charges += [charge_of(ledger, stored_id(row[8])) for row in run] if is_charged else [None] * len(run)
                requests += len(run) * (context.kind == REQUEST)
            taken = pyarrow.array(positions, pyarrow.int32())
            columns = {
                name: pyarrow.array([each[name] for each in shared], _TYPES[name]).take(taken) for name in shared[0]
            }
            _, _, *own, incomplete = zip(*rows, strict=True)
            columns |= {name: pyarrow.array(values, _TYPES[name]) for name, values in zip(_OF_ROW, own, strict=True)}
            columns["incomplete"] = pyarrow.array(incomplete, pyarrow.int64()).cast(pyarrow.bool_())
            columns["list_cost_usd"], columns["billed_usd"] = _dollars(prices), _dollars(charges)
            writer.write_table(pyarrow.table(columns, schema))
    return requests


def _dollars(picodollars: Sequence[int | None]) -> Any:
    """A decimal with twelve places is stored as its number of picodollars."""
    whole = pyarrow.decimal128(38, 0)
    try:
        return pyarrow.array(picodollars, pyarrow.int64()).cast(whole).view(_DOLLARS)
    except OverflowError:
        return pyarrow.array(picodollars, whole).view(_DOLLARS)
