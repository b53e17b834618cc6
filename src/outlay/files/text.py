"""Reads a whole text file, and replaces a file in one step."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from outlay.core.errors import OutlayError

StrPath = str | os.PathLike[str]


def read_bytes(path: StrPath, max_bytes: int, remedy: str = "split it") -> bytes:
    with open(path, "rb") as file:
        content = file.read(max_bytes + 1)
    if len(content) > max_bytes:
        raise OutlayError(f"the file is over the limit of {max_bytes >> 20} MiB", remedy, path)
    return content


def read_text(path: StrPath, max_bytes: int) -> str:
    """A UTF-8 file's text, less any byte-order mark."""
    content = read_bytes(path, max_bytes)
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise OutlayError("the file is not UTF-8", "save it as UTF-8", path, line) from None


def write_whole(path: StrPath, content: bytes) -> None:
    """Replace a file in one step."""
    with replacing(path) as file:
        file.write(content)


@contextmanager
def replacing(path: StrPath) -> Iterator[BinaryIO]:
    """A temporary file that takes `path`'s place when closed, so that a kill or a full disk leaves the old one."""
    if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device
        with open(path, "wb") as file:
            yield file
        return
    target = Path(path).resolve()
    temporary = target.with_name(f".{target.name}.{os.urandom(4).hex()}.tmp")
    try:
        with open(temporary, "xb") as file:
            if target.exists():
                os.chmod(temporary, target.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        with suppress(OSError):  # it is in its place, or was never made
            temporary.unlink()
