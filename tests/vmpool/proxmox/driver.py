import secrets
import time

from guestyard.types.guests import GuestRecord
from guestyard.types.transcript import new_call_id
from guestyard_vmpool.link.runner_client import RunnerClient
from guestyard_vmpool.pool.pool import Pool


class Driver:
    """A provider with no worker around it. It keeps records as the pool would."""

    def __init__(self, yard):
        self.yard = yard
        self._providers, self._runners = [], []
        self._remembered = {}
        self.provider = self.another_provider()

    def another_provider(self):
        """As in another worker."""
        self._providers.append(Pool(self.yard.settings, self.yard.store).providers["pve"])
        return self._providers[-1]

    async def close(self):
        for runner in self._runners:
            await runner.close()
        for provider in self._providers:
            await provider.close()

    def record(self, image="ubuntu"):
        number = secrets.token_hex(6)
        name = f"gy-0123abcd-{number}"
        return GuestRecord(
            id=number, name=name, instance="pve", provider="proxmox", image=image, state="starting"
        )

    async def create(self, guest=None):
        guest = guest or self.record()

        async def remember(handle):
            guest.handle, self._remembered[guest.id] = handle, time.monotonic()

        await self.provider.create(self._as_read(guest), remember)
        return guest

    async def destroy(self, guest):
        await self.provider.destroy(guest.name, self._as_read(guest))

    async def listed(self):
        return {guest.name: guest.running for guest in await self.provider.guests()}

    def runner(self, guest):
        self._runners.append(RunnerClient(self.provider.channel(guest)))
        return self._runners[-1]

    def _as_read(self, guest):
        age = time.monotonic() - self._remembered.get(guest.id, time.monotonic())
        return guest.model_copy(update={"handle_age_seconds": age})


async def shell(runner, command):
    request = {"operation": "shell", "command": command, "timeout_seconds": 60}
    return await runner.run(new_call_id(), await runner.generation(), request)


async def is_direct(pve, runner):
    before = len(pve.calls)
    assert (await shell(runner, "echo here")).text() == "here\n"
    return len(pve.calls) == before
