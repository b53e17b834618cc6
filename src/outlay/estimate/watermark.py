"""The original's note of how far it has counted. Outlay keeps it current, and reads it when there are no claims."""

import json
import sqlite3
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from outlay.core.errors import Problem
from outlay.estimate.cycles import CycleFile, format_instant, parse_instant
from outlay.estimate.settings import WATERMARK, read_object
from outlay.estimate.tally import Span
from outlay.estimate.transcripts import find_transcripts, instants_of
from outlay.estimate.unclaimed import milliseconds
from outlay.files.text import StrPath, write_whole
from outlay.ledger.sessions import session_totals

_SESSIONS_SEARCHED = 20


def read_watermark(root: StrPath, warnings: list[str]) -> dict[str, Any]:
    """Empty if there is none to use."""
    path, otherwise = Path(root, WATERMARK), "going by the claims and the history"
    mark = read_object(path, otherwise, warnings)
    if mark is not None and not (parse_instant(mark.get("last_timestamp")) or isinstance(mark.get("last_uuid"), str)):
        warnings.append(str(Problem("the watermark names no line or time", otherwise, path)))
        return {}
    return mark or {}


def counted_until(
    ledger: sqlite3.Connection, repository: str, mark: dict[str, Any], file: CycleFile, transcript: StrPath | None
) -> datetime | None:
    """The watermark's instant or, if it is lost, the end of the latest cycle that can be dated."""
    if instant := parse_instant(mark.get("last_timestamp")):
        return instant
    ends = [parse_instant(cycle.ended_at) for cycle in file.cycles.values()]
    undated = [cycle for cycle in file.cycles.values() if cycle.uuid_range and not cycle.ended_at]
    uuids = {uuid for cycle in undated for uuid in cycle.uuid_range or () if uuid}
    if isinstance(mark.get("last_uuid"), str):
        uuids.add(mark["last_uuid"])
    if uuids:
        captured = parse_instant(undated[-1].captured_at) if undated else None
        paths = find_transcripts(_latest_sessions(ledger, repository, captured or datetime.now(UTC)))
        ends += instants_of([*([Path(transcript)] if transcript else []), *paths], uuids).values()
    return max(filter(None, ends), default=None)


def _latest_sessions(ledger: sqlite3.Connection, repository: str, instant: datetime) -> set[str]:
    """The original read the newest transcript, so only those that were newest at `instant` need be searched."""
    limit, totals = milliseconds(instant), session_totals(ledger, repository)
    begun = [(min(each.last, limit), session) for session, each in totals.items() if each.first <= limit]
    return {session for _, session in sorted(begun)[-_SESSIONS_SEARCHED:]}


def advance_watermark(root: StrPath, mark: dict[str, Any], span: Span, latest: datetime) -> None:
    """To `latest`, the last instant taken. It never moves back."""
    before = parse_instant(mark.get("last_timestamp"))
    if before and before > latest:
        return
    content = {
        "last_uuid": span.last_uuid,
        "last_timestamp": format_instant(latest),
        "session_id": span.session,
        "transcript_path": span.transcript and str(span.transcript),
    }
    path = Path(root, WATERMARK)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, json.dumps(content, indent=2, ensure_ascii=False).encode(errors="replace") + b"\n")
