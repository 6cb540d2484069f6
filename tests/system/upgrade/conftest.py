from pathlib import Path

import pytest

from tests.rig.deployment import sandboxes, secret
from tests.system.upgrade.release import Release


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """All of these run in one process, so that the release is installed once."""
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):
            item.add_marker(pytest.mark.xdist_group("upgrade"))


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    return Release(tmp_path_factory.mktemp("release"))


@pytest.fixture
def yard(own_redis, deploy):
    """No process runs yet. It has a Redis to itself, where no other test's processes can be seen."""
    author = {"secret": secret("author"), "scopes": ["agents:write", "jobs:run"]}
    # The release knows no `network` setting.
    return deploy(own_redis.url, network=None, instances={"local": sandboxes(8)}, keys={"author": author})
