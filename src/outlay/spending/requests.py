"""The ledger's requests, one at a time."""

from collections.abc import Iterator
from datetime import tzinfo

from outlay.core.request import Request
from outlay.ledger.queries import select_requests
from outlay.ledger.scan import scan
from outlay.ledger.selection import Selection
from outlay.ledger.store import open_ledger, snapshot
from outlay.spending.filters import Day, Names, parse_filters


def requests(
    *,
    since: Day = None,
    until: Day = None,
    timezone: str | tzinfo | None = None,
    agent: Names = None,
    project: Names = None,
) -> Iterator[Request]:
    """Save what is new in the agents' logs, then yield each request, oldest first. The filters are `usage`'s."""
    filters = parse_filters(since, until, timezone, agent, project)
    with open_ledger() as ledger:
        scan(ledger)
        return _each(filters.selection(ledger))


def _each(selection: Selection) -> Iterator[Request]:
    with open_ledger() as ledger, snapshot(ledger):
        yield from select_requests(ledger, selection)
