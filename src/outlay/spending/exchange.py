"""The export format: a flat row for each request, the same in JSONL, CSV and Parquet."""

import os
import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from decimal import Decimal
from functools import partial
from itertools import islice
from operator import attrgetter
from typing import Annotated, Any, BinaryIO, Final, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from outlay.core.errors import OutlayError, Problem, Problems
from outlay.files.jsonl import MAX_LINE_BYTES
from outlay.files.spreadsheet import to_csv, unescape_formula
from outlay.files.table import open_table
from outlay.files.text import StrPath
from outlay.ledger.projects import project_name
from outlay.logs.findings import MAX_COUNT, RequestContext

FORMAT: Final = 1
KINDS: Final = ("request", "search", "excess")
BATCH_ROWS = 20_000
MAX_BILLED_USD = 10**6

Count = Annotated[int, Meta(ge=0, le=MAX_COUNT)]
Item = TypeVar("Item")


class Exported(Struct, gc=False):
    format: Annotated[int, Meta(ge=1, le=FORMAT)]
    id: Annotated[str, Meta(min_length=16, max_length=16)]
    at: Annotated[datetime, Meta(tz=True)]
    source: Annotated[str, Meta(min_length=1)]
    agent: str
    project: str
    branch: str
    session: str
    model: str
    provider: str
    tier: str
    region: str
    input: Count
    cache_read: Count
    cache_write_5m: Count
    cache_write_1h: Count
    output: Count
    searches: Count
    list_cost_usd: Any
    """A decimal string, or None if unpriced. It is for other tools: a merge prices the tokens by its own book."""
    kind: Literal["request", "search", "excess"]
    subagent: bool
    copy: bool
    incomplete: bool
    unsplit: bool
    reader: Count
    """The version of the reader that counted it."""
    billed_usd: Decimal | None = None
    """What Cursor charged. Older exports have no such column."""

    def __post_init__(self) -> None:
        if self.billed_usd is not None and not (self.billed_usd.is_finite() and 0 <= self.billed_usd <= MAX_BILLED_USD):
            raise ValueError("billed_usd is no amount that a request could cost")


COLUMNS = Exported.__struct_fields__
_TEXT_COLUMNS = COLUMNS[COLUMNS.index("source") : COLUMNS.index("input")]
EXTENSIONS = {".jsonl": "jsonl", ".ndjson": "jsonl", ".csv": "csv", ".parquet": "parquet"}
_REMEDY = "export it again with `outlay export`"
_SAME_TEXTS = "agent", "session", "branch", "provider", "tier", "region"
_SAME_FLAGS = "subagent", "copy", "unsplit"
context_key = attrgetter(*_SAME_TEXTS, *_SAME_FLAGS, "source", "model", "project", "kind", "reader")
"""The columns that the rows of one context share."""
_FOLDERS = re.compile(r"^(~|[A-Za-z]:)?[/\\](.*[/\\])?")
"""Those of an absolute path. A local server may name its model by the file's."""


def context_columns(context: RequestContext, label: str, project: str) -> dict[str, Any]:
    """What a context's rows have in common when they are exported."""
    return {
        **{name: getattr(context, name) for name in _SAME_TEXTS},
        **{name: bool(getattr(context, name)) for name in _SAME_FLAGS},
        "format": FORMAT,
        "source": context.source or label,
        "model": _FOLDERS.sub("", context.model),
        "project": project,
        "kind": KINDS[context.kind],
        "reader": context.version,
    }


def context_of(row: Exported) -> RequestContext:
    """The context that a row gets when it is merged."""
    return RequestContext(
        **{name: getattr(row, name) for name in (*_SAME_TEXTS, *_SAME_FLAGS, "source", "model")},
        cwd=project_name(row.project) if os.path.isabs(row.project) else row.project,
        kind=KINDS.index(row.kind),
        version=row.reader,
    )


def format_of(path: StrPath) -> str:
    format = EXTENSIONS.get(os.path.splitext(path)[1].lower())
    if format is None:
        raise OutlayError("the name does not give the format", "end it in .jsonl, .csv or .parquet", path)
    if format == "parquet":
        from importlib.util import find_spec

        if not find_spec("pyarrow"):
            raise OutlayError("Parquet needs PyArrow", "install outlay[parquet], or use .jsonl or .csv", path)
    return format


def batches(items: Iterable[Item]) -> Iterator[list[Item]]:
    rest = iter(items)
    while batch := list(islice(rest, BATCH_ROWS)):
        yield batch


def write_rows(file: BinaryIO, format: str, rows: Iterable[Exported]) -> int:
    """As JSONL or CSV. Returns the number of requests."""
    requests, encoder = 0, msgspec.json.Encoder()
    if format == "csv":
        file.write(to_csv([COLUMNS]).encode())
    for batch in batches(rows):
        requests += sum(row.kind == "request" for row in batch)
        if format == "csv":
            file.write(to_csv(row.values() for row in msgspec.to_builtins(batch)).encode())
        else:
            file.write(encoder.encode_lines(batch))
    return requests


def read_rows(path: StrPath, problems: Problems) -> Iterator[tuple[int, Exported]]:
    """Each row with its line or row number. Bad ones go to `problems`."""
    format = format_of(path)
    if format == "jsonl":
        return _read_jsonl(path, problems)
    return _converted(_read_csv(path, problems) if format == "csv" else _read_parquet(path), path, problems)


def _converted(rows: Iterable[tuple[int, object]], path: StrPath, problems: Problems) -> Iterator[tuple[int, Exported]]:
    for number, cells in rows:
        try:
            yield number, msgspec.convert(cells, Exported, strict=False)
        except msgspec.ValidationError as error:
            _refuse(error, path, number, problems)


def _refuse(error: Exception, path: StrPath, number: int, problems: Problems) -> None:
    if str(error) == f"Expected `int` <= {FORMAT} - at `$.format`":
        raise OutlayError("the export is in a format that this Outlay does not know", "upgrade Outlay", path, number)
    problems.add(Problem(f"not a row of an export ({str(error).replace('$.', '')})", _REMEDY, path, number))


def _read_jsonl(path: StrPath, problems: Problems) -> Iterator[tuple[int, Exported]]:
    decode = msgspec.json.Decoder(Exported, strict=False).decode
    with open(path, "rb") as file:
        for number, line in enumerate(iter(partial(file.readline, MAX_LINE_BYTES), b""), 1):
            try:
                yield number, decode(line.removeprefix(b"\xef\xbb\xbf"))
            except (ValueError, RecursionError) as error:
                if b"\0" in line:
                    raise OutlayError("the file is not UTF-8", "save it as UTF-8", path, number) from None
                if not line.isspace():
                    _refuse(error, path, number, problems)


def _read_csv(path: StrPath, problems: Problems) -> Iterator[tuple[int, dict[str, Any]]]:
    with open_table(path, COLUMNS[:-1], COLUMNS[-1:], encoding="utf-8") as table:
        for number, written in table.rows(problems):
            cells = {name: cell.strip() for name, cell in written.items()}
            texts = {name: unescape_formula(cells[name]) for name in _TEXT_COLUMNS}
            yield number, cells | texts | {"billed_usd": cells.get("billed_usd") or None}


def _read_parquet(path: StrPath) -> Iterator[tuple[int, dict[str, Any]]]:
    import pyarrow
    from pyarrow.parquet import ParquetFile

    with open(path, "rb") as file:
        try:
            pieces = ParquetFile(file, pre_buffer=False).iter_batches(BATCH_ROWS // 4, use_threads=False)
            yield from enumerate((row for piece in pieces for row in _as_dicts(piece)), 1)
        except (pyarrow.ArrowException, OSError, OverflowError) as error:
            raise OutlayError(f"not a readable Parquet file ({error})", _REMEDY, path) from None


def _as_dicts(piece: Any) -> Iterator[dict[str, Any]]:
    """`to_pylist`, without the columns that a merge does not use, of which the decimals are slow to make."""
    unused = {"list_cost_usd": None} if "list_cost_usd" in piece.schema.names else {}
    names = [name for name in piece.schema.names if name in COLUMNS and name not in unused]
    for values in zip(*(piece[name].to_pylist() for name in names), strict=True):
        yield dict(zip(names, values, strict=True), **unused)
