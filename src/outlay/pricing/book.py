"""The price book: the user's own rates, over Outlay's corrections, over genai-prices' data."""

import os
import zlib
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from outlay.core.money import Cost
from outlay.files.home import data_folder
from outlay.pricing.catalogue import Catalogue, load_catalogue
from outlay.pricing.corrections import REVISION, listed_tariff
from outlay.pricing.names import Listing, bare_name, find_listing, seller_named
from outlay.pricing.rates import UNPRICED, Tariff, tariff_of, with_cache_as_input

if TYPE_CHECKING:
    from outlay.core.usage import ModelUsage
    from outlay.pricing.own_rates import OwnRates


def own_rates_path() -> str:
    return os.environ.get("OUTLAY_PRICES") or str(data_folder() / "prices.toml")


def load_prices() -> "PriceBook":
    """The book in force. It reads two or three files and never the network."""
    path = own_rates_path()
    return PriceBook(load_catalogue(), path if os.environ.get("OUTLAY_PRICES") or os.path.isfile(path) else "")


class PriceBook:
    """The rates for any model, tier and instant."""

    def __init__(self, catalogue: Catalogue, own_path: str) -> None:
        self._catalogue, self._own_path, own_text = catalogue, own_path, ""
        self._own: OwnRates = {}
        self._aliases: dict[str, str] = {}
        if own_path:
            from outlay.pricing.own_rates import read_own_rates

            own_text, self._own, self._aliases = read_own_rates(own_path)
        digest = zlib.crc32(f"{catalogue.header['digest']} {REVISION} {own_text}".encode())
        self.version = f"{catalogue.header['name']}{' with your rates' if own_text else ''} ({digest:08x})"
        """Changes whenever a rate does."""
        self._listings: dict[tuple[str, str], Listing | None] = {}
        self._tariffs: dict[tuple[object, ...], Tariff | None] = {}

    def price(self, usage: "ModelUsage", at: datetime) -> Cost:
        """The list price of `usage` at that instant."""
        tariff = self._tariff_for(usage, at)
        return UNPRICED if tariff is None else tariff.cost(usage.tokens, usage.searches, summed=usage.summed)

    def assumed(self, usage: "ModelUsage", at: datetime) -> str:
        """Why that price may not be the seller's, or ""."""
        tariff = self._tariff_for(usage, at)
        return tariff.assumed if tariff else ""

    def seller_of(self, model: str, provider: str = "") -> str:
        """Whose bill a call is on: its provider's or, if none is named, its model's maker's. Empty if unknown.

        Agents also say `openai` or `anthropic` for any server with that API, so another maker's model is not theirs.
        """
        name, named = self._name(model), seller_named(provider)
        found = self._find(name, "")
        maker = found.seller if found else {"claude": "anthropic", "gpt": "openai"}.get(name.partition("-")[0], "")
        return (maker or named) if named in ("", "anthropic", "openai") else named

    def _tariff_for(self, usage: "ModelUsage", at: datetime) -> Tariff | None:
        return self.tariff(usage.model, at, tier=usage.tier, provider=usage.provider, region=usage.region)

    def tariff(
        self, model: str, at: datetime, *, tier: str = "standard", provider: str = "", region: str = ""
    ) -> Tariff | None:
        """The rates in force, or None if the book has none. They are constant within a UTC quarter hour."""
        name, tier = self._name(model), tier or "standard"
        at = at.astimezone(UTC) if at.tzinfo else at
        day, minute = at.date().isoformat(), at.hour * 60 + at.minute
        found = self._find(name, provider)
        key = name, provider, tier, region, day, minute // 15 if found and found.varies_by_time_of_day else 0
        if key not in self._tariffs:
            names = (name, found.model["id"].lower()) if found else (name,)
            listed = found and listed_tariff(found, self._catalogue.header["name"], tier, region, day, minute)
            self._tariffs[key] = self._own_tariff(names, tier, day) or listed
        return self._tariffs[key]

    def _name(self, model: str) -> str:
        name = bare_name(model)
        return self._aliases.get(name, name)

    def _own_tariff(self, names: tuple[str, ...], tier: str, day: str) -> Tariff | None:
        for name in names:
            periods = self._own.get((name, tier), {})
            if started := [since for since in periods if since <= day]:
                steps = periods[max(started)]
                # A cache rate that a user left out is unknown: the input rate is often ten times too high.
                is_free = not any(rate for _, rate in steps["input"])
                return tariff_of(
                    name, with_cache_as_input(steps) if is_free else steps, f"your rates in {self._own_path}"
                )
        return None

    def _find(self, name: str, provider: str) -> Listing | None:
        if (name, provider) not in self._listings:
            self._listings[name, provider] = find_listing(self._catalogue, name, provider)
        return self._listings[name, provider]
