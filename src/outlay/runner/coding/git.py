"""Git, deaf to the user's settings and to any repository that the caller is in."""

import os
import subprocess
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from outlay.core.errors import OutlayError

_REPOSITORY_VARIABLES = {
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_WORK_TREE",
}
_SETTINGS = {
    "core.hooksPath": os.devnull,
    "core.excludesFile": os.devnull,
    "core.attributesFile": os.devnull,
    "core.quotePath": "false",
    "gc.auto": "0",
    "maintenance.auto": "false",
    "user.name": "Outlay",
    "user.email": "outlay@localhost",
}


def outside_any_repository(environment: Mapping[str, str]) -> dict[str, str]:
    """A git hook inherits variables that would turn any git command on the user's own checkout."""
    return {name: value for name, value in environment.items() if name not in _REPOSITORY_VARIABLES}


@dataclass(frozen=True, slots=True)
class Git:
    folder: Path
    """The repository's top folder."""
    files: Path | None = None
    """Another folder to take as the working tree, with an index of its own. Its `.git`, if any, is never read."""

    def __call__(
        self, *arguments: str, stdin: bytes = b"", statuses: Collection[int] = (0,), as_user: bool = False
    ) -> bytes:
        """`as_user` keeps the user's settings, whose `safe.directory` may be needed to read their repository."""
        environment = outside_any_repository(os.environ)
        if not as_user:
            environment = {name: value for name, value in environment.items() if not name.startswith("GIT_")}
            environment |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        if self.files:
            store = self.folder / ".git"
            index = store / f"index-of-{self.files.name}"
            environment |= {"GIT_DIR": str(store), "GIT_WORK_TREE": str(self.files), "GIT_INDEX_FILE": str(index)}
        command = ["git", *(part for name, value in _SETTINGS.items() for part in ("-c", f"{name}={value}"))]
        folder = self.files or self.folder
        if not folder.is_dir():
            raise OutlayError("there is no such folder", "correct the suite's `workspace`", folder)
        try:
            done = subprocess.run([*command, *arguments], cwd=folder, env=environment, input=stdin, capture_output=True)
        except FileNotFoundError:
            raise OutlayError("git is not installed", "install it, since coding agents need it") from None
        if done.returncode not in statuses:
            reason = done.stderr.decode(errors="replace").strip().partition("\n")[0]
            raise OutlayError(f"git {arguments[0]} failed in {folder}: {reason}")
        return done.stdout

    def line(self, *arguments: str, as_user: bool = False) -> str:
        return os.fsdecode(self(*arguments, as_user=as_user)).strip()

    def snapshot(self) -> str:
        """Store the files that are not ignored, and return the hash of their tree."""
        self("add", "--all", "--ignore-errors", statuses=(0, 1))  # 1: it passed over an empty nested repository
        return self.line("write-tree")


def new_repository(folder: Path, like: str = "") -> Git:
    """An empty repository, whose hashes are of the same kind as `like`."""
    folder.mkdir(exist_ok=True)
    git = Git(folder)
    hashes = "sha256" if len(like) == 64 else "sha1"
    git("init", "--quiet", "--template=", "--initial-branch=main", f"--object-format={hashes}")
    return git


def shallow_copy(source: Path, commits: Sequence[str], folder: Path) -> Git:
    """A new repository that holds these commits, with none of their history, no branch and nothing checked out."""
    git = new_repository(folder, like=commits[0])
    # Version 2 of the protocol serves any commit, whether or not a branch ends there.
    git("config", "protocol.version", "2")
    options = ("--quiet", "--depth=1", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--stdin")
    git("fetch", *options, str(source), stdin="".join(f"{commit}\n" for commit in commits).encode(), as_user=True)
    return git


def tree_of(files: Path, scratch: Path) -> tuple[Git, str]:
    """Store a plain folder in a new repository at `scratch`, leaving nothing in the folder."""
    git = Git(new_repository(scratch).folder, files.resolve())
    return git, git.snapshot()
