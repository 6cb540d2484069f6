"""The tools that use the guest's screen. Each ends with a screenshot."""

from abc import abstractmethod
from contextlib import suppress
from typing import Annotated, ClassVar

from PIL import Image
from pydantic import AfterValidator, BeforeValidator, Field

from guestyard.blobs import BlobStoreError
from guestyard.transcript import Call, CallStatus, Entry, Result
from guestyard_vmpool.screen.controls import Button, Direction, goes_by_keys
from guestyard_vmpool.screen.keys import parse_chords
from guestyard_vmpool.screen.reader import ScreenError
from guestyard_vmpool.screen.session import InputUncertainError
from guestyard_worker.agent.desktop import Desktop
from guestyard_worker.agent.tool import Bench, Ending, Filled, Tool

MAX_TYPED_CHARACTERS = 100_000


def _known_keys(keys: str) -> str:
    if not parse_chords(keys):
        raise ValueError("name at least one key")
    return keys


Pixel = Annotated[int, BeforeValidator(lambda value: round(value) if isinstance(value, float) else value)]


class _ScreenTool(Tool):
    # The status of a call that was done, but whose screenshot was lost.
    unseen: ClassVar[CallStatus] = "ok"

    @abstractmethod
    async def _act(self, desktop: Desktop) -> Image.Image: ...

    def _done(self) -> str:
        return "Done."

    async def perform(self, bench: Bench, call: Call) -> Ending:
        status, output, picture = await self._try(bench)
        taken: list[Entry] = []
        try:
            if picture:
                taken.append(await bench.desktop.keep(picture, call.call_id))
        except BlobStoreError as error:
            status, output = self.unseen, f"{output} There is no screenshot. {error}"
        return [Result(call_id=call.call_id, status=status, output=output), *taken]

    async def _try(self, bench: Bench) -> tuple[CallStatus, str, Image.Image | None]:
        try:
            return "ok", self._done(), await self._act(bench.desktop)
        except InputUncertainError as error:
            return "uncertain", f"The connection to the screen failed. {error}", None
        except ScreenError as error:
            return "failed", str(error), None


class _InputTool(_ScreenTool):
    async def resume(self, bench: Bench, call: Call) -> Ending:
        """Nothing in the guest can tell whether input arrived, so it is never sent twice."""
        ending: list[Entry] = [
            Result(call_id=call.call_id, status="uncertain", output="The worker stopped during this call.")
        ]
        with suppress(ScreenError, BlobStoreError):
            ending.append(await bench.desktop.keep(await bench.desktop.screen.picture(), call.call_id))
        return ending

    async def stop(self, bench: Bench, call: Call, status: CallStatus) -> Result:
        return Result(call_id=call.call_id, status="uncertain", output="The call was cut off.")


class TakeScreenshot(_ScreenTool):
    name = "screenshot"
    description = "See the screen."
    risk = "read"
    unseen = "failed"

    async def _act(self, desktop: Desktop) -> Image.Image:
        return await desktop.screen.picture()


class Click(_InputTool):
    name = "click"
    description = "Click at a pixel of the screenshot. count 2 is a double click."

    x: Pixel
    y: Pixel
    button: Button = "left"
    count: Annotated[int, Field(ge=1, le=3)] = 1

    async def _act(self, desktop: Desktop) -> Image.Image:
        (point,) = await desktop.locate((self.x, self.y))
        return await desktop.screen.click(point, self.button, self.count)


class Drag(_InputTool):
    name = "drag"
    description = "Drag with the left button from x, y to to_x, to_y."

    x: Pixel
    y: Pixel
    to_x: Pixel
    to_y: Pixel

    async def _act(self, desktop: Desktop) -> Image.Image:
        start, end = await desktop.locate((self.x, self.y), (self.to_x, self.to_y))
        return await desktop.screen.drag(start, end)


class Scroll(_InputTool):
    name = "scroll"
    description = "Turn the mouse wheel over x, y by amount notches (default 3)."

    x: Pixel
    y: Pixel
    direction: Direction
    amount: Annotated[int, Field(ge=1, le=50)] = 3

    async def _act(self, desktop: Desktop) -> Image.Image:
        (point,) = await desktop.locate((self.x, self.y))
        return await desktop.screen.scroll(point, self.direction, self.amount)


class TypeText(_InputTool):
    name = "type_text"
    description = "Type any text where the keyboard focus is."

    text: Annotated[Filled, Field(max_length=MAX_TYPED_CHARACTERS)]

    async def _act(self, desktop: Desktop) -> Image.Image:
        return await desktop.screen.type(self.text)

    def _done(self) -> str:
        return "Typed." if goes_by_keys(self.text) else "Pasted from the clipboard. Enter was not pressed."


class PressKeys(_InputTool):
    name = "press_keys"
    description = 'Press keys, as in "enter" or "ctrl+s". Spaces separate presses: "ctrl+a delete".'

    keys: Annotated[str, Field(max_length=500), AfterValidator(_known_keys)]

    async def _act(self, desktop: Desktop) -> Image.Image:
        return await desktop.screen.press(parse_chords(self.keys))


SCREEN_TOOLS: list[type[Tool]] = [TakeScreenshot, Click, Drag, Scroll, TypeText, PressKeys]
