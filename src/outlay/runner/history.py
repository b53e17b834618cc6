"""A suite's earlier rounds, as far as they say anything about its next."""

import hashlib
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from outlay.core.errors import OutlayError
from outlay.core.round import Outcome, Round
from outlay.core.stop_reasons import can_be_resumed
from outlay.core.words import some
from outlay.journal.failures import Version
from outlay.journal.index import IndexEntry
from outlay.journal.read import read_plan, read_spend
from outlay.journal.records import FrozenPlan
from outlay.runner.suite import Suite

MAX_ROUNDS, ENOUGH_RUNS = 5, 500
"""Recent rounds say the most, and more runs than this would hardly narrow a projection."""
_LOOK_BACK = 30


class History(NamedTuple):
    rounds: list[Round]
    """Newest first, each with only the configurations whose model is still the same."""
    current: bool
    """Whether they are of this very version."""
    notes: list[str]


def recall(suite: Suite, plan: FrozenPlan) -> History:
    """Rounds of the same fingerprint if there are any, or else the latest with the same models."""
    entries = {entry.round: entry for entry in suite.index.entries() if entry.suite == suite.path.name}
    latest = [entry for entry in reversed(entries.values()) if entry.round != plan.id][:_LOOK_BACK]
    rounds: list[Round] = []
    current, other_models = False, set()
    for entry in sorted(latest, key=lambda entry: entry.fingerprint != plan.fingerprint):
        same = entry.fingerprint == plan.fingerprint
        if (current and not same) or len(rounds) == MAX_ROUNDS or sum(len(r.attempts) for r in rounds) >= ENOUGH_RUNS:
            break
        with suppress(OutlayError):  # deleted or damaged, which must not stop a new round
            then = _stored_plan(suite, entry)
            if then.kind == "rescore" or then.max_attempts != plan.max_attempts:
                continue
            shared = plan.configurations.keys() & then.configurations.keys()
            usable = {name for name in shared if _model(then.configurations[name]) == _model(plan.configurations[name])}
            other_models |= shared - usable
            if usable and (round := _narrowed(read_spend(suite.folder / entry.path, then), usable)).attempts:
                rounds.append(round)
                current = current or same
    notes = []
    if changed := other_models - {attempt.configuration for round in rounds for attempt in round.attempts}:
        notes.append(f"The model of {some(sorted(changed))} has changed, so its earlier rounds are left out.")
    if rounds and not current:
        notes.append("The suite or the agent has changed since. If its model has, this may be off several times over.")
    return History(rounds, current, notes)


def _model(configuration: dict[str, Any]) -> object:
    named = {name: value for name, value in configuration.get("env", {}).items() if "MODEL" in name.upper()}
    return configuration.get("model"), named


def _narrowed(round: Round, names: set[str]) -> Round:
    if names == set(round.plan.configurations):
        return round
    attempts = tuple(attempt for attempt in round.attempts if attempt.configuration in names)
    share = sum(each.seconds or 0 for each in attempts) / (sum(each.seconds or 0 for each in round.attempts) or 1)
    plan = replace(round.plan, configurations=tuple(sorted(names)))
    return replace(round, plan=plan, attempts=attempts, elapsed_seconds=(round.elapsed_seconds or 0) * share)


def failed_last_time(suite: Suite, pairs: set[tuple[str, str]]) -> set[tuple[str, str]]:
    """Those pairs of a configuration and a case that did not pass every run in the latest round that ran them."""
    failed: set[tuple[str, str]] = set()
    for entry in reversed(suite.index.entries()):
        if not pairs or entry.suite != suite.path.name:
            continue
        try:
            attempts = read_spend(suite.folder / entry.path, _stored_plan(suite, entry)).attempts
        except OutlayError:  # the round is gone, and the index has only its failures
            ran = missed = {(each.configuration, each.case) for each in suite.index.failures(entry)}
        else:
            last_tries = {(each.configuration, each.case, each.repeat): each for each in attempts}.values()
            made = [each for each in last_tries if not can_be_resumed(each.stop_reason)]
            ran = {(each.configuration, each.case) for each in made}
            missed = {(each.configuration, each.case) for each in made if each.outcome is not Outcome.PASSED}
        failed, pairs = failed | (pairs & missed), pairs - ran
    return failed


def migrate_failures(suite: Suite, plan: FrozenPlan) -> None:
    """Give the failures that Outlay 0.1 indexed to this version, if every file that their round listed is the same."""
    for entry in suite.index.entries():
        if entry.files or not entry.troubles:
            continue
        with suppress(OutlayError, OSError):  # the round or one of the files is gone
            then = _stored_plan(suite, entry)
            now = {name: hashlib.sha256((suite.folder / name).read_bytes()).hexdigest() for name in then.files}
            if now != then.files:
                continue
            for name, what in entry.troubles.items():
                # The words are `run 1 of CASE failed`, or `... ended in crash`.
                for case in (each["id"] for each in then.cases):
                    if found := re.fullmatch(rf"run \d+ of {re.escape(case)} (failed|ended in \w+|went over .+)", what):
                        failure = Version(then).failure(name, case, what, by_grading=found[1] == "failed")
                        suite.index.add_failure(entry, failure)
            entry.files = Version(plan).files
            suite.index.keep_file_digests(entry, plan.files)
            suite.index.save(entry)


def _stored_plan(suite: Suite, entry: IndexEntry) -> FrozenPlan:
    """Raises `OutlayError` if the round is no longer where the index says."""
    if (plan := read_plan(suite.folder / entry.path)).id != entry.round:
        raise OutlayError("another round has taken this one's folder")
    return plan
