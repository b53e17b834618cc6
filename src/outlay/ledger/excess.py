"""Derives what Claude Code's running totals hold beyond its logged requests: compaction, titles, side questions.

For each total in turn, the excess is that total less all that the ledger already has for it, earlier excess
included. Wherever it is unclear what a total covers, more is subtracted: the excess may be low, but never doubles.
"""

import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from outlay.ledger.rows import COUNT_COLUMNS, Strands, insert_rows
from outlay.ledger.store import Ledger
from outlay.logs.findings import EXCESS, LAST_INSTANT_MS, Counts, identity

_NONE: Counts = (0, 0, 0, 0, 0, 0)


class Total(NamedTuple):
    at_ms: int
    session: str
    started_ms: int
    parent: str
    strand: int
    models: str


class Spent(NamedTuple):
    at_ms: int
    session: str
    model: str
    subagent: bool
    derived: bool
    counts: Counts


def derive_excess(ledger: Ledger, strands: Strands, sessions_query: str) -> set[int]:
    """Derive again for the sessions that a query names, and their forks. Returns the strands that changed."""
    named = f"SELECT session FROM totals WHERE session IN ({sessions_query}) OR parent IN ({sessions_query})"
    waiting, changed = {session for (session,) in ledger.execute(named)}, set[int]()
    while waiting:
        totals = _family(ledger, waiting.pop())
        waiting -= {total.session for total in totals}
        changed |= _derive(ledger, strands, totals)
    return changed


def _family(ledger: Ledger, session: str) -> list[Total]:
    """The totals of a session and of all that it is related to by forking, oldest first."""
    query = f"""SELECT {", ".join(Total._fields)} FROM totals WHERE session = ?1 OR parent = ?1
                OR started_ms IN (SELECT started_ms FROM totals WHERE session = ?1 AND started_ms)"""
    totals: set[Total] = set()
    visited = {""}
    while unvisited := {session, *(name for total in totals for name in (total.session, total.parent))} - visited:
        visited |= unvisited
        totals.update(Total(*row) for name in unvisited for row in ledger.execute(query, (name,)))
    return sorted(totals, key=lambda total: (total.at_ms, bool(total.parent), _size(total), total))


def _size(total: Total) -> int:
    return sum(map(sum, json.loads(total.models).values()))


def _derive(ledger: Ledger, strands: Strands, totals: Sequence[Total]) -> set[int]:
    sessions = {name for total in totals for name in (total.session, total.parent)} - {""}
    spent = [row for session in sorted(sessions) for row in _logged(ledger, session)]
    changed: set[int] = set()
    for total in totals:
        covered = _covered(total, totals, spent)
        # Another machine may lack the other files, and find an excess. A row of zeros tells a merge that there is none.
        spans_files = any(row.subagent or row.session != total.session for row in covered)
        for model, counts in _excess(json.loads(total.models), covered):
            id = identity(f"claude total {total.session} {total.models} {_plain_name(model)}")
            changed.update(strand for (strand,) in ledger.execute("SELECT strand FROM requests WHERE id = ?", (id,)))
            ledger.execute("DELETE FROM requests WHERE id = ?", (id,))
            if (any(counts) or spans_files) and 0 < total.at_ms < LAST_INSTANT_MS:
                strand = strands.id_of(strands.with_id(total.strand)._replace(model=model, kind=EXCESS))
                insert_rows(ledger, strand, [(id, total.at_ms, *counts, 0, "", "")])
                spent.append(Spent(total.at_ms, total.session, model, False, True, counts))
                changed.add(strand)
    return changed


def _logged(ledger: Ledger, session: str) -> Iterator[Spent]:
    query = f"""SELECT at_ms, model, subagent, {COUNT_COLUMNS} FROM strands JOIN requests ON strand = strands.id
                WHERE session = ? AND kind != {EXCESS}"""
    return (Spent(row[0], session, row[1], row[2], False, row[3:]) for row in ledger.execute(query, (session,)))


def _covered(total: Total, totals: Sequence[Total], spent: Sequence[Spent]) -> list[Spent]:
    """The rows that a total includes: its session's so far, and its ancestors' up to each fork."""
    main = [row for row in spent if not (row.subagent or row.derived)]
    # A subagent may work on after the session's last line, until the session is next taken up.
    resumed = (row.at_ms for row in main if row.session == total.session and row.at_ms > total.at_ms)
    reach = {total.session: min(resumed, default=math.inf) - 1}
    parents = {each.session: each.parent for each in totals if each.parent}
    child, forked_ms = total.session, total.at_ms
    while (parent := parents.get(child)) and parent not in reach:
        forked_ms = min([forked_ms, *(row.at_ms for row in main if row.session == child)])
        reach[parent], child = forked_ms, parent
    for other in totals:  # a fork that names no parent still shares its start
        if total.started_ms and other.started_ms == total.started_ms and other.session not in parents:
            reach.setdefault(other.session, forked_ms)
    covered = [row for row in spent if row.at_ms <= reach.get(row.session, 0)]
    if total.started_ms <= total.at_ms and sum(sum(row.counts) for row in covered) > _size(total):
        # It began afresh, after a killed run or an older version.
        return [row for row in covered if row.at_ms >= total.started_ms]
    return covered


def _excess(models: dict[str, Counts], covered: Sequence[Spent]) -> Iterator[tuple[str, Counts]]:
    totals = _by_model((name, counts) for name, counts in models.items())
    known = _by_model((row.model, row.counts) for row in covered)
    # A gateway may answer under another name than it was asked for. Searches run on another model than their caller.
    unmatched = _sum(counts for key, (_, counts) in known.items() if key not in totals)
    searches = sum(row.counts[5] for row in covered)
    for key, (name, total) in sorted(totals.items(), key=lambda item: -sum(item[1][1])):
        name, counts = known.get(key, (name, _NONE))
        left = _less(total, counts)
        left, unmatched = _less(left, unmatched), _less(unmatched, left)
        yield name, (*left[:5], max(0, total[5] - searches))
        searches = max(0, searches - total[5])


def _by_model(rows: Iterable[tuple[str, Counts]]) -> dict[str, tuple[str, Counts]]:
    """For each model, one of its spellings and its sum."""
    spelled: dict[str, list[Counts]] = {}
    for name, counts in rows:
        spelled.setdefault(name, []).append(counts)
    models: dict[str, tuple[str, Counts]] = {}
    for name, each in sorted(spelled.items()):
        first, before = models.get(_plain_name(name), (name.partition("[")[0], _NONE))
        models[_plain_name(name)] = first, _sum([before, *each])
    return models


def _plain_name(model: str) -> str:
    """A total names the model as it was asked for: `us.anthropic.claude-x-20250101-v1:0[1m]` answers as `claude-x`."""
    return re.sub(r"^.*(?=claude-)|[-@]\d{8}.*|-v\d+(:\d+)?|\[.*", "", model.lower())


def _sum(counts: Iterable[Counts]) -> Counts:
    fresh, read, short, long, output, searches = map(sum, zip(_NONE, *counts, strict=True))
    return fresh, read, short, long, output, searches


def _less(total: Counts, known: Counts) -> Counts:
    """What is left, if anything. Cache writes are one pool, since either side may not say how long they last."""
    fresh, read, _, long, output, searches = (max(0, a - b) for a, b in zip(total, known, strict=True))
    written = max(0, total[2] + total[3] - known[2] - known[3])
    return fresh, read, max(0, written - long), min(long, written), output, searches
