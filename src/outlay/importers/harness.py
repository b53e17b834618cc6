"""What the readers of other harnesses' results share."""

import json
import math
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import MAXYEAR, datetime
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec

from outlay.core.errors import OutlayError, quoted
from outlay.core.money import Cost, plain
from outlay.core.plan import MAX_REPEATS, Case, Expectation, Plan
from outlay.core.round import NO_SPEND, Attempt, FieldScore, Outcome, Round
from outlay.core.stop_reasons import StopReason
from outlay.core.tokens import Tokens
from outlay.core.usage import Message, ModelCall, ToolCall
from outlay.core.words import count
from outlay.files.cells import in_utc
from outlay.files.jsonl import parse_json
from outlay.graders.grader import WHOLE_OUTPUT
from outlay.graders.registry import outcome_of
from outlay.importers.spend import on_one_basis
from outlay.vendors.reply import ToolSoFar, text_of

MAX_FILE_BYTES = 2 << 30
RECORDED = "recorded"
"""The mode of a score that another harness gave."""

Count = Annotated[int, msgspec.Meta(ge=0, le=10**15)]
Repeats = Annotated[int, msgspec.Meta(ge=0, le=MAX_REPEATS)]
Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e12)]
T = TypeVar("T")


def read_whole(path: Path) -> bytes:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise OutlayError(f"the file is over the limit of {MAX_FILE_BYTES >> 30} GiB", "split the round", path)
    return path.read_bytes()


def decode(content: bytes, shape: type[T], path: Path | str, format_name: str) -> T:
    """The parts of a JSON document that `shape` names. The rest, which is mostly transcripts, is passed over."""
    try:
        try:
            return msgspec.json.decode(content, type=shape)
        except msgspec.ValidationError:
            raise
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            # Python's harnesses write NaN, and JavaScript's write half a surrogate pair: msgspec takes neither.
            return msgspec.convert(parse_json(content, path, None), shape)
    except (msgspec.ValidationError, UnicodeError) as error:
        cause = f"not a version of {format_name} that Outlay knows ({error})"
        raise OutlayError(cause, "update Outlay, or write a runs file", path) from None


def load(path: Path, shape: type[T], format_name: str) -> T:
    return decode(read_whole(path), shape, path, format_name)


def check_version(version: object, known: Sequence[int], path: Path | str, format_name: str) -> None:
    if version not in known:
        cause = f"this is version {quoted(version)} of {format_name}, and Outlay reads {' and '.join(map(str, known))}"
        raise OutlayError(cause, "update Outlay, or write a runs file", path)


def known_dollars(amount: float | None) -> Decimal | None:
    """A harness's cost, less the noise of its binary arithmetic. Harnesses write 0 for what they cannot price."""
    return Decimal(f"{amount:.12f}") if amount and 0 < amount < 1e15 else None


def disjoint_tokens(prompt: int, output: int, cache_read: int = 0, cache_write: int = 0) -> Tokens | None:
    """Disjoint counts, from a prompt count that includes the cache's. None for the zeros of an unmetered run."""
    tokens = Tokens(max(0, prompt - cache_read - cache_write), cache_read, cache_write, 0, output)
    return tokens if tokens.total else None


def known_instant(moment: datetime | None) -> datetime | None:
    """The instant in UTC. None for one before 1970, which stands for a time not known."""
    if moment is None or not 1970 <= moment.year < MAXYEAR:
        return None
    return in_utc(moment)


def seconds_between(started: datetime | None, finished: datetime | None) -> float | None:
    """The time taken, or None if the clock was set back meanwhile."""
    return (finished - started).total_seconds() if started and finished and started <= finished else None


def is_full_marks(reward: float) -> bool | None:
    """Whether a reward from 0 to 1 is 1. None for any other scale, whose pass mark is not known."""
    return math.isclose(reward, 1, abs_tol=1e-6) if 0 <= reward <= 1 + 1e-6 else None


def recorded_round(
    path: Path,
    harness: str,
    plan: Plan,
    attempts: Sequence[Attempt],
    tasks: Mapping[str, tuple[Any, Any]],
    notes: Iterable[str] = (),
) -> Round:
    """A harness's round. `tasks` has each case's input and target, which are shown and never graded again."""
    cases = (_recorded_case(case.id, *tasks[case.id]) if case.id in tasks else case for case in plan.cases)
    return Round(
        replace(plan, cases=tuple(cases)),
        on_one_basis(attempts),
        str(path),
        harness,
        notes=(*_notes_on_tries(attempts, harness), *notes),
        goal_digests={case: digest(target) for case, (_, target) in tasks.items()},
    )


def _recorded_case(name: str, input: Any, target: Any) -> Case:
    return Case(name, input, (Expectation(WHOLE_OUTPUT, RECORDED, target),) if target not in (None, "", []) else ())


def _notes_on_tries(attempts: Sequence[Attempt], harness: str) -> Iterator[str]:
    if retries := sum(attempt.number > 1 for attempt in attempts):
        yield f"{harness} threw away {count(retries, 'errored try', 'errored tries')}, with what was spent."
    if from_cache := sum(attempt.stop_reason == StopReason.CACHED for attempt in attempts):
        yield f"{count(from_cache, 'answer')} came from {harness}'s cache; run again with the cache off."


def notes_on_simulated_user(costs: Iterable[float | None], harness: str) -> Iterator[str]:
    if total := sum(filter(None, map(known_dollars, costs)), Decimal(0)):
        yield f"The simulated user cost ${plain(round(total, 4))} more, as {harness} reported it."


def with_verdicts(attempt: Attempt, verdicts: Mapping[str, bool | None], reasons: Mapping[str, str] = {}) -> Attempt:
    """The attempt as graded: failed if any verdict is false, and passed only if there are some and all are true.

    `reasons` says why a verdict was false, where the harness recorded that.
    """
    scores = tuple(
        FieldScore(name, RECORDED, verdict, detail="" if verdict else reasons.get(name, "")[:2000])
        for name, verdict in verdicts.items()
    )
    if (outcome := outcome_of(scores)) is not Outcome.UNJUDGED:
        return replace(attempt, outcome=outcome, scores=scores)
    unread = [name for name, verdict in verdicts.items() if verdict is None]
    error = attempt.error or (f"{quoted(unread[0])} is neither a pass nor a fail" if unread else "")
    return replace(attempt, stop_reason=attempt.stop_reason or StopReason.NO_VERDICT, error=error, scores=scores)


def with_error(attempt: Attempt, error: str) -> Attempt:
    """The attempt, ended by an error. It is a time-out if the error's first line says so."""
    first_line = error.partition("\n")[0].lower()
    kind = StopReason.TIMEOUT if "timeout" in first_line or "timed out" in first_line else StopReason.ERROR
    return replace(attempt, stop_reason=kind, error=error)


def as_cached(attempt: Attempt) -> Attempt:
    """The attempt, answered from the harness's cache, so that it is no new run and cost nothing."""
    error = "the answer came from the harness's cache, so it is not a repeat"
    return replace(attempt, stop_reason=StopReason.CACHED, error=error, spend=NO_SPEND, seconds=None)


def with_discarded_tries(attempt: Attempt, errors: Sequence[str]) -> list[Attempt]:
    """The attempt, after one for each try that the harness threw away along with what it spent."""
    if not errors:
        return [attempt]
    slot = attempt.configuration, attempt.case, attempt.repeat
    earlier = [
        Attempt(*slot, Outcome.UNJUDGED, number, StopReason.RETRIED, error) for number, error in enumerate(errors, 1)
    ]
    return [*earlier, replace(attempt, number=len(errors) + 1)]


def unique_names(names: Iterable[str]) -> list[str]:
    """The names, with `#2` and so on after any that came before."""
    seen: Counter[str] = Counter()
    unique = []
    for name in names:
        seen[name] += 1
        unique.append(name if seen[name] == 1 else f"{name} #{seen[name]}")
    return unique


def digest(value: Any) -> str:
    return f"{zlib.crc32(json.dumps(value, sort_keys=True).encode()):08x}"


class LazyCalls(Sequence[ModelCall]):
    """An attempt's calls, built when first read. Most commands never look at them, and a log can hold millions."""

    def __init__(self, build: Callable[[], Iterable[ModelCall]]) -> None:
        self._build = build

    @cached_property
    def _calls(self) -> tuple[ModelCall, ...]:
        return tuple(self._build())

    def __getitem__(self, index: Any) -> Any:
        return self._calls[index]

    def __len__(self) -> int:
        return len(self._calls)

    def __eq__(self, other: object) -> bool:
        return self._calls == other

    def __hash__(self) -> int:
        return hash(self._calls)

    def __repr__(self) -> str:
        return repr(self._calls)

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, (self._calls,)


def call_without_usage(model: str) -> ModelCall:
    return ModelCall(model, (), Cost(unknown=1), unknown="the file has no usage for it")


def with_messages(conversation: Iterable[Message | ModelCall]) -> Iterator[ModelCall]:
    """The calls of a conversation, each with the messages that came since the call before it."""
    pending: list[Message] = []
    for step in conversation:
        if isinstance(step, Message):
            pending.append(step)
        else:
            yield replace(step, messages=tuple(pending))
            pending.clear()


def tools_of(tool_calls: Any) -> tuple[ToolCall, ...]:
    """The tools in a reply, in OpenAI's shape or in the flat ones of Inspect, tau2-bench and Harbor."""
    tools = []
    for call in objects_in(tool_calls):
        fields = call["function"] if isinstance(call.get("function"), dict) else call
        name = fields.get("name") or fields.get("function") or fields.get("function_name") or ""
        tool = ToolSoFar(name, call.get("id") or call.get("tool_call_id"))
        tool.add(fields.get("arguments"))
        tools.append(tool.call())
    return tuple(tools)


def with_reply(call: ModelCall, message: dict[str, Any]) -> ModelCall:
    return replace(call, tools=tools_of(message.get("tool_calls")), reply=text_of(message.get("content")))


def chat_step(message: dict[str, Any], call: ModelCall) -> Message | ModelCall:
    """One message of a chat. An assistant's is the reply of `call`."""
    if (role := str(message.get("role", ""))) == "assistant":
        return with_reply(call, message)
    answered = str(message.get("tool_call_id") or message.get("id") or "") if role == "tool" else ""
    return Message(role, text_of(message.get("content")), answered)


def objects_in(items: Any) -> list[dict[str, Any]]:
    """The objects of a list. A transcript is shown as far as it has the usual shape, and never refused."""
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []
