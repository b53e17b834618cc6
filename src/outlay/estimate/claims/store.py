"""Which requests a repository's cycles, or its attempts, have already taken.

Claims are kept outside the ledger, so they outlive a rebuild of it, and once a repository, so its worktrees share
them. A claim and the record that it stands for are in two files. To keep them in step through a kill, a change is
staged first, with a mark by which its record can be recognised; it is applied only once that record is on disk.
"""

import json
import os
import sqlite3
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from filelock import FileLock, Timeout

from outlay.core.errors import OutlayError
from outlay.files.git import git_folder_of
from outlay.ledger.migrations import migrate

SET_ASIDE = ""
"""The owner of requests that were marked as unrelated work."""
WITHOUT_GIT = ".aria/estimator/claims"
"""Where a project that is no git repository keeps its claims."""

_WAIT_SECONDS = 120
_CREATE_TABLES = """
-- What has been counted of each request. It can be less than the ledger now holds, or, for a derived row, more.
CREATE TABLE claims (
    request TEXT PRIMARY KEY, session TEXT NOT NULL, derived INTEGER NOT NULL, owner TEXT NOT NULL,
    input INTEGER, cache_read INTEGER, cache_write_5m INTEGER, cache_write_1h INTEGER, output INTEGER, searches INTEGER
) WITHOUT ROWID;
CREATE INDEX claims_by_session ON claims (session);
-- Sessions with nothing left to take while their totals in the ledger still match, so that they need not be read.
CREATE TABLE settled (session TEXT PRIMARY KEY, totals TEXT NOT NULL) WITHOUT ROWID;
-- One row each at most, of JSON: see Start and Change.
CREATE TABLE start (value TEXT NOT NULL);
CREATE TABLE staged (file TEXT NOT NULL, mark TEXT NOT NULL, change TEXT NOT NULL);
"""
_ADD_BACKUPS_AND_FACTS = """
-- See Backup. A record that has grown has a row for each size.
CREATE TABLE backups (
    cycle_id TEXT NOT NULL, work NUMERIC NOT NULL, file TEXT NOT NULL, record TEXT NOT NULL,
    PRIMARY KEY (cycle_id, work)
);
-- Single values, as JSON: see Claims.fact.
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
"""
_ADD_OLDER = """
-- See Older. Some stores of version 2 have the table already.
CREATE TABLE IF NOT EXISTS older (session TEXT PRIMARY KEY, totals TEXT NOT NULL, requests TEXT NOT NULL);
-- The others have a list of sessions in the place of Start.is_listed. Without it, the next capture fills the table.
UPDATE start SET value = json_remove(value, '$[4]') WHERE json_type(value, '$[4]') = 'object';
UPDATE staged SET change = json_remove(change, '$[2][4]') WHERE json_type(change, '$[2][4]') = 'object';
"""
_MIGRATIONS = (_CREATE_TABLES, _ADD_BACKUPS_AND_FACTS, _ADD_OLDER)
_READ_EVERYTHING = (
    (1, "SELECT request, session, derived, owner FROM claims"),
    (1, "SELECT input, cache_read, cache_write_5m, cache_write_1h, output, searches FROM claims"),
    (1, "SELECT session, totals FROM settled"),
    (1, "SELECT json(value) FROM start"),
    (1, "SELECT json(file), mark, json(change) FROM staged"),
    (2, "SELECT cycle_id, work, json(file), json(record) FROM backups"),
    (2, "SELECT name, json(value) FROM facts"),
    (3, "SELECT session, totals, requests FROM older"),
)
"""Queries that fail on a damaged name or value, which SQLite's own check misses. Each comes after its version."""

Amount = tuple[int, ...]
"""Input, cache reads, five-minute and one-hour cache writes, output, searches."""
Book = Literal["cycles", "attempts"]
"""Which claims: cycles and attempts each have their own, since one request may count toward one of each."""
HoldsRecord = Callable[[Path, str], bool]
"""Whether a file holds the record that has this mark."""


class Claim(NamedTuple):
    """How much of a request was counted, and under which cycle or attempt."""

    request: str
    session: str
    derived: bool
    owner: str
    amount: Amount


class Start(NamedTuple):
    """Where the first capture began, and so what it left out. Instants are in milliseconds since 1970."""

    counted_until: int = -1
    """Requests up to here were counted before there were claims, and are never taken."""
    aside_until: int = -1
    """Requests up to here are older work, which is taken only if asked for."""
    whole_sessions: Sequence[str] = ()
    """The sessions that `aside_until` does not apply to."""
    by_branch: bool = False
    """Whether naming a branch reaches older work. It does until something is taken without naming anything."""
    is_listed: bool = False
    """Whether the requests up to those limits are listed, as `Older`. Before version 3 they were not."""

    @property
    def until(self) -> int:
        return max(self.counted_until, self.aside_until)

    def age_of(self, session: str, instant: int) -> Literal["counted", "older", "current"]:
        """By its time, whether a request was counted before there were claims, is older work, or may be taken."""
        if instant <= self.counted_until:
            return "counted"
        return "older" if instant <= self.aside_until and session not in self.whole_sessions else "current"


class Older(NamedTuple):
    """The requests that a session had up to the start.

    One that is logged later with so early a time, as a wrong clock gives, is not among them, and so is new work.
    """

    totals: str
    """The key of the session's totals if it had nothing else, which makes it settled. Otherwise empty."""
    requests: str
    """Their ids, with spaces between."""


class Backup(NamedTuple):
    """A copy of a cycle's record, from which it is put back if git discards it."""

    cycle_id: str
    work: float
    file: str
    """The history that it was written to, relative to the repository."""
    record: str


@dataclass(slots=True)
class Change:
    """What one command adds to the store, in one transaction."""

    claims: list[Claim] = field(default_factory=list)
    settled: dict[str, str] = field(default_factory=dict)
    start: Start | None = None
    backups: list[Backup] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)
    older: dict[str, Older] = field(default_factory=dict)


class ClaimsDamaged(OutlayError):
    """A damaged store. The file was moved out of the way, so trying again will work."""


class Claims:
    """An open store. Whoever holds one is the only process that does."""

    def __init__(self, db: sqlite3.Connection, repository: str, holds_record: HoldsRecord) -> None:
        self._db = db
        self._finish_staged(repository, holds_record)

    @property
    def start(self) -> Start | None:
        row = self._db.execute("SELECT value FROM start").fetchone()
        return Start(*json.loads(row[0])) if row else None

    def settled(self) -> dict[str, str]:
        """The sessions that had nothing left to take, with the totals that they had then."""
        older = self._db.execute("SELECT session, totals FROM older WHERE totals != ''")
        return dict(older) | dict(self._db.execute("SELECT session, totals FROM settled"))

    def older(self, sessions: Collection[str]) -> dict[str, Older]:
        query = "SELECT * FROM older WHERE session IN (SELECT value FROM json_each(?))"
        return {session: Older(*rest) for session, *rest in self._db.execute(query, [json.dumps(list(sessions))])}

    def fact(self, name: Literal["folders", "reported", "backed up", "rows"]) -> Any:
        """A value that an earlier `Change` stored, or None."""
        row = self._db.execute("SELECT value FROM facts WHERE name = ?", [name]).fetchone()
        return json.loads(row[0]) if row else None

    def owners(self) -> set[str]:
        return {owner for (owner,) in self._db.execute("SELECT DISTINCT owner FROM claims")} - {SET_ASIDE}

    def set_aside_among(self, sessions: Collection[str]) -> set[str]:
        """The sessions in which some request was set aside."""
        query = "SELECT value FROM json_each(?) WHERE EXISTS (SELECT 1 FROM claims WHERE session = value AND owner = ?)"
        return {session for (session,) in self._db.execute(query, (json.dumps(list(sessions)), SET_ASIDE))}

    def backed_up_work(self) -> dict[str, float]:
        """The latest work metric of each cycle that has a backup."""
        return dict(self._db.execute("SELECT cycle_id, max(work) FROM backups GROUP BY cycle_id"))

    def backups_of(self, cycle_id: str) -> list[Backup]:
        """Every version of a cycle's record, oldest first."""
        rows = self._db.execute("SELECT * FROM backups WHERE cycle_id = ? ORDER BY work", [cycle_id])
        return [Backup(name, work, json.loads(file), record) for name, work, file, record in rows]

    def on(self, requests: Collection[str], sessions: Collection[str]) -> dict[str, Claim]:
        """The claims on `requests`, and all that were made in `sessions`, whose rows the ledger may no longer have."""
        rows = self._db.execute(
            """SELECT * FROM claims WHERE request IN (SELECT value FROM json_each(?))
            OR session IN (SELECT value FROM json_each(?))""",
            (json.dumps(list(requests)), json.dumps(list(sessions))),
        )
        return {
            id: Claim(id, session, bool(derived), owner, tuple(rest)) for id, session, derived, owner, *rest in rows
        }

    def apply(self, change: Change) -> None:
        """Store a change at once. One that goes with a record needs `staging`."""
        rows: dict[str, list[Sequence[object]]] = {
            "claims": [(*names, *amount) for *names, amount in change.claims],
            "settled": [*change.settled.items()],
            "backups": [(name, work, json.dumps(file), record) for name, work, file, record in change.backups],
            "facts": [(name, json.dumps(value)) for name, value in change.facts.items()],
            "older": [(session, *older) for session, older in change.older.items()],
        }
        with self._db:
            for table, values in rows.items():
                if values:
                    self._db.executemany(f"REPLACE INTO {table} VALUES ({', '.join('?' * len(values[0]))})", values)
            if change.start:
                self._db.execute("REPLACE INTO start (rowid, value) VALUES (1, ?)", [json.dumps(change.start)])
            self._db.execute("DELETE FROM staged")

    @contextmanager
    def staging(self, change: Change, file: Path, mark: str) -> Iterator[None]:
        """Write the record inside this block. If that fails or is killed, the next to open the store decides."""
        text = json.dumps([change.claims, change.settled, change.start, change.backups, change.facts, change.older])
        with self._db:
            self._db.execute("INSERT INTO staged VALUES (?, ?, ?)", (json.dumps(os.path.abspath(file)), mark, text))
        yield
        self.apply(change)

    def _finish_staged(self, repository: str, holds_record: HoldsRecord) -> None:
        """Apply the change of a command that was killed, if its record was written; otherwise drop it."""
        for file, mark, text in self._db.execute("SELECT file, mark, change FROM staged").fetchall():
            path = Path(json.loads(file))
            moved = (Path(repository, *path.parts[depth:]) for depth in range(1, len(path.parts)))  # by a rename
            found = next((each for each in (path, *moved) if each.is_file()), None)
            self.apply(Change(*json.loads(text)) if found and holds_record(found, mark) else Change())


@contextmanager
def open_claims(repository: str, book: Book, holds_record: HoldsRecord) -> Iterator[Claims]:
    """Open a repository's claims, waiting for any other command that has them open."""
    path = _claims_folder(repository) / f"{book}.sqlite"
    try:
        with FileLock(path.with_suffix(".lock"), timeout=_WAIT_SECONDS):
            try:
                with closing(sqlite3.connect(path)) as db:
                    migrate(db, _MIGRATIONS, "the claims", path)
                    yield Claims(db, repository, holds_record)
            except (sqlite3.DatabaseError, ValueError, TypeError):
                if not _is_damaged(path):  # the error may be the ledger's
                    raise
                kept = path.rename(path.with_suffix(f".damaged-{os.urandom(4).hex()}"))
                cause = f"the claims were damaged, and are kept as {kept.name}"
                raise ClaimsDamaged(cause, "taking starts afresh, as it did the first time", path) from None
    except Timeout:
        raise OutlayError("another Outlay is using the claims", "run again when it has finished", path) from None
    except sqlite3.OperationalError as error:
        remedy = "nothing is lost: check the folder's permissions and free space, and try again"
        raise OutlayError(f"the claims cannot be used ({error})", remedy, path) from None


def _is_damaged(path: Path) -> bool:
    try:
        with closing(sqlite3.connect(path)) as db:
            if db.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
                return True
            (version,) = db.execute("PRAGMA user_version").fetchone()  # it is behind if a migration found no room
            for since_version, query in _READ_EVERYTHING:
                if version >= since_version:
                    db.execute(query).fetchall()
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR)  # text that is not UTF-8 gives no code
        return code in (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
    except (ValueError, TypeError):
        return True
    return False


def git_folder(repository: str) -> Path | None:
    """The folder in which git keeps the repository's own files. A `.git` folder counts even if git cannot use it."""
    git = Path(git_folder_of(repository) or Path(repository, ".git"))
    return git if git.is_dir() else None


def _claims_folder(repository: str) -> Path:
    """The claims' folder: in git's own, which no checkout or clean touches; without git, beside the history."""
    plain = Path(repository, WITHOUT_GIT)
    if not plain.is_dir():
        if git := git_folder(repository):
            (git / "outlay").mkdir(exist_ok=True)
            return git / "outlay"
        plain.mkdir(parents=True, exist_ok=True)
        (plain / ".gitignore").write_text("*\n")
    return plain
