"""Finds the commit that holds a given diff, as a squash or a reworded rebase does.

Patches are slow to make, so only commits that changed much the same files are compared. Context lines and white space
are ignored, since the default branch may have moved on around the change.
"""

import os
import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import NamedTuple
from zlib import crc32

from outlay.estimate.changes.commits import Commit, Graph, Refs

_NEAREST, _MOST_CANDIDATES = 3, 50
_SAME_CHANGE, _DOUBTFUL = 0.8, 0.4
"""Shares of a diff's lines. A commit with more than the first holds the change; with the second, it may."""
_FEWEST_LINES = 3
_MOST_RESTARTS = 25
_PAIRS_A_PROCESS, _PATCHES_AT_ONCE = 200, 2000
_PATHS = ("--name-only",)
_PATCH = ("--patch", "--unified=0", "--full-index", "--no-ext-diff", "--no-textconv")

Pair = tuple[str, str]
"""A commit, and the one to compare it with."""
Lines = dict[str, tuple[frozenset[int], frozenset[int]]]
"""Hashes of each file's added and removed lines. A file with neither counts by its contents or its mode."""


class Search(NamedTuple):
    """A diff, and the times between which it may have landed."""

    pair: Pair
    since_ms: int
    until_ms: int
    is_exact: bool = False
    """Only the very same diff will do."""


class Match(NamedTuple):
    commit: Commit | None = None
    is_exact: bool = False
    is_doubtful: bool = False
    """No commit was found, but one holds part of the diff, or the repository lacks the files to compare."""


class Compared(NamedTuple):
    """The searches that found nothing in the default branch, as it then was."""

    default_tips: list[str]
    missed: set[Search]


class ChangedPaths(NamedTuple):
    """Checksums of the files that each commit changed."""

    stored: Callable[[Collection[str]], Mapping[str, str]]
    new: dict[str, str]
    """For the ledger to keep."""


class Squashes:
    """Searches among `commits`, which are oldest first. `earlier` spares comparing again what a run before compared."""

    def __init__(
        self, refs: Refs, graph: Graph, commits: Iterable[Commit], paths: ChangedPaths, earlier: Compared
    ) -> None:
        self._refs, self._paths = refs, paths
        self.compared = Compared(refs.tips(refs.default), set())
        self._missed = earlier.missed
        self._old = graph.ancestors(earlier.default_tips) if earlier.missed else {}
        self._commits = [commit for commit in commits if len(commit.parents) == 1]
        self._times = [commit.at_ms for commit in self._commits]
        self._first_new = next((at for at, each in enumerate(self._commits) if each.id not in self._old), 1 << 62)
        self._touching: dict[str, set[int]] = defaultdict(set)
        self._path_counts: dict[int, int | None] = {}
        """Both are of positions in `_commits`. A count is None if git could not list the files."""
        self._lines: dict[Pair, Lines | None] = {}

    def find(self, searches: Collection[Search]) -> dict[Search, Match]:
        matches = {search: Match() for search in searches}
        spans = {search: span for search in searches if (span := self._span(search))}
        self.compared.missed.update(self._missed.intersection(searches) - spans.keys())
        if not spans:
            return matches
        self._index(range(min(span.start for span in spans.values()), max(span.stop for span in spans.values())))
        unlisted = [position for position, count in self._path_counts.items() if count is None]
        paths = self._diffs({search.pair for search in spans}, _PATHS)
        candidates = {}
        for search, span in spans.items():
            if search.pair not in paths or any(position in span for position in unlisted):
                matches[search] = Match(is_doubtful=True)
            candidates[search] = self._candidates(search, _checksums(paths.get(search.pair, "")).split(), span)
        for most in (_NEAREST, _MOST_CANDIDATES):
            left = {each: found[:most] for each, found in candidates.items() if found and not matches[each].commit}
            self._read_lines({*(each.pair for each in left), *(_pair(one) for some in left.values() for one in some)})
            for search, commits in left.items():
                best = self._best(self._lines[search.pair], commits)
                matches[search] = best if any(best) else matches[search]
        self.compared.missed.update(search for search in spans if not any(matches[search]))
        return matches

    def _span(self, search: Search) -> range:
        start = max(bisect_left(self._times, search.since_ms), self._first_new if search in self._missed else 0)
        return range(start, bisect_right(self._times, search.until_ms))

    def _index(self, positions: range) -> None:
        new = {self._commits[position].id: position for position in positions if position not in self._path_counts}
        known = dict(self._paths.stored(new))
        listed = self._diffs([_pair(self._commits[at]) for id, at in new.items() if id not in known], _PATHS)
        self._paths.new.update({id: _checksums(names) for (id, _), names in listed.items()})
        known |= self._paths.new
        for id, position in new.items():
            paths = known.get(id, "").split()
            self._path_counts[position] = len(paths) if id in known else None
            for path in paths:
                self._touching[path].add(position)

    def _candidates(self, search: Search, paths: Sequence[str], span: range) -> list[Commit]:
        """The commits that changed just these files, then those that changed more, then a few with half of them."""
        touching = sorted((self._touching[path] for path in paths), key=len)
        # A commit with half of the files has one of the rarer half, so the most often changed need no walk.
        possible = set().union(*touching[: len(paths) // 2 + 1])
        shared = Counter(chain.from_iterable(possible & positions for positions in touching))
        skipped = self._old if search in self._missed else ()
        ranked = sorted(
            (len(paths) - count, self._path_counts[position] != count, position)
            for position, count in shared.items()
            if 2 * count >= len(paths) and position in span and self._commits[position].id not in skipped
        )
        whole = [position for lacking, more, position in ranked if not (lacking or (more and search.is_exact))]
        partial = [] if search.is_exact else [position for lacking, _, position in ranked if lacking]
        return [self._commits[position] for position in (*whole, *partial[:_NEAREST])][:_MOST_CANDIDATES]

    def _best(self, lines: Lines | None, commits: Sequence[Commit]) -> Match:
        if not lines:
            return Match(is_doubtful=lines is None)
        theirs = [self._lines[_pair(commit)] for commit in commits]
        if lines in theirs:
            return Match(commits[theirs.index(lines)], is_exact=True)
        shares = [_share_held(lines, other) if other else 0 for other in theirs]
        if max(shares) >= _SAME_CHANGE:
            return Match(commits[shares.index(max(shares))])
        return Match(is_doubtful=None in theirs or max(shares) >= _DOUBTFUL)

    def _read_lines(self, pairs: set[Pair]) -> None:
        new = sorted(pairs - self._lines.keys())
        for start in range(0, len(new), _PATCHES_AT_ONCE):
            patches = self._diffs(some := new[start : start + _PATCHES_AT_ONCE], _PATCH)
            self._lines |= {pair: _changed_lines(patches[pair]) if pair in patches else None for pair in some}

    def _diffs(self, pairs: Iterable[Pair], options: Sequence[str]) -> dict[Pair, str]:
        """What git prints for each pair, less those whose objects a partial clone lacks."""

        def read(some: list[Pair]) -> dict[Pair, str]:
            found: dict[Pair, str] = {}
            for _ in range(_MOST_RESTARTS):
                if not some:
                    break
                command = "diff-tree", "--stdin", "-r", "--no-commit-id", "--no-renames", *options
                # Git repeats a line that names no commit, which marks the end of each diff. No path begins with `/`.
                printed, _worked = self._refs.git(*command, given=(f"{new} {old}\n/" for new, old in some))
                done = re.split(r"(?m)^/\n", printed)[:-1]
                found.update(zip(some, done, strict=False))
                some = some[len(done) + 1 :]
            return found

        every = list(pairs)
        processes = min(os.cpu_count() or 1, 8, len(every) // _PAIRS_A_PROCESS) or 1
        size = -(-len(every) // processes) or 1
        with ThreadPoolExecutor(processes) as pool:
            parts = pool.map(read, (every[start : start + size] for start in range(0, len(every), size)))
            return {pair: text for part in parts for pair, text in part.items()}


def _pair(commit: Commit) -> Pair:
    return commit.id, commit.parents[0]


def _checksums(names: str) -> str:
    return " ".join(f"{crc32(name.encode()):x}" for name in names.split("\n") if name)


def _changed_lines(patch: str) -> Lines:
    files = {}
    for file in f"\n{patch}".split("\ndiff --git ")[1:]:
        header, _, hunks = file.partition("\n@@")
        lines = ["".join(line.split()) for line in hunks.split("\n") if line.startswith(("+", "-"))]
        added, removed = (frozenset(hash(line) for line in lines if line[1:] and line[0] == sign) for sign in "+-")
        files[header.partition("\n")[0]] = (
            (added, removed) if added or removed else (frozenset([hash(header)]), removed)
        )
    return files


def _share_held(lines: Lines, other: Lines) -> float:
    """How much of a diff another holds, by its added lines: a rival change removes the same ones.

    With a file left out it is never `_SAME_CHANGE`, since generated files may outweigh the one that mattered.
    """
    held, total, lacks_a_file = 0, 0, False
    for path, (added, removed) in lines.items():
        other_added, other_removed = other.get(path, ((), ()))
        found = len(added.intersection(other_added) if added else removed.intersection(other_removed))
        held, total, lacks_a_file = held + found, total + len(added or removed), lacks_a_file or not found
    return min(held / total, _DOUBTFUL if lacks_a_file or total < _FEWEST_LINES else 1)
