"""Turns filters as people type them into a selection of the ledger."""

import os
from collections.abc import Iterable
from datetime import date, timedelta, tzinfo
from typing import NamedTuple

from outlay.core.dates import parse_days, parse_zone, start_of
from outlay.core.errors import OutlayError, quoted
from outlay.core.words import choose_from
from outlay.ledger.projects import repository_of
from outlay.ledger.selection import Selection, project_names
from outlay.ledger.store import Ledger
from outlay.logs.agents import AGENTS

Names = str | Iterable[str] | None
"""One, several, or several between commas."""
Day = str | date | None


class Filters(NamedTuple):
    since: date | None
    until: date | None
    """Inclusive."""
    zone: tzinfo | None
    agents: tuple[str, ...]
    projects: tuple[str, ...]

    def selection(self, ledger: Ledger) -> Selection:
        return Selection(
            since=start_of(self.since, self.zone) if self.since else None,
            until=start_of(self.until + timedelta(days=1), self.zone) if self.until else None,
            agents=self.agents,
            projects={name for typed in self.projects for name in _projects(ledger, typed)},
        )


def parse_filters(since: Day, until: Day, timezone: str | tzinfo | None, agent: Names, project: Names) -> Filters:
    zone = parse_zone(timezone)
    first = parse_days(since, zone)[0] if since else None
    last = parse_days(until, zone)[1] if until else None
    if first and last and first > last:
        raise OutlayError(f"the first day, {first}, is after the last, {last}", "swap --since and --until")
    projects = [project] if isinstance(project, str | os.PathLike) else project or ()
    return Filters(first, last, zone, tuple(map(_agent, split_names(agent))), tuple(map(os.fspath, projects)))


def split_names(names: Names) -> list[str]:
    joined = names if isinstance(names, str) else ",".join(names or ())
    return list(dict.fromkeys(filter(None, (name.strip().lower() for name in joined.split(",")))))


def _agent(typed: str) -> str:
    for agent in AGENTS.values():
        if typed.replace("-", " ").replace("_", " ") in (agent.name, agent.title.lower()):
            return agent.name
    raise OutlayError(f"no agent {quoted(typed)}", choose_from(typed, AGENTS))


def _projects(ledger: Ledger, typed: str) -> set[str]:
    """The projects meant by a name, by the end of one, or by a path into the repository."""
    names = project_names(ledger)
    known, wanted = set(names.values()), typed.strip().casefold()
    if found := {typed} & known or {name for name in known if f"/{name.casefold()}".endswith(f"/{wanted}")}:
        return found
    folder = os.path.expanduser(typed)
    repository = repository_of(os.path.abspath(folder))
    query = "SELECT cwd FROM folders WHERE repository = ? OR cwd = ?"
    is_path = os.path.isabs(folder) or os.path.isdir(folder)
    if is_path and (found := {names[cwd] for (cwd,) in ledger.execute(query, (repository, folder))}):
        return found
    if "," in typed:
        return {name for part in typed.split(",") if part.strip() for name in _projects(ledger, part)}
    remedy = choose_from(typed, sorted(known - {""})) if known - {""} else "the ledger holds no project yet"
    raise OutlayError(f"no spend is recorded for the project {quoted(typed)}", remedy)
