"""A Harbor job's folder, with a folder for each trial. Each agent and model is a configuration."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any, TypeVar

from msgspec import Struct, field

from outlay.core.errors import OutlayError
from outlay.core.money import Cost
from outlay.core.round import Attempt, Blocker, Outcome, Round, Verdict
from outlay.core.usage import Message, ModelCall, ModelUsage
from outlay.core.words import count
from outlay.importers import harness
from outlay.importers.harness import Count, LazyCalls, Repeats, call_without_usage, objects_in, tools_of, with_messages
from outlay.importers.plans import infer_plan
from outlay.importers.spend import RoundPricer, total_spend
from outlay.vendors.reply import text_of

FORMAT = "Harbor's results"
_ONE_TRIAL = ("this is one trial of a Harbor job", "name the job's folder")
_File = TypeVar("_File", "_Trial", "_Job", "_JobConfig")


class _Usage(Struct):
    n_input_tokens: Count | None = None
    n_cache_tokens: Count | None = None
    n_output_tokens: Count | None = None
    cost_usd: float | None = None


class _Exception(Struct):
    exception_type: str
    exception_message: str = ""


class _Verifier(Struct):
    rewards: dict[str, float] | None = None


class _StepResult(Struct):
    agent_result: _Usage | None = None
    exception_info: _Exception | None = None


class _Model(Struct):
    name: str
    provider: str | None = None


class _Agent(Struct):
    name: str
    model_info: _Model | None = None


class _Settings(Struct):
    kwargs: Any = None


class _TrialConfig(Struct):
    agent: _Settings = field(default_factory=_Settings)


class _TaskId(Struct):
    path: str = ""


class _Trial(_StepResult, kw_only=True):
    schema_version: Any = 1
    task_name: str
    trial_name: str
    agent_info: _Agent
    task_id: _TaskId = field(default_factory=_TaskId)
    task_checksum: str = ""
    source: str | None = None
    config: _TrialConfig = field(default_factory=_TrialConfig)
    verifier_result: _Verifier | None = None
    reward_valid: bool = True
    step_results: list[_StepResult] | None = None
    started_at: datetime | None = None
    finished_at: datetime | None = None


class _Stats(Struct):
    n_retries: Repeats = 0


class _Job(Struct):
    n_total_trials: int
    schema_version: Any = 1
    stats: _Stats = field(default_factory=_Stats)


class _JobConfig(Struct):
    schema_version: Any = 1
    n_samples: int | None = None
    n_attempts: int = 1
    """What version 1 calls it."""


class _LockedTask(Struct):
    name: str


class _LockedTrial(Struct):
    task: _LockedTask


class _Lock(Struct):
    trials: list[_LockedTrial] = []


class _Metrics(Struct):
    prompt_tokens: Count | None = None
    completion_tokens: Count | None = None
    cached_tokens: Count | None = None
    cost_usd: float | None = None


class _Step(Struct):
    source: str
    model_name: str | None = None
    message: Any = None
    tool_calls: Any = None
    observation: Any = None
    metrics: _Metrics | None = None
    is_copied_context: bool | None = None
    llm_call_count: int | None = None


class _TrajectoryAgent(Struct):
    model_name: str | None = None


class _Trajectory(Struct):
    steps: list[_Step] = []
    agent: _TrajectoryAgent = field(default_factory=_TrajectoryAgent)
    continued_trajectory_ref: str | None = None


def read(path: Path, content: bytes) -> Round | None:
    if b'"n_total_trials"' not in content:
        raise OutlayError(*_ONE_TRIAL, path)
    return read_folder(path.parent)


def read_folder(folder: Path) -> Round | None:
    content = harness.read_whole(folder / "result.json") if (folder / "result.json").is_file() else b""
    if b'"n_total_trials"' in content:
        return _read_job(folder)
    if b'"trial_name"' in content:
        raise OutlayError(*_ONE_TRIAL, folder)
    return None


def _read_job(folder: Path) -> Round:
    loaded = [(_load(file, _Trial), file.parent.absolute()) for file in folder.glob("*/result.json")]
    loaded.sort(key=lambda each: (str(harness.known_instant(each[0].started_at)), each[0].trial_name))
    trials, job = [trial for trial, _ in loaded], _load(folder / "result.json", _Job)
    config = _load(file, _JobConfig) if (file := folder / "config.json").is_file() else None
    pricer, attempts, goals = RoundPricer(), [], {}
    made: Counter[tuple[str, str]] = Counter()
    for (trial, place), configuration, case in zip(loaded, _configurations(trials), _cases(trials), strict=True):
        made[configuration, case] += 1  # trials have no number, so they are counted as they started
        attempts.append(_attempt(trial, place, configuration, case, made[configuration, case], pricer))
        goals[case] = trial.task_checksum
    plan = infer_plan(
        attempts,
        [*sorted(goals), *_tasks_without_results(folder / "lock.json", trials)],
        (config.n_samples or config.n_attempts) if config else None,
        sorted({attempt.configuration for attempt in attempts}),
    )
    tries = tuple(_with_retries(attempts, job.stats.n_retries))
    round = Round(plan, tries, str(folder), "Harbor", notes=tuple(_notes(trials, job)), goal_digests=goals)
    if plan.runs < job.n_total_trials:
        reason = f"The job planned {count(job.n_total_trials, 'trial')}, and {len(trials):,} left a result."
        plan = replace(plan, inferred=("cases", *plan.inferred))
        round = replace(round, plan=plan, holds=(Blocker(Verdict.INCOMPLETE, reason),))
    return pricer.with_price_notes(round)


def _load(path: Path, shape: type[_File]) -> _File:
    file = harness.load(path, shape, FORMAT)
    harness.check_version(file.schema_version, (1, 2) if shape is _JobConfig else (1,), path, FORMAT)
    return file


def _configurations(trials: Sequence[_Trial]) -> list[str]:
    """Each trial's configuration. One agent and model may be in a job twice, with other arguments."""
    keys = [
        (f"{agent.name} {agent.model_info.name}" if agent.model_info else agent.name, harness.digest(settings.kwargs))
        for agent, settings in ((trial.agent_info, trial.config.agent) for trial in trials)
    ]
    distinct = sorted(set(keys))
    names = dict(zip(distinct, harness.unique_names(name for name, _ in distinct), strict=True))
    return [names[key] for key in keys]


def _cases(trials: Sequence[_Trial]) -> list[str]:
    """Each trial's case: its task, behind its dataset if two datasets have a task of that name."""
    datasets = Counter(name for name, _ in {(trial.task_name, trial.source) for trial in trials})
    return [each.task_name if datasets[each.task_name] == 1 else f"{each.source}/{each.task_name}" for each in trials]


def _tasks_without_results(lock: Path, trials: Sequence[_Trial]) -> list[str]:
    """The locked tasks that left no result. The lock knows a task by its folder, whatever name it gives itself."""
    if not lock.is_file():
        return []
    ran = {name for trial in trials for name in (trial.task_name, PureWindowsPath(trial.task_id.path).name)}
    return sorted({trial.task.name for trial in harness.load(lock, _Lock, FORMAT).trials} - ran)


def _exceptions(trial: _Trial) -> list[_Exception]:
    return [step.exception_info for step in (trial, *(trial.step_results or ())) if step.exception_info]


def _attempt(trial: _Trial, folder: Path, configuration: str, case: str, repeat: int, pricer: RoundPricer) -> Attempt:
    started, finished = harness.known_instant(trial.started_at), harness.known_instant(trial.finished_at)
    info = trial.agent_info.model_info
    model = "/".join(filter(None, (info.provider, info.name))) if info else ""
    parts = []
    for step in [trial] if trial.agent_result else trial.step_results or []:
        used = step.agent_result or _Usage()
        tokens = None
        if used.n_input_tokens is not None and used.n_output_tokens is not None:
            tokens = harness.disjoint_tokens(used.n_input_tokens, used.n_output_tokens, used.n_cache_tokens or 0)
        parts.append(pricer.spend(model, tokens, started, harness.known_dollars(used.cost_usd)))
    attempt = Attempt(
        configuration,
        case,
        repeat,
        Outcome.UNJUDGED,
        spend=total_spend(parts),
        models=(model,) if model else (),
        started_at=started,
        finished_at=finished,
        seconds=harness.seconds_between(started, finished),
        calls=LazyCalls(partial(_calls, folder, started, pricer)),
    )
    if raised := _exceptions(trial):
        return harness.with_error(attempt, f"{raised[0].exception_type}: {raised[0].exception_message}")
    return harness.with_verdicts(attempt, _verdicts(trial))


def _verdicts(trial: _Trial) -> dict[str, bool | None]:
    rewards = (trial.reward_valid and trial.verifier_result and trial.verifier_result.rewards) or {}
    deciding = {"reward": rewards["reward"]} if "reward" in rewards else rewards
    return {name: harness.is_full_marks(reward) for name, reward in deciding.items()}


def _calls(trial: Path, started: datetime | None, pricer: RoundPricer) -> Iterator[ModelCall]:
    """The steps in the trajectory that many of Harbor's agents write, in its ATIF format."""
    files = [*trial.glob("agent/trajectory.json"), *sorted(trial.glob("steps/*/agent/trajectory.json"))]
    return with_messages(
        each
        for file in files
        for part in _with_continuations(file)
        for step in part.steps
        if not step.is_copied_context
        for each in _conversation(step, step.model_name or part.agent.model_name or "", started, pricer)
    )


def _with_continuations(file: Path) -> Iterator[_Trajectory]:
    """An agent that summarises its context goes on in another file of the same folder."""
    read = set()
    while file not in read and file.is_file():
        read.add(file)
        yield (part := harness.load(file, _Trajectory, FORMAT))
        file = file.parent / PureWindowsPath(part.continued_trajectory_ref or "").name


def _conversation(step: _Step, model: str, at: datetime | None, pricer: RoundPricer) -> Iterator[Message | ModelCall]:
    if step.source != "agent":
        yield Message(step.source, text_of(step.message))
    else:
        call = ModelCall("", (), Cost()) if step.llm_call_count == 0 else call_without_usage(model)
        used = step.metrics or _Metrics()
        if tokens := harness.disjoint_tokens(
            used.prompt_tokens or 0, used.completion_tokens or 0, used.cached_tokens or 0
        ):
            usage = ModelUsage(model, tokens, summed=(step.llm_call_count or 1) > 1)
            call = ModelCall(model, (usage,), pricer.cost(usage, at, harness.known_dollars(used.cost_usd)))
        yield replace(call, tools=tools_of(step.tool_calls), reply=text_of(step.message))
    for result in objects_in(step.observation.get("results") if isinstance(step.observation, dict) else None):
        yield Message("tool", text_of(result.get("content")), str(result.get("source_call_id") or ""))


def _with_retries(attempts: list[Attempt], retries: int) -> list[Attempt]:
    """The attempts, with the discarded tries spread over the first. Harbor keeps only a count of those."""
    attempts = sorted(attempts, key=lambda attempt: (attempt.repeat, attempt.case, attempt.configuration))
    error = "Harbor retried a trial, but does not record which"
    return [
        each
        for at, attempt in enumerate(attempts)
        for each in harness.with_discarded_tries(attempt, [error] * len(range(at, retries, len(attempts))))
    ]


def _notes(trials: Sequence[_Trial], job: _Job) -> Iterator[str]:
    if retries := job.stats.n_retries:
        tries = count(retries, "errored try", "errored tries")
        yield f"Harbor threw away {tries}, with what was spent. It does not say whose, so the first runs show them."
    if scored := [trial for trial in trials if _exceptions(trial) and _verdicts(trial)]:
        passed = sum(all(_verdicts(trial).values()) for trial in scored)
        yield (
            f"Harbor counts the reward of {count(len(scored), 'trial')} that raised or timed out, and passes {passed:,}"
            " of them. Here they are unjudged."
        )
