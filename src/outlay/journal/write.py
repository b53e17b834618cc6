"""Appends to a round's journal. An event is with the operating system before `append` returns."""

import os
import re
import shutil
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Self

import msgspec

from outlay.core.errors import OutlayError
from outlay.core.round import NO_SPEND
from outlay.core.stop_reasons import can_be_resumed
from outlay.files.stores import refuse_store
from outlay.files.text import write_whole
from outlay.journal import records
from outlay.journal.outputs import OutputLimit
from outlay.journal.read import check_rules, is_round, replay
from outlay.journal.records import FILES, JOURNAL, PLAN, TRACE, Event, FrozenPlan, Started, Traced
from outlay.journal.redaction import Redactor
from outlay.journal.state import RoundState
from outlay.journal.trace import AttemptText, TraceWriter

_FREE_TEXT = {
    records.Ended: ("error", "output", "scores"),
    records.Blocked: ("rule", "tool", "reason"),
    records.Opened: ("explanation",),
    records.Closed: ("halt",),
    records.Tunnelled: ("host", "unread"),
}


class Journal:
    """The one writer of a round's folder. It starts the round if the folder holds no plan yet."""

    def __init__(self, folder: Path, plan: FrozenPlan, redactor: Redactor) -> None:
        self.folder, self.redactor, self.state = folder, redactor, RoundState(plan, folder)
        self._trace = TraceWriter(folder / TRACE, redactor)
        self._encode = msgspec.json.Encoder().encode
        self._limit = OutputLimit(folder / JOURNAL)
        self._fault: OSError | None = None

    def __enter__(self) -> Self:
        self.folder.mkdir(parents=True, exist_ok=True)
        self._file = open(self.folder / JOURNAL, "ab", buffering=0)
        try:
            self._lock()
            if not (self.folder / PLAN).exists():
                write_whole(self.folder / PLAN, msgspec.json.format(self._encode(self.state.plan)) + b"\n")
            self._size = replay(self.folder, self.state, self._limit)
            check_rules(self.folder, self.state)
            self._file.truncate(self._size)
            if self.state.damaged_lines:  # the last of them may have no end
                self._size += self._file.write(b"\n")
        except BaseException:
            self._file.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        with self._file:
            self.sync()

    def append(self, event: Event) -> None:
        if self._fault:  # more lines after a torn one would damage the journal
            raise self._fault
        if names := _FREE_TEXT.get(type(event)):
            event = self.redactor.fields(event, *names)
        line = self._encode(event) + b"\n"
        event = self._limit.apply(event, self._size, len(line))
        self._size += len(line)
        try:
            while line:
                line = line[self._file.write(line) :]
        except OSError as error:
            self._fault = OSError(error.errno, error.strerror, str(self.folder / JOURNAL))
            raise self._fault from None
        self.state.apply(event)

    def discard_if_idle(self) -> None:
        """Remove a round that has spent and judged nothing, so that its name is free."""
        if all(can_be_resumed(a.stop_reason) and a.spend == NO_SPEND == a.judge_spend for a in self.state.attempts):
            shutil.rmtree(self.folder / FILES, ignore_errors=True)
            for name in (PLAN, JOURNAL, TRACE):
                (self.folder / name).unlink(missing_ok=True)
            if not any(self.folder.iterdir()) and self.folder.name and not self.folder.is_symlink():
                self.folder.rmdir()

    def sync(self) -> None:
        """Make what was written survive a power cut too."""
        os.fsync(self._file.fileno())

    def save(self, started: Started, files: Mapping[str, str]) -> None:
        """Keep an attempt's stderr and the like."""
        for name, text in files.items():
            if text:
                label = re.sub(r"[^\w-]+", "_", f"{started.configuration[:20]}-{started.case[:40]}")
                folder = self.folder / FILES / f"{label}-{started.repeat}.{started.attempt}"
                folder.mkdir(parents=True, exist_ok=True)
                with open(folder / name, "ab") as file:
                    file.write(self.redactor.text(text).encode(errors="replace"))

    def save_text(self, started: Started, text: AttemptText) -> None:
        self.append(Traced(started.attempt, time.time(), self._trace.write(started.attempt, text)))

    def _lock(self) -> None:
        """The system lets go of the lock when the process dies, so it is never stale."""
        try:
            if sys.platform == "win32":
                import msvcrt

                self._file.seek(2**31 - 2)  # Windows bars readers from the locked bytes, so lock far past the end
                msvcrt.locking(self._file.fileno(), msvcrt.LK_NBLCK, 1)
            else:
                import fcntl

                fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            raise OutlayError("another process is running this round", "wait for it, or stop it", self.folder) from None


def check_vacant(folder: Path) -> None:
    """Refuse a folder that a new round cannot be written to without mixing with what is there."""
    refuse_store(folder)
    if is_round(folder):
        raise OutlayError("this folder holds a round already", "name a new one, or finish it with --resume", folder)
    if folder.exists():
        # A kill can leave an empty journal and half a plan, before anything has run.
        others = (each for each in folder.iterdir() if not each.name.startswith(f".{PLAN}."))
        if any(each.name != JOURNAL or each.stat().st_size for each in others):
            raise OutlayError("this folder is not empty", "name a new one", folder)
