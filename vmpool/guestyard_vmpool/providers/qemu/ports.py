"""Virtio serial ports for links. Each link gets a new one, so none meets another's bytes or waits for it."""

import os
import time
from contextlib import suppress

from guestyard_vmpool.providers.qemu.peers import Monitor, RefusedError

# In the guest's folder. QEMU listens there on one socket for each port.
SOCKETS = "links"
# The ports of workers that froze are pushed out by later ones.
MAX_PORTS = 8
# How long a new port is kept for the worker that asked for it.
CONNECT_SECONDS = 10


class Ports:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._plugged_at: dict[str, float] = {}

    async def plug(self) -> str:
        """Returns the name of the port, which is also that of its socket."""
        await self._tidy()
        name = f"link-{os.urandom(6).hex()}"
        address = {"type": "unix", "data": {"path": f"{SOCKETS}/{name}"}}
        backend = {"type": "socket", "data": {"addr": address, "server": True, "wait": False}}
        await self._monitor.call("chardev-add", {"id": name, "backend": backend})
        self._plugged_at[name] = time.monotonic()
        await self._monitor.call(
            "device_add", {"driver": "virtserialport", "id": name, "chardev": name, "name": name}
        )
        return name

    async def _tidy(self) -> None:
        sockets = {each["label"]: each["filename"] for each in await self._monitor.call("query-chardev")}
        for name, since in list(self._plugged_at.items()):
            if sockets[name].startswith("disconnected:") and time.monotonic() - since > CONNECT_SECONDS:
                await self._unplug(name)
        while len(self._plugged_at) >= MAX_PORTS:
            unused = (name for name in self._plugged_at if sockets[name].startswith("disconnected:"))
            await self._unplug(next(unused, next(iter(self._plugged_at))))
        # QEMU refuses while it is still taking a port away, so this may have to wait for the next time.
        for name in sockets:
            if name.startswith("link-") and name not in self._plugged_at:
                with suppress(RefusedError):
                    await self._monitor.call("chardev-remove", {"id": name})

    async def _unplug(self, name: str) -> None:
        del self._plugged_at[name]
        with suppress(RefusedError):
            await self._monitor.call("device_del", {"id": name})
