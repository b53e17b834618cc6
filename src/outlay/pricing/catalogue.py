"""Looks models up in genai-prices' data, as `update.py` lays it out.

The file has a JSON header, then a line a model: provider, its names between `|`, and its entry as JSON, with tabs
between. Only the lines that are asked for are parsed, so that pricing adds little to start-up.
"""

import json
import os
import re
from collections.abc import Iterator
from typing import Any, NotRequired, TypedDict

from outlay.core.errors import OutlayError
from outlay.files.home import data_folder
from outlay.pricing.rates import RateSteps

FORMAT = 1
BUNDLED = os.path.join(os.path.dirname(__file__), "catalogue.tsv")

_SNAPSHOT = r"(-v\d+(:\d+)?|[-@]\d{8}|-\d{4}-\d\d-\d\d|-preview-\d\d-\d\d|-preview|-latest|-customtools|-00\d)$"


class Period(TypedDict):
    """Rates, and when they are in force."""

    steps: RateSteps
    since: NotRequired[str]
    """The first day, as an ISO date."""
    minutes: NotRequired[list[int]]
    """From and until which minute of each UTC day."""


class ListedModel(TypedDict):
    """One provider's prices for one model. Fetched catalogues are stored with these keys."""

    id: str
    match: dict[str, Any]
    """genai-prices' rule for the names that mean this model."""
    tiers: dict[str, list[Period]]
    """Of a tier's periods, the first that is in force applies."""


class Catalogue:
    def __init__(self, content: bytes) -> None:
        self._content = content
        self.header: dict[str, Any] = json.loads(content[: content.index(b"\n")])

    @classmethod
    def read(cls, path: str) -> "Catalogue":
        with open(path, "rb") as file:
            return cls(file.read())

    def find(self, provider: str, name: str) -> ListedModel | None:
        """The entry that lists `name`, or that lists it without a snapshot's suffix and declares that suffix too.

        genai-prices also matches by prefix and substring, which would give `claude-opus-4-6-fast` standard rates.
        """
        stem = name
        while True:
            for entry in self._models_named(provider, stem):
                if _accepts(entry["match"], name):
                    return entry
            stem, found = re.subn(_SNAPSHOT, "", stem)
            if not found:
                return None

    def lists(self, provider: str) -> bool:
        return _line_start(provider) in self._content

    def models(self) -> dict[str, ListedModel]:
        rows = (line.split("\t") for line in self._content.decode().split("\n")[1:-1])
        parsed = ((provider, json.loads(entry)) for provider, _, entry in rows)
        return {f"{provider}/{entry['id']}": entry for provider, entry in parsed}

    def _models_named(self, provider: str, name: str) -> Iterator[ListedModel]:
        content, head = self._content, _line_start(provider)
        start, wanted = content.find(head), f"|{name}|".encode(errors="replace")
        end = content.find(b"\n", content.rfind(head) + 1)
        while start >= 0 and (at := content.find(wanted, start, end)) >= 0:
            start = content.index(b"\n", at)
            yield json.loads(content[content.rindex(b"\t", 0, start) + 1 : start])


def listed_as(seller: str) -> str:
    """The data has one list for Google's two services."""
    return "google" if seller == "vertex" else seller


def _line_start(provider: str) -> bytes:
    return f"\n{listed_as(provider)}\t".encode(errors="replace")


def _accepts(clause: dict[str, Any], name: str) -> bool:
    """Whether one of genai-prices' `match` clauses accepts a lower-case name."""
    ((kind, operand),) = clause.items()
    match kind:
        case "or":
            return any(_accepts(each, name) for each in operand)
        case "and":
            return all(_accepts(each, name) for each in operand)
        case "regex":
            return re.search(operand, name) is not None
        case "starts_with":
            return name.startswith(operand.lower())
        case "ends_with":
            return name.endswith(operand.lower())
        case "contains":
            return operand.lower() in name
    return kind == "equals" and name == operand.lower()


def fetched_path() -> str:
    return str(data_folder() / "prices-catalogue.tsv")


def load_catalogue() -> Catalogue:
    """The one that came with Outlay, unless the user has fetched a later one."""
    bundled, path = Catalogue.read(BUNDLED), fetched_path()
    if not os.path.isfile(path):
        return bundled
    try:
        updated = Catalogue.read(path)
        usable = updated.header["format"] == FORMAT and updated.header["date"] >= bundled.header["date"]
    except (ValueError, KeyError, TypeError):
        raise OutlayError(
            "the fetched price book is damaged", "delete it, or run `outlay prices --update`", path
        ) from None
    return updated if usable else bundled
