"""The runs file: JSONL or CSV with a row a run, which any program can write."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Literal

from outlay.core.errors import OutlayError, Problem, Problems, quoted
from outlay.core.plan import DEFAULT_CONFIGURATION, Case
from outlay.core.round import Attempt, FieldScore, Outcome, Round, Spend
from outlay.core.tokens import Tokens
from outlay.files.header import column_key
from outlay.files.jsonl import parse_json, read_jsonl
from outlay.results import cells
from outlay.results.slots import NO_VERDICT, infer_plan
from outlay.results.spend import Pricer
from outlay.scoring.score import can_be_graded, outcome_of, score

REQUIRED = ("case", "run")
_TOKENS = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens")
OPTIONAL = (
    "passed",
    "configuration",
    "output",
    "error",
    "model",
    *_TOKENS,
    "cost",
    "started_at",
    "finished_at",
    "seconds",
)
_COLUMNS = {column_key(name): name for name in REQUIRED + OPTIONAL}
_TOTALS = {"total", "totals", "grand total", "subtotal", "sum", "合計", "總計", "合计", "总计", "小計", "小计"}
_NAMES = frozenset(_COLUMNS.values())

_PARSERS: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(("case", "configuration", "model"), str.strip),
    **dict.fromkeys(("run", *_TOKENS), cells.whole),
    **dict.fromkeys(("started_at", "finished_at"), cells.instant),
    **dict.fromkeys(("cost", "seconds"), cells.amount),
    "passed": cells.verdict,
}

_Row = dict[str, Any]
"""By column."""
Layout = Literal["table", "lines", "document"]
"""CSV, JSONL, or one JSON array."""


def read_runs_file(path: Path, cases: Sequence[Case], encoding: str | None, judge: bool, layout: Layout) -> Round:
    """Outputs are scored against `cases`. Without `judge`, only spend and time are read."""
    problems, by_id, pricer = Problems(), {case.id: case for case in cases}, Pricer()
    # Most columns repeat a few values, so remembering them saves both the parsing and the copies.
    parsers = {column: lru_cache(4096)(parse) for column, parse in _PARSERS.items() if judge or column != "passed"}
    attempts, lines = [], []
    rows = _table_rows(path, encoding, problems) if layout == "table" else _json_rows(path, layout, problems)
    for line, row in rows:
        try:
            if layout == "table" and _is_total(case := row["case"]) and case.strip() not in by_id:
                raise OutlayError(f"the row {quoted(case)} looks like a total", "delete it, or plan it with --cases")
            _parse_cells(row, parsers)
            attempts.append(_attempt(row, by_id, pricer, judge))
            lines.append(line)
        except OutlayError as error:
            cause, remedy, *_ = error.problems[0]
            if layout == "document":
                problems.add(Problem(f"in item {line:,}, {cause}", remedy, path))
            else:
                problems.add(Problem(cause, remedy, path, line))
    problems.check()
    on_lines = () if layout == "document" else tuple(lines)
    return pricer.settle(Round(infer_plan(attempts), tuple(attempts), str(path), "runs file", lines=on_lines))


class _Number(float):
    """A JSON number that keeps its digits, so that a cost never passes through binary."""

    __slots__ = ("typed",)
    typed: str

    def __new__(cls, typed: str) -> "_Number":
        number = super().__new__(cls, typed)
        number.typed = typed
        return number

    def __str__(self) -> str:
        return self.typed


def _json_rows(path: Path, layout: Layout, problems: Problems) -> Iterator[tuple[int, _Row]]:
    column_of = cache(_column_of)
    for line, record in read_jsonl(path, problems, _Number) if layout == "lines" else _items(path):
        is_plain = _NAMES.issuperset(record)
        yield line, record if is_plain else {column_of(key): value for key, value in record.items()}


def _column_of(key: str) -> str:
    return _COLUMNS.get(column_key(key), key)


def _items(path: Path) -> Iterator[tuple[int, _Row]]:
    document = parse_json(path.read_bytes(), path, None, _Number)
    for number, record in enumerate(document if isinstance(document, list) else [document], 1):
        if not isinstance(record, dict):
            raise OutlayError(f"item {number:,} is not a JSON object", "write one {...} a run", path)
        yield number, record


def _table_rows(path: Path, encoding: str | None, problems: Problems) -> Iterator[tuple[int, _Row]]:
    from outlay.files.table import open_table

    with open_table(path, REQUIRED, OPTIONAL, encoding=encoding) as table:
        for lines, records in table.records(problems):
            for line, texts in zip(lines, records, strict=True):
                row: _Row = dict(zip(table.header.columns, texts, strict=True))
                try:
                    if "output" in row:
                        text = row["output"].strip()
                        row["output"] = parse_json(text, path, line) if text.startswith(("{", "[")) else text or None
                    yield line, row
                except OutlayError as error:
                    problems.add(Problem(f"output is {error.problems[0].cause}", "mend that cell", path, line))


@lru_cache(4096)
def _is_total(case: str) -> bool:
    """Whether this is what spreadsheets call a row of sums."""
    return case.strip().casefold().rstrip(":：") in _TOTALS


def _parse_cells(row: _Row, parsers: Mapping[str, Callable[[str], Any]]) -> None:
    """Put each cell's meaning in place of its text. An empty cell is None, or an empty name."""
    for column, value in row.items():
        if value is not None and column in parsers:
            try:
                row[column] = parsers[column](str(value))
            except ValueError as remedy:
                if str(value).strip():
                    raise OutlayError(f"{column} is {quoted(value)}", str(remedy)) from None
                row[column] = None


def _attempt(row: _Row, cases: Mapping[str, Case], pricer: Pricer, judge: bool) -> Attempt:
    case, repeat = row.get("case"), row.get("run")
    if not case:
        raise OutlayError("the run names no case", "give each row a `case` and a `run`")
    if not repeat:
        raise OutlayError("the run has no number" if repeat is None else "run is 0", "number each case's runs from 1")
    started, finished, recorded_seconds = row.get("started_at"), row.get("finished_at"), row.get("seconds")
    seconds = (finished - started).total_seconds() if started and finished else None
    if seconds is not None and seconds < 0:
        raise OutlayError("finished_at is before started_at", "give both in one time zone")
    # An unplanned case is reported later, as that and not as a run that cannot be graded.
    is_judged = judge and (case in cases or not cases)
    error, model = str(row.get("error") or "").strip(), row.get("model")
    outcome, scores = _judge(row, cases.get(case)) if is_judged and not error else (Outcome.UNJUDGED, ())
    return Attempt(
        row.get("configuration") or DEFAULT_CONFIGURATION,
        case,
        repeat,
        outcome,
        stop_reason="error" if error else NO_VERDICT if outcome is Outcome.UNJUDGED else "",
        error=error,
        output=row.get("output"),
        scores=scores,
        spend=_spend(row, pricer),
        models=(model,) if model else (),
        started_at=started,
        finished_at=finished,
        seconds=seconds if recorded_seconds is None else float(recorded_seconds),
    )


def _judge(row: _Row, case: Case | None) -> tuple[Outcome, tuple[FieldScore, ...]]:
    recorded, output = row.get("passed"), row.get("output")
    scores = score(case, output) if case and output is not None else ()
    outcome = outcome_of(scores) if scores else Outcome.UNJUDGED
    if outcome is Outcome.PASSED and case and case.check is not None:
        outcome = Outcome.UNJUDGED  # the check is not run here
    if outcome is not Outcome.UNJUDGED:
        if recorded is not None and recorded != (outcome is Outcome.PASSED):
            cause = f"passed is {str(recorded).lower()}, but the output {outcome} against the case's goal state"
            raise OutlayError(cause, "check that these are the cases it ran on, or drop `passed`")
        return outcome, scores
    if recorded is not None:
        return Outcome.PASSED if recorded else Outcome.FAILED, scores
    if "passed" in row:
        return Outcome.UNJUDGED, scores
    if output is None:
        remedy = "give it `passed`, an `output` or an `error`"
    elif case is None:
        remedy = "name the cases and their goal states with --cases"
    elif can_be_graded(case):
        remedy = "its case has checks that only `outlay run` can make, so record `passed`"
    else:
        remedy = "give its case a goal_state with a field that is not ignored"
    raise OutlayError("the run has no verdict and nothing to grade it by", remedy)


def _spend(row: _Row, pricer: Pricer) -> Spend:
    amount = row.get("cost")
    if row.keys().isdisjoint(_TOKENS):
        return pricer.spend(None, reported=amount)
    fresh, read, written, output = map(row.get, _TOKENS)
    tokens = Tokens(fresh or 0, read or 0, written or 0, 0, output or 0)
    if fresh is None or output is None:
        return replace(pricer.spend(None, reported=amount), tokens=tokens)
    return pricer.spend(tokens, row.get("model") or "", row.get("started_at") or row.get("finished_at"), amount)
