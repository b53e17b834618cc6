"""The index in `.outlay/` beside a suite. It lists every round and its failures, even after the round is deleted."""

import json
import os
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from outlay.core.errors import OutlayError
from outlay.files.git import other_worktrees, top_of
from outlay.files.text import StrPath, write_whole

STORE = ".outlay"
FORMAT = 1
_SECONDS_AFTER_A_ROUND = 2.0
"""A report that is piped into `tee` is written just after its round, and a killed round outlives its last heartbeat."""
_FILE_CLOCK_SLACK_SECONDS = 0.02


@dataclass
class IndexEntry:
    """One start of a round: the first, or a resume."""

    round: str
    path: str
    """Relative to the suite's folder, as far as the platform allows."""
    suite: str
    fingerprint: str
    shard: tuple[int, int] | None
    started_at: float
    ended_at: float | None = None
    troubles: dict[str, str] = field(default_factory=dict)
    """Each configuration's first failure, in words. `Index.failures` has the records."""
    files: str = ""
    """The digest of the agent's files. Empty in an entry of Outlay 0.1."""
    changed: list[str] = field(default_factory=list)
    """The agent's files that changed while the round ran."""
    all_passed: bool = False
    """Whether the whole suite ran and met its policy, with no unexplained failure of the same version before it."""
    max_cost_usd: str | None = None
    misses_allowed: int = 0
    """How many of a configuration's runs the round's policy let go wrong."""

    def covers(self, instant: float) -> bool:
        """Whether a file that was written at that instant may be the round's own output."""
        return self.started_at - _FILE_CLOCK_SLACK_SECONDS <= instant <= (self.ended_at or 0) + _SECONDS_AFTER_A_ROUND


class Failure(NamedTuple):
    """The first failure of one configuration on one case, or each one where a policy allows some.

    Digests identify them, so that a new name forgets nothing.
    """

    configuration: str
    case: str
    what: str
    """Such as `run 2 of refund failed`."""
    configuration_digest: str
    input_digest: str
    goal_digest: str
    """Empty if the goal state played no part, as in a crash."""
    repeat: int = 0
    misses_allowed: int = 0
    """How many of this case's runs the round's policy let go wrong."""


def beyond_policy(misses_allowed: int, failures: Iterable[Failure]) -> list[Failure]:
    """Those of a round's failures that broke its policy, which with none is all of them."""
    runs = list({(each.configuration, each.case, each.repeat): each for each in failures}.values())
    in_all, by_case = Counter(each.configuration for each in runs), Counter(each[:2] for each in runs)
    return [
        each for each in runs if in_all[each.configuration] > misses_allowed or by_case[each[:2]] > each.misses_allowed
    ]


class Index:
    """Its entries are read once. A new `Index` sees what has been saved since."""

    def __init__(self, suite_folder: Path) -> None:
        self.store = suite_folder / STORE
        self._folder = self.store / "index"
        self._entries: list[IndexEntry] | None = None

    @cached_property
    def in_other_worktrees(self) -> list["Index"]:
        """The same suite's, in each other checkout of its git repository."""
        folder = self.store.parent
        top = top_of(folder)
        return [Index(other / folder.relative_to(top)) for other in other_worktrees(top)] if top else []

    def entries(self) -> list[IndexEntry]:
        """Every entry, oldest first."""
        if self._entries is None:
            self._entries = sorted(map(_read_entry, self._folder.glob("*.json")), key=lambda entry: entry.started_at)
        return self._entries

    def create(self) -> None:
        """Make sure that entries can be saved."""
        with suppress(OSError):
            self._folder.mkdir(parents=True)
            (self.store / ".gitignore").write_text("*\n")
        if not os.access(self._folder, os.W_OK):
            remedy = "make the suite's folder writable, or run a copy of it"
            raise OutlayError("the round cannot be indexed, since this folder cannot be written", remedy, self.store)

    def save(self, entry: IndexEntry) -> None:
        self.create()
        write_whole(self._file(entry, "json"), json.dumps({"format": FORMAT, **asdict(entry)}).encode())

    def touch(self, entry: IndexEntry) -> None:
        try:
            os.utime(self._file(entry, "json"))
        except FileNotFoundError:  # as after `git clean`
            self.save(entry)

    def failures(self, entry: IndexEntry) -> list[Failure]:
        found = []
        with suppress(FileNotFoundError):
            for line in self._file(entry, "failures.jsonl").read_bytes().splitlines():
                with suppress(ValueError, TypeError):  # torn by a full disk; `troubles` still has the first
                    found.append(Failure(**json.loads(line)))
        return found

    def add_failure(self, entry: IndexEntry, failure: Failure) -> None:
        """Append a failure. A configuration's first one is also forced to the disk, since one is enough to block."""
        self.create()
        is_first = failure.configuration not in entry.troubles
        with open(self._file(entry, "failures.jsonl"), "ab", buffering=0) as file:
            file.write(json.dumps(failure._asdict()).encode() + b"\n")
            if is_first:
                os.fsync(file.fileno())
        if is_first:
            entry.troubles[failure.configuration] = failure.what
            self.save(entry)

    def file_digests(self, entry: IndexEntry) -> dict[str, str] | None:
        """The agent's files as they were in a round that failed, if they were kept."""
        try:
            return dict(json.loads((self._folder / "files" / f"{entry.files}.json").read_bytes()))
        except (OSError, ValueError):
            return None

    def keep_file_digests(self, entry: IndexEntry, digests: Mapping[str, str]) -> None:
        path = self._folder / "files" / f"{entry.files}.json"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            write_whole(path, json.dumps(digests).encode())

    def names(self, kind: str) -> set[str]:
        """A stored set of names.

        `sources` has the paths that were ever fingerprinted and that git does not track, `reports` those that Outlay
        wrote a report to, and `answers` a digest for each input that an agent has called a model on.
        """
        path = self._folder / f"{kind}.txt"
        return set(os.fsdecode(path.read_bytes()).split("\n")) if path.exists() else set()

    def add_names(self, kind: str, names: Iterable[str]) -> None:
        if new := sorted(set(names) - self.names(kind)):
            with open(self._folder / f"{kind}.txt", "ab") as file:
                file.write(os.fsencode("\n".join(["", *new])))

    def _file(self, entry: IndexEntry, extension: str) -> Path:
        return self._folder / f"{entry.round}.{entry.started_at:.3f}.{extension}"


def _read_entry(path: Path) -> IndexEntry:
    import msgspec  # late, since any command that writes a report imports this module

    try:
        record = json.loads(path.read_bytes())
        if record.pop("format") > FORMAT:
            raise OutlayError("a newer Outlay wrote this index", "upgrade Outlay", path)
        entry = msgspec.convert(record, IndexEntry)
    except (ValueError, KeyError, TypeError, AttributeError):
        remedy = "restore it, or delete it to forget that round"
        raise OutlayError("this entry of the index is damaged", remedy, path) from None
    entry.ended_at = entry.ended_at or path.stat().st_mtime  # a killed round ended about when it was last touched
    return entry


def note_created(path: StrPath) -> None:
    """Keep a report that Outlay wrote out of the fingerprint of any suite whose folder or repository holds it."""
    report = Path(path).resolve()
    for folder in report.parents:
        if os.access(folder / STORE / "index", os.W_OK):
            Index(folder).add_names("reports", [report.relative_to(folder).as_posix()])


def relative(path: Path, start: Path) -> str:
    try:
        return Path(os.path.relpath(path.resolve(), start.resolve())).as_posix()
    except ValueError:  # another drive
        return path.resolve().as_posix()
