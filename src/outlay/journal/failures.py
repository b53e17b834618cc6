"""No rerunning until green: a version that failed in any round is not released by another.

A failure belongs to the agent's files, one configuration's content and one case's content. So it is still found after
a configuration or a case is renamed or added, and is cleared by a change to one of those three.

Under a policy, a round's failures count only if they were more than that round's own policy allowed. So loosening the
policy afterwards clears nothing.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from functools import cached_property
from typing import Any

import msgspec

from outlay.core.plan import Plan
from outlay.core.policy import Allowance, allowance
from outlay.core.round import Attempt, Blocker, Outcome, Verdict
from outlay.core.stop_reasons import is_agents_fault
from outlay.core.words import count, some
from outlay.graders.cases import map_expectations
from outlay.journal.index import Failure, Index, IndexEntry, beyond_policy, relative
from outlay.journal.records import FrozenPlan, PastFailure, ShardMisses
from outlay.journal.state import RoundState

_METERING = ("uses_model", "provider", "model_hosts", "no_proxy")
"""A configuration's keys that say how it is metered. A change to them leaves the agent as it was."""


def digest(value: Any) -> str:
    import hashlib  # late, since `gate` needs it only once a round has failed

    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:32]


def changed_files(before: Mapping[str, str], after: Mapping[str, str]) -> tuple[str, ...]:
    return tuple(sorted({name for name, _ in before.items() ^ after.items()}))


class Version:
    """The digests of a plan's parts, none of which depends on a name."""

    def __init__(self, plan: FrozenPlan) -> None:
        self.plan, self.files = plan, digest(plan.files)
        self._cases = {case["id"]: case for case in plan.cases}

    def has_files_of(self, entry: IndexEntry, index: Index) -> bool:
        """Whether a round that failed had these files. New ones that git does not track are taken for strays."""
        if entry.files == self.files:
            return True
        then = index.file_digests(entry) if self.plan.untracked else None
        if then is None or not then.items() <= self.plan.files.items():
            return False
        return (self.plan.files.keys() - then.keys()).issubset(self.plan.untracked)

    def configuration(self, name: str, case: str) -> str:
        content = {key: part for key, part in self.plan.configurations[name].items() if key not in _METERING}
        if coding := content.get("coding"):  # its workspace lists every case, and only this one's part matters
            task = coding["workspace"]["tasks"].get(case)
            content["coding"] = coding | {"workspace": coding["workspace"] | {"tasks": task}}
        return digest(content)

    def input(self, case: str) -> str:
        return digest(self._cases[case]["input"])

    def goal(self, case: str) -> str:
        modes = set()

        def without_note(expected: dict[str, Any]) -> dict[str, Any]:
            modes.add(expected["mode"])
            return {key: part for key, part in expected.items() if key != "note"}

        graded, is_judged = map_expectations(self._cases[case], without_note), "judge" in modes
        rules = [self._cases[case][key] for key in ("tools", "limits") if key in self._cases[case]]
        return digest([graded, self._cases[case]["check"], self.plan.judge if is_judged else None, *rules])

    def failure(self, configuration: str, case: str, what: str, *, by_grading: bool) -> Failure:
        goal = self.goal(case) if by_grading else ""
        return Failure(configuration, case, what, self.configuration(configuration, case), self.input(case), goal)

    def cases_like(self, failure: Failure) -> list[str]:
        """The cases with the failed one's content. None if that is now a known failure."""
        alike = self._cases_by_input.get(failure.input_digest, [])
        alike = [case for case in alike if failure.goal_digest in ("", self.goal(case))]
        gated = [case for case in alike if "known_failure" not in self._cases[case]]
        return gated if failure.case in gated or len(gated) == len(alike) else []

    def must_always_pass(self, case: str) -> bool:
        policy = self.plan.policy
        return policy is None or any(tag in policy.critical for tag in self._cases[case].get("tags", ()))

    def configurations_like(self, failure: Failure, cases: Sequence[str]) -> list[str]:
        names = self.plan.configurations
        return [name for name in names if failure.configuration_digest in (self.configuration(name, c) for c in cases)]

    @cached_property
    def _cases_by_input(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for case in self._cases:
            found[self.input(case)].append(case)
        return found


def failures_of_version(index: Index, plan: FrozenPlan) -> tuple[PastFailure, ...]:
    """For each round, this one included, the first failure of each of the plan's configurations.

    The rounds are those of `index`, and of the same suite in the repository's other worktrees.
    """
    elsewhere = (
        msgspec.structs.replace(each, path=relative(other.store.parent / each.path, index.store.parent))
        for other in index.in_other_worktrees
        for each in _failures_in(other, plan)
    )
    return (*elsewhere, *_failures_in(index, plan))


def _failures_in(index: Index, plan: FrozenPlan) -> tuple[PastFailure, ...]:
    found: dict[tuple[str, str], PastFailure] = {}
    failed = [entry for entry in index.entries() if entry.troubles and not _is_other_shard(entry, plan)]
    if not failed or plan.kind == "rescore":
        return ()
    version = Version(plan)
    # By round and configuration, since a resumed round has several entries.
    of_this_version: dict[tuple[str, str], list[Failure]] = defaultdict(list)
    for entry in failed:
        if entry.fingerprint == plan.fingerprint and not entry.misses_allowed:
            for name, what in entry.troubles.items():
                found.setdefault((entry.round, name), PastFailure(entry.round, entry.path, name, what))
        for failure in index.failures(entry) if version.has_files_of(entry, index) else ():
            cases = version.cases_like(failure)
            if any(map(version.must_always_pass, cases)):  # what that round's policy let through, this one does not
                failure = failure._replace(misses_allowed=0)
            for name in version.configurations_like(failure, cases):
                if name == failure.configuration or entry.round != plan.id:
                    of_this_version[entry.round, name].append(failure)
    entries = {entry.round: entry for entry in failed}
    for (round, name), failures in of_this_version.items():
        if beyond := beyond_policy(entries[round].misses_allowed, failures):
            what = beyond[0].what
            if beyond[1:] and beyond[0].misses_allowed:
                what += f", and {count(len(beyond) - 1, 'other run')} went wrong"
            found.setdefault((round, name), PastFailure(round, entries[round].path, name, what))
    return tuple(found.values())


def recent_failure(index: Index, plan: FrozenPlan, suite_name: str) -> PastFailure | None:
    """The suite's latest failure in another version, with what has changed. None if a third version passed since."""
    version = Version(plan)
    for entry in reversed(index.entries()):
        if entry.suite != suite_name or entry.fingerprint == plan.fingerprint:
            continue
        if entry.troubles and not entry.files:
            name, what = next(iter(entry.troubles.items()))
            return PastFailure(entry.round, entry.path, name, what, ("not known, since Outlay 0.1 ran that round",))
        files: tuple[str, ...] = ()
        if entry.troubles and not version.has_files_of(entry, index):
            then = index.file_digests(entry)
            files = ("the agent's files",) if then is None else changed_files(then, plan.files)
        for failure in beyond_policy(entry.misses_allowed, index.failures(entry)):
            changed, cases = list(files), version.cases_like(failure)
            if not version.configurations_like(failure, cases or [failure.case]):
                changed.insert(0, f"the configuration {failure.configuration}")
            if not cases:
                changed.insert(0, f"the case {failure.case}")
            if changed:
                return PastFailure(entry.round, entry.path, failure.configuration, failure.what, tuple(changed))
        if entry.all_passed:
            break
    return None


def _is_other_shard(entry: IndexEntry, plan: FrozenPlan) -> bool:
    if not (plan.shard and entry.shard and entry.fingerprint == plan.fingerprint):
        return False
    return entry.shard[1] == plan.shard[1] and entry.shard[0] != plan.shard[0]


def about_other_rounds(
    states: Sequence[RoundState], judged: Plan, in_index: Sequence[PastFailure]
) -> Iterator[Blocker | str]:
    """The blockers and notes for a round's shards. `in_index` has the failures that the index holds by now."""
    plan = states[0].plan
    if plan.max_attempts:
        return
    own, clean = {state.plan.id for state in states}, _clean_configurations(states, judged)

    def about(failures: Sequence[PastFailure], when: str, is_explained: bool) -> Iterator[Blocker | str]:
        for name in plan.configurations:
            found = [each for each in failures if each.configuration == name]
            for lost in (each for each in found if each.round in own and name in clean):
                reason = f"The index shows that {lost.what} in this round, though the journal has lost that record."
                yield Blocker(Verdict.FAILED, reason, name)
            if found := [each for each in found if each.round not in own]:
                rounds = count(len(found), f"{when} round")
                fact = f"This same version went wrong in {rounds}: in {found[-1].path}, {found[-1].what}."
                is_held = name in clean and not (is_explained or plan.part)  # a part is not released in any case
                yield Blocker(Verdict.FAILED, f"{fact} {_how_to_clear(plan, when)}", name) if is_held else fact

    recorded: set[tuple[str, str]] = set()
    for state in states:
        known = list(dict.fromkeys((*state.past_failures, *(state.closed.earlier if state.closed else ()))))
        recorded.update((each.round, each.configuration) for each in known)
        for each in known:
            if each.changed and clean:
                fact = f"An earlier version went wrong: in {each.path}, {each.what}."
                yield f"{fact} Changed since: {some(each.changed)}."
        yield from about([each for each in known if not each.changed], "earlier", bool(state.explanations))
        yield from (f"The cause given with --explain: {text}" for text in state.explanations)
    named = {round for round, _ in recorded}
    shards = [each for state in states if state.closed for each in state.closed.shards]
    together = [each for each in _failures_of_shards_together(shards, own) if each.round not in named]
    yield from about(together, "earlier", any(state.explanations for state in states))
    yield from about([each for each in in_index if (each.round, each.configuration) not in recorded], "later", False)


def _how_to_clear(plan: FrozenPlan, when: str) -> str:
    compared = f"Outlay compared {plan.compared}, and saw no change. " if plan.compared else ""
    strays = "A new file counts once git tracks it. " if plan.untracked else ""
    flags = "--resume FOLDER --explain TEXT" if when == "later" else "--explain TEXT"
    return f"{compared}{strays}Fix the agent, or give the cause with {flags}."


def went_wrong(attempt: Attempt) -> bool:
    """Whether the run did not pass by the agent's own doing."""
    return attempt.outcome is Outcome.FAILED or is_agents_fault(attempt.stop_reason)


def over_policy(allowed: Allowance, misses: Iterable[Attempt]) -> set[str]:
    """The configurations that have more of these runs than are allowed."""
    by_case: dict[str, Counter[str]] = defaultdict(Counter)
    for each in misses:
        by_case[each.configuration][each.case] += 1
    return {name for name, missed in by_case.items() if not allowed.allows(missed)}


def _clean_configurations(states: Sequence[RoundState], judged: Plan) -> set[str]:
    """Those that their own runs would release: all passed, or no more went wrong than the suite allows.

    Only the shards at hand count. They are dealt out in turn by sorted configuration.
    """
    attempts = [attempt for state in states for attempt in state.attempts]
    if judged.policy or any(case.known_failure for case in judged.cases):
        allowed = allowance(judged.policy, judged.cases, judged.repeats)
        return set(judged.configurations) - over_policy(allowed, filter(went_wrong, attempts))
    plan = states[0].plan
    passes = Counter(each.configuration for each in attempts if each.outcome is Outcome.PASSED)
    blocks = Counter(each.configuration for each in attempts for _ in each.blocks)
    runs, shards = len(plan.cases) * plan.repeats, [state.plan.shard or (1, 1) for state in states]
    return {
        name
        for place, name in enumerate(sorted(plan.configurations))
        if passes[name] >= sum(len(range((index - 1 - place * runs) % total, runs, total)) for index, total in shards)
        and (plan.max_blocks is None or blocks[name] <= plan.max_blocks)
    }


def shard_misses(index: Index, plan: FrozenPlan) -> tuple[ShardMisses, ...]:
    """Each shard of this version that ran under a policy, with all its resumes.

    A policy that only the shards together break must hold a rerun too, and each job of a CI matrix may have an index of
    its own. So a shard stores this list, and `gate` puts the lists together.
    """
    found: dict[str, ShardMisses] = {}
    for entry in index.entries():
        if entry.shard and entry.misses_allowed and entry.fingerprint == plan.fingerprint and not plan.parent:
            before = found.get(entry.round)
            found[entry.round] = ShardMisses(
                entry.round,
                entry.path,
                entry.shard,
                before.started_at if before else entry.started_at,
                entry.ended_at or entry.started_at,
                entry.misses_allowed,
                (*(before.failures if before else ()), *index.failures(entry)),
            )
    return tuple(found.values())


def _failures_of_shards_together(shards: Iterable[ShardMisses], own: Set[str]) -> list[PastFailure]:
    """The sets of shards that broke their policy, other than the round's `own`, whose runs speak for themselves."""
    latest = {each.round: each for each in sorted(shards, key=lambda each: each.ended_at)}
    found = {}
    for together in _as_they_stood(latest.values()):
        last = next((each for each in reversed(together) if each.round not in own and each.failures), None)
        if not last or own <= {each.round for each in together}:
            continue
        failures = [failure for each in together for failure in each.failures]
        beyond = beyond_policy(min(each.misses_allowed for each in together), failures)
        for name, runs in Counter(each.configuration for each in beyond).items():
            what = f"{count(runs, 'run')} went wrong over it and the other shards, which is more than the policy allows"
            found[last.round, name] = PastFailure(last.round, last.path, name, what)
    return list(found.values())


def _as_they_stood(shards: Iterable[ShardMisses]) -> Iterator[list[ShardMisses]]:
    """The latest try of each shard, at each time that none was running.

    Example: 1/2 and 2/2 run, and then 2/2 runs again. That gives two sets, which share 1/2.
    """
    by_split: dict[int, dict[int, ShardMisses]] = defaultdict(dict)
    for shard in sorted(shards, key=lambda each: each.started_at):
        latest = by_split[shard.shard[1]]
        if shard.shard[0] in latest and all(each.ended_at <= shard.started_at for each in latest.values()):
            yield list(latest.values())
        latest[shard.shard[0]] = shard
    yield from (list(latest.values()) for latest in by_split.values())
