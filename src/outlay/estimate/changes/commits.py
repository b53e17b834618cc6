"""A repository's branches and commits, as far back as agents have worked in it."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from outlay.core.errors import OutlayError, quoted
from outlay.files.git import TRUNKS, git_folder_of, read_git, read_git_file


class Refs:
    """The branches of a project's clones. The first clone is the one that was asked about."""

    def __init__(self, clones: Sequence[str], default: str | None, first_branch: str) -> None:
        self.folder, *others = filter(None, map(git_folder_of, clones))
        # Git cannot walk another clone's commits if that clone lacks some.
        whole = [git for git in others if not re.search("(?i)promisor|partialclone", read_git_file(git, "config"))]
        whole = [git for git in whole if not os.path.exists(os.path.join(git, "shallow"))]
        self._borrowed = [os.path.join(git, "objects") for git in whole]
        self.local: dict[str, set[str]] = defaultdict(set)
        self.remote: dict[str, set[str]] = defaultdict(set)
        """The commits that each name points to, in any clone and for any remote."""
        self.remotes: set[str] = set()
        heads: dict[str, str] = {}
        for git in (self.folder, *whole):
            form = "--format=%(objectname) %(refname) %(symref:lstrip=3)"
            listed, worked = read_git(git, "for-each-ref", form, "refs/heads", "refs/remotes")
            if not worked and git == self.folder:
                raise OutlayError("git cannot read this repository", "check that `git branch` works there", clones[0])
            for commit, remote, name, target in re.findall(r"(\w+) refs/(?:heads|remotes/([^/]+))/(\S+) (.*)", listed):
                if remote and name == "HEAD":
                    heads.setdefault(remote, target)
                else:
                    (self.remote if remote else self.local)[name].add(commit)
                    self.remotes.add(remote)
        self.remotes.discard("")
        if default and not self.tips(default):
            raise OutlayError(f"there is no branch {quoted(default)}", "check --default-branch", clones[0])
        likely = default, heads.get("origin"), *heads.values(), *TRUNKS[:3], first_branch, *TRUNKS[3:]
        self.default = next((name for name in likely if name and self.tips(name)), "")
        self.shallow = read_git_file(self.folder, "shallow").split()

    def tips(self, branch: str) -> list[str]:
        """The remotes' first."""
        return [*sorted(self.remote.get(branch, ())), *sorted(self.local.get(branch, ()))]

    def local_name(self, name: str) -> str:
        """`origin/cart` is `cart`."""
        remote, _, rest = name.partition("/")
        return rest if rest and remote in (*self.remotes, "origin") else name

    @cached_property
    def fetched_ms(self) -> int:
        """When the first clone last heard from a remote; 0 if that is not known."""
        times = [0]
        for name in ("FETCH_HEAD", f"logs/refs/remotes/origin/{self.default}"):
            with suppress(OSError):
                times.append(int(os.path.getmtime(os.path.join(self.folder, name))) * 1000)
        return max(times)

    def git(self, *arguments: str, given: Iterable[str] = ()) -> tuple[str, bool]:
        return read_git(self.folder, *arguments, given=given, borrowed=self._borrowed)

    def messages(self, commit_ids: Collection[str], part: str) -> dict[str, str]:
        """A part of each commit's message, in git's terms: `%s` is the subject, and `%b` the rest."""
        if not commit_ids:
            return {}
        listed, _ = self.git(*_LOG, "--no-walk=unsorted", "-z", f"--format=%H {part}", given=commit_ids)
        return dict(re.findall(r"(\w+) ([^\0]*)", listed))


_LOG = ("log", "--ignore-missing", "--stdin", "--encoding=UTF-8")


class Commit(NamedTuple):
    id: str
    parents: list[str]
    at_ms: int
    authored_ms: int
    author: str
    subject: str

    @property
    def is_merge(self) -> bool:
        return len(self.parents) > 1

    @property
    def origin(self) -> tuple[int, str, str]:
        """What a rebase or a cherry-pick keeps."""
        return self.authored_ms, self.author, self.subject

    @property
    def pull_request(self) -> int | None:
        if "#" not in self.subject and " PR " not in self.subject:  # far quicker than the pattern
            return None
        found = re.search(r"\(#(\d{1,9})\)$|(?:pull request (?:'.*' \()?#|^Merged PR )(\d{1,9})", self.subject)
        return int(found[1] or found[2]) if found else None


class Graph:
    """The commits since an instant that the branches, or the commits in `also`, lead to."""

    def __init__(self, refs: Refs, also: Iterable[str], since_ms: int) -> None:
        tips = {tip for each in (*refs.local.values(), *refs.remote.values()) for tip in each}
        form = "--format=%H%x00%P%x00%ct%x00%at%x00%ae%x00%s"
        tips.update(also)
        since = f"--max-age={max(since_ms // 1000, 0)}"
        listed, worked = refs.git(*_LOG, form, since, given=sorted(tips)) if tips else ("", True)
        if not worked:
            raise OutlayError("git cannot read this repository's history", "run `git fsck`", refs.folder)
        self.commits: dict[str, Commit] = {}
        for line in listed.split("\n")[:-1]:
            id, parents, at, authored, author, subject = line.split("\0", 5)
            self.commits[id] = Commit(
                id, parents.split(), int(at or 0) * 1000, int(authored or 0) * 1000, author, subject
            )
        self.landed_by: dict[str, str] = {}
        """For each commit of the default branch, the one on its first-parent line that brought it in."""
        for tip in refs.tips(refs.default):
            first_parents = []
            while tip in self.commits and tip not in self.landed_by:
                first_parents.append(tip)
                tip = next(iter(self.commits[tip].parents), "")
            for id in reversed(first_parents):
                brought = self.unmerged(id) if self.commits[id].is_merge else [self.commits[id]]
                for commit in brought:
                    self.landed_by[commit.id] = id
        self.default = sorted(map(self.commits.__getitem__, self.landed_by), key=lambda commit: commit.at_ms)
        """The default branch's commits, oldest first."""
        self._shallow = set(refs.shallow)
        self.cut_ms = max((commit.at_ms for commit in self.default if commit.id in self._shallow), default=0)
        """In a shallow clone, the time before which the default branch's history is missing."""

    def unmerged(self, tip: str, skipped: Collection[str] = ()) -> list[Commit]:
        """The commits that `tip` leads to and the default branch does not."""
        return list(self.ancestors([tip], self.landed_by, skipped).values())

    def ancestors(self, tips: Iterable[str], *ends: Container[str]) -> dict[str, Commit]:
        """By id, the commits that `tips` lead to, with themselves. The walk stops short of any in `ends`."""
        found: dict[str, Commit] = {}
        waiting = list(tips)
        while waiting:
            id = waiting.pop()
            if id in self.commits and id not in found and not (ends and any(id in each for each in ends)):
                found[id] = self.commits[id]
                waiting += found[id].parents
        return found

    def base_of(self, commits: Sequence[Commit]) -> str | None:
        """The newest commit of the default branch that these were built on. None if the history is cut before it."""
        own = {commit.id for commit in commits}
        bases = [parent for commit in commits for parent in commit.parents if parent not in own]
        if own & self._shallow:
            return None
        return max(bases, key=lambda id: self.commits[id].at_ms if id in self.commits else 0, default=None)

    @cached_property
    def copies(self) -> dict[tuple[int, str, str], Commit]:
        """The default branch's commits by `origin`."""
        return {commit.origin: commit for commit in self.default}
