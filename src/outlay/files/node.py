"""A value from a file that people type, which knows where it stands and so can say what is wrong with it."""

import math
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

from outlay.core.errors import OutlayError, quoted
from outlay.core.words import choose_from
from outlay.files.text import StrPath

MAX_DEPTH = 100
"""How deeply a typed value may nest."""
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,99})(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?")
"""As JSON spells one."""
_BOOLEANS = {"true": True, "false": False}


def scalar_of(text: str) -> str | int | float | bool:
    """The number or boolean that `text` spells, or else the text itself."""
    if number := _NUMBER.fullmatch(text):
        return float(text) if number.lastindex else int(text)
    return _BOOLEANS.get(text.lower(), text)


def is_too_deep(value: Any) -> bool:
    """Whether parsed JSON nests more than `MAX_DEPTH` deep."""
    level = [value]
    for _ in range(MAX_DEPTH):
        containers = (
            each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list)
        )
        if not (level := [item for container in containers for item in container]):
            return False
    return True


@dataclass(slots=True)
class Node:
    """Never changed. It is not frozen only because that would double the time to read a file of cases."""

    value: "dict[str, Node] | list[Node] | str | int | float | bool | None"
    file: StrPath | None = None
    line: int | None = None
    typed: str | None = None
    """A scalar as it was typed, so that `1.10` is still that where a string is wanted."""

    @staticmethod
    def of(value: Any, file: StrPath | None = None, line: int | None = None, depth: int = 0) -> "Node":
        """Wrap parsed JSON."""
        if depth > MAX_DEPTH:
            raise OutlayError(f"values nest more than {MAX_DEPTH} deep", "flatten them", file, line)
        if isinstance(value, dict):
            value = {str(key): Node.of(item, file, line, depth + 1) for key, item in value.items()}
        elif isinstance(value, list | tuple):
            value = [Node.of(item, file, line, depth + 1) for item in value]
        elif isinstance(value, str) and not value.isascii() and re.search("[\ud800-\udfff]", value):
            raise OutlayError("a text holds half of a character, as where an emoji was cut", "remove it", file, line)
        return Node(value, file, line)

    def error(self, cause: str, remedy: str = "") -> OutlayError:
        return OutlayError(cause, remedy, self.file, self.line)

    def plain(self) -> Any:
        """The value as JSON would hold it."""
        if isinstance(self.value, dict):
            return {key: node.plain() for key, node in self.value.items()}
        if isinstance(self.value, list):
            return [node.plain() for node in self.value]
        return self.value

    def mapping(
        self, what: str, known: Collection[str] | None = None, required: Collection[str] = ()
    ) -> "dict[str, Node]":
        """The entries. With `known`, any other key is an error, since it is most likely a slip."""
        if not isinstance(self.value, dict):
            raise self.error(f"{what} must be a mapping, not {quoted(self.plain())}", "write `key: value` lines")
        for key, node in self.value.items():
            if known is not None and key not in known:
                raise node.error(f"unknown key {quoted(key)} in {what}", choose_from(key, known))
        for key in required:
            if key not in self.value:
                raise self.error(f"{what} has no `{key}`", "add it")
        return self.value

    def given(self, what: str, known: Collection[str] | None = None) -> "dict[str, Node]":
        """The entries that have a value. `key:` with nothing after it is as if it were left out."""
        return {key: node for key, node in self.mapping(what, known).items() if node.value is not None}

    def one_or_more(self) -> "list[Node]":
        """The items of a list, or else the value alone."""
        return self.value if isinstance(self.value, list) else [self]

    def items(self, what: str) -> "list[Node]":
        if not isinstance(self.value, list):
            raise self.error(f"{what} must be a list, not {quoted(self.plain())}", "write it as [a, b], or [] for none")
        return self.value

    def string(self, what: str) -> str:
        if self.value is None and not self.typed:
            raise self.error(f"{what} is empty", "fill it in")
        if isinstance(self.value, dict | list):
            raise self.error(f"{what} must be text, not {quoted(self.plain())}", "put it in quotes")
        if self.typed is not None:
            return self.typed
        return str(self.value).lower() if isinstance(self.value, bool) else str(self.value)

    def strings(self, what: str) -> tuple[str, ...]:
        return tuple(node.string(f"each of {what}") for node in self.items(what))

    def integer(self, what: str, least: int = 0) -> int:
        if isinstance(self.value, str) and re.fullmatch(r"\s*[0-9]{1,18}\s*", self.value):  # typed in quotes
            return replace(self, value=int(self.value)).integer(what, least)
        if isinstance(self.value, float) and self.value.is_integer():  # pandas writes 3 as 3.0
            return replace(self, value=int(self.value)).integer(what, least)
        if type(self.value) is not int or self.value < least:
            raise self.error(f"{what} is {quoted(self.plain())}", f"give a whole number, {least} or more")
        return self.value

    def number(self, what: str) -> float:
        """A finite number that is not negative."""
        if isinstance(self.value, str) and _NUMBER.fullmatch(self.value.strip()):  # typed in quotes
            return replace(self, value=scalar_of(self.value.strip())).number(what)
        if isinstance(self.value, bool) or not isinstance(self.value, int | float) or not 0 <= self.value < math.inf:
            raise self.error(f"{what} is {quoted(self.plain())}", "give a number, 0 or more")
        return self.value

    def seconds(self, what: str) -> float:
        """A time above 0, such as `90`, `90s`, `1.5 min` or `2h`."""
        typed = re.fullmatch(r"(\d+(?:\.\d+)?) ?(s|m|min|h)", self.value) if isinstance(self.value, str) else None
        seconds = float(typed[1]) * {"s": 1, "m": 60, "h": 3600}[typed[2][0]] if typed else self.number(what)
        if not seconds:
            raise self.error(f"{what} is 0", "give the seconds that one run may take")
        return seconds

    def share(self, what: str) -> float:
        """From 0 to 1, such as `0.7` or `70%`."""
        typed = re.fullmatch(r"(\d+(?:\.\d+)?) ?%", self.value) if isinstance(self.value, str) else None
        share = float(f"{typed[1]}e-2") if typed else self.number(what)
        if share > 1:
            raise self.error(f"{what} is {quoted(self.value)}", "write a share, such as 0.7 or 70%")
        return share

    def dollars(self, what: str) -> Decimal:
        """An amount above 0, such as `2.50` or `$2.50`, with every digit that was typed."""
        with suppress(ArithmeticError):
            amount = Decimal(str(self.value if self.typed is None else self.typed).strip().removeprefix("$"))
            if 0 < amount < 10**12 and amount.adjusted() > -13:
                return amount
        raise self.error(f"{what} is {quoted(self.plain())}", "give US dollars above 0, such as 2.50")

    def boolean(self, what: str) -> bool:
        if not isinstance(self.value, bool):
            raise self.error(f"{what} is {quoted(self.plain())}", "write true or false")
        return self.value
