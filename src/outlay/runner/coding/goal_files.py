"""Finds the files of a workspace that hold the suite's goal states, so that the agent's copy can leave them out."""

import json
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from outlay.core.plan import Case
from outlay.files.text import StrPath
from outlay.graders.function import file_of
from outlay.graders.registry import GRADERS
from outlay.journal.index import STORE
from outlay.journal.records import JOURNAL, PLAN
from outlay.runner.coding.git import Repository

_DATA_FILES = [f":(icase)*.{suffix}*" for suffix in ("yaml", "yml", "json", "ndjson", "csv", "tsv")]
"""The kinds of file that can hold cases. The last star takes in `.jsonl`, and backups such as `suite.yaml.orig`."""
_NAMES_A_MODE = f"""mode["']*[[:space:]]*:[[:space:]]*["']*({"|".join(GRADERS)})"""
"""Tells a suite from a project's own data that happens to have a key `goal_state`."""


class GoalFiles:
    """The suite's file, cases, hidden folder, grading functions and stored rounds, as far as a workspace holds them.

    They are found by path, and also by content: a data file with a goal state and the id of one of the cases, such
    as a copy of the suite or an older version under another name. A round is found by such an id in its plan.
    """

    def __init__(self, top: Path, suite_folder: Path, cases: Sequence[Case], named: Iterable[StrPath | None]) -> None:
        """`top` is the workspace's folder, and `named` are the suite's file, its cases and its hidden folder."""
        graders = {file_of(field.argument) for case in cases for field in case.goal_state if field.mode == "python"}
        paths = [*(Path(path) for path in named if path), *(suite_folder / name for name in (STORE, *graders))]
        places = {place for path in paths for place in (path.resolve(), path.parent.resolve() / path.name)}
        self._paths = {place.relative_to(top).as_posix() for place in places if top in place.parents}
        self._ids = {spelling for case in cases for spelling in (case.id, json.dumps(case.id)[1:-1])}

    def find(self, git: Repository, tree: str, place: str = "") -> set[str]:
        """The paths to leave out of a commit or tree. `place` is its path, if it is a submodule's."""
        prefix = f"{place}/" if place else ""
        names = {prefix + name for name in git.paths("ls-tree", "-r", "-t", "--name-only", tree)}
        found = self._paths & names
        if not (matching := _files_with_any(git, tree, ["goal_state"])):
            return found
        with_modes = _files_with_any(git, tree, [_NAMES_A_MODE], "--extended-regexp")
        for path in sorted(prefix + name for name in matching & _files_with_any(git, tree, self._ids)):
            folder, _, base = path.rpartition("/")
            if is_within(path, found):
                continue
            if base == PLAN and f"{folder}/{JOURNAL}" in names:
                found.add(folder)
            elif path.removeprefix(prefix) in with_modes:
                found.add(path)
        return found


def is_within(path: str, places: Collection[str]) -> bool:
    """Whether a path is one of `places`, or is under one."""
    while path and path not in places:
        path = path.rpartition("/")[0]
    return bool(path)


def _files_with_any(git: Repository, tree: str, words: Iterable[str], syntax: str = "--fixed-strings") -> set[str]:
    options = ("--files-with-matches", syntax, "--word-regexp", "--no-color", "--no-recurse-submodules")
    listing = "".join(f"{word}\n" for word in words).encode(errors="replace")
    found = git.paths("grep", *options, "-f", "-", tree, "--", *_DATA_FILES, stdin=listing, statuses=(0, 1))
    return {path.removeprefix(f"{tree}:") for path in found}
