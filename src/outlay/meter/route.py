"""The way from the meter to an upstream: URLs, headers, the user's proxy and certificates."""

import os
import re
import ssl
from base64 import b64encode
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any
from urllib.parse import urljoin

from aiohttp import InvalidURL
from multidict import CIMultiDict, CIMultiDictProxy
from yarl import URL

from outlay.meter.bodies import readable_only
from outlay.meter.upstreams import Upstream, Upstreams
from outlay.vendors.registry import VENDORS

_ANTHROPIC = VENDORS["anthropic"].default_url
_HOP_BY_HOP = (
    "Connection",
    "Keep-Alive",
    "Proxy-Authorization",
    "Proxy-Connection",
    "TE",
    "Trailer",
    "Transfer-Encoding",
    "Upgrade",
)


def end_to_end(headers: CIMultiDictProxy[str], *also_dropped: str) -> CIMultiDict[str]:
    kept = headers.copy()
    for name in (*_HOP_BY_HOP, *headers.get("Connection", "").split(","), *also_dropped):
        kept.popall(name.strip(), None)
    return kept


def basic_login(user_and_password: str) -> str:
    return f"Basic {b64encode(user_and_password.encode()).decode()}"


def is_signed(headers: CIMultiDict[str]) -> bool:
    """Whether a change to the request's body or headers would break its signature, as for Bedrock."""
    return headers.get("Authorization", "").startswith("AWS4-")


@dataclass(frozen=True, slots=True)
class Route:
    """Where one request goes."""

    upstream: Upstream
    meter_root: str
    """The URL that stands in for the upstream's root."""
    path: str
    """Under that root, as the agent encoded it."""

    def url(self, query: str) -> URL:
        upstream = self.upstream
        # An agent that follows a redirect brings the base URL's parameters back with it.
        given = query.split("&")
        query = "&".join(filter(None, [pair for pair in upstream.query.split("&") if pair not in given] + given))
        path = upstream.root + self.path
        if upstream.origin == _ANTHROPIC != self.meter_root and not re.match(r"/(v\d|api/|$)", path):
            path = f"/v1{path}"  # Vercel's AI SDK adds this only when it sees the vendor's own address
        return URL(upstream.origin + path + (f"?{query}" if query else ""), encoded=True)

    def headers(self, given: CIMultiDictProxy[str]) -> CIMultiDict[str]:
        headers = end_to_end(given, "Content-Length", "Expect")
        if headers.get("Host") == self.meter_root.split("/")[2]:  # any other is the agent's choice, as for an ingress
            del headers["Host"]
        if "Accept-Encoding" in headers and not is_signed(headers):
            headers["Accept-Encoding"] = readable_only(headers["Accept-Encoding"])
        if login := self.upstream.login:  # as in the SDKs' HTTP clients, a login in the URL wins
            headers["Authorization"] = basic_login(login if ":" in login else f"{login}:")
        return headers

    def redirect(self, url: URL, location: str) -> str:
        """Where the agent should follow a redirect: through the meter, if it stays under the upstream."""
        target = urljoin(str(url), location)
        root = self.upstream.origin + self.upstream.root
        return self.meter_root + target.removeprefix(root) if target.startswith(f"{root}/") else target


def connection_options(upstreams: Upstreams, url: URL) -> dict[str, Any]:
    """The `proxy` and `ssl` options of a request."""
    proxy = upstreams.proxy_for(url.scheme, url.raw_host or "", url.port or 0)
    if proxy and not proxy.lower().startswith(("http://", "https://")):
        raise InvalidURL("the proxy is not an HTTP one")
    secure = url.scheme == "https" or (proxy or "").startswith("https:")
    return {"proxy": proxy, "ssl": trust(upstreams) if secure else True}


def trust(upstreams: Upstreams) -> ssl.SSLContext:
    """What checks an upstream's certificate: the system's authorities, certifi's and the caller's."""
    return _trust(tuple(upstreams.authorities.values()))


@cache
def _trust(authorities: tuple[str, ...]) -> ssl.SSLContext:
    import certifi

    context = ssl.create_default_context()
    for path in (certifi.where(), *authorities):
        with suppress(OSError):  # OpenSSL and Node pass over a file that they cannot read, too
            context.load_verify_locations(*((None, path) if os.path.isdir(path) else (path, None)))
    return context
