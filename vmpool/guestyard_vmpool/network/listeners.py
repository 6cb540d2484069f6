"""The socket on which a guest's connections wait for its proxy. The warden makes it, and keeps it open."""

import ctypes
import fcntl
import os
import socket
from contextlib import suppress

from guestyard_vmpool.network.files import PROXY
from guestyard_vmpool.network.variables import PORT

BACKLOG = 256

_NS_GET_USERNS = 0xB701


def for_hand_over() -> socket.socket:
    with suppress(FileNotFoundError):
        os.unlink(PROXY)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(PROXY)
    listener.listen(BACKLOG)
    return listener


def inside_sandbox(pid: int, user: int | None) -> socket.socket:
    """A port on the sandbox's own loopback. A socket stays in the network where it was made.

    So nothing has to run in the sandbox to pass connections on. A process cannot come back out of a user
    namespace, which is why a child goes in. Raises OSError.
    """
    ours, theirs = socket.socketpair()
    if (child := os.fork()) == 0:
        try:
            socket.send_fds(theirs, [b"."], [_listen_inside(pid, user).detach()])
        except OSError as error:
            theirs.send(str(error).encode())
        finally:
            os._exit(0)
    theirs.close()
    with ours:
        said, descriptors, _, _ = socket.recv_fds(ours, 200, 1)
    os.waitpid(child, 0)
    if not descriptors:
        raise OSError(said.decode(errors="replace"))
    return socket.socket(fileno=descriptors[0])


def _listen_inside(pid: int, user: int | None) -> socket.socket:
    if user is not None:
        # The namespace's owner may enter it, where a container's root may not.
        os.setgid(user)
        os.setuid(user)
    network = os.open(f"/proc/{pid}/ns/net", os.O_RDONLY)
    libc = ctypes.CDLL(None, use_errno=True)
    for namespace in (fcntl.ioctl(network, _NS_GET_USERNS), network):
        if libc.setns(namespace, 0):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    listener = socket.socket()
    # Any address, because the loopback may not be up yet. There is no other.
    listener.bind(("", PORT))
    listener.listen(BACKLOG)
    return listener
