"""The agent's own files, which make it one version and not another."""

import glob
import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from stat import S_ISREG

from outlay.core.errors import OutlayError, quoted
from outlay.core.words import count, some
from outlay.files.git import list_checkout, top_of
from outlay.files.redirection import redirected_among
from outlay.files.yaml import load_yaml
from outlay.graders.function import file_of
from outlay.journal.index import STORE, Index, relative
from outlay.journal.records import JOURNAL, PLAN
from outlay.runner.env_files import ENV_FILE, is_template, nearby_env_files
from outlay.runner.suite import Suite

MAX_FILES, MAX_BYTES = 500_000, 4 << 30
"""Of the files that must be read. Git already has the digests of those that it tracks."""

_MOST_NEARBY = 2000
_NEVER = {STORE, ".aria", ".git", ".hg", ".DS_Store", "__pycache__", "node_modules", ".hypothesis"}
_LITTER = (".pyc", ".pyo", ".swp", "~", ".log")
_MARKS_OF_GENERATED_FOLDERS = ({"pyvenv.cfg"}, {"conda-meta"}, {"CACHEDIR.TAG"}, {PLAN, JOURNAL})
_MARKING_FILES = ("/pyvenv.cfg", "/conda-meta/history", "/CACHEDIR.TAG", f"/{JOURNAL}")
"""How such a folder shows in git's list, which has only files."""
_SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb", ".php", ".jar")

Stamp = tuple[int, int, int] | None
"""A file's size and its two times of change. An edit that is undone still changes it. None if there is no file."""


@dataclass(slots=True)
class AgentFiles:
    """Names are relative to the suite's folder, with `/` between folders."""

    folder: Path
    repository: Path | None = None
    """The top of what git listed, if it did."""
    scope: str = ""
    """Where the files were looked for, in words."""
    found: dict[str, str] = field(default_factory=dict)
    """Every file, with git's digest of it where git has one. Some are no part of the fingerprint."""
    tracked: set[str] = field(default_factory=set)
    env_files: list[str] = field(default_factory=list)
    """The `.env` files that the agent might load, whether or not git ignores them."""
    digests: dict[str, str] = field(default_factory=dict)
    """Of the files that are fingerprinted. Each is git's hash of the content, so that a commit changes none."""
    stamps: dict[str, Stamp] = field(default_factory=dict)

    def changed(self) -> list[str]:
        """The fingerprinted files that were written or removed since they were listed."""
        root = f"{self.folder}/"
        return [name for name, stamp in self.stamps.items() if _stamp(root + name) != stamp]

    def redirections(self) -> Iterator[str]:
        """The files that this process's own output goes to."""
        root = f"{self.folder}/"
        untracked = (root + name for name, digest in self.found.items() if not digest)
        return (path.removeprefix(root) for path in redirected_among(untracked))


def find_agent_files(suite: Suite) -> AgentFiles:
    """The suite's `files`; or else its git repository, less what that ignores; or else its folder."""
    files, scripts = AgentFiles(suite.folder), list(scripts_of(suite))
    top = top_of(suite.folder)
    only_coding = all(each.coding for each in suite.configurations.values())  # the pinned commit is their version
    runs_own_code = not only_coding or suite.grading_functions
    if suite.files is not None:
        files.scope = f"the suite's `files` ({some(suite.files)})"
        _add_walked(files, [path for pattern in suite.files for path in _matches(suite, pattern)], suite)
    elif not runs_own_code:
        files.scope = "the programs that the configurations name, beside the workspace's pinned commits"
    else:
        files.scope = _add_default(files, top, suite)
    _add_walked(files, scripts, suite)
    nearby = nearby_env_files([suite.folder, *(script.parent for script in scripts)], top)
    listed = (name for name in files.found if ".env" in name and ENV_FILE.search(name))
    files.env_files = sorted({*files.env_files, *listed, *(_name(path, suite.folder) for path in nearby)})
    _take_digests(files, suite, {*(suite.files or ()), *(_name(script, suite.folder) for script in scripts)})
    if runs_own_code:
        files.stamps |= {name: _stamp(f"{suite.folder}/{name}") for name in files.env_files if not is_template(name)}
    files.scope = f"{count(len(files.digests), 'file')} in {files.scope}"
    return files


def possible_sources(files: AgentFiles, suite: Suite) -> list[str]:
    """The fingerprinted files, and those near the suite and its scripts even if `files` or git leaves them out."""
    folders = dict.fromkeys([suite.folder, *(script.parent for script in scripts_of(suite))])
    near = (path for folder in folders for path in islice(_walk(str(folder)), _MOST_NEARBY) if os.path.isfile(path))
    return list(dict.fromkeys([*files.digests, *(_name(path, suite.folder) for path in near)]))


def is_case(name: str, cases: str | None) -> bool:
    return name == cases or (name.startswith(f"{cases}/") and name.endswith((".yaml", ".yml", ".json", ".jsonl")))


def scripts_of(suite: Suite) -> Iterator[Path]:
    """What the configurations run, even if it lies outside the repository or git ignores it."""
    for each in suite.configurations.values():
        words = each.command.split() if isinstance(each.command, str) else list(each.command or ())
        if each.python:
            words = [file_of(each.python)]
        if each.coding:
            words = list(each.coding["program"])
        for place, word in enumerate(words):
            built_here = place == 0 and word.startswith(("./", "../")) and "python" not in word
            if (word.endswith(_SCRIPTS) or built_here) and os.path.isfile(suite.folder / word):
                yield Path(os.path.normpath(suite.folder / word))


def _take_digests(files: AgentFiles, suite: Suite, named: set[str]) -> None:
    """Cases and `.env` files count by their meaning instead. Suites, and what Outlay or a round wrote, do not count."""
    index, root = suite.index, f"{suite.folder}/"
    entries, sources = index.entries(), index.names("sources")
    suites = {**dict(_suites_beside(suite, files.found)), suite.path.name: suite.cases_path}
    cases = tuple(relative(path, suite.folder) for path in suites.values() if path)
    left_out = {*suites, *files.env_files, *index.names("reports"), *files.redirections()} - named
    if top := files.repository:
        left_out |= {_name(top / name, suite.folder) for name in Index(top).names("reports") if name} - named
    bytes_read = 0
    for name, digest in files.found.items():
        if name in left_out or (name.startswith(cases) and name not in named and any(is_case(name, c) for c in cases)):
            continue
        if not (stamp := _stamp(root + name)):
            continue
        size, modified_ns, _ = stamp
        if name not in files.tracked and name not in named:
            from_a_round = name not in sources and any(entry.covers(modified_ns / 1e9) for entry in entries)
            if from_a_round or not size:  # an empty file may be one that `tee` is about to fill
                continue
        if not digest:
            bytes_read += size
            if bytes_read > MAX_BYTES:
                raise _too_large(suite)
            digest = _blob_hash(root + name, size)
        files.digests[name], files.stamps[name] = digest, stamp


def _suites_beside(suite: Suite, names: Iterable[str]) -> Iterator[tuple[str, Path | None]]:
    """The folder's other suites, each with the path of its cases. They share its index, and so must see one version."""
    for name in names:
        if "/" not in name and name.endswith((".yaml", ".yml")) and name != suite.path.name:
            with suppress(OutlayError, OSError):  # it is something else
                if b"configurations" in (suite.folder / name).read_bytes():
                    keys = load_yaml(suite.folder / name).mapping("a suite", None, ["cases", "configurations"])
                    yield name, suite.folder / cases if isinstance(cases := keys["cases"].value, str) else None


def _blob_hash(path: str, size: int) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.sha1(b"blob %d\0" % size, usedforsecurity=False)).hexdigest()


def _stamp(path: str) -> Stamp:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return (status.st_size, status.st_mtime_ns, status.st_ctime_ns) if S_ISREG(status.st_mode) else None


def _name(path: str | Path, folder: Path) -> str:
    return os.path.relpath(path, folder).replace(os.sep, "/")


def _too_large(suite: Suite) -> OutlayError:
    cause = f"the agent's files are over the limit of {MAX_FILES:,} files or {MAX_BYTES >> 30} GiB"
    return OutlayError(cause, "list its own paths under `files`, or have git ignore the rest", suite.path)


def _matches(suite: Suite, pattern: str) -> list[Path]:
    exact = (suite.folder / pattern).exists()
    paths = [pattern] if exact else glob.glob(pattern, root_dir=suite.folder, recursive=True)
    if not paths:
        raise OutlayError(f"`files` lists {quoted(pattern)}, which matches nothing", "check the path", suite.path)
    return [suite.folder / path for path in paths if exact or _NEVER.isdisjoint(Path(path).parts)]


def _add_walked(files: AgentFiles, roots: Iterable[Path], suite: Suite) -> None:
    walked = 0
    for root in roots:
        for path in _walk(os.path.normpath(root)):
            files.found.setdefault(_name(path, suite.folder), "")
            if (walked := walked + 1) > MAX_FILES:
                raise _too_large(suite)


def _walk(top: str) -> Iterator[str]:
    if os.path.isfile(top):
        yield top
    visited = {os.path.realpath(os.environ["OUTLAY_HOME"])} if os.environ.get("OUTLAY_HOME") else set()
    visited.discard(os.path.realpath(top))
    for folder, folders, names in os.walk(top, followlinks=True):
        real = os.path.realpath(folder)
        if real in visited or (folder != top and _is_generated(folders + names)):
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(set(folders) - _NEVER)
        yield from (os.path.join(folder, name) for name in names if name not in _NEVER and not name.endswith(_LITTER))


def _is_generated(entries: list[str]) -> bool:
    """Whether a folder with these entries is a virtual environment, a cache or a round."""
    return any(marks.issubset(entries) for marks in _MARKS_OF_GENERATED_FOLDERS)


def _add_default(files: AgentFiles, top: Path | None, suite: Suite) -> str:
    """Add the files of a suite that lists none, and say which those are."""
    if top:
        # A repository of dotfiles has the whole home folder under it, and none of that is the agent.
        root, place = (suite.folder, "the suite's folder") if top == Path.home() else (top, "the git repository")
        try:
            if _add_repository(files, top, root, suite):
                files.repository = root
                return f"{place}, less what git ignores"
        except OSError:  # there is no git, it distrusts the folder's owner, or a partial clone lacks a .gitignore
            _add_walked(files, [root], suite)
            return f"{place}, with what git ignores, since git could not list them"
    _add_walked(files, [suite.folder], suite)
    return "the suite's folder"


def _add_repository(files: AgentFiles, top: Path, root: Path, suite: Suite) -> bool:
    """Add what git lists. False if git ignores the suite's folder, which says nothing of which files matter."""
    here = "" if top == suite.folder else f"{_name(suite.folder, top)}/"
    listed, tracked, ignored = list_checkout(top) if root == top else list_checkout(top, f":(literal){here}")
    if here + suite.path.name in ignored and not any(name.startswith(here) for name in listed):
        return False
    if any(name.endswith("/") and here.startswith(name) for name in ignored):
        return False
    never = re.compile(f"/(?:{'|'.join(map(re.escape, _NEVER))})/").search
    generated = _generated_folders(top, listed, here)
    for name, digest in listed.items():
        is_tracked = name in tracked
        if never(f"/{name}/") or name.startswith(generated) or (not is_tracked and name.endswith(_LITTER)):
            continue
        files.found[new_name := _from_folder(here, name)] = digest
        if is_tracked:
            files.tracked.add(new_name)
        if not digest and os.path.isdir(top / name):  # a link to a folder
            _add_walked(files, [top / name], suite)
    files.env_files += [_from_folder(here, name) for name in ignored if ENV_FILE.search(name)]
    return True


def _from_folder(folder: str, name: str) -> str:
    """`os.path.relpath` for git's names, and much faster: `lib/a.py` is `../lib/a.py` from `evals/`."""
    up = ""
    while not name.startswith(folder):
        up, folder = f"../{up}", folder[: folder.rfind("/", 0, -1) + 1]
    return up + name[len(folder) :]


def _generated_folders(top: Path, names: Iterable[str], here: str) -> tuple[str, ...]:
    """Virtual environments, caches and rounds that git does not ignore, and Outlay's own home."""
    marked = (name for name in names if name.endswith(_MARKING_FILES))
    folders = {name.removesuffix(mark) + "/" for name in marked for mark in _MARKING_FILES if name.endswith(mark)}
    folders = {each for each in folders if _is_generated(os.listdir(top / each))}
    if home := os.environ.get("OUTLAY_HOME"):
        folders.add(f"{relative(Path(home), top)}/")
    return tuple(each for each in folders if not here.startswith(each))
