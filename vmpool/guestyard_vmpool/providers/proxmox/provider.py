"""Creates, lists and destroys the guests of one Proxmox cluster or node, from any worker."""

import asyncio
import time
from contextlib import AbstractAsyncContextManager, suppress
from functools import partial

from guestyard.settings.proxmox import ProxmoxImage, ProxmoxSettings
from guestyard.types.errors import SetupError
from guestyard.types.guests import GuestRecord
from guestyard.types.network import NetworkRule, NetworkUse
from guestyard_vmpool.providers.interface import (
    Finding,
    FoundGuest,
    GuestLostError,
    ProviderContext,
    ProviderError,
    Remember,
    ScreenWire,
)
from guestyard_vmpool.providers.proxmox.agent import Agents
from guestyard_vmpool.providers.proxmox.api import Api
from guestyard_vmpool.providers.proxmox.bridges import release_address
from guestyard_vmpool.providers.proxmox.census import Census
from guestyard_vmpool.providers.proxmox.channel import ProxmoxChannel
from guestyard_vmpool.providers.proxmox.cloning import Clone, Cloner
from guestyard_vmpool.providers.proxmox.diagnosis import diagnose
from guestyard_vmpool.providers.proxmox.screen import open_screen
from guestyard_vmpool.providers.proxmox.vm import Vm


class ProxmoxProvider:
    is_local = False

    def __init__(self, settings: ProxmoxSettings, context: ProviderContext) -> None:
        self._name = context.instance
        self._settings = settings
        self._api = Api(settings)
        self._cloner = Cloner(self._api, context.coordination)
        self._agents = Agents(settings, context.coordination)
        self._census = Census(self._api)

    async def check(self) -> None:
        # Proxmox is not asked: a worker must start while one of its instances is down.
        try:
            _ = self._api.tls
        except SetupError as error:
            raise SetupError(f"instances.{self._name}: {error}") from None

    async def diagnose(self) -> list[Finding]:
        return await diagnose(self._api)

    async def create(self, guest: GuestRecord, remember: Remember) -> None:
        image = self._image(guest)
        earlier = Clone.of(guest)
        age = guest.handle_age_seconds if earlier and earlier.landed else 0
        vm = await self._cloner.make(guest, image, remember)
        # Proxmox rebuilds the rules of every VM, running or not, on a timer.
        unfiltered_until = time.monotonic() + self._settings.firewall_seconds - age
        await vm.start()
        await ProxmoxChannel(guest, vm, image, self._agents, vetted=True).wait_for_boot()
        if image.require_firewall and image.network != "none":
            await asyncio.sleep(unfiltered_until - time.monotonic())

    async def apply_network(self, guest: GuestRecord, rule: NetworkRule) -> NetworkRule:
        """The guest's channel has already checked that the VM has its image's rule."""
        if why := self._image(guest).network_refusal(rule):
            raise ProviderError(why)
        return rule

    async def network_use(self, guest: GuestRecord) -> NetworkUse:
        return NetworkUse()

    async def pause(self, guest: GuestRecord) -> None:
        with suppress(GuestLostError):
            await self._vm(guest).set_paused(True)

    async def resume(self, guest: GuestRecord) -> None:
        with suppress(GuestLostError):
            await self._vm(guest).set_paused(False)

    async def destroy(self, name: str, guest: GuestRecord | None = None) -> None:
        before_stop = partial(release_address, agents=self._agents)
        if guest is None:
            for vm in await self._census.take():
                if vm.name == name:
                    self._census.forget(vm)
                    await vm.remove(before_stop)
        elif clone := Clone.of(guest):
            await self._cloner.remove(guest, clone, before_stop)

    async def guests(self) -> list[FoundGuest]:
        # Those on other nodes are listed too, because one of ours may have been migrated.
        nodes = self._settings.nodes
        return [
            FoundGuest(vm.name, running, elsewhere=bool(nodes) and vm.node not in nodes)
            for vm, running in (await self._census.take()).items()
        ]

    def channel(self, guest: GuestRecord) -> ProxmoxChannel:
        return ProxmoxChannel(guest, self._vm(guest), self._image(guest), self._agents)

    def screen(self, guest: GuestRecord) -> AbstractAsyncContextManager[ScreenWire]:
        return open_screen(self._vm(guest))

    async def close(self) -> None:
        self._api.close()

    def _vm(self, guest: GuestRecord) -> Vm:
        if clone := Clone.of(guest):
            return clone.vm(self._api, guest.name)
        raise GuestLostError("it has no VM.")

    def _image(self, guest: GuestRecord) -> ProxmoxImage:
        if image := self._settings.images.get(guest.image):
            return image
        raise GuestLostError(f"the worker's settings have no image {guest.image} at {self._name}.")
