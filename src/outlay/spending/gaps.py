"""What a total lacks or assumes: in brief for a report, and with the remedy for `doctor`."""

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

from outlay.core.errors import Problem
from outlay.core.words import count, some
from outlay.ledger.queries import PriceCaveat, Spend, Totals, Unread, unread
from outlay.ledger.store import Ledger, can_save
from outlay.logs.not_counted import agents_not_counted
from outlay.pricing.book import own_rates_path

_MOST_NAMED = 3

Gap = tuple[str, Sequence[Problem]]
"""A report's warning, which is empty if the report has enough of its kind, and the detail behind it."""


class Gaps(NamedTuple):
    found: Sequence[Gap]
    unpriced_models: tuple[str, ...]
    unread: Unread
    missing_subagents: int

    @classmethod
    def of(cls, ledger: Ledger, spend: Spend, whole: Totals) -> Self:
        in_doubt, not_read = spend.price_caveats(), unread(ledger)
        unpriced, missing = [each for each in in_doubt if each.unpriced], whole.incomplete and spend.missing_subagents()
        found = [
            *_unpriced(unpriced),
            *_incomplete(whole.incomplete - missing, missing),
            *_not_understood(spend),
            *_other_agents(spend),
            *_unreadable(not_read),
            *_assumed([each for each in in_doubt if each.assumed]),
            *_replayed(spend),
            *_unsaved(),
        ]
        return cls(found, tuple(dict.fromkeys(each.model for each in unpriced)), not_read, missing)

    def caveats(self) -> list[str]:
        return [warning for warning, _ in self.found if warning]

    def detail(self) -> list[Problem]:
        return [problem for _, problems in self.found for problem in problems]


def _unpriced(models: Sequence[PriceCaveat]) -> Iterator[Gap]:
    def detail(each: PriceCaveat) -> Problem:
        add_rates = f"run `outlay prices --update`, or give its rates or an alias in {own_rates_path()}"
        cause = f"{_model_and_tier(each)}: no price for {count(each.unpriced, 'request')}"
        return Problem(cause, add_rates if each.model else "the tokens are counted, but cannot be priced")

    if models:
        requests, names = sum(each.unpriced for each in models), dict.fromkeys(map(_model_and_tier, models))
        yield f"The cost lacks {count(requests, 'unpriced request')}: {some(names)}.", [*map(detail, models)]


def _incomplete(requests: int, subagents: int) -> Iterator[Gap]:
    if requests:
        cause = f"the log has no final output count for {count(requests, 'request')}"
        detail = Problem(cause, "a newer version of the agent may log it")
        yield f"The output of {count(requests, 'request')} is only a lower bound.", [detail]
    if subagents:
        cause = f"there is no log of {count(subagents, 'subagent')}, so the totals are too low"
        detail = Problem(cause, "copy each session together with its `subagents` folder")
        yield f"The totals lack {count(subagents, 'subagent')} whose log is missing.", [detail]


def _not_understood(spend: Spend) -> Iterator[Gap]:
    noticed = spend.notices()
    if unknown := [each for each in noticed if each.left_out]:
        names = some([each.left_out for each in unknown])
        yield f"The totals leave out what Outlay does not know: {names}.", [each.problem for each in unknown]
    for number, problem in enumerate(each.problem for each in noticed if not each.left_out):
        yield f"{problem.cause}." if number < _MOST_NAMED else "", [problem]


def _other_agents(spend: Spend) -> Iterator[Gap]:
    if spend.selection.agents or spend.selection.sessions or spend.selection.sources:
        return
    present = agents_not_counted(os.environ, spend.selection.span_ms[0])
    causes = {title: f"{title} is present and not counted ({folder})" for title, folder in present}
    cursor = causes.pop("Cursor", None)
    if causes:
        detail = [Problem(cause, "see its vendor's own usage page") for cause in causes.values()]
        yield f"The totals lack agents that Outlay does not read: {some(causes)}.", detail
    if cursor:
        detail = [Problem(cursor, "give its usage CSV to `outlay merge`")]
        yield "The totals lack Cursor, except for what `outlay merge` has read from its usage CSV.", detail


def _unreadable(not_read: Unread) -> Iterator[Gap]:
    if not_read.lines:
        remedy = "upgrade Outlay if the agent's format has changed; a mended file is read again"
        detail = Problem(f"{count(not_read.lines, 'line')} could not be read", remedy)
        yield f"The totals lack {count(not_read.lines, 'unreadable line')}.", [detail]
    if not_read.files:  # `doctor` lists each among its problems
        yield f"The totals lack {count(not_read.files, 'unreadable file')}.", []


def _assumed(models: Sequence[PriceCaveat]) -> Iterator[Gap]:
    for number, assumed in enumerate(dict.fromkeys(each.assumed for each in models)):
        alike = [each for each in models if each.assumed == assumed]
        rows, names = sum(each.rows for each in alike), some(dict.fromkeys(each.model for each in alike), 3)
        warning = f"The price of {count(rows, 'request')} rests on an assumption ({names}): {assumed}."
        detail = [Problem(f"{_model_and_tier(each)}, {count(each.rows, 'request')}: {assumed}") for each in alike]
        yield warning if number < _MOST_NAMED else "", detail


def _replayed(spend: Spend) -> Iterator[Gap]:
    """A Codex fork rewrites the times of the requests that it replays. Other agents' forks keep them."""
    if requests := spend.known_only_as_copies("codex"):
        cause = f"a Codex fork replays {count(requests, 'request')} of a parent whose log is missing"
        detail = Problem(cause, "each counts once; restore the parent's log for the exact times")
        yield f"The time of {count(requests, 'request')} is an estimate: a Codex fork's parent is missing.", [detail]


def _unsaved() -> Iterator[Gap]:
    if not can_save():
        cause = "the ledger cannot be written, so spend will be lost with its logs"
        detail = Problem(cause, "check its permissions, or set OUTLAY_HOME to another folder")
        yield "New logs were counted but not saved: the ledger cannot be written.", [detail]


def _model_and_tier(caveat: PriceCaveat) -> str:
    return (caveat.model or "model not logged") + ("" if caveat.tier == "standard" else f" ({caveat.tier})")
