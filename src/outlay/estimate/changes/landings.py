"""The merges and reverts that commit messages, the reflog and the logs state outright, with no diff to compare."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence

import msgspec

from outlay.estimate.changes.commits import Commit, Graph, Refs
from outlay.ledger.project_work import PullRequest
from outlay.ledger.reflog import Move

_NAMED_MERGE = re.compile(
    r"Merge pull request #\d+ from [^/\s]+/(\S+)"  # GitHub
    r"|Merge (?:remote-tracking )?branch(?:es)? ('.+?')(?: into (\S+))?$"  # git and GitLab
    r"|Merged in (\S+) \(pull request"  # Bitbucket
    r"|Merge pull request .* from (\S+) into "  # Gitea and Forgejo
)
_REVERTS = r"(?m)This reverts commit ([0-9a-f]{7,})(?:[.,]| \(|$)"  # not "... in part"


class Landing(msgspec.Struct, frozen=True):
    """A branch's arrival in the default branch."""

    at_ms: int
    commit: str
    how: str
    """`merge`, `fast-forward`, `rebase`, `squash`, `similar` or `pull request`."""
    pull_request: int | None = None
    is_named: bool = False
    """The commit's subject, or the reflog, names this branch as the one that was merged."""
    copies: tuple[str, ...] = ()
    """For a rebase, the commits that it made."""

    @staticmethod
    def by(commit: Commit, how: str, is_named: bool = False) -> "Landing":
        return Landing(commit.at_ms, commit.id, how, commit.pull_request, is_named)


def named_landings(
    refs: Refs, graph: Graph, moves: Sequence[Move], links: Sequence[PullRequest]
) -> dict[str, list[Landing]]:
    """By branch, the landings that name it: by a linked pull request, a merge's subject, or the reflog."""
    named = defaultdict(list)
    numbered = {commit.pull_request: commit for commit in graph.default} if links else {}
    for link in links:
        if link.number in numbered:
            named[link.branch].append(Landing.by(numbered[link.number], "pull request", True))
    for commit in graph.default:
        if found := _NAMED_MERGE.match(commit.subject):
            names = re.findall(r"'(\S+?)'", found[2]) if found[2] else [found[1] or found[4] or found[5]]
            # A pull merges a branch into itself.
            for name in {*map(refs.local_name, names)} - {(found[3] or "").strip("'")}:
                named[name].append(Landing.by(commit, "merge" if commit.is_merge else "squash", True))
    for move in moves:
        if move.merged and move.branch == refs.default and move.commit_id in graph.landed_by:
            commit = graph.commits[move.commit_id]
            how = "merge" if commit.is_merge and commit.at_ms >= move.at_ms - 1000 else "fast-forward"
            named[refs.local_name(move.merged)].append(Landing(move.at_ms, commit.id, how, commit.pull_request, True))
    return named


def reverted_commits(refs: Refs, graph: Graph) -> set[str]:
    """The default branch's commits that a revert has undone, unless it was reverted, or they were picked again.

    `git revert` names the commit in its message. A server's squash may keep only the subject, `Revert "..."`.
    """
    reverts = [commit for commit in graph.default if commit.subject.lower().startswith(("revert", "reapply"))]
    messages = refs.messages({commit.id for commit in reverts}, "%b")
    by_subject = defaultdict(list)
    for commit in graph.default if reverts else ():
        for subject in {commit.subject, commit.subject.rpartition(" (#")[0]}:
            by_subject[subject].append(commit)
    reverted: set[str] = set()
    for revert in reversed(reverts):
        if reverted.isdisjoint((revert.id, graph.landed_by[revert.id])):
            named = re.findall(_REVERTS, body := messages.get(revert.id, ""))
            quoted = re.fullmatch(r'Revert "(.+)"(?: \(#\d+\))?', revert.subject)
            titled = [each.id for each in by_subject[quoted[1]] if each.at_ms <= revert.at_ms] if quoted else []
            undone = [id for name in named for id in _with_prefix(name, graph.landed_by)]
            is_partial = "This reverts commit" in body and not named
            reverted.update(undone or ([] if is_partial else titled[-1:]))
    copies = {id: graph.copies[graph.commits[id].origin].id for id in reverted}
    return {id for id, latest in copies.items() if latest in reverted}


def _with_prefix(name: str, ids: Collection[str]) -> list[str]:
    return [name] if name in ids else [id for id in ids if id.startswith(name)]
