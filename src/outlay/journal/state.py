"""What a journal's events add up to. A running round and a stored one go through the same code."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal
from functools import cached_property, lru_cache
from itertools import chain
from pathlib import Path
from sys import intern
from typing import TYPE_CHECKING, Any

from msgspec import Struct, field

from outlay.core.money import EXACT, Cost
from outlay.core.round import NO_SPEND, UNKNOWN_SPEND, Attempt, Block, Outcome, Spend
from outlay.core.stop_reasons import StopReason, is_vendors_refusal
from outlay.core.tokens import Tokens
from outlay.core.usage import ModelCall, ModelUsage, ToolCall
from outlay.journal.outputs import AttemptWithOutputOnDisk, OutputOnDisk
from outlay.journal.records import (
    TRACE,
    Billed,
    Blocked,
    Called,
    Closed,
    Ended,
    Event,
    FrozenPlan,
    Opened,
    PastFailure,
    Reported,
    Started,
    Traced,
    Tunnelled,
)

if TYPE_CHECKING:
    from outlay.pricing.book import PriceBook


class OpenAttempt(Struct):
    started: Started
    uses_model: bool
    ended: Ended | None = None
    """A provisional verdict."""
    in_flight: dict[int, Called] = field(default_factory=dict)
    calls: list[tuple[float, int, ModelCall]] = field(default_factory=list)
    """Each with its start and its number in the journal. A reported one has the number 0."""
    spends: list[Spend] = field(default_factory=list)
    judge_spends: list[Spend] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)
    metered: list[tuple[ModelUsage, ...]] = field(default_factory=list)
    """Of calls that the meter saw, and that the agent has not also reported."""
    reports_itself: bool = False
    spans_damage: bool = False
    spent_usd: Decimal = Decimal(0)
    """The agent's, as limits count it: a call's bill if it has one, or else its list price."""
    has_unknown_cost: bool = False
    calls_made: int = 0
    """The agent's, less those that a vendor refused."""
    unread: str = ""
    """Why a model host went unmetered, if one did."""
    tools_unread: bool = False
    text_offset: int | None = None

    @property
    def why_calls_unseen(self) -> str:
        return self.unread or ("the meter saw no call" if self.uses_model and not self.calls else "")

    @property
    def why_tools_unseen(self) -> str:
        if self.reports_itself:
            return "some calls were only reported, so their tools are not known"
        return "a reply could not be read whole" if self.tools_unread else self.why_calls_unseen


class RoundState:
    def __init__(self, plan: FrozenPlan, folder: Path = Path()) -> None:
        self.plan, self._trace_path = plan, folder.absolute() / TRACE
        self.attempts: list[Attempt] = []
        self.last_attempt = self.last_call = 0
        self.openings: list[Opened] = []
        """The round's first start, and each resume."""
        self.closed: Closed | None = None
        """None while the round runs, or after it was killed."""
        self.changed: set[str] = set()
        self.elapsed_seconds = 0.0
        self.known_usd = Decimal(0)
        """The judge's calls included."""
        self.capped_usd = Decimal(0)
        """What the cap counts of that: a call's bill if it has one, or else its list price."""
        self.dearest_call_usd: dict[str, Decimal] = defaultdict(Decimal)
        """By the model that was asked for."""
        self.unknown: Counter[str] = Counter()
        """Calls or runs of unknown cost, by model. Calls in flight are not among them."""
        self.unknown_but_billed: Counter[str] = Counter()
        self.models: dict[str, set[str]] = defaultdict(set)
        """By configuration, each that was asked for or that answered."""
        self.runs_with_calls: Counter[str] = Counter()
        """By configuration."""
        self.not_understood: set[str] = set()
        self.assumed_prices: dict[tuple[str, str], str] = {}
        """By model and provider, why its price may not be its seller's. Empty if it is."""
        self.tunnelled_hosts: set[str] = set()
        self.unread: set[str] = set()
        """Each reason that a model host went unmetered."""
        self.untraced_runs = 0
        self.unseen_runs = 0
        """Runs that gave an output with no call that anyone saw."""
        self.damaged_lines: list[int] = []
        """The journal's lines that cannot be read, or that show an earlier one to be missing."""
        self.open: dict[int, OpenAttempt] = {}
        self._now = 0.0

    @cached_property
    def book(self) -> PriceBook:
        from outlay.pricing.book import load_prices

        return load_prices()

    @property
    def price_book(self) -> str:
        return self.book.version if "book" in vars(self) else ""

    @property
    def kind(self) -> str:
        """A resume runs the whole plan, and so makes a round of a pilot."""
        return "round" if self.plan.kind == "pilot" and len(self.openings) > 1 else self.plan.kind

    @property
    def past_failures(self) -> list[PastFailure]:
        """What the index held against the round at each of its starts."""
        return [*self.plan.earlier, *(each for opened in self.openings for each in opened.earlier)]

    @property
    def explanations(self) -> list[str]:
        return [text for text in (self.plan.explanation, *(opened.explanation for opened in self.openings)) if text]

    def apply(self, event: Event) -> None:
        """Add an event. Raises `KeyError` for one about an attempt or a call that is not under way."""
        if event.at > self._now:
            self.elapsed_seconds += 0 if type(event) is Opened else event.at - self._now
            self._now = event.at
        match event:
            case Started():
                self.open[event.attempt] = OpenAttempt(event, self.plan.uses_model(event.configuration))
                self.last_attempt = event.attempt
            case Ended() if event.provisional:
                self.open[event.attempt].ended = event
            case Ended():
                self._end(self.open.pop(event.attempt), event)
            case Called():
                self.open[event.attempt].in_flight[event.call] = event
                self.open[event.attempt].calls_made += not event.judge
                self.last_call = max(self.last_call, event.call)
            case Billed():
                attempt = self.open[event.attempt]
                call = attempt.in_flight.pop(event.call)
                self._charge(attempt, call, event)
                if event.usage and not call.judge:
                    attempt.metered.append(event.usage)
            case Reported():
                self._take_report(self.open[event.attempt], event)
            case Tunnelled(unread=""):
                self.tunnelled_hosts.add(event.host)
            case Tunnelled():
                attempt = self.open[event.attempt]
                (attempt.judge_spends if event.judge else attempt.spends).append(UNKNOWN_SPEND)
                attempt.unread = attempt.unread if event.judge else event.unread
                self.unknown[""] += 1
                self.unread.add(event.unread)
            case Traced():
                self.open[event.attempt].text_offset = event.offset
                self.untraced_runs += event.offset is None
            case Blocked():
                self.open[event.attempt].blocks.append(Block(event.rule, event.tool, event.reason))
            case Opened():
                self.cut_off()
                self.openings.append(event)
                self.closed = None
            case Closed():
                self.closed = event
                self.changed.update(event.changed)

    def note_damage(self, line: int) -> None:
        """Record that events were lost here. Any attempt under way may have spent more than is known."""
        if not self.damaged_lines:
            self.unknown[""] += 1
        self.damaged_lines.append(line)
        for attempt in self.open.values():
            attempt.spans_damage = True

    def cut_off(self) -> None:
        """End the attempts that a kill, or damage to the journal, left open."""
        for number, attempt in self.open.items():
            reason = StopReason.VERDICT_LOST if attempt.spans_damage else StopReason.INTERRUPTED
            self._end(attempt, attempt.ended or Ended(number, 0, Outcome.UNJUDGED, reason))
        self.open.clear()

    def attempt_so_far(self, number: int, output: Any, seconds: float | None) -> Attempt:
        """An attempt that is under way, as a grader is given it: with its output, calls and blocks, and no verdict."""
        return self._as_attempt(self.open[number], Ended(number, 0, Outcome.UNJUDGED, output=output, seconds=seconds))

    def _take_report(self, attempt: OpenAttempt, report: Reported) -> None:
        if not (report.usage or report.unknown or report.billed_usd is not None):  # it says that it made no call
            attempt.reports_itself = True
            attempt.spends.append(NO_SPEND)
        elif not _already_metered(attempt, report):
            attempt.reports_itself = True
            attempt.calls_made += 1
            bill = Billed(report.attempt, report.at, 0, report.usage, report.unknown, billed_usd=report.billed_usd)
            self._charge(attempt, Called(report.attempt, report.at, 0, ""), bill)

    def _charge(self, attempt: OpenAttempt, call: Called, bill: Billed) -> None:
        """Add a call to the round's totals, and to its attempt's."""
        at, model = datetime.fromtimestamp(call.at, UTC), call.model or (bill.usage[0].model if bill.usage else "")
        spend = self._price(bill, at)
        usd = (spend.billed or spend.cost).known
        self.known_usd = EXACT.add(self.known_usd, spend.cost.known)
        self.capped_usd = EXACT.add(self.capped_usd, usd)
        self.dearest_call_usd[model] = max(self.dearest_call_usd[model], usd)
        self.not_understood.update(bill.not_understood)
        if spend.cost.unknown:
            self.unknown[model] += spend.cost.unknown
            self.unknown_but_billed[model] += spend.cost.unknown if spend.billed else 0
        if call.judge:
            attempt.judge_spends.append(spend)
            return
        self.models[attempt.started.configuration].update(filter(None, [model, *(each.model for each in bill.usage)]))
        attempt.spends.append(spend)
        attempt.spent_usd = EXACT.add(attempt.spent_usd, usd)
        attempt.has_unknown_cost |= bool((spend.billed or spend.cost).unknown)
        attempt.tools_unread |= bill.tools_unread
        attempt.calls_made -= is_vendors_refusal(bill.status)
        made = ModelCall(
            intern(model),
            bill.usage,
            spend.cost,
            at,
            round(bill.at - call.at, 6) or None,
            bill.status,
            bill.unknown,
            bill.billed_usd,
            bill.not_understood,
            tuple(map(_tool_named, bill.tools)),
        )
        attempt.calls.append((call.at, call.call, made))

    def _price(self, bill: Billed, at: datetime) -> Spend:
        parts = []
        for usage in bill.usage:
            cost = self.book.price(usage, at)
            # A floor with no price must not make one call two unknowns.
            parts.append(Spend(usage.tokens) if bill.unknown and cost.unknown else Spend(usage.tokens, cost))
            if (usage.model, usage.provider) not in self.assumed_prices:
                self.assumed_prices[usage.model, usage.provider] = self.book.assumed(usage, at)
        spend = _total([*parts, UNKNOWN_SPEND] if bill.unknown else parts)
        return spend if bill.billed_usd is None else replace(spend, billed=Cost(bill.billed_usd, basis="billed"))

    def _end(self, attempt: OpenAttempt, ended: Ended) -> None:
        for call in attempt.in_flight.values():
            self._charge(attempt, call, Billed(call.attempt, call.at, call.call, unknown="its end was not recorded"))
        if self._may_have_spent_unseen(attempt, ended):
            self.unseen_runs += not (attempt.spends or ended.stop_reason or attempt.spans_damage)
            attempt.spends.append(UNKNOWN_SPEND)
            self.unknown[""] += 1
        if attempt.calls:
            self.runs_with_calls[attempt.started.configuration] += 1
        self.attempts.append(self._as_attempt(attempt, ended))

    def _may_have_spent_unseen(self, attempt: OpenAttempt, ended: Ended) -> bool:
        reason = ended.stop_reason
        if not attempt.spans_damage:
            if attempt.reports_itself:  # it may have been stopped between a call and the report of it
                return reason in (StopReason.CRASH, StopReason.TIMEOUT, StopReason.INTERRUPTED, StopReason.WORKER_LOST)
            if attempt.spends or reason in (StopReason.UNSTARTED, StopReason.MAX_COST, StopReason.CACHED):
                return False
        return bool(attempt.spends) or attempt.uses_model

    def _as_attempt(self, attempt: OpenAttempt, ended: Ended) -> Attempt:
        started = attempt.started
        calls: Sequence[ModelCall] = ()
        models: tuple[str, ...] = ()
        if attempt.calls:
            _, numbers, calls = zip(*sorted(attempt.calls, key=lambda each: each[0]), strict=True)
            models = tuple(sorted({usage.model for call in calls for usage in call.usage}))
            if attempt.text_offset is not None:
                from outlay.journal.trace import CallsWithTextOnDisk

                calls = CallsWithTextOnDisk(calls, numbers, self._trace_path, started.attempt, attempt.text_offset)
        kind = AttemptWithOutputOnDisk if type(ended.output) is OutputOnDisk else Attempt
        return kind(
            intern(started.configuration),
            intern(started.case),
            started.repeat,
            ended.outcome,
            started.number,
            str(ended.stop_reason),
            ended.error,
            ended.output,
            ended.scores,
            _total(attempt.spends),
            _total(attempt.judge_spends),
            models,
            datetime.fromtimestamp(started.at, UTC),
            datetime.fromtimestamp(ended.at, UTC) if ended.at else None,
            ended.seconds,
            tuple(attempt.blocks),
            calls,
        )


_tool_named = lru_cache(1024)(ToolCall)


def _total(spends: list[Spend]) -> Spend:
    return Spend.sum(spends) if len(spends) > 1 else spends[0] if spends else NO_SPEND


def _already_metered(attempt: OpenAttempt, report: Reported) -> bool:
    """Whether a report repeats a call that the meter saw, or the sum of them. A match is used up."""
    told = Tokens.sum(usage.tokens for usage in report.usage)

    def same(usages: Iterable[ModelUsage]) -> bool:
        seen = Tokens.sum(usage.tokens for usage in usages)
        return seen.output == told.output and (seen.prompt == told.prompt or seen.input == told.input)

    if match := next(filter(same, attempt.metered), None):
        attempt.metered.remove(match)
    elif attempt.metered and same(chain.from_iterable(attempt.metered)):
        attempt.metered.clear()
    else:
        return False
    return True
