"""Copies a starter's files.

A starter is a folder beside this module with a `_starter.txt`, which is not copied. Its first line says what the
starter is, and the rest what to do next. A name that begins `dot-` is written with a dot, as packaging drops some
dotfiles.
"""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from outlay.core.errors import OutlayError, quoted
from outlay.core.words import choose_from
from outlay.files.output import write_files
from outlay.files.text import StrPath

_HERE = Path(__file__).parent
_ABOUT = "_starter.txt"


@dataclass(frozen=True, slots=True)
class Started:
    name: str
    folder: Path
    files: tuple[Path, ...]
    next_steps: str
    """What to do, from inside `folder`."""

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"folder": str(self.folder), "files": list(map(str, self.files))}


def starters() -> dict[str, str]:
    """What each starter is, by name."""
    return {about.parent.name: _about(about.parent)[0] for about in sorted(_HERE.glob(f"*/{_ABOUT}"))}


def init(name: str, folder: StrPath = ".", *, force: bool = False) -> Started:
    """Write the starter `name` into `folder`. Nothing is written if that would replace another file, unless `force`."""
    if name not in starters():
        raise OutlayError(f"no starter {quoted(name)}", choose_from(name, starters()))
    source, files = _HERE / name, {}
    for path in sorted(source.rglob("*")):
        parts = path.relative_to(source).parts
        if path.is_file() and path.name != _ABOUT and "__pycache__" not in parts:
            files[Path(folder, *map(_dotted, parts))] = path.read_bytes()
    write_files(files, force)
    return Started(name, Path(folder), tuple(files), _about(source)[1])


def _about(source: Path) -> tuple[str, str]:
    what, _, next_steps = (source / _ABOUT).read_text(encoding="utf-8").partition("\n")
    return what, next_steps.strip("\n")


def _dotted(name: str) -> str:
    return "." + name.removeprefix("dot-") if name.startswith("dot-") else name
