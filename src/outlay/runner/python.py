"""A Python function in a process of its own, which a time-out can really stop."""

import asyncio
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from outlay.core.process import ending
from outlay.core.stop_reasons import StopReason
from outlay.files.git import top_of
from outlay.runner.agent import AgentResult
from outlay.runner.command import TOO_LONG, parse_output, timed_out
from outlay.runner.processes import Capture, Processes, wait_for_shutdown

MIN_IMPORT_SECONDS = 60
"""Imports have a limit of their own, so that starting a new worker costs the next run none of its time."""

_WORKER = os.path.join(os.path.dirname(__file__), "python_worker.py")
_PYTHON_IN_A_VENV = "Scripts/python.exe" if sys.platform == "win32" else "bin/python"
_MARKS_OF_A_TOOL = ("pipx_metadata.json", "uv-receipt.toml")
"""pipx and uv put one of these in an environment that they made for Outlay alone."""


class PythonWorker:
    """Takes one call at a time. It must be started again after a time-out, a death, or work left running."""

    def __init__(self, function: str, interpreter: str, folder: Path, processes: Processes) -> None:
        self._function, self._interpreter, self._folder, self._processes = function, interpreter, folder, processes
        self._process: asyncio.subprocess.Process | None = None
        self._was_chosen = False
        """Whether the interpreter was one of several that might have served."""

    @property
    def alive(self) -> bool:
        return self._process is not None

    async def call(self, arguments: list[Any], run: Mapping[str, str], timeout_seconds: float) -> AgentResult:
        """Call the function with the variables of `run` set."""
        result = await self._exchange(msgspec.json.encode([run, arguments]), timeout_seconds)
        if self._was_chosen and result.error.startswith("ModuleNotFoundError"):  # a late import shows a wrong choice
            return replace(result, stop_reason=StopReason.UNSTARTED, error=f"{result.error} under {self._interpreter}")
        return result

    async def close(self) -> None:
        """Give the function's exit handlers a moment, since tracing libraries flush in them."""
        if self._process and self._process.stdin:
            self._process.stdin.close()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._process.wait(), 2)
        await self._end()

    async def start(self, environment: Mapping[str, str], timeout_seconds: float) -> AgentResult | None:
        """Import the function, in the first Python that can. Returns why that failed, if it did."""
        interpreters = [self._interpreter] if self._interpreter else _interpreters(self._folder, environment)
        self._was_chosen |= len(interpreters) > 1
        errors = []
        for interpreter in interpreters:
            loaded = await self._load(interpreter, environment, max(timeout_seconds, MIN_IMPORT_SECONDS))
            if not loaded.stop_reason:
                self._interpreter = interpreter
                self._stderr.file.write(loaded.files["stderr.txt"].encode())
                return None
            await self._end()
            errors.append(f"{loaded.error} under {interpreter}" if interpreters[1:] else loaded.error)
            if loaded.stop_reason == StopReason.TIMEOUT:
                break
        cause = f"cannot load {self._function}: {', and '.join(errors)}"
        return AgentResult(None, StopReason.UNSTARTED, cause, files=loaded.files)

    async def _load(self, interpreter: str, environment: Mapping[str, str], timeout_seconds: float) -> AgentResult:
        command, environment = [interpreter, _WORKER, self._function], {"PYTHONIOENCODING": "utf-8", **environment}
        self._stderr = Capture()
        try:
            self._process = await self._processes.start(command, self._folder, environment, None, self._stderr)
        except BaseException:
            self._stderr.close()
            raise
        return await self._exchange(b"", timeout_seconds)

    async def _exchange(self, request: bytes, timeout_seconds: float) -> AgentResult:
        process = self._process
        assert process and process.stdin and process.stdout
        process.stdin.write(request + b"\n")
        try:
            async with self._processes.time_limit(timeout_seconds):
                line = await process.stdout.readline()
                status = None if line.endswith(b"\n") else await process.wait()
        except asyncio.CancelledError:
            await self._end()
            raise
        except TimeoutError:
            return timed_out(timeout_seconds, {"stderr.txt": await self._end()})
        except ValueError:
            return AgentResult(None, StopReason.UNREADABLE, TOO_LONG, files={"stderr.txt": await self._end()})
        if status is not None:
            stderr = await self._end()
            await wait_for_shutdown(status)
            return AgentResult(None, StopReason.CRASH, ending(status, stderr), files={"stderr.txt": stderr})
        files = {"stderr.txt": self._stderr.take()}
        try:
            reply = parse_output(line)
        except ValueError as error:
            return AgentResult(None, StopReason.UNREADABLE, f"the output is not JSON: {error}", files=files)
        if reply["busy"]:  # what the function left running would spend on the next run's account
            files["stderr.txt"] += await self._end()
        return AgentResult(reply.get("output"), reply.get("stop", ""), reply.get("error", ""), files=files)

    async def _end(self) -> str:
        """End the process, and return the rest of its stderr."""
        process, self._process = self._process, None
        if process is None:
            return ""
        try:
            await self._processes.end(process)
            return self._stderr.take()
        finally:
            self._stderr.close()


def _interpreters(folder: Path, environment: Mapping[str, str]) -> list[str]:
    """The Pythons that may have the agent's packages: Outlay's own, the active environment's, and the project's.

    Outlay's own comes last if it was installed as a tool, and otherwise first.
    """
    top = top_of(folder) or folder
    project = [each for each in (folder, *folder.parents) if each.is_relative_to(top)]
    roots = [environment.get("VIRTUAL_ENV"), *(each / name for each in project for name in (".venv", "venv"))]
    others = [os.path.join(root, _PYTHON_IN_A_VENV) for root in roots if root]
    others = [each for each in others if os.path.isfile(each) and each != sys.executable]
    is_tool = any(Path(sys.prefix, mark).exists() for mark in _MARKS_OF_A_TOOL)
    return [*others, sys.executable] if is_tool else [sys.executable, *others]
