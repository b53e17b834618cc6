"""Takes one log from where its last reading stopped, in bounded memory, and feeds it to its agent's reader."""

import sqlite3
import time
import zlib
from collections.abc import Iterator
from importlib import import_module
from io import BytesIO
from types import ModuleType
from typing import Any, BinaryIO, NamedTuple

import msgspec

from outlay.logs.agents import AGENTS, LogFile
from outlay.logs.findings import Findings
from outlay.logs.locations import DATABASE, DOCUMENT
from outlay.logs.records import Line, LogReader

MAX_RECORD_BYTES = 256 << 20
_BLOCK_BYTES = 1 << 18
_PIECE_BYTES = 64 << 20
_SAMPLE_BYTES = 4096


class Bookmark(NamedTuple):
    """Where a reading stopped. It is stored together with what was found up to there."""

    log: int = 0
    """Names this reading. A rewritten file gets a new one, so that a recount spares what only the old file held."""
    version: int = 0
    stamp: str = ""
    """The file's stamp once all of it has been read."""
    offset: int = 0
    lines: int = 0
    checksum: int = 0
    state: bytes = b""
    """The reader's own. It holds no text."""


class Piece(NamedTuple):
    """What one stretch of a log held, and the bookmark at its end."""

    file: LogFile
    bookmark: Bookmark
    found: Findings
    afresh: bool
    """It starts at the top, so the file's earlier problems are void."""
    last: bool = True
    failure: str = ""
    """Why the rest of the file could not be read."""


def read_log(file: LogFile, bookmark: Bookmark) -> Iterator[Piece]:
    """What `file` holds beyond `bookmark`. A long file comes in several pieces."""
    agent = AGENTS[file.agent]
    version, format = agent.version, agent.format_of(file.path)
    try:
        if format == DATABASE:
            yield _read_database(file, bookmark, version)
        elif format == DOCUMENT:
            yield _read_document(file, version)
        else:
            for piece in _read_lines(file, bookmark, version):
                bookmark = piece.bookmark
                yield piece
    except FileNotFoundError:  # the agent has just deleted or archived it
        yield Piece(file, bookmark, Findings(), afresh=False)
    except (OSError, sqlite3.Error) as error:
        cause = (error.strerror if isinstance(error, OSError) else None) or str(error)
        yield Piece(file, bookmark._replace(stamp=""), Findings(), afresh=False, failure=cause.lower())


def module_for(file: LogFile, name: str) -> ModuleType:
    """The `reader` or the `activity` of the file's agent."""
    return import_module(f"outlay.logs.{AGENTS[file.agent].read_as or file.agent}.{name}")


def _reader(file: LogFile, state: bytes) -> LogReader[Any]:
    reader: type[LogReader[Any]] = module_for(file, "reader").Reader
    return reader(file, msgspec.json.decode(state, type=reader.state_type) if state else None)


def _read_document(file: LogFile, version: int) -> Piece:
    found, reader = Findings(), _reader(file, b"")
    if file.size > MAX_RECORD_BYTES:
        found.problem(0, f"the file is over the limit of {MAX_RECORD_BYTES >> 20} MiB")
    else:
        with open(file.path, "rb") as stream:
            reader.read_document(stream.read(), found)
    return Piece(file, Bookmark(time.time_ns(), version, file.stamp), found, afresh=True)


def _read_database(file: LogFile, bookmark: Bookmark, version: int) -> Piece:
    afresh = bookmark.version != version or _inode(bookmark.stamp) != _inode(file.stamp)
    found, reader = Findings(), _reader(file, b"" if afresh else bookmark.state)
    reader.read_database(found)
    # It has no `log`: rows vanish from a database unseen, so a recount may correct requests but never remove them.
    return Piece(file, Bookmark(0, version, file.stamp, state=msgspec.json.encode(reader.state)), found, afresh)


def _read_lines(file: LogFile, bookmark: Bookmark, version: int) -> Iterator[Piece]:
    compressed = file.path.endswith(".zst")
    with open(file.path, "rb", buffering=0) as stream:
        if not bookmark.log or not _only_grew(file, bookmark, stream):
            bookmark = Bookmark(time.time_ns(), version)
        elif bookmark.version != version:
            bookmark = Bookmark(bookmark.log, version)
        reader, found = _reader(file, bookmark.state), Findings()
        offset, number = stream.seek(bookmark.offset), bookmark.lines

        def piece(last: bool) -> Piece:
            stamp, state = file.stamp if last else "", msgspec.json.encode(reader.state)
            if compressed:  # it cannot be taken up in the middle
                reached = Bookmark(bookmark.log, version, stamp)
            else:
                reached = Bookmark(bookmark.log, version, stamp, offset, number, _checksum(stream, offset), state)
            return Piece(file, reached, found, not bookmark.offset, last)

        for lines, size in whole_lines(decompressed_blocks(stream) if compressed else read_blocks(stream)):
            reader.read_lines(lines, number + 1, found)
            offset, number = offset + size, number + len(lines) - (not lines[-1].endswith(b"\n"))
            if offset - bookmark.offset > _PIECE_BYTES:
                yield piece(last=False)
                bookmark, found = bookmark._replace(offset=offset), Findings()
        yield piece(last=True)


def _only_grew(file: LogFile, bookmark: Bookmark, stream: BinaryIO) -> bool:
    """Whether what was read is still there. A file that changed without growing was rewritten."""
    if file.stamp == bookmark.stamp:
        return True
    if bookmark.stamp and (_inode(bookmark.stamp) != _inode(file.stamp) or file.size <= bookmark.offset):
        return False
    return bookmark.offset > 0 and _checksum(stream, bookmark.offset) == bookmark.checksum


def _inode(stamp: str) -> str:
    return stamp.partition(" ")[0]


def _checksum(stream: BinaryIO, end: int) -> int:
    """Of the first and last bytes before `end`."""
    position, checksum = stream.tell(), 0
    for start in (0, max(0, end - _SAMPLE_BYTES)):
        stream.seek(start)
        checksum = zlib.crc32(stream.read(min(end, _SAMPLE_BYTES)), checksum)
    stream.seek(position)
    return checksum


def read_blocks(stream: BinaryIO, size: int = _BLOCK_BYTES) -> Iterator[bytes]:
    return iter(lambda: stream.read(size), b"")


def decompressed_blocks(stream: BinaryIO) -> Iterator[bytes]:
    import zstandard

    try:
        yield from read_blocks(
            zstandard.ZstdDecompressor().stream_reader(stream, read_across_frames=True, closefd=False)
        )
    except zstandard.ZstdError as error:
        raise OSError(f"the compressed file is damaged ({error})") from None


def whole_lines(blocks: Iterator[bytes]) -> Iterator[tuple[list[Line], int]]:
    """Batches of lines, and their size. A torn last line is left out; one that only lacks its line end is not.

    A line over the limit is replaced by one that is not JSON, and so is reported like any other that is unreadable.
    """
    unfinished, size = bytearray(), 0
    for block in blocks:
        lines: list[Line] = [*BytesIO(block)]
        rest = b"" if block.endswith(b"\n") else lines.pop()
        if lines:
            unfinished += lines[0]
            lines[0], unfinished = unfinished if size <= MAX_RECORD_BYTES else b"too long\n", bytearray()
            yield lines, size + len(block) - len(rest)
            size = 0
        size += len(rest)
        if size <= MAX_RECORD_BYTES:
            unfinished += rest
    if b"}\r{" in unfinished:  # an editor saved the file with a carriage return alone at each line's end
        yield [*unfinished.splitlines()], size
    elif unfinished[-8:].rstrip().endswith(b"}"):
        try:
            msgspec.json.decode(unfinished, type=msgspec.Raw)
        except (ValueError, RecursionError):
            return
        yield [unfinished], size
