"""Reads a selection's single requests and prompts, oldest first."""

from collections.abc import Iterator
from typing import Any

from outlay.core.money import Cost, from_picodollars
from outlay.core.request import Prompt, Request
from outlay.core.tokens import Tokens
from outlay.ledger.queries import EVERYTHING, Selection, context_condition, folders, instant_of
from outlay.ledger.rows import COUNT_COLUMNS, NOT_EMPTY, REQUEST_COLUMNS, Contexts, StoredRequest
from outlay.ledger.store import QUARTER_HOUR_MS, Ledger
from outlay.ledger.totals import Pricer, picodollars
from outlay.logs.findings import REQUEST, RequestContext
from outlay.pricing.book import PriceBook, load_prices


def hex_id(id: int) -> str:
    return id.to_bytes(8, signed=True).hex()


def stored_id(hex_id: str) -> int:
    return int.from_bytes(bytes.fromhex(hex_id), signed=True)


def priced_rows(
    ledger: Ledger, selection: Selection, book: PriceBook, empty_too: bool = False
) -> Iterator[tuple[RequestContext, StoredRequest, int | None]]:
    """Each row with its context, and its price in picodollars or None."""
    where, values = context_condition(ledger, selection, "strand")
    query = f"""SELECT strand, {REQUEST_COLUMNS} FROM requests
                WHERE {where} AND at_ms >= ? AND at_ms < ? AND {empty_too or NOT_EMPTY} ORDER BY at_ms, id"""
    context_with_id, tariff = Contexts(ledger).with_id, Pricer(book).tariff
    for found in ledger.execute(query, [*values, *selection.span_ms]):
        context, row = context_with_id(found[0]), StoredRequest._make(found[1:])
        rates = tariff(context.model, context.provider, context.tier, context.region, row.at_ms // QUARTER_HOUR_MS)
        yield context, row, picodollars(rates, context.kind, row.counts)


def stored_batches(ledger: Ledger, selection: Selection, size: int) -> Iterator[list[tuple[Any, ...]]]:
    """Every row, in the order of storage, which needs no sort.

    Each is its context's id, its quarter hour, the six `Counts`, its `hex_id`, `at_ms` and `incomplete`.
    """
    where, values = context_condition(ledger, selection, "strand")
    query = f"""SELECT strand, at_ms / {QUARTER_HOUR_MS}, {COUNT_COLUMNS}, printf('%016x', id), at_ms, incomplete
                FROM requests WHERE {where} AND at_ms >= ? AND at_ms < ? ORDER BY strand, at_ms"""
    rows = ledger.execute(query, [*values, *selection.span_ms])
    return iter(lambda: rows.fetchmany(size), [])


def select_requests(
    ledger: Ledger, selection: Selection = EVERYTHING, book: PriceBook | None = None
) -> Iterator[Request]:
    places = folders(ledger)
    for context, row, price in priced_rows(ledger, selection, book or load_prices()):
        if context.cwd not in places:  # another process has just added it
            places = folders(ledger)
        repository, project = places[context.cwd]
        yield Request(
            id=hex_id(row.id),
            at=instant_of(row.at_ms),
            agent=context.agent,
            session=context.session,
            model=context.model,
            tokens=Tokens(row.input, row.cache_read, row.cache_write_5m, row.cache_write_1h, row.output),
            cost=Cost(unknown=1) if price is None else Cost(from_picodollars(price), row.incomplete),
            project=project,
            repository="" if context.source else repository,
            cwd="" if context.source else context.cwd,
            branch=context.branch,
            provider=context.provider,
            tier=context.tier,
            region=context.region,
            searches=row.searches,
            source=context.source,
            line_id=row.line_id,
            subagent=bool(context.subagent),
            derived=context.kind != REQUEST,
            incomplete=bool(row.incomplete),
        )


def select_prompts(ledger: Ledger, selection: Selection = EVERYTHING) -> Iterator[Prompt]:
    where, values = context_condition(ledger, selection, "strand")
    query = f"""SELECT prompts.id, at_ms, agent, session, branch FROM prompts JOIN strands ON strands.id = strand
                WHERE {where} AND at_ms >= ? AND at_ms < ? ORDER BY at_ms, prompts.id"""
    for id, at_ms, agent, session, branch in ledger.execute(query, [*values, *selection.span_ms]):
        yield Prompt(hex_id(id), instant_of(at_ms), agent, session, branch)
