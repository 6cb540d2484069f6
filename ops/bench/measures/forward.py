"""A forwarded port of a sandbox, through real processes: `guestyard forward`, the API, Redis and a worker."""

import asyncio
import re
import socket
import statistics
import time
from itertools import pairwise

from ops.bench.site import Site
from ops.bench.table import duration
from tests.rig.basics import until
from tests.rig.deployment import secret

ROUNDS, PORT, MEGABYTE = 3, 7000, 10**6
# Each connection begins with a letter: for an echo, or for so many megabytes down or up.
SERVER = f"""cat > /tmp/server.py <<'END'
import os, socket
block, listener = os.urandom({MEGABYTE}), socket.create_server(("127.0.0.1", {PORT}))
open("/tmp/listening", "w").close()
while True:
    with listener.accept()[0] as peer:
        way, count = peer.recv(1), int.from_bytes(peer.recv(2, socket.MSG_WAITALL), "big")
        for _ in range(count if way == b"d" else 0):
            peer.sendall(block)
        while way != b"d" and (data := peer.recv(2**20)):
            peer.sendall(data * (way == b"e"))
END
python3 /tmp/server.py >/dev/null 2>&1 &
until [ -e /tmp/listening ]; do sleep 0.02; done"""


def _megabytes_a_second(port: int, way: bytes, count: int) -> float:
    with socket.create_connection(("127.0.0.1", port)) as peer:
        began, block, received = time.perf_counter(), bytearray(MEGABYTE), 0
        peer.sendall(way + count.to_bytes(2))
        for _ in range(count if way == b"u" else 0):
            peer.sendall(block)
        peer.shutdown(socket.SHUT_WR)
        while size := peer.recv_into(block):
            received += size
        if received != (count * MEGABYTE if way == b"d" else 0):
            raise RuntimeError(f"{received} bytes came.")
        return count / (time.perf_counter() - began)


def _echo_seconds(port: int, count: int) -> list[float]:
    """The first includes opening the connection."""
    times = [time.perf_counter()]
    with socket.create_connection(("127.0.0.1", port)) as peer:
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        peer.sendall(b"e\0\0")
        for _ in range(count):
            peer.sendall(b".")
            if peer.recv(1) != b".":
                raise RuntimeError("The connection has closed.")
            times.append(time.perf_counter())
    return [later - earlier for earlier, later in pairwise(times)]


async def measure(site: Site) -> None:
    async with site.deployment() as yard:
        await yard.start()
        job = await yard.client().submit(manual=True)
        await yard.client().guest_of(job.id).run(SERVER)
        command = yard.spawn("forward", job.id, f"0:{PORT}", GUESTYARD_KEY=secret("alice"))
        port = int((await until(lambda: re.search(r"127\.0\.0\.1:(\d+)", command.log.read_text())))[1])

        echoes = [await asyncio.to_thread(_echo_seconds, port, 50) for _ in range(site.size(10, 2))]
        site.table.row(
            "a new connection's first echo, median", duration(statistics.median(each[0] for each in echoes))
        )
        site.table.row(
            "a later echo of one byte, median",
            duration(statistics.median(one for each in echoes for one in each[1:])),
        )
        for name, way in (("from the guest", b"d"), ("to the guest", b"u")):
            rates = [
                await asyncio.to_thread(_megabytes_a_second, port, way, site.size(300, 2))
                for _ in range(ROUNDS)
            ]
            rate = statistics.median(rates)
            site.table.row(name, f"{rate:.0f} MB/s", "at least 50 MB/s", rate >= 50)
