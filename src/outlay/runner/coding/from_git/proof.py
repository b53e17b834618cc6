"""Proves a candidate in fresh copies, by the steps of an attempt: its tests fail before the change, and pass after."""

import os
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import Struct

from outlay.core.process import without_colours
from outlay.files.git import EXECUTABLE, SYMBOLIC_LINK
from outlay.runner.coding.copies import carry_over, make_copy
from outlay.runner.coding.from_git import paths
from outlay.runner.coding.from_git.commands import Commands
from outlay.runner.coding.from_git.history import Candidate
from outlay.runner.coding.git import Git, Repository, tree_of
from outlay.runner.coding.passed_tests import passed_tests
from outlay.runner.coding.settings import Task, Workspace
from outlay.runner.coding.task_copies import COPY, SetupError, TaskCopies, in_thread, scratch_folder
from outlay.runner.processes import Processes

_TESTS = (
    *("tests", "test", "__tests__", "__mocks__", "__snapshots__", "testdata"),
    *("conftest.py", "test_*.py", "*_test.*", "*.test.*", "*.spec.*"),
)
_RUNNERS_FILES = (
    *(".*", "*.config.*", "*.ini", "*.cfg", "*.toml", "package.json", "node_modules", "go.work"),
    *("pytest", "pytest.py", "unittest", "unittest.py", "sitecustomize.py"),
)
"""What sets up a test runner, or takes its place, when it is in the folder in which the tests run."""

_FAILURE = r"(?m)^ *(E +\S*(Error|Warning)\b|FAILED \w|FAIL: |ERROR:? \w|--- FAIL|not ok |● |error(\[\w+\])?: ).*"
"""A line that says more of a failure than a test runner's last, which is a count."""

Fault = Literal["", "setup", "test"]


class Proof(Struct, frozen=True):
    reason: str = ""
    """Why the candidate is no task. Empty if it is one."""
    fault: Fault = ""
    """The command that is at fault, where the reason is no fault of the change's."""
    protect: tuple[str, ...] = ()
    must_pass: tuple[str, ...] = ()
    """The tests that decide. Empty if the runner names none, and then the exit status does."""
    tests_left_out: bool = False


class _Run(NamedTuple):
    succeeded: bool
    passed: Counter[str]
    detail: str


class _RejectedError(Exception):
    def __init__(self, reason: str, fault: Fault = "") -> None:
        self.proof = Proof(reason, fault)


def write_hidden(git: Repository, candidate: Candidate, folder: Path) -> None:
    """Write the tests and fixtures as the change left them."""
    for path in candidate.hidden:
        file, content = folder / path, git("cat-file", "blob", f"{candidate.commit.hash}:{path}")
        file.parent.mkdir(parents=True, exist_ok=True)
        if candidate.changed[path] == SYMBOLIC_LINK:
            file.symlink_to(os.fsdecode(content))
        else:
            file.write_bytes(content)
            if candidate.changed[path] == EXECUTABLE:
                file.chmod(file.stat().st_mode | 0o111)


async def prove(
    git: Repository, candidate: Candidate, commands: Commands, processes: Processes, seconds: float
) -> Proof:
    """`seconds` is the limit for each set-up and each run of the tests."""
    async with scratch_folder() as folder:
        workspace, task = await in_thread(_prepare, git, candidate, commands, folder)
        copies = TaskCopies(workspace, task, candidate.commit.hash[:8], folder, processes, os.environ, seconds)
        try:
            return await _Trial(copies, commands.check(candidate.tests_to_run), folder / "solved").prove()
        except SetupError as error:
            return Proof(f"the set-up failed: {error.how}", "setup")
        except _RejectedError as error:
            return error.proof


def _prepare(git: Repository, candidate: Candidate, commands: Commands, folder: Path) -> tuple[Workspace, Task]:
    """Write `hidden/`, and `solved/`, the copy of an agent that made the real change."""
    write_hidden(git, candidate, folder / "hidden")
    tree = tree_of(folder / "hidden", folder / "store")[1]
    workspace = Workspace(str(git.folder), True, commands.setup, "hidden", tree, {})
    commit, parent = candidate.commit.hash, candidate.parent
    make_copy(workspace, Task(commit, (), (), submodules=git.submodules_at(commit)), folder, folder / "solved")
    protect, submodules = _protected(git, candidate, commands.folder), git.submodules_at(parent)
    # `solved` was not set up, so without `edit` it would seem to have deleted what the set-up makes.
    edit = tuple(path for path in candidate.changed if not paths.belongs_to_tests(path))
    return workspace, Task(parent, edit, protect, submodules=submodules, setup_depends_on=commands.setup_depends_on)


def _protected(git: Repository, candidate: Candidate, project: str) -> tuple[str, ...]:
    """The tests, the test runner's files, and whatever else the top folder has that holds no source.

    All other changes reach the check, so that a solution with other files than the real one's counts too.
    """
    files = git.files(candidate.parent)
    changed = (path for path in candidate.changed if paths.is_source(path) or ("/" in path and paths.is_product(path)))
    with_source = {path.partition("/")[0] for path in (*filter(paths.is_source, files), *changed)}
    others = [
        f"/{name}"
        for name in sorted({path.partition("/")[0] for path in files} - with_source)
        if name.isprintable() and not any(fnmatchcase(name, pattern) for pattern in _TESTS + _RUNNERS_FILES)
    ]
    runners = [f"{folder}/{name}" for folder in dict.fromkeys(("", project)) for name in _RUNNERS_FILES]
    return (*_TESTS, *runners, *others)


@dataclass(frozen=True, slots=True)
class _Trial:
    copies: TaskCopies
    check: str
    solved: Path

    async def prove(self) -> Proof:
        before = [await self._run()]
        if before[0].succeeded:
            await self._require_own_code(before[0])
            return Proof("its tests already pass without the change")
        after = [await self._run(self._solve)]
        if not after[0].succeeded and not after[0].passed - before[0].passed:
            if after[0].passed:
                await self._require_own_code(after[0])
            return Proof(f"its tests fail with the real change: {after[0].detail}")
        before.append(await self._run())
        after.append(await self._run(self._solve))
        unsteady = (before[0].passed - before[1].passed) + (before[1].passed - before[0].passed)
        steady = Counter({name: n for name, n in (after[0].passed & after[1].passed).items() if name not in unsteady})
        is_clean = all(run.succeeded for run in after) and not before[1].succeeded and not unsteady
        # Named passes decide wherever they can, since an agent has many ways to make a command exit with 0.
        must_pass = tuple(sorted(steady.elements())) if steady - before[0].passed else ()
        if must_pass or is_clean:
            return Proof(protect=self.copies.task.protect, must_pass=must_pass, tests_left_out=not is_clean)
        return Proof("its tests are flaky: two runs gave different answers")

    async def _require_own_code(self, sound: _Run) -> None:
        """Reject tests that do just as well when the copy's source is ruined."""
        ruined = await self._run(_ruin)
        if (ruined.succeeded, ruined.passed) == (sound.succeeded, sound.passed):
            raise _RejectedError("its tests do not run the copy's code, but perhaps an installed or built one", "test")

    def _solve(self, copy: Path) -> None:
        carry_over(self.copies.workspace, self.copies.task, self.solved, copy)

    async def _run(self, change: Callable[[Path], None] = lambda copy: None) -> _Run:
        """Run the tests in a fresh copy of the parent, after the set-up and then `change`."""
        async with scratch_folder() as folder:
            await self.copies.make(folder / COPY)
            await in_thread(change, folder / COPY)
            checked = await self.copies.check(folder / COPY, self.check)
        if checked.score is None:
            raise _RejectedError(checked.error, "" if checked.started else "test")
        failure = re.search(_FAILURE, without_colours(checked.printed))
        detail = failure[0].strip()[:200] if failure else checked.score.detail
        return _Run(bool(checked.score.passed), passed_tests(checked.printed), detail)


def _ruin(copy: Path) -> None:
    for path in filter(paths.is_source, Git(copy).paths("ls-files")):
        if (copy / path).is_file() and not (copy / path).is_symlink():
            (copy / path).write_text(")( this is not a program\n")
