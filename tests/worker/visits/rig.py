"""Guests with something to look at, and a caller's side of looking."""

import asyncio
import re
import struct
from contextlib import asynccontextmanager

from guestyard import AsyncClient

ECHO, DIGEST, FLOOD, GREET, ON_IPV6 = range(7001, 7006)
SERVERS = """
import hashlib, socket, threading

def echo(peer):
    while data := peer.recv(65536):
        peer.sendall(data)

def digest(peer):
    peer.sendall(hashlib.sha256(peer.makefile("rb").read()).hexdigest().encode())

def flood(peer):
    with open("/tmp/flooded", "ab", buffering=0) as count:
        for _ in range(256):
            peer.sendall(bytes(2**20))
            count.write(b".")

def greet(peer):
    peer.sendall(b"hello")
    peer.shutdown(socket.SHUT_WR)
    with open("/tmp/heard", "wb") as heard:
        heard.write(peer.makefile("rb").read())

def serve(listener, act):
    def one(peer):
        with peer:
            act(peer)
    while True:
        threading.Thread(target=one, args=(listener.accept()[0],)).start()

listeners = [socket.create_server(("127.0.0.1", port), backlog=512) for port in range(7001, 7005)]
if socket.has_dualstack_ipv6():
    listeners.append(socket.create_server(("::1", 7005), family=socket.AF_INET6))
for each in zip(listeners, (echo, digest, flood, greet, echo)):
    threading.Thread(target=serve, args=each).start()
open("/tmp/flooded", "w").close()
open("/tmp/listening", "w").close()
"""
START_SERVERS = f"""cat > /tmp/servers.py <<'END'{SERVERS}END
python3 /tmp/servers.py >/dev/null 2>&1 &
until [ -e /tmp/listening ]; do sleep 0.02; done"""


async def kept(client, script=START_SERVERS, **fields):
    job = await client.wait((await client.submit(script=script, keep="always", **fields)).id)
    assert job.ends_as == "done", job.report
    return job


async def read_all(connection):
    parts = []
    while data := await connection.receive():
        parts.append(data)
    return b"".join(parts)


async def read_until(connection, pattern):
    """What has come by the time that the pattern has."""
    seen = b""
    while not re.search(pattern, seen):
        try:
            async with asyncio.timeout(40):
                data = await connection.receive()
        except TimeoutError:
            data = b""
        assert data, f"No {pattern} in {seen}"
        seen += data
    return seen


async def output_of(client, job, command):
    async with client.shell(job.id) as shell:
        await shell.send(f'echo "<$((1+1))$({command})>"; exit\n'.encode())
        return re.search(rb"<2(.*)>", await read_all(shell))[1].decode()


async def seen_in_a_terminal(url, key, command):
    async with AsyncClient(url, key) as client:
        job = await client.submit(manual=True)
        shown = await output_of(client, job, command)
        await client.cancel(job.id, discard=True)
        return shown


class Viewer:
    """The least that a VNC viewer does."""

    def __init__(self, reader, writer):
        self.read, self.write = reader.readexactly, writer.write

    async def shake_hands(self, minor):
        assert await self.read(12) == b"RFB 003.008\n"
        self.write(b"RFB 003.%03d\n" % minor)
        if minor == 3:
            assert await self.read(4) == b"\0\0\0\1"
        else:
            assert await self.read(2) == b"\1\1"
            self.write(b"\1")
            assert minor == 7 or await self.read(4) == bytes(4)
        self.write(b"\0")
        *self.size, name_bytes = struct.unpack(">HH16xI", await self.read(24))
        await self.read(name_bytes)
        # 32 bits a pixel, blue first, and no encoding but the raw one.
        self.write(struct.pack(">B3x4B3H3B3x", 0, 32, 24, 0, 1, 255, 255, 255, 16, 8, 0))
        self.write(struct.pack(">BxH3i", 2, 3, 0, 0, 0))

    async def pixel(self, x, y):
        self.write(struct.pack(">BB4H", 3, 0, x, y, 1, 1))
        colour = None
        while colour is None:
            for _ in range(*struct.unpack(">2xH", await self.read(4))):
                left, top, width, height = struct.unpack(">4H4x", await self.read(12))
                data = await self.read(4 * width * height)
                if left <= x < left + width and top <= y < top + height:
                    colour = data[4 * ((y - top) * width + x - left) :][2::-1]
        return f"#{colour.hex()}"

    def click(self, x, y):
        for buttons in (0, 1, 0):
            self.write(struct.pack(">BBHH", 5, buttons, x, y))

    def type(self, text):
        for letter in text:
            self.write(struct.pack(">BBxxI", 4, 1, ord(letter)) + struct.pack(">BBxxI", 4, 0, ord(letter)))


@asynccontextmanager
async def dialled(listener):
    reader, writer = await asyncio.open_connection(listener.host, listener.port)
    try:
        yield reader, writer
    finally:
        writer.close()


@asynccontextmanager
async def viewing(listener, minor=8):
    async with dialled(listener) as ends:
        viewer = Viewer(*ends)
        await viewer.shake_hands(minor)
        yield viewer
