"""Outlives the runner, to end the agents that it leaves behind when it is killed.

Run as a script, it reads `+PID` and `-PID` lines. The pipe closes however the runner dies.
"""

import os
import signal
import sys


def kill_group(pid: int) -> None:
    """End what is left of the process group that `pid` led."""
    if sys.platform != "win32":
        try:  # noqa: SIM105  (contextlib would slow the guard's start)
            os.killpg(pid, signal.SIGKILL)
        except (ProcessLookupError, PermissionError):
            pass


def kill_tree(pid: int) -> None:
    """End a process, its group, and its descendants, those that started a group of their own included."""
    from contextlib import suppress

    import psutil

    family = []
    with suppress(psutil.Error):
        root = psutil.Process(pid)
        root.suspend()  # so that it starts no more while they are listed
        family = [root]
        family += root.children(recursive=True)
    kill_group(pid)
    for process in family:
        kill_group(process.pid)
        with suppress(psutil.Error):
            process.kill()


def main() -> None:
    living = set()
    for line in sys.stdin.buffer:
        if line.startswith(b"+"):
            living.add(int(line[1:]))
        else:
            living.discard(int(line[1:]))
    for pid in living:
        kill_tree(pid)


if __name__ == "__main__":
    main()
