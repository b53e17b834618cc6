"""Reads a backlog: a table with a row for each spec."""

import re
from typing import NamedTuple

from outlay.core.errors import OutlayError, Problem, Problems, quoted
from outlay.core.words import some
from outlay.files.table import open_table
from outlay.files.text import StrPath

_SPEC, _LEVEL, _TASKS = ("spec", "spec_slug", "slug"), ("spec_level", "level"), ("n_tasks", "tasks")
_TOTALS = ("total", "totals", "subtotal", "grand total", "sum", "合計", "合计", "總計", "总计")
_WHOLE = r"(\d{1,9})(?:[.,]0+)?"  # a spreadsheet may save 2 as 2.0


class Planned(NamedTuple):
    spec: str
    level: int | None
    n_tasks: int | None


def read_backlog(path: StrPath, default_level: int | None, encoding: str | None, warnings: list[str]) -> list[Planned]:
    problems = Problems()
    planned: list[Planned] = []
    lines: dict[str, int] = {}

    def number(text: str, prefix: str, name: str, line: int) -> int | None:
        found = re.fullmatch(prefix + _WHOLE, text, re.IGNORECASE)
        if text and not found:
            problems.add(Problem(f"{name} is {quoted(text)}", "write a whole number, or leave it blank", path, line))
        return int(found[1]) if found else None

    with open_table(path, (), (*_SPEC, *_LEVEL, *_TASKS), encoding=encoding) as table:
        if not set(_SPEC) & set(table.columns):
            raise OutlayError("no column spec", "use the header spec,spec_level,n_tasks", path, table.header.line)
        if table.extra and (absent := [each[0] for each in (_LEVEL, _TASKS) if not set(each) & set(table.columns)]):
            warnings.append(f"the backlog has no column {' or '.join(absent)}; not read: {some(table.extra)}")
        for line, cells in table.rows(problems):
            spec, level_text, tasks_text = (_cell(cells, names) for names in (_SPEC, _LEVEL, _TASKS))
            if spec.casefold().rstrip(":：") in _TOTALS and _adds_up(level_text, planned):
                continue
            level = number(level_text, r"(?:l|level)? ?", "spec_level", line)
            n_tasks = number(tasks_text, "", "n_tasks", line)
            first = lines.setdefault(spec.casefold(), line)
            if not spec:
                problems.add(Problem("spec is blank", "give the slug that it will be captured under", path, line))
            elif first != line:
                problems.add(Problem(f"spec {quoted(spec)} is also on line {first}", "list it once", path, line))
            planned.append(Planned(spec, default_level if level is None else level, n_tasks))
    problems.check()
    if not planned:
        raise OutlayError("the backlog has no specs", "add a row for each", path)
    return planned


def _adds_up(level: str, above: list[Planned]) -> bool:
    """A row of totals has no level, or the sum of those above. A spec that is really called `total` has its own."""
    return len(above) > 1 and level in ("", str(sum(row.level or 0 for row in above)))


def _cell(cells: dict[str, str], names: tuple[str, ...]) -> str:
    return next((cells[name].strip() for name in names if name in cells), "")
