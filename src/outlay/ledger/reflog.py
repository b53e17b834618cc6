"""Keeps each worktree's HEAD reflog, which says what branch was out at any instant and which commits were made on it.

Git expires a reflog's entries after 30 or 90 days, and deletes it with its worktree. No commit message is kept.
"""

import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from outlay.files.git import git_folder_of, read_git, read_git_file
from outlay.ledger.store import Ledger

DETACHED = ""
_ENTRY = r"(?m)^\w+ (\w+) [^\t\n]*> (\d{1,11}) \S+\t?(.*)"
_SWITCH = (
    r"checkout: moving from (\S+) to (.+)|Branch: renamed refs/heads/(\S+) to refs/heads/(\S+)"
    r"|(?:rebase|pull)[^:]*: returning to refs/heads/(\S+)"
)
_NEW_COMMIT = ("commit", "cherry-pick", "revert", "am:")


class Move(NamedTuple):
    """One entry of a HEAD reflog."""

    at_ms: int
    action: str
    """`checkout`, `rename`, `commit`, `rebase`, `merge`, or `other`, such as a pull or a reset."""
    commit_id: str
    """Where HEAD was afterwards."""
    previous: str | None
    branch: str | None
    """The branches that were out before and after it. None where entries have expired, and nothing shows which."""
    merged: str = ""
    """The name that was given to `git merge`."""


def _parse_moves(entries: list[tuple[str, str, str]], head: str) -> list[Move]:
    """Moves from a reflog's commits, seconds and messages, oldest first. `head` is the branch that is out now.

    A checkout's `to` may be a tag or `HEAD~2`, so each stay is named by the `from` of the checkout that ends it.
    """
    moves: list[Move] = []
    leaving: str | None = head
    stay: list[tuple[int, str, str, str]] = []

    def end_stay(branch: str | None) -> None:
        moves.extend(Move(at, action, commit, branch, branch, merged) for at, action, commit, merged in stay)
        stay.clear()

    for commit, seconds, message in reversed(entries):
        at_ms = int(seconds) * 1000
        if not (switch := re.match(_SWITCH, message)):
            merged = re.match(r"merge (\S+):", message)
            action = "merge" if merged else "commit" if message.startswith(_NEW_COMMIT) else "other"
            stay.append((at_ms, action, commit, merged[1] if merged else ""))
            continue
        source, target = switch[1] or switch[3], switch[2] or switch[4] or switch[5]
        if switch[3] and not commit.strip("0"):  # a rename is logged twice
            continue
        end_stay(leaving if leaving in (None, DETACHED, target) else None)
        previous = DETACHED if source and re.fullmatch(r"[0-9a-f]{40,64}", source) else source or target
        action = "checkout" if switch[1] else "rename" if switch[3] else "rebase"
        moves.append(Move(at_ms, action, commit, previous, DETACHED if leaving == DETACHED else target))
        leaving = previous
    end_stay(leaving)
    return moves[::-1]


def read_moves(git: str) -> list[Move]:
    if os.path.isdir(os.path.join(git, "reftable")):
        listed, _ = read_git(git, "log", "--walk-reflogs", "--date=unix", "--format=%H %gd %gs", "HEAD", "--")
        entries = re.findall(r"(?m)^(\w+) HEAD@\{(\d{1,11})\} (.*)", listed)[::-1]
        head, _ = read_git(git, "symbolic-ref", "HEAD")
    else:
        entries, head = re.findall(_ENTRY, read_git_file(git, "logs", "HEAD")), read_git_file(git, "HEAD")
    rebasing = read_git_file(git, "rebase-merge", "head-name") or read_git_file(git, "rebase-apply", "head-name")
    return _parse_moves(entries, (rebasing or head).partition("refs/heads/")[2].strip())


def _stamp(git: str) -> str:
    for name in ("logs/HEAD", "reftable/tables.list"):
        with suppress(OSError):
            status = os.stat(os.path.join(git, name))
            return f"{status.st_ino} {status.st_size} {status.st_mtime_ns}"
    return ""


def has_new_moves(ledger: Ledger, worktree: str) -> bool:
    stamp = _stamp(git) if (git := git_folder_of(worktree)) else ""
    query = "SELECT 1 FROM reflogs WHERE worktree = ? AND stamp = ?"
    return bool(stamp) and not ledger.execute(query, (worktree, stamp)).fetchone()


def save_moves(ledger: Ledger, worktree: str) -> None:
    """Add what is new in a worktree's reflog. An entry keeps the branches that it had when it was first read."""
    if not has_new_moves(ledger, worktree):
        return
    git = git_folder_of(worktree)
    ledger.execute("REPLACE INTO reflogs VALUES (?, ?)", (worktree, _stamp(git)))
    stored = Counter((move.at_ms, move.action, move.commit_id) for move in stored_moves(ledger, worktree))
    new = []
    for move in read_moves(git):
        stored[key := (move.at_ms, move.action, move.commit_id)] -= 1
        if stored[key] < 0:
            new.append((worktree, *move))
    ledger.executemany("INSERT INTO moves VALUES (?, ?, ?, ?, ?, ?, ?)", new)


def stored_moves(ledger: Ledger, worktree: str) -> list[Move]:
    query = f"SELECT {', '.join(Move._fields)} FROM moves WHERE worktree = ? ORDER BY at_ms, rowid"
    return list(map(Move._make, ledger.execute(query, (worktree,))))


class Stay(NamedTuple):
    """A time for which one branch is known to have been out."""

    start_ms: int
    end_ms: int | None
    """None if it was still out when the reflog was last read."""
    branch: str


def stays(moves: list[Move]) -> Iterator[Stay]:
    start = None
    for move, following in zip(moves, [*moves[1:], None], strict=False):
        is_known = move.branch is not None and not (
            following and following.action != "rebase" and following.previous != move.branch
        )
        if is_known and start is None:
            start = move.at_ms
        if start is None or move.branch is None:
            continue
        if not is_known:
            yield Stay(start, move.at_ms, move.branch)
        elif not following or following.branch != move.branch:
            yield Stay(start, following and following.at_ms, move.branch)
        else:
            continue
        start = None
