"""Starts git, and reads a user's repository. Nothing here writes to it, takes a lock or uses the network.

Every report imports this module, so `subprocess` is imported only when git is started.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from subprocess import CompletedProcess

TRUNKS = ("main", "master", "trunk", "develop", "dev")
"""The usual names of long-lived branches, likeliest to be the default first."""
SUBMODULE, SYMBOLIC_LINK, EXECUTABLE = "160000", "120000", "100755"
"""The modes that git lists them with."""

_OFFLINE_AND_UNLOCKED = {
    # A partial clone fetches a missing object on demand. Older versions of git know only the second way to stop it.
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_ALLOW_PROTOCOL": "",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_FLUSH": "0",
}
_CONFIG_VARIABLES = ("GIT_CONFIG", "GIT_EXEC_PATH")


def run_git(
    *arguments: str, stdin: bytes = b"", variables: Mapping[str, str] | None = None
) -> "CompletedProcess[bytes]":
    """Run git with the user's settings, unless `variables` replace them. Raises `OSError` if it is not installed."""
    import subprocess

    # A git hook's variables would point the command at another repository.
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or name.startswith(_CONFIG_VARIABLES)
    }
    environment |= {**_OFFLINE_AND_UNLOCKED, **(variables or {})}
    return subprocess.run(["git", *arguments], input=stdin, capture_output=True, env=environment)


def read_git(folder: str, *arguments: str, given: Iterable[str] = (), borrowed: Sequence[str] = ()) -> tuple[str, bool]:
    """What a git command prints, and whether it succeeded. It fails if git is not installed.

    `folder` is from `git_folder_of`, `given` the lines of its input, and `borrowed` other clones' object folders.
    """
    text = "".join(f"{line}\n" for line in given).encode()
    variables = {"GIT_ALTERNATE_OBJECT_DIRECTORIES": os.pathsep.join(borrowed)}
    try:
        done = run_git(
            "--git-dir", folder, "-c", "log.showSignature=false", *arguments, stdin=text, variables=variables
        )
    except OSError:
        return "", False
    return done.stdout.decode(errors="replace"), not done.returncode


def split_paths(listing: bytes) -> list[str]:
    """The entries that a command printed with `-z`."""
    return os.fsdecode(listing).split("\0")[:-1]


def read_git_file(*parts: str) -> str:
    """The text of one of git's own files. Empty if it cannot be read."""
    try:
        with open(os.path.join(*parts), encoding="utf-8", errors="replace", newline="") as file:
            return file.read()
    except (OSError, ValueError):
        return ""


def git_folder_of(worktree: str) -> str:
    """The folder that holds a worktree's own HEAD, or a bare repository itself. Empty if there is none."""
    folder = os.path.join(worktree, ".git")
    if os.path.isfile(folder):  # a linked worktree, or a submodule
        folder = os.path.join(worktree, read_git_file(folder).removeprefix("gitdir:").strip())
    elif not os.path.isdir(folder) and os.path.isdir(os.path.join(worktree, "objects")):
        folder = worktree
    return folder if os.path.isfile(os.path.join(folder, "HEAD")) else ""


def top_of(folder: Path) -> Path | None:
    """The top of the checkout that holds `folder`, if one does."""
    return next((parent for parent in (folder, *folder.parents) if (parent / ".git").exists()), None)


def other_worktrees(top: Path) -> list[Path]:
    """The repository's other checkouts: the main one, and those that `git worktree add` made."""
    if not (own := git_folder_of(str(top))):
        return []
    common = Path(own, read_git_file(own, "commondir").strip()).resolve()
    links = sorted(common.glob("worktrees/*/gitdir"))
    dot_gits = [common, *((link.parent / read_git_file(str(link)).strip()).resolve() for link in links)]
    return [each.parent for each in dot_gits if each.name == ".git" and each.parent != top.resolve()]


def list_checkout(top: Path, *pathspecs: str) -> tuple[dict[str, str], set[str], list[str]]:
    """A checkout's files, those of nested repositories too. Raises `OSError` if git cannot list them.

    Returns each file with git's hash of its present content, or "" if it is untracked or a link; the names of the
    tracked ones; and the names that are ignored, in which a folder ends with `/`.
    """
    digests: dict[str, str] = {}
    nested, edited, ignored = [], [], []
    for line in split_paths(_output(top, "ls-files", "-z", "--stage", "-v", "--", *pathspecs)):
        head, _, name = line.partition("\t")
        flag, mode, digest, _ = head.split(" ")
        if mode == SUBMODULE:
            nested.append(f"{name}/")
        else:
            digests[name] = "" if mode == SYMBOLIC_LINK else digest
            if flag != "H":  # as with assume-unchanged, `status` would not report an edit
                edited.append(name)
    tracked = set(digests)
    options = ("--untracked-files=all", "--ignored=matching", "--no-renames", "--ignore-submodules")
    for line in split_paths(_output(top, "status", "--porcelain", "-z", *options, "--", *pathspecs)):
        state, name = line[:2], line[3:]
        if state == "!!":
            ignored.append(name)
        elif state == "??" and name.endswith("/"):
            nested.append(name)
        elif state == "??":
            digests[name] = ""
        elif state[1] != " " and digests.get(name):
            edited.append(name)
    for name in edited:
        digests.pop(name, None)
    digests |= _hashes(top, [name for name in edited if (top / name).is_file()])
    worktrees = other_worktrees(top) if nested else ()  # each is another version, and no part of this one
    for folder in nested:
        if (top / folder / ".git").exists() and (top / folder).resolve() not in worktrees:
            their_digests, their_tracked, their_ignored = list_checkout(top / folder)
            digests.update((folder + name, digest) for name, digest in their_digests.items())
            tracked.update(folder + name for name in their_tracked)
            ignored += (folder + name for name in their_ignored)
    return digests, tracked, ignored


def _hashes(top: Path, names: list[str]) -> dict[str, str]:
    """Git hashes the files itself, since it may change their line ends first."""
    if not names:
        return {}
    escaped = (name.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") for name in names)
    listing = os.fsencode("".join(f'"{name}"\n' for name in escaped))
    return dict(zip(names, _output(top, "hash-object", "--stdin-paths", stdin=listing).decode().split(), strict=True))


def _output(top: Path, *arguments: str, stdin: bytes = b"") -> bytes:
    done = run_git("-C", str(top), *arguments, stdin=stdin)
    if done.returncode:
        raise OSError(done.stderr.decode(errors="replace"))
    return done.stdout
