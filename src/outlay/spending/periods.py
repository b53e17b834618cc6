"""Days, weeks and months, and spend laid out over them."""

from collections.abc import Callable, Iterable
from datetime import date, timedelta

from outlay.core.money import Cost
from outlay.ledger.tallies import Tally
from outlay.spending.report import Row, Series, Timeline, cost_of

PERIODS: dict[str, Callable[[date], str]] = {
    "day": date.isoformat,
    "week": lambda day: (day - timedelta(days=day.weekday())).isoformat(),  # its Monday
    "month": lambda day: day.isoformat()[:7],
}
_MOST_PERIODS = 125
_MOST_SERIES = 6


def timeline(key: str, spent: Iterable[tuple[date, str, Tally]], whole: Tally) -> Timeline:
    """From a tally for each day and name."""
    spent = list(spent)
    first, last = min(day for day, _, _ in spent), max(day for day, _, _ in spent)
    span = (last - first).days + 1
    unit = "day" if span <= _MOST_PERIODS else "week" if span <= 7 * _MOST_PERIODS else "month"
    period_of = PERIODS[unit]
    periods = tuple(dict.fromkeys(period_of(first + timedelta(days=number)) for number in range(span)))

    named: dict[str, list[tuple[date, Tally]]] = {}
    for day, name, tally in spent:
        named.setdefault(name, []).append((day, tally))
    dearest = sorted(named.items(), key=lambda item: (-sum(tally.cost_picodollars for _, tally in item[1]), item[0]))
    if len(dearest) > _MOST_SERIES + 1:
        dearest[_MOST_SERIES:] = [("others", [each for _, days in dearest[_MOST_SERIES:] for each in days])]

    def costs(days: Iterable[tuple[date, Tally]]) -> tuple[Cost, ...]:
        within: dict[str, list[Tally]] = {period: [] for period in periods}
        for day, tally in days:
            within[period_of(day)].append(tally)
        return tuple(cost_of(Tally.sum(each)) for each in within.values())

    series = [
        Series(name, Row.of({key: name}, Tally.sum(tally for _, tally in days), whole), costs(days))
        for name, days in dearest
    ]
    return Timeline(unit, periods, costs((day, tally) for day, _, tally in spent), tuple(series))
