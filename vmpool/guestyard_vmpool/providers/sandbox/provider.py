"""Creates, lists and destroys sandboxes, from any process on their host."""

import dataclasses
import os
import secrets
from contextlib import AbstractAsyncContextManager, suppress
from pathlib import Path

from guestyard.settings.sandbox import SandboxImage, SandboxSettings
from guestyard.types.errors import SetupError
from guestyard.types.guests import GuestRecord
from guestyard.types.network import NetworkRule, NetworkUse
from guestyard_vmpool.network.variables import PORT as PROXY_PORT
from guestyard_vmpool.providers.interface import (
    Channel,
    Finding,
    FoundGuest,
    ProviderContext,
    ProviderError,
    Remember,
    ScreenWire,
)
from guestyard_vmpool.providers.local.channel import LocalChannel
from guestyard_vmpool.providers.local.folders import GuestFolders, order
from guestyard_vmpool.providers.local.warden import PAUSE, RESUME
from guestyard_vmpool.providers.sandbox import launch

START_SECONDS = 30

# By the first of these signs that is in bubblewrap's error.
_ADVICE = {
    "source path": "Each of `mounts` must exist and be readable, under a root worker by the user nobody.",
    "bwrap": "It needs bubblewrap 0.8 or later and unprivileged user namespaces, which some containers and "
    "Ubuntu's AppArmor policy forbid. See docs/reference/sandbox.md, or pass --no-isolation.",
}


class SandboxProvider:
    is_local = True

    def __init__(self, settings: SandboxSettings, context: ProviderContext) -> None:
        self._name = context.instance
        self._settings = settings
        self._data_dir = context.data_dir
        self._root = context.data_dir / "sandboxes" / context.instance
        self._folders = GuestFolders(self._root, LocalChannel.noun, START_SECONDS)
        self._tether = os.getpid() if context.tethered else None

    async def check(self) -> None:
        # Under a name that is not a guest's, so that no survey counts it.
        name = f"probe-{secrets.token_hex(6)}"
        image = next(iter(self._settings.images.values()))
        # With the mounts of all images, so that one sandbox finds a fault in any.
        mounts = dict.fromkeys(path for each in self._settings.images.values() for path in each.mounts)
        try:
            self._make_folder(name)
            await self._start(name, image.model_copy(update={"mounts": list(mounts)}), tether=os.getpid())
        except ProviderError as error:
            advice = next((text for sign, text in _ADVICE.items() if sign in str(error)), "")
            raise SetupError(f"instances.{self._name}: {error} {advice}".strip()) from None
        finally:
            with suppress(ProviderError):
                await self.destroy(name)

    async def diagnose(self) -> list[Finding]:
        try:
            await self.check()
        except SetupError as error:
            return [Finding("sandbox", "A sandbox cannot be started.", fix=str(error))]
        return [Finding("sandbox", "A sandbox starts and stops.")]

    async def create(self, guest: GuestRecord, remember: Remember) -> None:
        if guest.handle is None:
            self._make_folder(guest.name)
            await remember(guest.name)
        await self._start(guest.name, self._settings.images[guest.image], self._tether)

    async def apply_network(self, guest: GuestRecord, rule: NetworkRule) -> NetworkRule:
        if not (self._root / guest.name / "project").exists():
            return self._folders.apply_network(guest.name, rule, self._settings.images.get(guest.image))
        if rule != "internet":
            raise ProviderError("This guest was made without isolation, so no network rule can be enforced.")
        return rule

    async def network_use(self, guest: GuestRecord) -> NetworkUse:
        return self._folders.network_use(guest.name)

    async def pause(self, guest: GuestRecord) -> None:
        order(self._root / guest.name, PAUSE)

    async def resume(self, guest: GuestRecord) -> None:
        order(self._root / guest.name, RESUME)

    async def destroy(self, name: str, guest: GuestRecord | None = None) -> None:
        await self._folders.destroy(name)

    async def guests(self) -> list[FoundGuest]:
        return self._folders.guests()

    def channel(self, guest: GuestRecord) -> Channel:
        return self._channel(self._root / guest.name)

    def screen(self, guest: GuestRecord) -> AbstractAsyncContextManager[ScreenWire]:
        raise ProviderError("A sandbox has no screen.")

    async def close(self) -> None:
        """Nothing stays open between calls."""

    def _channel(self, folder: Path) -> LocalChannel:
        # The folder decides, not the settings, which may have changed since the guest was made.
        is_open = (folder / "project").exists()
        channel = LocalChannel(folder, launch.unisolated_paths(folder) if is_open else launch.SANDBOX_PATHS)
        # Without isolation, its loopback is the host's.
        foreign = range(2**16) if is_open else (PROXY_PORT,)
        channel.limits = dataclasses.replace(channel.limits, foreign_ports=foreign)
        return channel

    def _make_folder(self, name: str) -> None:
        self._folders.make(name, *(() if self._settings.isolation else ("project",)))

    async def _start(self, name: str, image: SandboxImage, tether: int | None) -> None:
        folder = self._root / name
        if self._settings.isolation:
            what = launch.isolated(image, self._data_dir)
        else:
            what = launch.unisolated(folder)
        plan = dataclasses.asdict(what) | {"tether": tether, "memory_bytes": image.memory_mb * 2**20}
        await self._folders.start(name, plan, self._channel(folder))
