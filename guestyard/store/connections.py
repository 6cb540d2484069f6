"""redis-py's pool of connections, changed so that making or checking one holds up no other task."""

import asyncio
from collections.abc import Sequence
from typing import Any

from redis import exceptions
from redis.asyncio import Redis
from redis.asyncio.connection import AbstractConnection, ConnectionPool, RedisSSLContext, SSLConnection

Command = Sequence[bytes | str | int]


class Connections(ConnectionPool):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._tls: RedisSSLContext | None = None
        self._loading_tls = asyncio.Lock()

    async def get_connection(self, *_: object, **_options: object) -> AbstractConnection:
        """redis-py connects under a lock, so every command would wait for each new connection."""
        connection: AbstractConnection = self.get_available_connection()  # type: ignore[no-untyped-call]
        try:
            await self.ensure_connection(connection)
        except BaseException:
            await self.release(connection)
            raise
        return connection

    async def ensure_connection(self, connection: AbstractConnection) -> None:
        """redis-py's own check lets every other task run before each command is sent. This one does not."""
        if not _is_sound(connection):
            await connection.disconnect(nowait=True)
            if isinstance(connection, SSLConnection):
                await self._share_tls(connection)
            await super().ensure_connection(connection)

    async def _share_tls(self, connection: SSLConnection) -> None:
        """Load the certificates once, in a thread. redis-py loads them per connection, on the event loop."""
        self._tls = connection.ssl_context = self._tls or connection.ssl_context
        async with self._loading_tls:
            try:
                if not self._tls.context:
                    await asyncio.to_thread(self._tls.get)
            except (OSError, ValueError) as error:
                raise exceptions.ConnectionError(f"Cannot set TLS up: {error}") from None


async def exchange(redis: Redis, *commands: Command) -> list[Any]:
    """Send commands together, and give each one's reply as it came, or its error.

    For the calls on the way from the queue to a worker, which redis-py's client would slow.
    """
    pool, replies = redis.connection_pool, []
    connection = await pool.get_connection()
    try:
        await connection.send_packed_command(connection.pack_commands(commands))
        for _ in commands:
            try:
                replies.append(await connection.read_response())
            except exceptions.ResponseError as error:
                replies.append(error)
    finally:
        # After any other error, and after a cancellation, the connection has closed itself.
        await pool.release(connection)
    return replies


def _is_sound(connection: AbstractConnection) -> bool:
    """Whether an idle connection is open, with no stray reply on it.

    The event loop reads idle sockets, so whatever has come is in the stream's buffer.
    """
    reader: Any = connection._reader
    writer = connection._writer
    return bool(reader and writer and not (writer.is_closing() or reader.at_eof() or reader._buffer))
