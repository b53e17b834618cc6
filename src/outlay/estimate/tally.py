"""The counted keys of a cycle's record."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from outlay.core.request import Request
from outlay.core.tokens import Tokens
from outlay.estimate.attention import attention_of
from outlay.estimate.cycles import FORMAT, Cycle, Record, format_instant
from outlay.estimate.shares import Share, cost_of
from outlay.estimate.transcripts import find_transcripts, last_line_of
from outlay.estimate.unclaimed import Work
from outlay.files.text import StrPath


class Span(NamedTuple):
    """Where some work begins and ends, in the terms of the original's records."""

    first_uuid: str
    last_uuid: str
    started_at: datetime
    ended_at: datetime
    session: str
    transcript: Path | None
    """The file that holds the last line, if Claude Code wrote it and it survives."""


def span_of(shares: Sequence[Share], transcript: StrPath | None = None, *, read_transcript: bool = True) -> Span:
    """The uuids are of main transcripts' lines. Other agents have none, so their requests' ids stand in."""
    requests = [share.request for share in shares]
    logged = [request for request in requests if not request.derived] or requests
    main = [request for request in logged if not request.subagent] or logged
    last = main[-1]
    last_uuid, ended_at, path = _uuid(last), logged[-1].at, None
    if last.line_id and read_transcript:
        for candidate in [Path(transcript)] if transcript else find_transcripts([last.session]):
            if line := last_line_of(candidate, last.line_id):
                last_uuid, ended_at, path = line.uuid, max(ended_at, line.at or ended_at), candidate.absolute()
                break
    return Span(_uuid(main[0]), last_uuid, logged[0].at, ended_at, last.session, path)


def _uuid(request: Request) -> str:
    return request.line_id or request.id


def counted_keys(work: Work, shares: Sequence[Share], span: Span, n_tasks: int | None) -> Record:
    """From `n_turns` on: first the original's keys, in its order, and then Outlay's."""
    tokens = Tokens.sum(share.tokens for share in shares)
    requests = [share.request for share in work.new]
    attention = None if work.turns is None else attention_of(work.turns)
    return {
        "n_turns": sum(not request.derived for request in requests),
        "n_tasks": n_tasks,
        "tokens": _token_keys(tokens),
        "work_metric": tokens.output + tokens.cache_write,
        "wall_clock_seconds": int((span.ended_at - span.started_at).total_seconds()),
        "format": FORMAT,
        "started_at": format_instant(span.started_at),
        "ended_at": format_instant(span.ended_at),
        "cost": cost_of(shares).to_json(),
        "attention": attention and {"prompts": attention.prompts, "estimated_minutes": attention.estimated_minutes},
        "n_sessions": len({request.session for request in requests}),
        "agents": sorted({request.agent for request in requests}),
        "branches": sorted({request.branch for request in requests} - {""}),
    }


def with_growth(record: Record, cycle: Cycle, grown: Sequence[Share]) -> Record:
    """A record whose requests have grown since it was written."""
    tokens, before = Tokens.sum(share.tokens for share in grown), record.get("tokens")
    before = before if isinstance(before, dict) else {}
    counts = {key: more + before[key] for key, more in _token_keys(tokens).items() if isinstance(before.get(key), int)}
    return record | {
        "tokens": before | counts,
        "work_metric": (cycle.work_metric or 0) + tokens.output + tokens.cache_write,
        "cost": (cycle.cost + cost_of(grown)).to_json(),
    }


def _token_keys(tokens: Tokens) -> dict[str, int]:
    return {
        "input": tokens.input,
        "output": tokens.output,
        "cache_read": tokens.cache_read,
        "cache_creation": tokens.cache_write,
    }
