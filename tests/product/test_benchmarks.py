"""The benchmarks still run, and their own checks of the totals hold. No time is judged here."""

import subprocess
import sys

import pytest

from benchmarks.__main__ import FEATURES, HERE


@pytest.mark.skipif(sys.platform == "win32", reason="they measure memory with wait4")
@pytest.mark.parametrize("feature", sorted(set(FEATURES) - {"ray"}))
def test_a_benchmark_runs_at_its_small_size(feature, home):
    flags = ("--sizes", "small", "--repeats", "1", "--seed", "1", "--peers", home)
    argv = [sys.executable, "-m", "benchmarks", feature, *flags]
    done = subprocess.run(argv, cwd=HERE.parent, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    assert done.stdout.count("\n| ") > 1
