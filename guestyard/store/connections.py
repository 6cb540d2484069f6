"""redis-py's pool of connections, with a cheaper check of an idle one."""

from redis.asyncio.connection import AbstractConnection, ConnectionPool


class Connections(ConnectionPool):
    async def ensure_connection(self, connection: AbstractConnection) -> None:
        """redis-py starts a read and cancels it, so every other task runs before the command is sent.

        The event loop reads idle sockets anyway, and what it has found tells as much.
        """
        reader, writer = connection._reader, connection._writer
        if not reader or not writer or writer.is_closing() or reader.at_eof() or vars(reader)["_buffer"]:
            await connection.disconnect(nowait=True)
            await super().ensure_connection(connection)
