"""Writing to a file that the user names. Every command follows the one rule in `check_output`."""

import os
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import BinaryIO

from outlay.core.errors import OutlayError, Problems
from outlay.files.stores import refuse_store
from outlay.files.text import StrPath, replacing

_END_BYTES = 64 << 10


def check_output(path: StrPath, is_earlier_output: Callable[[Path], bool], force: bool) -> None:
    """Raise unless `path` may be written. Call this before doing any work.

    A file is replaced only if it is empty, or is the command's earlier output, or with `force`. A store of Outlay's
    never is. A symbolic link is judged by its target. A pipe or a terminal holds nothing to lose.
    """
    refuse_store(path)
    file = Path(path)
    if file.is_dir():
        raise OutlayError("this is a folder", "name a file", path)
    if force or _descriptor_of(path) is not None:
        return
    if file.is_block_device() or (file.is_file() and file.stat().st_size and not is_earlier_output(file)):
        cause = "it exists and differs from what this command writes, so nothing was written"
        raise OutlayError(cause, "choose another name, or replace it with --force", path)


def check_folder_of(path: StrPath) -> None:
    """Raise unless a file can be made at `path`, so that no work is done for an output that has nowhere to go."""
    if is_stream(path):
        return
    folder = os.path.dirname(os.path.realpath(path))
    if not os.path.isdir(folder):
        raise OutlayError("there is no such folder for this file", "create it", path)
    if not os.access(folder, os.W_OK):
        raise OutlayError("its folder cannot be written", "name another", path)


def is_stream(path: StrPath) -> bool:
    """Whether `path` is a pipe, a device or an open descriptor, which is written to and never replaced."""
    return _descriptor_of(path) is not None or (os.path.exists(path) and not os.path.isfile(path))


def open_output(path: StrPath) -> AbstractContextManager[BinaryIO]:
    """Open a path that passed `check_output`. `/dev/stdout` is written as stdout is, so `>> log` keeps its lines."""
    descriptor = _descriptor_of(path)
    return replacing(path) if descriptor is None else open(descriptor, "wb", closefd=False)


def write_files(files: Mapping[Path, bytes], force: bool) -> None:
    """Write all of `files`, or none if `check_output` refuses one.

    This is for files that people go on to edit, so only the very same content counts as earlier output.
    """

    def is_same(path: Path) -> bool:
        return path.is_file() and path.stat().st_size == len(files[path]) and path.read_bytes() == files[path]

    problems = Problems()
    for path in files:
        try:
            check_output(path, is_same, force)
        except OutlayError as error:
            problems.add(*error.problems)
    problems.check()
    new = [path for path in files if not os.path.lexists(path)]
    try:
        for path, content in files.items():
            if not is_same(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                with open_output(path) as file:
                    file.write(content)
    except BaseException:
        for path in new:
            with suppress(OSError):
                path.unlink()
        raise


def read_ends(path: Path) -> tuple[str, str]:
    """The start and the end of a text file of any size, by which to recognise it. A short file is whole in both."""
    with open(path, "rb") as file:
        start = file.read(_END_BYTES)
        file.seek(max(0, path.stat().st_size - _END_BYTES))
        first, last = (part.decode("utf-8-sig", "replace").replace("\r\n", "\n") for part in (start, file.read()))
    return first, last.rstrip()


def _descriptor_of(path: StrPath) -> int | None:
    """The open descriptor that `path` stands for, as `/dev/stdout` does for 1 and `/dev/fd/3` for 3."""
    folder, name = os.path.split(os.path.abspath(path))
    if folder in ("/dev/fd", "/proc/self/fd") and name.isdecimal() and os.path.exists(path):
        return int(name)
    for descriptor in (1, 2):
        with suppress(OSError):
            if os.path.islink(path) and os.path.samestat(os.stat(path), os.fstat(descriptor)):
                return descriptor
    return None
