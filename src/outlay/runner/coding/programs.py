"""How each coding agent is started: headless, with the prompt on stdin, and free to edit its copy and no more."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True, slots=True)
class Order:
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
    arguments: list[str]
    variables: dict[str, str] = field(default_factory=dict)
    files: dict[Path, str] = field(default_factory=dict)


def _claude(order: Order) -> Launch:
    arguments = ["--print", f"--model={order.model}", "--permission-mode=acceptEdits"]
    arguments += [f"--allowedTools=Bash({command} *)" for command in order.allow]
    variables = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    if order.urls:
        variables["CLAUDE_CONFIG_DIR"] = str(order.home)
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


def _codex(order: Order) -> Launch:
    """Codex has no use for `allow`: it runs any command, in a sandbox of its own that can write only to the copy."""
    arguments = ["exec", f"--model={order.model}", "--sandbox=workspace-write", "--color=never"]
    if not order.urls:
        return Launch(arguments)
    key = "CODEX_API_KEY" if order.environment.get("CODEX_API_KEY") else "OPENAI_API_KEY"
    settings = _CODEX_SETTINGS.format(url=json.dumps(order.urls["OPENAI_BASE_URL"]), key=json.dumps(key))
    return Launch(arguments, {"CODEX_HOME": str(order.home)}, {order.home / "config.toml": settings})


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


def _gemini(order: Order) -> Launch:
    launch = Launch([f"--model={order.model}", "--skip-trust", "--approval-mode=auto_edit"])
    if order.allow:
        policy = order.home / "allow.toml"
        launch.files[policy] = _GEMINI_RULE.format(commands=json.dumps(order.allow, ensure_ascii=False))
        launch.arguments.append(f"--policy={policy}")
    if order.urls:
        launch.variables["GEMINI_CLI_HOME"] = str(order.home)
        launch.files[order.home / ".gemini" / "settings.json"] = json.dumps(_GEMINI_SETTINGS)
    return launch


_OPENCODE_PROVIDERS = {
    "anthropic": ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "/v1"),
    "openai": ("OPENAI_API_KEY", "OPENAI_BASE_URL", ""),
    "google": ("GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL", "/v1beta"),
}
"""Each one's key, its base URL, and the version that OpenCode expects in that URL."""


def _opencode(order: Order) -> Launch:
    # A title of our own spares the call that would write one, which OpenCode does not log.
    arguments = ["run", "--pure", f"--model={order.model}", "--title=Outlay attempt"]
    shell = {"*": "deny"} | {f"{command} *": "allow" for command in order.allow}
    permission = {"edit": "allow", "bash": shell, "external_directory": "deny", "webfetch": "deny", "websearch": "deny"}
    settings: dict[str, object] = {"autoupdate": False, "share": "disabled", "permission": permission}
    variables = {}
    if order.urls:
        provider, _, model = order.model.partition("/")
        key, variable, version = _OPENCODE_PROVIDERS[provider]
        options = {"baseURL": order.urls[variable].removesuffix(version) + version, "apiKey": f"{{env:{key}}}"}
        settings["provider"] = {provider: {"options": options, "models": {model: {}}}}
        variables = {f"XDG_{kind}_HOME": str(order.home / kind.lower()) for kind in ("CONFIG", "DATA", "STATE")}
        variables |= {"OPENCODE_DB": str(order.home / "opencode.db"), "OPENCODE_DISABLE_MODELS_FETCH": "1"}
    return Launch(arguments, variables | {"OPENCODE_CONFIG_CONTENT": json.dumps(settings)})


@dataclass(frozen=True, slots=True)
class Program:
    package: str
    """Its name on npm."""
    launch: Callable[[Order], Launch]
    keys: tuple[str, ...] = ()
    """With any of these variables set, its calls can go through the meter."""
    elsewhere: tuple[str, ...] = ()
    """With any of these set, they go to a cloud that the meter does not stand in for."""


PROGRAMS = {
    "claude": Program(
        "@anthropic-ai/claude-code",
        _claude,
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"),
        ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY"),
    ),
    "codex": Program("@openai/codex", _codex, ("OPENAI_API_KEY", "CODEX_API_KEY")),
    "gemini": Program("@google/gemini-cli", _gemini, ("GEMINI_API_KEY",), ("GOOGLE_GENAI_USE_VERTEXAI",)),
    "opencode": Program("opencode-ai", _opencode),
}


def why_unmetered(agent: str, model: str, environment: Mapping[str, str]) -> str:
    """What keeps a program's calls from going through the meter. Empty if nothing does."""
    program = PROGRAMS[agent]
    keys = program.keys
    if agent == "opencode":
        provider = model.partition("/")[0]
        if provider not in _OPENCODE_PROVIDERS:
            return f"the meter does not stand in for the provider {provider}"
        keys = _OPENCODE_PROVIDERS[provider][:1]
    for name in program.elsewhere:
        if environment.get(name, "").lower() not in ("", "0", "false"):
            return f"{name} is set"
    return "" if any(environment.get(name) for name in keys) else f"{keys[0]} is not set"
