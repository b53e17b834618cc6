"""`outlay budget`: the next round's cost and time, from a recorded round, or from a suite's history or a pilot.

The runner is imported only for a suite, since a recorded round needs none of it.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING

from outlay.core.errors import OutlayError
from outlay.core.money import plain
from outlay.core.plan import Plan
from outlay.core.round import Outcome, Round, Spend
from outlay.core.words import count
from outlay.files.text import StrPath
from outlay.rounds.budget import Budget, budget_round, project_budget
from outlay.rounds.load import is_suite
from outlay.rounds.policy import PolicyChoice

if TYPE_CHECKING:
    from outlay.runner.fingerprint import PreparedRound
    from outlay.runner.progress import Watch
    from outlay.runner.schedule import PendingRun

PILOT_SHARE, PILOT_LEAST = 0.1, 8
"""Of each configuration's runs. A random tenth typically projects the total to within a third."""


def budget(
    source: StrPath,
    *,
    cases: StrPath | None = None,
    repeats: int | None = None,
    configuration: str | None = None,
    pilot: bool = False,
    min_pass_rate: float | None = None,
    min_passes: int | None = None,
    critical: Sequence[str] = (),
    known_failures: Mapping[str, str] | None = None,
    encoding: str | None = None,
    watch: Watch | None = None,
) -> Budget:
    """Project the next round, whose `cases` and `repeats` may differ from those of `source`.

    A suite is projected from its earlier rounds; with `pilot`, a random sample of it is run first. The policy's
    rules are as for `gate`, and stand in for the source's own, to try one before it is frozen.
    """
    policy = PolicyChoice(min_pass_rate, min_passes, critical, known_failures)
    if not is_suite(Path(source)):
        if pilot:
            raise OutlayError("a pilot runs the agent, so it needs a suite", "name the suite's YAML file", source)
        return budget_round(source, cases, repeats, configuration, encoding, policy)
    from outlay.runner.fingerprint import prepare_round
    from outlay.runner.history import recall
    from outlay.runner.suite import load_suite

    new = prepare_round(load_suite(source, cases=cases, repeats=repeats))
    plan = policy.applied_to(new.suite.plan)
    plan = replace(plan, configurations=plan.chosen_configurations(configuration))
    rounds, is_current, notes = recall(new.suite, new.plan)
    lacking = _unmeasured(plan, rounds if is_current else [])
    if pilot and lacking:
        round = _run_pilot(new, lacking, watch)
        rounds, notes = [round, *(rounds if is_current else ())], [_about_pilot(round)]
        if cases is None and repeats is None:
            notes.append(f"`outlay run --resume {round.source}` keeps those runs, and makes the rest of the round.")
    elif pilot:
        notes = ["No pilot was run, since this very version has history."]
    elif lacking:
        notes.append("`outlay budget SUITE --pilot` measures this version on a random sample.")
    projected = project_budget(rounds, plan)
    return replace(projected, notes=(*projected.notes, *notes))


def _unmeasured(plan: Plan, rounds: list[Round]) -> list[str]:
    """The configurations with no run to project from. One that crashed before its first call says nothing of cost."""
    attempts = (attempt for round in rounds for attempt in round.attempts)
    known = {each.configuration for each in attempts if each.spend.cost.known or each.outcome is not Outcome.UNJUDGED}
    return [name for name in plan.configurations if name not in known]


def _run_pilot(new: PreparedRound, configurations: list[str], watch: Watch | None) -> Round:
    from msgspec import structs

    from outlay.runner.run import Options, run_round

    size = max(PILOT_LEAST, math.ceil(PILOT_SHARE * len(new.plan.cases) * new.plan.repeats))

    def sample(shuffled: list[PendingRun]) -> list[PendingRun]:
        """Different cases before any second repeat, since cases differ more than repeats do."""
        by_repeat = sorted(shuffled, key=lambda each: each.repeat)
        return [each for name in configurations for each in [w for w in by_repeat if w.configuration == name][:size]]

    return run_round(new._replace(plan=structs.replace(new.plan, kind="pilot")), Options(watch=watch, choose=sample))


def _about_pilot(round: Round) -> str:
    cost = Spend.sum(spend for each in round.attempts for spend in (each.spend, each.judge_spend)).cost
    amount = f"{cost.known:,.2f}" if cost.known >= 1 else plain(Decimal(f"{cost.known:.3g}"))
    spent = f"${amount}" if not cost.unknown else f"at least ${amount}" if cost.known else "an unknown amount"
    runs = len({(each.configuration, each.case, each.repeat) for each in round.attempts})
    return f"A pilot of {count(runs, 'run')} cost {spent}, and is in {round.source}."
