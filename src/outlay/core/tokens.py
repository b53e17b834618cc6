"""Token counts."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Tokens:
    """Disjoint counts: no token is in two of them."""

    input: int = 0
    """Uncached input."""
    cache_read: int = 0
    cache_write_5m: int = 0
    cache_write_1h: int = 0
    output: int = 0
    """Reasoning included."""

    @property
    def cache_write(self) -> int:
        return self.cache_write_5m + self.cache_write_1h

    @property
    def prompt(self) -> int:
        """All that the model read, which selects a long-context rate."""
        return self.input + self.cache_read + self.cache_write

    @property
    def total(self) -> int:
        return self.prompt + self.output

    @staticmethod
    def sum(counts: Iterable["Tokens"]) -> "Tokens":
        rows = [(t.input, t.cache_read, t.cache_write_5m, t.cache_write_1h, t.output) for t in counts]
        return Tokens(*map(sum, zip(*rows, strict=True)))

    def __add__(self, other: "Tokens") -> "Tokens":
        return Tokens.sum((self, other))

    def to_json(self) -> dict[str, int]:
        return {
            "input": self.input,
            "cache_read": self.cache_read,
            "cache_write": self.cache_write,
            "output": self.output,
        }
