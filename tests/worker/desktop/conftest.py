import pytest

from guestyard_vmpool.guest import Guest
from guestyard_vmpool.providers.sandbox.provider import SandboxProvider
from guestyard_vmpool.screen import session
from tests.worker.desktop.peer import Peer


@pytest.fixture
def hurried(monkeypatch):
    """A scripted peer loses no keys, and reacts at once."""
    for name in ("PACE_SECONDS", "LOOK_SECONDS", "REACT_SECONDS"):
        monkeypatch.setattr(session, name, 0)


@pytest.fixture
def lease_as(monkeypatch):
    def change(**image):
        def start(guest, record, settings, *rest, start=Guest.__init__):
            start(guest, record, settings.model_copy(update=image), *rest)

        monkeypatch.setattr(Guest, "__init__", start)

    return change


@pytest.fixture
def peer(monkeypatch, lease_as, hurried):
    peer = Peer()
    lease_as(desktop=True)
    monkeypatch.setattr(SandboxProvider, "screen", lambda provider, guest: peer.open())
    return peer


@pytest.fixture
def seeing(deploy, model):
    def make(context_tokens=32768, **settings):
        default = {"base_url": model.url, "name": "m", "vision": True, "context_tokens": context_tokens}
        return deploy(models={"default": default}, **settings)

    return make
