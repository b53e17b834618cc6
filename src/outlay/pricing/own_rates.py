"""The user's own rates and aliases, from `prices.toml`."""

import re
import tomllib
from collections.abc import Mapping
from datetime import date
from decimal import Decimal

from outlay.core.errors import OutlayError, quoted
from outlay.core.words import choose_from
from outlay.files.node import Node
from outlay.files.text import read_text
from outlay.pricing.names import bare_name
from outlay.pricing.rates import TIERS, UNITS, RateSteps, to_picodollars, to_quoted

OwnRates = Mapping[tuple[str, str], Mapping[str, RateSteps]]
"""By model and tier, the steps that apply from each date; "" is always."""


def read_own_rates(path: str) -> tuple[str, OwnRates, dict[str, str]]:
    """The file's text, its rates and its aliases."""
    text = read_text(path, 1 << 20)
    try:
        # Rates are kept as typed, so that they never pass through a float.
        parts = Node.of(tomllib.loads(text, parse_float=str), path).mapping("the file", ("rates", "aliases"))
    except (ValueError, RecursionError) as error:
        place = re.search(r"at line (\d+)", str(error))
        line = quoted(text.split("\n")[int(place[1]) - 1]) if place else "it"
        raise OutlayError(f"not valid TOML: {error}", f"mend {line}; a model's name needs quotes", path) from None
    rates: dict[tuple[str, str], dict[str, RateSteps]] = {}
    for node in parts["rates"].items("rates (each headed [[rates]])") if "rates" in parts else ():
        _add(rates, node)
    for (model, _), periods in rates.items():
        if any(steps["input"][0][0] for steps in periods.values()):
            raise OutlayError(f"{quoted(model)} has only long-context rates", "add an entry without `above`", path)
    aliases = parts["aliases"].mapping("aliases") if "aliases" in parts else {}
    return text, rates, {bare_name(name): _model(node, f"the alias {quoted(name)}") for name, node in aliases.items()}


def _add(rates: dict[tuple[str, str], dict[str, RateSteps]], node: Node) -> None:
    given = node.mapping("[[rates]]", ("model", "since", "tier", "above", *UNITS), ("model", "input", "output"))
    model = _model(given["model"], "model")
    tier = given["tier"].string("tier") if "tier" in given else "standard"
    if tier not in TIERS:
        raise node.error(f"unknown tier {quoted(tier)}", choose_from(tier, TIERS))
    above = given["above"].integer("above") if "above" in given else 0
    steps = rates.setdefault((model, tier), {}).setdefault(_day(given["since"]) if "since" in given else "", {})
    if any(start == above for start, _ in steps.get("input", ())):
        raise node.error(f"{quoted(model)} has two entries for one tier, date and size", "keep one")
    for unit in UNITS.keys() & given.keys():
        steps[unit] = sorted([*steps.get(unit, ()), [above, _rate(unit, given[unit], model)]])


def _model(node: Node, what: str) -> str:
    if not (name := bare_name(node.string(what))):
        raise node.error(f"{what} is empty", "give a model's name")
    return name


def _day(node: Node) -> str:
    try:
        return date.fromisoformat(node.string("since")).isoformat()
    except ValueError:
        raise node.error(f"since is {quoted(node.string('since'))}", "write a date as 2026-09-01") from None


def _rate(unit: str, node: Node, model: str) -> int:
    typed = node.string(unit)
    try:
        rate = Decimal(typed)
        if 0 <= rate < 10**6 and to_quoted(unit, to_picodollars(unit, rate)) == rate:
            return to_picodollars(unit, rate)
    except ArithmeticError:
        pass
    remedy = f"give dollars for {UNITS[unit]:,}, with at most six decimals"
    raise node.error(f"{unit} of {quoted(model)} is {quoted(typed)}", remedy)
