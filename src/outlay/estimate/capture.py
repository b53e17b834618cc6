"""Records the work that a finished spec took as a cycle, or sets unrelated work aside."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from outlay.core.dates import format_instant
from outlay.core.errors import OutlayError
from outlay.core.money import Cost
from outlay.estimate.aria import Watermark, describe, is_in_the_future, read_settings, read_watermark, write_watermark
from outlay.estimate.claims.backups import backups_for, restore_discarded
from outlay.estimate.claims.project import Project, holds_line, open_project
from outlay.estimate.claims.shares import Share, cost_of
from outlay.estimate.claims.start import EarlierCaptures, earlier_captures
from outlay.estimate.claims.store import SET_ASIDE, Book, Change, ClaimsDamaged, Start
from outlay.estimate.claims.unclaimed import Scope, find_work
from outlay.estimate.claims.work import Span, Work, counted_keys, shortfalls, span_of, with_growth
from outlay.estimate.cycles import Cycle, CycleFile, Record, as_cycle, encode, load_cycles, whole_or_none
from outlay.estimate.recount import claim_for_original
from outlay.files.text import StrPath


@dataclass(frozen=True, slots=True)
class Capture:
    record: Record | None
    """The record as it was added to the history; None if there was nothing to capture."""
    warnings: tuple[str, ...] = ()

    @property
    def cycle(self) -> Cycle | None:
        return as_cycle(self.record) if self.record else None

    def to_json(self) -> dict[str, Any]:
        return self.record or {"skipped": True}


def capture(
    spec_slug: str,
    spec_level: int | None = None,
    n_tasks: int | None = None,
    *,
    session: str | Sequence[str] = (),
    branch: str | None = None,
    since: str | datetime | None = None,
    transcript: StrPath | None = None,
    project_root: StrPath = ".",
) -> Capture:
    """Add a cycle of the project's requests that no cycle has yet, from every session and agent.

    `session`, `branch`, `since` and `transcript` narrow that, and leave the rest for later. Only a bad argument
    raises. Any other trouble gives a warning, and leaves the requests for the next capture.
    """
    spec_level, n_tasks = whole_or_none(spec_level), whole_or_none(n_tasks)
    scope = Scope.of(session, branch, since, transcript)
    warnings: list[str] = []
    if not read_settings(project_root, warnings).enabled:
        return Capture(None, tuple(warnings))
    spec = {"spec": spec_slug.encode(errors="replace").decode() or "nospec", "spec_level": spec_level}
    record = None
    for _ in range(2):
        try:
            with open_project(project_root, warnings) as project:
                record = _capture(project, scope, spec, n_tasks)
        except ClaimsDamaged as error:
            warnings.append(str(error))
            continue
        except OutlayError as error:
            warnings += map(str, error.problems)
        except OSError as error:
            warnings.append(f"{describe(error)}; nothing was captured")
        break
    return Capture(record, tuple(dict.fromkeys(warnings)))


def _capture(project: Project, scope: Scope, spec: Record, n_tasks: int | None) -> Record | None:
    root, warnings = project.root, project.warnings
    file, mark = load_cycles(root, warnings), read_watermark(root, warnings)
    claim_for_original(project, file)
    if restored := restore_discarded(project, file):
        file = load_cycles(root, warnings)
    work = find_work(project, scope, lambda: earlier_captures(project, mark, file, scope.transcript))
    if work is None:
        raise OutlayError("no agent's logs were found for this project", "see `outlay doctor`", project.repository)
    warnings += filter(None, [work.first_note])
    amended, elsewhere = _amend(file, work.grown)
    if not work.new:
        # Growth alone is never a cycle. If its own is in another worktree's history, it waits for a capture there.
        _save(project, file, work.taken_by(SET_ASIDE, leaving=elsewhere), amended, [])
        return next((record for record in reversed(restored) if record.get("spec") == spec["spec"]), None)

    span = span_of(work.new, scope.transcript)
    cycle_id = _unused_id(f"{spec['spec']}-{span.last_uuid[:8]}", project, file)
    record = {
        "cycle_id": cycle_id,
        **spec,
        "captured_at": format_instant(datetime.now(UTC)),
        "uuid_range": [span.first_uuid, span.last_uuid],
        **counted_keys(work, [*work.new, *elsewhere], span, n_tasks),
    }
    _save(project, file, work.taken_by(cycle_id), amended, [record])
    try:
        _advance_watermark(root, mark, work, span)
    except OSError as error:
        warnings.append(f"{describe(error)}; the cycle is captured, but the watermark is out of date")
    warnings += shortfalls(project.ledger, work.new, as_cycle(record).cost)
    return record


def _save(project: Project, file: CycleFile, change: Change, amended: dict[int, Record], added: list[Record]) -> None:
    """Write the records and the claims, so that a kill leaves both or neither."""
    records = [*added, *amended.values()]
    if not records:
        project.claims.apply(change)
        return
    change.backups = backups_for(project, file, records)
    with project.claims.staging(change, file.path, encode(records[0]).decode()):
        file.save(amended, added)


def _advance_watermark(root: StrPath, mark: Watermark, work: Work, span: Span) -> None:
    """Move the watermark to the last instant taken. It never moves back, nor into the future by a log's wrong clock."""
    latest = max(span.ended_at, work.new[-1].request.at)
    if is_in_the_future(latest):
        latest = datetime.now(UTC)
    if mark.last_timestamp is None or mark.last_timestamp <= latest:
        transcript = str(span.transcript) if span.transcript else None
        write_watermark(root, Watermark(span.last_uuid, latest, span.session, transcript))


def _amend(file: CycleFile, grown: Sequence[Share]) -> tuple[dict[int, Record], list[Share]]:
    """The records that grown requests belong to, brought up to date, and the growth whose record is not here."""
    by_owner: dict[str | None, list[Share]] = defaultdict(list)
    for share in grown:
        if share.claim and share.claim.owner != SET_ASIDE:
            by_owner[share.claim.owner].append(share)
    amended = {
        position: with_growth(file.record(position), cycle, by_owner.pop(cycle.cycle_id))
        for position, cycle in file.cycles.items()
        if cycle.cycle_id in by_owner and cycle.format
    }
    return amended, [share for shares in by_owner.values() for share in shares]


def _unused_id(cycle_id: str, project: Project, file: CycleFile) -> str:
    """The id, with a number added if it is in use. The claims decide what is new, not the id."""
    used = {cycle.cycle_id for cycle in file.cycles.values()}
    candidate, number = cycle_id, 1
    while candidate in used or project.claims.backups_of(candidate):
        number += 1
        candidate = f"{cycle_id}-{number}"
    return candidate


@dataclass(frozen=True, slots=True)
class SetAside:
    requests: int
    work_metric: int
    cost: Cost
    warnings: tuple[str, ...] = ()

    def to_json(self) -> dict[str, Any]:
        return {"set_aside": self.requests, "work_metric": self.work_metric, "cost": self.cost.to_json()}


def set_aside(
    book: Book = "cycles",
    *,
    session: str | Sequence[str] = (),
    branch: str | None = None,
    since: str | datetime | None = None,
    transcript: StrPath | None = None,
    project_root: StrPath = ".",
) -> SetAside:
    """Mark for good what `capture` (for cycles) or `record` (for attempts) would take. The ledger keeps its spend."""
    from outlay.estimate.record import holds_attempt

    scope = Scope.of(session, branch, since, transcript)
    warnings: list[str] = []
    with open_project(project_root, warnings, book, holds_line if book == "cycles" else holds_attempt) as project:
        claims = project.claims

        def earlier() -> EarlierCaptures:
            if book == "attempts":
                return EarlierCaptures()
            mark, file = read_watermark(project_root, warnings), load_cycles(project_root, warnings, will_save=False)
            return earlier_captures(project, mark, file, scope.transcript)

        work = find_work(project, scope, earlier)
        if work is None:
            claims.apply(Change(start=claims.start or Start()))  # all that comes later is to be taken
            return SetAside(0, 0, Cost(), tuple(warnings))
        change = work.taken_by(SET_ASIDE, leaving=work.grown)
        if scope.is_narrowed and claims.start is None:
            # Unrelated work says nothing of where the real work begins, so the first capture still decides that.
            change.start, change.older = None, {}
        elif work.first_note:
            warnings.append(work.first_note)
        claims.apply(change)
    work_metric = sum(share.tokens.output + share.tokens.cache_write for share in work.new)
    return SetAside(work.requests, work_metric, cost_of(work.new), tuple(warnings))
