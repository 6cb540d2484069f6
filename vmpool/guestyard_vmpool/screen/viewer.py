"""Shows a guest's screen to a person's VNC viewer. The worker logs in, so the viewer needs no password."""

import asyncio
import re
from collections.abc import Awaitable, Callable

from guestyard.types.connections import Closed, Open, Piece
from guestyard_vmpool.providers.interface import ChannelError, ScreenWire
from guestyard_vmpool.screen.handshake import NO_PASSWORD, SHARED, VERSION
from guestyard_vmpool.screen.reader import Reader

_BROKEN = Closed.because(502, "The connection to the guest's screen broke.")
_NOT_A_VIEWER = Closed.because(422, "What connected to the screen is not a VNC viewer.")
_ACCEPTED = bytes(4)


class Viewing:
    """One side of a connection, over a wire that is logged in. `take_screen` lets a viewer in."""

    def __init__(self, wire: ScreenWire, reader: Reader, take_screen: Callable[[], Awaitable[None]]) -> None:
        self.fault: Closed | None = None
        self._wire, self._reader, self._take_screen = wire, reader, take_screen
        # Our own part of the handshake. None ends it.
        self._answers: asyncio.Queue[Piece | None] = asyncio.Queue()
        self._answers.put_nowait(Open())
        self._answers.put_nowait(VERSION)
        self._is_answering = True
        self._said = b""
        # How many bytes the viewer says next, and what to do with them.
        self._step: tuple[int, Callable[[bytes], Awaitable[None]]] | None = (len(VERSION), self._on_version)
        self._minor = 8

    async def receive(self) -> Piece:
        if self._is_answering and (answer := await self._answers.get()):
            return answer
        self._is_answering = False
        try:
            return await self._reader.take_any()
        except ChannelError:
            return _BROKEN

    async def send(self, piece: Piece) -> None:
        if not isinstance(piece, bytes):
            return
        self._said += piece
        try:
            while self._step and len(self._said) >= self._step[0]:
                count, act = self._step
                part, self._said = self._said[:count], self._said[count:]
                await act(part)
            if self._said and not self._step:
                said, self._said = self._said, b""
                await self._wire.send(said)
        except ChannelError:
            self._fail(_BROKEN)

    async def finish(self) -> None:
        """Nothing waits here to be sent."""

    async def _on_version(self, version: bytes) -> None:
        if not re.fullmatch(rb"RFB 003\.\d{3}\n", version):
            self._fail(_NOT_A_VIEWER)
        self._minor = int(version[8:11])
        if self._minor in (7, 8):
            self._answers.put_nowait(bytes([1, NO_PASSWORD]))
            self._step = (1, self._on_choice)
        else:
            # Any other version stands for 3.3, where the server chooses.
            self._answers.put_nowait(NO_PASSWORD.to_bytes(4))
            self._step = (1, self._on_start)

    async def _on_choice(self, choice: bytes) -> None:
        if choice[0] != NO_PASSWORD:
            self._fail(_NOT_A_VIEWER)
        if self._minor == 8:
            self._answers.put_nowait(_ACCEPTED)
        self._step = (1, self._on_start)

    async def _on_start(self, _wish_to_share: bytes) -> None:
        await self._take_screen()
        await self._wire.send(SHARED)
        self._answers.put_nowait(None)
        self._step = None

    def _fail(self, fault: Closed) -> None:
        self.fault = fault
        self._answers.put_nowait(fault)
        raise BrokenPipeError
