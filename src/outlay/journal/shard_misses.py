"""A policy that only a round's shards together break, which must hold a rerun as any failed round does.

Each job of a CI matrix may have an index of its own. So a shard stores what its index knows of this version's shards,
and `gate` puts those lists together.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Set

from outlay.core.words import count
from outlay.journal.index import Index, beyond_policy
from outlay.journal.records import FrozenPlan, PastFailure, ShardMisses


def shard_misses(index: Index, plan: FrozenPlan) -> tuple[ShardMisses, ...]:
    """Each shard of this version that ran under a policy, with all its resumes."""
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


def failures_of_shards_together(shards: Iterable[ShardMisses], own: Set[str]) -> list[PastFailure]:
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
