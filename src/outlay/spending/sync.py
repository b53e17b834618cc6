"""Saves new logs to the ledger, before the agents delete them."""

from typing import Any, NamedTuple

from outlay.ledger.scan import Progress, scan, unread
from outlay.ledger.store import ledger_path, open_ledger
from outlay.ledger.tallies import request_count


class Synced(NamedTuple):
    ledger: str
    files: int
    files_read: int
    bytes_read: int
    new_requests: int
    requests: int
    """In the whole ledger."""
    unreadable_lines: int
    unreadable_files: int

    def to_json(self) -> dict[str, Any]:
        return self._asdict()


def sync(*, progress: Progress | None = None) -> Synced:
    """Read what is new in every agent's logs. Any number may run at once."""
    with open_ledger() as ledger:
        done = scan(ledger, progress=progress)
        return Synced(
            ledger_path(),
            done.files,
            done.files_read,
            done.bytes_read,
            done.new_requests,
            request_count(ledger),
            *unread(ledger),
        )
