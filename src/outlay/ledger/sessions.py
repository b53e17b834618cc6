"""A project's share of each session: this machine's requests in its repository, or in a folder below one of those.

The second part matters because a log follows the agent's `cd`. A session that steps into a submodule, which is a
repository of its own, is still at work on the project. `also` names more repositories that count as the project,
exactly as `repositories` gives them, such as the path that it had before it was moved.
"""

import json
import os
from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from outlay.core.request import Request
from outlay.ledger.projects import repository_of
from outlay.ledger.queries import Selection, folders
from outlay.ledger.requests import select_requests
from outlay.ledger.store import Ledger


class SessionTotals(NamedTuple):
    first: int
    last: int
    """Milliseconds since 1970."""
    key: str
    """Changes when a request is added or removed, or its counts change."""


class Place(NamedTuple):
    """Where a session worked."""

    repository: str
    session: str
    branch: str
    last: int
    """Its last request there, in milliseconds since 1970."""


def repositories(ledger: Ledger) -> list[str]:
    """The path of every repository that this machine's agents have worked in."""
    return sorted({repository for repository, _ in folders(ledger).values() if os.path.isabs(repository)})


def places(ledger: Ledger, repositories: Collection[str]) -> list[Place]:
    """This machine's sessions in these repositories, by branch."""
    query = """SELECT repository, session, branch, max((SELECT max(at_ms) FROM requests WHERE strand = strands.id))
                   AS last
               FROM strands JOIN folders USING (cwd)
               WHERE source = '' AND repository IN (SELECT value FROM json_each(?)) GROUP BY 1, 2, 3 HAVING last"""
    return [Place(*row) for row in ledger.execute(query, [json.dumps(list(repositories))])]


def session_totals(
    ledger: Ledger, repository: str, branch: str | None = None, also: Collection[str] = ()
) -> dict[str, SessionTotals]:
    """Each session's totals, from the sums: a caller can tell which sessions have changed without reading them."""
    cwds = _session_folders(ledger, repository, also)
    query = """SELECT id, session, cwd FROM strands
               WHERE session IN (SELECT value FROM json_each(?)) AND source = '' AND branch = coalesce(?, branch)"""
    rows = ledger.execute(query, (json.dumps(list(cwds)), branch))
    context_ids = [id for id, session, cwd in rows if _is_within(cwd, cwds[session])]
    query = """
        SELECT session,
               min((SELECT min(at_ms) FROM requests WHERE requests.strand = sums.strand)),
               max((SELECT max(at_ms) FROM requests WHERE requests.strand = sums.strand)),
               printf('%d %d %d %d %d %d', sum(requests), sum(derived), sum(input), sum(cache_read),
                      sum(cache_write_5m + cache_write_1h), sum(output))
        FROM sums JOIN strands ON strand = strands.id
        WHERE strand IN (SELECT value FROM json_each(?)) GROUP BY session"""
    return {session: SessionTotals(*totals) for session, *totals in ledger.execute(query, [json.dumps(context_ids)])}


def project_requests(
    ledger: Ledger, repository: str, sessions: Collection[str] = (), also: Collection[str] = ()
) -> list[Request]:
    """The project's requests, oldest first, in every session or in those named."""
    cwds = _session_folders(ledger, repository, also, sessions)
    requests = select_requests(ledger, Selection(sessions=tuple(cwds))) if cwds else ()
    return [request for request in requests if _is_within(request.cwd, cwds[request.session])]


def _session_folders(
    ledger: Ledger, project: str, also: Collection[str], sessions: Collection[str] = ()
) -> dict[str, set[str]]:
    """Each session's working folders that are in the project's repository, or under its folder and in no other."""
    project = repository_of(project)

    def is_in_project(repository: str) -> bool:
        below = repository.startswith(os.path.join(project, ""))
        return repository in (project, *also) or (below and not os.path.exists(os.path.join(repository, ".git")))

    query = "SELECT DISTINCT session, cwd FROM strands WHERE source = '' AND cwd IN (SELECT value FROM json_each(?))"
    values = [json.dumps([cwd for cwd, (repository, _) in folders(ledger).items() if is_in_project(repository)])]
    if sessions:
        query += " AND session IN (SELECT value FROM json_each(?))"
        values.append(json.dumps(list(sessions)))
    cwds = defaultdict(set)
    for session, cwd in ledger.execute(query, values):
        cwds[session].add(cwd)
    return cwds


def _is_within(cwd: str, cwds: Collection[str]) -> bool:
    return cwd in cwds or any(cwd.startswith(os.path.join(folder, "")) for folder in cwds)
