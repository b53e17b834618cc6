"""Each session's totals, read from the sums, so that a caller can tell which have changed without reading them."""

from typing import NamedTuple

from outlay.ledger.selection import Selection, conditions
from outlay.ledger.store import Ledger


class SessionTotals(NamedTuple):
    first: int
    last: int
    """Milliseconds since 1970."""
    key: str
    """Changes when a request is added or removed, or its counts change."""


def session_totals(ledger: Ledger, folder: str, branch: str | None = None) -> dict[str, SessionTotals]:
    """For this machine's requests in a repository."""
    where, values = conditions(ledger, Selection(folder=folder, branch=branch), "at_ms")
    query = f"""
        SELECT session,
               min((SELECT min(at_ms) FROM requests WHERE requests.strand = sums.strand)),
               max((SELECT max(at_ms) FROM requests WHERE requests.strand = sums.strand)),
               printf('%d %d %d %d %d %d', sum(requests), sum(derived), sum(input), sum(cache_read),
                      sum(cache_write_5m + cache_write_1h), sum(output))
        FROM sums JOIN strands ON strand = strands.id WHERE {where} GROUP BY session"""
    return {row[0]: SessionTotals(*row[1:]) for row in ledger.execute(query, values)}
