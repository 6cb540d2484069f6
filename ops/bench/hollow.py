"""A real worker whose provider does nothing: python -m ops.bench.hollow CONFIG

Its guests are names in a set, and each request to one succeeds at once.
Only one such worker can serve a deployment.
"""

import asyncio
import base64
import sys
from pathlib import Path

from guestyard.settings.loading import load_settings
from guestyard.types.guests import GuestRecord
from guestyard.types.network import NetworkRule, NetworkUse
from guestyard_cli.commands.roles import run_worker
from guestyard_vmpool.pool import pool
from guestyard_vmpool.providers.interface import FoundGuest, GuestPaths, Remember
from guestyard_vmpool.providers.local.channel import LocalChannel
from guestyard_vmpool.runner.connections import Call, Connection
from guestyard_vmpool.runner.wire import seal

_HELLO = seal({"generation": "0" * 16})
# As a command's output this means nothing. To a save it says that no file has changed.
_OUTPUT = b'{"last": true}'
_RESULT = {
    "state": "exited",
    "exit_code": 0,
    "total": len(_OUTPUT),
    "head": base64.b64encode(_OUTPUT).decode(),
}


class HollowWire(Connection):
    is_busy = False

    def __init__(self) -> None:
        super().__init__(lambda *_: Call(_RESULT))
        self._output: asyncio.Queue[bytes] = asyncio.Queue()

    async def receive(self) -> bytes:
        return await self._output.get()

    async def send(self, data: bytes) -> None:
        self.feed(data)
        self.flush()

    def close(self) -> None:
        pass

    def _write(self) -> None:
        self._output.put_nowait(self.frames.output())


class HollowChannel:
    paths = GuestPaths(runner="/runner", project="/project")
    limits = LocalChannel.limits

    async def read(self, path: str, limit: int) -> bytes:
        return _HELLO

    async def connect(self, folder: str) -> HollowWire:
        return HollowWire()


class HollowProvider:
    is_local = False

    def __init__(self, *_: object) -> None:
        self._names: set[str] = set()

    async def check(self) -> None:
        pass

    async def create(self, guest: GuestRecord, remember: Remember) -> None:
        self._names.add(guest.name)

    async def apply_network(self, guest: GuestRecord, rule: NetworkRule) -> NetworkRule:
        return "none"

    async def network_use(self, guest: GuestRecord) -> NetworkUse:
        return NetworkUse()

    async def destroy(self, name: str, guest: GuestRecord | None = None) -> None:
        self._names.discard(name)

    async def guests(self) -> list[FoundGuest]:
        return [FoundGuest(name, running=True) for name in self._names]

    def channel(self, guest: GuestRecord) -> HollowChannel:
        return HollowChannel()

    async def close(self) -> None:
        pass


def hollow_out() -> None:
    pool.build_provider = HollowProvider


if __name__ == "__main__":
    hollow_out()
    asyncio.run(run_worker(load_settings(Path(sys.argv[1])), forget_host=False))
