"""Where an agent's calls would go without the meter: base URLs, proxies and certificate authorities."""

import os
import re
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import ip_address, ip_network
from typing import Self
from urllib.parse import unquote, urlsplit

from outlay.core.errors import OutlayError
from outlay.vendors.registry import VENDORS

AUTHORITY_VARIABLES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "AWS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"),
)
LOOPBACK = ("localhost", "127.0.0.1", "::1")

_MODEL_ENDPOINT = re.compile(
    r"(?:\w+_)?(?:OPENAI|ANTHROPIC|CLAUDE|GEMINI|GENAI|VERTEX(?:_?AI)?|BEDROCK(?:_RUNTIME)?|AZURE(?:_AI|_INFERENCE)?"
    r"|GROQ|DEEPSEEK|MISTRAL|OPENROUTER|TOGETHER(?:_?AI)?|FIREWORKS(?:_AI)?|CEREBRAS|XAI|MOONSHOT|DASHSCOPE|PERPLEXITY"
    r"|OLLAMA|VLLM|LITELLM(?:_PROXY)?|LLM|MODEL|AI_GATEWAY)(?:_CHAT|_GATEWAY)?(?:_API)?_(?:BASE(?:_?URL)?|URL|ENDPOINT)",
    re.IGNORECASE,
)
"""A variable such as `AZURE_OPENAI_ENDPOINT` or `MY_LLM_BASE_URL`, but not `STRIPE_API_BASE`."""


@dataclass(frozen=True, slots=True)
class Upstream:
    """A base URL, taken apart."""

    origin: str
    root: str = ""
    """The path that every forwarded call stays under."""
    version: str = ""
    """A final `/v1` or the like. The meter's URL ends in it too, since some clients look for it or take it off."""
    query: str = field(default="", repr=False)
    login: str = field(default="", repr=False)
    """`user:password`, or empty."""

    @classmethod
    def parse(cls, variable: str, url: str) -> Self:
        try:
            parts = urlsplit(url.strip())
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if not usable:  # the value may hold a password, so the message leaves it out
            raise OutlayError(f"{variable} is not an http or https URL", "write it as https://HOST/PATH, or unset it")
        login, _, host = parts.netloc.rpartition("@")
        path = parts.path.rstrip("/")
        root = re.sub(r"/v\d\w*$", "", path)
        return cls(f"{parts.scheme}://{host}", root, path[len(root) :], parts.query, unquote(login))


@dataclass(frozen=True, slots=True)
class Upstreams:
    """The upstream behind each base URL variable, and the way there."""

    routes: Mapping[str, Upstream]
    proxies: Mapping[str, str] = field(repr=False)
    """By scheme, with `all` and `no`, as urllib has them."""
    authorities: Mapping[str, str]
    """The caller's own files or folders of certificates to trust, by variable."""
    stand_ins: Mapping[str, str]
    """For a vendor's own variable that is unset, the other one that is set: `OPENAI_API_BASE` for `OPENAI_BASE_URL`."""
    model_hosts: frozenset[tuple[str, int | None]] = frozenset()
    """Those besides the price book's, each with its port, or None for any."""
    unset: tuple[str, ...] = ()
    """Base URL variables to leave to the agent."""
    provider: str = ""
    """Who sells the calls, if not whoever their host says."""
    keeps_text: bool = False
    unread_hosts: dict[str, str] = field(default_factory=dict)
    """Model hosts that have to be tunnelled, and why. It grows during a round."""
    untrusted: set[str] = field(default_factory=set)
    """Origins to which the meter could make no secure connection. Their base URLs are then left to the agent."""

    @classmethod
    def of(cls, environment: Mapping[str, str], model_hosts: Iterable[str] = (), folder: str = "") -> Self:
        """Read the environment that the agent would have had in `folder`: the caller's, under its own `env`."""
        routes: dict[str, Upstream] = {}
        stand_ins = {}
        for vendor in VENDORS.values():
            names = (vendor.url_variable, *vendor.other_url_variables)
            urls = {name: environment[name] for name in names if environment.get(name, "").strip()}
            if urls and vendor.url_variable not in urls:
                stand_ins[vendor.url_variable] = next(iter(urls))
            urls.setdefault(vendor.url_variable, vendor.default_url)
            routes |= {name: Upstream.parse(name, url) for name, url in urls.items()}
        proxies = {
            scheme: value
            for scheme in ("http", "https", "all", "no")
            if (value := environment.get(f"{scheme}_proxy", environment.get(f"{scheme.upper()}_PROXY")))
        }
        if not proxies and sys.platform in ("darwin", "win32"):  # where Python's clients use the system's settings
            from urllib.request import getproxies

            proxies = {scheme: url for scheme, url in getproxies().items() if scheme in ("http", "https")}
        authorities = {
            name: os.path.join(folder, environment[name]) for name in AUTHORITY_VARIABLES if environment.get(name)
        }
        named = (*model_hosts, *model_hosts_in(environment), *(host_of(each.origin) for each in routes.values()))
        hosts = frozenset((parts.hostname, parts.port) for host in named if (parts := urlsplit(f"//{host}")).hostname)
        return cls(routes, proxies, authorities, stand_ins, hosts)

    def is_model_host(self, host: str, port: int) -> bool:
        from outlay.pricing.hosts import is_model_host

        host = host.rstrip(".")
        same_port = [(name, port) for name in ((*LOOPBACK, "0.0.0.0", host) if is_local(host) else (host,))]
        return not self.model_hosts.isdisjoint([*same_port, (host, None)]) or is_model_host(host)

    def reads(self, host: str, port: int) -> bool:
        """Whether the meter opens connections to this host, rather than tunnel them."""
        return host not in self.unread_hosts and self.is_model_host(host, port)

    def proxy_for(self, scheme: str, host: str, port: int) -> str | None:
        """The URL of the caller's proxy for a host, if one applies."""
        proxy = self.proxies.get(scheme) or self.proxies.get("all")
        if not proxy or is_local(host) or _is_listed(host, port, self.proxies.get("no", "")):
            return None
        return proxy if "://" in proxy else f"http://{proxy}"

    def is_led_to_meter(self, variable: str) -> bool:
        """Whether the agent gets the meter's URL in this base URL variable."""
        origin = self.routes[variable].origin
        is_left_to_agent = variable in self.stand_ins or variable in self.unset or origin in self.untrusted
        return not is_left_to_agent and self._can_follow(origin)

    @property
    def can_be_proxied(self) -> bool:
        """Whether the meter can stand in for the caller's proxies, whatever the host."""
        return self._can_follow("http://any.invalid") and self._can_follow("https://any.invalid")

    def _can_follow(self, origin: str) -> bool:
        """Whether the meter can reach an origin the way the agent would. It cannot use a SOCKS proxy."""
        if not self.proxies:
            return True
        parts = urlsplit(f"//{host_of(origin)}")
        proxy = self.proxy_for(origin.partition(":")[0], parts.hostname or "", parts.port or 0)
        return not proxy or proxy.lower().startswith(("http://", "https://"))


def host_of(url: str) -> str:
    """A URL's `host:port`, or "" if it is no HTTP URL."""
    with suppress(ValueError):
        parts = urlsplit(url.strip())
        if parts.scheme in ("http", "https") and (host := parts.hostname):
            return f"{f'[{host}]' if ':' in host else host}:{parts.port or (443 if parts.scheme == 'https' else 80)}"
    return ""


def model_hosts_in(settings: Mapping[str, str]) -> list[str]:
    """The hosts that variables name as a model's endpoint."""
    urls = (value for name, value in settings.items() if "://" in value and _MODEL_ENDPOINT.fullmatch(name))
    return [host for url in urls if (host := host_of(url))]


def is_local(host: str) -> bool:
    try:
        return ip_address(host).is_loopback or ip_address(host).is_unspecified
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


def _is_listed(host: str, port: int, no_proxy: str) -> bool:
    """Whether any common client would find the host in NO_PROXY: by name, suffix, `*.suffix`, port or network."""
    for entry in re.split(r"[\s,]+", no_proxy.lower()):
        name = entry.rpartition("://")[2].lstrip("*.")
        if entry == "*" or (name and any(f".{each}".endswith(f".{name}") for each in (host, f"{host}:{port}"))):
            return True
        with suppress(ValueError):
            if ip_address(host) in ip_network(name.strip("[]"), strict=False):
                return True
    return False
