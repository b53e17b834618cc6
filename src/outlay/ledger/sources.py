"""The merged sources: which is this machine's own, and removing one without the requests that another holds too."""

import json
from collections.abc import Collection, Sequence
from contextlib import suppress

from outlay.ledger.deduplicate import remove_requests
from outlay.ledger.rows import COUNT_COLUMNS, Contexts, sql_list
from outlay.ledger.store import Busy, Ledger, set_setting, setting, writing
from outlay.ledger.writer import Writer
from outlay.logs.findings import LoggedRequest, RequestContext

_COLUMNS = f"requests.id, at_ms, {COUNT_COLUMNS}, incomplete"
_KEEP = f"INSERT OR IGNORE INTO shared_requests (strand, id, at_ms, {COUNT_COLUMNS}, incomplete)"


def merged_sources(ledger: Ledger) -> list[str]:
    """Those that hold any request, even if all are credited to others."""
    query = """SELECT DISTINCT source FROM strands WHERE source != '' AND (id IN (SELECT strand FROM shared_requests)
               OR EXISTS (SELECT 1 FROM requests WHERE strand = strands.id))"""
    return sorted(source for (source,) in ledger.execute(query))


def note_own_label(ledger: Ledger, label: str) -> None:
    """Remember the label that this machine exports under, unless that means waiting for another writer."""
    if setting(ledger, "own label") != label:
        with suppress(Busy), writing(ledger, wait=False):
            set_setting(ledger, "own label", label)


def removed_sources(ledger: Ledger) -> set[str]:
    """Those that were removed, and not merged again since."""
    return set(json.loads(setting(ledger, "removed sources") or "[]"))


def note_sources(ledger: Ledger, added: Collection[str], removed: Collection[str], local: str | None) -> None:
    """Remember what a merge did, for `removed_sources` and `local_name`."""
    gone = {*removed_sources(ledger), *removed}.difference(added)
    set_setting(ledger, "removed sources", json.dumps(sorted(gone)))
    own = setting(ledger, "own label")
    if local or own in added:
        set_setting(ledger, "local name", local or own)
    elif setting(ledger, "local name") in gone:
        set_setting(ledger, "local name", None)


def keep_shared(
    ledger: Ledger, contexts: Contexts, source: str, groups: Sequence[tuple[RequestContext, Sequence[LoggedRequest]]]
) -> None:
    """Before one source's requests are added, keep both accounts of each that another source holds too."""
    ids = str([request[0] for _, logged in groups for request in logged])
    ledger.execute(
        f"""{_KEEP} SELECT strand, {_COLUMNS} FROM requests CROSS JOIN strands ON strands.id = strand
            WHERE requests.id IN (SELECT value FROM json_each(?)) AND source != ?
            AND NOT EXISTS (SELECT 1 FROM shared_requests WHERE id = requests.id)""",
        (ids, source),
    )
    if not ledger.execute("SELECT 1 FROM shared_requests LIMIT 1").fetchone():
        return
    query = "SELECT id FROM shared_requests WHERE id IN (SELECT value FROM json_each(?))"
    if shared := {id for (id,) in ledger.execute(query, (ids,))}:
        rows = [(contexts.id_of(each), *row[:9]) for each, logged in groups for row in logged if row[0] in shared]
        ledger.executemany(f"{_KEEP} VALUES (?{', ?' * 9})", rows)


def remove_sources(ledger: Ledger, writer: Writer, sources: Collection[str]) -> None:
    """Delete their requests, and make each that was shared again from the accounts that remain.

    One that this machine has logged stays as it is, with the fullest counts that any source gave.
    """
    named, contexts = f"source IN ({', '.join('?' * len(sources))})", Contexts(ledger)
    removed = [id for (id,) in ledger.execute(f"SELECT id FROM strands WHERE {named}", [*sources])]
    theirs = f"strand IN {sql_list(removed)}"
    query = f"""SELECT requests.id FROM requests CROSS JOIN strands ON strands.id = strand
                WHERE requests.id IN (SELECT id FROM shared_requests WHERE {theirs}) AND source != ''"""
    shared = [id for (id,) in ledger.execute(query)]
    writer.revisit([*removed, *remove_requests(ledger, shared)])
    ledger.execute(f"DELETE FROM requests WHERE {theirs}")
    ledger.execute(f"DELETE FROM shared_requests WHERE {theirs}")
    for table in ("merged_excess", "merged_sessions"):
        ledger.execute(f"DELETE FROM {table} WHERE {named}", [*sources])
    remaining: dict[int, list[LoggedRequest]] = {}
    query = f"SELECT strand, {_COLUMNS}, '', '' FROM shared_requests AS requests WHERE id IN {sql_list(shared)}"
    for row in ledger.execute(query):
        remaining.setdefault(row[0], []).append(row[1:])
    for context_id, logged in remaining.items():
        writer.add(contexts.with_id(context_id), logged)
    ledger.execute("DELETE FROM charges WHERE NOT EXISTS (SELECT 1 FROM requests WHERE id = charges.id)")
