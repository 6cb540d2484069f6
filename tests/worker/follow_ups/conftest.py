from contextlib import aclosing

import pytest

from tests.rig.gitea import GiteaProxy, GiteaServer
from tests.rig.receiver import Receiver


@pytest.fixture
def receiver():
    server = Receiver()
    yield server
    server.close()


@pytest.fixture(scope="module")
def gitea():
    server = GiteaServer()
    try:
        yield server.start()
    finally:
        server.close()


@pytest.fixture
async def proxy(gitea):
    async with aclosing(await GiteaProxy(gitea).start()) as server:
        yield server
