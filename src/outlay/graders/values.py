"""The graders that compare one field of an output with a value, a pattern or a schema."""

import json
import math
import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from functools import lru_cache
from typing import Any

from outlay.core.errors import OutlayError, quoted
from outlay.core.money import EXACT
from outlay.core.plan import Expectation
from outlay.core.round import FieldScore
from outlay.files.node import Node, scalar_of
from outlay.graders.grader import Grader, by_value
from outlay.graders.patterns import is_found


@lru_cache(1024)  # a case's runs mostly give the same items
def normal(text: str) -> str:
    """NFKC, with white space collapsed and trimmed. Nothing else is forgiven."""
    return " ".join(unicodedata.normalize("NFKC", text).split())


def _folded(text: str, expected: Expectation) -> str:
    return text.casefold() if expected.ignore_case else text


def _items(value: Any) -> Sequence[Any]:
    return value if isinstance(value, list | tuple) else [] if value is None else [value]


def _leaves(value: Any) -> list[Any]:
    """The values at any depth. Keys and nulls are left out, since they are the shape of an answer and not one."""
    leaves, pending = [], [value]
    while pending:
        item = pending.pop()
        if isinstance(item, dict | list | tuple):
            pending.extend(item.values() if isinstance(item, dict) else item)
        elif item is not None:
            leaves.append(item)
    return leaves


def _texts(items: Sequence[Any]) -> list[str]:
    return [text for item in items if (text := normal(_text(item)))]


def _text(item: Any) -> str:
    return item if isinstance(item, str) else _json(item)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, sort_keys=True)


def _shortened(text: str) -> str:
    """An output's text as a score keeps it. Every score stays in memory, and the output has the whole."""
    return text if len(text) <= 2000 else f"{text[:2000]}…"


def _parse_texts(node: Node, what: str) -> list[str]:
    texts = list(node.strings(what))
    if not all(map(normal, texts)):
        raise node.error(f"{what} holds an empty string", "remove it")
    return texts


def _exact_set(expected: Expectation, value: Any) -> FieldScore:
    wanted, spellings = _expected_set(tuple(expected.argument))
    found = set(_texts([_as_typed(item, spellings) for item in _items(value)]))
    if expected.ignore_case:  # an item is reported as the case spells it
        by_fold = {text.casefold(): text for text in sorted(wanted)}
        wanted, found = frozenset(by_fold.values()), {by_fold.get(text.casefold(), text) for text in found}
    missing, unexpected = tuple(sorted(wanted - found)), tuple(map(_shortened, sorted(found - wanted)))
    return FieldScore(expected.field, expected.mode, wanted == found, missing, unexpected, len(wanted & found))


@lru_cache(4096)
def _expected_set(typed: tuple[str, ...]) -> tuple[frozenset[str], dict[tuple[bool, float], str]]:
    """The items, and how each boolean or number was typed: an output's 19.9 is the expected 19.90."""
    wanted = frozenset(_texts(typed))
    meanings = ((scalar_of(text), text) for text in sorted(wanted))
    return wanted, {(isinstance(item, bool), item): text for item, text in meanings if not isinstance(item, str)}


def _as_typed(item: Any, spellings: dict[tuple[bool, float], str]) -> Any:
    # To Python, True is 1, so the key also says which of the two it is.
    return spellings.get((isinstance(item, bool), item), item) if isinstance(item, int | float) else item


def _keywords_in(texts: list[str], expected: Expectation) -> dict[str, bool]:
    folded = [_folded(text, expected) for text in texts]
    return {word: any(_folded(word, expected) in text for text in folded) for word in _texts(expected.argument)}


def _parse_forbidden(node: Node, what: str) -> list[str]:
    if not (texts := _parse_texts(node, what)):
        raise node.error(f"{what} is empty, so it would accept anything", "list some, or use `mode: ignore`")
    return texts


def _must_not_include(expected: Expectation, value: Any) -> FieldScore:
    present = tuple(word for word, is_in in _keywords_in(_texts(_leaves(value)), expected).items() if is_in)
    return FieldScore(expected.field, expected.mode, not present, unexpected=present)


def _must_include(expected: Expectation, value: Any) -> FieldScore:
    found = _texts(_leaves(value))
    keywords = _keywords_in(found, expected) if expected.argument else {}
    missing, detail = tuple([word for word, is_in in keywords.items() if not is_in]), "" if found else "empty"
    return FieldScore(expected.field, expected.mode, not (missing or detail), missing, detail=detail)


def _equals(expected: Expectation, value: Any) -> FieldScore:
    if _same(expected.argument, value, expected):
        return FieldScore(expected.field, expected.mode, True)
    return FieldScore(expected.field, expected.mode, False, (_json(expected.argument),), (_shortened(_json(value)),))


def _same(wanted: Any, found: Any, expected: Expectation) -> bool:
    match wanted, found:
        case str(), str():
            return _folded(normal(wanted), expected) == _folded(normal(found), expected)
        case list(), list():
            return len(wanted) == len(found) and all(_same(a, b, expected) for a, b in zip(wanted, found, strict=True))
        case dict(), dict():
            return wanted.keys() == found.keys() and all(_same(wanted[key], found[key], expected) for key in wanted)
    return isinstance(wanted, bool) == isinstance(found, bool) and bool(wanted == found)


def _parse_number(node: Node, what: str) -> float:
    if (number := _number_in(node.value)) is None:
        raise node.error(f"{what} is {quoted(node.plain())}", "give a number, such as 19.90")
    return number


def parse_tolerance(node: Node, what: str) -> float | str:
    if isinstance(node.value, str) and (typed := re.fullmatch(r"(\d+(?:\.\d+)?) ?%", node.value)):
        return f"{typed[1]}%"
    return node.number(what)


def _number_in(value: Any) -> float | None:
    """A number, or a text that is one and nothing more."""
    value = scalar_of(normal(value)) if isinstance(value, str) else value
    return value if type(value) in (int, float) and -math.inf < value < math.inf else None


def _number(expected: Expectation, value: Any) -> FieldScore:
    # In decimals as they were written: in floats, 1.1 is further than 0.1 from 1.
    wanted, tolerance = Decimal(str(expected.argument)), str(expected.tolerance or 0)
    allowed = Decimal(tolerance.replace("%", "e-2"))
    if tolerance.endswith("%"):
        allowed = EXACT.multiply(allowed, wanted.copy_abs())
    found = _number_in(value)
    if found is not None and EXACT.subtract(Decimal(str(found)), wanted).copy_abs() <= allowed:
        return FieldScore(expected.field, expected.mode, True)
    goal = f"{expected.argument} ± {tolerance}" if allowed else str(expected.argument)
    detail = "not a number" if found is None else ""
    return FieldScore(expected.field, expected.mode, False, (goal,), (_shortened(_json(value)),), detail=detail)


def _parse_pattern(node: Node, what: str) -> str:
    if not node.string(what):
        raise node.error(f"{what} is empty, so it would accept anything", "write one, or use `mode: ignore`")
    try:
        return re.compile(node.string(what)).pattern
    except (re.error, OverflowError, RecursionError) as error:
        raise node.error(f"{what} is not a regular expression: {error}", "use Python's syntax") from None


def _regex(expected: Expectation, value: Any) -> FieldScore:
    # The text is not normalised: a pattern may be about its line breaks or its full-width punctuation.
    if any(is_found(expected.argument, _text(item), expected.ignore_case) for item in _items(value)):
        return FieldScore(expected.field, expected.mode, True)
    return FieldScore(expected.field, expected.mode, False, detail=f"no match for {expected.argument}")


def _parse_schema(node: Node, what: str) -> Any:
    from outlay.graders.schema import parse_schema

    return parse_schema(node, what)


def _json_schema(expected: Expectation, value: Any) -> FieldScore:
    from outlay.graders.schema import violation

    try:
        detail = violation(expected.argument, value)
    except RecursionError:
        cause = f"the schema of {quoted(expected.field)} refers to itself without end, or the output nests too deeply"
        raise OutlayError(cause, "mend the schema") from None
    return FieldScore(expected.field, expected.mode, not detail, detail=detail[:200])


EXACT_SET = Grader("values", _parse_texts, by_value(_exact_set), options=("ignore_case",))
MUST_INCLUDE = Grader("keywords", _parse_texts, by_value(_must_include), options=("ignore_case",))
MUST_NOT_INCLUDE = Grader("keywords", _parse_forbidden, by_value(_must_not_include), options=("ignore_case",))
EQUALS = Grader("value", lambda node, _: node.plain(), by_value(_equals), options=("ignore_case",))
NUMBER = Grader("value", _parse_number, by_value(_number), options=("tolerance",))
REGEX = Grader("pattern", _parse_pattern, by_value(_regex), options=("ignore_case",))
JSON_SCHEMA = Grader("schema", _parse_schema, by_value(_json_schema))
