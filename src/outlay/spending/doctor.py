"""What was found, skipped or unpriced, and what to do about it."""

import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from outlay.core.errors import Problem
from outlay.ledger.notices import newest_version
from outlay.ledger.queries import EVERYTHING, Spend, Totals, log_counts, problems
from outlay.ledger.scan import Progress
from outlay.ledger.store import ledger_path
from outlay.logs.agents import AGENTS
from outlay.logs.locations import version_numbers
from outlay.pricing.book import load_prices
from outlay.spending.gaps import Gaps
from outlay.spending.sync import current_ledger


class AgentLogs(NamedTuple):
    agent: str
    title: str
    looked_in: tuple[str, ...]
    override: str
    """The variable that moves its logs."""
    files: int
    requests: int
    unlogged: str
    """What this agent pays for without logging it."""


class Checkup(NamedTuple):
    ledger: str
    prices: str
    agents: tuple[AgentLogs, ...]
    gaps: tuple[Problem, ...]
    """What the totals lack or assume, each with its remedy."""
    problems: tuple[Problem, ...]
    """Unreadable files, and the first unreadable lines of each file."""
    unreadable_lines: int
    derived: int
    """Rows taken from a session's own total."""

    def to_json(self) -> dict[str, Any]:
        return self._asdict() | {
            "agents": [found._asdict() for found in self.agents],
            "gaps": [{"cause": gap.cause, "remedy": gap.remedy} for gap in self.gaps],
            "problems": [problem._asdict() for problem in self.problems],
        }


def doctor(*, progress: Progress | None = None) -> Checkup:
    """Save what is new in the agents' logs, check the ledger's every page, and list what its totals lack."""
    book = load_prices()
    with current_ledger(book, progress, checked=True) as ledger:
        spend = Spend(ledger, EVERYTHING, book)
        spent = {agent: totals for (agent,), totals in spend.by(["agent"])}
        files, unreadable = log_counts(ledger), problems(ledger)
        gaps = Gaps.of(ledger, spend, Totals.sum(spent.values()))
        newer = [gap for name in AGENTS for gap in _newer_than_recorded(name, newest_version(ledger, name))]
    agents = tuple(
        AgentLogs(
            name,
            agent.title,
            tuple(agent.roots(os.environ)),
            agent.override,
            files.get(name, 0),
            spent.get(name, Totals()).requests,
            agent.unlogged,
        )
        for name, agent in AGENTS.items()
    )
    lines, derived = gaps.unread.lines, sum(each.derived for each in spent.values()) - gaps.missing_subagents
    return Checkup(ledger_path(), book.version, agents, (*gaps.detail(), *newer), tuple(unreadable), lines, derived)


def _newer_than_recorded(name: str, version: str) -> Iterator[Problem]:
    agent = AGENTS[name]
    if version_numbers(version) > version_numbers(agent.recorded):
        cause = f"{agent.title}'s logs are of version {version}, and Outlay was checked up to {agent.recorded}"
        yield Problem(cause, "they are read as before, which may miss something new; upgrade Outlay when you can")
