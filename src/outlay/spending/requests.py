"""The ledger's requests, one at a time."""

from collections.abc import Iterator
from contextlib import ExitStack
from datetime import tzinfo

from outlay.core.request import Request
from outlay.ledger.requests import select_requests
from outlay.pricing.book import load_prices
from outlay.spending.filters import Names, When, parse_filters
from outlay.spending.sync import current_ledger


def requests(
    *,
    since: When = None,
    until: When = None,
    timezone: str | tzinfo | None = None,
    agent: Names = None,
    project: Names = None,
    session: Names = None,
    branch: Names = None,
    model: Names = None,
    source: Names = None,
) -> Iterator[Request]:
    """Save what is new in the agents' logs, then yield each request, oldest first. The filters are `usage`'s."""
    filters, book = parse_filters(since, until, timezone, agent, project, session, branch, model, source), load_prices()
    with ExitStack() as stack:  # a bad filter is refused now, and not at the first request
        ledger = stack.enter_context(current_ledger(book))
        selected = select_requests(ledger, filters.selection(ledger), book)
        return _closing(selected, stack.pop_all())


def _closing(selected: Iterator[Request], stack: ExitStack) -> Iterator[Request]:
    with stack:
        yield from selected
