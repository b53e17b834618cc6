"""An estimate of the human's time, from when prompts were sent."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime, timedelta

from outlay.core.request import Prompt, Request
from outlay.estimate.cycles import Attention

LONGEST_TURN = timedelta(minutes=5)
"""The most that one prompt is taken to cost in reading and typing. A longer pause is time away."""

Turn = tuple[datetime, datetime]
"""From when the human is taken to have turned to the session, until the prompt was sent."""


def turns_behind(taken: Collection[str], requests: Iterable[Request], prompts: Sequence[Prompt]) -> list[Turn]:
    """The turns whose prompts the `taken` requests answered. `requests` are their whole sessions, oldest first.

    A prompt goes with the first request after it, so it too lands in exactly one cycle.
    """
    replies: dict[str, list[Request]] = defaultdict(list)
    for request in requests:
        if not (request.subagent or request.derived):
            replies[request.session].append(request)
    turns = []
    for prompt in prompts:
        session = replies[prompt.session]
        position = bisect_left(session, prompt.at, key=lambda request: request.at)
        if position < len(session) and session[position].id in taken:
            earliest = prompt.at - LONGEST_TURN
            turns.append((max(earliest, session[position - 1].at) if position else earliest, prompt.at))
    return turns


def attention_of(turns: Sequence[Turn]) -> Attention:
    """Overlapping turns count once, since one person cannot attend to two terminals at a time."""
    seconds, covered = 0.0, None
    for start, end in sorted(turns):
        start = max(start, covered or start)
        if end > start:
            seconds, covered = seconds + (end - start).total_seconds(), end
    return Attention(len(turns), round(seconds / 60, 1))
