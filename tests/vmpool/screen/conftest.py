import pytest

from guestyard_vmpool.screen import session


@pytest.fixture
def hurried(monkeypatch):
    """A scripted peer loses no keys, and reacts at once."""
    for name in ("PACE_SECONDS", "LOOK_SECONDS", "REACT_SECONDS"):
        monkeypatch.setattr(session, name, 0)
