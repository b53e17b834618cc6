"""`outlay init coding --from-git`: prove candidates side by side, newest first, until there are enough tasks."""

import asyncio
import math
import os
import re
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import msgspec
from platformdirs import user_cache_path

from outlay.core.errors import OutlayError
from outlay.core.words import count
from outlay.files.text import StrPath, write_whole
from outlay.journal.failures import digest
from outlay.runner.coding.from_git import paths
from outlay.runner.coding.from_git.commands import Commands, propose
from outlay.runner.coding.from_git.history import Candidate, candidates, has_older_changes, open_repository
from outlay.runner.coding.from_git.prompt import write_prompt
from outlay.runner.coding.from_git.proof import Proof, prove
from outlay.runner.coding.from_git.report import GitTasks, ProvenTask, RejectedChange
from outlay.runner.coding.from_git.suite_file import SUITE, Entry, check_vacant, installed_agents, write_suite
from outlay.runner.coding.git import Repository
from outlay.runner.coding.task_copies import in_thread
from outlay.runner.processes import Processes
from outlay.runner.schedule import TICK_SECONDS, run_on_own_thread

MAX_FAULTS = 5
"""The search gives up when a command is at fault for this many candidates in a row."""

_REMEDIES = {
    "setup": "give a command that works in a fresh copy with --setup, or none with --setup ''",
    "test": "give a command that runs the tests on the files of its own folder with --test",
}


def tasks_from_git(
    repository: StrPath,
    folder: StrPath = ".",
    *,
    test: str | None = None,
    setup: str | None = None,
    tasks: int = 20,
    commits: int = 500,
    jobs: int | None = None,
    timeout: float = 600,
    force: bool = False,
    say: Callable[[str], object] = lambda line: None,
) -> GitTasks:
    """Write a suite of up to `tasks` coding tasks, proven among the repository's last `commits` first-parent commits.

    This runs the repository's own code, in temporary copies. `test` and `setup` are shell lines that take the place of
    the proposed ones, and `{tests}` stands for a task's test files. `jobs` candidates are proven at once, and each
    command has `timeout` seconds. `say` is given lines of progress. After Ctrl-C, the same call goes on from there.
    """
    jobs = min(4, os.cpu_count() or 1) if jobs is None else jobs
    for name, number in {"tasks": tasks, "commits": commits, "jobs": jobs, "timeout": timeout}.items():
        if not 0 < number < math.inf:
            raise OutlayError(f"--{name} is {number:g}", "give a number above 0")
    if test is not None and not test.strip():
        raise OutlayError("--test is empty", "give a command, or leave it out")
    git, place = open_repository(Path(repository).expanduser()), Path(folder)
    check_vacant(place, force)
    say(f"This runs the code of {git.folder}, as you, in temporary copies. Your checkout is not touched.")
    name = digest([os.fsencode(place.resolve()), os.fsencode(git.folder)])
    saved = user_cache_path("outlay", appauthor=False) / "proofs" / f"{name}.json"
    search = _Search(git, test, setup, tasks, jobs, timeout, saved, say)
    tests = paths.in_main_language(list(filter(paths.is_test, git.files("HEAD"))))
    search.show(propose(git, "HEAD", tests[:1], test, setup))
    interrupted = threading.Event()
    try:
        run_on_own_thread(search.run(candidates(git, commits), interrupted), interrupted)
    except OutlayError:
        if not interrupted.is_set():  # Ctrl-C ends git too
            raise
    if interrupted.is_set():
        say("Stopped, and nothing was written. Run the same command to go on from here.")
        raise KeyboardInterrupt
    if search.entries:
        check_vacant(place, force)
        write_suite(git, search.entries, installed_agents(), place, timeout)
    saved.unlink(missing_ok=True)
    has_older = has_older_changes(git, commits)
    if not search.entries:
        raise search.why_none(commits if has_older else None)
    found = tuple(entry.task for entry in search.entries)
    ended_by = search.ended_by(has_older)
    return GitTasks(place / SUITE, git.folder, tasks, found, tuple(search.rejected), installed_agents(), ended_by)


@dataclass(slots=True)
class _Search:
    git: Repository
    test: str | None
    setup: str | None
    wanted: int
    jobs: int
    seconds: float
    saved: Path
    """The file that holds the proofs so far, until the search ends."""
    say: Callable[[str], object]
    entries: list[Entry] = field(default_factory=list)
    rejected: list[RejectedChange] = field(default_factory=list)
    _proofs: dict[str, Proof] = field(default_factory=dict)
    _faults: list[Proof] = field(default_factory=list)
    """The latest proofs, for as long as a command was at fault."""
    _shown: set[str] = field(default_factory=set)

    def show(self, commands: Commands) -> None:
        """Say each command before it first runs. An older commit may need others than the newest."""
        for line in (f"Set-up: {commands.setup or '(none)'}", f"Tests:  {commands.test}"):
            if line not in self._shown:
                self._shown.add(line)
                self.say(line)

    async def run(self, found: Iterator[Candidate], interrupted: threading.Event) -> None:
        """Results are taken in the history's order, so the tasks do not depend on which proof ends first."""
        with suppress(OSError, msgspec.DecodeError):
            self._proofs = msgspec.json.decode(self.saved.read_bytes(), type=dict[str, Proof])
            self.say(f"Going on from {count(len(self._proofs), 'candidate')} tried earlier.")
        begun: deque[tuple[Candidate, asyncio.Task[tuple[Commands, Proof]]]] = deque()
        async with Processes() as processes:
            try:
                while len(self.entries) < self.wanted and len(self._faults) < MAX_FAULTS and not interrupted.is_set():
                    running = [task for _, task in begun if not task.done()]
                    hopeful = sum(not (task.done() and task.result()[1].reason) for _, task in begun)
                    has_room = len(running) < self.jobs and len(self.entries) + hopeful < self.wanted
                    if begun and begun[0][1].done():
                        candidate, task = begun.popleft()
                        await in_thread(self._take, candidate, *task.result())
                    elif has_room and (following := await in_thread(lambda: next(found, None))):
                        begun.append((following, asyncio.create_task(self._prove(following, processes))))
                    elif running:
                        await asyncio.wait(running, timeout=TICK_SECONDS, return_when=asyncio.FIRST_COMPLETED)
                    else:
                        break
            finally:
                if interrupted.is_set():
                    self.say("Deleting the temporary copies.")
                for _, task in begun:
                    task.cancel()
                await asyncio.gather(*(task for _, task in begun), return_exceptions=True)

    async def _prove(self, candidate: Candidate, processes: Processes) -> tuple[Commands, Proof]:
        if candidate.reason:
            return Commands(""), Proof(candidate.reason)
        try:
            commands = await in_thread(
                propose, self.git, candidate.parent, candidate.tests_to_run, self.test, self.setup
            )
            self.show(commands)
            key = digest([candidate.commit.hash, ascii(commands), self.seconds])
            proof = self._proofs.get(key) or await prove(self.git, candidate, commands, processes, self.seconds)
        except OutlayError as error:
            return Commands(""), Proof(error.problems[0].cause)
        if not proof.fault:  # which the user may have stopped to mend
            self._proofs[key] = proof
            with suppress(OSError):
                self.saved.parent.mkdir(parents=True, exist_ok=True)
                write_whole(self.saved, msgspec.json.encode(self._proofs))
        return commands, proof

    def _take(self, candidate: Candidate, commands: Commands, proof: Proof) -> None:
        commit = candidate.commit
        if commands.test:
            self._faults = [*self._faults, proof] if proof.fault else []
        if proof.reason:
            self.rejected.append(RejectedChange(commit.hash, commit.subject, proof.reason))
        else:
            prompt, tests = write_prompt(self.git, candidate), candidate.tests_to_run
            words = re.findall(r"[a-z0-9]+", prompt.text.partition("\n")[0].lower())
            task = ProvenTask(
                "-".join([commit.hash[:8], *words[:4]])[:48],
                commit.hash,
                candidate.parent,
                commit.subject,
                prompt.text,
                prompt.is_thin,
                tuple(tests),
                commands.check(tests),
                commands.setup,
                proof.must_pass,
                proof.tests_left_out,
            )
            self.entries.append(Entry(task, candidate, commands, proof.protect))
        outcome = f"rejected, {proof.reason}" if proof.reason else f"proven, {commit.subject}"
        self.say(f"{len(self.entries)}/{self.wanted} {commit.hash[:8]} {outcome}")
        if len(self._faults) == MAX_FAULTS and self.entries:
            self.say(f"The search ends here, since the commands failed for {MAX_FAULTS} older changes in a row.")

    def ended_by(self, has_older: bool) -> Literal["tasks", "commits", "history", "faults"]:
        if len(self.entries) == self.wanted:
            return "tasks"
        return "faults" if len(self._faults) == MAX_FAULTS else "commits" if has_older else "history"

    def why_none(self, commits: int | None) -> OutlayError:
        """`commits` is how far back the search looked, unless that was the whole history."""
        further = ", or look further back with --commits" if commits else ""
        if not self.rejected:
            where = f"the last {count(commits, 'commit')}" if commits else "its history"
            cause = f"no change in {where} alters both source and tests"
            return OutlayError(cause, f"write the tasks yourself{further}", self.git.folder)
        if self._faults:
            return OutlayError(self._faults[0].reason, _REMEDIES[self._faults[0].fault], self.git.folder)
        [(reason, times)] = Counter(each.reason.partition(":")[0] for each in self.rejected).most_common(1)
        cause = f"no task could be proven; for {times:,} of {count(len(self.rejected), 'candidate')}, {reason}"
        return OutlayError(cause, f"check the commands above{further}", self.git.folder)
