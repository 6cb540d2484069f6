"""A VM's files, programs and links, through its relay."""

import asyncio
import posixpath
from collections.abc import Sequence
from pathlib import Path

from guestyard_vmpool.providers.interface import ChannelError, ChannelLimits, Wire
from guestyard_vmpool.providers.local.channel import LocalChannel
from guestyard_vmpool.providers.local.sockets import connect
from guestyard_vmpool.providers.qemu.peers import CALL_SECONDS, MAX_READ_BYTES
from guestyard_vmpool.providers.qemu.ports import SOCKETS
from guestyard_vmpool.providers.streams import BUFFER_BYTES, StreamWire
from guestyard_vmpool.providers.systems import SYSTEMS
from guestyard_vmpool.runner.wire import seal

_SYSTEM = SYSTEMS["linux"]


class VmChannel(LocalChannel):
    noun = "VM"
    call_seconds = 3 * CALL_SECONDS
    limits = ChannelLimits(
        write_bytes=2**18, read_bytes=MAX_READ_BYTES, poll_seconds=0.1, patience_seconds=120, is_local=True
    )

    def __init__(self, folder: Path) -> None:
        super().__init__(folder, _SYSTEM.paths)
        self._sockets = folder / SOCKETS

    async def write(self, path: str, data: bytes) -> None:
        request: dict[str, object] = {"do": "write", "path": path}
        if await self.call(request, data) is None:
            await self.call({"do": "run", "command": _SYSTEM.make_folder(posixpath.dirname(path))})
            if await self.call(request, data) is None:
                raise ChannelError(f"The VM has no folder for {path}.")

    async def start_python(self, arguments: Sequence[str]) -> None:
        await self.call({"do": "run", "command": _SYSTEM.start_python(arguments)})

    async def connect(self, folder: str) -> Wire | None:
        """Has a new virtio port plugged in, connects to its socket, and tells the runner its name."""
        # The relay of the first release makes no such folder. A guest that is gone has none either.
        if not self._sockets.is_dir():
            return None
        name = (await self.call({"do": "plug"}, limit=100) or b"").decode()
        try:
            streams = await asyncio.open_unix_connection(
                sock=connect(self._sockets / name), limit=BUFFER_BYTES
            )
        except OSError as error:
            raise ChannelError(f"The VM's port does not answer: {error!r}") from None
        wire = StreamWire(*streams)
        try:
            await self.write(f"{folder}/inbox/{name}", seal({"do": "port", "name": name}))
        except BaseException:
            wire.close()
            raise
        return wire

    async def probe(self) -> None:
        await self.call({"do": "probe"})
