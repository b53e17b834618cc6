"""The ledger that a report reads: brought up to date, even where nothing can be saved."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from outlay.ledger.scan import Progress, scan
from outlay.ledger.store import Ledger, check_integrity, ledger_path, open_ledger, snapshot
from outlay.pricing.book import PriceBook


@contextmanager
def current_ledger(book: PriceBook, progress: Progress | None = None, checked: bool = False) -> Iterator[Ledger]:
    """One state of the ledger, after a scan. In a read-only home, as in an agent's sandbox, it is a passing copy."""
    with ExitStack() as stack:
        path = ledger_path() if can_save() else stack.enter_context(_copy_of(ledger_path()))
        ledger = stack.enter_context(open_ledger(path))
        if checked:  # every page, before anything is written
            check_integrity(ledger)
        scan(ledger, book=book, progress=progress)
        with snapshot(ledger):
            yield ledger


def can_save() -> bool:
    path = os.path.abspath(ledger_path())
    folder = os.path.dirname(path)
    while not os.path.exists(folder) and folder != os.path.dirname(folder):
        folder = os.path.dirname(folder)
    return os.access(folder, os.W_OK) and (os.access(path, os.W_OK) or not os.path.exists(path))


@contextmanager
def _copy_of(path: str) -> Iterator[str]:
    from shutil import copyfile
    from tempfile import TemporaryDirectory

    with TemporaryDirectory(prefix="outlay-") as folder:
        copy = os.path.join(folder, os.path.basename(path))
        for suffix in ("", "-wal"):
            with suppress(FileNotFoundError):
                copyfile(path + suffix, copy + suffix)
        yield copy
