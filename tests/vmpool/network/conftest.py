import pytest

from tests.rig.internet import Internet


@pytest.fixture
def internet(tmp_path):
    made = Internet(tmp_path / "internet")
    yield made
    made.close()


@pytest.fixture
def connect_yard(internet, deploy, redis_server):
    """Makes a deployment with its API in this process, and `worker` on the test's internet."""
    internet.bring_in(redis_server.port)

    async def make(instance, **settings):
        yard = await deploy(network=None, instances={"local": instance}, **settings).serve(worker=False)
        yard.worker = await yard.start_worker(under=internet.host.under)
        return yard

    return make
