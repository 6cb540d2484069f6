import pytest

from tests.deploy.containers import Containers
from tests.rig.proxmox import StandIn


@pytest.fixture
def pve():
    with StandIn() as stand_in:
        yield stand_in


@pytest.fixture
def containers(tmp_path):
    made = Containers(tmp_path)
    yield made
    made.close()
