"""What was found, skipped or unpriced, and what to do about it."""

import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from outlay.core.errors import Problem
from outlay.core.words import count
from outlay.ledger.scan import Progress, problems, scan, unread
from outlay.ledger.selection import Selection
from outlay.ledger.store import check_integrity, ledger_path, open_ledger, snapshot
from outlay.ledger.tallies import Doubt, Tally, doubts, tallies
from outlay.logs.agents import AGENTS
from outlay.pricing.book import load_prices, own_rates_path
from outlay.spending.usage import model_and_tier


class Found(NamedTuple):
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
    agents: tuple[Found, ...]
    gaps: tuple[Problem, ...]
    """What the totals lack or assume, each with its remedy."""
    problems: tuple[Problem, ...]
    """Unreadable files, and the first unreadable lines of each file."""
    unreadable_lines: int
    derived: int
    """Entries taken from a session's own total."""

    def to_json(self) -> dict[str, Any]:
        return self._asdict() | {
            "agents": [found._asdict() for found in self.agents],
            "gaps": [{"cause": gap.cause, "remedy": gap.remedy} for gap in self.gaps],
            "problems": [problem._asdict() for problem in self.problems],
        }


def doctor(*, progress: Progress | None = None) -> Checkup:
    """Save what is new in the agents' logs, check the ledger's every page, and list what its totals lack."""
    book = load_prices()
    with open_ledger() as ledger:
        check_integrity(ledger)
        scan(ledger, book=book, progress=progress)
        with snapshot(ledger):
            spent = {agent: tally for (agent,), tally in tallies(ledger, Selection(), ["agent"])}
            files = dict(ledger.execute("SELECT agent, count(*) FROM logs GROUP BY agent"))
            in_doubt, lines, unreadable = doubts(ledger, Selection()), unread(ledger).lines, problems(ledger)
    agents = tuple(
        Found(
            name,
            agent.title,
            tuple(agent.roots(os.environ)),
            agent.override,
            files.get(name, 0),
            spent.get(name, Tally()).requests,
            agent.unlogged,
        )
        for name, agent in AGENTS.items()
    )
    whole = Tally.sum(spent.values())
    gaps = tuple(_gaps(whole, in_doubt, lines))
    return Checkup(ledger_path(), book.version, agents, gaps, tuple(unreadable), lines, whole.derived)


def _gaps(whole: Tally, in_doubt: Sequence[Doubt], unreadable_lines: int) -> Iterator[Problem]:
    add_rates = f"run `outlay prices --update`, or give its rates or an alias in {own_rates_path()}"
    for doubt in in_doubt:
        if doubt.unpriced:
            cause = f"{model_and_tier(doubt)}: no price for {count(doubt.unpriced, 'request')}"
            yield Problem(cause, add_rates if doubt.model else "the tokens are counted, but cannot be priced")
        if doubt.assumed:
            yield Problem(f"{model_and_tier(doubt)}, {count(doubt.rows, 'request')}: {doubt.assumed}")
    if whole.incomplete:
        cause = f"the log has no final output count for {count(whole.incomplete, 'request')}"
        yield Problem(cause, "a newer version of the agent may log it")
    if unreadable_lines:
        remedy = "upgrade Outlay if the agent's format has changed; a mended file is read again"
        yield Problem(f"{count(unreadable_lines, 'line')} could not be read", remedy)
