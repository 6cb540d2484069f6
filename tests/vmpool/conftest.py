import pytest

from guestyard.settings.sandbox import SandboxSettings
from guestyard.types.guests import GuestRecord
from guestyard.types.transcript import new_call_id
from guestyard_vmpool.link.runner_client import RunnerClient
from guestyard_vmpool.providers.interface import ProviderContext
from guestyard_vmpool.providers.sandbox.provider import SandboxProvider
from tests.rig.basics import need
from tests.vmpool.archives import Host


class Box:
    """One sandbox and its runner, with no store around them."""

    def __init__(self, data_dir, isolation, image):
        settings = SandboxSettings(isolation=isolation, images={"ubuntu": image})
        self.provider = SandboxProvider(settings, ProviderContext("local", data_dir, coordination=None))
        identity = new_call_id()[:12]
        self.guest = GuestRecord(
            id=identity,
            name=f"gy-00000000-{identity}",
            instance="local",
            provider="sandbox",
            image="ubuntu",
            state="starting",
        )

    async def start(self):
        async def remember(handle):
            self.guest.handle = handle

        await self.provider.create(self.guest, remember)
        self.channel = self.provider.channel(self.guest)
        self.runner = RunnerClient(self.channel)
        return self

    async def request(self, operation, call_id=None, generation=None, on_progress=None, **fields):
        generation = generation or await self.runner.generation()
        return await self.runner.run(
            call_id or new_call_id(), generation, {"operation": operation, **fields}, on_progress
        )

    async def shell(self, command, timeout_seconds=60, **options):
        return await self.request("shell", command=command, timeout_seconds=timeout_seconds, **options)

    async def text(self, command):
        return (await self.shell(command)).text()

    async def do(self, command):
        """The output of commands that must all succeed."""
        result = await self.shell(f"set -e\n{command}")
        assert result.exit_code == 0, result.text()
        return result.text()


@pytest.fixture
async def make_box(tmp_path):
    boxes = []

    async def make(data_dir=tmp_path, isolation=True, **image):
        if isolation:
            need("bwrap")
        boxes.append(Box(data_dir, isolation, image))
        return await boxes[-1].start()

    yield make
    for each in boxes:
        await each.provider.destroy(each.guest.name)


@pytest.fixture
async def box(make_box):
    return await make_box()


@pytest.fixture
def host(box):
    return Host(box.runner)
