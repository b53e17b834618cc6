"""Forecasts of a positive amount from a few earlier ones, pooled across their classes.

The model works on logarithms. Each class has its own mean, drawn toward the grand mean, and all share one
variance, so three items of any class give a range for every class. docs/estimator.md has the formulas.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from math import exp, expm1, log, log1p, prod, sqrt
from typing import NamedTuple

from outlay.stats.student import t_quantile

LEVEL = 0.8
"""The share of outcomes that a range should hold."""
FEWEST_ITEMS = 3

_GRAND_MEAN_WEIGHT = 2
"""The grand mean counts as this many items of each class."""
_PRIOR_DEGREES, _PRIOR_DEVIATION = 2, 0.7
_SLOPE_PENALTY = 1.0
"""A prior on the slope around 0, as wide as the residuals: about 0.7, where 1 is work in proportion to size."""
_LARGEST_LOG = 100.0
"""Keeps every figure finite and above zero when the history spans absurdly many orders of magnitude."""


class Range(NamedTuple):
    """A central value, and the bounds that should hold `LEVEL` of outcomes."""

    centre: float
    low: float
    high: float

    def holds(self, actual: float) -> bool:
        return self.low <= actual <= self.high


class ItemFeatures(NamedTuple):
    """What is known of an item beforehand: its class, and perhaps a size such as its number of tasks."""

    group: Hashable
    size: int | None = None


@dataclass(slots=True)
class _GroupSums:
    """One class. `y` is the log of an amount and `x` the log of a size; `sized_` sums cover items with a size."""

    count: int = 0
    y: float = 0
    yy: float = 0
    sized_count: int = 0
    sized_x: float = 0
    sized_y: float = 0
    sized_xx: float = 0
    sized_xy: float = 0


@dataclass(frozen=True, slots=True)
class _GroupMeans:
    count: int
    mean: float
    mean_size: float


@dataclass(frozen=True, slots=True)
class PooledModel:
    """A fitted history, which forecasts one item or a total."""

    count: int
    groups: Mapping[Hashable, _GroupMeans]
    unseen: _GroupMeans
    """The means of a class with no history."""
    variance: float
    degrees: int
    slope: float
    slope_weight: float
    """The slope's variance is the model's over this. It is 0 if sizes play no part."""

    def one(self, kind: ItemFeatures) -> Range:
        """The next item. The centre is a median: never add it to another."""
        mean, leverage = self._log_median(kind)
        spread = 1 + self._covariance(kind.group, kind.group) + leverage**2
        return self._range(_amount(mean), mean, self.variance * spread)

    def total(self, items: Mapping[ItemFeatures, int]) -> Range:
        """The sum of several items, as a log-normal with the sum's first two moments. The centre is a mean."""
        variance = min(self.variance, _LARGEST_LOG)
        expected = sum_of_squares = slope_effect = 0.0
        by_group: dict[Hashable, float] = {}
        for kind, count in items.items():
            mean, leverage = self._log_median(kind)
            each = _amount(mean + variance / 2)
            expected += count * each
            sum_of_squares += count * each**2
            slope_effect += count * each * leverage
            by_group[kind.group] = by_group.get(kind.group, 0) + count * each
        if not expected:
            return Range(0, 0, 0)
        # Items' own scatter averages out. An error in a mean or the slope is shared, and does not.
        scatter = log1p(expm1(variance) * sum_of_squares / expected**2)
        shared = (slope_effect / expected) ** 2 + sum(
            part * other_part / expected**2 * self._covariance(group, other)
            for group, part in by_group.items()
            for other, other_part in by_group.items()
        )
        # A sum lies above its items' medians by a margin that rests on the variance, itself an estimate.
        margin_variance = (variance - scatter) ** 2 / (2 * self.degrees)
        return self._range(expected, log(expected) - scatter / 2, scatter + variance * shared + margin_variance)

    def _log_median(self, kind: ItemFeatures) -> tuple[float, float]:
        """The log of an item's median, and how much an error in the slope moves it."""
        group = self.groups.get(kind.group, self.unseen)
        if not (kind.size and self.slope_weight):
            return group.mean, 0
        offset = log(kind.size) - group.mean_size
        return group.mean + self.slope * offset, offset / sqrt(self.slope_weight)

    def _covariance(self, group: Hashable, other: Hashable) -> float:
        """The covariance of two classes' means, over the model's variance. They share the grand mean's error."""
        counts = [self.groups.get(name, self.unseen).count for name in (group, other)]
        if group == other:
            return 1 / (counts[0] + _GRAND_MEAN_WEIGHT)
        return (1 - prod(count / (count + _GRAND_MEAN_WEIGHT) for count in counts)) / self.count

    def _range(self, centre: float, mean: float, variance: float) -> Range:
        margin = t_quantile((1 + LEVEL) / 2, self.degrees) * sqrt(variance)
        return Range(centre, _amount(mean - margin), _amount(mean + margin))


class PooledHistory:
    """Running sums of a history, so that a backtest can refit after every item at no growing cost."""

    def __init__(self) -> None:
        self._sums: dict[Hashable, _GroupSums] = {}
        self.count = 0
        self.sized_count = 0

    def add(self, kind: ItemFeatures, amount: float) -> None:
        sums = self._sums.get(kind.group) or self._sums.setdefault(kind.group, _GroupSums())
        y = log(amount)
        self.count += 1
        sums.count += 1
        sums.y += y
        sums.yy += y * y
        if kind.size:
            x = log(kind.size)
            self.sized_count += 1
            sums.sized_count += 1
            sums.sized_x += x
            sums.sized_y += y
            sums.sized_xx += x * x
            sums.sized_xy += x * y

    def fit(self, use_sizes: bool = False) -> PooledModel | None:
        """None until there are `FEWEST_ITEMS`. Sizes count once as many items have one."""
        if self.count < FEWEST_ITEMS:
            return None
        grand = sum(sums.y for sums in self._sums.values()) / self.count
        grand_size = sum(sums.sized_x for sums in self._sums.values()) / max(self.sized_count, 1)
        groups = {}
        squares = size_squares = products = 0.0
        for name, sums in self._sums.items():
            mean = _shrunk(sums.y, sums.count, grand)
            size = _shrunk(sums.sized_x, sums.sized_count, grand_size)
            groups[name] = _GroupMeans(sums.count, mean, size)
            squares += sums.yy - 2 * mean * sums.y + sums.count * mean**2
            size_squares += sums.sized_xx - 2 * size * sums.sized_x + sums.sized_count * size**2
            products += sums.sized_xy - mean * sums.sized_x - size * sums.sized_y + sums.sized_count * mean * size
        slope = slope_weight = 0.0
        if use_sizes and self.sized_count >= FEWEST_ITEMS:
            slope_weight = size_squares + _SLOPE_PENALTY
            slope = products / slope_weight
        degrees = self.count - len(groups) + _PRIOR_DEGREES
        variance = (squares - slope * products + _PRIOR_DEGREES * _PRIOR_DEVIATION**2) / degrees
        return PooledModel(
            self.count, groups, _GroupMeans(0, grand, grand_size), variance, degrees, slope, slope_weight
        )

    def predict(self, kind: ItemFeatures) -> Range | None:
        model = self.fit(use_sizes=bool(kind.size))
        return model.one(kind) if model else None


def _amount(y: float) -> float:
    return exp(max(-_LARGEST_LOG, min(y, _LARGEST_LOG)))


def _shrunk(total: float, count: int, grand_mean: float) -> float:
    return (total + _GRAND_MEAN_WEIGHT * grand_mean) / (count + _GRAND_MEAN_WEIGHT)
