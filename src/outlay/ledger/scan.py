"""Brings the ledger up to date with the logs, reading only what is new."""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from outlay.ledger.store import Ledger, begin, set_setting, setting, writing
from outlay.logs.agents import AGENTS, LogFile, find_logs, transcript_files
from outlay.logs.locations import Environment

if TYPE_CHECKING:
    from outlay.ledger.writer import Writer
    from outlay.logs.reading import Bookmark, Piece
    from outlay.pricing.book import PriceBook

Progress = Callable[[int, int], object]
"""Told the bytes read so far, and the bytes to read."""

_COMMIT_EVERY_SECONDS = 5  # so that a long first scan gets somewhere even if it is always interrupted
_BATCH_ROWS, _ROWS_OF_A_LOG = 40_000, 5  # a log has a bookmark, contexts and prompts as well as requests
_SMALLEST_BATCH_BYTES = 4 << 20
_SAVE_BOOKMARK = """
    REPLACE INTO logs (path, agent, unreadable, failure, log, version, stamp, offset, lines, checksum, state)
    VALUES (?1, ?2, (SELECT total(unreadable) FROM logs WHERE path = ?1 AND NOT ?3) + ?4, ?, ?, ?, ?, ?, ?, ?, ?)"""


class Scan(NamedTuple):
    files: int = 0
    files_read: int = 0
    bytes_read: int = 0
    new_requests: int = 0
    sessions: frozenset[str] = frozenset()
    """Those of the named transcripts, if any were named."""


def scan(
    ledger: Ledger,
    transcripts: Iterable[str | os.PathLike[str]] | None = None,
    *,
    environment: Environment | None = None,
    book: "PriceBook | None" = None,
    progress: Progress | None = None,
    parallel: bool = True,
) -> Scan:
    """Read every agent's logs, or only the named transcripts and their subagents'."""
    from outlay.ledger.clones import note_repositories
    from outlay.pricing.book import load_prices

    book = book or load_prices()
    if transcripts is not None:
        files = [file for path in transcripts for file in transcript_files(os.fspath(path))]
        return read_files(ledger, changed_among(ledger, files), book)._replace(
            files=len(files), sessions=_sessions_of(ledger, files)
        )
    errors: list[OSError] = []
    files = find_logs(os.environ if environment is None else environment, errors.append)
    closed = "\n".join(sorted(ascii(error.filename)[1:-1] for error in errors))
    known = {path: (stamp, version) for path, stamp, version in ledger.execute("SELECT path, stamp, version FROM logs")}
    changed = [file for file in files if _is_changed(file, known.pop(os.fsencode(file.path), None))]
    done = Scan()
    is_unfinished = setting(ledger, "recounting") or setting(ledger, "branches to assign")
    if changed or is_unfinished or setting(ledger, "prices") != book.version:
        done = read_files(ledger, changed, book, progress, parallel)
    note_repositories(ledger)
    gone = [(path,) for path in known if not os.path.exists(path)]
    if gone or setting(ledger, "closed folders") != closed:
        with writing(ledger):
            # A log that had unreadable lines is remembered, since the totals lack them for good.
            ledger.executemany("DELETE FROM logs WHERE path = ? AND NOT unreadable", gone)
            set_setting(ledger, "closed folders", closed)
    return done._replace(files=len(files))


def changed_among(ledger: Ledger, files: Iterable[LogFile]) -> list[LogFile]:
    query = "SELECT stamp, version FROM logs WHERE path = ?"
    return [file for file in files if _is_changed(file, ledger.execute(query, (os.fsencode(file.path),)).fetchone())]


def would_reprice(ledger: Ledger, book: "PriceBook") -> bool:
    """Whether the next write would price every request again, since the sums were made with another book."""
    return setting(ledger, "prices") not in (None, book.version)


def bytes_behind(ledger: Ledger, files: Iterable[LogFile]) -> int:
    """About how much a scan of these files would read."""
    from outlay.logs.workers import unread_bytes

    return sum(unread_bytes((file, _bookmark(ledger, file))) for file in files)


def _is_changed(file: LogFile, known: tuple[str, int] | None) -> bool:
    """Whether to read a log, given the stamp and version of its last reading. A newer reader's work is left alone."""
    stamp, version = known or ("", 0)
    current = AGENTS[file.agent].version
    return version < current or (version == current and stamp != file.stamp)


def read_files(
    ledger: Ledger,
    files: Sequence[LogFile],
    book: "PriceBook",
    progress: Progress | None = None,
    parallel: bool = True,
    wait: bool = True,
) -> Scan:
    """Read these logs. Findings are committed together with their bookmark, so a kill at any point loses nothing."""
    from outlay.ledger.writer import Writer
    from outlay.logs.workers import read_all, unread_bytes

    with writing(ledger, wait):
        # Whoever held the lock until now may have done the work.
        bookmarks = ((file, _bookmark(ledger, file)) for file in files)
        jobs = {file: read for file, read in bookmarks if _is_changed(file, (read.stamp, read.version))}
        if any(0 < bookmark.version < AGENTS[file.agent].version for file, bookmark in jobs.items()):
            set_setting(ledger, "recounting", True)
        writer, committed = Writer(ledger, book), time.monotonic()
        done, size = 0, sum(map(unread_bytes, jobs.items()))
        unsaved: list[Piece] = []
        rows = saved = 0
        for piece in read_all(list(jobs.items()), parallel):
            unsaved.append(piece)
            rows += _ROWS_OF_A_LOG + sum(map(len, piece.found.requests.values()))
            done += unread_bytes((piece.file, jobs[piece.file])) * piece.last
            if progress:
                progress(done, size)
            due = time.monotonic() - committed > _COMMIT_EVERY_SECONDS
            # Batches shrink towards the end, since the workers are idle while the last is written.
            if due or rows > _BATCH_ROWS or done - saved > size - done > _SMALLEST_BATCH_BYTES:
                _save(ledger, writer, unsaved)
                writer.update_derived()
                unsaved, rows, saved = [], 0, done
            if due:
                ledger.commit()
                begin(ledger)
                committed = time.monotonic()
        _save(ledger, writer, unsaved)
        if setting(ledger, "recounting"):
            writer.remove_disproved()
            set_setting(ledger, "recounting", False)
        if wait and setting(ledger, "branches to assign"):  # too long a job for the status line
            writer.revisit_all()
            set_setting(ledger, "branches to assign", False)
        writer.update_derived()
    return Scan(len(files), len(jobs), size, writer.new_requests)


def _save(ledger: Ledger, writer: "Writer", pieces: Sequence["Piece"]) -> None:
    """Write many pieces at once. Reading between each and the next would push SQLite out of the processor's cache."""
    for piece in pieces:
        writer.add_findings(piece.found, piece.bookmark.log, piece.bookmark.version)
    for file, bookmark, found, afresh, _last, failure in pieces:
        path = os.fsencode(file.path)
        if afresh:
            ledger.execute("DELETE FROM problems WHERE path = ?", (path,))
        for line, cause in found.problems:
            ledger.execute("INSERT OR IGNORE INTO problems VALUES (?, ?, ?)", (path, line, cause))
        ledger.execute(_SAVE_BOOKMARK, (path, file.agent, afresh, found.unreadable, failure, *bookmark))


def _bookmark(ledger: Ledger, file: LogFile) -> "Bookmark":
    from outlay.logs.reading import Bookmark

    query = f"SELECT {', '.join(Bookmark._fields)} FROM logs WHERE path = ?"
    return Bookmark(*ledger.execute(query, (os.fsencode(file.path),)).fetchone() or ())


def _sessions_of(ledger: Ledger, files: Iterable[LogFile]) -> frozenset[str]:
    query = "SELECT session FROM strands WHERE log = (SELECT log FROM logs WHERE path = ? AND log) AND NOT copy"
    return frozenset(session for file in files for (session,) in ledger.execute(query, (os.fsencode(file.path),)))
