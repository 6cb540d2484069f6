"""One RFB connection (RFC 6143) to a server that may be hostile."""

import asyncio
import struct
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from PIL import Image

from guestyard.common.tasks import background
from guestyard_vmpool.providers.interface import ScreenWire
from guestyard_vmpool.screen.handshake import shake_hands
from guestyard_vmpool.screen.keys import SHIFT
from guestyard_vmpool.screen.pixels import BYTES_PER_PIXEL, Decoder, Patch, Point, Size
from guestyard_vmpool.screen.reader import Reader, ScreenError

MAX_PIXELS = 4096 * 2400
# What a server may send between two of our requests: bytes once unpacked, and messages and rectangles.
MAX_BYTES = 3 * MAX_PIXELS * BYTES_PER_PIXEL
MAX_PIECES = 20_000
# However small an update is, it costs a pass over the whole screen.
PIECES_PER_PAINT = 100

_UPDATE, _BELL, _CUT_TEXT = 0, 2, 3
_RAW, _ZLIB, _DESKTOP_SIZE = 0, 6, -223
# 32 bits, little-endian, in the order blue, green, red: QEMU's own, so it converts nothing.
_SET_PIXEL_FORMAT = struct.pack(">B3xBBBBHHHBBB3x", 0, 32, 24, 0, 1, 255, 255, 255, 16, 8, 0)
_SET_ENCODINGS = struct.pack(">BxH3i", 2, 3, _ZLIB, _RAW, _DESKTOP_SIZE)


def key_event(keysym: int, *, down: bool) -> bytes:
    return struct.pack(">BB2xI", 4, down, keysym)


def pointer_event(point: Point, buttons: int = 0) -> bytes:
    return struct.pack(">BBHH", 5, buttons, *point)


def _checked(size: Size) -> Size:
    if not 0 < size[0] * size[1] <= MAX_PIXELS:
        raise ScreenError(f"A screen of {size[0]}x{size[1]} is not usable. The most is 4096x2400.")
    return size


class Connection:
    """A task reads all the while, so that no picture waits in the wire to pass for a later one."""

    def __init__(self, wire: ScreenWire, reader: Reader, size: Size) -> None:
        self.send = wire.send
        self._reader = reader
        self._size = _checked(size)
        self._decoder = Decoder()
        self._bytes = self._pieces = 0
        self._afresh = True
        self._picture: Image.Image | None = None
        self._failure: Exception | None = None
        self._news = asyncio.Event()

    async def picture(self) -> Image.Image:
        """The whole screen as it is now."""
        self._bytes = self._pieces = 0
        self._picture, self._afresh = None, True
        if self._failure is None:
            await self._request()
        while self._picture is None:
            if self._failure:
                raise self._failure
            self._news.clear()
            await self._news.wait()
        picture, self._picture = self._picture, None
        return picture

    async def listen(self) -> None:
        try:
            while True:
                await self._read_message()
        except Exception as error:
            self._failure = error
            self._news.set()

    async def _request(self) -> None:
        # An idle QEMU looks at its screen only every 3 s. Any input wakes it, even a release of nothing.
        await self.send(key_event(SHIFT, down=False) + struct.pack(">BBHHHH", 3, 0, 0, 0, *self._size))

    async def _read_message(self) -> None:
        self._spend(0)
        (kind,) = await self._reader.unpack("B")
        if kind == _UPDATE:
            await self._read_update()
        elif kind == _CUT_TEXT:
            await self._reader.take(3)
            self._spend(len(await self._reader.counted()))
        elif kind != _BELL:
            raise ScreenError(f"The VNC server sent a message of unknown type {kind}.")

    async def _read_update(self) -> None:
        patches: list[Patch] = []
        resized = False
        for _ in range(*await self._reader.unpack(">xH")):
            x, y, width, height, encoding = await self._reader.unpack(">HHHHi")
            if encoding == _DESKTOP_SIZE:
                self._size, resized = _checked((width, height)), True
                self._spend(0)
            else:
                patches.append(await self._read_patch((x, y), (width, height), encoding))
        if patches:
            await self._paint(patches)
        if resized:
            # Whatever was painted is void, and some servers take the resize for their answer.
            self._picture, self._afresh = None, True
            await self._request()
        self._news.set()

    async def _read_patch(self, corner: Point, size: Size, encoding: int) -> Patch:
        if encoding not in (_RAW, _ZLIB):
            raise ScreenError(f"The VNC server used encoding {encoding}, which was not asked for.")
        if corner[0] + size[0] > self._size[0] or corner[1] + size[1] > self._size[1]:
            raise ScreenError("The VNC server drew outside its screen.")
        count = size[0] * size[1] * BYTES_PER_PIXEL
        # Noise grows a little when it is compressed.
        most = count + count // 8 + 1024
        self._spend(most)
        data = await (self._reader.counted(most) if encoding == _ZLIB else self._reader.take(count))
        return Patch(corner, size, data, compressed=encoding == _ZLIB)

    async def _paint(self, patches: list[Patch]) -> None:
        self._spend(0, PIECES_PER_PAINT)
        afresh, self._afresh = self._afresh, False
        picture = await asyncio.to_thread(self._decoder.add, patches, self._size, afresh=afresh)
        # A request made meanwhile wants a later picture than this.
        if picture and not self._afresh:
            self._picture = picture

    def _spend(self, count: int, pieces: int = 1) -> None:
        self._bytes += count
        self._pieces += pieces
        if self._bytes > MAX_BYTES or self._pieces > MAX_PIECES:
            raise ScreenError("The VNC server sent far more than was asked for.")


@asynccontextmanager
async def connect(wire: ScreenWire) -> AsyncIterator[Connection]:
    reader = Reader(wire)
    connection = Connection(wire, reader, await shake_hands(wire, reader))
    await wire.send(_SET_PIXEL_FORMAT + _SET_ENCODINGS)
    async with background(connection.listen()):
        yield connection
