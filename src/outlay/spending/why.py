"""Where a selection of spend went: its causes, its dearest steps, and what could be saved."""

from collections.abc import Callable, Iterable, Mapping
from datetime import tzinfo

from outlay.core.money import from_picodollars
from outlay.ledger.queries import Spend, Totals, instant_of
from outlay.ledger.scan import Progress
from outlay.pricing.book import load_prices
from outlay.spending import causes
from outlay.spending.causes import Event, Evidence, Split
from outlay.spending.filters import Names, When, check_top, parse_filters
from outlay.spending.gaps import Gaps
from outlay.spending.session_causes import Detail, split_sessions
from outlay.spending.sessions import Session, find_sessions, without_secrets
from outlay.spending.sync import current_ledger
from outlay.spending.why_report import Cause, ContextGrowth, Saving, SessionCauses, Step, UnpricedCause, Why

_LEAST_SAVING, _LEAST_START = 0.01, 0.2
"""The shares of the total at which a saving, and the context that sessions start with, are worth naming."""
_MOST_SAVINGS = 4


def why(
    *,
    since: When = None,
    until: When = None,
    timezone: str | tzinfo | None = None,
    agent: Names = None,
    project: Names = None,
    session: Names = None,
    branch: Names = None,
    model: Names = None,
    source: Names = None,
    top: int | None = 5,
    titles: bool = True,
    progress: Progress | None = None,
) -> Why:
    """Split the spend that `usage` reports for these filters by cause. The causes add up to its known cost exactly.

    `top` is how many of the dearest sessions to list, each with its own causes; None lists all. Without `titles` the
    report holds no title, file name, command or prompt.
    """
    check_top(top)
    filters = parse_filters(since, until, timezone, agent, project, session, branch, model, source)
    book, detail = load_prices(), Detail()
    with current_ledger(book, progress) as ledger:
        selection = filters.selection(ledger)
        spend = Spend(ledger, selection, book)
        spent = {id: totals for (id,), totals in spend.by(["session"])}
        total = Totals.sum(spent.values())
        caveats = tuple(Gaps.of(ledger, spend, total).caveats())
        splits = split_sessions(ledger, selection, book, progress, detail=detail)
        dearest = sorted(spent, key=lambda id: (-spent[id].cost_picodollars, -spent[id].prompt, id))[:top]
        evidence, findings = detail.evidence, detail.evidence.findings
        steps = evidence.steps or detail.unpriced_evidence.steps
        named = {*dearest, *(event.session for event in steps), *(each.dearest.session for each in findings.values())}
        sessions = find_sessions(ledger, named, filters.zone)
    if titles:
        sessions = {id: each._replace(title=splits[id].title) for id, each in sessions.items()}
    whole = _added_up(splits.values(), lambda cause: cause)
    lost = _dearest_first({kind: each.cost for kind, each in findings.items()})
    points = tuple((instant_of(at_ms), tokens) for at_ms, tokens in sorted(detail.context))
    subagents = sorted(detail.subagents, key=lambda each: (-each.cost, each.name, each.requests))
    return Why(
        cost=total.cost,
        requests=total.requests,
        causes=_causes(whole, total),
        servers=_causes(_added_up([whole], causes.server_of), total),
        unpriced=tuple(
            UnpricedCause(cause, detail.unpriced.tokens[cause], carried)
            for cause, carried in _dearest_first(detail.unpriced.costs)
        ),
        cache_misses={kind: from_picodollars(cost) for kind, cost in lost if kind in causes.MISS_REASONS},
        sessions=tuple(SessionCauses(sessions[id], spent[id].cost, _causes(splits[id], spent[id])) for id in dearest),
        session_count=len(spent),
        steps=tuple(_step(event, sessions, titles, priced=bool(evidence.steps)) for event in steps),
        context=ContextGrowth(points, detail.compactions) if points else None,
        subagents=tuple(each if titles else each._replace(name="") for each in subagents),
        savings=_savings(evidence, whole, total, sessions, titles),
        since=filters.since,
        until=filters.until,
        timezone=filters.zone_name,
        filters=filters.named(selection),
        prices=book.version,
        caveats=caveats,
    )


def _dearest_first(costs: Mapping[str, int]) -> list[tuple[str, int]]:
    return sorted(((name, cost) for name, cost in costs.items() if cost), key=lambda item: (-item[1], item[0]))


def _added_up(splits: Iterable[Split], name_of: Callable[[str], str]) -> Split:
    """Each cause under the name that `name_of` gives it, if it gives one."""
    whole = Split()
    for split in splits:
        for cause, cost in split.costs.items():
            if name := name_of(cause):
                whole.add(name, cost, split.tokens[cause])
    return whole


def _causes(split: Split, total: Totals) -> tuple[Cause, ...]:
    return tuple(
        Cause(
            name,
            from_picodollars(cost),
            split.tokens[name],
            share=cost / total.cost_picodollars,
            floor=bool(total.unpriced or (total.incomplete and name in causes.OF_OUTPUT)),
        )
        for name, cost in _dearest_first(split.costs)
    )


def _step(event: Event, sessions: Mapping[str, Session], named: bool, priced: bool = True) -> Step:
    return Step(
        tool=event.step.tool if event.step else "",
        target=without_secrets(event.step.target) if event.step and named else "",
        session=sessions[event.session],
        at=instant_of(event.at_ms),
        tokens=event.tokens,
        requests=event.requests,
        cost=from_picodollars(event.cost) if priced else None,
        idle_seconds=event.idle_ms / 1000,
    )


def _savings(
    evidence: Evidence, whole: Split, total: Totals, sessions: Mapping[str, Session], named: bool
) -> tuple[Saving, ...]:
    savings = [
        Saving(kind, from_picodollars(each.cost), each.count, _step(each.dearest, sessions, named))
        for kind, each in sorted(evidence.findings.items())
        if kind != causes.COMPACTION and each.cost >= total.cost_picodollars * _LEAST_SAVING
    ]
    if (starts := evidence.starts) and whole.costs[causes.START] >= total.cost_picodollars * _LEAST_START:
        for_a_thousand = sum(cost * min(1000, tokens) // tokens for tokens, cost in starts)
        median = sorted(tokens for tokens, _ in starts)[len(starts) // 2]
        savings.append(Saving(causes.START, from_picodollars(for_a_thousand), len(starts), None, median))
    return tuple(sorted(savings, key=lambda saving: -saving.cost)[:_MOST_SAVINGS])
