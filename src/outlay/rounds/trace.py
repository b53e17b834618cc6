"""What a round's runs did, call by call, and where a run that did not pass parted from one that did."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any, NamedTuple

from outlay.core.errors import OutlayError
from outlay.core.memory import uncollected
from outlay.core.money import plain_or_none
from outlay.core.plan import matching
from outlay.core.round import Attempt, Outcome, Round
from outlay.core.tokens import Tokens
from outlay.core.usage import ModelCall, ToolCall
from outlay.files.text import StrPath
from outlay.rounds.load import RoundPath, load_round

MOST_CANDIDATES = 20
"""Of a case's passing runs in each configuration, those that a failed run is tried against."""


class Difference(NamedTuple):
    """A passing run of the same case, and the step at which the other run parts from it."""

    passing: Attempt
    kind: str
    """`tools` if they asked for other tools or arguments, `text` if only their words differ, or else `none`."""
    step: int
    """An index into the calls of the run that did not pass. It is their number if that run had ended."""
    passing_step: int
    """The same for the passing run. The two differ where a vendor refused a call, which is passed over."""
    alike: int
    """How many answered calls came before."""

    def to_json(self) -> dict[str, Any]:
        parted = self.kind != "none"
        return {
            "kind": self.kind,
            "step": self.step + 1 if parted else None,
            "passing_step": self.passing_step + 1 if parted else None,
            "passing": _run_json(self.passing),
        }


class TracedRun(NamedTuple):
    attempt: Attempt
    difference: Difference | None = None


@dataclass(frozen=True, slots=True)
class Trace:
    round: Round
    runs: tuple[TracedRun, ...]
    """One for each attempt, in the plan's order."""
    diff: bool = False
    """Whether a passing run was sought for each."""

    def to_json(self) -> dict[str, Any]:
        return {
            "runs": [
                _run_json(attempt) | ({"difference": difference and difference.to_json()} if self.diff else {})
                for attempt, difference in self.runs
            ]
        }


@uncollected()
def trace(
    round: RoundPath | Round,
    *,
    case: str | None = None,
    run: int | None = None,
    configuration: str | None = None,
    failed: bool = False,
    diff: bool = False,
    cases: StrPath | None = None,
    repeats: int | None = None,
    encoding: str | None = None,
) -> Trace:
    """The model calls of a round's runs. `case` is an id or a glob, and `run` counts from 1.

    `failed` keeps the runs that did not pass. So does `diff`, which also sets each beside a passing run of its case.
    """
    whole = round if isinstance(round, Round) else load_round(round, cases, repeats, encoding=encoding)
    plan = whole.plan
    case_order = _places(case, [each.id for each in plan.cases], "case")
    configuration_order = _places(configuration, plan.configurations, "configuration")
    if run is not None and not 1 <= run <= plan.repeats:
        raise OutlayError(f"no run {run}", f"give from 1 to {plan.repeats:,}", whole.source)
    attempts = [
        each
        for each in whole.attempts
        if each.case in case_order
        and each.configuration in configuration_order
        and run in (None, each.repeat)
        and not ((failed or diff) and each.outcome is Outcome.PASSED)
    ]
    attempts.sort(key=lambda a: (configuration_order[a.configuration], case_order[a.case], a.repeat, a.number))
    attempts = list(map(with_calls_read, attempts))
    if not diff:
        return Trace(whole, tuple(map(TracedRun, attempts)))
    passing = PassingRuns(whole.attempts)
    return Trace(whole, tuple(TracedRun(attempt, passing.nearest(attempt)) for attempt in attempts), diff)


def _places(pattern: str | None, names: Sequence[str], noun: str) -> dict[str, int]:
    return {name: at for at, name in enumerate(matching(() if pattern is None else pattern, names, noun))}


def with_calls_read(attempt: Attempt) -> Attempt:
    """A full trace is otherwise read from disk each time that its calls are gone through."""
    return attempt if isinstance(attempt.calls, tuple) else replace(attempt, calls=tuple(attempt.calls))


class PassingRuns:
    """A round's passing runs that have calls, by case and configuration."""

    def __init__(self, attempts: Iterable[Attempt]) -> None:
        self._of_case: dict[str, dict[str, list[Attempt]]] = defaultdict(lambda: defaultdict(list))
        self._last_read: tuple[tuple[str, str] | None, list[Attempt]] = None, []
        for attempt in attempts:
            if attempt.outcome is Outcome.PASSED and attempt.calls:
                self._of_case[attempt.case][attempt.configuration].append(attempt)

    def nearest(self, attempt: Attempt) -> Difference | None:
        """The one that `attempt` follows the longest. It is of another configuration only if its own has none."""
        if attempt.outcome is Outcome.PASSED or not attempt.calls:
            return None
        found = (difference(attempt, each) for each in self._candidates(attempt.configuration, attempt.case))
        return max(found, key=lambda each: (("tools", "text", "none").index(each.kind), each.alike), default=None)

    def _candidates(self, configuration: str, case: str) -> list[Attempt]:
        if self._last_read[0] != (configuration, case):
            groups = self._of_case[case]
            chosen = [groups[configuration]] if configuration in groups else groups.values()
            read = [with_calls_read(each) for group in chosen for each in group[:MOST_CANDIDATES]]
            self._last_read = (configuration, case), read
        return self._last_read[1]


def difference(attempt: Attempt, passing: Attempt) -> Difference:
    """Where two runs part. A model seldom words two replies alike, so text counts only if the tools never differ."""
    ends = len(attempt.calls), len(passing.calls)
    pairs = list(zip_longest(_answered(attempt.calls), _answered(passing.calls)))
    for alike, (ours, theirs) in enumerate(pairs):
        if not (ours and theirs) or not _asks_for_the_same(ours.call.tools, theirs.call.tools):
            return Difference(passing, "tools", ours.at if ours else ends[0], theirs.at if theirs else ends[1], alike)
    for alike, (ours, theirs) in enumerate(pairs):
        if ours.words() != theirs.words():
            return Difference(passing, "text", ours.at, theirs.at, alike)
    return Difference(passing, "none", *ends, len(pairs))


class _Answered(NamedTuple):
    at: int
    call: ModelCall
    since: Sequence[ModelCall]
    """The call, after any that were refused just before it, which hold the messages that it sent again."""

    def words(self) -> list[object]:
        sent = [(message.role, message.text) for call in self.since for message in call.messages]
        return [sent, self.call.reply or "", _asked(self.call.tools)]


def _answered(calls: Sequence[ModelCall]) -> Iterator[_Answered]:
    since: list[ModelCall] = []
    for at, call in enumerate(calls):
        since.append(call)
        if not was_refused(call):
            yield _Answered(at, call, since)
            since = []


def was_refused(call: ModelCall) -> bool:
    """Whether a call got an error, or nothing at all, in place of a reply."""
    return call.status >= 400 if call.status else not (call.usage or call.tools or call.reply is not None)


def _asked(tools: Iterable[ToolCall]) -> list[tuple[str, Any]]:
    return [(tool.name, tool.arguments) for tool in tools]


def _asks_for_the_same(ours: Sequence[ToolCall], theirs: Sequence[ToolCall]) -> bool:
    """Whatever their ids, and their order within the one reply."""
    mine, others = _asked(ours), _asked(theirs)
    return mine == others or (len(mine) == len(others) and all(mine.count(x) == others.count(x) for x in mine))


def tokens_of(call: ModelCall) -> Tokens | None:
    """None if the call's source gave no counts."""
    if len(call.usage) == 1:
        return call.usage[0].tokens
    return Tokens.sum(part.tokens for part in call.usage) if call.usage else None


def _run_json(attempt: Attempt) -> dict[str, Any]:
    return {
        "configuration": attempt.configuration,
        "case": attempt.case,
        "run": attempt.repeat,
        "attempt": attempt.number,
        "outcome": attempt.outcome,
        "stop_reason": attempt.stop_reason or None,
        "cost": attempt.spend.cost.to_json(),
        "seconds": attempt.seconds,
        "calls": list(map(_call_json, attempt.calls)),
    }


def _call_json(call: ModelCall) -> dict[str, Any]:
    tokens = tokens_of(call)
    messages = [
        {"role": each.role, "text": each.text} | _given(tool_call_id=each.tool_call_id or None)
        for each in call.messages
    ]
    return {
        "model": call.model,
        "tokens": tokens and tokens.to_json(),
        "cost": call.cost.to_json(),
        "started_at": call.started_at and call.started_at.isoformat(),
        "seconds": call.seconds,
        "status": call.status,
        "tools": [{"name": tool.name} | _given(id=tool.id or None, arguments=tool.arguments) for tool in call.tools],
    } | _given(
        billed_usd=plain_or_none(call.billed_usd),
        unknown=call.unknown or None,
        not_understood=call.not_understood or None,
        messages=messages or None,
        reply=call.reply,
    )


def _given(**parts: Any) -> dict[str, Any]:
    return {name: part for name, part in parts.items() if part is not None}
