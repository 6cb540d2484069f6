"""Reaches the sockets in a guest's folder."""

import asyncio
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_MAX_SOCKET_PATH = 100


@contextmanager
def _address(path: Path) -> Iterator[str]:
    if len(os.fsencode(path)) <= _MAX_SOCKET_PATH:
        yield str(path)
        return
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{folder}/{path.name}"
    finally:
        os.close(folder)


def connect(path: Path) -> socket.socket:
    """A non-blocking connection, however long the path."""
    connection = socket.socket(socket.AF_UNIX)
    connection.setblocking(False)
    try:
        with _address(path) as address:
            connection.connect(address)
    except OSError:
        connection.close()
        raise
    return connection


async def exchange(path: Path, message: bytes, limit: int, passed: socket.socket | None = None) -> bytes:
    """Send one request, and read the reply until it ends or passes `limit`. `passed` goes along with it."""
    loop = asyncio.get_running_loop()
    with connect(path) as connection:
        sent = socket.send_fds(connection, [message[:1]], [passed.fileno()]) if passed else 0
        await loop.sock_sendall(connection, message[sent:])
        connection.shutdown(socket.SHUT_WR)
        reply = bytearray()
        while len(reply) < limit and (part := await loop.sock_recv(connection, 2**18)):
            reply += part
        return bytes(reply)
