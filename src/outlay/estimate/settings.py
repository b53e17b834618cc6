"""The estimator's files in a project, and its part of `.aria/config.json`."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import Any

from outlay.core.errors import OutlayError, Problem, quoted
from outlay.files.text import StrPath, read_text

CONFIG = ".aria/config.json"
HISTORY = ".aria/estimator/variance.jsonl"
WATERMARK = ".aria/estimator/watermark.json"

_SECTION = "ai_native_estimator"
_SEEDS = {"L1": 30_000, "L2": 150_000, "L3": 500_000}
_OTHER_SEED = 200_000
_MAX_JSON_BYTES = 16 << 20


@dataclass(frozen=True, slots=True)
class Settings:
    enabled: bool = True
    min_samples: int = 3
    window: int = 10
    bootstrap_seed: Mapping[str, float] = field(default_factory=dict)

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
    """A value that cannot be used gets its default, and a warning."""
    path = project_folder(root) / CONFIG

    def usable(name: str, value: Any, good: bool, wanted: str) -> bool:
        if not good and value is not None:
            warnings.append(str(Problem(f"{name} is {quoted(value)}, not {wanted}", "using the default", path)))
        return good

    section = (read_object(path, "using the defaults", warnings) or {}).get(_SECTION)
    if not usable(_SECTION, section, isinstance(section, dict), "an object"):
        return Settings()
    assert section is not None
    chosen: dict[str, Any] = {}
    enabled = section.get("enabled")
    if usable("enabled", enabled, enabled in (True, False), "true or false"):
        chosen["enabled"] = bool(enabled)
    for name in ("min_samples", "window"):
        value = section.get(name)
        if usable(name, value, _is_positive(value) and value % 1 == 0, "a whole number from 1"):
            chosen[name] = int(value)
    seeds = section.get("bootstrap_seed")
    if usable("bootstrap_seed", seeds, isinstance(seeds, dict), "an object"):
        chosen["bootstrap_seed"] = {
            level: seed
            for level, seed in seeds.items()
            if usable(f"bootstrap_seed.{level}", seed, _is_positive(seed), "a positive number")
        }
    return Settings(**chosen)


def read_object(path: Path, otherwise: str, warnings: list[str]) -> dict[str, Any] | None:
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
    return str(Problem((error.strerror or str(error)).lower(), file=error.filename))


def _is_positive(value: Any) -> bool:
    return type(value) in (int, float) and 0 < value < 1e18
