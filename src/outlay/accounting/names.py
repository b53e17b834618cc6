"""Finds names that a person would take for the same. They are pointed out, and never merged."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from unicodedata import category, normalize


def folded(name: str) -> str:
    """A name less its case, its Unicode form, invisible characters, spaces and any closing punctuation."""
    if not name.isascii():
        name = "".join(letter for letter in normalize("NFKC", name) if category(letter) != "Cf")
    return name.casefold().replace(" ", "").rstrip(".,;。")


def lookalike_warnings(configurations: Iterable[str]) -> Iterator[str]:
    groups = defaultdict(list)
    for name in sorted(set(configurations)):
        groups[folded(name)].append(name)
    for names in groups.values():
        if len(names) > 1:
            case_shows_it = len({name.casefold() for name in names}) == 1
            shown = " and ".join(map(repr if case_shows_it else ascii, names))
            yield (
                f"configurations {shown} differ only in case, Unicode form, spaces or a stray mark, "
                "and are counted apart; spell them alike if they are one"
            )
