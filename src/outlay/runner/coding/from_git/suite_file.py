"""Writes proven tasks as a suite: `suite.yaml`, and each task's tests under `hidden/`."""

import json
import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from outlay.core.errors import OutlayError
from outlay.files.output import check_output, write_files
from outlay.runner.coding.from_git.commands import Commands
from outlay.runner.coding.from_git.history import Candidate
from outlay.runner.coding.from_git.proof import write_hidden
from outlay.runner.coding.from_git.report import ProvenTask
from outlay.runner.coding.git import Repository
from outlay.runner.coding.programs import PROGRAMS

SUITE, HIDDEN, MUST_PASS = "suite.yaml", "hidden", "outlay-must-pass.txt"
AGENT_SECONDS = 900


class Entry(NamedTuple):
    """A task, with what the suite needs to know beyond the report."""

    task: ProvenTask
    candidate: Candidate
    commands: Commands
    protect: tuple[str, ...]


def installed_agents() -> tuple[str, ...]:
    """Those on `PATH`. None is started."""
    return tuple(filter(shutil.which, PROGRAMS))


def check_vacant(folder: Path, force: bool) -> None:
    """Raise unless a suite may be written in this folder. An earlier one may hold prompts that the user has edited."""
    nearest = next(each for each in (folder, *folder.absolute().parents) if each.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise OutlayError("this is not a folder that can be written", "name another", nearest)
    check_output(folder / SUITE, lambda path: False, force)
    hidden = folder / HIDDEN
    if hidden.is_file() or (not force and hidden.is_dir() and any(hidden.iterdir())):
        raise OutlayError("it exists, so nothing was written", "choose another folder, or use --force", hidden)


def write_suite(git: Repository, entries: Sequence[Entry], agents: Sequence[str], folder: Path, seconds: float) -> None:
    """The tests are gathered elsewhere first and the suite's file comes last, so that it never names a missing one."""
    with tempfile.TemporaryDirectory(prefix="outlay-") as scratch:
        for task, candidate, *_ in entries:
            write_hidden(git, candidate, Path(scratch, task.id))
            if task.must_pass:
                Path(scratch, task.id, MUST_PASS).write_text("".join(f"{name}\n" for name in task.must_pass), "utf-8")
        places = [folder / HIDDEN / entry.task.id for entry in entries]
        new = [place for place in (folder, folder / HIDDEN, *places) if not place.exists()]
        try:
            for place in places:
                shutil.rmtree(place, ignore_errors=True)
                shutil.copytree(Path(scratch, place.name), place, symlinks=True)
            text = "".join(f"{line}\n" for line in _lines(git, entries, agents, folder, seconds))
            write_files({folder / SUITE: text.encode()}, force=True)
        except BaseException:
            for place in new:
                shutil.rmtree(place, ignore_errors=True)
            raise


def _lines(
    git: Repository, entries: Sequence[Entry], agents: Sequence[str], folder: Path, seconds: float
) -> Iterator[str]:
    [(usual, _)] = Counter((each.commands.setup, each.commands.setup_depends_on) for each in entries).most_common(1)
    protect = [name for name in entries[0].protect if all(name in each.protect for each in entries)]
    same_drive = git.folder.anchor == folder.resolve().anchor
    yield "max_attempts: 3 # retry until accepted; every attempt is paid for"
    yield f"timeout: {max(AGENT_SECONDS, round(seconds))}"
    yield "max_cost: 20 # US dollars, for a round or a pilot"
    yield "concurrency: 2"
    yield "\nworkspace:"
    yield f"  repository: {_yaml(os.path.relpath(git.folder, folder.resolve()) if same_drive else str(git.folder))}"
    if usual[0]:
        yield from _setup(*usual, "  ")
    yield f"  protect: {_yaml(protect)} # changes here never reach the check"
    yield "\nconfigurations:"
    allow = _yaml(sorted({each.commands.allow for each in entries} - {""}))
    for agent, program in PROGRAMS.items():
        off = "" if agent in (agents or ["claude"]) else "# "
        yield f"  {off}{agent}: {{agent: {agent}, model: {program.usual_model}, allow: {allow}}}"
    yield "\ncases:"
    for task, _, commands, own_protect in entries:
        yield f"  - id: {_yaml(task.id)}"
        if task.thin_prompt:
            yield "    tags: [thin-prompt] # say more in the prompt, then remove this line"
        yield "    input:\n      prompt: |-"
        yield from (f"        {line}".rstrip() for line in task.prompt.split("\n"))
        yield f"      commit: {_yaml(task.parent)} # the parent of {task.commit[:8]}"
        yield f"      hidden: {_yaml(f'{HIDDEN}/{task.id}')}"
        if (commands.setup, commands.setup_depends_on) != usual:
            yield from _setup(commands.setup, commands.setup_depends_on, "      ")
        if further := [name for name in own_protect if name not in protect]:
            yield f"      protect: {_yaml(further)}"
        if task.must_pass:
            yield f"      must_pass: {MUST_PASS} # the tests that decide"
        yield f"    check: {_yaml(task.check)}"


def _setup(command: str, depends_on: Sequence[str], indent: str) -> Iterator[str]:
    yield f"{indent}setup: {_yaml(command)}"
    if depends_on:
        yield f"{indent}setup_depends_on: {_yaml(depends_on)} # it runs again only where these differ"


def _yaml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
