"""Joins a project's spend in the ledger to its git repository."""

import os
import time
from collections.abc import Mapping, Sequence
from functools import partial
from hashlib import blake2b
from pathlib import PurePath

import msgspec

from outlay.core.errors import OutlayError
from outlay.core.money import from_picodollars
from outlay.core.words import count, some
from outlay.estimate.changes.attribute import BY_OTHERS, DAY_MS, NO_BRANCH, Attribution
from outlay.estimate.changes.commits import Graph, Refs
from outlay.estimate.changes.outcomes import WENT_INTO, OutcomeFinder, Outcomes
from outlay.estimate.changes.report import Changes
from outlay.estimate.changes.squashes import ChangedPaths
from outlay.estimate.worktrees import removed_worktrees
from outlay.files.git import TRUNKS, git_folder_of
from outlay.files.text import StrPath
from outlay.ledger import project_work
from outlay.ledger.clones import clones_of, note_repositories
from outlay.ledger.project_work import PullRequest, StoredOutcomes, Stretch
from outlay.ledger.projects import project_name, repository_of
from outlay.ledger.queries import unread
from outlay.ledger.reflog import Move, stays, stored_moves
from outlay.ledger.scan import Progress, scan
from outlay.ledger.sessions import places
from outlay.ledger.store import Ledger, open_ledger_or_copy
from outlay.ledger.totals import Pricer
from outlay.pricing.book import PriceBook, load_prices

_RULES_VERSION = 6
"""Raise it when `OutcomeFinder` would answer differently."""
_HISTORY_BEFORE_MS = 90 * DAY_MS


def changes(
    *, project_root: StrPath = ".", default_branch: str | None = None, progress: Progress | None = None
) -> Changes:
    """Each branch's state and spend, and the cost per merged change with abandoned work included.

    `default_branch` is the one that work is merged into: by default `origin/HEAD`, or else `main` or `master`.
    """
    if not os.path.isdir(project_root):
        raise OutlayError("no such folder", "check --project-root", project_root)
    repository, book = repository_of(os.path.abspath(project_root)), load_prices()
    if not git_folder_of(repository):
        raise OutlayError("this is not a git repository", "run it in one, or give --project-root", repository)
    with open_ledger_or_copy() as ledger:
        scan(ledger, book=book, progress=progress)
        return changes_in(ledger, repository, book, default_branch)


def changes_in(ledger: Ledger, repository: str, book: PriceBook, default_branch: str | None = None) -> Changes:
    """The changes of a git repository, from a ledger that is scanned and has no transaction open."""
    note_repositories(ledger, also=repository)
    clones = clones_of(ledger, repository)
    paths, remote = [clone.path for clone in clones], clones[0].remote
    moves = {worktree: stored_moves(ledger, worktree) for worktree in project_work.worktrees_of(ledger, paths)}
    refs = Refs(paths, default_branch, next((move.branch for move in moves.get(repository, ()) if move.branch), ""))
    digest, earlier = _earlier_outcomes(ledger, paths, refs)
    adopted = _former_folders(ledger, repository, refs, moves, earlier)
    folders = [*paths, *adopted, *map(project_name, paths)]
    moves, work = _follow_renames(moves, sorted(project_work.stretches(ledger, folders)))
    links = [
        link
        for link in project_work.pull_requests(ledger, folders)
        if not (remote and link.repository) or remote.endswith(f"/{link.repository.rpartition('/')[2].lower()}")
    ]
    outcomes = _outcomes(ledger, repository, refs, moves, work, links, earlier, digest) if work else earlier
    attribution = Attribution(outcomes, moves, work, links, int(time.time() * 1000))
    found = attribution.changes(partial(project_work.singly, ledger, Pricer(book)))
    titles = refs.messages({change.commit for change in found if change.commit}, "%s")

    caveats = []
    above = project_work.stretches(ledger, {str(folder) for path in paths for folder in PurePath(path).parents})
    if doubtful := [stretch for stretch in above if attribution.precedes_commit(stretch)]:
        caveats.append(
            f"Left out: {_spend(doubtful)} from a folder above this repository."
            " If any was for it, the true cost is higher; start agents inside it."
        )
    if reviewed := sum(change.reason == BY_OTHERS for change in found):
        caveats.append(f"Left out, as unknown: {count(reviewed, 'branch', 'branches')} that only others committed to.")
    if adopted:
        caveats.append(f"Work in {some(adopted)}, now gone, counts here: its branches are this repository's.")
    for name in sorted({change.reason.removeprefix(WENT_INTO) for change in found} & {*TRUNKS}):
        caveats.append(f"Some work went into {name}; to count it as merged, give `--default-branch {name}`.")
    if refs.shallow:
        caveats.append("This clone is shallow; `git fetch --unshallow` would show more.")
    if work and not refs.default:
        caveats.append("No default branch was found; name it with --default-branch.")
    if floors := sum(stretch.unknown for stretch in work):
        caveats.append(f"A price or a final count is missing for {count(floors, 'request')}; see `outlay doctor`.")
    if any(unread(ledger)):
        caveats.append("Some of the logs could not be read; see `outlay doctor`.")
    titled = tuple(change._replace(title=titles.get(change.commit, "")) for change in found)
    return Changes(project_name(repository), refs.default, titled, tuple(caveats))


def _former_folders(
    ledger: Ledger, repository: str, refs: Refs, moves: Mapping[str, list[Move]], earlier: Outcomes
) -> list[str]:
    """The folders that were gone before any scan saw them, and whose logs show them to have been this project's.

    Those are its removed worktrees, and an earlier name of it, which logged a topic branch just when that was out here.
    """
    unseen = project_work.unidentified_repositories(ledger)
    gone = [folder for folder in unseen if os.path.isabs(folder) and not os.path.exists(folder)]
    if not gone:
        return []
    out: dict[str, list[range]] = {}
    for stay in stays(moves.get(repository, [])):
        out.setdefault(stay.branch, []).append(range(stay.start_ms, stay.end_ms or int(time.time() * 1000)))
    logged = places(ledger, gone)
    merged = {move.merged for each in moves.values() for move in each if move.merged}
    found = removed_worktrees(repository, logged, {*earlier.branches, *merged})
    for place in logged:
        is_topic = place.branch not in (*NO_BRANCH, *TRUNKS, refs.default)
        if is_topic and any(place.last in span for span in out.get(place.branch, ())):
            found.add(place.repository)
    return sorted(found)


def _spend(work: Sequence[Stretch]) -> str:
    requests, dollars = sum(each.requests for each in work), from_picodollars(sum(each.picodollars for each in work))
    return f"{count(requests, 'request')} ({'≥' * any(each.unknown for each in work)}${dollars:,.2f})"


def _earlier_outcomes(ledger: Ledger, repositories: Sequence[str], refs: Refs) -> tuple[str, Outcomes]:
    """The last answer for this default branch, or for one that is gone and may have been its name, with its digest."""
    for default, digest, found in project_work.stored_outcomes(ledger, repositories):
        if default == refs.default or not refs.tips(default):
            return digest, msgspec.json.decode(found, type=Outcomes)
    return "", Outcomes()


def _outcomes(
    ledger: Ledger,
    repository: str,
    refs: Refs,
    moves: Mapping[str, list[Move]],
    work: Sequence[Stretch],
    links: Sequence[PullRequest],
    earlier: Outcomes,
    earlier_digest: str,
) -> Outcomes:
    """What became of the branches: as stored if nothing has changed since, and otherwise from git."""
    first_ms = {stretch.branch: stretch.first_ms for stretch in reversed(work)}
    since_ms = work[0].first_ms - _HISTORY_BEFORE_MS
    recent = sorted((move for each in moves.values() for move in each if move.at_ms >= since_ms), key=lambda m: m.at_ms)
    # Work on the default branch may have been committed on a branch that has no work of its own.
    names = {move.branch: move.at_ms for move in reversed(recent) if move.branch and move.action == "commit"} | first_ms
    names = {name: at_ms for name, at_ms in names.items() if name not in NO_BRANCH}
    tips = [sorted((name, sorted(ids)) for name, ids in each.items()) for each in (refs.local, refs.remote)]
    inputs = _RULES_VERSION, refs.default, refs.shallow, refs.fetched_ms, tips, recent, names, since_ms, links
    digest = blake2b(msgspec.json.encode(inputs), digest_size=16).hexdigest()
    if digest == earlier_digest:
        return earlier
    uses = [use for each in earlier.branches.values() for use in each]
    known = [*(use.tip for use in uses), *(landing.commit for use in uses for landing in use.landings)]
    graph = Graph(refs, filter(None, [*known, *(move.commit_id for move in recent)]), since_ms)
    if any(tip not in graph.landed_by for tip in earlier.compared.default_tips):
        earlier.compared.missed.clear()  # the history that was compared is not the one that is there now
    paths = ChangedPaths(partial(project_work.stored_paths, ledger), {})
    found = OutcomeFinder(refs, graph, paths, recent, links, earlier).outcomes(names)
    stored = StoredOutcomes(refs.default, digest, msgspec.json.encode(found))
    project_work.save_outcomes(ledger, repository, stored, paths.new)
    return found


def _follow_renames(moves: dict[str, list[Move]], work: list[Stretch]) -> tuple[dict[str, list[Move]], list[Stretch]]:
    """The moves and the work, with each branch that was renamed while it was out under its last name."""
    renames: dict[str | None, list[Move]] = {}
    for move in sorted((move for each in moves.values() for move in each), key=lambda move: move.at_ms):
        if move.action == "rename":
            renames.setdefault(move.previous, []).append(move)
    if not renames:
        return moves, work

    def last_name(name: str | None, at_ms: int) -> str | None:
        while rename := next((move for move in renames.get(name, ()) if move.at_ms > at_ms), None):
            name, at_ms = rename.branch, rename.at_ms
        return name

    def renamed(move: Move) -> Move:
        previous = last_name(move.previous, move.at_ms - 1)
        return move._replace(previous=previous, branch=last_name(move.branch, move.at_ms))

    work = [each._replace(branch=last_name(each.branch, each.first_ms) or "") for each in work]
    return {worktree: list(map(renamed, each)) for worktree, each in moves.items()}, work
