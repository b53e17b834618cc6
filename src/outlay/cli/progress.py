"""Shows a round as it runs: a live grid on a terminal, and plain lines anywhere else."""

from __future__ import annotations

import os
import signal
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from typing import TYPE_CHECKING

from outlay.cli.output import say
from outlay.core.round import Attempt, Outcome
from outlay.core.stop_reasons import StopReason
from outlay.core.words import count
from outlay.journal.records import Slot
from outlay.reports import figures
from outlay.reports.terminal import inert
from outlay.runner.progress import Opening, Progress, Watch

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live

LINE_SECONDS = 10
"""How often a log gets a line of totals."""
MAX_LISTED = 50
"""A log names this many runs that did not pass. The report has them all."""

_SAID_ONCE = (StopReason.UNSTARTED, StopReason.MAX_COST)
"""These stop the whole round, and its report says so."""
_COLOURS = {Outcome.PASSED: "green", Outcome.FAILED: "red", Outcome.UNJUDGED: "yellow"}
_MARKS = {outcome: (figures.MARKS[outcome], colour) for outcome, colour in _COLOURS.items()} | {None: ("·", "dim")}
_RUNNING = "▸", "cyan"


@contextmanager
def watching(quiet: bool = False) -> Iterator[Watch | None]:
    """What shows a round's progress. Every command that makes a round does so inside this block."""
    # A cancelled CI job or a closed terminal ends the round as Ctrl-C does. Under nohup, SIGHUP stays ignored.
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) is signal.SIG_DFL:
            signal.signal(getattr(signal, name), signal.default_int_handler)
    live = sys.stderr.isatty() and os.environ.get("TERM") != "dumb" and not os.environ.get("CI")
    display = _Display(live)
    try:
        yield None if quiet else display.show
    finally:
        display.close()


class _Display:
    def __init__(self, on_terminal: bool) -> None:
        self._on_terminal = on_terminal
        self._live: Live | None = None
        self._outcomes: dict[Slot, Outcome] = {}
        self._tally: Counter[Outcome] = Counter()
        self._vendor_errors = 0
        self._listed, self._said_at = 0, time.monotonic()

    def show(self, news: Opening | Progress) -> None:
        with suppress(OSError):  # a terminal that has gone is no reason to abandon runs that are being paid for
            if isinstance(news, Opening):
                self._opening = news
                self._take(news.attempts if self._on_terminal else ())
                for line in _introduction(news):
                    say(line)
            elif news.untouched:
                done, tasks = news.untouched
                if not done:
                    say(f"Checking {count(tasks, 'task')} on untouched copies, before any agent is paid.")
                elif done < tasks and time.monotonic() - self._said_at > (1 if self._on_terminal else LINE_SECONDS):
                    self._said_at = time.monotonic()
                    say(f"{done:,}/{tasks:,} tasks checked")
            else:
                outcomes = [each.outcome for each in news.ended if each.stop_reason != StopReason.VENDOR_ERROR]
                self._tally.update(outcomes)
                self._vendor_errors += len(news.ended) - len(outcomes)
                (self._draw if self._on_terminal else self._log)(news)

    def close(self) -> None:
        if self._live:
            with suppress(OSError):
                self._live.stop()

    def _take(self, attempts: Sequence[Attempt]) -> None:
        self._outcomes.update(((each.configuration, each.case, each.repeat), each.outcome) for each in attempts)

    def _status(self, progress: Progress) -> str:
        tally = [f"{self._tally[outcome]:,} {outcome}" for outcome in Outcome if self._tally[outcome]]
        if tally and self._opening.plan.max_attempts:  # a run may then have several
            tally[0] = f"attempts: {tally[0]}"
        tally += [count(self._vendor_errors, "vendor error")] if self._vendor_errors else []
        parts = [f"{progress.done:,}/{self._opening.runs:,} runs", *tally, f"spent {figures.cost(progress.cost)}"]
        if progress.seconds_left is not None and not progress.last:
            parts.append(f"about {figures.duration(progress.seconds_left)} left")
        return ", ".join(parts)

    def _log(self, progress: Progress) -> None:
        for attempt in progress.ended:
            is_news = attempt.outcome is not Outcome.PASSED and attempt.stop_reason not in _SAID_ONCE
            if is_news and self._listed < MAX_LISTED:
                self._listed += 1
                label = self._label(attempt.configuration, attempt.case)
                again = f", try {attempt.number}" if attempt.number > 1 else ""
                say(f"{attempt.outcome}: {label} #{attempt.repeat}{again}: {_why(attempt)}")
        if progress.last or time.monotonic() - self._said_at > LINE_SECONDS:
            self._said_at = time.monotonic()
            say(self._status(progress))

    def _draw(self, progress: Progress) -> None:
        self._take(progress.ended)
        if progress.last:
            return
        if not self._live:
            from rich.console import Console
            from rich.live import Live

            self._live = Live(console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False)
            self._live.start()
        self._live.update(self._grid(progress, *self._live.console.size), refresh=True)

    def _grid(self, progress: Progress, width: int, height: int) -> RenderableType:
        """As many rows as fit. If not all do, those that are running or have not passed come first."""
        from rich.text import Text

        plan, running, room = self._opening.plan, set(progress.running), max(1, height - 4)
        rows = [(name, case.id) for name in plan.configurations for case in plan.cases]
        if hidden := max(0, len(rows) - room):
            troubled = (slot for slot, outcome in self._outcomes.items() if outcome is not Outcome.PASSED)
            first = [slot[:2] for slot in (*sorted(running), *islice(troubled, room))]
            rows = list(dict.fromkeys([*first, *rows[:room]]))[:room]
        labels = [Text(inert(self._label(*row))) for row in rows]
        label_width = min(max(label.cell_len for label in labels), width // 2)
        grid = Text(no_wrap=True, overflow="ellipsis")
        for row, label in zip(rows, labels, strict=True):
            label.truncate(label_width, overflow="ellipsis", pad=True)
            grid.append(label).append(" ")
            for repeat in range(1, min(plan.repeats, width) + 1):
                slot = (*row, repeat)
                grid.append(" ").append(*(_RUNNING if slot in running else _MARKS[self._outcomes.get(slot)]))
            grid.append("\n")
        if hidden:
            grid.append(f"and {count(hidden, 'more row')}\n", "dim")
        return grid.append(self._status(progress), "bold")

    def _label(self, configuration: str, case: str) -> str:
        return f"{configuration} / {case}" if len(self._opening.plan.configurations) > 1 else case


def _introduction(opening: Opening) -> Iterator[str]:
    yield f"{count(opening.runs, 'run')} to do, in {opening.folder}"
    if budget := opening.budget:
        cost = "an unknown cost"
        if budget.cost:
            cost = figures.money(budget.cost.expected)
            if budget.cost.low != budget.cost.high:
                cost += f" ({figures.money(budget.cost.low)} to {figures.money(budget.cost.high)})"
        if budget.judge_cost:
            cost += f", {figures.money(budget.judge_cost.expected)} for the judge,"
        wait = figures.duration(budget.seconds.expected) if budget.seconds else "an unknown time"
        history = count(budget.history_runs, "earlier run")
        yield f"Projected for the whole plan: {cost} and {wait}, from {history}."
    elif not opening.attempts:
        yield "There is no earlier round to project the cost from."
    yield from opening.notes


def _why(attempt: Attempt) -> str:
    if attempt.outcome is Outcome.FAILED:
        failed = (score for score in attempt.scores if score.passed is False)
        reasons = (": ".join([each.field, *each.detail.strip().splitlines()[:1]]) for each in failed)
        return "; ".join(dict.fromkeys(reasons))[:200]
    return f"{attempt.stop_reason}: {attempt.error[:200]}" if attempt.error else attempt.stop_reason
