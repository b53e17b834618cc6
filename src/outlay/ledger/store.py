"""Opens the ledger, and guards it: one writer at a time, and never a write to a file that is not understood."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import Any

from outlay.core.errors import OutlayError
from outlay.files.home import data_folder
from outlay.ledger.migrations import Migration, execute_all, migrate

QUARTER_HOUR_MS = 900_000
_APPLICATION_ID = int.from_bytes(b"Outl")
_CACHE_KIB = 48 << 10
_PATIENCE_SECONDS = 1800

Ledger = sqlite3.Connection


class Busy(OutlayError):
    """Another process is writing."""


def ledger_path() -> str:
    return str(data_folder() / "ledger.sqlite")


@contextmanager
def open_ledger(path: str | os.PathLike[str] | None = None) -> Iterator[Ledger]:
    """The user's ledger, made if there is none. `:memory:` gives one that is gone afterwards."""
    path = os.fspath(path or ledger_path())
    if path != ":memory:" and not os.path.exists(path):
        try:
            os.makedirs(os.path.dirname(os.path.abspath(path)), 0o700, exist_ok=True)
            with suppress(FileExistsError):  # SQLite gives its side files the same mode
                os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
        except OSError as error:
            cause = f"cannot make the ledger ({str(error.strerror).lower()})"
            raise OutlayError(cause, "set OUTLAY_HOME to a folder that can be written", path) from None
    try:
        with closing(
            sqlite3.connect(path, isolation_level=None, timeout=10, check_same_thread=False, cached_statements=256)
        ) as ledger:
            _prepare(ledger, path)
            yield ledger
    except sqlite3.DatabaseError as error:
        raise _explained(error, path) from None


def can_save() -> bool:
    path = os.path.abspath(ledger_path())
    folder = os.path.dirname(path)
    while not os.path.exists(folder) and folder != os.path.dirname(folder):
        folder = os.path.dirname(folder)
    return os.access(folder, os.W_OK) and (os.access(path, os.W_OK) or not os.path.exists(path))


@contextmanager
def open_ledger_or_copy() -> Iterator[Ledger]:
    """The user's ledger. In a read-only home, as in an agent's sandbox, it is a temporary copy."""
    if can_save():
        with open_ledger() as ledger:
            yield ledger
        return
    from shutil import copyfile
    from tempfile import TemporaryDirectory

    with TemporaryDirectory(prefix="outlay-") as folder:
        copy = os.path.join(folder, os.path.basename(ledger_path()))
        for suffix in ("", "-wal"):
            with suppress(FileNotFoundError):
                copyfile(ledger_path() + suffix, copy + suffix)
        with open_ledger(copy) as ledger:
            yield ledger


def _execute_file(ledger: Ledger, name: str) -> None:
    with open(os.path.join(os.path.dirname(__file__), name), encoding="utf-8") as schema:
        execute_all(ledger, schema.read())


def _create_tables(ledger: Ledger) -> None:
    _execute_file(ledger, "schema.sql")
    ledger.execute(f"PRAGMA application_id = {_APPLICATION_ID}")


def _add_git(ledger: Ledger) -> None:
    from outlay.ledger.projects import worktree_of

    _execute_file(ledger, "schema_git.sql")
    for (cwd,) in ledger.execute("SELECT cwd FROM folders").fetchall():
        if worktree := worktree_of(cwd):
            ledger.execute("UPDATE folders SET worktree = ? WHERE cwd = ?", (worktree, cwd))
            set_setting(ledger, "branches to assign", True)


_ADD_NOTICES = """
-- What a reader did not understand: see `Notice`. `cost` is a `LoggedCost` as JSON, or empty.
CREATE TABLE notices (
    strand INTEGER, quarter INTEGER, kind TEXT, name TEXT, cost TEXT, PRIMARY KEY (strand, quarter, kind, name)
) WITHOUT ROWID;
-- Subagents, with the context and instant at which a session names each, and whether its own log was read.
CREATE TABLE subagents (id INTEGER PRIMARY KEY, strand INTEGER, at_ms INTEGER, logged INTEGER);
CREATE INDEX subagents_missing ON subagents (strand) WHERE NOT logged;
"""


MIGRATIONS: list[Migration] = [_create_tables, _add_git, _ADD_NOTICES, partial(_execute_file, name="schema_merged.sql")]


def _prepare(ledger: Ledger, path: str) -> None:
    query = "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    application, version, tables = ledger.execute(query).fetchone()
    if tables and not (application == _APPLICATION_ID and version):
        raise OutlayError("this database is not a ledger", "move it aside, or set OUTLAY_HOME to another folder", path)
    if not version:
        ledger.execute("PRAGMA page_size = 16384")  # fewer, larger writes on a first scan
        _when_free(ledger, "PRAGMA journal_mode = WAL", _PATIENCE_SECONDS)
    migrate(ledger, MIGRATIONS, "the ledger", path, begin)
    # A power cut may lose the last commit, but its bookmarks go with it, so the next scan reads the same again.
    ledger.execute("PRAGMA synchronous = NORMAL")
    ledger.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")


@contextmanager
def writing(ledger: Ledger, wait: bool = True) -> Iterator[None]:
    """One transaction: all of it is kept, or none."""
    begin(ledger, wait)
    with ledger:
        yield


def begin(ledger: Ledger, wait: bool = True) -> None:
    _when_free(ledger, "BEGIN IMMEDIATE", _PATIENCE_SECONDS if wait else 0)


@contextmanager
def snapshot(ledger: Ledger) -> Iterator[None]:
    """Several queries see one state of the ledger, whoever is writing."""
    ledger.execute("BEGIN")
    with ledger:
        yield


def _when_free(ledger: Ledger, statement: str, seconds: float) -> None:
    """Wait in short spells, since Ctrl-C cannot interrupt SQLite's own waiting."""
    deadline = time.monotonic() + seconds
    ledger.execute("PRAGMA busy_timeout = 100")
    try:
        while True:
            try:
                ledger.execute(statement)
                return
            except sqlite3.OperationalError as error:
                if not error.sqlite_errorname.startswith("SQLITE_BUSY"):
                    raise
                if time.monotonic() >= deadline:
                    raise Busy("another Outlay is writing to the ledger", "run again when it has finished") from None
                time.sleep(0.01)
    finally:
        ledger.execute("PRAGMA busy_timeout = 10000")


def setting(ledger: Ledger, name: str) -> Any:
    row = ledger.execute("SELECT value FROM settings WHERE name = ?", (name,)).fetchone()
    return row[0] if row else None


def set_setting(ledger: Ledger, name: str, value: object) -> None:
    ledger.execute("REPLACE INTO settings VALUES (?, ?)", (name, value))


def check_integrity(ledger: Ledger) -> None:
    """Read every page. An ordinary command only notices damage to the pages that it uses."""
    verdict = ledger.execute("PRAGMA quick_check(1)").fetchone()[0]
    if verdict != "ok":
        raise _damaged(verdict.splitlines()[-1], ledger_path())


def _damaged(detail: str, path: str) -> OutlayError:
    remedy = "it was left as it is: restore a backup, or move it aside to start again from the logs that remain"
    return OutlayError(f"the ledger is damaged ({detail})", remedy, path)


def _explained(error: sqlite3.DatabaseError, path: str) -> Exception:
    name = getattr(error, "sqlite_errorname", "")
    if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")) or "no such table" in str(error):
        return _damaged(str(error), path)
    if name.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
        return OutlayError(
            f"cannot write to the ledger ({error})", "nothing is lost: free some space and run again", path
        )
    if name.startswith(("SQLITE_CANTOPEN", "SQLITE_READONLY", "SQLITE_PERM", "SQLITE_BUSY")):
        return OutlayError(f"cannot use the ledger ({error})", "check its permissions, or set OUTLAY_HOME", path)
    return error
