"""Keeps what the readers did not understand, and what they could not find, so that reports can name it."""

import json
from typing import NamedTuple

from outlay.core.errors import Problem
from outlay.ledger.deduplicate import remove_requests
from outlay.ledger.rows import Contexts
from outlay.ledger.store import Ledger, set_setting, setting
from outlay.ledger.totals import Pricer, picodollars
from outlay.logs.agents import AGENTS
from outlay.logs.findings import (
    ASSUMED_TIER,
    OTHER_COST,
    REQUEST,
    UNKNOWN,
    Counts,
    Findings,
    LoggedCost,
    RequestContext,
    identity,
)
from outlay.logs.locations import version_numbers
from outlay.pricing.book import PriceBook

_COST_TOLERANCE = 0.01


class Noticed(NamedTuple):
    """A `Notice` in words."""

    problem: Problem
    left_out: str = ""
    """What the totals leave out because of it, if anything."""


def add_notices(
    ledger: Ledger, contexts: Contexts, pricer: Pricer, found: Findings, log: int, version: int
) -> set[int]:
    """Store a log's notices, versions and subagents. Returns the contexts whose derived rows are now out of date."""

    def id_of(context: RequestContext) -> int:
        return contexts.id_of(context._replace(log=log, version=version))

    rows = [(id_of(context), quarter, kind, name, "") for context, quarter, kind, name in found.notices]
    for (context, quarter), cost in found.costs.items():
        if _disagreement(pricer, context, quarter, cost):
            rows.append((id_of(context), quarter, OTHER_COST, context.model, json.dumps(cost)))
    if rows:
        ledger.executemany("REPLACE INTO notices VALUES (?, ?, ?, ?, ?)", rows)
    for agent, name in found.versions:
        if version_numbers(name) > version_numbers(newest_version(ledger, agent)):
            set_setting(ledger, f"newest {agent}", ".".join(map(str, version_numbers(name))))
    changed = set()
    for name, context, at_ms in found.launched_subagents:  # a fork repeats them; the earliest transcript's is kept
        changed.add(context_id := id_of(context))
        query = """INSERT INTO subagents VALUES (?1, ?2, ?3, FALSE) ON CONFLICT DO UPDATE SET strand = ?2, at_ms = ?3
                   WHERE strand IS NULL OR (SELECT (born_ms, at_ms) > (?4, ?3) FROM strands WHERE id = strand)"""
        ledger.execute(query, (identity(name), context_id, at_ms, context.born_ms))
    for name in found.logged_subagents:
        changed |= remove_requests(ledger, [identity(name)])  # the row that stood for it
        query = "INSERT INTO subagents VALUES (?, NULL, NULL, TRUE) ON CONFLICT DO UPDATE SET logged = TRUE"
        ledger.execute(query, (identity(name),))
    return changed


def newest_version(ledger: Ledger, agent: str) -> str:
    """The newest version that any of an agent's logs names; empty if none does."""
    return setting(ledger, f"newest {agent}") or ""


def notices(ledger: Ledger, where: str, book: PriceBook) -> list[Noticed]:
    """The notices whose `strand` and `quarter` meet a condition, each once.

    Those that a newer reader did not repeat are left out, and so are costs that agree with the price book by now.
    """
    query = f"""SELECT notices.kind, agent, name, strand, max(quarter), cost
                FROM notices CROSS JOIN strands ON strands.id = strand
                WHERE {where} AND (agent, log, version) NOT IN (
                    SELECT agent, log, older FROM logs JOIN (SELECT DISTINCT version AS older FROM strands)
                    ON older < version)
                GROUP BY 1, 2, 3"""
    found = []
    for kind, agent, name, context_id, quarter, cost in ledger.execute(query).fetchall():
        title, name = AGENTS[agent].title if agent in AGENTS else agent, name or "a model that is not logged"
        if kind != OTHER_COST:
            found.append(_in_words(kind, title, name))
            continue
        counts, dollars = json.loads(cost)
        context = Contexts(ledger).with_id(context_id)
        if ratio := _disagreement(Pricer(book), context, quarter, LoggedCost(Counts(*counts), dollars)):
            difference = f"{abs(ratio - 1):.0%} {'above' if ratio > 1 else 'below'}"
            remedy = "the list price is used; run `outlay prices --update`, or give your own rates if you pay others"
            found.append(Noticed(Problem(f"{title}'s own cost for {name} is {difference} the list price", remedy)))
    return found


def _in_words(kind: str, agent: str, name: str) -> Noticed:
    if kind == UNKNOWN:
        cause = f"{agent} logs the {name}, which Outlay does not know"
        remedy = "it is not in the totals; upgrade Outlay, and the logs that remain are counted again"
        return Noticed(Problem(cause, remedy), left_out=f"{agent}'s {name}")
    if kind == ASSUMED_TIER:
        cause = f"{agent}'s later turns are priced in the {name} tier, though it does not log whether a resume kept it"
        return Noticed(Problem(cause, "if a thread was resumed with fast mode off, it cost less than is shown"))
    cause = f"{agent}'s own token total for {name} is not the sum of its counts"
    return Noticed(Problem(cause, "the separate counts are used; upgrade Outlay if the agent's format has changed"))


def _disagreement(pricer: Pricer, context: RequestContext, quarter: int, cost: LoggedCost) -> float:
    """The agent's own figure over the list price; 0 if they agree, or cannot be compared."""
    tariff = pricer.tariff(context.model, context.provider, context.tier, context.region, quarter)
    if tariff is None or not (price := picodollars(tariff, context.kind, cost.counts)):
        return 0
    ratio = cost.dollars * 1e12 / price
    # A sum of calls is priced at the base rate, but some of them may have had a long context.
    explained = ratio > 1 and context.kind != REQUEST and len(tariff.brackets) > 1
    return 0 if explained or abs(ratio - 1) <= _COST_TOLERANCE else ratio
