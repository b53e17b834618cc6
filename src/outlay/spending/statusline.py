"""The figures for Claude Code's status bar. It runs after every message, so it imports and reads the least it can."""

import os
import sys
import time
from contextlib import suppress
from decimal import Decimal
from typing import Any, NamedTuple

from outlay.core.dates import day_of, start_of
from outlay.core.money import EXACT, Cost, from_picodollars, plain, share
from outlay.ledger.scan import bytes_behind, changed_among, read_files, was_scanned
from outlay.ledger.store import QUARTER_HOUR_MS, Busy, Ledger, ledger_path, open_ledger, setting
from outlay.logs.agents import transcript_files

_MOST_BYTES_TO_READ = 32 << 20
_SYNC_EVERY_SECONDS = 60
_QUARTER_HOUR_SECONDS = QUARTER_HOUR_MS // 1000


class Status(NamedTuple):
    """List prices of this machine's requests."""

    session: Cost | None
    """None if no session was named, or its transcript is still to be read."""
    today: Cost | None
    """None until a first scan has finished."""
    per_hour: Decimal | None
    """The known spend of about the last hour, as a rate."""

    def to_json(self) -> dict[str, Any]:
        return {
            "session": self.session and self.session.to_json(),
            "today": self.today and self.today.to_json(),
            "per_hour": None if self.per_hour is None else plain(self.per_hour),
        }


def statusline(session: str = "", transcript: str | os.PathLike[str] = "", *, background: bool = True) -> Status:
    """Read what is new in one transcript, and answer at once.

    It never waits for another writer. All other logs are left to an `outlay sync` that it starts in the background,
    at most once a minute, unless `background` is false.
    """
    now = time.time()
    with open_ledger() as ledger:
        current = not transcript or _catch_up(ledger, os.fspath(transcript))
        own = _spent(ledger, "strand IN (SELECT id FROM strands WHERE session = ?)", session) if session else None
        today, per_hour = _recent(ledger, int(now)) if was_scanned(ledger) else (None, None)
    if background:
        _sync_in_background(now)
    return Status(own if current or own != Cost() else None, today, per_hour)


def _catch_up(ledger: Ledger, transcript: str) -> bool:
    """Whether the ledger now holds all of the transcript. Any long job is left to the background."""
    try:
        files = changed_among(ledger, transcript_files(transcript, "claude"))
    except FileNotFoundError:  # it is not written until the first prompt
        return True
    if not files:
        return True
    from outlay.pricing.book import load_prices

    book = load_prices()
    if bytes_behind(ledger, files) > _MOST_BYTES_TO_READ or setting(ledger, "prices") not in (None, book.version):
        return False
    try:
        read_files(ledger, files, book, wait=False)
    except Busy:
        return False
    return True


def _recent(ledger: Ledger, now: int) -> tuple[Cost, Decimal]:
    """Today's spend, and the hourly rate over this quarter hour and the three before it."""
    midnight, quarter = int(start_of(day_of(now, None), None).timestamp()), now // _QUARTER_HOUR_SECONDS
    today = _spent(ledger, "quarter BETWEEN ? AND ?", midnight // _QUARTER_HOUR_SECONDS, quarter)
    lately = _spent(ledger, "quarter BETWEEN ? AND ?", quarter - 3, quarter)
    seconds = now - (quarter - 3) * _QUARTER_HOUR_SECONDS
    return today, share(EXACT.multiply(lately.known, 3600), seconds)


def _spent(ledger: Ledger, condition: str, *values: object) -> Cost:
    query = f"""SELECT sum(cost_micro), sum(cost_pico), sum(unpriced) FROM sums
                CROSS JOIN strands ON strands.id = strand WHERE source = '' AND {condition}"""
    micro, pico, unpriced = (value or 0 for value in ledger.execute(query, values).fetchone())
    return Cost(from_picodollars(micro * 10**6 + pico), unpriced)


def _sync_in_background(now: float) -> None:
    marker = ledger_path() + ".synced"
    with suppress(FileNotFoundError):
        if abs(now - os.path.getmtime(marker)) < _SYNC_EVERY_SECONDS:
            return
    open(marker, "wb").close()
    os.utime(marker)
    import subprocess

    subprocess.Popen(
        [sys.executable, "-P", "-m", "outlay", "sync"],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # Claude Code cancels a status command when the next is due
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )
