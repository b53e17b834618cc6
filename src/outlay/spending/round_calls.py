"""The model calls that rounds made, each once, and without those that an agent's own log put in the ledger."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from outlay.core.errors import OutlayError
from outlay.core.usage import ModelUsage
from outlay.files.text import StrPath
from outlay.journal.index import Index
from outlay.journal.read import folder_of, is_round, read_events, read_plan, read_state
from outlay.journal.records import Billed, Called
from outlay.ledger.queries import EPOCH, Selection, instant_of
from outlay.ledger.requests import priced_rows
from outlay.ledger.store import Ledger
from outlay.pricing.book import PriceBook

_CLOCK_SLACK = timedelta(seconds=60)


class RoundCall(NamedTuple):
    at: datetime
    usage: ModelUsage | None
    """None for spend that is unknown."""
    model: str = ""
    run: tuple[datetime, datetime] | None = None
    """When its run began and ended. None for a judge's call."""


def round_calls(paths: Iterable[StrPath]) -> list[RoundCall]:
    """Each path is a round, a suite, or a folder of rounds. A rescored or copied round repeats no call."""
    found: dict[object, RoundCall] = {}
    for folder in dict.fromkeys(folder.resolve() for path in paths for folder in _rounds_in(Path(path))):
        found.update(_calls(folder))
    return list(found.values())


def _rounds_in(path: Path) -> list[Path]:
    if is_round(path):
        return [folder_of(path)]
    folder = path.parent if path.is_file() else path
    indexed = [folder / entry.path for entry in Index(folder).entries()]
    if rounds := [each for each in (*indexed, *sorted(folder.iterdir())) if each.is_dir() and is_round(each)]:
        return rounds
    raise OutlayError("there is no round here", "name a round's folder, or a suite's", path)


def _calls(folder: Path) -> Iterator[tuple[object, RoundCall]]:
    """Each with a key that its copies share."""
    for attempt in read_state(folder, read_plan(folder)).attempts:
        start, parts = attempt.started_at or EPOCH, list[RoundCall]()
        run = start, max([start, *(call.started_at or start for call in attempt.calls), attempt.finished_at or start])
        for call in attempt.calls:
            parts += [RoundCall(call.started_at or start, usage, usage.model, run) for usage in call.usage]
            parts += [RoundCall(call.started_at or start, None, call.model)] * bool(call.unknown)
        if attempt.spend.cost.unknown > sum(call.cost.unknown for call in attempt.calls):
            parts.append(RoundCall(start, None))
        for number, part in enumerate(parts):
            yield (attempt.configuration, attempt.case, attempt.repeat, start, number), part
    events = [event for event in read_events(folder) if isinstance(event, Called | Billed)]
    judged = {event.call: event for event in events if isinstance(event, Called) and event.judge}
    bills = {event.call: event for event in events if isinstance(event, Billed) and event.call in judged}
    for number, called in judged.items():
        at, bill = datetime.fromtimestamp(called.at, UTC), bills.get(number)
        usages = [*(bill.usage if bill else ()), *[None] * (bill is None or bool(bill.unknown))]
        for position, usage in enumerate(usages):
            yield (called, position), RoundCall(at, usage, usage.model if usage else called.model)


def not_logged(calls: list[RoundCall], ledger: Ledger, selection: Selection, book: PriceBook) -> list[RoundCall]:
    """Less each call that has the counts of a request which the ledger has during its run."""
    waiting: dict[tuple[int, int], list[tuple[int, datetime, datetime]]] = {}
    for number, (_, usage, _, run) in enumerate(calls):
        if usage and run:
            span = run[0] - _CLOCK_SLACK, run[1] + _CLOCK_SLACK
            waiting.setdefault((usage.tokens.prompt, usage.tokens.output), []).append((number, *span))
    logged = set()
    for _, row, _ in priced_rows(ledger, selection, book) if waiting else ():
        if alike := waiting.get((row.input + row.cache_read + row.cache_write_5m + row.cache_write_1h, row.output)):
            at = instant_of(row.at_ms)
            if match := next((each for each in alike if each[1] <= at <= each[2]), None):
                alike.remove(match)
                logged.add(match[0])
    return [call for number, call in enumerate(calls) if number not in logged]
