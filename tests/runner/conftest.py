from functools import partial

import pytest

from tests.mock_vendor import MockVendor
from tests.runner.rig import write_suite


@pytest.fixture
def vendor(home, monkeypatch):
    """Bills 1,000 input and 100 output tokens a call, which is $0.0012 on gpt-5.4-mini."""
    with MockVendor() as vendor:
        for name, value in vendor.environment().items():
            monkeypatch.setenv(name, value)
        yield vendor


@pytest.fixture
def suite(home):
    return partial(write_suite, home / "suite")
