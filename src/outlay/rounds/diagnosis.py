"""Why runs did not pass, and what passing would not have shown."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from outlay.core.plan import Plan
from outlay.core.round import Attempt, FieldScore, Outcome
from outlay.core.stop_reasons import StopReason
from outlay.core.words import count, some
from outlay.graders.registry import only_checks_presence
from outlay.rounds.grid import CaseResult, Slot, slots_of

_FAILURE_BY_MODE = {
    "equals": "another value",
    "number": "another number",
    "regex": "no match",
    "json_schema": "breaks the schema",
    "must_not_include": "forbidden text",
    "tools": "broke a rule",
    "limits": "went over",
}


class FieldResult(NamedTuple):
    """One field over all the judged runs. The item counts are pooled over those where it is an `exact_set`."""

    graded: int
    passed: int
    matched: int
    missing: int
    unexpected: int

    @property
    def precision(self) -> float | None:
        return self.matched / (self.matched + self.unexpected) if self.matched + self.unexpected else None

    @property
    def recall(self) -> float | None:
        return self.matched / (self.matched + self.missing) if self.matched + self.missing else None

    def to_json(self) -> dict[str, Any]:
        return {"precision": self.precision, "recall": self.recall, **self._asdict()}


class Cause(NamedTuple):
    """Runs that failed, or went unjudged, in one way. A run that failed on two fields is under two causes."""

    outcome: Outcome
    cause: str
    runs: int
    cases: tuple[str, ...]


def field_results(rows: Sequence[CaseResult]) -> dict[str, FieldResult]:
    """A field may be scored in several modes, and passes in a run only if it passes in them all."""
    graded, failed, matched, missing, unexpected = (defaultdict[str, int](int) for _ in range(5))
    for slot in slots_of(rows):
        attempt = slot.deciding if slot.outcome is not Outcome.UNJUDGED else None
        passed: dict[str, bool] = {}
        for score in attempt.scores if attempt else ():
            if score.passed is not None:
                passed[score.field] = score.passed and passed.get(score.field, True)
                if score.mode == "exact_set":
                    matched[score.field] += score.matched
                    missing[score.field] += len(score.missing)
                    unexpected[score.field] += len(score.unexpected)
        for field, has_passed in passed.items():
            graded[field] += 1
            failed[field] += not has_passed
    return {
        field: FieldResult(runs, runs - failed[field], matched[field], missing[field], unexpected[field])
        for field, runs in graded.items()
    }


def causes(rows: Sequence[CaseResult]) -> tuple[Cause, ...]:
    """The ways that runs did not pass: failures first, and the commonest first."""
    cases: dict[tuple[Outcome, str], Counter[str]] = defaultdict(Counter)
    for row in rows:
        for slot in row.slots:
            if slot.outcome is not Outcome.PASSED:
                for cause in causes_of(slot):
                    cases[slot.outcome, cause][row.case.id] += 1
    found = [Cause(outcome, cause, runs.total(), tuple(runs)) for (outcome, cause), runs in cases.items()]
    return tuple(sorted(found, key=lambda each: (each.outcome is Outcome.UNJUDGED, -each.runs, each.cause)))


def causes_of(slot: Slot) -> list[str]:
    attempt = slot.deciding
    if attempt is None or slot.outcome is Outcome.UNJUDGED:
        return [slot.stop_reason or StopReason.NO_VERDICT]
    failed = [f"{score.field}: {_how_it_failed(score)}" for score in attempt.scores if score.passed is False]
    return list(dict.fromkeys(failed)) or [attempt.stop_reason or "recorded as failed"]


def _how_it_failed(score: FieldScore) -> str:
    if score.mode == "exact_set" and not score.detail:
        if score.missing and score.unexpected:
            return "missing and unexpected items"
        return "only missing items" if score.missing else "only unexpected items"
    if score.mode in ("exact_set", "must_include"):
        return score.detail or "missing keywords"
    return _FAILURE_BY_MODE.get(score.mode, "rejected")


def unpriced(attempts: Iterable[Attempt]) -> Iterator[str]:
    """A warning that names the models of attempts whose tokens are all known and whose list price is not."""
    lacking = (each for each in attempts if each.spend.cost.unknown and not each.spend.unmetered)
    if models := sorted({model for each in lacking if each.spend.cost.basis == "list" for model in each.models}):
        yield f"The price book lacks a rate for runs that used {some(models)}; see `outlay prices MODEL`."


def differing_bills(attempts: Iterable[Attempt]) -> Iterator[str]:
    """A warning that names the models of attempts whose bill and list price are both known, and over 1% apart."""
    models: set[str] = set()
    for attempt in attempts:
        bill, price = attempt.spend.billed, attempt.spend.cost
        if bill and not (bill.unknown or price.unknown) and abs(bill.known - price.known) * 100 > bill.known:
            models.update(attempt.models)
    if models:
        yield f"The gateway's bill is over 1% from the list price, in runs that used {some(sorted(models))}."


def uncovered(plan: Plan) -> Iterator[str]:
    """What the goal states leave unchecked."""
    present: Counter[str] = Counter()
    ignored: Counter[str] = Counter()
    for case in plan.cases:
        present.update(expected.field for expected in case.goal_state if only_checks_presence(expected))
        ignored.update(expected.field for expected in case.goal_state if expected.mode == "ignore")
    for field, cases in present.items():
        yield f"{field} is only checked to be non-empty, in {cases:,} of {count(len(plan.cases), 'case')}."
    if ignored:
        fields = [
            field + (f" (in {count(cases, 'case')})" if cases < len(plan.cases) else "")
            for field, cases in ignored.items()
        ]
        yield f"Ignored, so not graded: {some(fields)}."
