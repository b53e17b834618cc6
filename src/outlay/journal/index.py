"""`.outlay/` beside a suite: every sitting of every round, wherever its folder is and even after it is deleted."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from outlay.core.errors import OutlayError
from outlay.files.text import StrPath, write_whole

STORE = ".outlay"
FORMAT = 1

_AFTERMATH_SECONDS = 2.0
"""A report that is piped into `tee` is written just after its round, and a killed round outlives its last heartbeat."""
_FILE_CLOCK_SLACK_SECONDS = 0.02


@dataclass
class Entry:
    """One sitting."""

    round: str
    path: str
    """Relative to the suite's folder, as far as the platform allows."""
    suite: str
    fingerprint: str
    shard: tuple[int, int] | None
    started_at: float
    ended_at: float | None = None
    troubles: dict[str, str] = field(default_factory=dict)
    """Each configuration's first failure, crash or time-out."""

    def covers(self, instant: float) -> bool:
        return self.started_at - _FILE_CLOCK_SLACK_SECONDS <= instant <= (self.ended_at or 0) + _AFTERMATH_SECONDS


class Index:
    def __init__(self, suite_folder: Path) -> None:
        self.store = suite_folder / STORE
        self._entries = self.store / "index"

    def entries(self) -> list[Entry]:
        """Oldest first. A sitting that was killed ended about when its file was last touched."""
        import msgspec  # late, since any command that writes a report imports this module

        found = []
        for path in self._entries.glob("*.json"):
            try:
                record = json.loads(path.read_bytes())
                if record.pop("format") > FORMAT:
                    raise OutlayError("a newer Outlay wrote this index", "upgrade Outlay", path)
                entry = msgspec.convert(record, Entry)
            except (ValueError, KeyError, TypeError, AttributeError):
                remedy = "restore it, or delete it to forget that round"
                raise OutlayError("this entry of the index is damaged", remedy, path) from None
            entry.ended_at = entry.ended_at or path.stat().st_mtime
            found.append(entry)
        return sorted(found, key=lambda entry: entry.started_at)

    def create(self) -> None:
        """Make sure that entries can be saved."""
        with suppress(OSError):
            self._entries.mkdir(parents=True)
            (self.store / ".gitignore").write_text("*\n")
        if not os.access(self._entries, os.W_OK):
            remedy = "make the suite's folder writable, or run a copy of it"
            raise OutlayError("the round cannot be indexed, since this folder cannot be written", remedy, self.store)

    def save(self, entry: Entry) -> None:
        self.create()
        write_whole(self._file(entry), json.dumps({"format": FORMAT, **asdict(entry)}).encode())

    def touch(self, entry: Entry) -> None:
        try:
            os.utime(self._file(entry))
        except FileNotFoundError:  # as after `git clean`
            self.save(entry)

    def names(self, kind: str) -> set[str]:
        """Paths that were ever fingerprinted (`sources`), or that Outlay wrote a report to (`reports`)."""
        path = self._entries / f"{kind}.txt"
        return set(os.fsdecode(path.read_bytes()).split("\n")) if path.exists() else set()

    def add_names(self, kind: str, names: Iterable[str]) -> None:
        if new := sorted(set(names) - self.names(kind)):
            with open(self._entries / f"{kind}.txt", "ab") as file:
                file.write(os.fsencode("\n".join(["", *new])))

    def _file(self, entry: Entry) -> Path:
        return self._entries / f"{entry.round}.{entry.started_at:.3f}.json"


def note_created(path: StrPath) -> None:
    """Keep a report that Outlay wrote out of the fingerprint of any suite that it lies beside or under."""
    report = Path(path).resolve()
    for folder in report.parents:
        if os.access(folder / STORE / "index", os.W_OK):
            Index(folder).add_names("reports", [report.relative_to(folder).as_posix()])


def relative(path: Path, start: Path) -> str:
    try:
        return Path(os.path.relpath(path.resolve(), start.resolve())).as_posix()
    except ValueError:  # another drive
        return path.resolve().as_posix()
