import pytest

from guestyard_vmpool.guest import Guest
from guestyard_vmpool.providers.sandbox.provider import SandboxProvider
from tests.vmpool.screen.conftest import hurried  # noqa: F401
from tests.vmpool.screen.peer import Peer


@pytest.fixture
def lease_as(monkeypatch):
    def change(**image):
        def start(guest, record, settings, *rest, start=Guest.__init__):
            start(guest, record, settings.model_copy(update=image), *rest)

        monkeypatch.setattr(Guest, "__init__", start)

    return change


@pytest.fixture
def peer(monkeypatch, lease_as, hurried):  # noqa: F811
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
