import pytest

from tests.ops.proxmox.node import PretendedNode


@pytest.fixture
def bare(tmp_path):
    return PretendedNode(tmp_path)


@pytest.fixture(scope="session")
def _prepared(tmp_path_factory):
    node = PretendedNode(tmp_path_factory.mktemp("prepared"))
    node.prepare("--workers", "192.168.1.5")
    return node


@pytest.fixture
def prepared(_prepared, tmp_path):
    """A node on which prepare.sh has run."""
    return _prepared.copy(tmp_path / "prepared")
