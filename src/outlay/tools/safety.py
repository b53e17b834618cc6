"""Rules that are checked before a tool runs."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from outlay.core.round import Block
from outlay.tools.channel import report_block

Rule = Callable[[str, Mapping[str, Any]], str | None]
"""Given a tool's name and arguments, the reason to refuse the call, or None. Reports use the function's name."""


class Blocked(Exception):
    """A refused tool call. Its text is fit to hand back to the model."""

    def __init__(self, block: Block) -> None:
        super().__init__(block)
        self.block = block

    def __str__(self) -> str:
        return f"Refused by the rule {self.block.rule}: {self.block.reason}"


class SafetyGate(NamedTuple):
    """It works the same in production. Under `outlay run`, each block is also journalled before it is raised."""

    rules: Sequence[Rule]

    def check(self, tool: str, arguments: Mapping[str, Any]) -> None:
        """Raise `Blocked` if any rule refuses the call. A rule that cannot decide refuses it."""
        for rule in self.rules:
            try:
                reason = rule(tool, arguments)
            except Exception as error:
                reason = f"the rule could not check these arguments ({type(error).__name__})"
            if reason:
                block = Block(getattr(rule, "__name__", type(rule).__name__), tool, str(reason))
                report_block(block)
                raise Blocked(block)
