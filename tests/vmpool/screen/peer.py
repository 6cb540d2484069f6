"""A scripted RFB server behind a ScreenWire, for what a real one cannot be made to do."""

import asyncio
import struct
import zlib
from contextlib import asynccontextmanager

from PIL import Image

from guestyard.common.tasks import background
from guestyard_vmpool.providers.interface import ChannelError

GREETING = b"RFB 003.008\n"
DROP = object()


def counted(data):
    return struct.pack(">I", len(data)) + data


def opening(width, height):
    return GREETING + b"\x01\x01" + bytes(4) + struct.pack(">HH16x", width, height) + counted(b"scripted")


def rectangle(x, y, width, height, encoding=0, data=b""):
    return struct.pack(">HHHHi", x, y, width, height, encoding) + data


def update(*rectangles):
    return struct.pack(">BxH", 0, len(rectangles)) + b"".join(rectangles)


def raw(picture, x=0, y=0):
    return rectangle(x, y, *picture.size, 0, picture.tobytes("raw", "BGRX"))


def resize(width, height):
    return update(rectangle(0, 0, width, height, -223))


class Wire:
    password = None

    def __init__(self, piece):
        self.from_client = asyncio.StreamReader()
        self._to_client = asyncio.StreamReader()
        self._piece = piece
        self._dropped = False

    async def receive(self):
        if data := await self._to_client.read(self._piece):
            return data
        raise ChannelError("The wire is closed.")

    async def send(self, data):
        # Like a socket whose other end has gone, it takes writes without complaint.
        if not self._dropped:
            self.from_client.feed_data(data)

    def say(self, data):
        if data is DROP:
            self._dropped = True
            self._to_client.feed_eof()
        elif not self._dropped:
            self._to_client.feed_data(data)


class Peer:
    """Shows `picture` and records input. `answers` stand in for its next replies to a request."""

    def __init__(self, size=(64, 48), piece=65536):
        self.picture = Image.new("RGB", size, "steelblue")
        self.opening = None
        self.answers = []
        self.on_input = lambda: None
        self.pointer = []
        self.keys = []
        self.wires = []
        self.open_wires = 0
        self._piece = piece

    @asynccontextmanager
    async def open(self):
        self.wires.append(wire := Wire(self._piece))
        self.open_wires += 1
        try:
            async with background(self._serve(wire)):
                yield wire
        finally:
            self.open_wires -= 1

    def drop(self):
        self.wires[-1].say(DROP)

    def presses(self):
        return [event for event in self.pointer if event[0]]

    async def _serve(self, wire):
        read, size, stream = wire.from_client.readexactly, self.picture.size, zlib.compressobj(1)
        wire.say(self.opening or opening(*size))
        await read(len(GREETING) + 2 + 20 + 16)
        while True:
            kind = (await read(1))[0]
            body = await read({3: 9, 4: 7, 5: 5}[kind])
            if kind != 3:
                self._record(kind, body)
            elif self.answers:
                wire.say(self.answers.pop(0))
            elif size != self.picture.size:
                size = self.picture.size
                wire.say(resize(*size))
            else:
                data = stream.compress(self.picture.tobytes("raw", "BGRX")) + stream.flush(zlib.Z_SYNC_FLUSH)
                wire.say(update(rectangle(0, 0, *size, 6, counted(data))))

    def _record(self, kind, body):
        if kind == 5:
            self.pointer.append(struct.unpack(">BHH", body))
        elif body[0]:
            self.keys.append(int.from_bytes(body[3:]))
        if body[0]:
            self.on_input()


def showing(peer, colour, reply, size=(64, 48)):
    """A step before whose calls the screen changes."""

    def step(request):
        peer.picture = Image.new("RGB", size, colour)
        return reply

    return step
