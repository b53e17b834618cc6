"""The files of the original estimator, `ai-native-estimator` in the Aria plugin, which Outlay keeps using.

They are its settings in `.aria/config.json`, its watermark, and the lines of Claude Code's transcripts that its
records name by uuid. The history's own format is in `cycles`.
"""

import json
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import dropwhile, takewhile
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec

from outlay.core.dates import format_instant
from outlay.core.errors import OutlayError, Problem, quoted
from outlay.files.text import StrPath, read_text, write_whole

CONFIG = ".aria/config.json"
HISTORY = ".aria/estimator/variance.jsonl"
WATERMARK = ".aria/estimator/watermark.json"

CLOCK_SLACK = timedelta(days=1)
"""How far ahead a time may be before its clock is taken to be wrong."""

_SECTION = "ai_native_estimator"
_SEEDS = {"L1": 30_000, "L2": 150_000, "L3": 500_000}
_OTHER_SEED = 200_000
_MAX_JSON_BYTES = 16 << 20
_Whole = Annotated[int, msgspec.Meta(ge=1, lt=10**18)]
_Positive = Annotated[float, msgspec.Meta(gt=0, lt=1e18)]
_SETTING_RULES = {
    "enabled": (bool, "true or false"),
    "min_samples": (_Whole, "a whole number from 1"),
    "window": (_Whole, "a whole number from 1"),
    "bootstrap_seed": (dict, "an object"),
}


class Settings(NamedTuple):
    enabled: bool = True
    min_samples: int = 3
    window: int = 10
    bootstrap_seed: Mapping[str, float | None] = {}

    def bootstrap(self, level: int) -> float:
        return self.bootstrap_seed.get(f"L{level}") or _SEEDS.get(f"L{level}", _OTHER_SEED)


def project_folder(root: StrPath) -> Path:
    """`root`, except that `.` is the nearest folder, from this one up, that has `.aria` or `.git`.

    A capture takes the whole repository's requests, so one made in a subfolder must not start a second history there.
    """
    if os.fspath(root) == ".":
        with suppress(FileNotFoundError):  # the working folder may have been removed
            here, home = Path.cwd(), Path(os.path.realpath(os.path.expanduser("~")))
            for folder in takewhile(lambda folder: folder != home, (here, *here.parents)):
                if os.path.exists(folder / ".aria") or os.path.exists(folder / ".git"):
                    return Path(os.path.relpath(folder))
    return Path(root)


def read_settings(root: StrPath, warnings: list[str]) -> Settings:
    """The project's settings. A value that cannot be used gets its default, and a warning."""
    path = project_folder(root) / CONFIG

    def checked(name: str, value: object, kind: Any, wanted: str) -> Any:
        try:
            return msgspec.convert(value, kind | None, strict=isinstance(value, str))  # 3.0 is 3, and "3" is not
        except msgspec.ValidationError:
            warnings.append(str(Problem(f"{name} is {quoted(value)}, not {wanted}", "using the default", path)))
            return None

    config = _read_object(path, "using the defaults", warnings) or {}
    section = checked(_SECTION, config.get(_SECTION), dict, "an object") or {}
    chosen = {name: checked(name, section.get(name), *rule) for name, rule in _SETTING_RULES.items()}
    chosen["bootstrap_seed"] = {
        level: checked(f"bootstrap_seed.{level}", seed, _Whole | _Positive, "a positive number")
        for level, seed in (chosen["bootstrap_seed"] or {}).items()
    }
    return Settings(**{name: value for name, value in chosen.items() if value is not None})


def _read_object(path: Path, otherwise: str, warnings: list[str]) -> dict[str, Any] | None:
    """A file's JSON object. None if it is missing, or, with a warning that ends in `otherwise`, unusable."""
    try:
        value = json.loads(read_text(path, _MAX_JSON_BYTES))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, OutlayError, ValueError, RecursionError):
        value = None
    if isinstance(value, dict):
        return value
    warnings.append(str(Problem("the file cannot be read as a JSON object", otherwise, path)))
    return None


def describe(error: OSError) -> str:
    """The error as a warning that names the file."""
    return str(Problem((error.strerror or str(error)).lower(), file=error.filename))


class Watermark(NamedTuple):
    """The last line that was captured. Outlay keeps it current, and starts from it when there are no claims."""

    last_uuid: str | None = None
    last_timestamp: datetime | None = None
    session_id: str | None = None
    transcript_path: str | None = None


def read_watermark(root: StrPath, warnings: list[str]) -> Watermark:
    """The project's watermark; an empty one if there is none to use."""
    path, otherwise = project_folder(root) / WATERMARK, "going by the claims and the history"
    content = _read_object(path, otherwise, warnings)
    if content is None:
        return Watermark()
    uuid, time, session, transcript = (
        value if isinstance(value, str) else None for value in map(content.get, Watermark._fields)
    )
    instant = parse_instant(time)
    if not instant and uuid is None:
        cause = "the watermark names no line or time"
    elif instant and is_in_the_future(instant):
        cause = "the watermark is in the future"
    else:
        return Watermark(uuid, instant, session, transcript)
    warnings.append(str(Problem(cause, otherwise, path)))
    return Watermark()


def write_watermark(root: StrPath, mark: Watermark) -> None:
    content = mark._asdict() | {"last_timestamp": mark.last_timestamp and format_instant(mark.last_timestamp)}
    path = project_folder(root) / WATERMARK
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, json.dumps(content, indent=2, ensure_ascii=False).encode(errors="replace") + b"\n")


def parse_instant(text: object) -> datetime | None:
    """The instant that `text` gives in ISO 8601, or None. One without a zone is in UTC."""
    try:
        instant = datetime.fromisoformat(text) if isinstance(text, str) else None
        return instant and instant.replace(tzinfo=instant.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        return None


def is_in_the_future(instant: datetime) -> bool:
    return instant - datetime.now(UTC) > CLOCK_SLACK


class _Message(msgspec.Struct, gc=False):
    id: str | None = None


class _Record(msgspec.Struct, gc=False):
    type: str
    uuid: str
    message: _Message
    timestamp: str | None = None


_decode = msgspec.json.Decoder(_Record).decode


def find_transcripts(sessions: Collection[str]) -> Iterator[Path]:
    """The sessions' main files, where they survive."""
    import glob

    from outlay.logs.agents import AGENTS

    pattern = f"*/{glob.escape(next(iter(sessions)))}.jsonl" if len(sessions) == 1 else "*/*.jsonl"
    for folder in AGENTS["claude"].roots(os.environ):
        yield from (path for path in Path(folder).glob(pattern) if path.stem in sessions)


def last_line_of(path: Path, first_uuid: str) -> tuple[str, datetime | None] | None:
    """The uuid and time of the last line of the response that begins with the line `first_uuid`."""
    first = last = None
    for record in _responses(path, first_uuid.encode()):
        if first is None and record.uuid == first_uuid:
            first = last = record
        elif first and first.message.id and record.message.id == first.message.id:
            last = record
    return (last.uuid, parse_instant(last.timestamp)) if last else None


def instants_of(paths: Iterable[Path], uuids: Collection[str]) -> dict[str, datetime]:
    """When each of the lines `uuids` was written, for those that are found."""
    found = {}
    for path in paths:
        for record in _responses(path):
            if record.uuid in uuids and (instant := parse_instant(record.timestamp)):
                found[record.uuid] = instant
    return found


def _responses(path: Path, start: bytes = b"") -> Iterator[_Record]:
    """Assistant lines, from the first line that holds `start`. What cannot be read is the ledger's to report."""
    try:
        with open(path, "rb", buffering=1 << 20) as file:
            for line in dropwhile(lambda line: start not in line, file):
                if b'"assistant"' in line:
                    with suppress(ValueError, RecursionError):
                        if (record := _decode(line)).type == "assistant":
                            yield record
    except OSError:
        return
