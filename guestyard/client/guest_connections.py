"""A connection to a port, a terminal or the screen of a job's guest, over one of the API's WebSockets."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING

from guestyard.client.connection import Connection
from guestyard.common.tasks import background
from guestyard.types.connections import NOTICES, PIECE_BYTES, Closed, End, Open, Resize, notice_json
from guestyard.types.errors import ApiError, GuestyardError, UnreachableError

if TYPE_CHECKING:
    from websockets.asyncio.client import ClientConnection


class GuestConnection:
    """Its calls raise ApiError or UnreachableError once it has been cut. It is never opened again."""

    def __init__(self, socket: "ClientConnection") -> None:
        self._socket = socket
        self._closed: Closed | None = None
        self._has_ended = False

    async def send(self, data: bytes) -> None:
        for start in range(0, len(data), PIECE_BYTES):
            await self._send(data[start : start + PIECE_BYTES])

    async def end(self) -> None:
        """Send no more, and go on receiving. A terminal takes it as Ctrl-D."""
        await self._send(notice_json(End()))

    async def resize(self, rows: int, columns: int) -> None:
        """For a terminal."""
        await self._send(notice_json(Resize(rows=rows, columns=columns)))

    async def receive(self) -> bytes:
        """The next bytes, or none once the guest has sent its last."""
        while not self._has_ended:
            if data := await self._next():
                return data
        self._raise_if_cut()
        return b""

    async def wait(self) -> int | None:
        """Until it is over, dropping what still comes. Gives the exit status of a terminal's shell."""
        while self._closed is None:
            await self._next()
        self._raise_if_cut()
        return self._closed.exit_code

    async def _next(self) -> bytes:
        from websockets.exceptions import ConnectionClosed

        try:
            message = await self._socket.recv()
        except ConnectionClosed:
            raise self._cut() from None
        if isinstance(message, bytes):
            return message
        notice = NOTICES.validate_json(message)
        self._has_ended |= not isinstance(notice, Open)
        if isinstance(notice, Closed):
            self._closed = notice
        return b""

    async def _send(self, message: bytes | str) -> None:
        from websockets.exceptions import ConnectionClosed

        try:
            await self._socket.send(message)
        except ConnectionClosed:
            raise self._cut() from None

    def _raise_if_cut(self) -> None:
        if self._closed and self._closed.status:
            raise ApiError(self._closed.status, self._closed.detail or "")

    def _cut(self) -> GuestyardError:
        code = self._socket.close_code or 0
        if code == 1000:
            return ApiError(409, "The guest has closed the connection.")
        if code > 4000:
            return ApiError(code - 4000, self._socket.close_reason or "")
        return UnreachableError("The connection to the API broke.")


@asynccontextmanager
async def open_connection(api: Connection, path: str, **query: str | int) -> AsyncIterator[GuestConnection]:
    """Leaving the block closes it, after what was sent. Leaving with an error resets it."""
    socket = await api.open_websocket(path, query)
    connection = GuestConnection(socket)

    async def drain() -> None:
        # The API's answer to our goodbye comes behind whatever has not been read.
        with suppress(GuestyardError, RuntimeError):
            await connection.wait()

    try:
        await connection._next()
        connection._raise_if_cut()
        yield connection
        async with background(drain()):
            await socket.close()
    finally:
        socket.transport.abort()
        await asyncio.shield(socket.wait_closed())
