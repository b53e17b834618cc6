"""tau2-bench's results: one file, or a `results.json` beside a folder with a file for each simulation."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from msgspec import Struct, field, structs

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
    with_messages,
)
from outlay.importers.plans import infer_plan
from outlay.importers.spend import reported_cost, reported_spend
from outlay.vendors.reply import text_of

FORMAT = "tau2-bench's results"
_FINISHED = ("agent_stop", "user_stop")
_GAVE_UP = ("max_steps", "too_many_errors", "context_window_exceeded")
"""The agent's own doing, so its reward of 0 stands. Any other ending is an error or a time-out."""
_CHECKS = {
    "ENV_ASSERTION": ("env_assertions", "env_assertion", "met"),
    "ACTION": ("action_checks", "action", "action_match"),
    "NL_ASSERTION": ("nl_assertions", "nl_assertion", "met"),
    "COMMUNICATE": ("communicate_checks", "info", "met"),
}
"""For each kind of check: the reward's list of them, and the keys of a check's subject and verdict."""


class _Usage(Struct):
    prompt_tokens: Count = 0
    completion_tokens: Count = 0


class _Message(Struct):
    role: str = ""
    usage: _Usage | None = None
    cost: float | None = None
    content: Any = None
    tool_calls: Any = None
    id: Any = None
    requestor: Any = None


class _Failure(Struct):
    error: Any = None


class _Reward(Struct):
    reward: float
    info: _Failure | None = None
    reward_basis: Any = None
    db_check: Any = None
    env_assertions: Any = None
    action_checks: Any = None
    nl_assertions: Any = None
    communicate_checks: Any = None

    def unmet(self) -> Iterator[str]:
        """The checks that failed, of those that the task's reward rests on."""
        basis = self.reward_basis if isinstance(self.reward_basis, list) else [*_CHECKS, "DB"]
        if "DB" in basis and isinstance(self.db_check, dict) and self.db_check.get("db_match") is False:
            yield "the database does not match the expected one"
        for kind, (field_name, subject, verdict) in _CHECKS.items():
            for check in objects_in(getattr(self, field_name)) if kind in basis else ():
                if check.get(verdict) is False:
                    what = check.get(subject)
                    if isinstance(what, dict):
                        arguments = json.dumps(what.get("arguments") or {}, ensure_ascii=False)
                        what = f"{what.get('func_name') or what.get('name')} {arguments}"
                    yield f"not met: {what}"


class _Simulation(Struct):
    task_id: str | int
    termination_reason: str
    trial: Repeats | None = None
    reward_info: _Reward | None = None
    info: _Failure | None = None
    messages: list[_Message] | None = None
    agent_cost: float | None = None
    user_cost: float | None = None
    start_time: datetime | None = None
    end_time: datetime | None = None
    duration: Seconds | None = None
    hallucination_retries_used: Repeats = 0


class _Agent(Struct):
    llm: str | None = None


class _Info(Struct):
    num_trials: int
    agent_info: _Agent = field(default_factory=_Agent)


class _Task(Struct):
    id: str | int
    user_scenario: Any = None
    evaluation_criteria: Any = None


class _Results(Struct):
    info: _Info
    tasks: list[_Task]
    simulations: list[_Simulation] | None = None


def read_folder(folder: Path) -> Round | None:
    results = folder / "results.json"
    return read(results, harness.read_whole(results)) if results.is_file() else None


def read(path: Path, content: bytes) -> Round:
    results = harness.decode(content, _Results, path, FORMAT)
    simulations = results.simulations
    if simulations is None or (not simulations and path.name == "results.json"):
        simulations = [
            harness.load(file, _Simulation, FORMAT) for file in sorted(path.parent.glob("simulations/*.json"))
        ]
    model = results.info.agent_info.llm
    attempts = [
        attempt
        for each in simulations
        for attempt in harness.with_discarded_tries(
            _attempt(each, model), ["the simulated user hallucinated"] * each.hallucination_retries_used
        )
    ]
    tasks = {str(task.id): (task.user_scenario, task.evaluation_criteria) for task in results.tasks}
    plan = infer_plan(attempts, tasks, results.info.num_trials, [model or DEFAULT_CONFIGURATION])
    notes = harness.notes_on_simulated_user((each.user_cost for each in simulations), "tau2-bench")
    return harness.recorded_round(path, "tau2-bench", plan, attempts, tasks, notes)


def _attempt(run: _Simulation, model: str | None) -> Attempt:
    replies = [message for message in run.messages or () if message.role == "assistant"]
    attempt = Attempt(
        model or DEFAULT_CONFIGURATION,
        str(run.task_id),
        (run.trial or 0) + 1,
        Outcome.UNJUDGED,
        output=next((reply.content for reply in reversed(replies) if reply.content), None),
        spend=_spend(run, replies),
        models=(model,) if model else (),
        started_at=harness.known_instant(run.start_time),
        finished_at=harness.known_instant(run.end_time),
        seconds=run.duration or None,
        calls=LazyCalls(lambda: with_messages(_steps(run.messages or (), model or ""))),
    )
    ending, reward = run.termination_reason.replace("_", " "), run.reward_info
    if run.termination_reason in _GAVE_UP:
        return replace(attempt, outcome=Outcome.FAILED, stop_reason=ending)
    if run.termination_reason not in _FINISHED:
        return replace(attempt, stop_reason=ending, error=str((run.info and run.info.error) or ""))
    if reward and reward.info and reward.info.error:  # a grader's crash is recorded as a reward of 0
        return replace(attempt, stop_reason=StopReason.GRADER_ERROR, error=str(reward.info.error))
    if not reward:
        return harness.with_verdicts(attempt, {})
    passed = harness.is_full_marks(reward.reward)
    return harness.with_verdicts(attempt, {"reward": passed}, {} if passed else {"reward": "; ".join(reward.unmet())})


def _spend(run: _Simulation, replies: list[_Message]) -> Spend:
    """The tokens are a floor if a reply after the scripted opening has no usage, or some other role's message has."""
    usages = [reply.usage for reply in replies if reply.usage]
    tokens = harness.disjoint_tokens(
        sum(each.prompt_tokens for each in usages), sum(each.completion_tokens for each in usages)
    )
    spend = reported_spend(tokens, harness.known_dollars(run.agent_cost))
    has_gap = not all(reply.usage for reply in replies[-len(usages) :])
    has_other_role = any(each.usage for each in run.messages or () if each.role not in ("assistant", "user"))
    return replace(spend, unmetered=1) if has_gap or has_other_role else spend


def _steps(messages: Iterable[_Message], model: str) -> Iterator[Message | ModelCall]:
    """What the agent saw and did. The simulated user's own tools are left out, and the scripted greeting is no call."""
    for at, message in enumerate(messages):
        if message.role == "assistant" and not message.usage and not at:
            yield Message("assistant", text_of(message.content))
        elif message.requestor != "user" and not (message.role == "user" and message.tool_calls):
            call = _call(model, message.usage, message.cost) if message.usage else call_without_usage(model)
            yield chat_step(structs.asdict(message), call)


def _call(model: str, usage: _Usage, cost: float | None) -> ModelCall:
    """A call, with no list price: its prompt count does not say how much came from the cache."""
    tokens = Tokens(usage.prompt_tokens, output=usage.completion_tokens)
    return ModelCall(model, (ModelUsage(model, tokens),), reported_cost(harness.known_dollars(cost)))
