"""What k repeats of a case do and do not show."""

from collections import Counter
from collections.abc import Sequence

ROUND_SPEED_SPREAD = 0.13
"""The standard deviation of the logarithm of a whole round's speed, as between the repeats that MCPMark published."""


def pass_hat_k(passes: Sequence[int], repeats: int) -> list[float]:
    """For k from 1, the chance that k runs of a case all pass: the mean of C(passes, k) / C(repeats, k)."""
    totals = [0.0] * repeats
    for passed, cases in Counter(passes).items():
        chance = 1.0
        for drawn in range(passed):
            chance *= (passed - drawn) / (repeats - drawn)
            totals[drawn] += chance * cases
    return [total / len(passes) for total in totals]


def pass_at_k(passes: Sequence[int], repeats: int) -> list[float]:
    """For k from 1, the chance that at least one of k runs of a case passes."""
    return [1 - none for none in pass_hat_k([repeats - passed for passed in passes], repeats)]


def failure_rate_bound(clean_runs: int) -> float:
    """The highest failure rate that this many independent runs with no failure leave plausible, at 95% confidence."""
    return float(1 - 0.05 ** (1 / clean_runs))
