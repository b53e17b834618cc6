"""The stored form of a round: `plan.json`, and the lines of `journal.jsonl`. Instants are Unix seconds."""

from decimal import Decimal
from typing import Any, Literal

from msgspec import Struct

from outlay.core.plan import Policy
from outlay.core.round import FieldScore, Outcome
from outlay.core.usage import ModelUsage
from outlay.journal.index import Failure

FORMAT = 1
PLAN, JOURNAL, TRACE, FILES = "plan.json", "journal.jsonl", "trace.jsonl", "runs"


Slot = tuple[str, str, int]
"""A configuration, a case and a repeat."""


class PastFailure(Struct, frozen=True, omit_defaults=True):
    """What went wrong first for one configuration in a round that the index lists."""

    round: str
    path: str
    configuration: str
    what: str
    changed: tuple[str, ...] = ()
    """What has changed since. Empty if it is a failure of this same version."""


class ShardMisses(Struct, frozen=True):
    """The runs that went wrong in one shard under a policy."""

    round: str
    path: str
    shard: tuple[int, int]
    started_at: float
    ended_at: float
    misses_allowed: int
    """In all the shards together."""
    failures: tuple[Failure, ...]


class FrozenPlan(Struct, frozen=True, kw_only=True):
    outlay_round: int = FORMAT
    id: str
    kind: Literal["round", "pilot", "rescore"] = "round"
    parent: str = ""
    """The id of the round that was scored again."""
    suite: str
    """The suite file, relative to the round's folder."""
    fingerprint: str
    repeats: int
    max_attempts: int | None
    timeout_seconds: float
    recall_floor: float | None
    max_blocks: int | None
    policy: Policy | None = None
    trace: str = ""
    """`calls`, or `full` if the round also keeps their text. Empty in an older round, which kept no tools' names."""
    part: str | None = None
    """What flags left out of the suite, in words. Empty if they only added repeats, and None if there were none."""
    shard: tuple[int, int] | None = None
    """Which of how many, from 1."""
    earlier: tuple[PastFailure, ...] = ()
    explanation: str = ""
    configurations: dict[str, dict[str, Any]]
    judge: dict[str, Any] | None
    files: dict[str, str]
    """The digest of each of the agent's files and `.env` settings, or of each folder where there are too many."""
    compared: str = ""
    """Which files those are, in words. Empty in a round of Outlay 0.1, whose digests are SHA-256."""
    untracked: tuple[str, ...] = ()
    """Those of them that are in a git repository which does not track them."""
    cases: list[dict[str, Any]]

    def __post_init__(self) -> None:
        index, shards = self.shard or (1, 1)
        if not (self.cases and self.configurations and self.repeats >= 1 and 1 <= index <= shards):
            raise ValueError("it plans no runs")

    def uses_model(self, configuration: str) -> bool:
        return bool(self.configurations[configuration].get("uses_model", True))


class Record(Struct, frozen=True, omit_defaults=True, gc=False, tag_field="event", tag=str.lower):
    """One line of the journal. Its class's name is stored, in lower case."""


class Opened(Record, frozen=True):
    """The round starts, or `--resume` starts it again."""

    at: float
    earlier: tuple[PastFailure, ...] = ()
    """Those that the plan could not yet know of."""
    explanation: str = ""
    max_cost_usd: Decimal | None = None
    damage_checked: int = 0
    """How many damaged lines the journal had, if the index could then still tell whether they held a failure."""
    rules: str = ""
    """A digest of the policy and the known failures, if there are any, so that an edit to the plan shows."""


class Started(Record, frozen=True):
    """Written before the agent is launched."""

    attempt: int
    at: float
    configuration: str
    case: str
    repeat: int
    number: int


class Called(Record, frozen=True):
    """Written before a model call is forwarded. Until it is `Billed`, its cost is unknown."""

    attempt: int
    at: float
    call: int
    model: str
    judge: bool = False


class Billed(Record, frozen=True):
    attempt: int
    at: float
    call: int
    usage: tuple[ModelUsage, ...] = ()
    unknown: str = ""
    """Why the bill may be higher than `usage`."""
    status: int | None = None
    billed_usd: Decimal | None = None
    not_understood: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()
    """The names of those that the reply asked for."""
    tools_unread: bool = False
    """Whether it may have asked for others."""


class Reported(Record, frozen=True):
    """A call that the agent itself, or its logs, told of."""

    attempt: int
    at: float
    usage: tuple[ModelUsage, ...] = ()
    unknown: str = ""
    billed_usd: Decimal | None = None


class Tunnelled(Record, frozen=True):
    """A connection that went through the meter unread."""

    attempt: int
    at: float
    host: str
    unread: str = ""
    """Why, if it may have carried model calls."""
    judge: bool = False


class Traced(Record, frozen=True):
    """The text of an attempt's calls is in the trace file."""

    attempt: int
    at: float
    offset: int | None
    """None if the file had reached its limit."""


class Blocked(Record, frozen=True):
    attempt: int
    at: float
    rule: str
    tool: str
    reason: str


class Ended(Record, frozen=True):
    """An attempt's verdict."""

    attempt: int
    at: float
    outcome: Outcome
    stop_reason: str = ""
    error: str = ""
    output: Any = None
    scores: tuple[FieldScore, ...] = ()
    seconds: float | None = None
    """The agent's own time, without grading."""
    provisional: bool = False
    """Written ahead in case of a kill. It stands unless another follows."""


class Closed(Record, frozen=True):
    """The round stops in good order."""

    at: float
    halt: str = ""
    """Why it left runs undone."""
    changed: tuple[str, ...] = ()
    """The agent's files that changed after the plan froze them, even if they changed back."""
    earlier: tuple[PastFailure, ...] = ()
    """Those that went wrong while this round ran."""
    shards: tuple[ShardMisses, ...] = ()
    """This version's shards that the index lists, this one included."""


Event = Opened | Started | Called | Billed | Reported | Tunnelled | Traced | Blocked | Ended | Closed
