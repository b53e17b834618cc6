import threading

import pytest

from tests.meter.rig import Rig
from tests.mock_vendor import MockVendor


@pytest.fixture
def rig():
    with MockVendor() as vendor:
        rig = Rig(vendor)
        yield rig
        rig.close()


@pytest.fixture
def hold():
    event = threading.Event()
    yield event
    event.set()
