"""A suite's cases as pytest tests: `pytest --outlay suite.yaml`.

pytest loads this in every project that has Outlay installed, so without the flag it imports and collects nothing.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pytest


def pytest_addoption(parser: "pytest.Parser") -> None:
    add = parser.getgroup("outlay").addoption
    add("--outlay", action="store_true", help="run the Outlay suites that are named as arguments, which costs money")
    add("--outlay-repeats", metavar="K", type=int, help="run each case K times, in place of the suite's repeats")


def pytest_configure(config: "pytest.Config") -> None:
    if config.option.outlay:
        config.option.dist = "no"  # each pytest-xdist worker would pay for the round, which is concurrent already
        config.pluginmanager.import_plugin("outlay.pytest_plugin.collect")
