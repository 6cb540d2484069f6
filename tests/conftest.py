import gc
import signal

import pytest

from guestyard_cli import YOUNG_OBJECTS
from tests.rig.deployment import Deployment
from tests.rig.model_server import ModelServer
from tests.rig.redis_server import RedisServer
from tests.rig.s3_server import S3Server

# These start first, in one process, so that only one waits for the VM image to be built. Smaller files start
# later and find it there. With those in this group too, it would end long after the rest, on one core.
_FIRST_WITH_VMS = ("qemu/", "test_providers.py", "test_doctor_on_proxmox.py")
_LAST_TURN = 3


def pytest_configure():
    """A shell's background job ignores Ctrl-C, and so would each process that a test sends it to."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_finish():
    """What has been imported and collected stays to the end, so the garbage collector need not look at it."""
    gc.freeze()
    gc.set_threshold(YOUNG_OBJECTS)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Slow tests run a file to a process, to share its servers."""
    turns = {}
    for item in items:
        if item.get_closest_marker("slow"):
            file = item.nodeid.partition("::")[0]
            group = "vms" if any(name in file for name in _FIRST_WITH_VMS) else file
            if not item.get_closest_marker("xdist_group"):
                item.add_marker(pytest.mark.xdist_group(group))
            turns[item.path] = min(_turn(item, group), turns.get(item.path, _LAST_TURN))
    items.sort(key=lambda item: turns.get(item.path, _LAST_TURN))


def _turn(item, group):
    """Files with a raised time limit start early, so that no long test is left to run alone at the end."""
    if group == "vms":
        return 0
    if not item.get_closest_marker("timeout"):
        return _LAST_TURN
    # Those that need the VM image give it time to be built.
    return 2 if hasattr(item.module, "BUILD_SECONDS") else 1


@pytest.fixture(autouse=True)
def _own_state_folder(tmp_path_factory, monkeypatch):
    """An embedded run keeps its job there."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    """Shared by the tests of one process, each under a namespace of its own."""
    server = RedisServer(tmp_path_factory.mktemp("redis"), "appendfsync no").start()
    yield server
    server.kill()


@pytest.fixture
def own_redis(tmp_path):
    """For a test that kills or flushes it."""
    server = RedisServer(tmp_path / "redis").start()
    yield server
    server.kill()


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    server = S3Server(tmp_path_factory.mktemp("s3"))
    try:
        yield server.start()
    finally:
        server.kill()


@pytest.fixture(params=["folder", pytest.param("s3", marks=pytest.mark.slow)])
def blob_settings(request, tmp_path):
    """A `[blobs]` table for an empty store of each kind."""
    if request.param == "s3":
        return request.getfixturevalue("s3_server").settings()
    return {"folder": str(tmp_path / "blob-store")}


@pytest.fixture
def model():
    server = ModelServer()
    yield server
    server.close()


@pytest.fixture
async def deploy(tmp_path, redis_server, model):
    made = []

    def make(redis_url=redis_server.url, **settings):
        made.append(Deployment(tmp_path / f"d{len(made)}", redis_url, model.url, **settings))
        return made[-1]

    yield make
    for deployment in reversed(made):
        await deployment.close()


@pytest.fixture
async def yard(deploy):
    """An API and a worker in this process, with default settings."""
    return await deploy().serve()
