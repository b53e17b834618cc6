"""A project's share of each session: this machine's requests in its repository, or in a folder below one of those.

The second part matters because a log follows the agent's `cd`. A session that steps into a submodule, which is a
repository of its own, is still at work on the project.
"""

import json
import os
from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from outlay.core.request import Request
from outlay.ledger.queries import select_requests
from outlay.ledger.selection import Selection, conditions
from outlay.ledger.store import Ledger


class SessionTotals(NamedTuple):
    first: int
    last: int
    """Milliseconds since 1970."""
    key: str
    """Changes when a request is added or removed, or its counts change."""


def session_totals(ledger: Ledger, repository: str, branch: str | None = None) -> dict[str, SessionTotals]:
    """Read from the sums, so that a caller can tell which sessions have changed without reading them."""
    folders = _folders(ledger, Selection(folder=repository))
    query = """SELECT id, session, cwd FROM strands
               WHERE session IN (SELECT value FROM json_each(?)) AND source = '' AND branch = coalesce(?, branch)"""
    rows = ledger.execute(query, (json.dumps(list(folders)), branch))
    strands = [strand for strand, session, cwd in rows if _is_within(cwd, folders[session])]
    query = """
        SELECT session,
               min((SELECT min(at_ms) FROM requests WHERE requests.strand = sums.strand)),
               max((SELECT max(at_ms) FROM requests WHERE requests.strand = sums.strand)),
               printf('%d %d %d %d %d %d', sum(requests), sum(derived), sum(input), sum(cache_read),
                      sum(cache_write_5m + cache_write_1h), sum(output))
        FROM sums JOIN strands ON strand = strands.id
        WHERE strand IN (SELECT value FROM json_each(?)) GROUP BY session"""
    return {row[0]: SessionTotals(*row[1:]) for row in ledger.execute(query, [json.dumps(strands)])}


def project_requests(ledger: Ledger, repository: str, sessions: Collection[str] = ()) -> list[Request]:
    """Oldest first; of every session, unless some are named."""
    folders = _folders(ledger, Selection(folder=repository, sessions=sessions))
    requests = select_requests(ledger, Selection(sessions=tuple(folders))) if folders else ()
    return [request for request in requests if _is_within(request.cwd, folders[request.session])]


def _folders(ledger: Ledger, selection: Selection) -> dict[str, set[str]]:
    """Each selected session's working folders."""
    where, values = conditions(ledger, selection, "at_ms")
    query = f"SELECT DISTINCT session, cwd FROM (SELECT id AS strand, session, cwd FROM strands) WHERE {where}"
    folders = defaultdict(set)
    for session, cwd in ledger.execute(query, values):
        folders[session].add(cwd)
    return folders


def _is_within(cwd: str, folders: Collection[str]) -> bool:
    return cwd in folders or any(cwd.startswith(os.path.join(folder, "")) for folder in folders)
