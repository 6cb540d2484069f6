"""Passes a connection's pieces both ways between two sides. The API and the worker each do."""

import asyncio
from typing import Protocol

from guestyard.common.tasks import background
from guestyard.types.connections import Closed, Piece

LOOK_SECONDS = 1.0
# How long what is under way may stand still once a side has gone.
LAST_SECONDS = 2


class Side(Protocol):
    @property
    def fault(self) -> Closed | None:
        """Set as soon as this side is known to be cut, even if `receive` has yet to get there."""

    async def receive(self) -> Piece:
        """`Closed` is the last."""

    async def send(self, piece: Piece) -> None:
        """Waits while the reader lags. Raises BrokenPipeError if it has gone, and `receive` tells why."""


async def relay(one: Side, other: Side, idle_seconds: float) -> Closed:
    """Until a side closes, or nothing has passed for `idle_seconds`. The caller then closes both."""
    closed: asyncio.Future[Closed] = asyncio.get_running_loop().create_future()
    still_seconds, is_refusing = 0.0, False

    async def pump(source: Side, target: Side) -> None:
        nonlocal still_seconds, is_refusing
        while not isinstance(piece := await source.receive(), Closed):
            try:
                await target.send(piece)
            except BrokenPipeError:
                is_refusing = True
                return
            still_seconds = 0
        if not closed.done():
            closed.set_result(piece)

    async with background(pump(one, other), pump(other, one)) as pumps:
        while not (await asyncio.wait([closed], timeout=LOOK_SECONDS))[0]:
            for each in pumps:
                if each.done():
                    each.result()
            fault = one.fault or other.fault
            if (fault or is_refusing) and still_seconds >= LAST_SECONDS:
                return fault or Closed.because(502, "One end has closed while the other was still sending.")
            if still_seconds >= idle_seconds:
                return Closed.because(
                    408, f"Nothing passed for {idle_seconds:g} s (connections.idle_seconds)."
                )
            still_seconds += LOOK_SECONDS
        return closed.result()
