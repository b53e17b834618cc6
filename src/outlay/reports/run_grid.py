"""The data behind the grid in a round's page: each run's output beside its goal state, already spelled as text."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from outlay.core.plan import Case, Expectation
from outlay.core.round import Attempt, FieldScore, Outcome
from outlay.core.words import count
from outlay.graders.grader import ABSENT, LIMITS, TOOLS, WHOLE_OUTPUT, field_of
from outlay.graders.registry import only_checks_presence
from outlay.graders.values import normal
from outlay.reports import figures
from outlay.reports.figures import MARKS
from outlay.reports.gate import MOST_ROWS
from outlay.reports.round_words import blocked_calls, cost_fact, error_end
from outlay.reports.run_steps import StepStore
from outlay.reports.trace import as_json
from outlay.rounds.grid import CaseResult, Slot
from outlay.rounds.report import ConfigurationResult, GateReport

MOST_CHARACTERS = 20_000
"""Of one input, output or error."""
PAGE_CHARACTERS = 20_000_000
"""Shared among a large round's attempts, so that the page still opens at once."""
LEAST_CHARACTERS = 400

Goals = Sequence[Expectation]
Item = str | tuple[str, str]
"""A line of text, alone or with what is wrong with it: `missing`, `unexpected` or `cut`."""

_NOT_OF_A_FIELD = (TOOLS, LIMITS, "recorded")
"""Modes whose scores, unless a goal state names the field, are of the run as a whole."""
_RULES = {
    "exact_set": "exactly these",
    "must_include": "must include",
    "equals": "must equal",
    "regex": "must match",
    "json_schema": "must fit the schema",
    "python": "checked by a function",
    "judge": "judged by a model",
    "ignore": "ignored",
    "must_not_include": "must not include",
    "number": "must be this number",
    "recorded": "as its harness recorded",
}


def grid_data(report: GateReport) -> dict[str, Any]:
    """What `html/assets/grid.js` reads. Each configuration has a row for each of `cases`, or None for one left out.

    A row is a function that is called as it is written, so that a large round's rows are never all held at once.
    """
    share = PAGE_CHARACTERS // max(len(report.round.attempts), 1)
    room = max(LEAST_CHARACTERS, min(MOST_CHARACTERS, share))
    steps = StepStore(report.round.attempts)
    positions = {case.id: position for position, case in enumerate(report.round.plan.cases)}
    return {
        "steps": steps.lines,
        "cases": [_case(case, room) for case in report.round.plan.cases],
        "configurations": [_configuration(each, positions, room, steps) for each in report.configurations],
    }


class _TextBudget:
    """A number of characters to show. It turns values into lines until they are used up, then says what it left out."""

    def __init__(self, characters: int) -> None:
        self.left = characters

    def lines(self, value: Any, wrong: Collection[str] = (), fault: str = "") -> list[Item]:
        parts = value if isinstance(value, list | tuple) and value else [value]
        texts = [part if isinstance(part, str) and part else as_json(part) for part in parts]
        size = sum(map(len, texts))
        if size <= self.left and not wrong:  # as most are
            self.left -= size
            return [*texts]
        if size > self.left and wrong:  # what is wrong must not be what is left out
            texts.sort(key=lambda text: normal(text) not in wrong)
        items: list[Item] = []
        for number, text in enumerate(texts):
            shown = text[: self.left]
            self.left -= len(shown)
            if shown:
                items.append((shown, fault) if wrong and normal(text) in wrong else shown)
            if len(shown) < len(text):
                rest = sum(map(len, texts[number:])) - len(shown)
                return [*items, (f"{count(rest, 'more character')} left out of this page", "cut")]
        return items


def _case(case: Case, room: int) -> dict[str, Any]:
    given = _TextBudget(room)
    inputs = case.input.items() if isinstance(case.input, dict) else [] if case.input is None else [("", case.input)]
    check = case.check if isinstance(case.check, str | None) else " ".join(case.check)
    return _without_empty(
        id=case.id,
        category=case.category,
        input=[(str(name), given.lines(value)) for name, value in inputs],
        check=check,
        tags=case.tags,
        goal=[_goal(expected) for expected in case.goal_state],
    )


def _goal(expected: Expectation) -> dict[str, Any]:
    wanted = expected.argument
    rule = _RULES.get(expected.mode, expected.mode)
    if only_checks_presence(expected):
        rule, texts = "must not be empty", []
    elif expected.mode == "equals" or isinstance(wanted, dict):
        texts = [as_json(wanted)]
    elif isinstance(wanted, list | tuple):
        texts = [item if isinstance(item, str) else as_json(item) for item in wanted]
    else:
        texts = [] if wanted is None else [str(wanted)]
    if expected.mode == "exact_set" and not texts:
        rule = "must be empty"
    if expected.tolerance is not None:
        rule += f", within {expected.tolerance}"
    if expected.ignore_case:
        rule += ", in any case"
    return _without_empty(field=expected.field, rule=rule, wanted=texts, note=expected.note)


def _configuration(
    result: ConfigurationResult, positions: dict[str, int], room: int, steps: StepStore
) -> dict[str, Any]:
    rows = {row.case.id: partial(_row, row, room, steps) for row in result.by_case}
    return {
        "name": result.configuration,
        "excuses": [(positions[case], excuse) for case, excuse in result.policy.excuses().items()],
        "causes": [
            (f"{MARKS[cause.outcome]} {cause.cause}", [positions[case] for case in cause.cases])
            for cause in result.causes[:MOST_ROWS]
        ],
        "rows": list(map(rows.get, positions)),
    }


def _row(row: CaseResult, room: int, steps: StepStore) -> dict[str, Any]:
    runs = [_run(row.case.goal_state, slot, room, steps) for slot in row.slots]
    return {"status": row.status, "passed": row.passed, "unjudged": row.unjudged, "runs": runs}


def _run(goals: Goals, slot: Slot, room: int, steps: StepStore) -> tuple[str, str, list[dict[str, Any]]]:
    state = slot.outcome if slot.attempts else "missing"
    return state, MARKS[state], [_attempt(goals, attempt, room, steps) for attempt in slot.attempts]


def _attempt(goals: Goals, attempt: Attempt, room: int, steps: StepStore) -> dict[str, Any]:
    return _without_empty(
        outcome=attempt.outcome,
        facts=list(_facts(attempt)),
        stop=attempt.stop_reason if attempt.outcome is not Outcome.PASSED else "",
        error=error_end(attempt.error, room),
        blocks=blocked_calls(attempt),
        fields=_fields(goals, attempt, room),
        steps=steps.reference(attempt),
    )


def _facts(attempt: Attempt) -> Iterator[str]:
    spend = attempt.spend
    yield from attempt.models
    yield cost_fact(spend.cost)
    if spend.tokens.total:
        yield f"{'≥' if spend.unmetered else ''}{spend.tokens.prompt:,} tokens in, {spend.tokens.output:,} out"
    if attempt.seconds is not None:
        yield figures.duration(attempt.seconds)
    if attempt.judge_spend.cost.known or attempt.judge_spend.cost.unknown:
        yield f"judge {figures.cost(attempt.judge_spend.cost)}"


def _fields(goals: Goals, attempt: Attempt, characters: int) -> list[dict[str, Any]]:
    """Failed fields come first, each with room of its own. The other fields, graded and then not, share theirs."""
    output, room = attempt.output, _TextBudget(characters)
    failed: list[_Check] = []
    others: list[_Check] = []
    for check in _checks(goals, attempt.scores):
        (failed if check.score and check.score.passed is False else others).append(check)
    each = max(LEAST_CHARACTERS, characters // max(len(failed), 1))
    fields = [_field(check, output, _TextBudget(each)) for check in failed]
    fields += [_field(check, output, room) for check in others]
    shown = {field["name"] for field in fields if "found" in field}
    if output is not None and WHOLE_OUTPUT not in shown:
        rest = output.items() if isinstance(output, dict) and output else [(WHOLE_OUTPUT, output)]
        fields += [{"name": str(name), "found": room.lines(value)} for name, value in rest if name not in shown]
    return fields


class _Check(NamedTuple):
    name: str
    score: FieldScore | None
    goal: Expectation | None = None
    place: int | None = None
    """The goal's, in the goal state."""


def _checks(goals: Goals, scores: Sequence[FieldScore]) -> Iterator[_Check]:
    """Each expectation with its score, and then the other scores. A field's several modes are scored in order."""
    left = list(scores)
    for place, goal in enumerate(goals):
        at = next((at for at, score in enumerate(left) if score.field == goal.field), None)
        yield _Check(goal.field, None if at is None else left.pop(at), goal, place)
    yield from (_Check(score.field, score) for score in left)


def _field(check: _Check, output: Any, room: _TextBudget) -> dict[str, Any]:
    name, score, goal, place = check
    field: dict[str, Any] = {"name": name} if place is None else {"name": name, "goal": place}
    if score and score.detail:
        field["detail"] = room.lines(score.detail)
    is_of_output = goal or not (score and score.mode in _NOT_OF_A_FIELD)
    value = field_of(output, name) if output is not None and is_of_output else ABSENT
    if value is not ABSENT:
        shown = as_json(value) if goal and goal.mode == "equals" else value
        field["found"] = room.lines(shown, score.unexpected if score else (), "unexpected")
    if score and score.passed is not None:
        field["passed"] = score.passed
    if score and score.missing and goal:
        lacking = set(map(normal, score.missing))
        field["missing"] = [text for text in _goal(goal).get("wanted", ()) if normal(text) in lacking]
    return field


def _without_empty(**parts: Any) -> dict[str, Any]:
    """Empty parts are left out, since a page may hold a hundred thousand of these."""
    return {name: part for name, part in parts.items() if part}
