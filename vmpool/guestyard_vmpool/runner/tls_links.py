"""Links over the network, under TLS, from whoever has the key that the host made for this guest's workers.

After the handshake the host sends its time, and the runner answers with its hello. Then the link begins.
"""

from __future__ import annotations

import socket
import struct
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .clock import catch_up
from .connections import Accept, DirectConnection
from .switchboard import Switchboard

if TYPE_CHECKING:
    import ssl

PORT = 7439
TIME, HELLO_SIZE = struct.Struct("!d"), struct.Struct("!B")
# Those who have not proved themselves yet. Each new one pushes out the oldest, so none can block a worker.
MAX_STRANGERS = 32


class _End:
    """A TLS socket that says "not yet" as a plain one does."""

    def __init__(self, secured: ssl.SSLSocket) -> None:
        import ssl

        self._not_yet = (ssl.SSLWantReadError, ssl.SSLWantWriteError)
        self._socket = secured
        self.fileno, self.close = secured.fileno, secured.close

    def recv(self, size: int) -> bytes:
        """The first calls also make the handshake."""
        try:
            return self._socket.recv(size)
        except self._not_yet:
            raise BlockingIOError from None

    def send(self, data: memoryview) -> int:
        try:
            return self._socket.send(data)
        except self._not_yet:
            raise BlockingIOError from None


class TlsListener:
    def __init__(self, folder: Path, switchboard: Switchboard, accept: Accept) -> None:
        self._folder, self._switchboard, self._accept = folder, switchboard, accept
        self._listener: socket.socket | None = None
        self._strangers: list[_End] = []

    def listen(self, keys: dict[str, Any]) -> None:
        """New keys replace the old. If this fails, the host goes on through the guest agent."""
        with suppress(OSError, ImportError):
            self._context = self._load(keys["identity"], keys["worker"])
            if self._listener is None:
                self._listener = socket.create_server(("", PORT))
                self._listener.setblocking(False)
                self._switchboard.readers[self._listener] = partial(self._admit, self._listener)

    def _load(self, identity: str, worker: str) -> ssl.SSLContext:
        # Only now, because it is slow to load and most guests never need it.
        import ssl

        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.minimum_version = ssl.TLSVersion.TLSv1_3
        context.verify_mode = ssl.CERT_REQUIRED
        context.num_tickets = 0
        context.load_verify_locations(cadata=worker)
        file = self._folder / "identity.pem"
        file.write_text(identity)
        context.load_cert_chain(file)
        file.unlink()
        return context

    def _admit(self, listener: socket.socket) -> None:
        with suppress(OSError), listener.accept()[0] as plain:
            plain.setblocking(False)
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            end = _End(self._context.wrap_socket(plain, server_side=True, do_handshake_on_connect=False))
            self._strangers.append(end)
            self._switchboard.readers[end] = partial(self._greet, end)
        if len(self._strangers) > MAX_STRANGERS:
            self._forget(self._strangers[0]).close()

    def _greet(self, end: _End) -> None:
        try:
            catch_up(*TIME.unpack(end.recv(TIME.size)))
        except BlockingIOError:
            return
        except (OSError, struct.error):
            self._forget(end).close()
            return
        connection = DirectConnection(self._accept, self._forget(end))
        with suppress(OSError):
            hello = (self._folder / "hello").read_bytes()[:255]
            connection.unwritten = memoryview(HELLO_SIZE.pack(len(hello)) + hello)
        self._switchboard.add(connection)

    def _forget(self, end: _End) -> _End:
        self._strangers.remove(end)
        del self._switchboard.readers[end]
        return end
