"""Tells which of the folders that are gone were a repository's worktrees, for `capture` and `changes` alike."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path

from outlay.files.git import TRUNKS, git_folder_of, other_worktrees, read_git
from outlay.ledger.projects import project_name
from outlay.ledger.sessions import Place


def removed_worktrees(repository: str, gone: Iterable[Place], former_branches: Collection[str] = ()) -> set[str]:
    """The folders that git still lists, or that name both the repository and one of its branches but the trunk.

    For `shop` with the branch `fix/login`, that is `shop-fix-login` or `shop-login`. It is also a folder below
    `shop.worktrees` or `worktrees/shop` whose logs show that branch. A branch that only a remote has may be anyone's,
    so it counts only where the logs show it.
    """
    logged = defaultdict(set)
    for place in gone:
        logged[place.repository].add(place.branch)
    name, top = _slug(project_name(repository)), Path(repository)
    listed = other_worktrees(top)
    removed = {folder for folder in logged if any(map(Path(folder).is_relative_to, listed))}
    paths = {folder: [_slug(part) for part in Path(folder).parts if part not in top.parts[:-1]] for folder in logged}
    similar = {folder: parts for folder, parts in paths.items() if any(name in part for part in parts)}
    if not (similar and (git := git_folder_of(repository))):
        return removed
    refs = read_git(git, "for-each-ref", "--format=%(refname)", "refs/heads", "refs/remotes")[0]
    merged = re.findall(r"(?m)^merge (\S+):", read_git(git, "reflog", "-1000", "--format=%gs")[0])
    own = {*re.findall(r"(?m)^refs/heads/(.+)", refs), *merged, *former_branches}
    remote = set(re.findall(r"(?m)^refs/remotes/[^/]+/(.+)", refs))
    for folder, parts in similar.items():
        branches = (own | (remote & logged[folder])) - {*TRUNKS, "HEAD"}
        names = {_slug(each) for branch in branches for each in (branch, branch.rpartition("/")[2])}
        is_named = any(part.startswith(f"{name}-") and {part, part[len(name) + 1 :]} & names for part in parts)
        is_among_worktrees = f"{name}-worktrees" in parts or (name in parts and "worktrees" in parts)
        if is_named or (is_among_worktrees and logged[folder] & branches):
            removed.add(folder)
    return removed


def _slug(name: str) -> str:
    return re.sub(r"[\W_]+", "-", name).strip("-").lower()
