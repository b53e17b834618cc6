"""Finds a project's work that was logged outside its folders: in one that is gone, or in one above it."""

import os
import time
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from glob import escape, glob
from pathlib import PurePath

from outlay.estimate.changes.attribute import NO_BRANCH
from outlay.estimate.changes.commits import Refs
from outlay.estimate.changes.outcomes import Outcomes
from outlay.estimate.worktrees import removed_worktrees
from outlay.files.git import TRUNKS, git_folder_of
from outlay.ledger import project_work
from outlay.ledger.project_work import Stretch
from outlay.ledger.reflog import Move, read_moves, stays
from outlay.ledger.sessions import places
from outlay.ledger.store import Ledger

_LONGEST_PAUSE_MS = 5 * 60_000


def former_folders(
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


def work_above(
    ledger: Ledger, clones: Sequence[str], moves: Mapping[str, list[Move]], inside: Sequence[Stretch]
) -> tuple[list[Stretch], list[Stretch]]:
    """The work of agents that were started in a folder above the repository: what counts here, and the rest.

    A session counts up to the last commit that was made here while it was at work, and no agent `inside` was.
    It does not count if a neighbouring repository got a commit during it too, since it may have been for either.
    """
    sessions, started_in = defaultdict(list), set()
    for folder in {str(folder) for path in clones for folder in PurePath(path).parents}:
        for stretch in project_work.stretches(ledger, [folder]):
            sessions[stretch.session].append(stretch)
            started_in.add(folder)
    if not sessions:
        return [], []
    worktree_at = {move.at_ms: path for path, each in moves.items() for move in each if move.action == "commit"}
    here = sorted(worktree_at.keys() - _during(inside, sorted(worktree_at)))
    elsewhere = _commit_times_in({*started_in, *map(os.path.dirname, clones)}, moves.keys())
    counted, rest = [], []
    for work in sessions.values():
        last_ms = 0 if _during(work, elsewhere) else max(_during(work, here), default=0)
        for stretch in work:
            if stretch.first_ms <= last_ms and not stretch.worktree:  # work in another repository is that one's
                counted.append(stretch._replace(worktree=worktree_at[last_ms], branch=""))
            else:
                rest.append(stretch)
    return counted, rest


def _during(work: Iterable[Stretch], instants: Sequence[int]) -> set[int]:
    """Those of the sorted `instants` that fall within a stretch, or in a short pause between two."""
    found, end_ms = set[int](), 0
    for stretch in sorted(work):
        start_ms = end_ms if stretch.first_ms - end_ms <= _LONGEST_PAUSE_MS else stretch.first_ms
        found.update(instants[bisect_left(instants, start_ms) : bisect_right(instants, stretch.last_ms)])
        end_ms = max(end_ms, stretch.last_ms)
    return found


def _commit_times_in(folders: Iterable[str], own: Collection[str]) -> list[int]:
    """When commits were made in the other repositories that lie directly in these folders."""
    others = [path for folder in folders for path in glob(os.path.join(escape(folder), "*")) if path not in own]
    moves = (move for git in map(git_folder_of, others) if git for move in read_moves(git))
    return sorted(move.at_ms for move in moves if move.action == "commit")
