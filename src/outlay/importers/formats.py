"""Tells which program wrote a file or folder of results, by its contents, and hands it to that reader."""

import codecs
import re
from collections.abc import Collection, Sequence, Set
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from outlay.core.errors import OutlayError
from outlay.core.plan import Case
from outlay.core.round import Round
from outlay.core.words import some
from outlay.files.jsonl import MAX_LINE_BYTES, parse_json
from outlay.files.table import SEPARATORS, column_key
from outlay.importers.runs_file import Layout, read_runs_file


class Harness(NamedTuple):
    """A program whose results Outlay reads, and the signs of those results.

    Its module is imported only when a sign is found. Each of its functions returns a round, or None if the sign misled.
    """

    name: str
    module: str
    keys: Sequence[Set[str]] = ()
    """A JSON object with all the keys of one of these sets goes to `read(path, content)`."""
    item_keys: Sequence[Set[str]] = ()
    """So does a JSON array whose first item has them."""
    files: Sequence[str] = ()
    """A folder with a match for one of these globs goes to `read_folder(folder)`."""
    members: Sequence[str] = ()
    """A ZIP archive with one of these members goes to `read_archive(path, archive)`."""


HARNESSES = (
    Harness("Inspect", "inspect_ai", keys=[{"eval", "version"}], members=["header.json", "_journal/start.json"]),
    Harness("promptfoo", "promptfoo", keys=[{"results", "evalId"}, {"results", "shareableUrl"}]),
    Harness("pydantic-evals", "pydantic_evals", keys=[{"name", "cases"}]),
    Harness("Harbor", "harbor", keys=[{"n_total_trials"}, {"trial_name"}], files=["result.json"]),
    Harness("tau-bench", "tau_bench", item_keys=[{"task_id", "reward"}]),
    Harness("tau2-bench", "tau2_bench", keys=[{"info", "tasks"}], files=["simulations"]),
    Harness("the ticket clarifier", "clarifier", keys=[{"rows"}], files=["all.json", "*/run-[0-9]*/trajectory.json"]),
)

_UNKNOWN_REMEDY = (
    "give a round folder, a runs file (rows with `case` and `run`), or the results of "
    f"{', '.join(harness.name for harness in HARNESSES[:-1])} or {HARNESSES[-1].name}"
)
_WORKBOOK = ("this is a workbook", "save its sheet of runs as CSV")
_ZIP = (b"PK\x03\x04", b"PK\x05\x06")
_OTHER_BINARIES = {
    b"\xd0\xcf\x11\xe0": _WORKBOOK,
    b"\x1f\x8b": ("the file is compressed with gzip", "unpack it"),
    b"PAR1": ("this is a Parquet file", "write its runs as CSV or JSONL"),
    b"SQLite format 3\0": ("this is a SQLite database", "export the round as JSON, or its runs as CSV"),
}
_TABLES, _LINES = (".csv", ".tsv", ".txt"), (".jsonl", ".ndjson")


def read_results(path: Path, cases: Sequence[Case], encoding: str | None, judge: bool) -> Round:
    """The round in a harness's results or a runs file. The other arguments are for `read_runs_file`."""
    if path.is_dir():
        return _read_folder(path)
    found = (_read_first_line(path) or _read_document(path)) if path.is_file() else _layout_by_name(path)
    return found if isinstance(found, Round) else read_runs_file(path, cases, encoding, judge, found)


def _layout_by_name(path: Path) -> Layout:
    """For a pipe, which can be read only once, and for a file whose first line misleads."""
    return "table" if path.suffix.lower() in _TABLES else "lines"


def _read_first_line(path: Path) -> Round | Layout | None:
    """An archive's round, or how a runs file is laid out. None for one JSON document, which must be read whole."""
    with open(path, "rb") as file:
        first = file.readline(MAX_LINE_BYTES).removeprefix(codecs.BOM_UTF8)
        while first.isspace():
            first = file.readline(MAX_LINE_BYTES)
        has_more = bool(file.read(4096).strip())
    if first.startswith(_ZIP):
        return _read_archive(path)
    for magic, (cause, remedy) in _OTHER_BINARIES.items():
        if first.startswith(magic):
            raise OutlayError(cause, remedy, path)
    first, suffix = first.strip(), path.suffix.lower()
    if b"\0" in first and suffix in (".json", *_LINES):
        raise OutlayError("the file is not UTF-8", "save it as UTF-8", path)
    if not first.startswith((b"{", b"[")):
        names = set(map(column_key, re.split(f"[{SEPARATORS}]", first.decode(errors="replace"))))
        if "taskid" in names and names & {"attempt", "acceptanceid"} and "case" not in names:
            remedy = "give it to `outlay summarize --tasks CSV --attempts CSV`"
            raise OutlayError("this is a file of tasks or attempts, not a round", remedy, path)
        if suffix == ".json" and first:
            return None  # parsed whole, it gives one error and not one for each line
        return "lines" if suffix in (".json", *_LINES) else "table"
    if first.startswith(b"{") and first.endswith(b"}") and has_more:
        if b'"promptIdx"' in first and b'"testCase"' in first:
            raise OutlayError("promptfoo's JSONL holds no plan", "have it write `--output results.json`", path)
        return "lines"
    return None


def _read_document(path: Path) -> Round | Layout:
    from outlay.importers.harness import read_whole

    content = read_whole(path).removeprefix(codecs.BOM_UTF8)
    try:
        outline = _outline(content, path)
    except OutlayError:
        if path.suffix.lower() in (*_TABLES, *_LINES):  # a bad first row, or a title in brackets
            return _layout_by_name(path)
        raise
    is_list = isinstance(outline, list)
    first = next(iter(outline), {"case": None}) if is_list else outline
    keys: Collection[str] = first if isinstance(first, dict) else ()
    for harness in HARNESSES:
        has_keys = any(wanted <= set(keys) for wanted in (harness.item_keys if is_list else harness.keys))
        if has_keys and (round := _read_with(harness, "read", path, content)):
            return round
    if "case" in map(column_key, keys):
        return "document" if is_list or b"\n" in content.strip() else "lines"
    if path.suffix.lower() in _LINES and not is_list:
        return "lines"
    raise OutlayError(f"unknown format: JSON with {some(keys, 4) or 'no keys'}", _UNKNOWN_REMEDY, path)


def _outline(content: bytes, path: Path) -> Any:
    """The document, parsed no deeper than its keys where that is possible."""
    import msgspec

    try:
        return msgspec.json.decode(content, type=dict[str, msgspec.Raw] | list[dict[str, msgspec.Raw]])
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return parse_json(content, path, None)


def _read_with(harness: Harness, function: str, *arguments: object) -> Round | None:
    round: Round | None = getattr(import_module(f"outlay.importers.{harness.module}"), function)(*arguments)
    return round


def _read_archive(path: Path) -> Round:
    from outlay.importers.archive import open_archive

    with open_archive(path) as archive:
        names = set(archive.namelist())
        for harness in HARNESSES:
            if names.intersection(harness.members) and (round := _read_with(harness, "read_archive", path, archive)):
                return round
    if names & {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}:
        raise OutlayError(*_WORKBOOK, path)
    raise OutlayError("the archive is not an Inspect log", "unpack it, and name the results inside", path)


def _read_folder(folder: Path) -> Round:
    for harness in HARNESSES:
        has_files = any(next(folder.glob(pattern), None) for pattern in harness.files)
        if has_files and (round := _read_with(harness, "read_folder", folder)):
            return round
    inside = sorted(path.name for path in islice(folder.iterdir(), 1000) if not path.name.startswith("."))
    remedy = f"name one of the things in it ({some(inside, 3)}), or {_UNKNOWN_REMEDY}" if inside else _UNKNOWN_REMEDY
    raise OutlayError(
        "the folder is not a round that Outlay knows" if inside else "the folder is empty", remedy, folder
    )
