"""What a round tells whoever is watching it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from outlay.core.money import Cost
from outlay.core.plan import Plan
from outlay.core.round import Attempt
from outlay.journal.records import Slot

if TYPE_CHECKING:
    from outlay.rounds.budget import Budget


@dataclass(frozen=True, slots=True)
class Opening:
    """Sent once, before any agent starts."""

    folder: Path
    plan: Plan
    runs: int
    """How many are left to do."""
    budget: Budget | None
    """For the whole plan, if there is history to project from."""
    notes: tuple[str, ...]
    attempts: Sequence[Attempt]
    """Those made before a resume."""


@dataclass(frozen=True, slots=True)
class Progress:
    """Sent a few times a second, and once more at the end."""

    done: int
    running: tuple[Slot, ...]
    ended: Sequence[Attempt]
    """Since the last one was sent."""
    cost: Cost
    """Of the round so far, the judge included."""
    seconds_left: float | None
    last: bool
    untouched: tuple[int, int] | None = None
    """Before any coding agent starts: how many tasks have been checked on their untouched copies, and of how many."""


Watch = Callable[[Opening | Progress], None]
"""It is called on the runner's own thread, and should be quick."""
