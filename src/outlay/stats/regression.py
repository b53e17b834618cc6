"""An exact test of whether any of a fixed set of cases fails more often in round B than in round A.

If nothing changed, the split of a case's failures between the rounds is hypergeometric. A case that never fails has
only one split, so it costs the test no power. docs/compare.md has the evidence.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from outlay.stats.sums import Distribution, sum_of

BROAD_LEVEL, COLLAPSE_LEVEL = 0.016, 0.025
"""Each statistic's chance of a false alarm, which leaves a little of 5% for `compare`'s other measures.

A case that goes from 4 of 5 to none has p = 0.024, and must count. So must six new failures in six cases, at 1/64.
"""
_LEAST_P = 1e-9
"""A case that is surer to have fallen scores no more, which keeps the sums narrow."""


class Failures(NamedTuple):
    """One case's failures and runs in each round."""

    in_a: int
    runs_of_a: int
    in_b: int
    runs_of_b: int

    @property
    def rose(self) -> bool:
        return self.in_b * self.runs_of_a > self.in_a * self.runs_of_b

    @property
    def p(self) -> float:
        """The chance of this many failures in B or more, if nothing changed."""
        return _split(self.in_a + self.in_b, self.runs_of_a, self.runs_of_b).tails.get(self.in_b, float(not self.rose))


class Evidence(NamedTuple):
    """The p-values of two statistics."""

    broad: float
    """B's failures in all, which tells a small fall in many cases."""
    collapse: float
    """The sum over cases of round((ln p)²), which tells a large fall in a few."""

    def is_regression(self, comparisons: int = 1) -> bool:
        return self.broad * comparisons <= BROAD_LEVEL or self.collapse * comparisons <= COLLAPSE_LEVEL


def evidence(cases: Iterable[Failures]) -> Evidence:
    alike = Counter(cases)
    return Evidence(_broad_p(alike), _collapse_p(alike))


def is_regression(cases: Iterable[Failures], comparisons: int) -> bool:
    """As `Evidence.is_regression`, but without the slower statistic where the other decides."""
    alike = Counter(cases)
    return _broad_p(alike) * comparisons <= BROAD_LEVEL or _collapse_p(alike) * comparisons <= COLLAPSE_LEVEL


def can_tell_one_case(runs_of_a: int, runs_of_b: int, comparisons: int) -> bool:
    """Whether one case that goes from all passes to none is a regression, where no other case fails."""
    return is_regression([Failures(0, runs_of_a, runs_of_b, runs_of_b)], comparisons)


def _broad_p(cases: Counter[Failures]) -> float:
    by_chance = sum_of((split.failures, times) for split, times in _splits(cases))
    return by_chance.at_least(sum(case.in_b * times for case, times in cases.items()))


def _collapse_p(cases: Counter[Failures]) -> float:
    by_chance = sum_of((split.scores, times) for split, times in _splits(cases))
    return by_chance.at_least(sum(_score(case.p) * times for case, times in cases.items()))


def _splits(cases: Counter[Failures]) -> list[tuple["_Split", int]]:
    shapes: Counter[tuple[int, int, int]] = Counter()
    for case, times in cases.items():
        shapes[case.in_a + case.in_b, case.runs_of_a, case.runs_of_b] += times
    return [(_split(*shape), times) for shape, times in shapes.items()]


class _Split(NamedTuple):
    """How a case's failures may fall between the rounds, if nothing changed."""

    failures: Distribution
    """Those in B."""
    tails: dict[int, float]
    """For each such number that is not negligible, the chance of it or more."""
    scores: Distribution


@lru_cache(maxsize=4096)
def _split(failures: int, runs_of_a: int, runs_of_b: int) -> _Split:
    ways = _log_choose(runs_of_a + runs_of_b, failures)
    in_b = Distribution.of(
        {
            each: math.exp(_log_choose(runs_of_b, each) + _log_choose(runs_of_a, failures - each) - ways)
            for each in range(max(0, failures - runs_of_a), min(failures, runs_of_b) + 1)
        }
    )
    tails = [min(1.0, tail) for tail in accumulate(reversed(in_b.chances))][::-1]
    scores: dict[int, float] = defaultdict(float)
    for chance, tail in zip(in_b.chances, tails, strict=True):
        scores[_score(tail)] += chance
    return _Split(in_b, dict(enumerate(tails, in_b.first)), Distribution.of(scores))


def _score(p: float) -> int:
    return round(math.log(max(p, _LEAST_P)) ** 2)


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
