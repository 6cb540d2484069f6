"""Creates, lists and destroys VMs, from any process on their host."""

import json
import os
import shlex
import sys
from contextlib import AbstractAsyncContextManager
from importlib.resources import files
from pathlib import Path

import structlog

from guestyard.settings.qemu import QemuSettings
from guestyard.types.errors import SetupError
from guestyard.types.guests import GuestRecord
from guestyard.types.network import NetworkRule, NetworkUse
from guestyard_vmpool import network
from guestyard_vmpool.network.files import PROXY
from guestyard_vmpool.providers.interface import (
    Channel,
    ChannelError,
    Finding,
    FoundGuest,
    GuestLostError,
    ProviderContext,
    ProviderError,
    Remember,
    ScreenWire,
)
from guestyard_vmpool.providers.local.folders import GuestFolders, python_environment
from guestyard_vmpool.providers.local.proxy_starter import HAND_OVER
from guestyard_vmpool.providers.qemu import hardware
from guestyard_vmpool.providers.qemu.channel import VmChannel
from guestyard_vmpool.providers.qemu.image import Image
from guestyard_vmpool.providers.qemu.screen import open_screen

log = structlog.get_logger()

START_SECONDS = 300


class QemuProvider:
    is_local = True

    def __init__(self, settings: QemuSettings, context: ProviderContext) -> None:
        self._name = context.instance
        self._settings = settings
        self._root = context.data_dir / "vms" / context.instance
        self._folders = GuestFolders(self._root, VmChannel.noun, START_SECONDS)
        self._tether = os.getpid() if context.tethered else None

    async def check(self) -> None:
        self._require_qemu()
        for name in self._settings.images:
            if not hardware.can_restore(self._image(name)):
                log.warning("image_boots_cold", instance=self._name, image=name, fix=self._advice(name))
            if self._lacks_network(name):
                log.warning("image_has_no_network", instance=self._name, image=name, fix=self._advice(name))

    async def diagnose(self) -> list[Finding]:
        try:
            self._require_qemu()
        except SetupError as error:
            return [Finding("qemu", "QEMU is not installed.", fix=str(error))]
        return [Finding("qemu", "QEMU is installed."), *map(self._diagnose_image, self._settings.images)]

    async def create(self, guest: GuestRecord, remember: Remember) -> None:
        try:
            plan = self._plan(self._root / guest.name, self._image(guest.image))
        except SetupError as error:
            raise ProviderError(str(error)) from None
        if guest.handle is None:
            self._folders.make(guest.name)
            await remember(guest.name)
        await self._folders.start(guest.name, plan, self._channel(guest))

    async def apply_network(self, guest: GuestRecord, rule: NetworkRule) -> NetworkRule:
        return self._folders.apply_network(guest.name, rule, self._settings.images.get(guest.image))

    async def network_use(self, guest: GuestRecord) -> NetworkUse:
        return self._folders.network_use(guest.name)

    async def pause(self, guest: GuestRecord) -> None:
        await self._tell(guest, "pause")

    async def resume(self, guest: GuestRecord) -> None:
        await self._tell(guest, "resume")

    async def destroy(self, name: str, guest: GuestRecord | None = None) -> None:
        await self._folders.destroy(name)

    async def guests(self) -> list[FoundGuest]:
        return self._folders.guests()

    def channel(self, guest: GuestRecord) -> Channel:
        return self._channel(guest)

    def screen(self, guest: GuestRecord) -> AbstractAsyncContextManager[ScreenWire]:
        folder = self._root / guest.name
        if (folder / "monitor").exists() and not (folder / "screen").exists():
            raise ProviderError("This VM has no screen, because its image was built without --desktop.")
        return open_screen(folder / "screen")

    async def close(self) -> None:
        """Nothing stays open between calls."""

    def _channel(self, guest: GuestRecord) -> VmChannel:
        return VmChannel(self._root / guest.name)

    async def _tell(self, guest: GuestRecord, action: str) -> None:
        try:
            await self._channel(guest).call({"do": action})
        except GuestLostError:
            # The survey reports a dead guest, and so does the next call to it.
            return
        except ChannelError as error:
            raise ProviderError(f"Could not {action} {guest.name}. {error}") from None

    def _plan(self, folder: Path, image: Image) -> dict[str, object]:
        hand_over = [sys.executable, "-I", "-S", str(files(network) / HAND_OVER), PROXY]
        commands = {
            "folder": str(folder),
            "clone": hardware.clone_command(image),
            "qemu": hardware.qemu_command(
                image, restore=hardware.can_restore(image), on_connection=hand_over
            ),
        }
        return {
            "command": [sys.executable, "-P", "-m", f"{__package__}.relay", json.dumps(commands)],
            "environment": python_environment() | {"PATH": hardware.search_path()},
            "tether": self._tether,
            "hands_over": image.hardware.has_network,
        }

    def _require_qemu(self) -> None:
        if sys.platform != "linux":
            raise SetupError(f"instances.{self._name}: the qemu provider needs a Linux host.")
        try:
            hardware.require(hardware.QEMU_PACKAGES)
        except SetupError as error:
            raise SetupError(f"instances.{self._name}: {error}") from None

    def _image(self, name: str) -> Image:
        try:
            image = Image.load(self._settings.images[name].template)
            if self._settings.images[name].desktop and not image.hardware.desktop:
                raise SetupError("desktop is true, but the image was built without one.")
        except SetupError as error:
            raise SetupError(f"instances.{self._name}.images.{name}: {error} {self._advice(name)}") from None
        return image

    def _lacks_network(self, name: str) -> bool:
        return self._settings.images[name].network != "none" and not self._image(name).hardware.has_network

    def _advice(self, name: str) -> str:
        image = self._settings.images[name]
        desktop = " --desktop" if image.desktop else ""
        return f"Run `guestyard image build{desktop} --output {shlex.quote(str(image.template))}`."

    def _diagnose_image(self, name: str) -> Finding:
        title = f"image {name}"
        try:
            image = self._image(name)
        except SetupError as error:
            return Finding(title, "It cannot be used.", fix=str(error))
        if self._lacks_network(name):
            detail = "Its guests run, but with no network: it was built by an earlier version."
            return Finding(title, detail, fix=f'{self._advice(name)} Or set its network to "none".')
        processor = image.hardware.processor
        if hardware.can_restore(image):
            return Finding(title, f"Guests start from saved RAM ({processor}).")
        detail = (
            f"Every guest has to boot: there is no saved RAM that fits this host ({processor} is needed)."
        )
        return Finding(title, detail, fix=self._advice(name))
