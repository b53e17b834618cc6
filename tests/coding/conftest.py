import asyncio
import os
import tempfile

import pytest

from outlay.meter.server import Meter
from outlay.meter.upstreams import Upstreams
from outlay.runner.agent import Job, JobContext
from outlay.runner.coding.agent import run
from outlay.runner.processes import Processes
from outlay.runner.suite import load_suite
from tests.coding.suites import FILES, commit
from tests.meter.rig import Books
from tests.mock_vendor import MockVendor


@pytest.fixture
def repo(home):
    commit(home / "repo", FILES)
    return home / "repo"


@pytest.fixture
def vendor(monkeypatch):
    with MockVendor() as vendor:
        for name, value in vendor.environment().items():
            monkeypatch.setenv(name, value)
        yield vendor


@pytest.fixture
def attempt(home, repo, vendor, monkeypatch):
    """Run a suite's one case once, and see that it leaves no copy behind."""
    (scratch := home / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))

    async def main(suite):
        [configuration], [case] = suite.configurations.values(), suite.plan.cases
        environment = {**os.environ, **configuration.env}
        async with Meter() as meter, Processes() as processes:
            address = meter.open(Upstreams.of(environment), Books())
            setting = JobContext(configuration, suite.folder, environment, address.environment(), address, processes)
            return await run(Job("a", case, 1, 1, suite.timeout_seconds, suite.timeout_seconds), setting)

    def attempt(path, after_freezing=lambda: None):
        suite = load_suite(path)
        after_freezing()
        return asyncio.run(main(suite))

    yield attempt
    assert list(scratch.iterdir()) == []
