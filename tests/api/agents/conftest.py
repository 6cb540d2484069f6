import pytest

from tests.rig.deployment import secret

KEYS = {
    "ann": {"scopes": ["jobs:run", "agents:write"]},
    "eve": {"scopes": ["jobs:run", "agents:write"]},
    "guest": {"scopes": ["agents:run:helper"]},
    "other-guest": {"scopes": ["agents:run:helper"]},
    "member": {"scopes": ["jobs:run", "agents:run:helper"]},
    "portal": {"scopes": ["agents:run:helper"], "gateway": True},
    "careful": {"scopes": ["agents:run:helper"], "confirm": "required"},
}


@pytest.fixture
def share(deploy):
    """A deployment in which ann has saved the agent `helper`."""

    async def share(*, worker=False, settings=None, **definition):
        keys = {name: {"secret": secret(name), **more} for name, more in KEYS.items()}
        yard = await deploy(keys=keys, **settings or {}).serve(worker=worker)
        await yard.client("ann").save_agent("helper", **{"instructions": "Be brief.", **definition})
        return yard

    return share
