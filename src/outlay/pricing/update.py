"""Fetches genai-prices' latest data. This is the only time that pricing uses the network."""

import json
import re
import ssl
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from decimal import Decimal
from http.client import HTTPException
from typing import Any
from urllib.request import Request, urlopen

import certifi

from outlay.core.errors import OutlayError
from outlay.files.home import data_folder
from outlay.files.text import read_text, write_whole
from outlay.pricing.catalogue import BUNDLED, UPDATED_NAME, Catalogue, load_catalogue
from outlay.pricing.feed import to_catalogue

FEED_URL = "https://genai-prices.pydantic.dev/v1/prices"
MAX_FEED_BYTES = 64 << 20


@dataclass(frozen=True, slots=True)
class PriceUpdate:
    """The models, as `provider/model`, that an update touched."""

    path: str
    added: tuple[str, ...]
    changed: tuple[str, ...]
    removed: tuple[str, ...]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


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
        before = load_catalogue(data_folder()).entries()
    except OutlayError:  # an update is the remedy for a damaged one
        before = Catalogue(BUNDLED.read_bytes()).entries()
    after, path = Catalogue(content).entries(), data_folder() / UPDATED_NAME
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_whole(path, content)
    return PriceUpdate(
        str(path),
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
