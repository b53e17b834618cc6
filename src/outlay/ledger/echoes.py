"""Drops rows that repeat a message under another id: a side question's replay, or a migration's stale copy."""

from outlay.ledger.store import Ledger

_FAMILY = "WITH RECURSIVE family(name) AS ({} UNION SELECT other FROM kin JOIN family ON session = name)"


def note_kin(ledger: Ledger, one: str, other: str) -> None:
    """Two sessions hold one request. It is credited to only one, but either may echo it."""
    ledger.execute("INSERT OR IGNORE INTO kin VALUES (?1, ?2), (?2, ?1)", (one, other))


def drop_echoes(ledger: Ledger, sessions_query: str) -> set[int]:
    """In the sessions that a query names, and their kin. Returns the strands that changed."""
    suspects = (
        f"{_FAMILY.format(sessions_query)} SELECT id, session, echo FROM strands WHERE session IN family AND echo"
    )
    drop = f"""DELETE FROM requests WHERE strand = ?1 AND message != '' AND message IN (
                   {_FAMILY.format("SELECT ?2")} SELECT message FROM requests
                   WHERE strand IN (SELECT id FROM strands WHERE session IN family AND echo < ?3))"""
    return {strand[0] for strand in ledger.execute(suspects).fetchall() if ledger.execute(drop, strand).rowcount}
