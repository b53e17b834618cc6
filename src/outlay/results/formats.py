"""Tells which program wrote a file of results, and hands it to that reader."""

from collections.abc import Sequence
from pathlib import Path

from outlay.core.plan import Case
from outlay.core.round import Round
from outlay.results.runs_file import read_runs_file


def read_results(path: Path, cases: Sequence[Case], encoding: str | None, judge: bool) -> Round:
    return read_runs_file(path, cases, encoding, judge)
