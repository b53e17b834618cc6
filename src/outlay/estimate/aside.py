"""Sets unrelated work aside, so that it lands in no cycle or attempt."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from outlay.core.money import Cost
from outlay.estimate.claims import SET_ASIDE, Change, Start
from outlay.estimate.cycles import read_cycles
from outlay.estimate.project import holds_line, open_project
from outlay.estimate.scope import Scope
from outlay.estimate.shares import cost_of
from outlay.estimate.unclaimed import find_work
from outlay.estimate.watermark import counted_until, read_watermark
from outlay.files.text import StrPath


@dataclass(frozen=True, slots=True)
class SetAside:
    requests: int
    work_metric: int
    cost: Cost
    warnings: tuple[str, ...] = ()

    def to_json(self) -> dict[str, Any]:
        return {"set_aside": self.requests, "work_metric": self.work_metric, "cost": self.cost.to_json()}


def set_aside(
    book: Literal["cycles", "attempts"] = "cycles",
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
    with open_project(project_root, book, holds_line if book == "cycles" else holds_attempt) as project:
        repository, ledger, claims = project

        def watermark() -> datetime | None:
            if book == "attempts":
                return None
            mark, file = read_watermark(project, project_root, warnings), read_cycles(project_root, warnings)
            return counted_until(project, mark, file, scope.transcript)

        work = find_work(ledger, repository, claims, scope, watermark)
        if work is None:
            claims.apply(Change(start=claims.start or Start()))  # all that comes later is to be taken
            return SetAside(0, 0, Cost(), tuple(warnings))
        change = work.taken_by(SET_ASIDE, leaving=work.grown)
        if scope.is_narrowed and claims.start is None:
            # Unrelated work says nothing of where the real work begins, so the first capture still decides that.
            change = Change(change.claims, change.settled)
        elif work.note:
            warnings.append(work.note)
        claims.apply(change)
    work_metric = sum(share.tokens.output + share.tokens.cache_write for share in work.new)
    return SetAside(
        sum(not share.request.derived for share in work.new), work_metric, cost_of(work.new), tuple(warnings)
    )
