"""Turns genai-prices' published feed into the catalogue file."""

import hashlib
import json
import re
from collections.abc import Iterator
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any

from outlay.pricing.catalogue import FORMAT
from outlay.pricing.rates import TIERS, Steps, to_picodollars

_UNITS = {
    "input_mtok": "input",
    "cache_read_mtok": "cache_read",
    "cache_write_mtok": "cache_write",
    "cache_write_1h_mtok": "cache_write_1h",
    "output_mtok": "output",
    "web_searches_kcount": "search",
}
_UNCOUNTED = ("requests_kcount", "output_reasoning_mtok", "output_citation_mtok")
"""Charges on ordinary text that Outlay's counts cannot price. A model that has one is left unpriced."""
_TIER_KEYS = ("service_tier", "speed", "processing")


def to_catalogue(feed: Any, name: str, day: date) -> bytes:
    """`feed` is the parsed JSON, with Decimal numbers: a list of providers, or an object that holds one."""
    lines = []
    for provider in feed["providers"] if isinstance(feed, dict) else feed:
        for model in provider["models"]:
            if entry := _entry(model):
                names = "|".join(dict.fromkeys(text.lower() for text in (model["id"], *_names(model["match"]))))
                if (provider["id"] + names).isprintable():
                    lines.append(f"{provider['id']}\t|{names}|\t{json.dumps(entry, separators=(',', ':'))}\n")
    if not lines:
        raise ValueError("it prices no model")
    body = "".join(lines).encode()
    header = {"format": FORMAT, "name": name, "date": str(day), "digest": hashlib.sha256(body).hexdigest()[:16]}
    return json.dumps(header).encode() + b"\n" + body


def _names(clause: dict[str, Any]) -> Iterator[str]:
    ((kind, operand),) = clause.items()
    if kind in ("or", "and"):
        for each in operand:
            yield from _names(each)
    elif kind == "regex":
        re.compile(operand)  # so that a bad one fails the update, and not a later look-up
    else:
        yield operand


def _entry(model: dict[str, Any]) -> dict[str, Any] | None:
    periods = model["prices"] if isinstance(model["prices"], list) else [{"prices": model["prices"]}]
    if any(period["prices"].get(key) for period in periods for key in _UNCOUNTED):
        return None
    # Both lists are stored so that the first one in force wins; the feed has it the other way for standard rates.
    tiers = {"standard": [_period(period) for period in reversed(periods)]}
    if not any("input" in period["steps"] for period in tiers["standard"]):
        return None
    for variant in model.get("price_variants") or ():
        (key, tier), *others = variant["when"].items()
        if key in _TIER_KEYS and tier in TIERS[1:] and not others:
            tiers.setdefault(tier, []).append(_period(variant))
    return {"id": model["id"], "match": model["match"], "tiers": tiers}


def _period(period: dict[str, Any]) -> dict[str, Any]:
    stored: dict[str, Any] = {"steps": _steps(period["prices"])}
    constraint = period.get("constraint") or {}
    if "start_date" in constraint:
        stored["since"] = date.fromisoformat(constraint["start_date"]).isoformat()
    elif constraint:
        stored["minutes"] = [_utc_minute(constraint["start_time"]), _utc_minute(constraint["end_time"])]
    return stored


def _utc_minute(text: str) -> int:
    clock = time.fromisoformat(text)
    moment = datetime.combine(date(2000, 1, 2), clock, clock.tzinfo or UTC).astimezone(UTC)
    return moment.hour * 60 + moment.minute


def _steps(prices: dict[str, Any]) -> Steps:
    steps = {}
    for key, unit in _UNITS.items():
        if (price := prices.get(key)) is None:
            continue
        if isinstance(price, dict):
            listed = [(0, price["base"]), *sorted((int(tier["start"]), tier["price"]) for tier in price["tiers"])]
        else:
            listed = [(0, price)]
        if any(not 0 <= Decimal(rate) < 10**6 for _, rate in listed):
            raise ValueError(f"a rate for {key} is out of range")
        steps[unit] = [[start, to_picodollars(unit, Decimal(rate))] for start, rate in listed]
    return steps
