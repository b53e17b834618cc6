"""Finds the changes in a repository's history that could be tasks, whether merged, squashed or rebased."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from outlay.core.errors import OutlayError
from outlay.core.words import count
from outlay.runner.coding.from_git import paths
from outlay.runner.coding.git import Repository

MAX_SOURCE_FILES, MAX_SOURCE_LINES, MAX_TEST_FILES = 15, 1000, 30
"""A change with more is a sweep, which no message describes well enough."""

_LASTING_BRANCH = (
    r"(main|master|trunk|dev|devel|develop|development|next|staging|production|v?\d[\d.x]*"
    r"|(release|maint|maintenance|stable)([/_-]v?\d\S*)?)"
)
_SYNC = (
    r"(?i)^(merged?|sync) (tag |((remote-tracking )?branch |from )?['\"`]?((origin|upstream)/)?"
    rf"{_LASTING_BRANCH}['\"`]?( branch)?( (into|to|of|with) |$| \(#))"
)
_REVERT = r"(?im)\A(revert|reapply)\b|^This reverts commit [0-9a-f]{7}|\AMerge .*/revert-\d+"


@dataclass(frozen=True, slots=True)
class Commit:
    hash: str
    parents: list[str]
    message: str

    @property
    def subject(self) -> str:
        return self.message.partition("\n")[0].strip()


@dataclass(frozen=True, slots=True)
class Candidate:
    """A change that alters both source and tests. For a merge, that is all that it brought to its first parent."""

    commit: Commit
    changed: dict[str, str]
    """By path, the file's mode after the change. Zeros if it was deleted."""
    messages: list[str] = field(default_factory=list)
    """Its own, and those of the commits that it merged, oldest first."""
    reason: str = ""
    """Why it is left out untried."""

    @property
    def parent(self) -> str:
        return self.commit.parents[0]

    @property
    def sources(self) -> list[str]:
        return list(filter(paths.is_source, self.changed))

    @property
    def hidden(self) -> list[str]:
        """The tests and fixtures that it added or altered."""
        return [
            path for path, mode in self.changed.items() if mode[:2] in ("10", "12") and paths.belongs_to_tests(path)
        ]

    @property
    def tests(self) -> list[str]:
        return list(filter(paths.is_test, self.hidden))

    @property
    def tests_to_run(self) -> list[str]:
        return paths.in_main_language(self.tests)


def open_repository(given: Path) -> Repository:
    """The repository that holds a folder. Raises unless it has its history, and some tests."""
    if not given.is_dir():
        raise OutlayError("there is no such folder", "name a git repository on this machine; clone it first", given)
    git = Repository(given)
    found = git.line("rev-parse", "--is-shallow-repository", "--show-cdup", statuses=(0, 128)).split()
    if not found:
        raise OutlayError("this is not a git repository that you can read", "name one, or leave out --from-git", given)
    if found[0] == "true":
        raise OutlayError("this is a shallow clone, without its history", "run `git fetch --unshallow` there", given)
    if git.is_partial():
        raise OutlayError("this is a partial clone, without its older files", "clone it without --filter", given)
    git = Repository(given.joinpath(*found[1:]).resolve())
    if not git.find_commit("HEAD"):
        raise OutlayError("the repository has no commits", "name one with a history", given)
    if not any(map(paths.is_test, git.files("HEAD"))):
        remedy = "a task is proven by files such as tests/test_a.py, a.test.js, a_test.go or tests/a.rs"
        raise OutlayError("the repository has no test files", remedy, given)
    return git


def candidates(git: Repository, commits: int) -> Iterator[Candidate]:
    """Those in the last so many first-parent commits, newest first. A branch sync is followed by what it brought."""
    waiting = _log(git, f"--max-count={commits}", "HEAD")[::-1]
    seen: dict[int, str] = {}
    while waiting:
        commit = waiting.pop()
        if not commit.parents:
            continue
        changed = _changed(git, commit)
        found = Candidate(commit, changed)
        if not (found.sources and found.tests):
            continue
        merged = _log(git, commit.parents[1], f"^{found.parent}") if commit.parents[1:] else []
        if _is_sync(commit, merged):
            waiting += merged[:commits][::-1]
            yield Candidate(commit, changed, reason="it only syncs branches")
            continue
        messages = [commit.message, *(each.message for each in merged[::-1] if not each.parents[1:])]
        yield Candidate(commit, changed, messages, _why_left_out(git, found, seen))


def has_older_changes(git: Repository, commits: int) -> bool:
    """Whether the history goes on beyond the last so many first-parent commits."""
    return any(each.parents for each in _log(git, f"--skip={commits}", "--max-count=1", "HEAD"))


def changed_lines(git: Repository, candidate: Candidate, files: list[str]) -> dict[str, list[str]]:
    """The lines that a change added to each of these files or took from it, each after its `+` or `-`."""
    lines = {}
    for path in files:
        patch = git("diff-tree", "-p", "-U0", candidate.parent, candidate.commit.hash, "--", f":(literal){path}")
        hunks = patch.decode(errors="replace").partition("\n@@")[2].split("\n")
        lines[path] = [line.rstrip() for line in hunks if line.startswith(("+", "-"))]
    return lines


def _log(git: Repository, *revisions: str) -> list[Commit]:
    """First-parent commits, newest first."""
    plain = ("--encoding=UTF-8", "--no-notes", "--no-show-signature", "--no-color")
    listing = git("log", "-z", "--first-parent", *plain, "--format=%H %P%n%B", *revisions, "--")
    entries = (entry.partition("\n") for entry in listing.decode(errors="replace").split("\0") if entry)
    return [Commit(hashes.split()[0], hashes.split()[1:], message.strip()) for hashes, _, message in entries]


def _changed(git: Repository, commit: Commit) -> dict[str, str]:
    parts = git.paths("diff-tree", "-r", "--no-renames", commit.parents[0], commit.hash)
    return {path: about.split()[1] for about, path in zip(parts[::2], parts[1::2], strict=True)}


def _is_sync(commit: Commit, merged: list[Commit]) -> bool:
    """Whether a merge names a lasting branch as its source, or brings several changes that were each merged there."""
    changes = [each for each in merged if re.search(r"^Merge pull request |\(#\d+\)$", each.subject)]
    return bool(re.search(_SYNC, commit.subject)) or len(changes) > 1


def _why_left_out(git: Repository, found: Candidate, seen: dict[int, str]) -> str:
    """`seen` has the newer candidates, by their changes to the source, and gains this one."""
    if re.search(_REVERT, found.commit.message):
        return "it is a revert"
    if len(found.sources) > MAX_SOURCE_FILES or len(found.tests) > MAX_TEST_FILES:
        return f"it is sweeping: {count(len(found.sources), 'source file')}, {count(len(found.tests), 'test file')}"
    if not all(map(str.isprintable, found.changed)):
        return "a file's name cannot be written in a suite"
    for path in found.sources:
        top = "" if paths.is_generated(path) else git.read(found.commit.hash, path)[:500]
        if paths.is_generated(path) or re.search(r"@generated\b|(?i:generated\b.*\bdo not (edit|modify))", top):
            return f"it changes a generated file, {path}"
    lines = [line for each in changed_lines(git, found, found.sources).values() for line in each]
    if len(lines) > MAX_SOURCE_LINES:
        return f"it is sweeping: {count(len(lines), 'line')} of source"
    if (first := seen.setdefault(hash((*found.sources, *lines)), found.commit.hash)) != found.commit.hash:
        return f"it is the same change as {first[:8]}"
    return ""
