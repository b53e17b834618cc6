"""Opens whatever a user names as a round."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from outlay.core.errors import OutlayError
from outlay.core.plan import Case, Plan
from outlay.core.round import Round
from outlay.files.text import StrPath
from outlay.graders.cases import load_cases
from outlay.importers.plans import fit_to_plan

RoundPath = StrPath | Sequence[StrPath]
"""A round folder or the folders of its shards, a suite for its latest round, a harness's results or a runs file."""


def load_round(
    path: RoundPath,
    cases: StrPath | None = None,
    repeats: int | None = None,
    configuration: str | None = None,
    *,
    encoding: str | None = None,
) -> Round:
    """Read a round and check it against its plan, which `cases` and `repeats` supply where it has none."""
    paths, planned = _paths(path), None if cases is None else load_cases(cases, encoding)
    round = _own_round(paths)
    if round is None:
        round = fit_to_plan(_imported_round(paths[0], planned or (), encoding, judge=True), planned, repeats)
    elif not _was_frozen_with(round.plan, planned, repeats):
        remedy = "leave out --cases and --repeats, or use `outlay rescore` for corrected goal states"
        raise OutlayError("the round was frozen with other cases or repeats", remedy, paths[0])
    return _only_configuration(round, configuration)


def load_history(path: RoundPath, cases: Sequence[Case], configuration: str | None, encoding: str | None) -> Round:
    """A round to project from: a runs file needs no verdicts, and need not have run the `cases`."""
    paths = _paths(path)
    round = _own_round(paths)
    if round is None:
        try:
            round = _imported_round(paths[0], cases, encoding, judge=True)
        except OutlayError:  # any fault that is not about a verdict is raised again
            round = _imported_round(paths[0], cases, encoding, judge=False)
        round = fit_to_plan(round, None, None)
    return _only_configuration(round, configuration)


def is_own(round: Round) -> bool:
    """Whether `outlay run` made the round, and so froze its plan beforehand."""
    return round.origin == "Outlay"


def is_suite(path: StrPath) -> bool:
    """Whether `path` names a suite's file or its folder."""
    return Path(path).suffix.lower() in (".yaml", ".yml") or Path(path, "suite.yaml").is_file()


def latest_round(path: StrPath) -> StrPath:
    """The folder of the latest round if `path` names a suite, and otherwise `path` itself."""
    if not is_suite(path):
        return path
    from outlay.journal.index import Index
    from outlay.journal.read import is_round

    if is_round(Path(path)):
        return path
    suite = Path(path, "suite.yaml") if os.path.isdir(path) else Path(path)
    for entry in reversed(Index(suite.parent).entries()):
        folder = suite.parent / entry.path  # a round whose agent never started leaves none
        if entry.suite == suite.name and not entry.fingerprint.startswith("rescore-") and folder.is_dir():
            return os.path.normpath(folder)
    if not suite.is_file():
        raise OutlayError("there is no such suite", "name a round; see `outlay gate --help`", suite)
    raise OutlayError("the suite has no round yet", "make one with `outlay run`", suite)


def refuse_suite(path: RoundPath) -> None:
    """A suite's latest round says nothing of an agent that has changed since, so a verdict needs the round's name."""
    for each in _named(path):
        if (latest := latest_round(each)) != each:
            cause = "this is a suite, and its agent may have changed since its latest round"
            raise OutlayError(cause, f"run `outlay run`, or judge that round with `outlay gate {latest}`", each)


def _named(path: RoundPath) -> Sequence[StrPath]:
    return [path] if isinstance(path, str | os.PathLike) else path


def _paths(path: RoundPath) -> list[Path]:
    return [Path(latest_round(each)) for each in _named(path)]


def _imported_round(path: Path, cases: Sequence[Case], encoding: str | None, *, judge: bool) -> Round:
    from outlay.importers.formats import read_results

    return read_results(path, cases, encoding, judge)


def _own_round(paths: list[Path]) -> Round | None:
    if len(paths) == 1 and not paths[0].is_dir():
        return None
    from outlay.journal.read import is_round, read_round

    not_rounds = [path for path in paths if not is_round(path)]
    if not_rounds and len(paths) > 1:
        raise OutlayError("this is not a round folder", "name one round, or the folders of its shards", not_rounds[0])
    return None if not_rounds else read_round(paths)


def _was_frozen_with(plan: Plan, cases: Sequence[Case] | None, repeats: int | None) -> bool:
    same_cases = cases is None or {case.id: case for case in cases} == {case.id: case for case in plan.cases}
    return same_cases and repeats in (None, plan.repeats)


def _only_configuration(round: Round, configuration: str | None) -> Round:
    """The part of a round that one configuration ran, if one is named."""
    names = round.plan.chosen_configurations(configuration, round.source)
    if names == round.plan.configurations:
        return round
    return replace(
        round,
        plan=replace(round.plan, configurations=names),
        attempts=tuple(attempt for attempt in round.attempts if attempt.configuration == configuration),
        elapsed_seconds=None,
        holds=tuple(blocker for blocker in round.holds if blocker.configuration in (None, configuration)),
        lines=(),
    )
