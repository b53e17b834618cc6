"""A project that work is taken from: its folders, its requests in the ledger, and its claims.

The ledger knows a request by the folder that it was made in. A project's folders change: it is renamed or moved, and
its worktrees come and go. So the claims, which move with it, remember where it has been.
"""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from outlay.core.errors import OutlayError
from outlay.core.request import Request
from outlay.core.words import some
from outlay.estimate.aria import project_folder
from outlay.estimate.claims.store import WITHOUT_GIT, Book, Change, Claims, HoldsRecord, git_folder, open_claims
from outlay.estimate.worktrees import removed_worktrees
from outlay.files.git import other_worktrees, read_git
from outlay.files.text import StrPath
from outlay.ledger.projects import repository_of
from outlay.ledger.queries import Selection
from outlay.ledger.requests import select_requests
from outlay.ledger.scan import scan
from outlay.ledger.sessions import Place, SessionTotals, places, project_requests, repositories, session_totals
from outlay.ledger.store import Ledger, open_ledger


class Project:
    """An open project. Opening it finds its folders, and stores them in the claims."""

    def __init__(self, root: StrPath, repository: str, ledger: Ledger, claims: Claims, warnings: list[str]) -> None:
        self.root, self.repository, self.ledger, self.claims = root, repository, ledger, claims
        self.warnings = warnings
        self.former_folders: set[str] = set()
        """The folders in the ledger that were this project's: its earlier paths, and worktrees that are gone."""
        self.unplaced: list[Place] = []
        """The work in folders that are gone, where nothing shows whose they were."""
        self._find_folders()

    @cached_property
    def totals(self) -> Mapping[str, SessionTotals]:
        return self.totals_on(None)

    @cached_property
    def settled(self) -> dict[str, str]:
        return self.claims.settled()

    def totals_on(self, branch: str | None) -> Mapping[str, SessionTotals]:
        return session_totals(self.ledger, self.repository, branch, self.former_folders)

    def requests(self, sessions: Collection[str] = (), *, unplaced_too: bool = False) -> list[Request]:
        """The project's requests, oldest first: of every session, unless some are named."""
        unplaced = {place.repository for place in self.unplaced} if unplaced_too else set()
        return project_requests(self.ledger, self.repository, sessions, self.former_folders | unplaced)

    @cached_property
    def worktrees(self) -> list[str]:
        """The linked worktrees that git lists, even if their folders have been deleted."""
        return [*map(str, other_worktrees(Path(self.repository)))]

    def git(self, *arguments: str, given: Iterable[str] = ()) -> list[str]:
        """The lines that a git command prints for this repository; none if there is no git."""
        folder = git_folder(self.repository)
        return read_git(str(folder), *arguments, given=given)[0].split("\n")[:-1] if folder else []

    def _find_folders(self) -> None:
        stored = self.claims.fact("folders")
        logged = [folder for folder in repositories(self.ledger) if folder != self.repository]
        own = {self.repository, *self.worktrees}
        for folder in self._earlier_paths() if stored is None else stored:
            if not self._is_another_project(folder):
                own.add(folder)
            elif folder in logged:
                remedy = "its work is left to that one; --transcript takes a session of it"
                self.warnings.append(f"this project was in {folder}, where another is now: {remedy}")
        earlier = own - {self.repository}
        self.former_folders = {folder for folder in logged if earlier and self._was_within(folder, earlier)}

        inside = os.path.join(self.repository, "")
        gone = [
            each for each in {*logged} - self.former_folders if not (each.startswith(inside) or os.path.exists(each))
        ]
        self.unplaced = places(self.ledger, gone) if gone else []
        reported = self.claims.fact("reported") or {}
        unreported = [place for place in self.unplaced if place.last > reported.get(place.repository, -1)]
        if removed := removed_worktrees(self.repository, unreported):
            self.warnings.append(f"work in {some(sorted(removed))} counts here, as that of a removed worktree")
            own |= removed
            self.former_folders |= removed
            self.unplaced = [place for place in self.unplaced if place.repository not in removed]
        if sorted(own) != stored:
            self.claims.apply(Change(facts={"folders": sorted(own)}))

    def _earlier_paths(self) -> set[str]:
        """The folders that captured sessions were in, for a store of version 1, which did not remember its path."""
        settled = self.settled.keys()
        moved = settled - session_totals(self.ledger, self.repository).keys() if settled else ()
        if not moved:
            return set()
        claimed = self.claims.on((), moved)
        requests = select_requests(self.ledger, Selection(sessions=tuple(moved)))
        return {request.repository for request in requests if request.id in claimed} - {""}

    def _is_another_project(self, folder: str) -> bool:
        is_project = git_folder(folder) is not None or os.path.isdir(os.path.join(folder, WITHOUT_GIT))
        return is_project and repository_of(folder) != self.repository

    def _was_within(self, folder: str, earlier: Collection[str]) -> bool:
        """Whether `folder` is one of `earlier`, or below one and not a repository of its own, such as a submodule."""
        top = folder
        while top not in earlier:
            if top == os.path.dirname(top):
                return False
            top = os.path.dirname(top)
        if top == folder:
            return True
        moved = os.path.join(self.repository, os.path.relpath(folder, top))
        return not (self._is_another_project(folder) or self._is_another_project(moved))


def holds_line(history: Path, line: str) -> bool:
    return line.encode() in history.read_bytes()


@contextmanager
def open_project(
    root: StrPath, warnings: list[str], book: Book = "cycles", holds_record: HoldsRecord = holds_line
) -> Iterator[Project]:
    """Open a project with the ledger freshly scanned, and with its claims locked against other commands."""
    if not os.path.isdir(root):
        raise OutlayError("no such folder", "check --project-root", root)
    repository = repository_of(os.path.abspath(project_folder(root)))
    with open_ledger() as ledger:
        scan(ledger)  # before the lock, since a first scan is slow
        with open_claims(repository, book, holds_record) as claims:
            yield Project(root, repository, ledger, claims, warnings)
