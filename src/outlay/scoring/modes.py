"""The ways that one field of an output can be checked."""

import json
import re
import unicodedata
from collections.abc import Callable
from typing import Any, NamedTuple

from outlay.core.errors import OutlayError, quoted
from outlay.core.plan import Expectation
from outlay.core.round import FieldScore
from outlay.files.node import Node


class Mode(NamedTuple):
    key: str | None
    """The key of a goal state's field that holds this mode's argument."""
    parse: Callable[[Node, str], Any]
    grade: Callable[[Expectation, Any], FieldScore] | None
    """None if the mode grades nothing, or needs the runner to."""


def normal(text: str) -> str:
    """NFKC, with white space collapsed and trimmed. Nothing else is forgiven."""
    return " ".join(unicodedata.normalize("NFKC", text).split())


def _texts(value: Any) -> list[str]:
    items = value if isinstance(value, list | tuple) else [] if value is None else [value]
    texts = (item if isinstance(item, str) else _json(item) for item in items)
    return [text for text in map(normal, texts) if text]


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, sort_keys=True)


def _parse_texts(node: Node, what: str) -> list[str]:
    texts = list(node.strings(what))
    if not all(map(normal, texts)):
        raise node.error(f"{what} holds an empty string", "remove it")
    return texts


def _exact_set(expected: Expectation, value: Any) -> FieldScore:
    wanted, found = set(_texts(expected.argument)), set(_texts(value))
    missing, unexpected = tuple(sorted(wanted - found)), tuple(sorted(found - wanted))
    return FieldScore(expected.field, expected.mode, wanted == found, missing, unexpected, len(wanted & found))


def _must_include(expected: Expectation, value: Any) -> FieldScore:
    found = _texts(value) if value != {} else []
    missing = tuple(word for word in _texts(expected.argument) if not any(word in text for text in found))
    return FieldScore(
        expected.field, expected.mode, bool(found) and not missing, missing, detail="" if found else "empty"
    )


def _equals(expected: Expectation, value: Any) -> FieldScore:
    if _same(expected.argument, value):
        return FieldScore(expected.field, expected.mode, True)
    return FieldScore(expected.field, expected.mode, False, (_json(expected.argument),), (_json(value),))


def _same(wanted: Any, found: Any) -> bool:
    match wanted, found:
        case str(), str():
            return normal(wanted) == normal(found)
        case list(), list():
            return len(wanted) == len(found) and all(map(_same, wanted, found))
        case dict(), dict():
            return wanted.keys() == found.keys() and all(_same(wanted[key], found[key]) for key in wanted)
    return isinstance(wanted, bool) == isinstance(found, bool) and bool(wanted == found)


def _parse_pattern(node: Node, what: str) -> str:
    try:
        return re.compile(node.string(what)).pattern
    except (re.error, OverflowError, RecursionError) as error:
        raise node.error(f"{what} is not a regular expression: {error}", "use Python's syntax") from None


def _regex(expected: Expectation, value: Any) -> FieldScore:
    # The text is not normalised: a pattern may be about its line breaks or its full-width punctuation.
    items = value if isinstance(value, list) else [] if value is None else [value]
    if any(re.search(expected.argument, item if isinstance(item, str) else _json(item)) for item in items):
        return FieldScore(expected.field, expected.mode, True)
    return FieldScore(expected.field, expected.mode, False, detail=f"no match for {expected.argument}")


def _validator(schema: Any) -> Any:
    from jsonschema import Draft202012Validator, validators

    return validators.validator_for(schema, default=Draft202012Validator)


def _parse_schema(node: Node, what: str) -> Any:
    from jsonschema import SchemaError

    node.mapping(what)
    schema = node.plain()
    try:
        _validator(schema if isinstance(schema.get("$schema"), str) else {}).check_schema(schema)
    except SchemaError as error:
        raise node.error(f"{what} is not a JSON Schema: {error.message}", "mend the schema") from None
    return schema


def _json_schema(expected: Expectation, value: Any) -> FieldScore:
    from jsonschema.exceptions import best_match
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    # An empty registry, because the default one fetches a remote $ref over the network.
    validator = _validator(expected.argument)(expected.argument, registry=Registry())
    try:
        error = best_match(validator.iter_errors(value))
    except Unresolvable as unknown:
        cause = f"the schema of {quoted(expected.field)} refers to {quoted(unknown.ref)}, which it does not hold"
        raise OutlayError(cause, "define it under $defs") from None
    except RecursionError:
        raise OutlayError(f"the schema of {quoted(expected.field)} refers to itself without end", "mend it") from None
    return FieldScore(expected.field, expected.mode, error is None, detail=error.message[:200] if error else "")


MODES = {
    "exact_set": Mode("values", _parse_texts, _exact_set),
    "must_include": Mode("keywords", _parse_texts, _must_include),
    "equals": Mode("value", lambda node, _: node.plain(), _equals),
    "regex": Mode("pattern", _parse_pattern, _regex),
    "json_schema": Mode("schema", _parse_schema, _json_schema),
    "python": Mode("function", Node.string, None),
    "judge": Mode("rubric", Node.string, None),
    "ignore": Mode(None, Node.string, None),
}
