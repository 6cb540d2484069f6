from tests.desktop.conftest import hurried, lease_as, peer, seeing  # noqa: F401
