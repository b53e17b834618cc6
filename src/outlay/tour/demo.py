"""Runs Outlay's real commands, on examples in a new folder."""

import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import NamedTuple

from outlay.core.errors import OutlayError
from outlay.files.stores import refuse_store
from outlay.files.text import StrPath
from outlay.graders.cases import load_cases
from outlay.reports.html.render import with_notice
from outlay.starters.install import init
from outlay.tour.made_up_projects import OPEN, SPECS, make_projects
from outlay.tour.scripted_model import RULES_HEADING, scripted_model

_KEPT_VARIABLES = ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH", "SYSTEMROOT", "TEMP", "TMP", "TMPDIR", "TZ")
_BACKLOG = [*SPECS[4:], OPEN, ("gift-cards", 3, 8), ("dark-mode", 1, 3)]
_PAGES = ("usage.html", "flaky.html", "fixed.html", "compare.html", "cost.html", "cycles.html")
_NOTICE = "The figures on this page are illustrative: the demo made them from a scripted model and made-up logs."


class Step(NamedTuple):
    title: str
    command: str
    lines: list[str]
    """The heart of what the command printed."""


@dataclass(frozen=True, slots=True)
class Demo:
    folder: Path
    pages: tuple[Path, ...]


def demo(folder: StrPath | None = None, narrate: Callable[[Step], None] | None = None) -> Demo:
    """Run the demo in a new folder, `outlay-demo` by default. `narrate` is given each step when it is done.

    Its commands get a home folder and an environment of their own, so no key, log or ledger of the user's is in reach.
    """
    root = _new_folder(folder)
    shell, tell = _Shell(root), narrate or (lambda step: None)
    with ThreadPoolExecutor() as pool:
        rounds = pool.submit(list, _gate_two_versions(_Shell(root)))
        for step in _spend(shell):
            tell(step)
        _capture(shell)
        for step in rounds.result():
            tell(step)
        list(pool.map(shell.run, ("compare flaky fixed -o compare.html", "summarize flaky -o cost.html")))
    pages = tuple(root / page for page in _PAGES)
    for page in pages:
        page.write_bytes(with_notice(page.read_text(encoding="utf-8"), _NOTICE).encode())
    return Demo(root, pages)


def _new_folder(named: StrPath | None) -> Path:
    if named is not None:
        refuse_store(named)
        if os.path.lexists(named):
            raise OutlayError("it already exists", "name a new folder", named)
        Path(named).mkdir(parents=True)
        return Path(named)
    for number in count(1):
        with suppress(FileExistsError):
            (folder := Path("outlay-demo" if number == 1 else f"outlay-demo-{number}")).mkdir()
            break
    return folder


def _spend(shell: "_Shell") -> Iterator[Step]:
    has_history = make_projects(shell.root.resolve(), shell.home, shell.environment)
    excerpts = {"list price": 1, "Cause": 4, "cache misses": 3}
    yield shell.show("Where your coding agents' money went, and how to save some", "why", excerpts)
    if has_history:
        title = "What a merged change cost, abandoned work included"
        yield shell.show(title, "changes --project-root shop", {"per merged change": 1})
        title = "What the next may cost: most changes cost less than that mean"
        yield shell.show(title, "forecast --project-root shop --format text", {"Typical": 1, "List price": 1})
    yield shell.show("How much of a subscription is used, and when it resets", "limits", {"Codex": 2})
    shell.run("usage -o usage.html")


def _capture(shell: "_Shell") -> None:
    """Last, since captured specs take the place of merged changes in a forecast."""
    for name, level, tasks in SPECS:
        spec = f"--spec-slug {name} --spec-level {level} --n-tasks {tasks}"
        shell.run(f"capture --project-root shop --branch {name} {spec}")
    rows = [("spec", "spec_level", "n_tasks"), *_BACKLOG]
    (shell.root / "backlog.csv").write_text("".join("{},{},{}\n".format(*row) for row in rows), encoding="utf-8")
    shell.run("history --project-root shop --backlog backlog.csv -o cycles.html")


def _gate_two_versions(shell: "_Shell") -> Iterator[Step]:
    agent = init("clarifier", shell.root / "clarifier").folder
    prompt, suite = agent / "prompt.md", agent / "suite.yaml"
    # The scripted model stands in for OpenAI, so its calls take OpenAI's prices.
    settings = suite.read_text(encoding="utf-8").replace("judge:\n", "judge:\n  provider: openai\n")
    suite.write_text(settings.replace("  clarifier:\n", "  clarifier:\n    provider: openai\n"), encoding="utf-8")
    whole = prompt.read_text(encoding="utf-8")
    with scripted_model(load_cases(agent / "cases")) as url:
        shell.environment |= {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "no-key-is-needed"}
        prompt.write_text(whole.partition(RULES_HEADING)[0], encoding="utf-8")
        title = "An agent of your own, which reviews tickets, is too flaky to release"
        yield shell.show(title, "run clarifier -q --out flaky", {"FAILED": 1, "calls blocked": 2}, status=1)
        title = "Its trace shows why: one run in five flags criterion 2, which is sound"
        excerpts = {"They part": 1, "Step ": 1, "≠": 2}
        yield shell.show(title, "trace flaky --case merged-concerns-2 --diff", excerpts)
        title = "What each accepted result cost, failures included"
        excerpts = {"Cost per accepted task  ": 1, "Spent on failed": 1}
        yield shell.show(title, "summarize flaky --format text", excerpts)
        prompt.write_text(whole, encoding="utf-8")
        title = "With two more rules in its prompt, it is released"
        yield shell.show(title, "run clarifier -q --out fixed", {"RELEASED": 1})
    shell.run("gate flaky -o flaky.html", status=1)
    shell.run("gate fixed -o fixed.html")


class _Shell:
    def __init__(self, root: Path) -> None:
        self.root, self.home = root, root.resolve() / "home"
        self.home.mkdir(exist_ok=True)
        self.environment = {name: os.environ[name] for name in _KEPT_VARIABLES if name in os.environ}
        self.environment |= dict.fromkeys(("HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA"), str(self.home))
        self.environment |= {"OUTLAY_HOME": str(self.home / "outlay"), "NO_PROXY": "127.0.0.1", "PYTHONUTF8": "1"}

    def run(self, command: str, status: int = 0) -> str:
        done = subprocess.run(
            [sys.executable, "-m", "outlay", *shlex.split(command)],
            cwd=self.root,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
        if done.returncode != status:
            raise OutlayError(f"a step of the demo exited with {done.returncode}, not {status}", done.stderr.strip())
        return done.stdout

    def show(self, title: str, command: str, excerpts: dict[str, int], status: int = 0) -> Step:
        """Run a command. For each of `excerpts`, keep so many lines, from the first that holds its text."""
        printed, kept = [line for line in self.run(command, status).splitlines() if not line.startswith("─")], []
        for text, length in excerpts.items():
            start = next((at for at, line in enumerate(printed) if text in line), len(printed))
            kept += printed[start : start + length]
        return Step(title, f"outlay {command}", kept)
