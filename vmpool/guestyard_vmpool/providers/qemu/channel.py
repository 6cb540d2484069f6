"""A VM's files and programs, through its relay."""

import posixpath
from collections.abc import Sequence
from pathlib import Path

from guestyard_vmpool.providers.interface import ChannelError, ChannelLimits
from guestyard_vmpool.providers.local.channel import LocalChannel
from guestyard_vmpool.providers.qemu.peers import CALL_SECONDS, MAX_READ_BYTES
from guestyard_vmpool.providers.systems import SYSTEMS

_SYSTEM = SYSTEMS["linux"]


class VmChannel(LocalChannel):
    noun = "VM"
    call_seconds = 3 * CALL_SECONDS
    limits = ChannelLimits(
        write_bytes=2**18, read_bytes=MAX_READ_BYTES, poll_seconds=0.1, patience_seconds=120
    )

    def __init__(self, folder: Path) -> None:
        super().__init__(folder, _SYSTEM.paths)

    async def write(self, path: str, data: bytes) -> None:
        request: dict[str, object] = {"do": "write", "path": path}
        if await self.call(request, data) is None:
            await self.call({"do": "run", "command": _SYSTEM.make_folder(posixpath.dirname(path))})
            if await self.call(request, data) is None:
                raise ChannelError(f"The VM has no folder for {path}.")

    async def start_python(self, arguments: Sequence[str]) -> None:
        await self.call({"do": "run", "command": _SYSTEM.start_python(arguments)})

    async def probe(self) -> None:
        await self.call({"do": "probe"})
