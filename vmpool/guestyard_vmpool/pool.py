"""Joins guest records to the providers that hold their guests."""

import asyncio

from guestyard.guests import GuestRecord
from guestyard.settings import InstanceSettings, Settings
from guestyard.store.guests import GuestStore
from guestyard_vmpool.provider import GuestLostError, Provider
from guestyard_vmpool.runner_client import RunnerClient
from guestyard_vmpool.sandbox.provider import SandboxProvider, host_identity


class Pool:
    """With `tethered`, local guests die with this process instead of outliving it."""

    def __init__(self, settings: Settings, store: GuestStore, *, tethered: bool = False) -> None:
        self._settings = settings
        self._store = store
        self._tethered = tethered
        self.providers = {name: self._build(name, instance) for name, instance in settings.instances.items()}

    def host(self) -> str:
        """Names the one place from which the local guests can be reached."""
        return host_identity(self._settings.data_dir)

    def provider(self, guest: GuestRecord) -> Provider:
        # An instance that has left the settings still drains: a sandbox needs none to be reached.
        known = self.providers.get(guest.instance)
        return known or self._build(guest.instance, InstanceSettings(provider="sandbox"))

    async def attach(self, guest: GuestRecord, token: str) -> RunnerClient:
        """The guest's runner, ready for requests. Makes the guest first if nobody has yet."""
        provider = self.provider(guest)
        if guest.state == "starting":
            guest = await self._create(provider, guest, token)
        runner = RunnerClient(provider.channel(guest))
        await runner.generation()
        if guest.state == "starting":
            await self._store.report(guest.id, token, "made")
        return runner

    async def destroy_guests(self, *, spare_only: bool) -> None:
        """Destroy our guests and leave their records, which the next survey clears."""
        for name, provider in self.providers.items():
            _, records = await self._store.records(name)
            doomed = [guest for guest in records if not spare_only or guest.job is None]
            await asyncio.gather(*(provider.destroy(guest.name) for guest in doomed))

    async def _create(self, provider: Provider, guest: GuestRecord, token: str) -> GuestRecord:
        instance = self._settings.instances.get(guest.instance)
        if instance is None or guest.image not in instance.images:
            raise GuestLostError(f"the worker's settings have no image {guest.image} at {guest.instance}.")
        if guest.handle is None:
            handle = await provider.reserve(guest)
            await self._store.intend(guest.id, token, handle)
            guest = guest.model_copy(update={"handle": handle})
        await provider.create(guest)
        return guest

    def _build(self, name: str, instance: InstanceSettings) -> Provider:
        return SandboxProvider(name, instance, self._settings.data_dir, tethered=self._tethered)
