import pytest

from tests.api.console.browser import chromium
from tests.worker.desktop.conftest import hurried, lease_as, peer  # noqa: F401


@pytest.fixture
async def browser(deploy):
    """A script error, a policy violation or a request to another host fails the test."""
    async with chromium() as started:
        yield started
    assert started.faults == []
