"""Inspect's logs: one JSON document, or a `.eval` archive with a member for each run."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from functools import cache
from itertools import product, takewhile
from pathlib import Path
from typing import Any, TypeVar
from zipfile import ZipFile

from msgspec import Struct

from outlay.core.errors import quoted
from outlay.core.money import Cost
from outlay.core.plan import DEFAULT_CONFIGURATION
from outlay.core.round import Attempt, Outcome, Round, Spend
from outlay.core.stop_reasons import StopReason
from outlay.core.tokens import Tokens
from outlay.core.usage import Message, ModelCall, ModelUsage
from outlay.importers import harness
from outlay.importers.harness import (
    Count,
    LazyCalls,
    Repeats,
    Seconds,
    call_without_usage,
    chat_step,
    objects_in,
    with_reply,
)
from outlay.importers.plans import infer_plan
from outlay.importers.spend import RoundPricer, total_spend

FORMAT = "Inspect's log"
_PASSES, _FAILS = ("c", "yes", "true"), ("i", "p", "n", "no", "false")
"""Inspect's letters are for correct, incorrect, partial and no answer."""
_STOP_REASON_BY_LIMIT = {"time": StopReason.TIMEOUT, "working": StopReason.TIMEOUT, "operator": StopReason.INTERRUPTED}
_LEAST_LONG_CONTEXT = 32_000
T = TypeVar("T")


class _Usage(Struct):
    input_tokens: Count = 0
    output_tokens: Count = 0
    input_tokens_cache_read: Count | None = None
    input_tokens_cache_write: Count | None = None
    reasoning_tokens: Count | None = None
    total_tokens: Count = 0
    total_cost: float | None = None

    def tokens(self) -> Tokens:
        """The counts, read so that they add up to the total.

        Logs from before March 2026 count cached tokens in the input for some providers, and some leave reasoning out
        of the output. The log's version does not say which.
        """
        read, written = self.input_tokens_cache_read or 0, self.input_tokens_cache_write or 0
        for cached, reasoning in product((0, read, read + written), (0, self.reasoning_tokens or 0)):
            tokens = Tokens(self.input_tokens - cached, read, written, 0, self.output_tokens + reasoning)
            if tokens.input >= 0 and tokens.total == self.total_tokens:
                return tokens
        return Tokens(self.input_tokens, read, written, 0, self.output_tokens)


class _Score(Struct):
    value: Any = None
    answer: Any = None
    explanation: Any = None

    def reason(self) -> str:
        answer = f"its answer was {quoted(self.answer, 200)}" if self.answer else ""
        explanation = "" if self.explanation in (None, self.answer) else str(self.explanation)
        return "; ".join(filter(None, (answer, explanation)))


class _Error(Struct):
    message: str = ""


class _Limit(Struct):
    type: str
    reason: str | None = None


class _Output(Struct):
    completion: str | None = None


class _Reply(Struct):
    usage: _Usage | None = None


class _Event(Struct):
    """One step of a transcript. Only a `model` event is a call, and a sandbox's `output` is text."""

    event: str = ""
    name: Any = None
    model: Any = None
    cache: Any = None
    output: _Reply | str | None = None
    timestamp: datetime | None = None
    completed: datetime | None = None


class _Sample(Struct):
    id: int | str
    epoch: Repeats
    input: Any = None
    target: Any = None
    output: _Output | None = None
    scores: dict[str, _Score] | None = None
    error: _Error | None = None
    error_retries: list[_Error] | None = None
    limit: _Limit | None = None
    invalidation: Any = None
    events: list[_Event] = []
    model_usage: dict[str, _Usage] = {}
    started_at: datetime | None = None
    completed_at: datetime | None = None
    total_time: Seconds | None = None


class _ReplyWithText(_Reply):
    choices: Any = None


class _EventWithText(_Event):
    output: _ReplyWithText | str | None = None


class _Transcript(Struct):
    """The parts of a sample that only its steps need, and that are most of its size."""

    id: int | str
    epoch: int
    messages: Any = None
    events: list[_EventWithText] = []
    attachments: dict[str, Any] = {}


class _Transcripts(Struct):
    samples: list[_Transcript] | None = None


class _Dataset(Struct):
    sample_ids: list[int | str] | None = None


class _Config(Struct):
    epochs: int | None = None


class _Eval(Struct):
    dataset: _Dataset
    config: _Config
    created: datetime | None = None
    model: str = ""


class _Stats(Struct):
    model_usage: dict[str, _Usage] = {}


class _Version(Struct):
    version: Any = None


class _Log(Struct):
    eval: _Eval
    status: str = "started"
    stats: _Stats | None = None
    samples: list[_Sample] | None = None


def read(path: Path, content: bytes) -> Round:
    def transcripts() -> list[_Transcript]:
        return harness.decode(content, _Transcripts, path, FORMAT).samples or []

    log = _decode_log(path, content)
    return _round(path, log, log.samples or [], transcripts)


def read_archive(path: Path, archive: ZipFile) -> Round:
    from outlay.importers.archive import open_archive, read_member

    def samples(archive: ZipFile, shape: type[T]) -> Iterator[T]:
        for name in dict.fromkeys(archive.namelist()):
            if name.startswith("samples/") and name.endswith(".json"):
                yield harness.decode(read_member(archive, name), shape, f"{path}/{name}", FORMAT)

    def transcripts() -> Iterator[_Transcript]:
        with open_archive(absolute_path) as again:
            yield from samples(again, _Transcript)

    absolute_path = path.absolute()
    # A killed log has only the header that it started with.
    header = "header.json" if "header.json" in archive.namelist() else "_journal/start.json"
    log = _decode_log(path, read_member(archive, header))
    return _round(path, log, samples(archive, _Sample), transcripts)


def _decode_log(path: Path, content: bytes) -> _Log:
    harness.check_version(harness.decode(content, _Version, path, FORMAT).version, (2,), path, FORMAT)
    return harness.decode(content, _Log, path, FORMAT)


def _round(
    path: Path, log: _Log, samples: Iterable[_Sample], transcripts: Callable[[], Iterable[_Transcript]]
) -> Round:
    pricer, attempts, tasks = RoundPricer(), [], {}
    created = harness.known_instant(log.eval.created)

    @cache
    def calls() -> dict[tuple[int | str, int], list[ModelCall]]:
        return {(each.id, each.epoch): list(_calls(each, created, pricer)) for each in transcripts()}

    def calls_of(key: tuple[int | str, int]) -> LazyCalls:
        return LazyCalls(lambda: calls().get(key, ()))

    for sample in samples:
        errors = [each.message for each in sample.error_retries or ()]
        attempt = _attempt(sample, log.eval, pricer, calls_of((sample.id, sample.epoch)))
        attempts += harness.with_discarded_tries(attempt, errors)
        tasks[attempt.case] = sample.input, sample.target
    planned = log.eval.dataset.sample_ids
    cases = None if planned is None else map(str, planned)
    plan = infer_plan(attempts, cases, log.eval.config.epochs or 1, [log.eval.model or DEFAULT_CONFIGURATION])
    return pricer.with_price_notes(
        harness.recorded_round(path, "Inspect", plan, attempts, tasks, _notes(log, attempts))
    )


def _attempt(sample: _Sample, eval: _Eval, pricer: RoundPricer, calls: LazyCalls) -> Attempt:
    started = harness.known_instant(sample.started_at)
    priced_at = started or harness.known_instant(eval.created)
    attempt = Attempt(
        eval.model or DEFAULT_CONFIGURATION,
        str(sample.id),
        sample.epoch,
        Outcome.UNJUDGED,
        output=sample.output and sample.output.completion,
        spend=_spend(sample, priced_at, pricer),
        models=tuple(sample.model_usage),
        started_at=started,
        finished_at=harness.known_instant(sample.completed_at),
        seconds=sample.total_time,
        calls=calls,
    )
    if sample.error:
        return harness.with_error(attempt, sample.error.message)
    if sample.invalidation:
        return replace(attempt, stop_reason=StopReason.INVALIDATED)
    # Inspect scores what such a run left, as if it had answered.
    if sample.limit and sample.limit.type in _STOP_REASON_BY_LIMIT:
        return replace(attempt, stop_reason=_STOP_REASON_BY_LIMIT[sample.limit.type], error=sample.limit.reason or "")
    if _is_cached(sample):
        cached = harness.as_cached(attempt)
        return replace(cached, spend=attempt.spend) if sample.model_usage else cached
    graded = [(*each, score) for name, score in (sample.scores or {}).items() for each in _verdicts(name, score.value)]
    reasons = {name: score.reason() for name, passed, score in graded if not passed}
    return harness.with_verdicts(attempt, {name: passed for name, passed, _ in graded}, reasons)


def _calls(sample: _Transcript, created: datetime | None, pricer: RoundPricer) -> Iterator[ModelCall]:
    """Each model event, with the messages that lead up to its reply if that is part of the sample's conversation."""

    def whole(value: Any) -> Any:
        """An event keeps a long text apart, under `attachments`."""
        if isinstance(value, dict):
            return {key: whole(part) for key, part in value.items()}
        if isinstance(value, list):
            return list(map(whole, value))
        is_reference = isinstance(value, str) and value.startswith("attachment://")
        return sample.attachments.get(value.removeprefix("attachment://"), value) if is_reference else value

    before: dict[str, tuple[Message, ...]] = {}
    pending: list[Message] = []
    for message in objects_in(whole(sample.messages)):
        if isinstance(step := chat_step(message, call_without_usage("")), Message):
            pending.append(step)
        else:
            before[str(message.get("id"))], pending = tuple(pending), []
    for event in sample.events:
        if event.event == "model":
            call = _call(event, harness.known_instant(event.timestamp) or created, pricer)
            choices = objects_in(event.output.choices) if isinstance(event.output, _ReplyWithText) else []
            for reply in objects_in([whole(choice.get("message")) for choice in choices[:1]]):
                call = replace(with_reply(call, reply), messages=before.get(str(reply.get("id")), ()))
            yield call


def _call(event: _Event, priced_at: datetime | None, pricer: RoundPricer) -> ModelCall:
    model, started = str(event.model or ""), harness.known_instant(event.timestamp)
    seconds = harness.seconds_between(started, harness.known_instant(event.completed))
    if event.cache == "read":  # the event repeats the usage of the call that was cached
        return ModelCall(model, (), Cost(), started, seconds)
    counts = event.output.usage if isinstance(event.output, _Reply) else None
    if counts is None or not (tokens := counts.tokens()).total:
        return ModelCall(model, (), Cost(unknown=1), started, seconds, unknown="the log has no usage for it")
    usage = ModelUsage(model, tokens)
    cost = pricer.cost(usage, priced_at, harness.known_dollars(counts.total_cost))
    return ModelCall(model, (usage,), cost, started, seconds)


def _spend(sample: _Sample, priced_at: datetime | None, pricer: RoundPricer) -> Spend:
    parts: list[Spend] = []
    for model, counts in sample.model_usage.items():
        tokens = counts.tokens()  # all 0 where the provider gave no counts
        reported = harness.known_dollars(counts.total_cost)
        # Only single calls show whether a long-context rate applied.
        each_call = _tokens_by_call(sample, model) if reported is None and tokens.prompt > _LEAST_LONG_CONTEXT else []
        if each_call and Tokens.sum(each_call) == tokens:
            parts += (Spend(each, pricer.cost(ModelUsage(model, each), priced_at)) for each in each_call)
        else:
            parts.append(pricer.spend(model, tokens if tokens.total else None, priced_at, reported))
    return total_spend(parts)


def _tokens_by_call(sample: _Sample, model: str) -> list[Tokens]:
    replies = (
        each.output for each in sample.events if each.event == "model" and each.model == model and each.cache != "read"
    )
    return [reply.usage.tokens() for reply in replies if isinstance(reply, _Reply) and reply.usage]


def _is_cached(sample: _Sample) -> bool:
    solving = takewhile(lambda each: (each.event, each.name) != ("span_begin", "scorers"), sample.events)
    return {each.cache == "read" for each in solving if each.event == "model"} == {True}


def _verdicts(name: str, value: Any) -> Iterator[tuple[str, bool | None]]:
    if isinstance(value, dict | list):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _verdicts(f"{name}.{key}", part)
    elif isinstance(value, str) and value.lower() in (*_PASSES, *_FAILS):
        yield name, value.lower() in _PASSES
    else:
        try:
            yield name, harness.is_full_marks(float(value))
        except (TypeError, ValueError, OverflowError):
            yield name, None


def _notes(log: _Log, attempts: list[Attempt]) -> Iterator[str]:
    if log.status != "success":
        yield f"Inspect did not finish this round: the log's status is {log.status}."
    claimed = sum(usage.tokens().total for usage in log.stats.model_usage.values()) if log.stats else 0
    if (beyond := claimed - sum(attempt.spend.tokens.total for attempt in attempts)) > 0:
        yield f"Inspect's own total is {beyond:,} tokens more than its samples hold."
