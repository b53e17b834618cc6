"""Journals what one attempt's agent or judge does, and holds it to the cap and to its case's limits meanwhile."""

import asyncio
import time
from collections.abc import Collection
from dataclasses import replace
from decimal import Decimal

from msgspec import Struct, field

from outlay.core.errors import OutlayError
from outlay.core.money import plain
from outlay.core.plan import Case
from outlay.core.round import FieldScore
from outlay.core.stop_reasons import StopReason
from outlay.core.usage import ToolCall
from outlay.core.words import count
from outlay.graders.grader import LIMITS
from outlay.graders.tools import score_tools
from outlay.journal.records import Billed, Blocked, Called, Reported, Started, Tunnelled
from outlay.journal.state import OpenAttempt
from outlay.journal.trace import AttemptText
from outlay.meter.calls import Call, CallResult, Tunnel
from outlay.runner.active_round import ActiveRound
from outlay.runner.executors.channel import BlockMessage, Message, UsageMessage
from outlay.runner.throttle import VendorTrouble, trouble_in

STOPPED = "it was stopped before its answer was graded"


class AttemptRecorder(Struct, eq=False):
    active: ActiveRound
    started: Started
    case: Case | None = None
    """None for a judge, whose calls no rule of the case is about."""
    provider: str = ""
    """Who sells the calls, if the suite says."""
    stop: tuple[str, str] | None = None
    """The first reason that the output must not be judged, and its message."""
    over: bool = False
    refusal: str = ""
    """Why a call was refused at the cap, if one was."""
    calls: dict[int, int] = field(default_factory=dict)
    """The journal's number for each of the meter's."""
    reserved_usd: dict[int, Decimal] = field(default_factory=dict)
    """Under the cap, for each call in flight."""
    model_replies: int = 0
    """Embeddings aside, since a semantic cache asks for one to look its answer up."""
    embeddings: int = 0
    cached_replies: int = 0
    """Those that a gateway said came from its cache."""
    tools: list[ToolCall] = field(default_factory=list)
    """With their arguments, in the order that the agent got them. Kept only if the case has rules on tools."""
    broken_rule: FieldScore | None = None
    """The first failing score for `tools`. It stands even if a later reply cannot be read."""
    text: AttemptText | None = None
    passed_limit: str = ""
    """Which of its case's limits the run went over, in words."""
    stopper: asyncio.Timeout | None = None
    """Ends the agent when it is made to expire."""
    vendor_trouble: VendorTrouble | None = None
    """Set while the latest call is one that its vendor refused."""
    broken_connection: str = ""
    """Why the meter broke one of the agent's connections, if it did."""

    async def admit(self, call: Call) -> str | None:
        await self.active.throttle.wait_to_call(call)
        if refusal := await self._reserve(call):
            self.refusal = refusal
            return refusal
        if not self.over:
            self._check_limits(more_calls=1)
        if self.over or self.passed_limit:
            self._release(call.id)
            return f"the run {self.passed_limit or 'is over'}"
        journal = self.active.journal
        self.calls[call.id] = number = journal.state.last_call + 1
        model = journal.redactor.text(call.model)
        journal.append(Called(self.started.attempt, time.time(), number, model, self.case is None))
        if self.case and journal.state.plan.trace == "full":
            self.text = self.text or AttemptText()
            self.text.add_request(number, call.messages)
        return None

    async def record(self, call: Call, result: CallResult) -> None:
        if self.over:
            return
        if call.api == "embeddings":
            self.embeddings += 1
        else:
            self.cached_replies += result.cached
            self.model_replies += bool(result.usage or result.unknown) and not result.cached
        journal, number = self.active.journal, self.calls[call.id]
        billed = Billed(
            self.started.attempt,
            time.time(),
            number,
            tuple(replace(each, provider=self.provider or each.provider) for each in result.usage),
            result.unknown,
            result.status,
            result.billed_usd,
            journal.redactor.value(result.not_understood),
            tuple(journal.redactor.text(tool.name).encode(errors="replace").decode() for tool in result.tools),
            result.tools_unread,
        )
        try:
            journal.append(billed)
        finally:
            self._release(call.id)
        if result != CallResult():  # which is a call that was never sent
            self.vendor_trouble = trouble_in(result, key_has_worked=self.model_replies > 0)
            self.active.throttle.note_reply(call, result)
        if self.text:
            self.text.add_reply(number, result.reply, result.tools)
        if self.case and self.case.tools:
            self.tools += result.tools
            if result.tools and not self.broken_rule and (found := self._tools_score(ended=False))[0].passed is False:
                self.broken_rule = found[0]
                self._write_ahead()
        self._check_limits()

    async def note_tunnel(self, tunnel: Tunnel) -> None:
        if not self.over:
            event = Tunnelled(self.started.attempt, time.time(), tunnel.host, tunnel.unread, self.case is None)
            self.active.journal.append(event)
            if tunnel.broke_connection:
                self.broken_connection = tunnel.unread

    async def hear(self, message: Message) -> None:
        if self.over:
            return
        if isinstance(message, UsageMessage):
            self.report(CallResult((message.usage(),)))
        elif isinstance(message, BlockMessage):
            self.active.note_block(self.started)
            blocked = Blocked(self.started.attempt, time.time(), message.rule, message.tool, message.reason)
            self.active.journal.append(blocked)
        elif not self.stop:
            self.stop = message.stop_reason, message.message
            self._write_ahead()

    async def learn(self, secrets: Collection[str]) -> None:
        if secrets:
            self.active.journal.redactor.learn(secrets)

    def report(self, result: CallResult) -> None:
        """Journal a call that the agent or its logs told of."""
        self.model_replies += len(self.calls) == self.embeddings
        usage = tuple(replace(each, provider=each.provider or self.provider) for each in result.usage)
        self.active.journal.append(
            Reported(self.started.attempt, time.time(), usage, result.unknown, result.billed_usd)
        )
        self._check_limits()

    def close(self) -> None:
        self.over, self.stopper = True, None
        for call_id in list(self.reserved_usd):
            self._release(call_id)
        if self.text:
            text, self.text = self.text, None
            self.active.journal.save_text(self.started, text)

    def violations(self) -> list[FieldScore]:
        """The scores that fail the run however it ends: a tool that is forbidden or too early, and a limit passed."""
        scores = self._tools_score(ended=False)
        if self.passed_limit:
            scores.append(FieldScore(LIMITS, LIMITS, False, detail=self.passed_limit))
        return [each for each in scores if each.passed is False]

    def conduct(self) -> list[FieldScore]:
        """The scores for the case's `tools` and `limits`, once the agent has answered within those limits."""
        scores = self._tools_score(ended=True)
        if limits := self.case and self.case.limits:
            doubt = "" if limits.calls is None and limits.cost_usd is None else self._so_far.why_calls_unseen
            if limits.cost_usd and self._so_far.has_unknown_cost:
                doubt = doubt or "the cost of a call is unknown"
            scores.append(FieldScore(LIMITS, LIMITS, None if doubt else True, detail=doubt))
        return scores

    def _tools_score(self, *, ended: bool) -> list[FieldScore]:
        """Empty if the case has no rules on tools."""
        if not (self.case and self.case.tools):
            return []
        score = score_tools(self.case.tools, self.tools, self._so_far.why_tools_unseen, ended=ended)
        return [score if score.passed is False else self.broken_rule or score]

    @property
    def _so_far(self) -> OpenAttempt:
        return self.active.journal.state.open[self.started.attempt]

    def _check_limits(self, more_calls: int = 0) -> None:
        """Stop the run if it has passed a limit on its cost or its calls, or would with `more_calls`."""
        limits = self.case and self.case.limits
        if not limits or self.passed_limit:
            return
        if limits.calls is not None and self._so_far.calls_made + more_calls > limits.calls:
            self.passed_limit = f"went over its limit of {count(limits.calls, 'call')}"
        elif limits.cost_usd and self._so_far.spent_usd > limits.cost_usd:
            self.passed_limit = f"went over its limit of ${plain(limits.cost_usd)}"
        else:
            return
        self._write_ahead()
        if self.stopper:
            self.stopper.reschedule(0)

    def _write_ahead(self) -> None:
        """Journal what is already settled, so that a kill and a resume cannot undo it."""
        stop = self.stop or (StopReason.INTERRUPTED, STOPPED)
        self.active.end(self.started, *stop, scores=self.violations(), provisional=True)

    async def _reserve(self, call: Call) -> str | None:
        """Wait for room under the cap. Returns why the call would break it, if it would."""
        cap = self.active.cost_cap
        if cap is None or self.over or self.passed_limit:
            return None
        provider = self.provider or call.provider
        try:
            cap.check_priced(call.model, provider)
        except OutlayError as error:
            self.active.stop_scheduling(error.problems[0].cause, error)
            return error.problems[0].cause
        if (amount := await cap.reserve(call, provider)) is None:
            self.active.stop_scheduling(cap.message)
            return cap.message
        self.reserved_usd[call.id] = amount
        return None

    def _release(self, call_id: int) -> None:
        if self.active.cost_cap and call_id in self.reserved_usd:
            self.active.cost_cap.release(self.reserved_usd.pop(call_id))
