"""The slow kind of machine: QEMU, with its own guest agent and VNC server."""

import asyncio
import secrets
import shutil

from tests.rig.vm import Vm, shared_image


class RealVm:
    """Starts from saved RAM, to spare the tests a boot."""

    cold = False
    check = staticmethod(shared_image)

    def __init__(self, folder):
        self.qemu = Vm(folder)
        self.agent_socket = self.qemu.agent_socket
        self.vnc_socket = self.qemu.vnc_socket
        self._is_up = False

    def is_alive(self):
        return self._is_up and self.qemu.is_running

    async def start(self):
        await asyncio.to_thread(self.qemu.start, cold=self.cold, vnc_password=secrets.token_hex(4))
        self._is_up = True

    async def stop(self):
        await asyncio.to_thread(self.qemu.stop)
        self._is_up = False

    async def pause(self):
        await asyncio.to_thread(self.qemu.pause)

    async def resume(self):
        await asyncio.to_thread(self.qemu.resume)

    async def set_vnc_password(self, password):
        await asyncio.to_thread(self.qemu.set_vnc_password, password)

    async def discard(self):
        await self.stop()
        shutil.rmtree(self.qemu.folder, ignore_errors=True)


class ColdVm(RealVm):
    """Boots, as every clone does on Proxmox."""

    cold = True
