"""Well-known agents whose logs Outlay does not read, so that a total can say what it leaves out."""

import os
from collections.abc import Iterator
from contextlib import suppress
from os.path import join

from outlay.logs.locations import Environment, application_folders, children, data_folder, home_folder

_IN_HOME = {
    "Antigravity": ".gemini/antigravity/conversations .gemini/antigravity-cli/conversations",
    "Augment": ".augment/sessions",
    "Codebuff": ".config/manicode/projects",
    "CodeBuddy": ".codebuddy/projects",
    "Continue": ".continue/sessions",
    "Cursor": ".cursor/chats .cursor/projects",
    "Droid": ".factory/sessions",
    "Grok CLI": ".grok/sessions",
    "Junie": ".junie/sessions",
    "Kimchi": ".config/kimchi/harness/sessions",
    "Kimi CLI": ".kimi/sessions",
    "Kiro": ".kiro/sessions",
    "Mistral Vibe": ".vibe/logs/session",
    "Mux": ".mux/sessions",
    "Oh My Pi": ".omp/agent/sessions",
    "OpenClaw": ".openclaw/agents",
    "Windsurf": ".codeium/windsurf/cascade",
    "Cline's extension": ".cline/data/tasks",
}
_IN_DATA = {
    "Amp": "amp/threads",
    "Crush": "crush",
    "Devin": "devin/cli",
    "Goose": "goose/sessions",
    "Zed": "zed/threads",
}
_IN_APPLICATIONS = {"Zed": "Zed/threads"}
_IN_EDITOR = {
    "Copilot in VS Code": "globalStorage/emptyWindowChatSessions workspaceStorage/*/chatSessions",
    "Cline's extension": "globalStorage/saoudrizwan.claude-dev/tasks",
    "Roo Code": "globalStorage/rooveterinaryinc.roo-cline/tasks",
    "Kilo's older extension": "globalStorage/kilocode.kilo-code/tasks",
}
_EDITORS = "Code", "Code - Insiders", "VSCodium", "Cursor", "Windsurf"
_MOST_FILES = 2000


def agents_not_counted(environment: Environment, since_ms: int = 0) -> list[tuple[str, str]]:
    """The title and folder of each whose folder holds something that changed at or after an instant."""
    home = home_folder(environment)
    editors = [join(folder, name, "User") for folder in application_folders(environment) for name in _EDITORS]
    editors = [*filter(os.path.isdir, [*editors, join(home, ".vscode-server", "data", "User")])]
    places = [(home, _IN_HOME), (data_folder(environment), _IN_DATA), *((editor, _IN_EDITOR) for editor in editors)]
    places += [(folder, _IN_APPLICATIONS) for folder in application_folders(environment)]
    found: dict[str, str] = {}
    for base, agents in places:
        for title, folders in agents.items():
            for folder in _folders(base, folders):
                if title not in found and _changed_since(folder, since_ms):
                    found[title] = folder
    return sorted(found.items())


def _folders(base: str, paths: str) -> Iterator[str]:
    """`paths` has spaces between them, and each may have one `*` for any folder."""
    for path in paths.split():
        above, star, below = path.partition("/*/")
        folder = join(base, *above.split("/"))
        yield from (join(each, below) for each in children(folder, "")) if star else [folder]


def _changed_since(folder: str, since_ms: int) -> bool:
    """Whether any file in it has. A folder too large to check quickly is taken to have."""
    files = (join(parent, name) for parent, _, names in os.walk(folder) for name in names)
    for number, file in enumerate(files):
        with suppress(OSError):
            if number >= _MOST_FILES or os.lstat(file).st_mtime * 1000 >= since_ms:
                return True
    return False
