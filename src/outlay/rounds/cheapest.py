"""How sure a round's cost per accepted task is, and whether its cheapest configuration is cheaper beyond noise.

As in `compare`, a case is one observation however many repeats it has, and configurations are paired by case.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from decimal import Decimal

from outlay.accounting.report import ConfigurationSummary
from outlay.core.plan import Plan
from outlay.rounds.grid import CaseResult, attempts_of
from outlay.stats.paired import Ratio, log_ratio

ALPHA = 0.05
_LEAST_CASES_ACCEPTED = 3
"""With fewer, the spread of the accepted tasks is not known at all."""


def with_intervals(
    summaries: Sequence[ConfigurationSummary], rows: Mapping[str, Sequence[CaseResult]], plan: Plan
) -> tuple[list[ConfigurationSummary], str | None]:
    """The summaries with their intervals, and the configuration that is cheapest beyond noise, if one is."""
    priced = sorted((each for each in summaries if each.cost_per_accepted_task), key=_unit_cost)
    ratios = {each.configuration: _by_case(rows[each.configuration]) for each in priced}
    result = [
        replace(each, interval=_interval(each, ratios[each.configuration])) if each.configuration in ratios else each
        for each in summaries
    ]
    kinds = {(each.cost.currency, each.cost.basis) for each in priced}
    # One that accepted nothing is no rival, but one whose cost is unknown might be the cheapest.
    rivals = [each for each in summaries if each.unique_accepted_tasks or each.status != "complete"]
    if len(priced) < max(2, len(rivals)) or len(kinds) > 1 or plan.left_out:
        return result, None
    first, *others = ratios.values()
    alpha = ALPHA / len(others)  # it was picked for being the lowest of them all
    estimates = (log_ratio(first, other) for other in others)
    is_clear = _has_enough(first) and all(each.change > each.margin(alpha) for each in estimates)
    return result, priced[0].configuration if is_clear else None


def _unit_cost(summary: ConfigurationSummary) -> Decimal:
    return summary.cost_per_accepted_task or Decimal(0)


def _by_case(rows: Sequence[CaseResult]) -> Ratio:
    """Each case's cost, and how many of its repeats were accepted."""
    costs = [sum(float(attempt.spend.cost.known) for attempt in attempts_of([row])) for row in rows]
    return Ratio(costs, [row.passed for row in rows])


def _has_enough(ratio: Ratio) -> bool:
    return sum(map(bool, ratio.denominators)) >= _LEAST_CASES_ACCEPTED


def _interval(summary: ConfigurationSummary, ratio: Ratio) -> tuple[Decimal, Decimal] | None:
    if not _has_enough(ratio):
        return None
    without_noise = Ratio(ratio.denominators, ratio.denominators)
    factor = Decimal(f"{math.exp(log_ratio(without_noise, ratio).margin(ALPHA)):.6g}")
    return _unit_cost(summary) / factor, _unit_cost(summary) * factor
