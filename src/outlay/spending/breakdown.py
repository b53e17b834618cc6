"""A selection of spend in its smallest parts, from which the usage page adds up any narrower selection."""

import os
from collections.abc import Collection, Iterator, Mapping
from datetime import date, tzinfo
from typing import NamedTuple

from outlay.core.dates import day_of
from outlay.core.errors import OutlayError
from outlay.estimate.changes.join import changes_in
from outlay.estimate.changes.report import Changes
from outlay.estimate.forecast import Forecast, next_change
from outlay.files.git import git_folder_of
from outlay.ledger.queries import Selection, Spend, Totals, distinct_values, folders, local_name, project_names
from outlay.ledger.scan import Progress
from outlay.ledger.store import Ledger
from outlay.logs.findings import SEARCH, RequestContext
from outlay.pricing.book import PriceBook
from outlay.spending.causes import SEARCHES, UNATTRIBUTED
from outlay.spending.session_causes import split_sessions
from outlay.spending.sessions import Session, find_sessions


class PartKeys(NamedTuple):
    """What the requests of one part have in common."""

    day: date
    session: str
    project: str
    branch: str
    model: str
    agent: str
    source: str


_KEYS = PartKeys._fields[1:]


class SpendPart(NamedTuple):
    keys: PartKeys
    totals: Totals
    causes: Mapping[str, int]
    """Picodollars. They add up to the known cost."""


class ProjectChanges(NamedTuple):
    """What git says of a project's whole history, whatever is selected."""

    project: str
    changes: Changes
    forecast: Forecast


class Breakdown(NamedTuple):
    parts: tuple[SpendPart, ...]
    sessions: Mapping[str, Session]
    projects: tuple[ProjectChanges, ...]
    """Those that have a repository on this machine."""
    caveats: tuple[str, ...]
    titles: bool
    """Whether the titles of sessions and commits may be shown."""
    zone: tzinfo | None


def break_down(
    ledger: Ledger, selection: Selection, book: PriceBook, zone: tzinfo | None, titles: bool, progress: Progress | None
) -> Breakdown:
    """Read the selection's logs and repositories. This ends the ledger's snapshot, since git's answers are saved."""
    sources = selection.sources or distinct_values(ledger, "source")
    parts, found_titles = list[SpendPart](), dict[str, str]()
    if "" in sources:
        parts, found_titles = _own_parts(ledger, selection._replace(sources=[""]), book, zone, progress)
    if merged := list(filter(None, sources)):
        parts += _merged_parts(Spend(ledger, selection._replace(sources=merged), book), zone)
    sessions = find_sessions(ledger, {part.keys.session for part in parts}, zone)
    if titles:
        sessions |= {id: sessions[id]._replace(title=title) for id, title in found_titles.items() if id in sessions}
    repositories = _repositories(ledger, {part.keys.project for part in parts})
    ledger.commit()
    projects, caveats = [], []
    for project, repository in sorted(repositories.items()):
        try:
            changes = changes_in(ledger, repository, book)
        except OutlayError:  # its message would put a path in the page
            caveats.append(f"The changes of {project} could not be read; `outlay changes` there says why.")
        else:
            projects.append(ProjectChanges(project, changes, next_change(changes, repository)))
    return Breakdown(tuple(parts), sessions, tuple(projects), tuple(caveats), titles, zone)


def _own_parts(
    ledger: Ledger, selection: Selection, book: PriceBook, zone: tzinfo | None, progress: Progress | None
) -> tuple[list[SpendPart], dict[str, str]]:
    """This machine's parts, and its sessions' titles."""
    projects, source = project_names(ledger), local_name(ledger)

    def part_of(context: RequestContext, at_ms: int) -> PartKeys:
        day = day_of(at_ms // 1000, zone)
        return PartKeys(
            day, context.session, projects[context.cwd], context.branch, context.model, context.agent, source
        )

    splits = split_sessions(ledger, selection, book, progress, part_of)
    spent: dict[PartKeys, Totals] = {}
    for day, names, totals in Spend(ledger, selection, book).by_day(zone, _KEYS):
        keys = PartKeys(day, *names)
        spent[keys] = Totals.sum((spent[keys], totals)) if keys in spent else totals
    parts = [SpendPart(keys, totals, splits[keys.session].parts[keys]) for keys, totals in spent.items()]
    return parts, {id: split.title for id, split in splits.items()}


def _merged_parts(spend: Spend, zone: tzinfo | None) -> Iterator[SpendPart]:
    """Their logs are on other machines, so the sums say all that is known of their causes."""
    for day, (*names, kind), totals in spend.by_day(zone, [*_KEYS, "kind"]):
        cause = SEARCHES if int(kind) == SEARCH else UNATTRIBUTED
        yield SpendPart(PartKeys(day, *names), totals, {cause: totals.cost_picodollars})


def _repositories(ledger: Ledger, wanted: Collection[str]) -> dict[str, str]:
    """A repository for each of these projects that still has one. A merged export gives a name in place of a path."""
    projects = project_names(ledger)
    return {
        projects[cwd]: repository
        for cwd, (repository, _) in sorted(folders(ledger).items(), reverse=True)
        if projects[cwd] in wanted and os.path.isabs(repository) and git_folder_of(repository)
    }
