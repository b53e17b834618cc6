"""Finds a model in the catalogue by the names that agents, clients and routers give it and its seller."""

import re
from typing import NamedTuple

from outlay.pricing.catalogue import Catalogue, ListedModel, listed_as

_MAKERS = (
    *("anthropic", "openai", "google", "deepseek", "mistral", "x-ai"),
    *("moonshotai", "zai", "minimax", "cohere", "meta"),
)
"""Whose list price applies when no provider is named, or the one named does not list the model."""

_OTHER_NAMES = {
    "aws": ("amazon-bedrock", "bedrock", "bedrock_converse"),
    "azure": ("azure_ai", "azureai", "azure-openai"),
    "cohere": ("cohere_chat",),
    "fireworks": ("fireworks-ai", "fireworks_ai"),
    "github-copilot": ("github_copilot",),
    "google": ("gemini", "google-gla"),
    "mistral": ("mistralai",),
    "moonshotai": ("moonshot",),
    "together": ("togetherai", "together_ai", "together-ai"),
    "vertex": ("google-vertex", "google-vertex-anthropic", "vertex_ai", "vertex_ai_beta"),
    "voyageai": ("voyage",),
    "x-ai": ("xai", "grok"),
    "zai": ("z-ai",),
}
"""What LiteLLM, Inspect, OpenCode, OpenRouter and pydantic-ai call each seller."""

_BEDROCK_NAME = r"([a-z-]+\.)?(anthropic|amazon)\.|arn:aws[\w-]*:bedrock:"
_VERTEX_NAME = r"claude-.*@(\d{8}|default)$|(projects/.*/)?publishers/"
_WRAPPING = (
    r"^(openai-api|litellm_proxy|responses|converse|invoke)/"  # how a client makes the call
    r"|^(anthropic|google|openai|mistral)/(?=(vertex|bedrock|azure)/)"  # Inspect puts the API before the seller
    r"|^arn:aws[\w-]*:bedrock:[^/]*:(inference-profile|foundation-model)/"
    r"|^(projects/.*/)?publishers/[^/]+/models/"
    r"|@default$"
)
"""Parts of a name that say nothing of which model it is. An application profile's ARN holds no model's name."""


class Listing(NamedTuple):
    """Where a model's name led in the catalogue."""

    seller: str
    model: ListedModel
    varies_by_time_of_day: bool
    assumed: str = ""
    """Why this seller's rates may not be the ones that were charged."""


def bare_name(model: str) -> str:
    """Less Gemini's resource prefix and Claude Code's mark for a 1M-token window. Neither changes the rates."""
    return model.strip().lower().removeprefix("models/").removesuffix("[1m]")


def seller_named(provider: str) -> str:
    name = provider.strip().lower()
    return next((seller for seller, others in _OTHER_NAMES.items() if name in others), name)


def find_listing(catalogue: Catalogue, name: str, provider: str) -> Listing | None:
    """The seller's own listing of a bare name, or failing that another's, which is marked as assumed."""

    def listed_by(seller: str, name: str) -> Listing | None:
        if not (seller and (model := catalogue.find(seller, name))):
            return None
        return Listing(seller, model, any("minutes" in period for tier in model["tiers"].values() for period in tier))

    seller = seller_named(provider)
    if not name.replace("-", "").isalnum():  # a plain name is spared the compiling of these patterns
        seller = "aws" if re.match(_BEDROCK_NAME, name) else "vertex" if re.match(_VERTEX_NAME, name) else seller
        if (unwrapped := re.sub(_WRAPPING, "", name)) != name:
            return find_listing(catalogue, unwrapped, seller)
    if listing := listed_by(seller, name):
        return listing
    prefix, slash, rest = name.partition("/")
    if slash and catalogue.lists(seller_named(prefix)):  # as routers write it: openai/gpt-5.4
        listing = listed_by(seller, rest) or find_listing(catalogue, rest, prefix)
    else:
        listing = next(filter(None, (listed_by(maker, name) for maker in _MAKERS)), None)
    if listing is None and slash and (listing := listed_by("openrouter", name)):
        listing = listing._replace(assumed="only openrouter lists this name, so its rate is used")
    if listing is None or not seller or listed_as(seller) == listed_as(listing.seller):
        return listing
    if catalogue.lists(seller):
        return listing._replace(assumed=f"{seller} lists no rate for it, so {listing.seller}'s is used")
    return listing._replace(assumed=f"{seller} is not a seller in the price book, so {listing.seller}'s rate is used")
