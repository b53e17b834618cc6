"""Which runs are left, and in what order they go."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice, product
from typing import NamedTuple

from outlay.core.plan import Case, Plan
from outlay.core.round import CUT_OFF, Attempt, Outcome, Round


class Work(NamedTuple):
    """A slot with tries left."""

    configuration: str
    case: Case
    repeat: int
    made: int = 0
    """Attempts so far, those that were cut off included."""
    tries_left: int = 1


def work_left(plan: Plan, shard: tuple[int, int] | None, attempts: Iterable[Attempt]) -> list[Work]:
    """In a random order, so that no case or configuration always meets the same cache or hour."""
    earlier: dict[tuple[str, str, int], list[Attempt]] = defaultdict(list)
    for attempt in attempts:
        earlier[attempt.configuration, attempt.case, attempt.repeat].append(attempt)
    # Sorted, because shards must agree on the split, and the order of the cases is no part of the fingerprint.
    slots = product(
        sorted(plan.configurations), sorted(plan.cases, key=lambda case: case.id), range(1, plan.repeats + 1)
    )
    index, shards = shard or (1, 1)
    work = []
    for configuration, case, repeat in islice(slots, index - 1, None, shards):
        made, left = earlier.get((configuration, case.id, repeat), ()), plan.max_attempts or 1
        if made:
            accepted = any(attempt.outcome is Outcome.PASSED for attempt in made)
            left = 0 if accepted else left - sum(attempt.stop_reason not in CUT_OFF for attempt in made)
        if left > 0:
            work.append(Work(configuration, case, repeat, len(made), left))
    random.Random().shuffle(work)
    return work


def likeliest_failures_first(work: list[Work], history: Sequence[Round]) -> list[Work]:
    """By the chance of failing (with a Jeffreys prior) over the mean cost. Each repeat assumes the last one passed."""
    runs, failures, costs = Counter[tuple[str, str]](), Counter[tuple[str, str]](), defaultdict(list)
    for attempt in (attempt for round in history for attempt in round.attempts if attempt.stop_reason not in CUT_OFF):
        key = attempt.configuration, attempt.case
        runs[key] += 1
        failures[key] += attempt.outcome is Outcome.FAILED
        if attempt.spend.cost.total:
            costs[key].append(float(attempt.spend.cost.known))
    means = {key: sum(each) / len(each) for key, each in costs.items()}
    usual = sum(means.values()) / len(means) if means else 1.0

    def failures_per_dollar(each: Work) -> float:
        key = each.configuration, each.case.id
        return (failures[key] + 0.5) / (runs[key] + each.repeat) / means.get(key, usual)

    return sorted(work, key=failures_per_dollar, reverse=True)
