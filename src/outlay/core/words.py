"""Phrases that messages share."""

from collections.abc import Collection, Iterable
from itertools import islice


def count(number: int, noun: str, plural: str = "") -> str:
    """`1 run`, `2,000 runs`."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def some(names: Collection[str], most: int = 5) -> str:
    """`a, b, c and 4 more`."""
    shown = ", ".join(islice(names, most))
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def choose_from(given: str, known: Iterable[str]) -> str:
    """The remedy for a name that is not one of `known`."""
    from difflib import get_close_matches

    names = list(known)
    close = get_close_matches(given.lower(), names, 1)
    return f"did you mean {close[0]}?" if close else f"use one of {some(names, 12)}"
