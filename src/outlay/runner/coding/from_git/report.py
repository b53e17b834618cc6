"""What `init coding --from-git` found and wrote."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal


@dataclass(frozen=True, slots=True)
class ProvenTask:
    id: str
    commit: str
    """The real change."""
    parent: str
    """Where the agent starts."""
    subject: str
    prompt: str
    thin_prompt: bool
    """Whether the change's own words are too few to work from."""
    tests: tuple[str, ...]
    check: str
    setup: str
    must_pass: tuple[str, ...]
    """The tests that decide. Empty if the exit status does."""
    tests_left_out: bool
    """Whether others in its files fail with the real change, or are flaky."""


@dataclass(frozen=True, slots=True)
class RejectedChange:
    commit: str
    subject: str
    reason: str


@dataclass(frozen=True, slots=True)
class GitTasks:
    """A suite made from a repository's history. Both lists are newest first."""

    suite: Path
    repository: Path
    wanted: int
    tasks: tuple[ProvenTask, ...]
    rejected: tuple[RejectedChange, ...]
    agents: tuple[str, ...]
    """The coding agents found on `PATH`."""
    ended_by: Literal["tasks", "commits", "history", "faults"]
    """Enough tasks, the limit on commits, the history's beginning, or commands that failed for older changes."""

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"suite": str(self.suite), "repository": str(self.repository)}
