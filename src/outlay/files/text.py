"""Whole text files."""

import os

from outlay.core.errors import OutlayError
from outlay.files.draft import replacing

StrPath = str | os.PathLike[str]


def read_text(path: StrPath, max_bytes: int) -> str:
    """A UTF-8 file's text, less any byte-order mark."""
    with open(path, "rb") as file:
        content = file.read(max_bytes + 1)
    if len(content) > max_bytes:
        raise OutlayError(f"the file is over the limit of {max_bytes >> 20} MiB", "split it", path)
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise OutlayError("the file is not UTF-8", "save it as UTF-8", path, line) from None


def write_whole(path: StrPath, content: bytes) -> None:
    """Replace a file in one step, so that a kill or a full disk leaves the old one."""
    with replacing(path) as file:
        file.write(content)
