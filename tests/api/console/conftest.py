import pytest
import pytest_asyncio

from tests.api.console.browser import Console, chromium
from tests.rig.deployment import Deployment
from tests.rig.model_server import ModelServer
from tests.worker.desktop.conftest import hurried, lease_as, peer  # noqa: F401


@pytest.fixture
async def browser(deploy):
    """A script error, a policy violation or a request to another host fails the test."""
    async with chromium() as started:
        yield started
    assert started.faults == []


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def shared(tmp_path_factory, redis_server):
    """A browser, a deployment and its model, for all of a module's tests."""
    model = ModelServer()
    files = {"upload_mb": 4, "upload_mb_per_owner": 6}
    yard = Deployment(tmp_path_factory.mktemp("console"), redis_server.url, model.url, files=files)
    try:
        async with chromium() as started:
            yield started, await yard.serve(), model
    finally:
        await yard.close()
        model.close()


@pytest_asyncio.fixture(loop_scope="module")
async def console(shared):
    """It finds the same faults as `browser`. The module needs `pytestmark = SHARING`."""
    started, yard, _ = shared
    own = Console(*shared)
    yield own
    await started.close_pages()
    await yard.store.levers.cancel(owner=own.owner)
    faults, started.faults = started.faults, []
    assert faults == []


@pytest_asyncio.fixture(loop_scope="module")
async def redeploy(console, tmp_path, redis_server):
    """Gives `console` a deployment of its own, not yet started, so as not to disturb the shared one."""
    made = []

    def make(**settings):
        console.yard = Deployment(tmp_path / f"d{len(made)}", redis_server.url, console.model.url, **settings)
        made.append(console.yard)
        return console.yard

    yield make
    await console.browser.close_pages()
    for yard in made:
        await yard.close()
