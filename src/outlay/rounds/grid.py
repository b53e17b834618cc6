"""Lays a round's attempts on its plan: cases by repeats, with a slot for every run that was planned."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple

from outlay.core.money import Cost, share
from outlay.core.plan import Case
from outlay.core.round import UNKNOWN_SPEND, Attempt, Outcome, Round, Spend
from outlay.core.stop_reasons import StopReason, can_be_resumed, might_have_passed

Span = tuple[float, float]
"""When an attempt started and finished, in Unix seconds."""


class Slot(NamedTuple):
    """One planned run, and every attempt at it, in order."""

    repeat: int
    outcome: Outcome
    attempts: tuple[Attempt, ...]

    @property
    def deciding(self) -> Attempt | None:
        """The last attempt that had the slot's outcome."""
        for attempt in reversed(self.attempts):
            if attempt.outcome is self.outcome:
                return attempt
        return None

    @property
    def stop_reason(self) -> str:
        attempt = self.deciding
        return attempt.stop_reason if attempt else StopReason.MISSING

    @property
    def might_have_passed(self) -> bool:
        """Whether the run has no verdict, through no fault of the agent's."""
        return self.outcome is Outcome.UNJUDGED and might_have_passed(self.stop_reason)

    @property
    def seconds(self) -> float | None:
        """The time of the attempts that have one."""
        times = [attempt.seconds for attempt in self.attempts if attempt.seconds is not None]
        return sum(times) if times else None

    def has_tries_left(self, max_attempts: int) -> bool:
        made = sum(not can_be_resumed(attempt.stop_reason) for attempt in self.attempts)
        return self.outcome is not Outcome.PASSED and made < max_attempts

    def to_json(self) -> dict[str, Any]:
        record: dict[str, Any] = {"run": self.repeat, "outcome": self.outcome}
        if len(self.attempts) != 1:
            record["attempts"] = len(self.attempts)
        if self.outcome is Outcome.PASSED:
            return record
        attempt = self.deciding
        failed: dict[str, dict[str, Any]] = {}
        for score in attempt.scores if attempt else ():
            if score.passed is False:  # a field may fail in several modes
                field = failed.setdefault(score.field, {"missing": (), "unexpected": (), "detail": ""})
                field["missing"] += score.missing
                field["unexpected"] += score.unexpected
                field["detail"] = "; ".join(filter(None, (field["detail"], score.detail)))
        why = {"stop_reason": self.stop_reason, "error": attempt and attempt.error, "fields": failed}
        return record | {key: value for key, value in why.items() if value}


class RunCounts(NamedTuple):
    planned: int
    passed: int
    failed: int
    unjudged: int

    @staticmethod
    def of(*rows: "CaseResult") -> "RunCounts":
        each = ((len(row.slots), row.passed, row.failed, row.unjudged) for row in rows)
        return RunCounts(*map(sum, zip(*each, strict=True)))


@dataclass(frozen=True, slots=True)
class CaseResult:
    """A row of the grid. A case can be both failed and incomplete."""

    case: Case
    slots: tuple[Slot, ...]
    passed: int
    failed: int
    unjudged: int

    @property
    def status(self) -> str:
        return "failed" if self.failed else "incomplete" if self.unjudged else "passed"

    @property
    def maybe_passed(self) -> int:
        """How many of the unjudged runs might have passed."""
        return sum(slot.might_have_passed for slot in self.slots) if self.unjudged else 0

    def to_json(self) -> dict[str, Any]:
        return {
            "case": self.case.id,
            "status": self.status,
            "passed": self.passed,
            "failed": self.failed,
            "unjudged": self.unjudged,
            "runs": [slot.to_json() for slot in self.slots],
        }


def grids(round: Round) -> dict[str, tuple[CaseResult, ...]]:
    """A grid for each configuration. The plan is walked, so a run that left no record still counts."""
    plan = round.plan
    retries_allowed = plan.max_attempts is not None
    made: dict[tuple[str, str], list[Attempt]] = defaultdict(list)
    for attempt in round.attempts:
        made[attempt.configuration, attempt.case].append(attempt)

    def row(configuration: str, case: Case) -> CaseResult:
        tries = defaultdict(list)
        for attempt in made.get((configuration, case.id), ()):
            tries[attempt.repeat].append(attempt)
        slots = tuple([_slot(repeat, tries[repeat], retries_allowed) for repeat in range(1, plan.repeats + 1)])
        outcomes = [slot.outcome for slot in slots]
        return CaseResult(case, slots, *map(outcomes.count, (Outcome.PASSED, Outcome.FAILED, Outcome.UNJUDGED)))

    return {name: tuple(row(name, case) for case in plan.cases_of(name)) for name in plan.configurations}


def _slot(repeat: int, tries: Sequence[Attempt], retries_allowed: bool) -> Slot:
    if len(tries) < 2:
        return Slot(repeat, tries[0].outcome if tries else Outcome.UNJUDGED, tuple(tries))
    attempts = tuple(sorted(tries, key=lambda attempt: attempt.number))
    # With retries any pass accepts the slot. Without them no later try wipes out a failure.
    decisive = Outcome.PASSED if retries_allowed else Outcome.FAILED
    outcome = decisive if any(attempt.outcome is decisive for attempt in attempts) else attempts[-1].outcome
    return Slot(repeat, outcome, attempts)


def slots_of(rows: Iterable[CaseResult]) -> Iterator[Slot]:
    return (slot for row in rows for slot in row.slots)


def attempts_of(rows: Iterable[CaseResult]) -> list[Attempt]:
    return [attempt for row in rows for slot in row.slots for attempt in slot.attempts]


def spends_of(round: Round, rows: Sequence[CaseResult]) -> list[Spend]:
    """What each attempt spent. Without a journal, a run that left no record may have called the model all the same."""
    missing = 0 if round.journalled else sum(not slot.attempts for row in rows if row.unjudged for slot in row.slots)
    return [attempt.spend for attempt in attempts_of(rows)] + [UNKNOWN_SPEND] * missing


def bill_of(spend: Spend) -> Cost:
    """What a gateway charged. That is unknown if it gave no bill and something was spent."""
    return spend.billed or Cost(unknown=int(spend.cost.total != 0), basis="billed")


def cost_per(cost: Cost, runs: int) -> Decimal | None:
    """None while any of the cost is unknown, or with no runs."""
    return share(cost.known, runs) if runs and not cost.unknown else None


def elapsed_seconds(spans: Sequence[Span]) -> float | None:
    """The time from the first start to the last finish, gaps included."""
    return round(max(end for _, end in spans) - min(start for start, _ in spans), 3) if spans else None


def span_of(attempt: Attempt) -> Span | None:
    start, end, seconds = attempt.started_at, attempt.finished_at, attempt.seconds
    if start and end:
        return start.timestamp(), end.timestamp()
    if start and seconds is not None:
        return (started := start.timestamp()), started + seconds
    if end and seconds is not None:
        return end.timestamp() - seconds, end.timestamp()
    return None
