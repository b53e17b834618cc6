"""Errors that a user can act on."""

from collections.abc import Sequence
from os import PathLike
from typing import NamedTuple, Self

MAX_PROBLEMS = 50
"""A reader stops after this many problems."""


class Problem(NamedTuple):
    """One thing wrong with an input: why, what to do, and where."""

    cause: str
    remedy: str = ""
    file: str | PathLike[str] | None = None
    line: int | None = None

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line) if part is not None)
        return (f"{place}: " if place else "") + self.cause + (f"; {self.remedy}" if self.remedy else "")


class OutlayError(Exception):
    """Bad input, or a store that cannot be used. The command line prints each problem and exits 2."""

    def __init__(
        self, cause: str, remedy: str = "", file: str | PathLike[str] | None = None, line: int | None = None
    ) -> None:
        super().__init__(cause, remedy, file, line)
        self.problems: Sequence[Problem] = (Problem(cause, remedy, file, line),)

    @classmethod
    def of(cls, problems: Sequence[Problem]) -> Self:
        error = cls(*problems[0])
        error.problems = tuple(problems)
        return error

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


class Problems:
    """Collects what is wrong with an input, so that one run reports all of it."""

    def __init__(self) -> None:
        self.found: list[Problem] = []

    def add(self, *problems: Problem) -> None:
        for problem in problems:
            self.found.append(problem)
            if len(self.found) == MAX_PROBLEMS:
                self.found.append(Problem(f"stopped after {MAX_PROBLEMS} errors", "mend these and run again"))
                self.check()

    def check(self) -> None:
        """Raise if anything was found."""
        if self.found:
            raise OutlayError.of(self.found)


def quoted(value: object, limit: int = 60) -> str:
    """A user's value as a message shows it: escaped, and cut if long."""
    text = repr(value)
    return text if len(text) <= limit else text[: limit - 1] + "…"
