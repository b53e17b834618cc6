"""The records that `gate` and `run` return."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple

from outlay.core.json_form import fields_json, json_of
from outlay.core.money import Cost
from outlay.core.round import NO_SPEND, Block, Round, Spend, Verdict
from outlay.core.tokens import Tokens
from outlay.rounds.diagnosis import Cause, FieldResult
from outlay.rounds.grid import CaseResult, RunCounts
from outlay.rounds.policy import PolicyResult

_EXIT_STATUS = {Verdict.RELEASED: 0, Verdict.FAILED: 1, Verdict.INCOMPLETE: 3}


class CaseCounts(NamedTuple):
    """Cases by status. One with a failed run and an unjudged one is both `failed` and `incomplete`."""

    planned: int
    passed: int
    failed: int
    incomplete: int


@dataclass(frozen=True, slots=True)
class ConfigurationResult:
    """One configuration's verdict, and the figures behind it."""

    configuration: str
    verdict: Verdict | None
    """None for a plan with retries, which is never gated."""
    reasons: tuple[str, ...]
    policy: PolicyResult
    warnings: tuple[str, ...]
    """Diagnostics, which never change the verdict."""
    repeats: int
    cases: CaseCounts
    runs: RunCounts
    attempts: int
    retries: int
    """Attempts after a slot's first."""
    vendor_errors: int
    """Attempts that ended on a refusal by the model's vendor, whether or not a later one was judged."""
    pass_hat_k: tuple[float, ...]
    """For k from 1, the chance that k runs of a case all pass."""
    pass_at_k: tuple[float, ...]
    spend: Spend
    judge_spend: Spend
    cost_per_passed_run: Decimal | None
    """All the agent's spend over the passed runs. None while any is unknown, or with no pass."""
    elapsed_seconds: float | None
    undated: int
    """Attempts with no known start and finish, which `elapsed_seconds` may not cover."""
    run_seconds: float | None
    """The attempts' own times, summed. Concurrent runs make this more than the time waited."""
    untimed: int
    """Attempts that are not in `run_seconds`."""
    fields: dict[str, FieldResult]
    causes: tuple[Cause, ...]
    blocks: tuple[tuple[Block, int], ...]
    """What the safety gate refused, and how often."""
    max_blocks: int | None
    by_case: tuple[CaseResult, ...]

    @property
    def tokens(self) -> Tokens:
        return self.spend.tokens

    @property
    def cost(self) -> Cost:
        return self.spend.cost

    @property
    def billed(self) -> Cost | None:
        return self.spend.billed

    @property
    def blocked_calls(self) -> int:
        return sum(times for _, times in self.blocks)

    def to_json(self) -> dict[str, Any]:
        judge = self.judge_spend
        return fields_json(self, without=("spend", "judge_spend", "max_blocks", "by_case")) | {
            "pass_hat_k": {str(k): chance for k, chance in enumerate(self.pass_hat_k, 1)},
            "pass_at_k": {str(k): chance for k, chance in enumerate(self.pass_at_k, 1)},
            "blocks": [fields_json(block) | {"count": times} for block, times in self.blocks],
            **fields_json(self.spend),
            "judge": None if judge == NO_SPEND else fields_json(judge, without=("unmetered", "billed")),
            "by_case": json_of(self.by_case),
        }


@dataclass(frozen=True, slots=True)
class GateReport:
    """A round's verdict, and each configuration's."""

    round: Round
    verdict: Verdict | None
    """The worst of the configurations' verdicts. None for a plan with retries."""
    configurations: tuple[ConfigurationResult, ...]
    unfinished: bool
    """For a plan with retries, whether a slot still has attempts to make."""
    uncovered: tuple[str, ...]
    """What the goal states leave unchecked."""
    failure_rate_bound: float
    """How often a case that passed all its repeats may still fail, at 95% confidence."""

    @property
    def exit_status(self) -> int:
        return _EXIT_STATUS[self.verdict or (Verdict.INCOMPLETE if self.unfinished else Verdict.RELEASED)]

    def to_json(self) -> dict[str, Any]:
        each = [result.to_json() for result in self.configurations]
        return {
            "verdict": self.verdict,
            **(each[0] if len(each) == 1 else {}),
            "configurations": each,
            "source": self.round.source,
            "origin": self.round.origin,
            "fingerprint": self.round.plan.fingerprint or None,
            "inferred": self.round.plan.inferred,
            "part": self.round.plan.part or None,
            "cost_caveats": self.round.cost_caveats,
            "notes": self.round.notes,
            "uncovered": self.uncovered,
            "failure_rate_bound": self.failure_rate_bound,
            "price_book": self.round.price_book or None,
        }
