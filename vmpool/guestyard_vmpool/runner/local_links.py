"""Links that need no network: a socket that a sandbox's file server passes in, or a VM's virtio port."""

from __future__ import annotations

import array
import os
import socket
from contextlib import suppress
from pathlib import Path

SOCKET = "link"


def listen_for_sockets() -> socket.socket:
    """In the current folder, because a socket's whole path may be too long."""
    with suppress(FileNotFoundError):
        os.unlink(SOCKET)
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    listener.bind(SOCKET)
    listener.setblocking(False)
    return listener


def passed_socket(listener: socket.socket) -> socket.socket | None:
    descriptors = array.array("i")
    with suppress(OSError, IndexError):
        descriptors.frombytes(listener.recvmsg(1, socket.CMSG_LEN(descriptors.itemsize))[1][0][2])
        passed = socket.socket(fileno=descriptors[0])
        passed.set_inheritable(False)
        passed.setblocking(False)
        return passed
    return None


class Port:
    """Raises OSError until the guest's kernel knows the port of this name."""

    def __init__(self, name: str) -> None:
        for each in Path("/sys/class/virtio-ports").glob("*/name"):
            if each.read_text().strip() == name:
                self._descriptor = os.open(f"/dev/{each.parent.name}", os.O_RDWR | os.O_NONBLOCK)
                return
        raise FileNotFoundError(name)

    def fileno(self) -> int:
        return self._descriptor

    def recv(self, size: int) -> bytes:
        return os.read(self._descriptor, size)

    def send(self, data: memoryview) -> int:
        return os.write(self._descriptor, data)

    def close(self) -> None:
        os.close(self._descriptor)
