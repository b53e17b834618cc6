"""The vendors that Outlay knows, and look-ups across all of them."""

from outlay.vendors import anthropic, bedrock, gemini, openai
from outlay.vendors.vendor import Api, Vendor

VENDORS = {vendor.name: vendor for vendor in (openai.VENDOR, anthropic.VENDOR, gemini.VENDOR)}
APIS = {api.name: api for vendor in VENDORS.values() for api in vendor.apis} | {api.name: api for api in bedrock.APIS}
URL_VARIABLES = tuple(name for each in VENDORS.values() for name in (each.url_variable, *each.other_url_variables))
"""Every variable that may hold a base URL."""

_FREE_PATH_ENDINGS = tuple(ending for vendor in VENDORS.values() for ending in vendor.free_path_endings)


def vendor_of(model: str) -> Vendor:
    """The vendor whose API serves a model. Other makers' servers imitate OpenAI's."""
    return next((vendor for vendor in VENDORS.values() if model.startswith(vendor.model_prefixes)), openai.VENDOR)


def is_free(method: str, path: str) -> bool:
    return method != "POST" or path.rstrip("/").endswith(_FREE_PATH_ENDINGS)


def api_at(path: str) -> Api | None:
    """The API that a path calls, whichever base URL it is under: a gateway may serve several vendors' APIs."""
    path = path.rstrip("/")
    return next((api for api in APIS.values() if path.endswith(api.path_endings)), None)
