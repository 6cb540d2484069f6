from contextlib import asynccontextmanager

import pytest

from tests.rig.deployment import secret


@pytest.fixture
def point_at(monkeypatch, tmp_path):
    """Gives Inspect a deployment's address and key, and a folder for its own files."""

    def point(yard):
        monkeypatch.setenv("GUESTYARD_URL", yard.url)
        monkeypatch.setenv("GUESTYARD_KEY", secret("alice"))
        monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        return yard

    return point


@pytest.fixture
def kind():
    """Inspect is imported late, because collecting would cost every test process seconds."""
    from inspect_ai.util._sandbox.registry import registry_find_sandboxenv

    return registry_find_sandboxenv("guestyard")


@pytest.fixture
def sandbox_in(point_at, kind):
    @asynccontextmanager
    async def open_sandbox(yard, config=None):
        point_at(yard)
        try:
            await kind.task_init("test", config)
            yield (await kind.sample_init("test", config, {}))["default"]
        finally:
            await kind.task_cleanup("test", config, True)

    return open_sandbox
