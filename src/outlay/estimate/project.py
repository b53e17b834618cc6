"""Opens a project for taking work from: the ledger, freshly scanned, and the claims, held alone."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

from outlay.core.errors import OutlayError
from outlay.estimate.claims import Claims, Landed, open_claims
from outlay.estimate.settings import project_folder
from outlay.files.text import StrPath
from outlay.ledger.projects import repository_of
from outlay.ledger.scan import scan
from outlay.ledger.store import open_ledger


class Project(NamedTuple):
    repository: str
    ledger: sqlite3.Connection
    claims: Claims


def holds_line(history: Path, line: str) -> bool:
    return line.encode() in history.read_bytes()


@contextmanager
def open_project(
    root: StrPath, book: Literal["cycles", "attempts"] = "cycles", landed: Landed = holds_line
) -> Iterator[Project]:
    if not os.path.isdir(root):
        raise OutlayError("no such folder", "check --project-root", root)
    repository = repository_of(os.path.abspath(project_folder(root)))
    with open_ledger() as ledger:
        scan(ledger)  # before the lock, since a first scan is slow
        with open_claims(repository, book, landed) as claims:
            yield Project(repository, ledger, claims)
