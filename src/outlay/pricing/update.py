"""Fetches genai-prices' latest feed and makes a catalogue of it. Nothing else in pricing uses the network."""

import hashlib
import json
import re
import ssl
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from decimal import Decimal
from http.client import HTTPException
from typing import Any
from urllib.request import Request, urlopen

import certifi

from outlay.core.errors import OutlayError
from outlay.core.json_form import fields_json
from outlay.files.home import data_folder
from outlay.files.text import read_text, write_whole
from outlay.pricing.catalogue import BUNDLED, FORMAT, Catalogue, ListedModel, Period, fetched_path, load_catalogue
from outlay.pricing.rates import TIERS, RateSteps, to_picodollars

FEED_URL = "https://genai-prices.pydantic.dev/v1/prices"
MAX_FEED_BYTES = 64 << 20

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


@dataclass(frozen=True, slots=True)
class PriceUpdate:
    """The models, as `provider/model`, that an update touched."""

    path: str
    added: tuple[str, ...]
    changed: tuple[str, ...]
    removed: tuple[str, ...]

    def to_json(self) -> dict[str, Any]:
        return fields_json(self)


def update_prices(source: str = FEED_URL) -> PriceUpdate:
    """Replace the catalogue with the feed at a URL or in a file. A bad feed changes nothing."""
    today = datetime.now(UTC).date()
    feed = _fetch(source) if re.match("https?://", source) else read_text(source, MAX_FEED_BYTES)
    try:
        content = to_catalogue(json.loads(feed, parse_float=Decimal), f"genai-prices of {today}", today)
    except (ValueError, KeyError, TypeError, AttributeError, ArithmeticError, RecursionError, re.error) as error:
        cause = f"this is not a price feed that Outlay knows ({error})"
        raise OutlayError(cause, "the book is unchanged; upgrade Outlay or name another feed", source) from None
    try:
        before = load_catalogue().models()
    except OutlayError:  # an update is the remedy for a damaged one
        before = Catalogue.read(BUNDLED).models()
    after, path = Catalogue(content).models(), fetched_path()
    data_folder().mkdir(0o700, parents=True, exist_ok=True)
    write_whole(path, content)
    return PriceUpdate(
        path,
        added=tuple(name for name in after if name not in before),
        changed=tuple(name for name in after if name in before and after[name]["tiers"] != before[name]["tiers"]),
        removed=tuple(name for name in before if name not in after),
    )


def _fetch(url: str) -> bytes:
    context = ssl.create_default_context()
    context.load_verify_locations(certifi.where())
    try:
        with urlopen(Request(url, headers={"User-Agent": "outlay"}), timeout=30, context=context) as response:
            feed: bytes = response.read(MAX_FEED_BYTES + 1)
    except (OSError, HTTPException, ValueError) as error:
        raise OutlayError(f"could not fetch the feed ({error})", "try again, or name a saved copy", url) from None
    if len(feed) > MAX_FEED_BYTES:
        raise OutlayError(f"the feed is over the limit of {MAX_FEED_BYTES >> 20} MiB", "check the address", url)
    return feed


def to_catalogue(feed: Any, name: str, day: date) -> bytes:
    """`feed` is the parsed JSON, with Decimal numbers: a list of providers, or an object that holds one."""
    lines = []
    for provider in feed["providers"] if isinstance(feed, dict) else feed:
        for model in provider["models"]:
            if entry := _listed_model(model):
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


def _listed_model(model: dict[str, Any]) -> ListedModel | None:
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


def _period(period: dict[str, Any]) -> Period:
    stored: Period = {"steps": _steps(period["prices"])}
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


def _steps(prices: dict[str, Any]) -> RateSteps:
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
