"""One guest's proxy. It runs in the guest's folder, with the listening socket as its standard input.

It ends when it has been idle for a while, and the warden starts another for the next connection.
"""

import os
import resource
import select
import socket
import threading
from contextlib import suppress
from pathlib import Path

from guestyard_vmpool.network.exchange import Exchange, refusal
from guestyard_vmpool.network.files import HOSTS, RULE
from guestyard_vmpool.network.ledger import Ledger
from guestyard_vmpool.network.policy import Policy

MAX_CONNECTIONS = 128
IDLE_SECONDS = 30

_TOO_MANY = f"is one too many: a guest may have {MAX_CONNECTIONS} connections open at once"
_ANY_HOST = "(any host)"


def _accept(listener: socket.socket) -> socket.socket:
    connection, _ = listener.accept()
    if listener.family == socket.AF_UNIX:
        # It comes from `hand_over`, and carries the guest's own.
        with connection as carrier:
            carrier.settimeout(10)
            (descriptor,) = socket.recv_fds(carrier, 1, 1)[1]
        connection = socket.socket(fileno=descriptor)
    if connection.family != socket.AF_UNIX:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def _serve(guest: socket.socket, ledger: Ledger, serving: set[socket.socket]) -> None:
    try:
        with guest:
            Exchange(guest, lambda: Policy.load(Path(RULE)), ledger).run()
    finally:
        serving.discard(guest)


def main() -> None:
    listener, ledger, serving = socket.socket(fileno=0), Ledger(Path(HOSTS)), set[socket.socket]()
    listener.setblocking(False)
    # Whatever a guest might make it write to the log.
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))
    threading.stack_size(2**19)
    while (waiting := select.select([listener], [], [], IDLE_SECONDS)[0]) or serving:
        if not waiting:
            continue
        with suppress(OSError, ValueError):
            guest = _accept(listener)
            if len(serving) < MAX_CONNECTIONS:
                serving.add(guest)
                threading.Thread(target=_serve, args=(guest, ledger, serving), daemon=True).start()
                continue
            with guest:
                ledger.add(_ANY_HOST, "failed", _TOO_MANY)
                guest.setblocking(False)
                guest.send(refusal(503, f"Guestyard: this connection {_TOO_MANY}."))
                guest.recv(2**16)


if __name__ == "__main__":
    main()
    os._exit(0)
