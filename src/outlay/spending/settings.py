"""The user's plans and budgets, from `settings.toml`."""

import os
import re
from decimal import Decimal
from typing import TYPE_CHECKING, NamedTuple

from outlay.core.errors import OutlayError, quoted
from outlay.files.home import data_folder
from outlay.logs.agents import AGENTS

if TYPE_CHECKING:
    from outlay.files.node import Node

_MAX_BYTES = 1 << 20
_DOLLARS = r"\$?\s*((?:\d{1,12}|\d{1,3}(?:,\d{3}){1,3})(?:\.\d{1,12})?)"


class Settings(NamedTuple):
    """Amounts are in US dollars."""

    plans: dict[str, Decimal]
    """The monthly price of each agent's subscription."""
    budgets: dict[str, Decimal]
    """For `daily` and `monthly`."""


def settings_path() -> str:
    return str(data_folder() / "settings.toml")


def load_settings() -> Settings:
    if not os.path.exists(path := settings_path()):
        return Settings({}, {})
    import tomllib

    from outlay.files.node import Node
    from outlay.files.text import read_text

    try:
        # Amounts are kept as typed, so that they never pass through a float.
        parsed = tomllib.loads(read_text(path, _MAX_BYTES), parse_float=lambda typed: typed.replace("_", ""))
    except (ValueError, RecursionError) as error:
        raise OutlayError(f"not valid TOML: {error}", "write each amount as in `monthly = 500`", path) from None
    tables = Node.of(parsed, path).mapping("the settings", ("plans", "budget"))

    def amounts(table: str, known: tuple[str, ...]) -> dict[str, Decimal]:
        if table in tables and not isinstance(tables[table].value, dict):
            raise OutlayError(f"{table} is not a table", f"write [{table}], and `{known[0]} = 100` below it", path)
        given = tables[table].mapping(f"[{table}]", known) if table in tables else {}
        return {name: _dollars(name, given[name]) for name in known if name in given}

    return Settings(amounts("plans", tuple(AGENTS)), amounts("budget", ("daily", "monthly")))


def _dollars(name: str, node: "Node") -> Decimal:
    typed = re.fullmatch(_DOLLARS, node.string(name).strip())
    if typed and (amount := Decimal(typed[1].replace(",", ""))):
        return amount
    raise node.error(f"{name} is {quoted(node.string(name))}", "give US dollars, more than 0, such as 200 or 19.99")
