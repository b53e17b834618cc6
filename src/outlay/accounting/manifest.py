"""The tasks that were planned, which are every rate's denominator."""

from dataclasses import dataclass

from outlay.accounting.cells import TASK_COLUMNS, TASK_RULES, parse_batch
from outlay.core.errors import OutlayError, Problem, Problems, quoted
from outlay.files.table import open_table
from outlay.files.text import StrPath


@dataclass(frozen=True, slots=True)
class Manifest:
    positions: dict[str, int]
    """By task id, counting from 0."""
    acceptance_ids: list[str]
    """By position."""


def read_manifest(path: StrPath, encoding: str | None = None) -> Manifest:
    manifest, problems = Manifest({}, []), Problems()
    with open_table(path, TASK_COLUMNS, encoding=encoding) as table:
        for batch in table.batches(problems):
            found: list[Problem] = []
            values = parse_batch(batch, TASK_RULES, path, found)
            shared: dict[str, str] = {}  # most manifests repeat a few acceptance ids
            for line, task, acceptance in zip(batch.lines, values["task_id"], values["acceptance_id"], strict=True):
                if task in manifest.positions:
                    found.append(Problem(f"duplicate task_id {quoted(task)}", "list each task once", path, line))
                elif task is not None:
                    manifest.positions[task] = len(manifest.acceptance_ids)
                    manifest.acceptance_ids.append(shared.setdefault(acceptance, acceptance))
            problems.add(*by_line(found))
    problems.check()
    if not manifest.positions:
        raise OutlayError("the file has a header but no rows", "list every planned task", path)
    return manifest


def by_line(found: list[Problem]) -> list[Problem]:
    return sorted(found, key=lambda problem: problem.line or 0)
