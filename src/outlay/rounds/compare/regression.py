"""Whether any of these very cases got worse. Here the runs are the observations, where the measures' are the cases."""

from collections.abc import Sequence
from typing import NamedTuple

from outlay.rounds.compare.report import FallenCase, Regression
from outlay.rounds.grid import CaseResult, RunCounts
from outlay.stats.regression import COLLAPSE_LEVEL, Failures, can_tell_one_case, evidence, is_regression


class _Case(NamedTuple):
    a: CaseResult
    b: CaseResult
    failures: Failures


def find_regression(a: Sequence[CaseResult], b: Sequence[CaseResult], comparisons: int) -> Regression:
    """The exact test. A crash is a failure. Runs that might have passed, and B's known failures, are left out."""
    pairs = [(x, y) for x, y in zip(a, b, strict=True) if not y.case.known_failure]
    cases = [_Case(x, y, Failures(*_failures(x), *_failures(y))) for x, y in pairs]
    found = evidence(case.failures for case in cases)
    fell = _fallen(cases, comparisons) if found.is_regression(comparisons) else []
    dead = (y for x, y in pairs if x.status == "passed" and not (y.passed or y.maybe_passed))
    return Regression(
        p_broad=found.broad,
        p_collapse=found.collapse,
        fell=tuple(FallenCase(x.case.id, RunCounts.of(x), RunCounts.of(y), failures.p) for x, y, failures in fell),
        undecided=() if fell else _undecided(cases, comparisons),
        unconfirmed=() if fell else tuple(row.case.id for row in dead),
        repeats_needed=next(runs for runs in range(1, 20) if can_tell_one_case(runs, runs, comparisons)),
    )


def _failures(row: CaseResult) -> tuple[int, int]:
    runs = len(row.slots) - row.maybe_passed
    return runs - row.passed, runs


def _surest_first(cases: Sequence[_Case]) -> list[_Case]:
    """The cases that failed more often in B."""
    return sorted((case for case in cases if case.failures.rose), key=lambda case: case.failures.p)


def _fallen(cases: Sequence[_Case], comparisons: int) -> list[_Case]:
    """The cases to name. Where those that stand out explain it all, the ordinary flakes are not named beside them."""
    fell = _surest_first(cases)
    steep = [case for case in fell if case.failures.p <= COLLAPSE_LEVEL]
    rest = (case.failures for case in cases if case.failures.p > COLLAPSE_LEVEL)
    return steep if steep and not is_regression(rest, comparisons) else fell


def _undecided(cases: Sequence[_Case], comparisons: int) -> tuple[str, ...]:
    """The cases that B lacks verdicts for, if there is a fall once both rounds' runs with none count as failures."""
    at_worst = [
        _Case(x, y, Failures(x.failed + x.unjudged, len(x.slots), y.failed + y.unjudged, len(y.slots)))
        for x, y, _ in cases
    ]
    lacking = tuple(case.b.case.id for case in _surest_first([case for case in at_worst if case.b.maybe_passed]))
    return lacking if lacking and is_regression((case.failures for case in at_worst), comparisons) else ()
