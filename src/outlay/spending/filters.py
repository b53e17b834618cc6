"""Turns filters as people type them into a selection of the ledger."""

import os
import time
from collections.abc import Collection, Iterable
from datetime import date, tzinfo
from typing import NamedTuple

from outlay.core.dates import format_when, parse_span, parse_when, parse_zone
from outlay.core.errors import OutlayError, quoted
from outlay.core.words import choose_from, some
from outlay.ledger.projects import repository_of
from outlay.ledger.queries import CURSOR, LOCAL, Selection, distinct_values, folders, namer, project_names
from outlay.ledger.store import Ledger
from outlay.logs.agents import AGENTS

NONE = "(none)"
"""What reports call a name that the logs do not give."""

Names = str | Iterable[str] | None
"""One, several, or several between commas."""
Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
When = str | date | None
"""A day or a time."""


class Filters(NamedTuple):
    since: date | None
    until: date | None
    """Each is a day, which is included, or a `datetime`."""
    zone: tzinfo | None
    names: dict[str, tuple[str, ...]]
    """As typed, by key."""

    def selection(self, ledger: Ledger) -> Selection:
        return Selection(
            since=parse_span(self.since, self.zone)[0] if self.since else None,
            until=parse_span(self.until, self.zone)[1] if self.until else None,
            agents=self.names["agent"],
            projects={name for typed in self.names["project"] for name in _projects(ledger, typed)},
            sessions=self._stored(ledger, "session"),
            branches=self._stored(ledger, "branch"),
            models=self._stored(ledger, "model"),
            sources=self._stored(ledger, "source"),
        )

    def _stored(self, ledger: Ledger, key: str) -> set[str]:
        """The stored values that a key's typed names mean. `local` is always this machine, whatever it is called."""
        if not self.names[key]:
            return set()
        name_of = namer(ledger, key)
        known = [(name_of(value) or NONE, value) for value in distinct_values(ledger, key)]
        known += [(LOCAL, value) for _, value in known if key == "source" and not value]
        meant = {name for typed in self.names[key] for name in _meant(key, typed, dict(known))}
        return {value for name, value in known if name in meant}

    def named(self, selection: Selection) -> dict[str, tuple[str, ...]]:
        """What was asked for, besides the times, for a headline."""
        names = self.names | {"project": tuple(sorted(selection.projects))}
        return {key: values for key, values in names.items() if values}

    @property
    def zone_name(self) -> str:
        return str(self.zone or os.environ.get("TZ") or time.strftime("%Z"))


def parse_filters(
    since: When,
    until: When,
    timezone: str | tzinfo | None,
    agent: Names,
    project: Names,
    session: Names = None,
    branch: Names = None,
    model: Names = None,
    source: Names = None,
) -> Filters:
    zone = parse_zone(timezone)
    first = parse_when(since, zone)[0] if since else None
    last = parse_when(until, zone)[1] if until else None
    if first and last and parse_span(first, zone)[0] >= parse_span(last, zone)[1]:
        raise OutlayError(f"nothing lies from {format_when(first)} to {format_when(last)}", "swap --since and --until")
    typed = {"project": project, "session": session, "branch": branch, "model": model, "source": source}
    names = {"agent": tuple(map(_agent, split_names(agent)))} | {key: flattened(each) for key, each in typed.items()}
    return Filters(first, last, zone, names)


def flattened(*given: Paths | None) -> tuple[str, ...]:
    """Names or paths, which may each be given alone or in a list."""
    lists = ([each] if isinstance(each, str | os.PathLike) else each or () for each in given)
    return tuple(os.fspath(name) for names in lists for name in names)


def check_top(top: int | None) -> None:
    if top is not None and top < 1:
        raise OutlayError(f"cannot keep the top {top}", "give --top a number, 1 or more")


def split_names(names: Names) -> list[str]:
    joined = names if isinstance(names, str) else ",".join(names or ())
    return list(dict.fromkeys(filter(None, (name.strip().lower() for name in joined.split(",")))))


def _agent(typed: str) -> str:
    if typed == CURSOR:
        return CURSOR
    for agent in AGENTS.values():
        if typed.replace("-", " ").replace("_", " ") in (agent.name, agent.title.lower()):
            return agent.name
    raise OutlayError(f"no agent {quoted(typed)}", choose_from(typed, [*AGENTS, CURSOR]))


def _meant(key: str, typed: str, known: Collection[str]) -> list[str]:
    """A name in any letter case, a pattern such as `fix/*`, a session's unique prefix, or part of a model's name."""
    wanted = typed.strip().casefold()
    if typed in known:
        return [typed]
    if found := [name for name in known if name.casefold() == wanted]:
        return found
    if "," in typed.strip(", "):
        return [name for part in typed.split(",") if part.strip() for name in _meant(key, part, known)]
    if "*" in wanted:
        from fnmatch import fnmatchcase

        found = [name for name in known if fnmatchcase(name.casefold(), wanted)]
    elif wanted and key == "model":
        found = [name for name in known if wanted in name.casefold()]
    elif wanted and key == "session":
        found = [name for name in known if name.casefold().startswith(wanted)]
        if len(found) > 1:
            raise OutlayError(
                f"{len(found):,} sessions begin with {quoted(typed)}", f"give more of it: {some(found, 3)}"
            )
    if found:
        return found
    remedy = choose_from(typed, known) if known and key != "session" else f"`outlay --by {key}` lists them"
    raise OutlayError(f"no spend is recorded for the {key} {quoted(typed)}", remedy)


def _projects(ledger: Ledger, typed: str) -> set[str]:
    """The projects meant by a name, by the end of one, or by a path into the repository."""
    names = project_names(ledger)
    known, wanted = set(names.values()), typed.strip().casefold()
    if found := {typed} & known or {name for name in known if f"/{name.casefold()}".endswith(f"/{wanted}")}:
        return found
    folder = os.path.expanduser(typed)
    repository = repository_of(os.path.abspath(folder))
    if os.path.isabs(folder) or os.path.isdir(folder):
        cwds = [cwd for cwd, (each, _) in folders(ledger).items() if each == repository or cwd == folder]
        if cwds:
            return {names[cwd] for cwd in cwds}
    if "," in typed:
        return {name for part in typed.split(",") if part.strip() for name in _projects(ledger, part)}
    remedy = choose_from(typed, sorted(known - {""})) if known - {""} else "the ledger holds no project yet"
    raise OutlayError(f"no spend is recorded for the project {quoted(typed)}", remedy)
