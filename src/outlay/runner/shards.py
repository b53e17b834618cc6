"""Whether one job of a CI matrix succeeded, which is less than whether the round is released."""

from pathlib import Path

from outlay.core.round import CUT_OFF, Outcome, Round
from outlay.journal.read import read_plan
from outlay.runner.order import work_left


def shard_is_clean(round: Round) -> bool:
    """Whether `round` is one shard of several that did all its runs, and that nothing of its own holds back."""
    if round.journalled:  # it is whole
        return False
    if work_left(round.plan, read_plan(Path(round.source)).shard, round.attempts):
        return False
    passed = all(each.outcome is Outcome.PASSED or each.stop_reason in CUT_OFF for each in round.attempts)
    only_the_missing_shards = len(round.holds) == 1
    return only_the_missing_shards and (passed or round.plan.max_attempts is not None)
