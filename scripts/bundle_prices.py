"""Write the bundled price catalogue from the installed genai-prices. Run it after raising that pin."""

import dataclasses
from datetime import date, time
from importlib.metadata import version
from pathlib import Path

from genai_prices import data, types

from outlay.pricing.catalogue import BUNDLED
from outlay.pricing.update import to_catalogue


def as_feed(value):
    """The library's objects in the shape of its published JSON."""
    if isinstance(value, list):
        return [as_feed(item) for item in value]
    if isinstance(value, date | time):
        return value.isoformat()
    if dataclasses.is_dataclass(value) or isinstance(value, types.ModelPrice):
        return {key.rstrip("_"): as_feed(item) for key, item in vars(value).items()}
    return value


if __name__ == "__main__":
    Path(BUNDLED).write_bytes(
        to_catalogue(as_feed(data.providers), f"genai-prices {version('genai-prices')}", date.today())
    )
