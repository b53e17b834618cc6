"""The distribution of a sum of independent whole numbers, by convolution."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

_NEGLIGIBLE = 1e-13
"""Ends that are less likely are dropped, so that a sum of n terms has about √n values and stays quick."""
_ONE, _BYTES = 2**62, 16
"""A chance of 1 as a whole number, and room for the product of two of those."""


class Distribution(NamedTuple):
    """The chance of each whole number from `first` up."""

    first: int
    chances: tuple[float, ...]

    @staticmethod
    def of(chances: Mapping[int, float]) -> "Distribution":
        first = min(chances)
        return _trimmed(first, [chances.get(value, 0.0) for value in range(first, max(chances) + 1)])

    def at_least(self, value: int) -> float:
        return min(1.0, sum(self.chances[max(0, value - self.first) :]))

    def at_most(self, value: int) -> float:
        return min(1.0, sum(self.chances[: max(0, value + 1 - self.first)]))


def sum_of(terms: Iterable[tuple[Distribution, int]]) -> Distribution:
    """The sum of so many independent draws from each distribution."""
    parts = sorted((_repeated(term, times) for term, times in terms), key=lambda part: len(part.chances))
    while len(parts) > 1:  # in pairs, so that few of the convolutions are wide
        parts = [_plus(*parts[at : at + 2]) if at + 1 < len(parts) else parts[at] for at in range(0, len(parts), 2)]
    return parts[0] if parts else Distribution(0, (1.0,))


def _repeated(term: Distribution, times: int) -> Distribution:
    if times == 1:
        return term
    half = _repeated(term, times // 2)
    return _plus(_plus(half, half), term) if times % 2 else _plus(half, half)


def _plus(a: Distribution, b: Distribution) -> Distribution:
    """Long multiplication convolves two numbers' digits, and Python does it far faster than a loop over floats."""
    size = (len(a.chances) + len(b.chances) - 1) * _BYTES
    left = _as_digits(a)
    product = (left * (left if a is b else _as_digits(b))).to_bytes(size)  # a square takes half the work
    digits = (int.from_bytes(product[at : at + _BYTES]) for at in range(0, size, _BYTES))
    return _trimmed(a.first + b.first, [digit / _ONE**2 for digit in digits])


def _as_digits(term: Distribution) -> int:
    """One long number, which has a digit of `_BYTES` bytes for each chance."""
    return int.from_bytes(b"".join(round(chance * _ONE).to_bytes(_BYTES) for chance in term.chances))


def _trimmed(first: int, chances: list[float]) -> Distribution:
    kept = [at for at, chance in enumerate(chances) if chance >= _NEGLIGIBLE]
    return Distribution(first + kept[0], tuple(chances[kept[0] : kept[-1] + 1]))
