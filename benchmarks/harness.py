"""What every benchmark shares. A benchmark is a module with `measure(bench)`, which yields `Row`s."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

OUTLAY = str(Path(sys.executable).with_name("outlay"))
SCALES = {"small": 0.025, "usual": 1, "large": 10}

# A child inherits its parent's peak memory, so a small process stands between the benchmark and the command.
_WATCHER = """
import os, subprocess, sys, time
start = time.perf_counter()
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(time.perf_counter() - start, usage.ru_maxrss, os.waitstatus_to_exitcode(status))
"""


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_mb: float | None = None
    """Of the largest process."""


@dataclass(frozen=True)
class Row:
    job: str
    input: str
    command: Timing | None
    """Through the command line."""
    api: Timing | None = None
    """Through the Python API, imports excluded."""
    peer: str = ""
    peer_timing: Timing | None = None


@dataclass(frozen=True)
class Bench:
    folder: Path
    """An empty scratch folder, which is also the home folder of all that is timed."""
    size: str
    """One of `SCALES`."""
    seed: int
    peers: Path
    """Where `make peers` installed the other tools: `bin/` and `node_modules/`."""
    repeats: int = 3

    def scaled(self, usual: int) -> int:
        return max(1, round(usual * SCALES[self.size]))

    @property
    def environment(self) -> dict[str, str]:
        return {"HOME": str(self.folder), "PATH": os.environ["PATH"], "TZ": "UTC", "LANG": "C.UTF-8"}

    def command(
        self,
        *argv: object,
        before: Callable[[], object] = lambda: None,
        status: Sequence[int] = (0,),
        stdin: str = "",
        env: dict[str, str] | None = None,
    ) -> Timing:
        """The median time of a whole process. `before` runs untimed ahead of each repeat."""
        timings = []
        for _ in range(self.repeats):
            before()
            done = subprocess.run(
                [sys.executable, "-S", "-c", _WATCHER, *map(str, argv)],
                cwd=self.folder,
                env=self.environment | (env or {}),
                input=stdin,
                capture_output=True,
                text=True,
            )
            if done.returncode or int(done.stdout.split()[2]) not in status:
                raise RuntimeError(f"{argv} failed: {done.stdout} {done.stderr[-2000:]}")
            seconds, peak, _ = map(float, done.stdout.split())
            timings.append((seconds, peak / (2**20 if sys.platform == "darwin" else 2**10)))
        return Timing(median(seconds for seconds, _ in timings), max(peak for _, peak in timings))

    def call(self, function: Callable[[], object], before: Callable[[], object] = lambda: None) -> Timing:
        """The median time of a call in this process."""
        timings = []
        for _ in range(self.repeats):
            before()
            start = time.perf_counter()
            function()
            timings.append(time.perf_counter() - start)
        return Timing(median(timings))
