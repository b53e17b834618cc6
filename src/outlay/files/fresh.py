"""Writes files without replacing any."""

import os
from collections.abc import Mapping
from pathlib import Path

from outlay.core.errors import Problem, Problems


def write_fresh(files: Mapping[Path, bytes], remedy: str) -> None:
    """Write all of `files`, or none if one exists with other content. One that is already right is left alone."""
    problems = Problems()
    for path, content in files.items():
        if os.path.lexists(path) and not (path.is_file() and path.read_bytes() == content):
            problems.add(Problem("it exists and differs, so nothing was written", remedy, path))
    problems.check()
    written = []
    try:
        for path, content in files.items():
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                with open(path, "xb") as file:
                    written.append(path)
                    file.write(content)
    except BaseException as error:
        if isinstance(error, OSError) and written:
            error.filename = error.filename or os.fspath(written[-1])
        for path in written:
            path.unlink()
        raise
