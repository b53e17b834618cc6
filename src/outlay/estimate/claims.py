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
from typing import Literal, NamedTuple

from outlay.core.errors import OutlayError

VERSION = 1
SET_ASIDE = ""
"""The owner of requests that were marked as unrelated work."""

_WAIT_SECONDS = 120
_COLUMNS = "request, session, derived, owner, input, cache_read, cache_write_5m, cache_write_1h, output, searches"
_SCHEMA = f"""
BEGIN;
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
PRAGMA user_version = {VERSION};
COMMIT;
"""

Amount = tuple[int, ...]
"""Input, cache reads, five-minute and one-hour cache writes, output, searches."""
Landed = Callable[[Path, str], bool]
"""Whether a file holds the record that has this mark."""


class Claim(NamedTuple):
    request: str
    session: str
    derived: bool
    owner: str
    amount: Amount


class Start(NamedTuple):
    """Where taking began. Instants are in milliseconds since 1970."""

    counted_until: int = -1
    """Requests up to here were counted before there were claims, and are never taken."""
    aside_until: int = -1
    """Requests up to here are older work, which is taken only if asked for."""
    whole_sessions: Sequence[str] = ()
    """Exempt from `aside_until`."""
    by_branch: bool = False
    """Whether naming a branch reaches older work. It does until something is taken without naming anything."""


@dataclass(frozen=True, slots=True)
class Change:
    claims: list[Claim] = field(default_factory=list)
    settled: dict[str, str] = field(default_factory=dict)
    start: Start | None = None


class ClaimsDamaged(OutlayError):
    """The file was moved out of the way, so trying again will work."""


class Claims:
    """An open store. Whoever holds one is the only process that does."""

    def __init__(self, db: sqlite3.Connection, landed: Landed) -> None:
        self._db = db
        self._landed = landed
        self._resolve()

    @property
    def start(self) -> Start | None:
        row = self._db.execute("SELECT value FROM start").fetchone()
        return Start(*json.loads(row[0])) if row else None

    def settled(self) -> dict[str, str]:
        return dict(self._db.execute("SELECT session, totals FROM settled"))

    def on(self, requests: Collection[str], sessions: Collection[str]) -> dict[str, Claim]:
        """The claims on `requests`, and all that were made in `sessions`, whose rows the ledger may no longer have."""
        rows = self._db.execute(
            """SELECT * FROM claims WHERE request IN (SELECT value FROM json_each(?))
            OR session IN (SELECT value FROM json_each(?))""",
            (json.dumps(list(requests)), json.dumps(list(sessions))),
        )
        return {row[0]: Claim(row[0], row[1], bool(row[2]), row[3], row[4:]) for row in rows}

    def apply(self, change: Change) -> None:
        """For a change that has no record."""
        with self._db:
            self._db.executemany(
                "INSERT OR REPLACE INTO claims VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                ((*claim[:4], *claim[4]) for claim in change.claims),
            )
            self._db.executemany("INSERT OR REPLACE INTO settled VALUES (?, ?)", change.settled.items())
            if change.start:
                self._db.execute(
                    "INSERT OR REPLACE INTO start (rowid, value) VALUES (1, ?)", [json.dumps(change.start)]
                )
            self._db.execute("DELETE FROM staged")

    @contextmanager
    def staging(self, change: Change, file: Path, mark: str) -> Iterator[None]:
        """Write the record inside this block. If that fails or is killed, the next to open the store decides."""
        text = json.dumps([change.claims, change.settled, change.start])
        with self._db:
            self._db.execute("INSERT INTO staged VALUES (?, ?, ?)", (json.dumps(os.path.abspath(file)), mark, text))
        yield
        self.apply(change)

    def _resolve(self) -> None:
        for file, mark, text in self._db.execute("SELECT file, mark, change FROM staged").fetchall():
            path = Path(json.loads(file))
            landed = path.is_file() and self._landed(path, mark)
            self.apply(Change(*json.loads(text)) if landed else Change())


@contextmanager
def open_claims(repository: str, book: Literal["cycles", "attempts"], landed: Landed) -> Iterator[Claims]:
    """Cycles and attempts each have a book: one request may count toward a cycle and toward an attempt."""
    path = _folder(Path(repository)) / f"{book}.sqlite"
    try:
        with _lock(path.with_suffix(".lock")):
            try:
                with closing(sqlite3.connect(path)) as db:
                    _prepare(db, path)
                    yield Claims(db, landed)
            except (sqlite3.DatabaseError, ValueError, TypeError):
                if not _is_damaged(path):  # the error may be the ledger's
                    raise
                kept = path.rename(path.with_suffix(f".damaged-{os.urandom(4).hex()}"))
                cause = f"the claims were damaged, and are kept as {kept.name}"
                raise ClaimsDamaged(cause, "taking starts afresh, as it did the first time", path) from None
    except sqlite3.OperationalError as error:
        remedy = "nothing is lost: check the folder's permissions and free space, and try again"
        raise OutlayError(f"the claims cannot be used ({error})", remedy, path) from None


def _prepare(db: sqlite3.Connection, path: Path) -> None:
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if version > VERSION:
        raise OutlayError("the claims were written by a newer Outlay", "upgrade it", path)
    if not version:
        db.executescript(_SCHEMA)


def _is_damaged(path: Path) -> bool:
    """SQLite's own check passes damage to a name or a value, so every table is also read."""
    try:
        with closing(sqlite3.connect(path)) as db:
            if db.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
                return True
            if db.execute("PRAGMA user_version").fetchone() != (0,):  # or else there was no room to make the tables
                db.execute(f"SELECT {_COLUMNS} FROM claims").fetchall()
                db.execute("SELECT session, totals FROM settled").fetchall()
                for row in db.execute("SELECT value FROM start").fetchall():
                    json.loads(row[0])
                for file, _, change in db.execute("SELECT file, mark, change FROM staged").fetchall():
                    json.loads(f"[{file}, {change}]")
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR)  # text that is not UTF-8 gives no code
        return code in (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
    except (ValueError, TypeError):
        return True
    return False


@contextmanager
def _lock(path: Path) -> Iterator[None]:
    """SQLite's own lock, on an empty file. It ends with the process, and costs no import, as filelock's does."""
    if path.is_file() and path.stat().st_size:
        os.truncate(path, 0)
    with closing(sqlite3.connect(path, timeout=_WAIT_SECONDS, isolation_level=None)) as db:
        db.execute("BEGIN EXCLUSIVE")
        yield


def _folder(repository: Path) -> Path:
    """In git's own folder, which no checkout or clean touches; without git, beside the history."""
    git = repository / ".git"
    if git.is_file():  # a submodule
        git = repository / git.read_text(encoding="utf-8", errors="replace").removeprefix("gitdir:").strip()
    elif not git.is_dir() and (repository / "HEAD").is_file() and (repository / "objects").is_dir():
        git = repository
    plain = repository / ".aria/estimator/claims"
    if git.is_dir() and not plain.is_dir():
        (git / "outlay").mkdir(exist_ok=True)
        return git / "outlay"
    if not plain.is_dir():
        plain.mkdir(parents=True, exist_ok=True)
        (plain / ".gitignore").write_text("*\n")
    return plain
