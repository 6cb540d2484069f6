import pytest

from tests.rig.proxmox import StandIn
from tests.vmpool.proxmox.driver import Driver


@pytest.fixture
def stand_in():
    made = []

    def make(*arguments, **options):
        made.append(StandIn(*arguments, **options))
        return made[-1]

    yield make
    for each in made:
        each.close()


@pytest.fixture
def pve(stand_in):
    return stand_in()


@pytest.fixture(params=[8, 9], ids=["pve8", "pve9"])
def each_pve(request, stand_in):
    return stand_in(request.param)


@pytest.fixture
async def driver(stand_in, deploy):
    made = []

    async def make(pve, **settings):
        yard = deploy(instances={"pve": pve.instance(**settings)})
        await yard.store.configure(None, False)
        made.append(Driver(yard))
        return made[-1]

    yield make
    for each in made:
        await each.close()
