"""The two copies of an attempt: the agent's, and a clean one that takes its changes and runs the check."""

import os
import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from outlay.core.errors import OutlayError
from outlay.runner.coding.git import Git, Repository, glob_pathspecs, join_paths, shallow_copy, tree_of
from outlay.runner.coding.goal_files import is_within
from outlay.runner.coding.settings import Task, Workspace, locate


@dataclass(frozen=True, slots=True)
class Changes:
    """What an agent changed in its copy."""

    patch: str
    """All of it."""
    carried: tuple[str, ...]
    """The paths that reached the check."""
    left_out: tuple[str, ...]


def make_copy(workspace: Workspace, task: Task, suite_folder: Path, copy: Path, withheld: Collection[str] = ()) -> None:
    """Write a repository with one commit and no remote, so that it holds no later fix and leads back to nothing.

    The `withheld` paths are in neither its files nor its objects. Each submodule is such a repository too.
    """
    source = locate(suite_folder, workspace.source)
    if not workspace.is_repository and not withheld:
        _check_out(Git(copy), _commit_folder(source, task.start, copy))
    elif not workspace.is_repository:
        with _scratch() as store:
            _copy_commit(Git(store), _commit_folder(source, task.start, store), copy, withheld, {})
    else:
        rewritten: dict[str, str] = {}
        # The deepest first, since a commit that is rewritten changes the link to it in the repository above.
        for place, commit in sorted({"": task.start, **task.submodules}.items(), reverse=True):
            if not is_within(place, withheld):
                inside, links = _below(place, withheld), _below(place, rewritten)
                links = {path: rewritten[full] for path, full in links.items()}
                made = _copy_commit(Repository(source).of_submodule(place), commit, copy / place, inside, links)
                if made != commit:
                    rewritten[place] = made


def store_commits(workspace: Workspace, suite_folder: Path, store: Path) -> None:
    """Write one repository that can stand in for the workspace's on another machine, submodules included."""
    source, commits = locate(suite_folder, workspace.source), defaultdict(set)
    for task in workspace.tasks.values():
        for place, commit in {"": task.start, **task.submodules}.items():
            commits[Repository(source).of_submodule(place)].add(commit)
    for repository, wanted in commits.items():
        shallow_copy(repository, sorted(wanted), store)


def carry_over(workspace: Workspace, task: Task, worked: Path, clean: Path) -> Changes:
    """Give the clean copy those of the agent's changes that the task lets through."""
    git, theirs = Git(clean), Git(clean, worked)
    submodules = git.submodules()
    _stage_submodule_files(git, submodules)
    before = git.snapshot()
    theirs("read-tree", before)
    theirs.snapshot()

    def changed(*options: str) -> list[str]:
        return theirs.paths("diff-index", "--cached", "--name-only", *options, before)

    def undo_withheld(*options: str) -> None:
        withheld = set(workspace.withheld)
        if withheld and (paths := [f":(literal){path}" for path in changed(*options) if is_within(path, withheld)]):
            theirs("reset", "--quiet", "--pathspec-from-file=-", "--pathspec-file-nul", before, stdin=join_paths(paths))

    # The clean copy says what is ignored, or an edit to .gitignore would let changes to installed packages through.
    # `./` keeps a name from being read as a pattern. Status 128 is for a name under what was a symbolic link.
    added = join_paths(f"./{path}" for path in changed("--diff-filter=A"))
    theirs.unstage(git.paths("check-ignore", "--no-index", "--stdin", stdin=added, statuses=(0, 1, 128)))
    undo_withheld("--diff-filter=D")  # the agent never had these, so it did not delete them

    patch = theirs("diff-index", "--cached", "--patch", "--binary", before).decode(errors="replace")
    everything = changed()
    undo_withheld()
    if task.edit:
        theirs("reset", "--quiet", before, "--", ".", *glob_pathspecs(task.edit, "exclude,"))
    if task.protect:
        from_top = [name.removeprefix("/") for name in task.protect]
        at_any_depth = [f"**/{name}" for name in task.protect if "/" not in name and name != "."]
        theirs("reset", "--quiet", before, "--", *glob_pathspecs(from_top + at_any_depth))
    carried = changed()
    git("read-tree", "--reset", "-u", theirs.line("write-tree"))
    git.link_submodules(submodules)  # the check may run git
    return Changes(patch, _printable(carried), _printable(sorted(set(everything) - set(carried))))


def add_hidden(workspace: Workspace, task: Task, suite_folder: Path, clean: Path) -> None:
    """Lay the `hidden` folder over the check's copy."""
    hidden, tree = (task.hidden, task.hidden_tree) if task.hidden else (workspace.hidden, workspace.hidden_tree)
    if hidden:
        with _scratch() as store:
            _store_folder(locate(suite_folder, hidden), tree, store)
            git = Git(store, clean)
            git("read-tree", tree)
            git("checkout-index", "--all", "--force")


def _copy_commit(
    source: Repository, commit: str, copy: Path, withheld: Collection[str], links: Mapping[str, str]
) -> str:
    """Check out a commit less `withheld`, with these new commits for its submodules. Returns the commit made."""
    if withheld or links:
        # The whole commit goes to another repository first, so that the copy never holds the objects left out.
        with _scratch() as store:
            git = shallow_copy(source, [commit], store)
            git("read-tree", commit)
            git.unstage([path for path in git.paths("ls-files") if is_within(path, withheld)])
            git.link_submodules({path: links[path] for path in git.submodules() if path in links})
            commit = git.line("commit-tree", "-m", "Start", git.line("write-tree"))
            return _copy_commit(git, commit, copy, (), {})
    _check_out(shallow_copy(source, [commit], copy), commit)
    return commit


def _check_out(git: Git, commit: str) -> None:
    git("reset", "--quiet", "--hard", commit)


def _commit_folder(files: Path, tree: str, store: Path) -> str:
    _store_folder(files, tree, store)
    return Git(store).line("commit-tree", "-m", "Start", tree)


def _store_folder(files: Path, tree: str, store: Path) -> None:
    if tree_of(files, store)[1] != tree:
        raise OutlayError("the folder has changed since the round began", "restore it, or start a new round", files)


def _stage_submodule_files(git: Git, submodules: Iterable[str], prefix: str = "") -> None:
    """Stage the files that each submodule tracks, since the outer repository's `.gitignore` may name some."""
    for place in (prefix + path for path in submodules):
        if (git.folder / place / ".git").exists():
            inner = Git(git.folder / place)
            git.stage_entries(entry.replace("\t", f"\t{place}/", 1) for entry in inner.paths("ls-files", "--stage"))
            _stage_submodule_files(git, inner.submodules(), f"{place}/")


def _below(folder: str, paths: Iterable[str]) -> dict[str, str]:
    """The paths under a folder, by their names from there: `{"a.py": "lib/a.py"}` for `lib`."""
    prefix = f"{folder}/" if folder else ""
    return {path.removeprefix(prefix): path for path in paths if path.startswith(prefix)}


@contextmanager
def _scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="outlay-") as folder:
        yield Path(folder)


def _printable(paths: Iterable[str]) -> tuple[str, ...]:
    return tuple(os.fsencode(path).decode(errors="replace") for path in paths)
