"""Counts a subagent once, and as known, when one machine has its session and another has its log.

A machine that has a session's total, but not a subagent's log, exports that subagent's tokens as unlogged. The ledger
takes from such a row whatever it knows of the session's subagents beyond what the export knew. Two machines may share
a label, so that goes for its own source's too, except those from before the export begins: a filter left them out.

An export does not name the subagents that it holds. But it has an incomplete row of zeros for each that it lacks, so
one that holds a session from its start to past a subagent's launch, with no such row, holds that subagent.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Sequence

from outlay.ledger.rows import COUNT_COLUMNS, sql_list
from outlay.ledger.store import Ledger
from outlay.ledger.unlogged import counts_left, plain_name, sum_counts
from outlay.logs.findings import LAST_INSTANT_MS, REQUEST, UNLOGGED, Counts, LoggedRequest, RequestContext

_OF_SESSION = "FROM strands JOIN requests ON strand = strands.id WHERE session = ?"
_AGENT, _FROM_VERSION = "claude", 3
"""The readers that say which subagents are missing."""


class _Held:
    """What an export holds of a session. `first_ms` and `last_ms` are of its main requests."""

    def __init__(self) -> None:
        self.first_ms, self.last_ms, self.is_outdated = LAST_INSTANT_MS, 0, False
        self.subagents: set[RequestContext] = set()
        self.missing: set[int] = set()


class ExportedSubagents:
    """Gathers the unlogged rows, the subagents and the sessions of one export, in any order."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._since_ms = ledger, LAST_INSTANT_MS
        self._rows: list[tuple[RequestContext, int, int, Sequence[int]]] = []
        self._held = defaultdict[str, _Held](_Held)
        ledger.execute(f"CREATE TEMP TABLE IF NOT EXISTS exported_subagents (session, model, at_ms, {COUNT_COLUMNS})")
        ledger.execute("CREATE INDEX IF NOT EXISTS exported_subagents_by_session ON exported_subagents (session)")
        ledger.execute("DELETE FROM exported_subagents")

    def add(self, context: RequestContext, logged: Sequence[LoggedRequest]) -> None:
        times = [row[1] for row in logged]
        self._since_ms = min([self._since_ms, *times])
        held = self._held[context.session] if context.agent == _AGENT else _Held()
        held.is_outdated |= context.version < _FROM_VERSION
        if context.kind == UNLOGGED:
            self._rows += [(context, row[0], row[1], row[2:8]) for row in logged if not row[8]]
            held.missing.update(row[0] for row in logged if row[8])
        elif context.subagent:
            held.subagents.add(context)
            rows = [(context.session, context.model, *row[1:8]) for row in logged]
            self._ledger.executemany("INSERT INTO exported_subagents VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
        elif context.kind == REQUEST:
            held.first_ms, held.last_ms = min(held.first_ms, *times), max(held.last_ms, *times)

    def save(self) -> set[RequestContext]:
        """Call it once the export's requests are in the ledger. Returns the contexts that must be settled again."""
        changed = set()
        for context, id, at_ms, counts in self._rows:
            values = context.session, _reach_ms(self._ledger, context.session, at_ms)
            known = _used(self._ledger, context.model, "FROM exported_subagents WHERE session = ?", values)
            place = context.session, id, context.source, plain_name(context.model), at_ms
            if self._ledger.execute(
                """INSERT INTO merged_excess VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE
                   SET counts = excluded.counts, subagents = excluded.subagents, size = excluded.size,
                       since_ms = excluded.since_ms
                   WHERE (excluded.size, excluded.subagents, -excluded.since_ms) > (size, subagents, -since_ms)""",
                (*place, json.dumps(counts), json.dumps(known), sum(counts) + sum(known), self._since_ms),
            ).rowcount:
                changed.add(context)
        for session, held in self._held.items():
            for context in held.subagents if held.last_ms and not held.is_outdated else ():
                row = session, context.source, held.first_ms, held.last_ms, json.dumps(sorted(held.missing))
                if self._ledger.execute("INSERT OR IGNORE INTO merged_sessions VALUES (?, ?, ?, ?, ?)", row).rowcount:
                    changed.add(context)
        return changed


def settle_excess(ledger: Ledger, context_ids: Collection[int]) -> set[int]:
    """Work out the merged unlogged rows of these contexts' sessions again. Returns the contexts that changed."""
    return _settle_totals(ledger, context_ids) | _settle_missing(ledger, context_ids)


def _settle_totals(ledger: Ledger, context_ids: Collection[int]) -> set[int]:
    if not ledger.execute("SELECT 1 FROM merged_excess LIMIT 1").fetchone():
        return set()
    query = f"""SELECT session, id, source, model, at_ms, counts, subagents, since_ms FROM merged_excess
                WHERE session IN (SELECT session FROM strands WHERE id IN {sql_list(context_ids)}) ORDER BY at_ms, id"""
    taken: dict[tuple[str, str, str], Counts] = {}
    settled: dict[int, list[Counts]] = {}
    for session, id, source, model, at_ms, counts, subagents, since_ms in ledger.execute(query).fetchall():
        left, reach_ms = Counts(*json.loads(counts)), _reach_ms(ledger, session, at_ms)
        rows = f"{_OF_SESSION} AND subagent AND (source != ? OR at_ms >= ?)"
        held = _used(ledger, model, rows, (session, source, since_ms, reach_ms))
        if any(unseen := counts_left(held, Counts(*json.loads(subagents)))):
            # An earlier total of the session has taken its own subagents already.
            before = taken.get((session, source, model), Counts())
            exported, left = left, counts_left(left, counts_left(unseen, before))
            taken[session, source, model] = sum_counts([before, counts_left(exported, left)])
        settled.setdefault(id, []).append(left)
    update = f"""UPDATE requests SET ({COUNT_COLUMNS}) = (?2, ?3, ?4, ?5, ?6, ?7)
                 WHERE id = ?1 AND ({COUNT_COLUMNS}) != (?2, ?3, ?4, ?5, ?6, ?7)
                 AND (SELECT source FROM strands WHERE strands.id = strand) != '' RETURNING strand"""
    least = ((id, *min(each, key=lambda counts: (sum(counts), counts))) for id, each in settled.items())
    return {context_id for row in least for (context_id,) in ledger.execute(update, row).fetchall()}


def _reach_ms(ledger: Ledger, session: str, at_ms: int) -> int:
    """When the session was next taken up. A subagent may work on until then, and be in the total."""
    query = f"SELECT min(at_ms) {_OF_SESSION} AND NOT subagent AND kind = {REQUEST} AND at_ms > ?"
    return int(ledger.execute(query, (session, at_ms)).fetchone()[0] or LAST_INSTANT_MS)


def _used(ledger: Ledger, model: str, rows: str, values: Sequence[object]) -> Counts:
    """One model's part of some rows. The last of `values` is the instant before which they count."""
    sums = ", ".join(f"sum({name})" for name in Counts._fields)
    found = ledger.execute(f"SELECT model, {sums} {rows} AND at_ms < ? GROUP BY model", values)
    return sum_counts(counts for name, *counts in found if plain_name(name) == plain_name(model))


def _settle_missing(ledger: Ledger, context_ids: Collection[int]) -> set[int]:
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
