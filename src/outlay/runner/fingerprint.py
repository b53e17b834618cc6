"""Freezes a suite into a plan, with the fingerprint that tells one version of an agent from another."""

import hashlib
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from outlay.core.errors import OutlayError
from outlay.core.words import some
from outlay.files.text import StrPath
from outlay.graders.cases import case_to_json, map_expectations
from outlay.journal.failures import changed_files, digest
from outlay.journal.index import STORE, relative
from outlay.journal.read import TERMS
from outlay.journal.records import FrozenPlan
from outlay.journal.redaction import Redactor
from outlay.journal.secrets import secrets_in, secrets_in_command
from outlay.runner.agent import Configuration
from outlay.runner.agent_files import AgentFiles, find_agent_files
from outlay.runner.env_files import EnvFiles, is_template, read_env_files
from outlay.runner.suite import Suite

MAX_LISTED_FILES = 2000
"""A plan lists at most about this many digests. Past it, the deepest folders get one each."""


class PreparedRound(NamedTuple):
    """A round that is frozen but not yet started."""

    suite: Suite
    folder: Path
    plan: FrozenPlan
    redactor: Redactor
    files: AgentFiles
    env_files: EnvFiles


def prepare_round(suite: Suite, folder: StrPath | None = None) -> PreparedRound:
    """Freeze a suite, writing nothing. Without a `folder`, the round goes under `.outlay/rounds/` beside the suite."""
    round_id = f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{os.urandom(3).hex()}"
    place = suite.folder / STORE / "rounds" / round_id if folder is None else Path(folder)
    if folder is None and place.is_relative_to(Path.cwd()):
        place = place.relative_to(Path.cwd())
    files = find_agent_files(suite)
    env_files = read_env_files(suite.folder, files.env_files)
    redactor = _redactor_for(suite, env_files)
    plan = _freeze(suite, files, env_files, round_id, place, redactor)
    return PreparedRound(suite, place, plan, redactor, files, env_files)


def check_resumable(stored: FrozenPlan, now: FrozenPlan, folder: Path) -> None:
    if stored.kind == "rescore":
        raise OutlayError("a rescore cannot be resumed", "start a new round", folder)
    if not stored.compared:
        cause = "Outlay 0.1 started this round and fingerprinted fewer files, so a resume could mix versions"
        raise OutlayError(cause, "start a new round; `outlay gate` still reads this one", folder)
    differences = [term for term in TERMS if getattr(stored, term) != getattr(now, term)]
    if not stored.trace and now.trace == "calls":
        differences.remove("trace")
    cause = "the suite's terms have changed"
    if stored.fingerprint != now.fingerprint:
        frozen = ("cases", "configurations", "judge")
        parts = [part for part in frozen if digest(getattr(stored, part)) != digest(getattr(now, part))]
        cause = "the fingerprint has changed"
        differences = [*changed_files(stored.files, now.files), *parts] or ["a secret"]
    if differences:
        cause += f" since this round started ({some(differences)})"
        raise OutlayError(cause, "undo the change, or start a new round", folder)


def _by_folder_if_many(digests: dict[str, str]) -> dict[str, str]:
    """For a large repository, `services/billing/` and one digest in place of each file under it."""
    listed = _grouped(digests) if len(digests) > MAX_LISTED_FILES else digests
    return {_stored_name(name): listed[name] for name in sorted(listed)}


def _stored_name(name: str) -> str:
    return os.fsencode(name).decode(errors="replace")


def _grouped(digests: Mapping[str, str]) -> dict[str, str]:
    """Open the smallest folders first, for as long as the list has room."""
    listed: dict[str, str] = {}
    closed = {"": sorted(digests)}
    while closed:
        folder = min(closed, key=lambda each: (not each.endswith("../"), len(closed[each]), each))
        inside, children = closed.pop(folder), defaultdict(list)
        for name in inside:
            children[name[: name.find("/", len(folder)) + 1] or name].append(name)
        if len(listed) + len(closed) + len(children) > MAX_LISTED_FILES:
            content = "\0".join(name + digests[name] for name in inside)
            listed[folder or "./"] = hashlib.sha256(os.fsencode(content)).hexdigest()
            continue
        for child, held in children.items():
            if child.endswith("/"):
                closed[child] = held
            else:
                listed[child] = digests[child]
    return listed


def _digests_of_settings(env_files: EnvFiles) -> dict[str, str]:
    """A secret counts only as being set, so that a rotated key does not make a new version."""
    return {
        f"{name} in {file}": digest([name, Redactor(secrets_in({name: value})).text(value)])
        for file, settings in sorted(env_files.items())
        for name, value in sorted(settings.items())
    }


def _redactor_for(suite: Suite, env_files: EnvFiles) -> Redactor:
    secrets = secrets_in(os.environ)
    for env in suite.envs:
        secrets |= secrets_in(env, by_shape=True)
    for each in suite.configurations.values():
        secrets |= secrets_in_command(" ".join(f"-H '{name}: {value}'" for name, value in each.headers.items()))
        secrets |= secrets_in({name.replace("-", "_"): value for name, value in each.headers.items()}, by_shape=True)
    for name, settings in env_files.items():  # an agent may print a key that it loaded itself
        secrets |= secrets_in(settings, by_shape=not is_template(name))
    for command in set(_commands(suite)):
        secrets |= secrets_in_command(command if isinstance(command, str) else " ".join(command))
    return Redactor(secrets)


def _commands(suite: Suite) -> Iterator[str | tuple[str, ...]]:
    yield from (case.check for case in suite.plan.cases if case.check)
    for each in suite.configurations.values():
        if each.coding:
            yield (*each.coding["program"], *each.coding["args"])
            for part in (each.coding["workspace"], *each.coding["workspace"]["tasks"].values()):
                setup = part.get("setup") or ""
                yield setup if isinstance(setup, str) else tuple(setup)
        elif each.command or each.http:
            yield each.command or each.http


def _freeze(
    suite: Suite, files: AgentFiles, env_files: EnvFiles, round_id: str, folder: Path, redactor: Redactor
) -> FrozenPlan:
    """The plan. Its repeats and time-out are no part of the fingerprint, so changing them clears no failure."""

    def stored(env: Mapping[str, str]) -> dict[str, str]:
        return {name: _stored_value(name, value, suite, redactor) for name, value in env.items()}

    settings = {name: each for name, each in env_files.items() if name in files.stamps and not is_template(name)}
    digests = _by_folder_if_many(files.digests) | _digests_of_settings(settings)
    untracked = map(_stored_name, files.digests.keys() - files.tracked)
    cases = [case_to_json(case) for case in suite.plan.cases]
    configurations = {name: _describe(each, stored) for name, each in suite.configurations.items()}
    judge = None
    if suite.judge:
        judge = {"model": suite.judge.model, "api": suite.judge.api, "env": stored(suite.judge.env)}
    graded = {case["id"]: [part for key, part in case.items() if key not in ("id", "category")] for case in cases}
    return FrozenPlan(
        id=round_id,
        suite=relative(suite.path, folder),
        fingerprint=digest([graded, configurations, judge, digests]),
        repeats=suite.plan.repeats,
        max_attempts=suite.plan.max_attempts,
        timeout_seconds=suite.timeout_seconds,
        recall_floor=suite.plan.recall_floor,
        max_blocks=suite.plan.max_blocks,
        policy=suite.plan.policy,
        trace=suite.trace,
        configurations={name: redactor.value(each) for name, each in configurations.items()},
        judge=judge,
        files=digests,
        compared=files.scope + (f", and the settings in {some(settings, 3)}" if settings else ""),
        untracked=tuple(sorted(digests.keys() & untracked)) if files.repository else (),
        cases=[_redacted(case, redactor) for case in cases] if redactor.secrets else cases,
    )


def _describe(configuration: Configuration, stored: Callable[[Mapping[str, str]], dict[str, str]]) -> dict[str, Any]:
    command = list(configuration.command) if isinstance(configuration.command, tuple) else configuration.command
    parts = {
        "command": command,
        "python": configuration.python,
        "coding": configuration.coding,
        "interpreter": configuration.interpreter,
        "model": configuration.model,
        "env": stored(configuration.env),
        "http": configuration.http,
        "headers": stored(configuration.headers),
        "provider": configuration.provider,
        "model_hosts": list(configuration.model_hosts),
        "no_proxy": not configuration.proxy,
    }
    return {key: part for key, part in parts.items() if part} | {"uses_model": configuration.uses_model}


def _stored_value(name: str, value: str, suite: Suite, redactor: Redactor) -> str:
    """Any value may be secret, so only a model's name is kept as it is."""
    if value in redactor.secrets and value in suite.borrowed:
        return "(the caller's)"  # a rotated key does not make a new version
    if "MODEL" in name.upper() and redactor.text(value) == value and not secrets_in({name: value}):
        return value
    return "sha256:" + hashlib.sha256(os.fsencode(f"{name}={value}")).hexdigest()[:32]


def _redacted(case: dict[str, Any], redactor: Redactor) -> dict[str, Any]:
    """Ids, keys and modes stay as they are, so that the case can be read back."""
    goal_state = map_expectations(
        case, lambda each: {key: part if key == "mode" else redactor.value(part) for key, part in each.items()}
    )
    texts = {key: redactor.value(case[key]) for key in ("input", "check", "known_failure", "tools") if key in case}
    return case | texts | {"goal_state": goal_state}
