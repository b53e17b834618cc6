"""A round that is frozen but not yet started, and the folder that it will have."""

import os
from pathlib import Path
from typing import NamedTuple

from outlay.core.errors import OutlayError
from outlay.files.text import StrPath
from outlay.journal.index import STORE
from outlay.journal.read import is_round
from outlay.journal.records import JOURNAL, PLAN, FrozenPlan
from outlay.journal.secrets import Redactor
from outlay.runner.freeze import freeze, new_round_id, redactor_for
from outlay.runner.sources import find_files, own_files
from outlay.runner.suite import Suite


class Draft(NamedTuple):
    suite: Suite
    folder: Path
    plan: FrozenPlan
    redactor: Redactor
    found: dict[str, os.stat_result]
    """Every file of the agent's, with those that are no part of the fingerprint."""
    own: list[str]


def draft(suite: Suite, folder: StrPath | None = None) -> Draft:
    """Nothing is written. Without a `folder`, the round goes under `.outlay/rounds/` beside the suite."""
    round_id = new_round_id()
    place = _shortest(suite.folder / STORE / "rounds" / round_id) if folder is None else Path(folder)
    found, redactor = find_files(suite), redactor_for(suite)
    own = own_files(suite, found)
    return Draft(suite, place, freeze(suite, own, round_id, place, redactor), redactor, found, own)


def check_vacant(folder: Path) -> None:
    if is_round(folder):
        raise OutlayError("this folder holds a round already", "name a new one, or finish it with --resume", folder)
    if folder.exists():
        # A kill can leave an empty journal and half a plan, before anything has run.
        others = (each for each in folder.iterdir() if not each.name.startswith(f".{PLAN}."))
        if any(each.name != JOURNAL or each.stat().st_size for each in others):
            raise OutlayError("this folder is not empty", "name a new one", folder)


def _shortest(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
