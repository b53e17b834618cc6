"""The `.env` files that an agent may load, and where they and its code would send its model calls."""

import io
import logging
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from outlay.core.errors import OutlayError
from outlay.meter.upstreams import AUTHORITY_VARIABLES, Upstreams, host_of, model_hosts_in
from outlay.runner.agent import Configuration
from outlay.vendors.registry import VENDORS
from outlay.vendors.vendor import Vendor, find_key

ENV_FILE = re.compile(r"(?:^|/)(?:\.env(?:\.[^/]+|rc)?|[^/]+\.env)$")
EnvFiles = Mapping[str, Mapping[str, str]]
"""Each file's settings, by its name relative to the suite."""

_MAX_BYTES = 1 << 20
_LOADED_BY_DEFAULT = re.compile(r"(?:\.\./)*\.env(?:\.local)?")
"""In the agent's working folder or above it, where loaders look when they are given no path."""
_SET_FOR_THE_PROXY = re.compile("|".join(("(?i)(https?|all|no)_proxy|pythonpath|node_options", *AUTHORITY_VARIABLES)))
"""The meter's values would win over a loader's, so they must take in the file's."""

_SETTINGS = re.compile(r"\.(ya?ml|toml|properties)$")
_SOURCES = re.compile(rf"{_SETTINGS.pattern}|\.(py|[cm]?[jt]sx?|sh|bash|rb|php|go|rs|java|kt|cs)$|(^|/)[^./]+$")
"""A file with no suffix may be a script."""
_MOST_SOURCES = 2000
_URL = r"""https?://[^\s"'`}]+"""
_STATEMENT = re.compile(r"""([ \t]*)(?:["']\w+["'],\s+)?.*(?:\n\1[ \t].*)?""")
"""A line, with the next if that holds a call's second argument or is indented under it."""
_URL_CONSTANT = re.compile(rf"""\b(\w+)(?:: *\w+)? *= *["'`]({_URL})""")


class _Doubt(NamedTuple):
    """A base URL that the agent may or may not use."""

    vendor: Vendor
    variable: str
    url: str
    """Empty if the code works it out."""
    cause: str

    def error(self, suite: Path | None = None) -> OutlayError:
        shown = "URL" if re.search("^$|[@?{$]", self.url) else self.url  # it may hold a key, or be a template
        other = f"{self.vendor.default_url} if the agent calls the vendor"
        return OutlayError(self.cause, f"add `env: {{{self.variable}: {shown}}}` to the suite, or {other}", suite)


def is_template(name: str) -> bool:
    """Whether a file such as `.env.example` only shows what to write."""
    return bool(re.search(r"(?i)(?:^|[/._-])(example|sample|template|tpl|dist)(?:\.[^/]*)?$", name))


def nearby_env_files(folders: Iterable[Path], top: Path | None) -> Iterator[Path]:
    """Those in each folder and above it, to the repository's top, and then on to the first `.env`, as loaders go."""
    for start in dict.fromkeys(folders):
        has_plain = False
        for folder in (start, *start.parents):
            if folder == start or (top and folder.is_relative_to(top)):
                with suppress(OSError):
                    yield from (path for path in folder.iterdir() if ENV_FILE.search(path.name))
            elif has_plain:
                break
            with suppress(OSError):
                if (folder / ".env").is_file():
                    has_plain = True
                    yield folder / ".env"


def read_env_files(folder: Path, names: Iterable[str]) -> EnvFiles:
    """The settings of those that are files and can be read. The agent could not load the others either."""
    found = {}
    for name in names:
        with suppress(OSError):
            if (folder / name).is_file():  # reading a named pipe could wait for ever
                with open(folder / name, encoding="utf-8-sig", errors="replace") as file:
                    found[name] = _parse(file.read(_MAX_BYTES))
    return found


def _parse(text: str) -> dict[str, str]:
    from dotenv import dotenv_values

    logger = logging.getLogger("dotenv")
    if not logger.handlers:  # or each line of shell in an `.envrc` would print a warning
        logger.addHandler(logging.NullHandler())
    return {name: value for name, value in dotenv_values(stream=io.StringIO(text)).items() if value}


def follow_env_files(agent: Configuration, env_files: EnvFiles, sources: Iterable[str], suite: Path) -> Configuration:
    """The configuration, with where the agent's `.env` files and `sources` would send its model calls.

    The meter's variables win over a loader's and over a default in the code, so the meter itself must go where those
    lead. Where that cannot be told, the base URL is left to the agent, and the proxy sees whichever host it chooses.
    Without the proxy, raises `OutlayError`.
    """
    environment = {**os.environ, **agent.env}
    env_files = {name: settings for name, settings in env_files.items() if not is_template(name)}
    settings, doubts = _proxy_settings(environment, env_files), []
    for vendor in VENDORS.values():
        for variable in (vendor.url_variable, *vendor.other_url_variables):
            url = "" if environment.get(variable, "").strip() else _base_url(vendor, variable, environment, env_files)
            if isinstance(url, _Doubt):
                doubts.append(url)
            elif url:
                settings[variable] = url
    unset = [vendor for vendor in VENDORS.values() if not (environment | settings).get(vendor.url_variable, "").strip()]
    doubts += _doubts_in_code(_code_of(agent, sources, suite), unset)
    if doubts and not agent.proxy:
        raise max(doubts, key=lambda doubt: bool(doubt.url)).error(suite)
    hosts = [host for file in env_files.values() for host in model_hosts_in(file)]
    hosts += filter(None, (host_of(doubt.url) for doubt in doubts))
    left = {doubt.vendor.url_variable: str(doubt.error()) for doubt in doubts if doubt.vendor in unset}
    return replace(agent, upstream_settings=settings, model_hosts=(*agent.model_hosts, *hosts), unset_variables=left)


def upstreams_of(configuration: Configuration, environment: Mapping[str, str], folder: Path) -> Upstreams:
    """Where the meter sends the calls of a configuration that `follow_env_files` returned."""
    return replace(
        Upstreams.of({**environment, **configuration.upstream_settings}, configuration.model_hosts, str(folder)),
        unset=tuple(configuration.unset_variables),
        provider=configuration.provider,
        keeps_text=configuration.keeps_text,
    )


def _proxy_settings(environment: Mapping[str, str], env_files: EnvFiles) -> dict[str, str]:
    """Those of `_SET_FOR_THE_PROXY` that a loader would add to the environment. The nearest file wins."""
    set_already = {name.lower() for name in environment}
    return {
        name: value
        for file in sorted(filter(_LOADED_BY_DEFAULT.fullmatch, env_files), key=_depth, reverse=True)
        for name, value in env_files[file].items()
        if _SET_FOR_THE_PROXY.fullmatch(name) and name.lower() not in set_already
    }


def _base_url(vendor: Vendor, variable: str, environment: Mapping[str, str], env_files: EnvFiles) -> str | _Doubt:
    # pydantic-settings and others take a name in any letter case.
    files = {file: {name.upper(): value for name, value in settings.items()} for file, settings in env_files.items()}
    urls = {file: settings[variable].strip().rstrip("/") for file, settings in files.items() if variable in settings}
    if all(url == vendor.default_url for url in urls.values()):
        return ""
    file, url = min(
        urls.items(), key=lambda item: (item[1] == vendor.default_url, not _LOADED_BY_DEFAULT.fullmatch(item[0]))
    )
    key = find_key(vendor.key_variables, files[file])
    rivals = [
        other
        for other, settings in files.items()
        if urls.get(other, url) != url
        or (other not in urls and find_key(vendor.key_variables, settings) not in ("", key))
    ]
    if rivals:
        doubt = f"{rivals[0]} leads elsewhere, and Outlay cannot tell which the agent loads"
    elif find_key(vendor.key_variables, environment) not in ("", key):
        doubt = "the environment has another key, and Outlay cannot tell whether the agent loads that file"
    elif not (_LOADED_BY_DEFAULT.fullmatch(file) or file.endswith("/.env")):
        doubt = "Outlay cannot tell whether the agent loads that file"
    else:
        return url
    return _Doubt(vendor, variable, url, f"{file} sets {variable} to {host_of(url) or 'another host'}, but {doubt}")


def _doubts_in_code(texts: Iterable[tuple[str, str]], vendors: list[Vendor]) -> Iterator[_Doubt]:
    """The places where code names one of these vendors' base URL variables, and so may have a default of its own."""
    for name, code in texts if vendors else ():
        for vendor in vendors:
            # A file of settings that only passes the variable on, as a workflow does, gives it no default.
            only_with_url = _SETTINGS.search(name) and f"{vendor.url_variable}:-" not in code
            cause = f"{name} may have its own default for {vendor.url_variable}, which the meter would replace"
            for url in _possible_defaults(vendor, code):
                if url or not only_with_url:
                    yield _Doubt(vendor, vendor.url_variable, url, cause)


def _code_of(agent: Configuration, sources: Iterable[str], suite: Path) -> Iterator[tuple[str, str]]:
    """The name and text of the command, and of only the nearest sources, so that a large repository stays quick."""
    yield "the command", agent.command if isinstance(agent.command, str) else " ".join(agent.command or ())
    names = sorted((name for name in sources if _SOURCES.search(name) and name != suite.name), key=_depth)
    for name in names[:_MOST_SOURCES]:
        with suppress(OSError), open(suite.parent / name, "rb") as file:
            content = file.read(_MAX_BYTES)
            is_code = Path(name).suffix or name.endswith("Makefile") or content.startswith(b"#!")
            if is_code and b"base_url" in content.lower():
                yield name, content.decode(errors="replace")


def _depth(name: str) -> int:
    return name.count("/")


def _possible_defaults(vendor: Vendor, code: str) -> Iterator[str]:
    """For each statement that names the vendor's variable, the URL that it holds or refers to, or else "".

    Code can give a default in too many ways to list. So every use counts, except a few that plainly have none.
    """
    name, vendors_url = vendor.url_variable, re.escape(vendor.default_url.removesuffix("/v1"))
    if not _is_named(name, code):
        return
    caught = r"(.*\n){1,3}\s*except\b|(?s:.*)except\W+(Key|Lookup)Error"
    without_default = (
        r"^[ \t]*(#(?![\w$]+ *[=:])|//).*",  # a comment, and not a private field of JavaScript's
        rf"""environ\[["']{name}["']\](?!\s*(=|or\b)|{caught})""",  # Python raises if it is unset
        rf"""{name}["')\]}}]*(/\w|\s*\+)""",  # a path is put straight after it
        rf"""{name}(\W|or|str|default){{1,30}}{vendors_url}[/\w]*["'`}}]+ *([),;#\r]|$)""",  # the vendor's own address
    )
    constants = dict(_URL_CONSTANT.findall(code))
    code = re.sub(f"(?im){'|'.join(without_default)}", "", code)
    for line in re.finditer(".+", code):
        if _is_named(name, line[0]):
            statement = next(_STATEMENT.finditer(code, line.start()))[0]
            referred = [constants[word] for word in re.findall(r"\w+", statement) if word in constants]
            yield next(iter(re.findall(_URL, statement) + referred), "")


def _is_named(variable: str, code: str) -> bool:
    """In any letter case, and also in parts, as in `env_prefix="OPENAI_"` or `f"{vendor}_BASE_URL"`."""
    prefix = variable.removesuffix("BASE_URL")
    # Each pattern starts with plain text and then looks behind, which is many times faster than a leading `\b`.
    spellings = (rf"""{prefix}(?<!\w{prefix})(BASE_URL\b|["'])""", r"""_BASE_URL\b(?<=[}"']_BASE_URL)""")
    return any(re.search(spelling, code.upper()) for spelling in spellings)
