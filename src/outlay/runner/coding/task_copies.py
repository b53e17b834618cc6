"""The steps that an attempt shares with the proof of a task: make a copy, set it up, and run the check in it."""

import asyncio
import os
import re
import shutil
import tempfile
import weakref
from collections.abc import AsyncIterator, Callable, Collection, Hashable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar, TypeVarTuple

from outlay.core.errors import OutlayError
from outlay.core.process import Command, Finished, ending, without_colours
from outlay.graders.check import CheckResult, run_check
from outlay.runner.coding.copies import add_hidden, make_copy
from outlay.runner.coding.git import Git, glob_pathspecs
from outlay.runner.coding.passed_tests import judge_by_tests
from outlay.runner.coding.settings import Task, Workspace
from outlay.runner.processes import Processes

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

COPY = "outlay-copy"
"""The name of a copy's folder. `outlay usage` shows it as the project, if a program logs to the user's folder."""

MAX_KEPT = 24
"""How many set-ups' files are on the disk at once."""
_HOOK_VARIABLES = {
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_WORK_TREE",
}
"""Under a git hook, these would point an agent's own git commands at the user's checkout."""
_CAUSE = r"(?m)^ *(?:npm (?:error|ERR!) (?!A complete log)|(?=error:? |ERROR:? |ERR_PNPM|\w+Error: ))(.+)"
"""A line in which an installer says what went wrong. Its last line is often a hint, a notice or a log's path."""


class SetupError(OutlayError):
    def __init__(self, how: str) -> None:
        super().__init__(f"the workspace's `setup` failed: {how}", "make it work in a fresh copy")
        self.how = how


@dataclass(frozen=True, slots=True)
class TaskCopies:
    """Makes fresh copies for one task, and runs programs in them."""

    workspace: Workspace
    task: Task
    case: str
    suite_folder: Path
    processes: Processes
    environment: Mapping[str, str]
    seconds: float
    """The limit for the set-up, and for the check."""

    async def make(self, copy: Path, withheld: Collection[str] = ()) -> None:
        """Write a copy and set it up. The set-up runs once for all copies that agree in `setup_depends_on`."""
        await in_thread(make_copy, self.workspace, self.task, self.suite_folder, copy, withheld)
        command = self.workspace.setup if self.task.setup is None else self.task.setup
        if not command:
            return
        if pathspecs := glob_pathspecs(self.task.setup_depends_on):
            inputs = await in_thread(Git(copy), "ls-files", "--stage", "--", *pathspecs)
            key = command, hash(inputs), frozenset(self.environment.items()), len(os.fsencode(copy))
            shared = shared_setup(self.processes, key)
            async with shared.lock:
                if not shared.has_run:
                    await self._set_up(copy, command)
                    await in_thread(shared.keep, copy)
                    return
            if await in_thread(shared.restore, copy):
                return
        await self._set_up(copy, command)

    async def check(self, copy: Path, command: Command) -> CheckResult:
        """Lay the hidden folder over a copy, and run the check there."""
        await in_thread(add_hidden, self.workspace, self.task, self.suite_folder, copy)
        must_pass = self.task.must_pass and (copy / self.task.must_pass).read_text("utf-8-sig", "replace")
        checked = await run_check(command, partial(self._run_in, copy), self.seconds)
        return judge_by_tests(checked, must_pass) if must_pass else checked

    def environment_in(self, copy: Path) -> dict[str, str]:
        inherited = {name: value for name, value in self.environment.items() if name not in _HOOK_VARIABLES}
        # OpenCode trusts PWD over its real folder, and would edit the caller's.
        return inherited | {"OUTLAY_CASE": self.case, "PWD": str(copy)}

    async def _set_up(self, copy: Path, command: Command) -> None:
        try:
            done = await self._run_in(copy, command, self.seconds)
        except OSError as error:
            raise SetupError(f"{error.filename}: {error.strerror}") from None
        if done.status is None:
            raise SetupError(f"stopped after {self.seconds:g} s")
        if done.status:
            printed = without_colours(done.stderr or done.stdout)
            causes = dict.fromkeys(line.strip() for line in re.findall(_CAUSE, printed))
            raise SetupError(ending(done.status, " ".join(list(causes)[:3]) or printed))

    async def _run_in(self, copy: Path, command: Command, seconds: float) -> Finished:
        return await self.processes.run(command, copy, self.environment_in(copy), seconds)


@asynccontextmanager
async def scratch_folder() -> AsyncIterator[Path]:
    """A temporary folder. It is deleted in a thread, since it may hold many files."""
    scratch = tempfile.TemporaryDirectory(prefix="outlay-", ignore_cleanup_errors=True)
    try:
        yield Path(scratch.name).resolve()
    finally:
        await in_thread(scratch.cleanup)


async def in_thread(work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """Run in a thread, and wait for it even if cancelled, so that no folder is removed while it is in use."""
    future = asyncio.ensure_future(asyncio.to_thread(work, *arguments))
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        await asyncio.gather(future, return_exceptions=True)
        raise


class SharedSetup:
    """One set-up with one version of the files that it depends on. What it keeps is deleted with this object."""

    def __init__(self) -> None:
        self.lock, self.has_run = asyncio.Lock(), False
        self._kept: str | None = None
        self._first_copy = b""

    def keep(self, copy: Path) -> None:
        """Keep the files that the set-up added to a copy, unless it did more to the copy than add files."""
        git, self.has_run = Git(copy), True
        if git.submodules() or git.paths("status", "--porcelain", "--untracked-files=no"):
            return
        folder = Path(tempfile.mkdtemp(prefix="outlay-"))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        try:
            for name in git.paths("ls-files", "--others", "--directory"):
                if Path(name).name == "__pycache__":  # of this commit's source, which another task must not see
                    continue
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                if name.endswith("/"):
                    shutil.copytree(copy / name, folder / name, symlinks=True)
                else:
                    shutil.copy2(copy / name, folder / name, follow_symlinks=False)
        except OSError:  # a socket, say
            return
        self._kept, self._first_copy = str(folder), os.fsencode(copy)

    def restore(self, copy: Path) -> bool:
        """Give a copy the kept files, and tell whether there were any to give.

        The first copy's path in them is changed to this one's, as a virtual environment needs. The two paths must be
        of one length, so that compiled files stay valid.
        """
        if self._kept:
            _copy_replacing(self._kept, str(copy), self._first_copy, os.fsencode(copy))
        return bool(self._kept)


_SHARED: "weakref.WeakKeyDictionary[object, dict[Hashable, SharedSetup]]" = weakref.WeakKeyDictionary()


def shared_setup(owner: object, key: Hashable) -> SharedSetup:
    """The set-up with this key. It lasts as long as `owner`, or until `MAX_KEPT` others have been used since."""
    known = _SHARED.setdefault(owner, {})
    known[key] = shared = known.pop(key, None) or SharedSetup()
    if len(known) > MAX_KEPT:
        del known[next(iter(known))]
    return shared


def _copy_replacing(source: str, target: str, old: bytes, new: bytes) -> None:
    os.makedirs(target, exist_ok=True)
    for entry in list(os.scandir(source)):
        path = os.path.join(target, entry.name)
        if entry.is_dir(follow_symlinks=False):
            _copy_replacing(entry.path, path, old, new)
        elif os.path.lexists(path):  # this commit has its own
            continue
        elif entry.is_symlink():
            os.symlink(os.fsencode(os.readlink(entry)).replace(old, new), path)
        else:
            with open(entry, "rb") as original, open(path, "wb") as file:
                file.write(original.read().replace(old, new))
            shutil.copystat(entry.path, path)
