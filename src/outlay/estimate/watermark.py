"""The original's note of how far it has counted. Outlay keeps it current, and reads it when there are no claims."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from outlay.core.errors import Problem
from outlay.estimate.cycles import CycleFile, format_instant, parse_instant
from outlay.estimate.project import Project
from outlay.estimate.settings import WATERMARK, project_folder, read_object
from outlay.estimate.tally import Span
from outlay.estimate.transcripts import find_transcripts, instants_of
from outlay.estimate.unclaimed import milliseconds
from outlay.files.text import StrPath, write_whole
from outlay.ledger.sessions import session_totals

_SESSIONS_SEARCHED = 20
_CLOCK_SLACK = timedelta(days=1)


def read_watermark(project: Project, root: StrPath, warnings: list[str]) -> dict[str, Any]:
    """Empty if there is none to use."""
    path, otherwise = project_folder(root) / WATERMARK, "going by the claims and the history"
    mark = read_object(path, otherwise, warnings)
    if mark is None:
        return {}
    instant = parse_instant(mark.get("last_timestamp"))
    if not (instant or isinstance(mark.get("last_uuid"), str)):
        cause = "the watermark names no line or time"
    elif instant and _is_ahead(project, instant):
        cause = "the watermark is in the future"
    else:
        return mark
    warnings.append(str(Problem(cause, otherwise, path)))
    return {}


def _is_ahead(project: Project, instant: datetime) -> bool:
    """Of the clock and of every log. Starting from there would pass over work that is yet to be done."""
    if instant - datetime.now(UTC) <= _CLOCK_SLACK:
        return False
    totals = session_totals(project.ledger, project.repository)
    return all(each.last < milliseconds(instant - _CLOCK_SLACK) for each in totals.values())


def counted_until(
    project: Project, mark: dict[str, Any], file: CycleFile, transcript: StrPath | None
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
        paths = find_transcripts(_latest_sessions(project, captured or datetime.now(UTC)))
        ends += instants_of([*([Path(transcript)] if transcript else []), *paths], uuids).values()
    return max(filter(None, ends), default=None)


def _latest_sessions(project: Project, instant: datetime) -> set[str]:
    """The original read the newest transcript, so only those that were newest at `instant` need be searched."""
    limit, totals = milliseconds(instant), session_totals(project.ledger, project.repository)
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
    path = project_folder(root) / WATERMARK
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, json.dumps(content, indent=2, ensure_ascii=False).encode(errors="replace") + b"\n")
