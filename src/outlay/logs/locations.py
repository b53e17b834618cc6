"""The description of an agent, and helpers for saying where it keeps its logs."""

import os
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import NamedTuple

Environment = Mapping[str, str]

LINES, DOCUMENT, DATABASE = "lines", "document", "database"
"""The formats of a log: JSONL, one JSON value, or SQLite. Each has its own method in `LogReader`."""


def is_jsonl(path: str) -> bool:
    """A compressed log counts only once the plain one is gone."""
    return path.endswith(".jsonl") or (path.endswith(".jsonl.zst") and not os.path.exists(path[:-4]))


class Agent(NamedTuple):
    """A coding agent whose logs Outlay reads."""

    name: str
    """Also the name of its folder in this package."""
    title: str
    version: int
    """Raise it when the reader improves: the logs that remain are then counted again."""
    roots: Callable[[Environment], list[str]]
    """The folders to search for its logs. A file among them is itself a log."""
    override: str
    """The variable that moves its logs."""
    recorded: str
    """The newest version whose logs were checked against a bill, numbered as its logs number it."""
    unlogged: str = ""
    """What the agent is known to pay for without logging it."""
    is_log: Callable[[str], bool] = is_jsonl
    """Whether a file under one of the roots is a log."""
    format_of: Callable[[str], str] = lambda path: LINES
    wrote: Callable[[str, bytes], bool] = lambda path, first_line: False
    """Whether a file that the user named is this agent's."""
    read_as: str = ""
    """The agent whose `reader.py` and `activity.py` serve this one too, if it has none of its own."""


def home_folder(environment: Environment) -> str:
    first, second = ("USERPROFILE", "HOME") if os.name == "nt" else ("HOME", "USERPROFILE")
    return environment.get(first) or environment.get(second) or os.path.expanduser("~")


def data_folder(environment: Environment) -> str:
    """Where programs that follow the XDG convention on every system keep their data."""
    return environment.get("XDG_DATA_HOME") or os.path.join(home_folder(environment), ".local", "share")


def application_folders(environment: Environment) -> list[str]:
    """Where desktop applications keep their data on Linux, macOS and Windows."""
    home = home_folder(environment)
    return [
        environment.get("XDG_CONFIG_HOME") or os.path.join(home, ".config"),
        os.path.join(home, "Library", "Application Support"),
        environment.get("APPDATA") or os.path.join(home, "AppData", "Roaming"),
    ]


def xcode_folder(environment: Environment) -> str:
    """Where Xcode keeps the home of each agent that it runs."""
    return os.path.join(home_folder(environment), "Library", "Developer", "Xcode", "CodingAssistant")


def paths_in(environment: Environment, variable: str) -> list[str]:
    """The paths in a variable: one, or several between commas, as other meters allow."""
    value = environment.get(variable, "")
    parts = [value] if os.path.exists(value) else [part.strip() for part in value.split(",")]
    return [home_folder(environment) + part[1:] if part[:2] in ("~", "~/", "~\\") else part for part in parts if part]


def children(folder: str, prefix: str) -> list[str]:
    """The paths in `folder` whose names start with `prefix`; none if it cannot be listed."""
    names = os.listdir(folder) if os.access(folder, os.R_OK) and os.path.isdir(folder) else []
    return [os.path.join(folder, name) for name in sorted(names) if name.startswith(prefix)]


@lru_cache
def version_numbers(version: str) -> tuple[int, ...]:
    """A version for comparing: (0, 35, 1) for `0.35.1-nightly.2`, and none for `local`."""
    parts = version.partition("-")[0].split(".")[:4]
    return tuple(map(int, parts)) if all(part.isdecimal() and len(part) < 10 for part in parts) else ()
