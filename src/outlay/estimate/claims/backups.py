"""Puts back the records that git has discarded from the history.

A checkout, reset, clean or stash can take a record out of the history, while the claims on its requests stay. So the
claims keep a backup of each record. One that another branch or worktree still holds is left there, to come by a merge.
"""

import json
import os
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from outlay.core.words import some
from outlay.estimate.aria import HISTORY
from outlay.estimate.claims.project import Project
from outlay.estimate.claims.store import Backup, Change
from outlay.estimate.cycles import CycleFile, Record, as_cycle, encode

_BRANCHES_SEARCHED = 200
_KEYS_THAT_GROW = ("tokens", "work_metric", "cost", "incomplete")


def backups_for(project: Project, file: CycleFile, records: Iterable[Record]) -> list[Backup]:
    place = _place_of(project, file)
    return [Backup(each["cycle_id"], each.get("work_metric") or 0, place, encode(each).decode()) for each in records]


def restore_discarded(project: Project, file: CycleFile) -> list[Record]:
    """Put discarded records, and discarded growth, back into the history. Return the records that were written."""
    if not project.claims.fact("backed up"):
        _back_up_existing(project, file)
    place = _place_of(project, file)
    positions = {cycle.cycle_id: position for position, cycle in file.cycles.items()}
    grown, missing = {}, {}
    for cycle_id, work in project.claims.backed_up_work().items():
        cycle = file.cycles[positions[cycle_id]] if cycle_id in positions else None
        if cycle and cycle.work_metric == work:
            continue
        *earlier, latest = project.claims.backups_of(cycle_id)
        if latest.file != place and Path(project.repository, latest.file.removesuffix(HISTORY)).is_dir():
            continue  # it belongs to another worktree's history
        record = json.loads(latest.record)
        if cycle is None:
            missing[cycle_id] = record
        elif cycle.work_metric in {each.work for each in earlier}:  # any other value is the user's own
            growth = {key: record[key] for key in _KEYS_THAT_GROW if key in record}
            grown[positions[cycle_id]] = file.record(positions[cycle_id]) | growth
    identities = {cycle.identity for cycle in file.cycles.values()} - {None} if missing else set()
    lost = _held_nowhere(project, [name for name in missing if as_cycle(missing[name]).identity not in identities])
    added = sorted((missing[name] for name in lost), key=lambda record: str(record.get("captured_at")))
    restored = [*grown.values(), *added]
    if restored:
        file.save(grown, added)
        project.claims.apply(Change(backups=backups_for(project, file, restored)))
        names = some([record["cycle_id"] for record in restored])
        remedy = "to drop a cycle, set its work_metric to null"
        project.warnings.append(f"put back what the history had lost of {names}; {remedy}")
    return restored


def _back_up_existing(project: Project, file: CycleFile) -> None:
    """Back up the cycles of a store of version 1, which kept no backups, and name those that are already lost."""
    owners = project.claims.owners()
    here = {cycle.cycle_id: position for position, cycle in file.cycles.items() if cycle.cycle_id in owners}
    records = [file.record(position) for position in here.values() if file.cycles[position].format]
    unseen = [name for name in owners - here.keys() - project.claims.backed_up_work().keys() if name[:5] != "line "]
    if lost := _held_nowhere(project, unseen):
        project.warnings.append(f"the history lacks {some(lost)}, captured earlier; restore it from git or a backup")
    project.claims.apply(Change(backups=backups_for(project, file, records), facts={"backed up": True}))


def _held_nowhere(project: Project, cycle_ids: Collection[str]) -> list[str]:
    """The cycles that are in no worktree's history, and on no branch that is yet to be merged."""
    marks = {encode({"cycle_id": name})[1:-1]: name for name in cycle_ids}
    for folder in (project.repository, *project.worktrees) if marks else ():
        with suppress(OSError):
            history = Path(folder, HISTORY).read_bytes()
            marks = {mark: name for mark, name in marks.items() if mark not in history}
    if marks:
        newest = ("--sort=-committerdate", f"--count={_BRANCHES_SEARCHED}", "--format=%(objectname)")
        if tips := project.git("for-each-ref", "--no-merged=HEAD", *newest, "refs/heads", "refs/remotes"):
            search = ("grep", "-ahoF", "--no-color", "--no-line-number", "--no-column", "-f", "-", *tips)
            for mark in project.git(*search, "--", f":(top,glob)**/{HISTORY}", given=[mark.decode() for mark in marks]):
                marks.pop(mark.encode(), None)
    return sorted(marks.values())


def _place_of(project: Project, file: CycleFile) -> str:
    folder = os.path.realpath(file.path.absolute().parents[2])
    return os.path.join(os.path.relpath(folder, project.repository), HISTORY)
