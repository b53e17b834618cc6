"""Finds the agent's own files: those that make it one version and not another."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from outlay.core.errors import OutlayError, quoted
from outlay.journal.index import STORE, Index, relative
from outlay.journal.records import JOURNAL, PLAN
from outlay.runner.suite import Suite

MAX_FILES, MAX_BYTES = 50_000, 4 << 30

_NEVER = {STORE, ".aria", ".git", ".hg", ".DS_Store", "__pycache__", "node_modules", ".hypothesis"}
_LITTER = (".pyc", ".pyo", ".swp", "~", ".log")
_MARKS_OF_GENERATED_FOLDERS = ({"pyvenv.cfg"}, {"conda-meta"}, {"CACHEDIR.TAG"}, {PLAN, JOURNAL})
_SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb", ".php", ".jar")


def find_files(suite: Suite) -> dict[str, os.stat_result]:
    """The paths that the suite lists, or else its folder less what is ignored or generated, by relative name."""
    skipped = {os.path.normpath(path) for path in (suite.path, os.environ.get("OUTLAY_HOME", ""))}
    if suite.files is not None:
        roots = [path for pattern in suite.files for path in _matches(suite, pattern)]
    else:
        only_coding = all(each.coding for each in suite.configurations.values())  # the pinned commit is their version
        graded_by_code = any(field.mode == "python" for case in suite.plan.cases for field in case.goal_state)
        roots = [] if only_coding and not graded_by_code else [suite.folder]
        skipped |= _ignored_by_git(suite.folder)
    found: dict[str, os.stat_result] = {}
    total_bytes = 0
    for root in [*roots, *_scripts(suite)]:
        for path in _walk(root, skipped):
            with suppress(FileNotFoundError):
                found[Path(os.path.relpath(path, suite.folder)).as_posix()] = status = os.stat(path)
                total_bytes += status.st_size
            if len(found) > MAX_FILES or total_bytes > MAX_BYTES:
                cause = f"the agent's files are over the limit of {MAX_FILES:,} files or {MAX_BYTES >> 30} GiB"
                raise OutlayError(cause, "list its own paths under `files`", suite.path)
    return found


def own_files(suite: Suite, found: dict[str, os.stat_result]) -> list[str]:
    """Of `found`, those to fingerprint: not the cases, which count by meaning, nor what Outlay or a round created."""
    index = Index(suite.folder)
    sittings, sources = index.entries(), index.names("sources")
    reports = index.names("reports") | set(redirections(found))
    cases = relative(suite.cases_path, suite.folder) if suite.cases_path else None
    named = {*(suite.files or ()), *(relative(script, suite.folder) for script in _scripts(suite))}

    def counts(name: str, status: os.stat_result) -> bool:
        if name in named:
            return True
        # An empty file may be one that `tee` is about to fill.
        if is_case(name, cases) or name in reports or not status.st_size:
            return False
        return name in sources or not any(sitting.covers(status.st_mtime) for sitting in sittings)

    return sorted(name for name, status in found.items() if counts(name, status))


def is_case(name: str, cases: str | None) -> bool:
    return name == cases or (name.startswith(f"{cases}/") and name.endswith((".yaml", ".yml", ".json", ".jsonl")))


def redirections(found: dict[str, os.stat_result]) -> Iterator[str]:
    """The files that this process's own output goes to."""
    for descriptor in (1, 2):
        with suppress(OSError):
            ours = os.fstat(descriptor)
            yield from (name for name, status in found.items() if os.path.samestat(status, ours))


def _matches(suite: Suite, pattern: str) -> list[Path]:
    import glob

    paths = (
        [pattern] if (suite.folder / pattern).exists() else glob.glob(pattern, root_dir=suite.folder, recursive=True)
    )
    if not paths:
        raise OutlayError(f"`files` lists {quoted(pattern)}, which matches nothing", "check the path", suite.path)
    return [suite.folder / path for path in paths if _NEVER.isdisjoint(Path(path).parts) or path == pattern]


def _scripts(suite: Suite) -> Iterator[Path]:
    """What the configurations run, even if it lies outside the folder or git ignores it."""
    for each in suite.configurations.values():
        words = each.command.split() if isinstance(each.command, str) else list(each.command or ())
        if module := each.python.rpartition(":")[0]:
            words = [module if module.endswith(".py") else module.replace(".", "/") + ".py"]
        if each.coding:
            words = list(each.coding["program"])
        for place, word in enumerate(words):
            built_here = place == 0 and word.startswith(("./", "../")) and "python" not in word
            if (word.endswith(_SCRIPTS) or built_here) and os.path.isfile(suite.folder / word):
                yield suite.folder / word


def _walk(root: Path, skipped: set[str]) -> Iterator[str]:
    top = os.path.normpath(root)
    if os.path.isfile(top):
        yield top
    visited = set()
    for folder, folders, files in os.walk(top, followlinks=True):
        names, real = {*folders, *files}, os.path.realpath(folder)
        if real in visited or (folder != top and any(marks <= names for marks in _MARKS_OF_GENERATED_FOLDERS)):
            folders.clear()
            continue
        visited.add(real)
        wanted = {name for name in names - _NEVER if os.path.join(folder, name) not in skipped}
        folders[:] = sorted(wanted.intersection(folders))
        paths = (os.path.join(folder, name) for name in files if name in wanted and not name.endswith(_LITTER))
        yield from filter(os.path.isfile, paths)


def _ignored_by_git(folder: Path) -> set[str]:
    """Nothing if git ignores the whole folder, since that says nothing of which files in it matter."""
    if not any((parent / ".git").exists() for parent in (folder, *folder.resolve().parents)):
        return set()
    command = ["git", "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"]
    try:
        listed = subprocess.run(command, cwd=folder, capture_output=True, stdin=subprocess.DEVNULL).stdout
    except FileNotFoundError:
        return set()
    ignored = {os.path.normpath(folder / os.fsdecode(name)) for name in listed.split(b"\0") if name}
    return set() if os.path.normpath(folder) in ignored else ignored
