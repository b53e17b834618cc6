"""Finds the conversations behind a selection of spend: their requests in order, and the logs that they came from."""

import json
import os
from collections.abc import Collection, Iterator
from typing import NamedTuple

from outlay.ledger.queries import Selection, context_condition
from outlay.ledger.rows import COUNT_COLUMNS, NOT_EMPTY, Contexts, sql_list
from outlay.ledger.store import QUARTER_HOUR_MS, Ledger
from outlay.logs.agents import AGENTS
from outlay.logs.findings import RequestContext
from outlay.logs.locations import LINES

_OF_SESSIONS = "session IN (SELECT value FROM json_each(?))"

RequestRow = tuple[int, str, str, int, int, int, int, int, int, int]
"""`at_ms`, `message`, `line_id`, the context's id, and the six `Counts`."""


class Thread(NamedTuple):
    """The requests of a session, or of one of its subagents, that came from one log."""

    agent: str
    session: str
    subagent: bool
    copy: bool
    """The log is a fork's, which replays them."""
    born_ms: int
    paths: tuple[str, ...]
    """The log, or the databases that may be it. Empty if it is gone, or the requests were merged from an export."""

    @property
    def has_title(self) -> bool:
        """Whether the log's title is this session's."""
        return not (self.subagent or self.copy)


class Threads:
    """The threads of the sessions that have spend in a selection."""

    def __init__(self, ledger: Ledger, selection: Selection) -> None:
        self._ledger = ledger
        self.start_ms, self._end_ms = selection.span_ms
        where, values = context_condition(ledger, selection, "id")
        active = f"SELECT strand FROM sums WHERE quarter BETWEEN {self.start_ms // QUARTER_HOUR_MS} AND ?"
        if selection.sessions:
            active += " AND strand = id"
        query = f"SELECT id, session FROM strands WHERE {where} AND id IN ({active})"
        chosen = dict(ledger.execute(query, [*values, self._end_ms // QUARTER_HOUR_MS]))
        self.selected: Collection[int] = chosen.keys()
        """The ids of the selection's contexts. A thread may have others, such as those of another model."""
        self.contexts: dict[int, RequestContext] = {}
        self.context_ids: dict[Thread, list[int]] = {}
        with_id = Contexts(ledger).with_id
        for thread, ids in _threads(ledger, set(chosen.values())).items():
            if not self.selected.isdisjoint(ids):
                self.context_ids[thread] = ids
                self.contexts.update({id: with_id(id) for id in ids})

    def requests(self, thread: Thread) -> list[RequestRow]:
        """From the thread's start, whenever the selection begins, to the selection's end."""
        query = f"""SELECT at_ms, message, line_id, strand, {COUNT_COLUMNS} FROM requests
                    WHERE strand IN {sql_list(self.context_ids[thread])} AND at_ms < ? AND {NOT_EMPTY}
                    ORDER BY at_ms, input + cache_read + cache_write_5m + cache_write_1h"""
        return self._ledger.execute(query, [self._end_ms]).fetchall()


def _threads(ledger: Ledger, sessions: Collection[str]) -> dict[Thread, list[int]]:
    """Each thread of these sessions, with the ids of its contexts.

    A log that was rewritten, moved or compressed has been read under a new number, while its requests may keep the old.
    They then go with the log that has a context for the same session, born at the same instant.
    """
    paths: dict[tuple[str, int], tuple[str, ...]] = {}
    for agent, log, path in ledger.execute("SELECT agent, log, path FROM logs ORDER BY path"):
        if agent in AGENTS:
            paths[agent, log] = *paths.get((agent, log), ()), os.fsdecode(path)
    query = f"SELECT id, log, source, agent, session, subagent, copy, born_ms FROM strands WHERE {_OF_SESSIONS}"
    contexts = []
    for id, log, source, agent, session, subagent, copy, born_ms in ledger.execute(query, [json.dumps(list(sessions))]):
        thread = Thread(agent, session, bool(subagent), bool(copy), born_ms, ())
        contexts.append((id, () if source else paths.get((agent, log), ()), source, thread))
    present = {thread: own for _, own, _, thread in contexts if own}
    threads: dict[Thread, list[int]] = {}
    for id, own, source, thread in contexts:
        if not source and not (own and AGENTS[thread.agent].format_of(own[0]) == LINES):
            own = present.get(thread, ())  # also where each message has a file of its own
        threads.setdefault(thread._replace(paths=own), []).append(id)
    return threads


def main_threads(ledger: Ledger, sessions: Collection[str]) -> list[Thread]:
    """The sessions' own threads that still have a log, the first born first."""
    found = (thread for thread in _threads(ledger, sessions) if thread.paths and thread.has_title)
    return sorted(found, key=lambda thread: thread.born_ms)


def first_requests(ledger: Ledger, sessions: Collection[str]) -> Iterator[tuple[str, int, str, str]]:
    """Each session, with the instant, agent and working folder of its first request."""
    query = f"""SELECT session, min((SELECT min(at_ms) FROM requests WHERE strand = strands.id)), agent, cwd
                FROM strands WHERE {_OF_SESSIONS} GROUP BY session"""
    return ledger.execute(query, [json.dumps(list(sessions))])
