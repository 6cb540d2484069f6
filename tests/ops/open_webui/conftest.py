from tests.worker.desktop.conftest import hurried, lease_as, peer, seeing  # noqa: F401
