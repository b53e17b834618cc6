"""Records as the plain values that a report's JSON holds."""

from collections.abc import Collection
from decimal import Decimal
from typing import Any

from outlay.core.money import plain


def fields_json(record: Any, without: Collection[str] = ()) -> dict[str, Any]:
    """A dataclass's or a named tuple's fields, by name and in order."""
    names = record._fields if isinstance(record, tuple) else record.__dataclass_fields__  # type: ignore[attr-defined]
    return {name: json_of(getattr(record, name)) for name in names if name not in without}


def json_of(value: Any) -> Any:
    """Money becomes a decimal string. A record becomes what its `to_json` gives, or else its fields."""
    if isinstance(value, Decimal):
        return plain(value)
    if hasattr(value, "to_json"):
        return value.to_json()
    if hasattr(value, "_fields") or hasattr(value, "__dataclass_fields__"):
        return fields_json(value)
    if isinstance(value, dict):
        return {key: json_of(each) for key, each in value.items()}
    return list(map(json_of, value)) if isinstance(value, list | tuple) else value
