"""Corrects the original estimator's records, where the transcripts that they name survive."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from outlay.estimate.aria import CLOCK_SLACK, find_transcripts, instants_of, parse_instant
from outlay.estimate.claims.project import Project, open_project
from outlay.estimate.claims.shares import Share, amount_of
from outlay.estimate.claims.store import Change
from outlay.estimate.claims.work import counted_keys, span_of, work_of
from outlay.estimate.cycles import CycleFile, Record, encode, load_cycles
from outlay.files.text import StrPath

_KEPT = ("n_turns", "tokens", "work_metric", "wall_clock_seconds")
_TICK = timedelta(microseconds=1)


class Correction(NamedTuple):
    cycle_id: str
    before: float | None
    after: int | None
    """The new work metric; None if the record was left as it is."""
    reason: str = ""
    """Why the record was left."""


@dataclass(frozen=True, slots=True)
class Recount:
    corrections: tuple[Correction, ...]
    """A correction for each of the original's records."""
    dry_run: bool
    warnings: tuple[str, ...] = ()

    @property
    def recounted(self) -> int:
        return sum(each.after is not None for each in self.corrections)

    def to_json(self) -> dict[str, Any]:
        return {
            "recounted": self.recounted,
            "left": len(self.corrections) - self.recounted,
            "dry_run": self.dry_run,
            "cycles": [each._asdict() for each in self.corrections],
        }


def recount(*, dry_run: bool = False, project_root: StrPath = ".") -> Recount:
    """Count the original's cycles again, each request once. The old values stay in each record, under `original`."""
    warnings: list[str] = []
    with open_project(project_root, warnings) as project:
        file = load_cycles(project_root, warnings)
        records, change, corrections = _recount(project, file)
        if records and not dry_run:
            with project.claims.staging(change, file.path, encode(next(iter(records.values()))).decode()):
                file.save(records)
    return Recount(tuple(corrections), dry_run, tuple(warnings))


def claim_for_original(project: Project, file: CycleFile) -> None:
    """If the original has captured since Outlay last did, keep those cycles' requests out of the next one.

    That happens when an update of its plugin replaces the shim. Its records stay as they are until a recount.
    """
    if file.cycles and not file.cycles[max(file.cycles)].format and project.claims.start:
        _, change, _ = _recount(project, file)
        project.claims.apply(change)


def _recount(project: Project, file: CycleFile) -> tuple[dict[int, Record], Change, list[Correction]]:
    originals = {position: cycle for position, cycle in file.cycles.items() if not cycle.format}
    uuids = {uuid for cycle in originals.values() for uuid in cycle.uuid_range or () if uuid}
    instants = instants_of(find_transcripts(project.totals), uuids) if uuids else {}
    periods = dict(_periods(file, instants))
    requests = project.requests() if periods else []
    times = [request.at for request in requests]
    by_session = defaultdict(list)
    for request in requests:
        by_session[request.session].append(request)
    owners = {id: claim.owner for id, claim in project.claims.on([request.id for request in requests], ()).items()}
    taken: set[str] = set()

    records, change, corrections = {}, Change(), []
    for position, cycle in originals.items():
        name = cycle.cycle_id or f"line {position + 1}"
        if position not in periods:
            corrections.append(Correction(name, cycle.work_metric, None, "its transcript was not found"))
            continue
        start, end = periods[position]
        within = requests[bisect_left(times, start) : bisect_right(times, end)]
        free = [request for request in within if request.id not in taken and owners.get(request.id, name) == name]
        shares = [Share(request, amount_of(request)) for request in free]
        if not shares:
            corrections.append(Correction(name, cycle.work_metric, None, "its requests are in other cycles"))
            continue
        taken.update(share.request.id for share in shares)
        sessions = {share.request.session for share in shares}
        work = work_of(
            project.ledger, shares, [each for session in sessions for each in by_session[session]], {}, Change()
        )
        old = file.record(position)
        span = span_of(shares, read_transcript=False)._replace(ended_at=end)
        new = counted_keys(work, shares, span, cycle.n_tasks)
        records[position] = old | new | {"original": {key: old[key] for key in _KEPT if key in old}}
        change.claims.extend(work.taken_by(name).claims)
        corrections.append(Correction(name, cycle.work_metric, new["work_metric"]))
    return records, change, corrections


def _periods(file: CycleFile, instants: Mapping[str, datetime]) -> Iterator[tuple[int, tuple[datetime, datetime]]]:
    """By position, the first and last instant of each original cycle whose lines were found.

    As in a capture, a cycle runs from the end of the one before it, which brings in the sessions that it missed.
    """
    previous_end = None
    for position, cycle in file.cycles.items():
        uuids = cycle.uuid_range or (None,)
        first, last = instants.get(uuids[0] or ""), instants.get(uuids[-1] or "")
        captured = parse_instant(cycle.captured_at)
        if last and captured and last - captured > CLOCK_SLACK:  # a wrong clock must not bring in all later work
            last = captured
        if first and last and not cycle.format:
            yield position, (min(first, previous_end + _TICK) if previous_end else first, last)
        previous_end = parse_instant(cycle.ended_at) or last or captured
