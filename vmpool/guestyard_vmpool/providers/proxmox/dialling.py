"""One TLS connection to a guest's runner. See runner/tls_links.py for the other end."""

import asyncio
import socket
import ssl
import time
from contextlib import ExitStack

from guestyard.types.errors import GuestyardError
from guestyard_vmpool.providers.interface import ChannelError
from guestyard_vmpool.providers.proxmox.tls_wire import TlsWire
from guestyard_vmpool.providers.streams import BUFFER_BYTES, StreamWire
from guestyard_vmpool.runner.tls_links import HELLO_SIZE, PORT, TIME

CONNECT_SECONDS = 2.0
HANDSHAKE_SECONDS = 10.0


class DialError(GuestyardError):
    """The guest's runner could not be reached at that address."""


class NoRouteError(DialError):
    """Nothing came back."""


class NobodyListensError(DialError):
    """A machine refused the connection."""


class HandshakeError(DialError):
    """What answered did not prove to be this guest's runner. It has been sent no request."""


def new_socket() -> socket.socket:
    return socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)


async def dial(address: str, context: ssl.SSLContext) -> tuple[StreamWire, bytes]:
    """The wire, and the runner's hello."""
    with ExitStack() as on_failure:
        plain = on_failure.enter_context(new_socket())
        await _connect(plain, address)
        try:
            async with asyncio.timeout(HANDSHAKE_SECONDS):
                reader, writer = await asyncio.open_connection(sock=plain, limit=BUFFER_BYTES)
                # From here on the socket is the transport's to close.
                on_failure.pop_all()
                wire = TlsWire(reader, writer, context)
                on_failure.callback(wire.close)
                await wire.shake_hands()
                await wire.send(TIME.pack(time.time()))
                # The runner sends it as one record.
                hello = (await wire.receive())[HELLO_SIZE.size :]
        except (OSError, ChannelError) as error:
            raise HandshakeError(repr(error)) from None
        on_failure.pop_all()
    return wire, hello


async def _connect(plain: socket.socket, address: str) -> None:
    plain.setblocking(False)
    try:
        async with asyncio.timeout(CONNECT_SECONDS):
            await asyncio.get_running_loop().sock_connect(plain, (address, PORT))
    except ConnectionRefusedError as error:
        raise NobodyListensError(repr(error)) from None
    except OSError as error:
        raise NoRouteError(repr(error)) from None
