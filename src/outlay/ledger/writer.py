"""Writes what the readers found, or what another machine exported, and keeps all that is derived from it in step."""

import json
from collections.abc import Iterable, Sequence

from outlay.ledger.branches import assign_branches
from outlay.ledger.deduplicate import add_requests, drop_repeated_messages, relate_sessions, remove_requests
from outlay.ledger.merged_subagents import settle_excess
from outlay.ledger.notices import add_notices
from outlay.ledger.rows import Contexts, sql_list
from outlay.ledger.store import Ledger, set_setting, setting
from outlay.ledger.totals import Pricer, refresh_sums
from outlay.ledger.unlogged import derive_unlogged
from outlay.logs.findings import REQUEST, Findings, LoggedRequest, RequestContext, SessionTotal
from outlay.pricing.book import PriceBook


class Writer:
    """The writing side of a transaction. Call `update_derived` before each commit."""

    def __init__(self, ledger: Ledger, book: PriceBook) -> None:
        self._ledger, self._book = ledger, book
        self._contexts, self._pricer = Contexts(ledger), Pricer(book)
        self._changed: set[int] = set()
        """The ids of the contexts whose derived rows are out of date."""
        self._prompted: set[int] = set()
        """Those that have new prompts."""
        self.new_requests = 0

    def add_findings(self, found: Findings, log: int, version: int) -> None:
        if found.withdrawn:
            self._changed |= remove_requests(self._ledger, found.withdrawn)
        for fork, parent in found.forks:
            relate_sessions(self._ledger, fork, parent)
        for context, logged in found.requests.items():
            self.add(context._replace(log=log, version=version), logged)
        for context, sent in found.prompts.items():
            self._add_prompts(context, sent)
        for total in found.totals:
            self._add_total(total._replace(context=total.context._replace(version=version)))
        for context, *link in found.pull_requests:
            row = self._contexts.id_of(context._replace(log=log, version=version)), *link
            self._ledger.execute("INSERT OR IGNORE INTO pull_requests VALUES (?, ?, ?, ?)", row)
        self._changed |= add_notices(self._ledger, self._contexts, self._pricer, found, log, version)

    def add(self, context: RequestContext, logged: Sequence[LoggedRequest]) -> None:
        added, changed = add_requests(self._ledger, self._contexts, context, logged)
        self._changed |= changed
        if context.kind == REQUEST:
            self.new_requests += added

    def _add_prompts(self, context: RequestContext, sent: Sequence[tuple[int, int]]) -> None:
        id, precedence = self._contexts.id_of(context), f"{context.copy:d} {context.born_ms:015} {context.session}"
        self._prompted.add(id)
        self._ledger.executemany(
            """INSERT INTO prompts VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE
               SET strand = excluded.strand, at_ms = excluded.at_ms, precedence = excluded.precedence
               WHERE (excluded.precedence, excluded.at_ms) < (precedence, at_ms)""",
            [(prompt, id, at_ms, precedence) for prompt, at_ms in sent],
        )

    def _add_total(self, total: SessionTotal) -> None:
        id = self._contexts.id_of(total.context)
        models = json.dumps(total.models, sort_keys=True)
        self._ledger.execute(
            """INSERT INTO totals VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE
               SET at_ms = excluded.at_ms, parent = excluded.parent, strand = excluded.strand
               WHERE excluded.at_ms <= at_ms""",
            (total.context.session, models, total.at_ms, total.started_ms, total.parent, id),
        )
        self._changed.add(id)

    def remove_disproved(self) -> None:
        """Drop what an older reader found in a log that a newer one has read through without finding it."""
        query = """SELECT id FROM strands JOIN logs USING (log)
                   WHERE log != 0 AND stamp != '' AND strands.version < logs.version"""
        outdated = [id for (id,) in self._ledger.execute(query)]
        self._ledger.execute(f"DELETE FROM requests WHERE strand IN {sql_list(outdated)}")
        self._changed.update(outdated)

    def revisit(self, context_ids: Iterable[int]) -> None:
        """Have `update_derived` go over these contexts."""
        self._changed.update(context_ids)

    def revisit_all(self) -> None:
        """Have `update_derived` go over every context, as it must after some migrations."""
        self.revisit(id for (id,) in self._ledger.execute("SELECT id FROM strands"))

    def update_derived(self) -> None:
        """Assign branches, drop repeated messages, derive the unlogged spend, and add up the sums, in that order."""
        ledger = self._ledger
        written = self._changed | assign_branches(ledger, self._contexts, self._changed | self._prompted)
        changes_before = ledger.total_changes
        self._changed = written | drop_repeated_messages(ledger, written)
        self.new_requests = max(0, self.new_requests - (ledger.total_changes - changes_before))
        self._changed |= derive_unlogged(ledger, self._contexts, written) | settle_excess(ledger, written)
        if setting(ledger, "prices") != self._book.version:
            set_setting(ledger, "prices", self._book.version)
            refresh_sums(ledger, self._pricer, None)
        else:
            refresh_sums(ledger, self._pricer, self._changed)
        self._changed, self._prompted = set(), set()
