"""The two copies of an attempt: the agent's, and a clean one that takes its changes and runs the check."""

from dataclasses import dataclass
from pathlib import Path

from outlay.core.errors import OutlayError
from outlay.runner.coding.git import Git, shallow_copy, tree_of
from outlay.runner.coding.settings import Task, Workspace, locate


@dataclass(frozen=True, slots=True)
class Changes:
    patch: str
    """Everything that the agent changed."""
    carried: tuple[str, ...]
    """The paths that reached the check."""
    left_out: tuple[str, ...]


def make_copy(workspace: Workspace, task: Task, suite_folder: Path, copy: Path) -> None:
    """A repository with one commit and no remote, so that it holds no later fix and leads back to nothing."""
    source = locate(suite_folder, workspace.source)
    if workspace.is_repository:
        git, commit = shallow_copy(source, [task.start], copy), task.start
    else:
        _pinned(source, task.start, copy)
        git = Git(copy)
        commit = git.line("commit-tree", "-m", "Start", task.start)
    git("reset", "--quiet", "--hard", commit)


def carry_over(task: Task, worked: Path, clean: Path) -> Changes:
    """Give the clean copy those of the agent's changes that the task lets through."""
    git, theirs = Git(clean), Git(clean, worked)
    before = git.snapshot()
    theirs("read-tree", before)
    theirs.snapshot()

    def changed(*options: str) -> bytes:
        return theirs("diff-index", "--cached", "-z", "--name-only", before, *options)

    # The clean copy says what is ignored, or an edit to .gitignore would let changes to installed packages through.
    # `./` keeps a name from being read as a pattern. Status 128 is for a name under what was a symbolic link.
    added = b"".join(b"./" + path + b"\0" for path in changed("--diff-filter=A").split(b"\0")[:-1])
    ignored = git("check-ignore", "--no-index", "--stdin", "-z", stdin=added, statuses=(0, 1, 128))
    theirs("update-index", "--force-remove", "-z", "--stdin", stdin=ignored)

    patch = theirs("diff-index", "--cached", "--patch", "--binary", before).decode(errors="replace")
    everything = _names(changed())
    if task.edit:
        theirs("reset", "--quiet", before, "--", ".", *_pathspecs(task.edit, "exclude,"))
    if task.protect:
        at_any_depth = [f"**/{name}" for name in task.protect if "/" not in name and name != "."]
        theirs("reset", "--quiet", before, "--", *_pathspecs((*task.protect, *at_any_depth)))
    carried = _names(changed())
    git("read-tree", "--reset", "-u", theirs.line("write-tree"))
    return Changes(patch, carried, tuple(sorted(set(everything) - set(carried))))


def add_hidden(workspace: Workspace, suite_folder: Path, scratch: Path, clean: Path) -> None:
    if workspace.hidden:
        _pinned(locate(suite_folder, workspace.hidden), workspace.hidden_tree, scratch)
        Git(scratch, clean)("read-tree", workspace.hidden_tree)
        Git(scratch, clean)("checkout-index", "--all", "--force")


def _pinned(files: Path, tree: str, store: Path) -> None:
    if tree_of(files, store)[1] != tree:
        raise OutlayError("the folder has changed since the round began", "restore it, or start a new round", files)


def _pathspecs(patterns: tuple[str, ...], magic: str = "") -> list[str]:
    """A pattern takes in all that is under the folders that it matches."""
    return [f":({magic}glob){pattern}{below}" for pattern in patterns for below in ("", "/**")]


def _names(listing: bytes) -> tuple[str, ...]:
    return tuple(name.decode(errors="replace") for name in listing.split(b"\0")[:-1])
