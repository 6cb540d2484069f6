"""QEMU's VNC socket, which takes any number of clients."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from pathlib import Path

from guestyard_vmpool.providers.interface import ChannelError, GuestLostError, ScreenWire
from guestyard_vmpool.providers.local.sockets import connect
from guestyard_vmpool.providers.streams import StreamWire


class _ScreenWire(StreamWire):
    # Only the worker's user can enter the guest's folder.
    password = None


@asynccontextmanager
async def open_screen(path: Path) -> AsyncIterator[ScreenWire]:
    try:
        wire = _ScreenWire(*await asyncio.open_unix_connection(sock=connect(path), limit=2**20))
    except (FileNotFoundError, ConnectionRefusedError):
        raise GuestLostError("it is no longer running.") from None
    except OSError as error:
        raise ChannelError(f"The VM's screen does not answer: {error!r}") from None
    with closing(wire):
        yield wire
