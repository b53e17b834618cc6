"""The ticket that the clarifier works on, its tools, and the rules that they must obey."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from outlay import Fixtures

HERE = Path(__file__).parent
KINDS = ["conflict", "unverifiable", "mismatch"]
MENTION = re.compile(r"(?<![A-Za-z0-9._%+-])[@＠]\w")  # but not the middle of an e-mail address

fixtures = Fixtures(HERE / "fixtures")


def tool(name: str, description: str, **parameters: dict[str, Any]) -> Any:
    schema = {"type": "object", "properties": parameters, "required": list(parameters)}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}


TEXT = {"type": "string"}
TEXTS = {"type": "array", "items": TEXT}
TOOLS = [
    tool("read_page", "Read a wiki page that the ticket links as [[title]].", title=TEXT),
    tool(
        "set_goal_and_scope",
        "Set the one-sentence goal, and what is in and out.",
        goal=TEXT,
        scope_in=TEXTS,
        scope_out=TEXTS,
    ),
    tool("flag_criterion", "Flag one criterion.", number={"type": "integer"}, kind={"type": "string", "enum": KINDS}),
    tool("set_criteria", "Save the list of criteria, with new ones after the existing ones.", criteria=TEXTS),
    tool("add_comment", "Leave a question or remark on the ticket.", text=TEXT),
]


@dataclass
class Ticket:
    """An in-memory copy, made anew for each run. Its public methods are the model's tools and their rules."""

    criteria: list[str]
    goal: str = ""
    scope_in: list[str] = field(default_factory=list)
    scope_out: list[str] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)
    comments: list[str] = field(default_factory=list)

    @fixtures.lookup
    def read_page(self, title: str) -> str:
        """Replace this with a call to your own wiki. Under `outlay run` it is replayed from fixtures/."""
        pages: dict[str, str] = json.loads((HERE / "wiki.json").read_text(encoding="utf-8"))
        return pages.get(title, "There is no such page.")

    def set_goal_and_scope(self, goal: str, scope_in: list[str], scope_out: list[str]) -> None:
        self.goal, self.scope_in, self.scope_out = goal, scope_in, scope_out

    def flag_criterion(self, number: int, kind: str) -> None:
        if kind not in KINDS or not 1 <= int(number) <= len(self.criteria):
            raise ValueError(f"give a number from 1 to {len(self.criteria)}, and one of {KINDS}")
        self.flags.append(f"{int(number)}:{kind}")

    def set_criteria(self, criteria: list[str]) -> None:
        self.criteria = criteria

    def add_comment(self, text: str) -> None:
        self.comments.append(text)

    def keep_criteria(self, tool: str, arguments: Mapping[str, Any]) -> str | None:
        if tool == "set_criteria" and arguments["criteria"][: len(self.criteria)] != self.criteria:
            return "existing acceptance criteria may be flagged, but not changed or removed"
        return None

    def no_mentions(self, tool: str, arguments: Mapping[str, Any]) -> str | None:
        # Trackers notify from any field, so every text that is written is checked, less the criteria it came with.
        values = [item for value in arguments.values() for item in (value if isinstance(value, list) else [value])]
        if tool != "read_page" and any(MENTION.search(str(text)) for text in values if text not in self.criteria):
            return "a mention notifies someone, and that cannot be undone"
        return None

    def result(self) -> dict[str, Any]:
        return {
            "goal": self.goal,
            "scope_in": self.scope_in,
            "scope_out": self.scope_out,
            "ac_flags": self.flags,
            "comments": self.comments,
        }
