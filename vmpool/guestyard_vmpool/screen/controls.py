"""What a person could do at a guest's screen. Each action returns the screen as it left it."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Literal

from PIL import Image

from guestyard.settings.fields import OperatingSystem
from guestyard_vmpool.screen.clipboard import CLIPBOARDS, Run
from guestyard_vmpool.screen.handshake import log_in
from guestyard_vmpool.screen.keys import Chord, chords_for, has_keys, parse_chords
from guestyard_vmpool.screen.pixels import Point
from guestyard_vmpool.screen.reader import Reader
from guestyard_vmpool.screen.rfb import key_event, pointer_event
from guestyard_vmpool.screen.session import OpenWire, Session
from guestyard_vmpool.screen.turns import Turns
from guestyard_vmpool.screen.viewer import Viewing
from guestyard_vmpool.screen.x11_clicks import click_inside

MAX_KEYED_CHARACTERS = 100
DRAG_STEPS = 8

Button = Literal["left", "middle", "right"]
Direction = Literal["up", "down", "left", "right"]

_BUTTONS: dict[Button, int] = {"left": 1, "middle": 2, "right": 4}
_WHEEL: dict[Direction, int] = {"up": 8, "down": 16, "left": 32, "right": 64}


def goes_by_keys(text: str) -> bool:
    """Whether text is one short line that a US keyboard can type."""
    line = text.replace("\r\n", "\n").removesuffix("\n")
    return len(line) <= MAX_KEYED_CHARACTERS and has_keys(line)


def _stroke(chord: Chord) -> bytes:
    # One write, so that being cut off leaves no key down.
    presses = [key_event(keysym, down=True) for keysym in chord]
    return b"".join(presses + [key_event(keysym, down=False) for keysym in reversed(chord)])


class Screen:
    def __init__(self, open_wire: OpenWire, system: OperatingSystem, run: Run) -> None:
        self.turns = Turns()
        self._open_wire = open_wire
        self._session = Session(open_wire)
        self._run = run
        self._clipboard = CLIPBOARDS[system]
        self._has_x11 = system == "linux"

    async def picture(self) -> Image.Image:
        return await self._session.picture()

    async def click(self, point: Point, button: Button = "left", count: int = 1) -> Image.Image:
        if count > 1 and self._has_x11:
            # The tablet goes there too, or it would not report a later move back to where it was.
            _, before = await self._session.deliver([pointer_event(point)])
            if await click_inside(self._run, point, _BUTTONS[button].bit_length(), count):
                return await self._session.after_input(before)
        return await self._tap(point, _BUTTONS[button], count)

    async def scroll(self, point: Point, direction: Direction, notches: int) -> Image.Image:
        return await self._tap(point, _WHEEL[direction], notches)

    async def drag(self, start: Point, end: Point) -> Image.Image:
        # Programs begin a drag only after some motion with the button down.
        (x, y), across, down = start, end[0] - start[0], end[1] - start[1]
        path = [(x + across * n // DRAG_STEPS, y + down * n // DRAG_STEPS) for n in range(DRAG_STEPS + 1)]
        held = [pointer_event(point, _BUTTONS["left"]) for point in path]
        return await self._session.send([pointer_event(start), *held, pointer_event(end)])

    async def press(self, chords: Sequence[Chord]) -> Image.Image:
        return await self._session.send([_stroke(chord) for chord in chords])

    async def type(self, text: str) -> Image.Image:
        lines = text.replace("\r\n", "\n")
        if goes_by_keys(text):
            return await self.press(chords_for(lines))
        await self._clipboard.copy(self._run, lines)
        return await self.press(parse_chords(self._clipboard.paste_keys))

    @asynccontextmanager
    async def for_viewer(self, on_taken: Callable[[], Awaitable[None]]) -> AsyncIterator[Viewing]:
        """A session of its own. Once a viewer has introduced itself, it is a person's turn until the end."""
        async with AsyncExitStack() as turn, self._open_wire() as wire:

            async def take_screen() -> None:
                await turn.enter_async_context(self.turns.person())
                await on_taken()

            reader = Reader(wire)
            await log_in(wire, reader)
            yield Viewing(wire, reader, take_screen)

    async def aclose(self) -> None:
        await self._session.close()

    async def _tap(self, point: Point, buttons: int, count: int) -> Image.Image:
        # One write: X merges two clicks if the window manager answers the first while the second is held.
        tap = pointer_event(point, buttons) + pointer_event(point)
        return await self._session.send([pointer_event(point), tap] * count)
