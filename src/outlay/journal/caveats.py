"""What a round's reader must be told beside its runs: what holds it back, and what its total rests on."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from outlay.core.round import UNKNOWN_SPEND, Attempt, Blocker, Outcome, Spend, Verdict
from outlay.core.stop_reasons import StopReason, can_be_resumed
from outlay.core.words import count, some
from outlay.graders.grader import TOOLS
from outlay.journal.state import RoundState


def cost_caveats(states: Sequence[RoundState]) -> Iterator[str]:
    if names := sorted({name for state in states for name in state.not_understood}):
        yield f"Replies held what Outlay does not understand, so the cost may be wrong: {some(names, 10)}."
    for reason in sorted({reason for state in states for reason in state.assumed_prices.values() if reason}):
        yield f"A price is assumed: {reason}."
    for reason in sorted({reason for state in states for reason in state.unread}):
        yield f"Some calls went unmetered, so their cost is unknown: {reason}."
    if tunnelled := {host for state in states for host in state.tunnelled_hosts}:
        hosts = sorted(tunnelled, key=lambda host: (host.startswith("localhost:"), len(host), host))
        yield f"Not read by the meter: {some(hosts, 10)}. If one serves models, list it under `model_hosts`."
    for name, model in unseen_models(states).items():
        yield (
            f"{name} declares the model {model}, which no call through the meter asked for, so its total is unknown."
            " Correct `model`, or lead that client through the meter."
        )


def with_unseen_models(states: Sequence[RoundState], attempts: tuple[Attempt, ...]) -> tuple[Attempt, ...]:
    """The attempts, with an unknown part wherever a configuration's declared model must have been called unseen."""
    if not (unseen := unseen_models(states)):
        return attempts

    def doubted(attempt: Attempt) -> Attempt:
        spend = attempt.spend if attempt.spend.unmetered else Spend.sum([attempt.spend, UNKNOWN_SPEND])
        if attempt.outcome is Outcome.PASSED and any(score.mode == TOOLS for score in attempt.scores):
            error = f"tools: the meter saw no call to {unseen[attempt.configuration]}"
            attempt = replace(attempt, outcome=Outcome.UNJUDGED, stop_reason=StopReason.CALLS_UNSEEN, error=error)
        return replace(attempt, spend=spend)

    return tuple(doubted(each) if each.configuration in unseen and each.calls else each for each in attempts)


def unseen_models(states: Sequence[RoundState]) -> dict[str, str]:
    """By configuration. A coding agent's model may be an alias of its own, such as `sonnet`."""
    unseen = {}
    for name, configuration in states[0].plan.configurations.items():
        seen = {model for state in states for model in state.models.get(name, ())}
        declared = "" if "coding" in configuration else configuration.get("model", "")
        if declared and seen and not any(_is_same_model(declared, model) for model in seen):
            unseen[name] = declared
    return unseen


def _is_same_model(declared: str, seen: str) -> bool:
    """Either may have a seller in front, as in `openai:gpt-5.4`, and a date or `-latest` behind."""
    one, other = (re.sub(r"[-@](\d{4}-?\d\d-?\d\d|latest)$", "", name.strip().lower()) for name in (declared, seen))
    shorter, longer = sorted((one, other), key=len)
    return longer == shorter or (bool(shorter) and longer.endswith((f"/{shorter}", f":{shorter}", f".{shorter}")))


def about_the_round(states: Sequence[RoundState]) -> Iterator[Blocker | str]:
    plan = states[0].plan
    if states[0].kind == "pilot":
        yield Blocker(Verdict.INCOMPLETE, "This is a pilot, which does not count as a release.")
    if plan.kind == "rescore":
        yield Blocker(Verdict.INCOMPLETE, f"These are the outputs of round {plan.parent} scored again, not a release.")
        yield f"The agent's spend is that of round {plan.parent}. It was not paid twice."
    if plan.shard:
        here, total = {state.plan.shard for state in states}, plan.shard[1]
        if missing := [f"{index}/{total}" for index in range(1, total + 1) if (index, total) not in here]:
            how_many = count(len(missing), "shard is", "shards are")
            yield Blocker(Verdict.INCOMPLETE, f"{how_many} missing: {some(missing)}.")
    if unseen := sum(state.unseen_runs for state in states):
        yield (
            f"The meter saw no model call in {count(unseen, 'run')}, so that cost is unknown. If the agent uses no"
            " model, set `uses_model: false`. If its calls cannot go through the meter, use `outlay.report_usage`."
        )
    if cached := sum(each.stop_reason == StopReason.CACHED for state in states for each in state.attempts):
        yield (
            f"{count(cached, 'run was', 'runs were')} answered from a cache. A cached answer is not an independent"
            " repeat, so it is left unjudged. Turn the agent's or the gateway's cache off for the round. If the agent"
            " now gives that answer by rule, delete `.outlay/index/answers.txt`."
        )
    if untraced := sum(state.untraced_runs for state in states):
        yield f"The trace reached its size limit, so the calls of {count(untraced, 'run')} are kept without their text."
    for state in states:
        if state.damaged_lines:
            yield _about_damage(state)
        if state.changed:
            yield Blocker(
                Verdict.INCOMPLETE,
                f"The agent's files changed during the round ({some(sorted(state.changed))}), so it may mix two"
                " versions. If they are no part of the agent, have git ignore them, or list the suite's `files`.",
            )
        if state.closed is None:
            remedy = "Run `outlay rescore` again" if plan.parent else "`outlay run SUITE --resume FOLDER` finishes it"
            yield f"The round was killed, or is still running. {remedy}."
        elif state.closed.halt:
            yield f"The round stopped early: {state.closed.halt}."


def _about_damage(state: RoundState) -> Blocker | str:
    fact = f"The journal is damaged at line {state.damaged_lines[0]:,}, so what was spent there is unknown."
    if len(state.damaged_lines) <= max((each.damage_checked for each in state.openings), default=0):
        return f"{fact} The index of rounds was checked for failures that were lost."
    remedy = "`outlay run --resume FOLDER` can release it only if `.outlay/` beside the suite still lists the round."
    return Blocker(Verdict.INCOMPLETE, f"{fact} A failure may have been lost too. {remedy}")


def about_reruns(attempts: Sequence[Attempt]) -> Iterator[str]:
    cut_off = {
        (a.configuration, a.case, a.repeat, a.number + 1)
        for a in attempts
        if can_be_resumed(a.stop_reason) and a.stop_reason != StopReason.VENDOR_ERROR
    }
    tries = (a for a in attempts if a.number > 1)
    if rerun := [f"{a.case} #{a.repeat}" for a in tries if (a.configuration, a.case, a.repeat, a.number) in cut_off]:
        yield f"Cut off and run again by --resume, with both tries' spend counted: {some(rerun, 10)}."
