"""The host's end of a terminal or a forwarded port in a guest. See runner/relays.py."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from guestyard.types.connections import Closed, End, Open, Piece
from guestyard.types.text import one_line, printable, storable
from guestyard_vmpool.link.link import Exchange, Link
from guestyard_vmpool.providers.interface import ChannelError
from guestyard_vmpool.runner.wire import RELAY_BYTES

WINDOW_BYTES = 2**19
# For the guest's program to read what was sent before the caller closed.
CLOSE_SECONDS = 30
_FIELDS_BYTES = 4096
_BROKEN = Closed.because(502, "The worker's link to the guest broke.")


class _Message(BaseModel):
    type: Literal["open", "data", "end", "closed"]
    exit_code: Annotated[int, Field(ge=0, le=255)] | None = None
    detail: str | None = None


class GuestRelay:
    """One side of a connection. It begins with `Open` or `Closed`, and does not outlive its link."""

    def __init__(self, link: Link, exchange: Exchange) -> None:
        self._link, self._exchange = link, exchange
        # What has been read ahead. `Closed` stays here.
        self._ahead: Piece | None = None

    @property
    def fault(self) -> Closed | None:
        return _BROKEN if self._link.fault else None

    async def is_answered(self) -> bool:
        self._ahead = await self._next()
        return self._ahead is not _BROKEN

    async def receive(self) -> Piece:
        piece = self._ahead or await self._next()
        self._ahead = piece if isinstance(piece, Closed) else None
        return piece

    async def send(self, piece: Piece) -> None:
        if not isinstance(piece, bytes):
            await self._exchange.send_more(piece.model_dump(exclude_none=True), b"")
            return
        for start in range(0, len(piece), RELAY_BYTES):
            await self._exchange.send_more({"type": "data"}, piece[start : start + RELAY_BYTES])

    async def finish(self) -> None:
        """Close in good order, after all that has been sent. Leaving without this is a reset."""
        with suppress(TimeoutError, BrokenPipeError):
            async with asyncio.timeout(CLOSE_SECONDS):
                await self.send(Closed())
                while not isinstance(await self.receive(), Closed):
                    pass

    async def _next(self) -> Piece:
        if pause := self._link.relay_pace.pause():
            await asyncio.sleep(pause)
        try:
            body, data = await self._exchange.receive(RELAY_BYTES + _FIELDS_BYTES)
            self._link.relay_pace.spend(len(data))
            message = _Message.model_validate_json(body[:_FIELDS_BYTES])
            if bool(data) != (message.type == "data"):
                raise ValueError
        except ChannelError:
            return _BROKEN
        except ValueError:
            self._link.refuse("a message of a connection makes no sense")
            return _BROKEN
        if message.type != "closed":
            return data or (Open() if message.type == "open" else End())
        if message.detail is None:
            return Closed(exit_code=message.exit_code)
        return Closed.because(502, printable(one_line(storable(message.detail), 300)))


@asynccontextmanager
async def open_relay(link: Link, request: Mapping[str, object]) -> AsyncIterator[GuestRelay]:
    with link.exchange(WINDOW_BYTES) as exchange:
        exchange.is_relay = True
        exchange.send(dict(request), b"")
        yield GuestRelay(link, exchange)
