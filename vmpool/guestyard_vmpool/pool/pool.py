"""Joins guest records to the providers that hold their guests."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing, suppress

from guestyard.settings import Settings
from guestyard.settings.instances import ImageSettings, InstanceSettings
from guestyard.settings.qemu import QemuSettings
from guestyard.settings.sandbox import SandboxSettings
from guestyard.store import Store
from guestyard.types.errors import LeaseLostError
from guestyard.types.guests import GuestRecord
from guestyard.types.network import NetworkRule, narrowed
from guestyard.types.text import one_line
from guestyard_vmpool.guest import Guest
from guestyard_vmpool.link.runner_client import RunnerClient
from guestyard_vmpool.pool.host import host_identity
from guestyard_vmpool.providers.interface import GuestLostError, Provider, ProviderContext, ProviderError
from guestyard_vmpool.providers.registry import build_provider

WARM_SECONDS: float = 20
_LOCAL_SETTINGS: dict[str, Callable[[], InstanceSettings]] = {
    "sandbox": SandboxSettings,
    "qemu": QemuSettings,
}


class Pool:
    """With `tethered`, local guests die with this process instead of outliving it."""

    def __init__(self, settings: Settings, store: Store, *, tethered: bool = False) -> None:
        self._settings = settings
        self._store = store
        self._tethered = tethered
        self.providers = {name: self._build(name, instance) for name, instance in settings.instances.items()}

    def host(self) -> str | None:
        """Names the one place from which the local guests can be reached, if there are any."""
        is_local = any(provider.is_local for provider in self.providers.values())
        return host_identity(self._settings.data_dir) if is_local else None

    def provider(self, guest: GuestRecord) -> Provider:
        if guest.instance in self.providers:
            return self.providers[guest.instance]
        # An instance that has left the settings still drains, if it takes none to reach its guests.
        if defaults := _LOCAL_SETTINGS.get(guest.provider):
            return self._build(guest.instance, defaults())
        raise ProviderError(f"This worker's settings have no [instances.{guest.instance}].")

    async def attach(self, guest: GuestRecord, token: str, *, unused: bool = False) -> Guest:
        """Make the guest if nobody has yet, or resume it, and see that its runner is there.

        Close it after use.
        A warm guest that is still `unused` gets little patience, because another can take its place.
        """
        provider, image = self.provider(guest), self._image(guest)
        if guest.state == "starting":
            guest = await self._create(provider, guest, token)
        elif guest.maybe_paused:
            # If this fails, the runner's client tries again when it meets silence.
            await self._resume(guest, token)
        runner = RunnerClient(provider.channel(guest), wake=lambda: self._resume(guest, token))
        try:
            async with asyncio.timeout(WARM_SECONDS if unused and guest.state != "starting" else None):
                await runner.generation()
        except TimeoutError:
            raise GuestLostError("it did not answer when it was leased.") from None
        ready = Guest(guest, image or ImageSettings(), provider, runner)
        if guest.job is None:
            async with aclosing(ready):
                await _exercise(ready)
        if guest.state == "starting":
            await self._store.guests.report(guest.id, token, "made")
        return ready

    async def open_network(self, guest: Guest, wanted: NetworkRule | None) -> None:
        """Give a guest its job's rule, or else its image's. Until then a local guest reaches nothing."""
        record = guest.record
        rule: NetworkRule = "none"
        if image := self._image(record):
            # The API that took the job may have had wider settings than this worker has.
            rule = narrowed(wanted or "internet", image.widest_network)
            if why := self._settings.instances[record.instance].network_refusal(
                record.image, wanted and rule
            ):
                raise ProviderError(why)
        guest.network = await self.provider(record).apply_network(record, rule)

    async def pause(self, guest: GuestRecord, token: str) -> None:
        await self.provider(guest).pause(guest)
        try:
            await self._store.guests.report(guest.id, token, "paused")
        except LeaseLostError:
            # The answer came meanwhile, and its resume may have come before our pause.
            await self._resume(guest, token)
            raise

    async def destroy_guests(self, *, spare_only: bool) -> None:
        """Destroy our guests and leave their records, which the next survey clears."""
        _, records = await self._store.guests.records()
        doomed = [guest for guest in records if not spare_only or guest.job is None]
        await asyncio.gather(*(self.provider(guest).destroy(guest.name, guest) for guest in doomed))

    async def close(self) -> None:
        for provider in self.providers.values():
            await provider.close()

    async def _resume(self, guest: GuestRecord, token: str) -> None:
        with suppress(ProviderError):
            await self.provider(guest).resume(guest)
        await self._store.guests.report(guest.id, token, "resumed")

    async def _create(self, provider: Provider, guest: GuestRecord, token: str) -> GuestRecord:
        made = guest.model_copy()

        async def remember(handle: str) -> None:
            await self._store.guests.intend(guest.id, token, handle)
            made.handle = handle

        await provider.create(guest, remember)
        return made

    def _image(self, guest: GuestRecord) -> ImageSettings | None:
        instance = self._settings.instances.get(guest.instance)
        return instance.images.get(guest.image) if instance else None

    def _build(self, name: str, instance: InstanceSettings) -> Provider:
        context = ProviderContext(name, self._settings.data_dir, self._store.coordination, self._tethered)
        return build_provider(instance, context)


async def _exercise(guest: Guest) -> None:
    """Proves that a warm guest runs commands, and leaves its shell in the cache for the job's first."""
    result = await guest.run("exit 0", 300)
    if result.exit_code != 0:
        raise ProviderError(
            f"A new guest cannot run a command ({result.state}): {one_line(result.text(), 200)}"
        )
