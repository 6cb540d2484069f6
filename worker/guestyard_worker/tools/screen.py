"""The tools that use the guest's screen. Each ends with a screenshot."""

from abc import abstractmethod
from contextlib import suppress
from dataclasses import replace
from typing import Annotated

from PIL import Image
from pydantic import AfterValidator, BeforeValidator, Field

from guestyard_vmpool.guest import CallKey, Guest
from guestyard_vmpool.screen.controls import Button, Direction, Screen, goes_by_keys
from guestyard_vmpool.screen.keys import parse_chords
from guestyard_vmpool.screen.pixels import Point, fitted, rescaled
from guestyard_vmpool.screen.reader import ScreenError
from guestyard_vmpool.screen.session import InputUncertainError
from guestyard_vmpool.screen.turns import ScreenTakenError
from guestyard_worker.tools.guest_tool import GuestCall, GuestTool, ToolResult
from guestyard_worker.tools.tool import Filled

# Screenshots are scaled to fit this. A model server that shrinks one does not say so, and clicks then miss.
SCREENSHOT_BOX = (1280, 768)
MAX_TYPED_CHARACTERS = 100_000
# How long a call waits for a person to leave the screen.
TURN_SECONDS = 120.0

_TAKEN = "Nothing was done: a person is using the screen. Do other work, or try again, which waits for them."
_OUTDATED = "Nothing was done: a person has used the screen since your last screenshot. Here is a new one."


def _known_keys(keys: str) -> str:
    if not parse_chords(keys):
        raise ValueError("name at least one key")
    return keys


Pixel = Annotated[int, BeforeValidator(lambda value: round(value) if isinstance(value, float) else value)]


async def _locate(screen: Screen, call: GuestCall, *points: Point) -> list[Point]:
    """From the pixels of the screenshot that the caller has seen to the screen's own."""
    size, seen = (await screen.picture()).size, call.seen()
    if seen and (seen.screen_width, seen.screen_height) != size:
        raise ScreenError("Nothing was done, because the screen's size has changed. Take a screenshot.")
    width, height = (seen.width, seen.height) if seen else fitted(size, SCREENSHOT_BOX)
    for x, y in points:
        if not (0 <= x < width and 0 <= y < height):
            raise ScreenError(f"Nothing was done: {x},{y} is outside the {width}x{height} screenshot.")
    return [rescaled(point, (width, height), size) for point in points]


class ScreenTool(GuestTool):
    @abstractmethod
    async def _act(self, screen: Screen, call: GuestCall) -> Image.Image: ...

    def _done(self) -> str:
        return "Done."

    async def perform(self, guest: Guest, call: GuestCall) -> ToolResult:
        try:
            async with guest.screen.turns.action(min(TURN_SECONDS, call.seconds / 2)):
                if self.risk != "read" and call.is_outdated():
                    return ToolResult("refused", _OUTDATED, picture=await guest.screen.picture())
                return ToolResult("ok", self._done(), picture=await self._act(guest.screen, call))
        except ScreenTakenError:
            return ToolResult("refused", _TAKEN)
        except InputUncertainError as error:
            return ToolResult("uncertain", f"The connection to the screen failed. {error}")
        except ScreenError as error:
            return ToolResult("failed", str(error))

    async def stop(self, guest: Guest, key: CallKey) -> ToolResult:
        return ToolResult("cancelled", "")


class _InputTool(ScreenTool):
    async def resume(self, guest: Guest, call: GuestCall) -> ToolResult:
        """Nothing in the guest can tell whether input arrived, so it is never sent twice."""
        result = ToolResult("uncertain", "The worker stopped during this call.")
        with suppress(ScreenError):
            async with guest.screen.turns.action(0):
                return replace(result, picture=await guest.screen.picture())
        return result

    async def stop(self, guest: Guest, key: CallKey) -> ToolResult:
        return ToolResult("uncertain", "The call was cut off.")


class TakeScreenshot(ScreenTool):
    name = "screenshot"
    description = "See the screen."
    risk = "read"

    async def _act(self, screen: Screen, call: GuestCall) -> Image.Image:
        return await screen.picture()


class Click(_InputTool):
    name = "click"
    description = "Click at a pixel of the screenshot. count 2 is a double click."

    x: Pixel
    y: Pixel
    button: Button = "left"
    count: Annotated[int, Field(ge=1, le=3)] = 1

    async def _act(self, screen: Screen, call: GuestCall) -> Image.Image:
        (point,) = await _locate(screen, call, (self.x, self.y))
        return await screen.click(point, self.button, self.count)


class Drag(_InputTool):
    name = "drag"
    description = "Drag with the left button from x, y to to_x, to_y."

    x: Pixel
    y: Pixel
    to_x: Pixel
    to_y: Pixel

    async def _act(self, screen: Screen, call: GuestCall) -> Image.Image:
        start, end = await _locate(screen, call, (self.x, self.y), (self.to_x, self.to_y))
        return await screen.drag(start, end)


class Scroll(_InputTool):
    name = "scroll"
    description = "Turn the mouse wheel over x, y by amount notches (default 3)."

    x: Pixel
    y: Pixel
    direction: Direction
    amount: Annotated[int, Field(ge=1, le=50)] = 3

    async def _act(self, screen: Screen, call: GuestCall) -> Image.Image:
        (point,) = await _locate(screen, call, (self.x, self.y))
        return await screen.scroll(point, self.direction, self.amount)


class TypeText(_InputTool):
    name = "type_text"
    description = "Type any text where the keyboard focus is."

    text: Annotated[Filled, Field(max_length=MAX_TYPED_CHARACTERS)]

    async def perform(self, guest: Guest, call: GuestCall) -> ToolResult:
        # A mark becomes its secret's value, as it does in a command.
        return await _InputTool.perform(
            self.model_copy(update={"text": guest.masks.reveal(self.text)}), guest, call
        )

    async def _act(self, screen: Screen, call: GuestCall) -> Image.Image:
        return await screen.type(self.text)

    def _done(self) -> str:
        return "Typed." if goes_by_keys(self.text) else "Pasted from the clipboard. Enter was not pressed."


class PressKeys(_InputTool):
    name = "press_keys"
    description = 'Press keys, as in "enter" or "ctrl+s". Spaces separate presses: "ctrl+a delete".'

    keys: Annotated[str, Field(max_length=500), AfterValidator(_known_keys)]

    async def _act(self, screen: Screen, call: GuestCall) -> Image.Image:
        return await screen.press(parse_chords(self.keys))
