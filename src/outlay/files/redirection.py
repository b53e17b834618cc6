"""Finds the files that the shell has sent this process's output to, as in `outlay run > log.txt`."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from stat import S_ISREG


def redirected_among(paths: Iterable[str]) -> Iterator[str]:
    """Those of `paths` that stdout or stderr goes to. `paths` is not read if neither goes to a file."""
    streams = []
    for descriptor in (1, 2):
        with suppress(OSError):  # it is closed
            if S_ISREG((stream := os.fstat(descriptor)).st_mode):
                streams.append(stream)
    for path in paths if streams else ():
        with suppress(OSError):
            found = os.stat(path)
            if any(os.path.samestat(found, stream) for stream in streams):
                yield path
