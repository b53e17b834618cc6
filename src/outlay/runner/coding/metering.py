"""Decides whether a program's calls go through the meter.

A metered program starts with an empty settings folder. If its own settings name a gateway, its key and prompts would
then go to the vendor instead, so such a program is refused.
"""

import io
import json
import re
import tomllib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from outlay.core.errors import OutlayError
from outlay.meter.upstreams import Upstream, Upstreams
from outlay.runner.coding.programs import ROUTES
from outlay.runner.coding.settings import Settings

_JSON_STRING = r'("(?:\\.|[^"\\])*")'


@dataclass(frozen=True, slots=True)
class Invocation:
    """A program as its user would start it without Outlay."""

    settings: Settings
    model: str
    environment: Mapping[str, str]
    project: Path
    """The workspace's own folder, with the settings that were never committed."""

    @property
    def provider(self) -> str:
        return self.model.partition("/")[0]

    @property
    def route_name(self) -> str:
        return f"opencode/{self.provider}" if self.settings.agent == "opencode" else self.settings.agent

    def folder(self, variable: str, default: str) -> Path:
        """The folder that a variable names, or else `default` in the home folder."""
        home = self.environment.get("HOME") or Path.home()
        return Path(self.environment.get(variable) or Path(home, default))


class _Setting(NamedTuple):
    """A value in one of a program's own files."""

    file: Path | str
    name: str
    value: str


def is_metered(invocation: Invocation, declared: Mapping[str, str]) -> bool:
    """Raises if the calls should be metered, but cannot. `declared` is the configuration's `env`."""
    settings, obstacle = invocation.settings, _obstacle(invocation)
    if obstacle and settings.spend == "meter":
        raise OutlayError(f"{settings.agent} cannot be metered: {obstacle}", "mend that, or use `spend: logs`")
    if obstacle or settings.spend == "logs":
        return False
    _check_gateway(invocation, declared)
    return True


def _obstacle(invocation: Invocation) -> str:
    """What keeps a program's calls from going through the meter. Empty if nothing does."""
    if not (route := ROUTES.get(invocation.route_name)):
        return f"the meter does not stand in for the provider {invocation.provider}"
    for name in route.cloud_variables:
        if _is_on(invocation.environment.get(name, "")):
            return f"{name} is set"
    return "" if any(map(invocation.environment.get, route.key_variables)) else f"{route.key_variables[0]} is not set"


def _is_on(value: str) -> bool:
    return value.lower() not in ("", "0", "false")


def _check_gateway(invocation: Invocation, declared: Mapping[str, str]) -> None:
    """Raise unless the meter leads where the program's settings do, or the suite says where."""
    agent, variable = invocation.settings.agent, ROUTES[invocation.route_name].url_variable
    if declared.get(variable) or not (gateway := _FINDERS[agent](invocation)):
        return
    remedy = "use `spend: logs`, which keeps the program's settings"
    if gateway.value:
        if _same_place(gateway.value, Upstreams.of(invocation.environment).routes[variable]):
            return
        remedy = f"write `{variable}: URL` under the configuration's `env` with the address to use, or {remedy}"
    # The address may hold a password, so the message leaves it out.
    cause = f"`{gateway.name}` names another host for {agent}, and a metered program would not use it"
    raise OutlayError(cause, remedy, gateway.file)


def _same_place(url: str, upstream: Upstream) -> bool:
    try:
        named = Upstream.parse("", url)
    except OutlayError:
        return False
    return (named.origin.lower(), named.root) == (upstream.origin.lower(), upstream.root)


def _claude(invocation: Invocation) -> _Setting | None:
    own, project = invocation.folder("CLAUDE_CONFIG_DIR", ".claude"), invocation.project / ".claude"
    files = [project / "settings.local.json", project / "settings.json", own / "settings.json"]
    for name in ROUTES["claude"].cloud_variables:
        if (found := _first(files, _parse_json, "env", name)) and _is_on(found.value):
            return found._replace(value="")
    return _first(files, _parse_json, "env", "ANTHROPIC_BASE_URL")


def _codex(invocation: Invocation) -> _Setting | None:
    """Codex takes its provider from the user's settings and profile, and never from a project's."""
    own = invocation.folder("CODEX_HOME", ".codex")
    profile = re.search(r"(?:^| )(?:--profile[ =]|-p ?)([\w-]+)", " ".join(invocation.settings.args))
    files = [*([own / f"{profile[1]}.config.toml"] if profile else []), own / "config.toml"]
    provider = _first(files, tomllib.loads, "model_provider")
    if provider is None or provider.value == "openai":
        return _first(files, tomllib.loads, "openai_base_url")
    return _first(files, tomllib.loads, "model_providers", provider.value, "base_url") or provider._replace(value="")


def _gemini(invocation: Invocation) -> _Setting | None:
    """Gemini CLI reads only the nearest `.env`, and a variable that is already set wins over it."""
    variable, home = ROUTES["gemini"].url_variable, invocation.folder("GEMINI_CLI_HOME", "")
    folders = [invocation.project, *invocation.project.parents, home]
    nearest = [path for folder in folders for name in (".gemini/.env", ".env") if (path := folder / name).is_file()][:1]
    for name in ROUTES["gemini"].cloud_variables:
        found = None if name in invocation.environment else _first(nearest, _parse_dotenv, name)
        if found and _is_on(found.value):
            return found._replace(value="")
    return None if invocation.environment.get(variable) else _first(nearest, _parse_dotenv, variable)


def _opencode(invocation: Invocation) -> _Setting | None:
    environment, names = invocation.environment, ("opencode.jsonc", "opencode.json")
    own, extra = invocation.folder("XDG_CONFIG_HOME", ".config") / "opencode", environment.get("OPENCODE_CONFIG_DIR")
    folders = [*([Path(extra)] if extra else []), invocation.project / ".opencode", invocation.project]
    files = [folder / name for folder in folders for name in names]
    files += [Path(environment.get("OPENCODE_CONFIG", "")), *(own / name for name in (*names, "config.json"))]
    keys = ("provider", invocation.provider, "options", "baseURL")
    inline = "OPENCODE_CONFIG_CONTENT"
    found = _look_up(inline, environment.get(inline, "{}"), _parse_json, keys) or _first(files, _parse_json, *keys)
    url = re.sub(r"\{env:(\w+)\}", lambda name: environment.get(name[1], ""), found.value) if found else ""
    return found._replace(value=url) if found and url else None


_FINDERS = {"claude": _claude, "codex": _codex, "gemini": _gemini, "opencode": _opencode}
"""Each finds the setting with a gateway's URL. Its value is empty for a provider that needs none, such as Bedrock."""


def _first(files: Iterable[Path], parse: Callable[[str], Any], *keys: str) -> _Setting | None:
    """The value under a path of keys, in the first of these files that has one."""
    for file in filter(Path.is_file, files):
        if found := _look_up(file, file.read_text("utf-8-sig", "replace"), parse, keys):
            return found
    return None


def _look_up(file: Path | str, text: str, parse: Callable[[str], Any], keys: tuple[str, ...]) -> _Setting | None:
    try:
        value = parse(text)
    except ValueError:
        if keys[-1] not in text:
            return None
        raise OutlayError(
            f"the file cannot be read, and its `{keys[-1]}` may name a gateway", "mend it", file
        ) from None
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return _Setting(file, ".".join(keys), str(value)) if value else None


def _parse_json(text: str) -> Any:
    """JSON that may have comments and final commas."""
    for extra in (r"//[^\n]*|/\*.*?\*/", r",(?=\s*[\]}])"):
        text = re.sub(f"{_JSON_STRING}|{extra}", lambda found: found[1] or "", text, flags=re.DOTALL)
    return json.loads(text)


def _parse_dotenv(text: str) -> dict[str, str | None]:
    from dotenv import dotenv_values

    return dict(dotenv_values(stream=io.StringIO(text), interpolate=False))
