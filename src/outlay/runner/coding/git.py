"""The git commands on a user's repository, which only read it, and on the copies that Outlay makes of it."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from outlay.core.errors import OutlayError
from outlay.files.git import SUBMODULE, run_git, split_paths

_WITHOUT_USERS_SETTINGS = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_COUNT": "0",
    "GIT_CONFIG_PARAMETERS": "",
}
_SETTINGS = {
    "core.hooksPath": os.devnull,
    "core.excludesFile": "",  # Git for Windows refuses the null device
    "core.attributesFile": "",
    "core.quotePath": "false",
    "gc.auto": "0",
    "maintenance.auto": "false",
    "user.name": "Outlay",
    "user.email": "outlay@localhost",
}


@dataclass(frozen=True)
class Repository:
    """A repository that is only read. Git keeps the user's settings, whose `safe.directory` may be needed."""

    folder: Path

    def __call__(self, *arguments: str, stdin: bytes = b"", statuses: Collection[int] = (0,)) -> bytes:
        """What a command prints. Raises if its exit status is none of `statuses`."""
        folder, variables = self._place()
        settings = (part for name, value in _SETTINGS.items() for part in ("-c", f"{name}={value}"))
        try:
            done = run_git("-C", str(folder), *settings, *arguments, stdin=stdin, variables=variables)
        except FileNotFoundError:
            raise OutlayError("git is not installed", "install it, since coding agents need it") from None
        if done.returncode not in statuses:
            reason = done.stderr.decode(errors="replace").strip().partition("\n")[0]
            raise OutlayError(f"git {arguments[0]} failed in {folder}: {reason}")
        return done.stdout

    def _place(self) -> tuple[Path, dict[str, str]]:
        """The folder in which git runs, and its variables."""
        return self.folder, {}

    def line(self, *arguments: str, statuses: Collection[int] = (0,)) -> str:
        return os.fsdecode(self(*arguments, statuses=statuses)).strip()

    def paths(self, command: str, *arguments: str, stdin: bytes = b"", statuses: Collection[int] = (0,)) -> list[str]:
        """The paths that a command lists."""
        return split_paths(self(command, "-z", *arguments, stdin=stdin, statuses=statuses))

    def files(self, commit: str) -> list[str]:
        return self.paths("ls-tree", "-r", "--name-only", commit)

    def read(self, commit: str, path: str) -> str:
        """A file's text. Empty if the commit has no such file."""
        return self("cat-file", "blob", f"{commit}:{path}", statuses=(0, 128)).decode("utf-8-sig", "replace")

    def find_commit(self, revision: str) -> str:
        """A commit's hash. Empty if the repository has no such commit."""
        return self.line("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}", statuses=(0, 128))

    def is_partial(self) -> bool:
        """Whether it was cloned with `--filter`, and so lacks the files that were never checked out."""
        return bool(self.line("config", "--get-regexp", r"^remote\..*\.promisor$", "true", statuses=(0, 1)))

    def of_submodule(self, path: str) -> "Repository":
        """The repository with the commits of the submodule at `path`: its checkout, or else this one."""
        return Repository(self.folder / path) if (self.folder / path / ".git").exists() else self

    def submodules_at(self, commit: str, place: str = "") -> dict[str, str]:
        """The commit of each submodule, at any depth, by path. One that the user has not checked out is left out."""
        found: dict[str, str] = {}
        for name, linked in _links(self.of_submodule(place).paths("ls-tree", "-r", commit), hash_column=2).items():
            path = f"{place}/{name}" if place else name
            if self.of_submodule(path).find_commit(linked):
                found |= {path: linked, **self.submodules_at(linked, path)}
        return found


@dataclass(frozen=True)
class Git(Repository):
    """A repository of Outlay's own, on which the user's settings have no effect."""

    worktree: Path | None = None
    """Another folder to take as the working tree, with an index of its own. Its `.git`, if any, is never read."""

    def _place(self) -> tuple[Path, dict[str, str]]:
        if not self.worktree:
            return self.folder, _WITHOUT_USERS_SETTINGS
        store = self.folder / ".git"
        index = store / f"index-of-{self.worktree.name}"
        paths = {"GIT_DIR": str(store), "GIT_WORK_TREE": str(self.worktree), "GIT_INDEX_FILE": str(index)}
        return self.worktree, _WITHOUT_USERS_SETTINGS | paths

    def submodules(self) -> dict[str, str]:
        """The commit of each nested repository that the index holds as a link, by path."""
        return _links(self.paths("ls-files", "--stage"), hash_column=1)

    def link_submodules(self, commits: Mapping[str, str]) -> None:
        """Put these links in the index, in place of any files under their paths."""
        self.stage_entries(f"{SUBMODULE} {commit}\t{path}" for path, commit in commits.items())

    def unstage(self, paths: Collection[str]) -> None:
        """Take these files out of the index."""
        if paths:
            self("update-index", "--force-remove", "-z", "--stdin", stdin=join_paths(paths))

    def snapshot(self) -> str:
        """Store the files that are not ignored, those of nested repositories too, and return their tree's hash."""
        nested = list(self.submodules())
        while True:
            self._treat_as_folders(nested)
            nested = [path[:-1] for path in self.paths("ls-files", "--others", "--exclude-standard") if path[-1] == "/"]
            if not nested:
                self("add", "--all", "--ignore-errors", statuses=(0, 1))  # 1: it passed over a file
                nested = list(self.submodules())  # a repository that took a file's place shows only now
                if not nested:
                    return self.line("write-tree")

    def _treat_as_folders(self, repositories: Collection[str]) -> None:
        """Make git look inside nested repositories, as it does once the index has a file there.

        That file does not exist, so the next `git add` drops it again.
        """
        if repositories:
            empty = self.line("hash-object", "-w", "--stdin")
            self.stage_entries(f"100644 {empty}\t{path}/.outlay-placeholder" for path in repositories)

    def stage_entries(self, entries: Iterable[str]) -> None:
        """Put lines of `git ls-files --stage` in the index, in place of any entries that they clash with."""
        if listing := join_paths(entries):
            self("update-index", "-z", "--index-info", stdin=listing)


def _links(entries: Iterable[str], hash_column: int) -> dict[str, str]:
    """The commit of each nested repository among the lines of `git ls-tree` or `git ls-files --stage`, by path."""
    links = (entry.partition("\t") for entry in entries if entry.startswith(SUBMODULE))
    return {path: about.split()[hash_column] for about, _, path in links}


def join_paths(paths: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{path}\0" for path in paths))


def glob_pathspecs(patterns: Collection[str], magic: str = "") -> list[str]:
    """Git's pathspecs for these patterns, and for all that is under the folders that they match."""
    return [f":({magic}glob){pattern}{below}" for pattern in patterns for below in ("", "/**")]


def new_repository(folder: Path, like: str = "") -> Git:
    """An empty repository, whose hashes are of the same kind as `like`."""
    folder.mkdir(parents=True, exist_ok=True)
    git = Git(folder)
    hashes = "sha256" if len(like) == 64 else "sha1"
    git("init", "--quiet", "--template=", "--initial-branch=main", f"--object-format={hashes}")
    return git


def shallow_copy(source: Repository, commits: Sequence[str], folder: Path) -> Git:
    """A repository that holds these commits, with none of their history, no branch and nothing checked out."""
    git = new_repository(folder, like=commits[0])
    objects = source.folder / source.line("rev-parse", "--git-path", "objects")
    wanted = "".join(f"{commit}\n" for commit in commits).encode()
    with (folder / ".git/shallow").open("ab") as shallow:
        shallow.write(wanted)
    # A fetch would unpack and hash every object again. This borrows the source's for as long as it takes to pack them.
    borrowed = folder / ".git/objects/info/alternates"
    borrowed.write_bytes(os.fsencode(objects.resolve()))
    try:
        uncompressed = ("--window=0", "--compression=0") if len(commits) == 1 else ()  # one commit gains little
        git("pack-objects", "--quiet", "--revs", *uncompressed, ".git/objects/pack/pack", stdin=wanted)
    finally:
        borrowed.unlink()
    return git


def tree_of(files: Path, scratch: Path) -> tuple[Git, str]:
    """Store a plain folder in a new repository at `scratch`, leaving nothing in the folder."""
    git = Git(new_repository(scratch).folder, files.resolve())
    return git, git.snapshot()
