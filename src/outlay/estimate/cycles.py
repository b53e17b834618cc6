"""The history file: one JSON record a line, a cycle each. Lines that are not changed keep every byte."""

import io
import json
import operator
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, BinaryIO, Literal

import msgspec

from outlay.core.errors import Problem
from outlay.core.money import Cost
from outlay.core.words import count, some
from outlay.estimate.aria import HISTORY, describe, project_folder
from outlay.files.text import StrPath, replacing

FORMAT = 1
"""The `format` key of a record that Outlay counted. The original estimator's records have none."""
LARGEST = 10**18

Counting = Literal["corrected", "original"]
"""How a cycle was counted: each request once, or by the original estimator's sum of transcript lines."""
Record = dict[str, Any]

_Count = Annotated[int, msgspec.Meta(ge=0, le=LARGEST)]
_Amount = _Count | Annotated[float, msgspec.Meta(ge=0, le=LARGEST)]
_Signed = (
    Annotated[int, msgspec.Meta(ge=-LARGEST, le=LARGEST)] | Annotated[float, msgspec.Meta(ge=-LARGEST, le=LARGEST)]
)


class StoredCost(msgspec.Struct, frozen=True, gc=False):
    known: Decimal
    unknown: _Count = 0

    def __post_init__(self) -> None:
        if not (self.known.is_finite() and self.known >= 0 and -30 < self.known.adjusted() < 18):
            raise ValueError("not an amount")


class Attention(msgspec.Struct, frozen=True, gc=False):
    """The human's part in a cycle. It is never added to tokens or to wall-clock time."""

    prompts: _Count
    estimated_minutes: _Amount

    def to_json(self) -> dict[str, float]:
        return msgspec.structs.asdict(self)


class Cycle(msgspec.Struct, frozen=True, gc=False):
    """The parts of a record that are computed with."""

    cycle_id: str | None = None
    spec: str | None = None
    spec_level: int | None = None
    captured_at: str | None = None
    uuid_range: tuple[str | None, ...] | None = None
    n_turns: int | None = None
    n_tasks: int | None = None
    work_metric: _Amount | None = None
    """Output plus cache-write tokens."""
    wall_clock_seconds: _Signed | None = None
    """Calendar time, which says nothing of effort."""
    format: int | None = None
    ended_at: str | None = None
    stored_cost: StoredCost | None = msgspec.field(default=None, name="cost")
    attention: Attention | None = None
    incomplete: _Count = 0
    """Requests whose output is a lower bound, which makes the work and the cost floors."""

    @property
    def counting(self) -> Counting:
        return "corrected" if self.format else "original"

    @property
    def identity(self) -> tuple[object, ...] | None:
        """What tells one of Outlay's captures from another, even after its name or level was edited."""
        return (self.captured_at, self.uuid_range) if self.format and self.captured_at and self.uuid_range else None

    @property
    def cost(self) -> Cost:
        """The list price. The original's records have none."""
        stored = self.stored_cost
        return Cost(stored.known, stored.unknown) if stored else Cost(unknown=1)


_SURELY_PLAIN_BYTES = 4000  # too short to hold an integer past Python's limit of 4,300 digits
_decode = msgspec.json.Decoder(Cycle, strict=False).decode


@dataclass(frozen=True, slots=True)
class CycleFile:
    path: Path
    lines: Sequence[bytes]
    """Every line, with its line end."""
    cycles: Mapping[int, Cycle]
    """The cycles, by position in `lines`."""

    def record(self, position: int) -> Record:
        """A cycle's whole record, with the keys that Outlay does not know."""
        record: Record = json.loads(self.lines[position])
        return record

    def save(self, changed: Mapping[int, Record], added: Sequence[Record] = ()) -> None:
        """Replace the file in one step, so that no reader ever sees half a record."""
        lines = list(self.lines)
        for position, record in changed.items():
            lines[position] = encode(record) + b"\n"
        if lines and not lines[-1].endswith(b"\n"):
            lines.append(b"\n")
        lines += [encode(record) + b"\n" for record in added]
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(self.path) as file:
            file.writelines(lines)


def load_cycles(root: StrPath, warnings: list[str], *, will_save: bool = True) -> CycleFile:
    """The history with its lines. If the caller `will_save` it, a file that cannot be read raises `OSError`."""
    path = project_folder(root) / HISTORY
    with open(path, "rb") if will_save and path.exists() else _open_or_empty(root, warnings) as file:
        lines = list(_lines_of(file))
    return CycleFile(path, lines, _without_repeats(dict(_parse(lines, root, warnings))))


def read_cycles(root: StrPath, warnings: list[str]) -> list[Cycle]:
    """The cycles alone, in file order."""
    with _open_or_empty(root, warnings) as file:
        return list(_without_repeats(dict(_parse(_lines_of(file), root, warnings))).values())


def stream_records(root: StrPath, warnings: list[str]) -> Iterator[Record]:
    """The cycles' whole records. The file is read twice, so that neither its lines nor its cycles are held."""
    with _open_or_empty(root, warnings) as file:
        kept = _positions_to_keep(_parse(_lines_of(file), root, warnings))
        file.seek(0)
        yield from (json.loads(line) for position, line in enumerate(_lines_of(file)) if position in kept)


def _open_or_empty(root: StrPath, warnings: list[str]) -> BinaryIO:
    try:
        return open(project_folder(root) / HISTORY, "rb", buffering=1 << 20)
    except OSError as error:
        if not Path(root).is_dir():
            warnings.append(str(Problem("no such folder", "check --project-root", root)))
        elif not isinstance(error, FileNotFoundError):
            warnings.append(f"{describe(error)}; going on without a history")
        return io.BytesIO()


def _lines_of(file: BinaryIO) -> Iterator[bytes]:
    if first := file.readline():
        yield first.removeprefix(BOM_UTF8)
    yield from file


def _parse(lines: Iterable[bytes], root: StrPath, warnings: list[str]) -> Iterator[tuple[int, Cycle]]:
    """Each cycle, after its line's position. The corrupt lines are named in one warning."""
    corrupt = []
    for position, line in enumerate(lines):
        try:
            if not line.isascii() or len(line) > _SURELY_PLAIN_BYTES:
                json.loads(line)  # the decoder checks neither the text nor the numbers of keys that it skips
            yield position, _decode(line)
        except (ValueError, RecursionError):
            if line.strip():
                corrupt.append(position + 1)
    if corrupt:
        others = f" ({count(len(corrupt), 'line')}: {some([*map(str, corrupt)])})" if corrupt[1:] else ""
        cause = f"corrupt line, kept in the file but not used{others}"
        warnings.append(str(Problem(cause, "mend or delete it", project_folder(root) / HISTORY, corrupt[0])))


def _positions_to_keep(cycles: Iterable[tuple[int, Cycle]]) -> set[int]:
    """A git merge can leave two lines of one capture. Only the one with more work is kept."""
    best: dict[int, tuple[float, int]] = {}
    for position, cycle in cycles:
        capture, work = hash((cycle.cycle_id, cycle.identity or position)), cycle.work_metric or 0
        if capture not in best or work > best[capture][0]:
            best[capture] = work, position
    return {position for _, position in best.values()}


def _without_repeats(cycles: dict[int, Cycle]) -> dict[int, Cycle]:
    if len({cycle.cycle_id for cycle in cycles.values()}) == len(cycles):
        return cycles
    return {position: cycles[position] for position in sorted(_positions_to_keep(cycles.items()))}


def whole_or_none(number: int | None) -> int | None:
    """The number as an `int`. Text such as `"2"` raises `TypeError`, since it would be a level of its own."""
    return None if number is None else operator.index(number)


def encode(record: Record) -> bytes:
    return json.dumps(record, ensure_ascii=False).encode(errors="replace")


def as_cycle(record: Record) -> Cycle:
    return _decode(encode(record))
