"""The agents that Outlay reads, and where each keeps its logs. An agent's reader is the module of its name."""

import os
from collections.abc import Callable, Iterator, Mapping
from os.path import join
from typing import NamedTuple

Environment = Mapping[str, str]


class Agent(NamedTuple):
    name: str
    title: str
    version: int
    """Raise it when the reader improves: the logs that remain are then counted again."""
    roots: Callable[[Environment], list[str]]
    is_log: Callable[[str], bool]
    override: str
    """The variable that moves its logs."""
    unlogged: str
    """What the agent is known to pay for without logging it."""


class LogFile(NamedTuple):
    path: str
    agent: str
    size: int
    stamp: str
    """Changes whenever the file does."""


def _home(environment: Environment) -> str:
    first, second = ("USERPROFILE", "HOME") if os.name == "nt" else ("HOME", "USERPROFILE")
    return environment.get(first) or environment.get(second) or os.path.expanduser("~")


def _named(environment: Environment, variable: str) -> list[str]:
    """The folders in a variable: one, or several between commas, as other meters allow."""
    value = environment.get(variable, "")
    parts = [value] if os.path.exists(value) else [part.strip() for part in value.split(",")]
    return [_home(environment) + part[1:] if part[:2] in ("~", "~/", "~\\") else part for part in parts if part]


def _entries(folder: str, prefix: str = "") -> list[str]:
    names = os.listdir(folder) if os.access(folder, os.R_OK) and os.path.isdir(folder) else []
    return [join(folder, name) for name in sorted(names) if name.startswith(prefix)]


def _claude_roots(environment: Environment) -> list[str]:
    if named := _named(environment, "CLAUDE_CONFIG_DIR"):
        return [each if os.path.basename(each) == "projects" else join(each, "projects") for each in named]
    home = _home(environment)
    config = environment.get("XDG_CONFIG_HOME") or join(home, ".config")
    packages = join(environment.get("LOCALAPPDATA") or join(home, "AppData", "Local"), "Packages")
    applications = [
        config,
        join(home, "Library", "Application Support"),
        environment.get("APPDATA") or join(home, "AppData", "Roaming"),
        *(join(package, "LocalCache", "Roaming") for package in _entries(packages, "Claude_")),
    ]
    desktop = [join(folder, "Claude", "local-agent-mode-sessions") for folder in applications]
    return [join(home, ".claude", "projects"), join(config, "claude", "projects"), *filter(os.path.isdir, desktop)]


def _is_claude_log(path: str) -> bool:
    desktop, nested = path.partition("local-agent-mode-sessions")[1:]
    return _is_lines(path) and (not desktop or f"{os.sep}projects{os.sep}" in nested)


def _codex_roots(environment: Environment) -> list[str]:
    homes = _named(environment, "CODEX_HOME") or [join(_home(environment), ".codex")]
    return [join(home, folder) for home in homes for folder in ("sessions", "archived_sessions")]


def _gemini_roots(environment: Environment) -> list[str]:
    homes = _named(environment, "GEMINI_CLI_HOME") or [_home(environment)]
    return [join(home, ".gemini", "tmp") for home in homes]


def _qwen_roots(environment: Environment) -> list[str]:
    named = [each for name in ("QWEN_RUNTIME_DIR", "QWEN_HOME", "QWEN_DATA_DIR") for each in _named(environment, name)]
    homes = named or [join(_home(environment), ".qwen")]
    return [join(home, folder) for home in homes for folder in ("projects", "tmp")]


def _opencode_roots(environment: Environment) -> list[str]:
    data = environment.get("XDG_DATA_HOME") or join(_home(environment), ".local", "share")
    roots = []
    for home in _named(environment, "OPENCODE_DATA_DIR") or [join(data, "opencode")]:
        channels = [path for path in _entries(home, "opencode-") if path.endswith(".db")]
        named = [join(home, path) for path in _named(environment, "OPENCODE_DB")]
        roots += [*named, join(home, "opencode.db"), *channels, join(home, "storage", "message")]
    return roots


def _is_lines(path: str) -> bool:
    return path.endswith(".jsonl") or (path.endswith(".jsonl.zst") and not os.path.exists(path[:-4]))


def _is_chat(path: str) -> bool:
    """Whatever its extension, so that a new format is reported and not passed over."""
    folders = path.split(os.sep)[-3:]
    return "chats" in folders[:2] and not folders[-1].startswith(".") and not path.endswith(".tmp")


def _is_qwen_chat(path: str) -> bool:
    """Its `chats` folders also hold files of other kinds."""
    return _is_chat(path) and (path.endswith(".jsonl") or os.path.basename(path).startswith("session-"))


AGENTS = {
    agent.name: agent
    for agent in (
        Agent(
            "claude",
            "Claude Code",
            1,
            _claude_roots,
            _is_claude_log,
            "CLAUDE_CONFIG_DIR",
            "the request in flight at a kill; in older versions, compaction, titles and searches",
        ),
        Agent(
            "codex",
            "Codex",
            1,
            _codex_roots,
            _is_lines,
            "CODEX_HOME",
            "titles, ephemeral side chats, and cut or killed streams",
        ),
        Agent(
            "gemini",
            "Gemini CLI",
            1,
            _gemini_roots,
            _is_chat,
            "GEMINI_CLI_HOME",
            "routing, compaction, and cut or killed streams",
        ),
        Agent(
            "opencode",
            "OpenCode",
            1,
            _opencode_roots,
            lambda path: path.endswith(".json"),
            "OPENCODE_DB",
            "titles, and cut or killed streams",
        ),
        Agent("qwen", "Qwen Code", 1, _qwen_roots, _is_qwen_chat, "QWEN_RUNTIME_DIR", ""),
    )
}


def find_logs(environment: Environment, on_error: Callable[[OSError], object]) -> list[LogFile]:
    """Every agent's logs, each once."""
    found = {}
    for agent in AGENTS.values():
        for root in map(os.path.realpath, agent.roots(environment)):
            files = [log_file(root, agent.name)] if os.path.isfile(root) else logs_under(root, agent.name, on_error)
            found.update({file.path: file for file in files})
    return list(found.values())


def logs_under(root: str, agent: str, on_error: Callable[[OSError], object]) -> Iterator[LogFile]:
    is_log, folders, linked = AGENTS[agent].is_log, [root], {root}
    while folders:
        try:
            with os.scandir(folders.pop()) as listing:
                entries = list(listing)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError as error:
            on_error(error)
            continue
        for entry in entries:
            try:
                if not entry.is_dir():
                    if is_log(entry.path) and entry.is_file():
                        yield log_file(entry.path, agent)
                elif not entry.is_symlink():
                    folders.append(entry.path)
                elif (target := os.path.realpath(entry.path)) not in linked:
                    linked.add(target)
                    folders.append(target)
            except FileNotFoundError:  # the agent has just deleted or archived it
                continue
            except OSError as error:
                on_error(error)


def log_file(path: str, agent: str) -> LogFile:
    status = os.stat(path)
    stamp = f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    if agent == "opencode" and not path.endswith(".json"):
        try:  # a live database's newest rows are in the file beside it
            journal = os.stat(path + "-wal")
        except FileNotFoundError:
            pass
        else:
            stamp += f" {journal.st_size} {journal.st_mtime_ns}" if journal.st_size else ""
    return LogFile(path, agent, status.st_size, stamp)


def transcript_files(path: str, agent: str = "") -> list[LogFile]:
    """A transcript that the user named, and its subagents' transcripts."""
    path = os.path.realpath(path)
    agent = agent or _agent_of(path)
    subagents = join(path.removesuffix(".jsonl"), "subagents")
    return [log_file(path, agent), *logs_under(subagents, agent, lambda error: None)]


def _agent_of(path: str) -> str:
    with open(path, "rb") as file:
        head = file.readline(1 << 16)
    if head.startswith(b"SQLite format 3"):
        return "opencode"
    if b'"session_meta"' in head or os.path.basename(path).startswith("rollout-"):
        return "codex"
    if b'"projectHash"' in head or (os.path.basename(path).startswith("session-") and _is_chat(path)):
        return "gemini"
    return "qwen" if b'"parts"' in head and b'"content"' not in head else "claude"
