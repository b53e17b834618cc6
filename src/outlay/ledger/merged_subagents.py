"""Lifts the floor that a missing subagent puts on a session, once another machine has supplied that subagent.

An export does not name the subagents that it holds. But it has an incomplete row of zeros for each that it lacks, so
one that holds a session from its start to past a subagent's launch, with no such row, holds that subagent.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence

from outlay.ledger.rows import sql_list
from outlay.ledger.store import Ledger
from outlay.logs.findings import LAST_INSTANT_MS, REQUEST, UNLOGGED, LoggedRequest, RequestContext

_AGENT, _FROM_VERSION = "claude", 3
"""The readers that say which subagents are missing."""


class _Held:
    """What an export holds of a session. `first_ms` and `last_ms` are of its main requests."""

    def __init__(self) -> None:
        self.first_ms, self.last_ms, self.is_outdated = LAST_INSTANT_MS, 0, False
        self.subagents: set[RequestContext] = set()
        self.missing: set[int] = set()


class ExportedSessions:
    """Gathers the sessions of one export, in any order."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._held = ledger, defaultdict[str, _Held](_Held)

    def add(self, context: RequestContext, logged: Sequence[LoggedRequest]) -> None:
        if context.agent != _AGENT:
            return
        held = self._held[context.session]
        held.is_outdated |= context.version < _FROM_VERSION
        if context.kind == UNLOGGED:
            held.missing.update(row[0] for row in logged if row[8])
        elif context.subagent:
            held.subagents.add(context)
        elif context.kind == REQUEST:
            times = [row[1] for row in logged]
            held.first_ms, held.last_ms = min(held.first_ms, *times), max(held.last_ms, *times)

    def save(self) -> set[RequestContext]:
        """Returns the contexts that must be settled again."""
        query = "INSERT OR IGNORE INTO merged_sessions VALUES (?, ?, ?, ?, ?)"
        changed = set()
        for session, held in self._held.items():
            for context in held.subagents if held.last_ms and not held.is_outdated else ():
                row = session, context.source, held.first_ms, held.last_ms, json.dumps(sorted(held.missing))
                if self._ledger.execute(query, row).rowcount:
                    changed.add(context)
        return changed


def settle_missing_subagents(ledger: Ledger, context_ids: Iterable[int]) -> set[int]:
    """Make each missing subagent's row incomplete just while nothing supplies it. Returns the contexts that changed."""
    query = f"""
        SELECT requests.id, incomplete,
               NOT EXISTS (SELECT 1 FROM subagents WHERE subagents.id = requests.id AND logged)
               AND NOT EXISTS (
                   SELECT 1 FROM merged_sessions AS held
                   WHERE held.session = strands.session AND requests.at_ms BETWEEN first_ms AND last_ms
                   AND requests.id NOT IN (SELECT value FROM json_each(missing))
                   AND NOT EXISTS (SELECT 1 FROM strands AS main JOIN requests AS earlier ON earlier.strand = main.id
                                   WHERE main.session = held.session AND main.kind = {REQUEST} AND NOT main.subagent
                                   AND earlier.at_ms < first_ms))
        FROM strands CROSS JOIN requests ON strand = strands.id
        WHERE session IN (SELECT session FROM strands WHERE id IN {sql_list(context_ids)})
        AND agent = '{_AGENT}' AND subagent AND kind = {UNLOGGED}
        AND input + cache_read + cache_write_5m + cache_write_1h + output + searches = 0
        -- A session's total may leave a row of zeros too, and another ledger may have settled this one.
        AND (incomplete OR EXISTS (SELECT 1 FROM subagents WHERE subagents.id = requests.id) OR source != ''
             AND NOT EXISTS (SELECT 1 FROM merged_excess WHERE session = strands.session AND id = requests.id))"""
    update = "UPDATE requests SET incomplete = ? WHERE id = ? RETURNING strand"
    changes = [(is_missing, id) for id, was, is_missing in ledger.execute(query) if was != is_missing]
    return {context_id for change in changes for (context_id,) in ledger.execute(update, change).fetchall()}
