"""Starts programs so that a time-out, Ctrl-C or the runner's own death ends them and their children."""

import asyncio
import errno
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import IO, Any, Self

from outlay.core.process import Command, Finished
from outlay.runner import guard
from outlay.runner.run_clock import TimeLimit

MAX_OUTPUT_BYTES = 16 << 20
"""The most that is kept of a stream, and so the largest answer that an agent can give."""
MAX_WRITTEN_BYTES = 256 << 20
"""A program that prints more than this in one run is ended before it fills the disk."""

_ENDED_BY_A_SHUTDOWN = {status for signal in (1, 2, 15) for status in (-signal, 128 + signal)}
_SHUTDOWN_SECONDS = 1.0
_WATCH_SECONDS = 0.1
_OPEN_FILES = 10_240
_OWN_GROUP: dict[str, Any] = {"start_new_session": True}
if sys.platform == "win32":
    _OWN_GROUP = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}


class Capture:
    """A nameless file for a stream. Unlike a pipe, it never blocks its writer or waits for a grandchild."""

    def __init__(self) -> None:
        self.file: IO[bytes] = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115

    def size(self) -> int:
        return self.file.seek(0, os.SEEK_END)

    def take(self) -> str:
        """What was written since the last time, or its end if that is too long."""
        size = self.size()
        if not size:
            return ""
        skipped = self.file.seek(max(0, size - MAX_OUTPUT_BYTES))
        text = self.file.read().decode(errors="replace")
        self.file.truncate(0)
        self.file.seek(0)
        return f"[{skipped:,} bytes left out]\n{text}" if skipped else text

    def close(self) -> None:
        self.file.close()


class Processes:
    """Owns the programs started inside its `async with` block, and the guard that watches over them."""

    def __init__(self) -> None:
        self._prefix = os.urandom(8).hex()
        self._living: dict[asyncio.subprocess.Process, tuple[str, Sequence[Capture]]] = {}
        """Each one's mark and captured streams."""
        self._limits: set[TimeLimit] = set()

    async def __aenter__(self) -> Self:
        _allow_many_files()
        self._guard = subprocess.Popen(
            [sys.executable, "-P", guard.__file__, self._prefix],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            **_OWN_GROUP,
        )
        self._watch(math.inf)
        return self

    async def __aexit__(self, *_: object) -> None:
        self._watcher.cancel()
        await asyncio.gather(*map(self.end, list(self._living)))
        self._guard.communicate()

    def time_limit(self, seconds: float) -> TimeLimit:
        """As `asyncio.timeout`, less any time that the runner itself stood still, as when it loads the meter."""
        return TimeLimit(seconds, self._limits)

    async def run(
        self, command: Command, folder: Path, environment: Mapping[str, str], timeout_seconds: float, stdin: bytes = b""
    ) -> Finished:
        """Run a program to its end. Raises `OSError` if it cannot start. Cancelling this ends it too."""
        with closing(Capture()) as stdout, closing(Capture()) as stderr:
            process = await self.start(command, folder, environment, stdout, stderr)
            status = None
            try:
                with suppress(TimeoutError):
                    async with self.time_limit(timeout_seconds):
                        assert process.stdin
                        process.stdin.write(stdin)
                        process.stdin.close()
                        status = await process.wait()
            finally:
                await self.end(process)
            await wait_for_shutdown(status)
            return Finished(status, stdout.take(), stderr.take())

    async def start(
        self, command: Command, folder: Path, environment: Mapping[str, str], stdout: Capture | None, stderr: Capture
    ) -> asyncio.subprocess.Process:
        """Start a program with a pipe for its stdin, and for its stdout unless that is captured. `end` must follow."""
        mark = self._prefix + os.urandom(8).hex()
        options: dict[str, Any] = {
            "stdin": subprocess.PIPE,
            "stdout": stdout.file if stdout else subprocess.PIPE,
            "stderr": stderr.file,
            "cwd": folder,
            "env": {**environment, guard.MARK: mark},
            "limit": MAX_OUTPUT_BYTES,
            **_OWN_GROUP,
        }
        if isinstance(command, str):
            process = await asyncio.create_subprocess_shell(command, **options)
        else:
            program = find_program(command[0], folder, environment)
            process = await asyncio.create_subprocess_exec(program, *command[1:], **options)
        self._living[process] = mark, [stdout, stderr] if stdout else [stderr]
        self._tell_guard(f"+{process.pid}\n")
        return process

    async def end(self, process: asyncio.subprocess.Process) -> None:
        """End a program and whatever it started. If it had ended by itself, its daemons last as long as the block."""
        if process in self._living:
            mark, _ = self._living.pop(process)
            if process.returncode is None:
                guard.kill_tree(process.pid)
                self._tell_guard(f"!{mark}\n")
            else:
                guard.kill_group(process.pid)
            self._tell_guard(f"-{process.pid}\n")
        with suppress(TimeoutError):  # a daemon that got away may hold a pipe open
            await asyncio.wait_for(process.wait(), 2)

    def _tell_guard(self, line: str) -> None:
        assert self._guard.stdin
        with suppress(BrokenPipeError):
            self._guard.stdin.write(line.encode())

    def _watch(self, due: float) -> None:
        now = time.monotonic()
        for limit in self._limits:
            if now - due > _WATCH_SECONDS:
                limit.deadline += now - due
            if limit.deadline <= now:
                limit.expire()
        for process, (_, captures) in self._living.items():
            if process.returncode is None and any(each.size() > MAX_WRITTEN_BYTES for each in captures):
                guard.kill_tree(process.pid)
                captures[-1].file.write(f"\nended for printing over {MAX_WRITTEN_BYTES >> 20} MiB\n".encode())
        due = min([now + _WATCH_SECONDS, *(limit.deadline for limit in self._limits if not limit.expired)])
        self._watcher = asyncio.get_running_loop().call_later(due - now, self._watch, due)


async def wait_for_shutdown(status: int | None) -> None:
    """Pause after a program that SIGTERM, SIGINT or SIGHUP ended, since the runner may be about to get the same signal.

    A shutdown signals every process of a job, in any order. It then cancels this wait, so the run is no crash.
    """
    if status in _ENDED_BY_A_SHUTDOWN:
        await asyncio.sleep(_SHUTDOWN_SECONDS)


def _allow_many_files() -> None:
    """A run holds about six descriptors, and macOS starts a shell with room for 256."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(_OPEN_FILES, hard)
        if 0 <= soft < wanted:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def find_program(name: str, folder: Path, environment: Mapping[str, str]) -> str:
    """A name with a slash is relative to `folder`. Any other is looked up in the environment's `PATH`."""
    found = shutil.which(os.path.join(folder, name) if os.path.dirname(name) else name, path=environment.get("PATH"))
    if not found:
        raise FileNotFoundError(errno.ENOENT, "no such program, or it is not executable", name)
    return os.path.abspath(found)
