"""Which part of the ledger a question is about."""

import json
import os
from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from outlay.ledger.projects import distinct_names, repository_of
from outlay.ledger.store import QUARTER_HOUR_MS, Ledger

LOCAL = "local"
"""What reports call the source of this machine's own requests."""


class Selection(NamedTuple):
    since: datetime | None = None
    until: datetime | None = None
    """Exclusive."""
    agents: Collection[str] = ()
    projects: Collection[str] = ()
    """Names, as `project_names` gives them."""
    folder: str | None = None
    """This machine's requests made in this repository, or under this folder and in no other repository."""
    sessions: Collection[str] = ()
    branch: str | None = None


def project_names(ledger: Ledger) -> dict[str, str]:
    """For each working folder, the name that reports give its project."""
    folders = ledger.execute("SELECT cwd, repository, project FROM folders").fetchall()
    names = distinct_names({repository: project for _, repository, project in folders})
    return {cwd: names[repository] for cwd, repository, _ in folders}


def conditions(ledger: Ledger, selection: Selection, clock: str) -> tuple[str, list[object]]:
    """A WHERE clause and its values, for a table with a `strand` and the column `clock`: `at_ms` or `quarter`."""
    allowed: list[tuple[str, Collection[str]]] = []
    if selection.agents:
        allowed.append(("agent", selection.agents))
    if selection.sessions:
        allowed.append(("session", selection.sessions))
    if selection.branch is not None:
        allowed.append(("branch", [selection.branch]))
    if selection.projects:
        allowed.append(("cwd", [cwd for cwd, name in project_names(ledger).items() if name in selection.projects]))
    if selection.folder is not None:
        allowed += [("cwd", _folders_within(ledger, selection.folder)), ("source", [""])]
    clauses, values = ["TRUE"], list[object]()
    if allowed:
        tests = " AND ".join(f"{column} IN (SELECT value FROM json_each(?))" for column, _ in allowed)
        # With a plus sign SQLite walks the sums by time, and does not look up every strand for every period.
        clauses.append(f"{'+' * (clock == 'quarter')}strand IN (SELECT id FROM strands WHERE {tests})")
        values += [json.dumps(list(names)) for _, names in allowed]
    for test, instant in ((">=", selection.since), ("<", selection.until)):
        if instant is not None:
            clauses.append(f"{clock} {test} ?")
            values.append(round(instant.timestamp() * 1000) // (QUARTER_HOUR_MS if clock == "quarter" else 1))
    return " AND ".join(clauses), values


def _folders_within(ledger: Ledger, folder: str) -> list[str]:
    def within(repository: str) -> bool:
        below = repository.startswith(os.path.join(folder, ""))
        return repository == folder or (below and not os.path.exists(os.path.join(repository, ".git")))

    folder = repository_of(folder)
    return [cwd for cwd, repository in ledger.execute("SELECT cwd, repository FROM folders") if within(repository)]
