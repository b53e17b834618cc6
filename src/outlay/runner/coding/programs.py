"""How each coding agent is started: headless, with the prompt on stdin, and free to edit its copy and no more."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple


@dataclass(frozen=True, slots=True)
class LaunchOptions:
    """What one attempt asks of a program."""

    model: str
    allow: tuple[str, ...]
    """The beginnings of shell commands that it may run."""
    home: Path
    """An empty folder for this attempt's settings."""
    urls: Mapping[str, str]
    """The meter's base URLs. Without them, the program keeps the user's own settings and login."""
    environment: Mapping[str, str]


@dataclass(frozen=True, slots=True)
class Launch:
    """The arguments and variables that start a program, and the settings files to write first."""

    arguments: list[str]
    variables: dict[str, str] = field(default_factory=dict)
    files: dict[Path, str] = field(default_factory=dict)


def _claude(options: LaunchOptions) -> Launch:
    arguments = ["--print", f"--model={options.model}", "--permission-mode=acceptEdits"]
    arguments += [f"--allowedTools=Bash({command} *)" for command in options.allow]
    variables = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    if options.urls:
        variables["CLAUDE_CONFIG_DIR"] = str(options.home)
    return Launch(arguments, variables)


_CODEX_SETTINGS = """\
model_provider = "outlay"
approval_policy = "never"
check_for_update_on_startup = false
analytics.enabled = false
features.plugins = false
sandbox_workspace_write.exclude_slash_tmp = true

[model_providers.outlay]
name = "OpenAI"
base_url = {url}
env_key = {key}
wire_api = "responses"
"""


def _codex(options: LaunchOptions) -> Launch:
    """Codex has no use for `allow`: it runs any command, in a sandbox of its own that can write only to the copy."""
    arguments = ["exec", f"--model={options.model}", "--sandbox=workspace-write", "--color=never"]
    if not options.urls:
        return Launch(arguments)
    key = "CODEX_API_KEY" if options.environment.get("CODEX_API_KEY") else "OPENAI_API_KEY"
    settings = _CODEX_SETTINGS.format(url=json.dumps(options.urls["OPENAI_BASE_URL"]), key=json.dumps(key))
    return Launch(arguments, {"CODEX_HOME": str(options.home)}, {options.home / "config.toml": settings})


_GEMINI_SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
    "general": {"enableAutoUpdate": False},
}
_GEMINI_RULE = """\
[[rule]]
toolName = "run_shell_command"
commandPrefix = {commands}
decision = "allow"
priority = 100
"""


def _gemini(options: LaunchOptions) -> Launch:
    launch = Launch([f"--model={options.model}", "--skip-trust", "--approval-mode=auto_edit"])
    if options.allow:
        policy = options.home / "allow.toml"
        launch.files[policy] = _GEMINI_RULE.format(commands=json.dumps(options.allow, ensure_ascii=False))
        launch.arguments.append(f"--policy={policy}")
    if options.urls:
        launch.variables["GEMINI_CLI_HOME"] = str(options.home)
        launch.files[options.home / ".gemini" / "settings.json"] = json.dumps(_GEMINI_SETTINGS)
    return launch


def _opencode(options: LaunchOptions) -> Launch:
    # A title of our own spares the call that would write one, which OpenCode does not log.
    arguments = ["run", "--pure", f"--model={options.model}", "--title=Outlay attempt"]
    shell = {"*": "deny"} | {f"{command} *": "allow" for command in options.allow}
    permission = {"edit": "allow", "bash": shell, "external_directory": "deny", "webfetch": "deny", "websearch": "deny"}
    settings: dict[str, object] = {"autoupdate": False, "share": "disabled", "permission": permission}
    variables = {}
    if options.urls:
        provider, _, model = options.model.partition("/")
        route, version = ROUTES[f"opencode/{provider}"], {"anthropic": "/v1", "google": "/v1beta"}.get(provider, "")
        url = options.urls[route.url_variable].removesuffix(version) + version
        endpoint = {"baseURL": url, "apiKey": f"{{env:{route.key_variables[0]}}}"}
        settings["provider"] = {provider: {"options": endpoint, "models": {model: {}}}}
        variables = {f"XDG_{kind}_HOME": str(options.home / kind.lower()) for kind in ("CONFIG", "DATA", "STATE")}
        variables |= {"OPENCODE_DB": str(options.home / "opencode.db"), "OPENCODE_DISABLE_MODELS_FETCH": "1"}
    return Launch(arguments, variables | {"OPENCODE_CONFIG_CONTENT": json.dumps(settings)})


class Program(NamedTuple):
    """A coding agent that Outlay can start."""

    npm_package: str
    launch: Callable[[LaunchOptions], Launch]
    usual_model: str
    """The one that a new suite names."""


PROGRAMS = {
    "claude": Program("@anthropic-ai/claude-code", _claude, "claude-sonnet-4-6"),
    "codex": Program("@openai/codex", _codex, "gpt-5.4-mini"),
    "gemini": Program("@google/gemini-cli", _gemini, "gemini-2.5-flash"),
    "opencode": Program("opencode-ai", _opencode, "anthropic/claude-sonnet-4-6"),
}


class Route(NamedTuple):
    """The variables that decide where a program's calls go."""

    url_variable: str
    key_variables: tuple[str, ...]
    """With any of these set, its calls can go through the meter."""
    cloud_variables: tuple[str, ...] = ()
    """With any of these set, they go to a cloud that the meter does not stand in for."""


ROUTES = {
    "claude": Route(
        "ANTHROPIC_BASE_URL",
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"),
        ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY"),
    ),
    "codex": Route("OPENAI_BASE_URL", ("OPENAI_API_KEY", "CODEX_API_KEY")),
    "gemini": Route("GOOGLE_GEMINI_BASE_URL", ("GEMINI_API_KEY",), ("GOOGLE_GENAI_USE_VERTEXAI",)),
    "opencode/anthropic": Route("ANTHROPIC_BASE_URL", ("ANTHROPIC_API_KEY",)),
    "opencode/openai": Route("OPENAI_BASE_URL", ("OPENAI_API_KEY",)),
    "opencode/google": Route("GOOGLE_GEMINI_BASE_URL", ("GEMINI_API_KEY",)),
}
"""By program, and for OpenCode by provider."""
