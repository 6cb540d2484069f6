"""Tries a leased guest's desktop: opens a window there, finds it on the screen, and types into it."""

import asyncio
import json
from contextlib import aclosing

from PIL import Image, ImageChops

from guestyard.common.tasks import background
from guestyard.settings.fields import OperatingSystem
from guestyard.types.text import one_line
from guestyard_vmpool.guest import Guest
from guestyard_vmpool.link.output import RunResult
from guestyard_vmpool.providers.interface import Finding
from guestyard_vmpool.screen.controls import Screen
from guestyard_vmpool.screen.pixels import Point
from guestyard_vmpool.screen.reader import ScreenError

WINDOW, TYPING = "a visible window", "typing"
KEYED, PASTED = "Hello_World-42 (a>b)\n", "Grüße, 世界\n€ $x `y` 'z'"
DISPLAY_SECONDS = 60
WINDOW_SECONDS = 180
TYPING_SECONDS = 90

_COLOUR = (250, 10, 200)
_MIN_PIXELS = 10_000
_FILE = "guestyard_window.py"
_PYTHON: dict[OperatingSystem, str] = {"linux": "python3", "windows": "python"}
# Waits for the display. Prints what it holds once that is long enough, or some time after a click.
_PROGRAM = f"""\
import json, time, tkinter
give_up = time.monotonic() + {DISPLAY_SECONDS}
while True:
    try:
        root = tkinter.Tk()
        break
    except tkinter.TclError:
        if time.monotonic() > give_up:
            raise
        time.sleep(0.25)
root.title("Guestyard")
root.geometry("400x200+150+150")
root.attributes("-topmost", True)
box = tkinter.Text(root, background="#{bytes(_COLOUR).hex()}")
box.pack(fill="both", expand=True)
def watch():
    root.quit() if len(box.get("1.0", "end-1c")) >= {len(KEYED + PASTED)} else root.after(100, watch)
def show_focus():
    box.config(background="white") if root.focus_displayof() else root.after(100, show_focus)
box.bind("<Button-1>", lambda event: (root.after({TYPING_SECONDS * 1000}, root.quit), show_focus()))
root.after(0, watch)
root.mainloop()
print(json.dumps(box.get("1.0", "end-1c")))
"""
_WINDOW_FIX = (
    "The image needs a display, a desktop that logs on by itself and never locks, and Python with Tk. "
    "See docs/reference/desktop.md."
)
_TYPING_FIX = (
    "The image needs a US keyboard layout, a USB tablet and, on Linux, xclip. See docs/reference/desktop.md."
)


async def check_desktop(guest: Guest) -> list[Finding]:
    """Leaves a file, and perhaps a window, so the guest must not serve a job afterwards."""
    async with aclosing(guest.screen) as screen, background(_run_window(guest)) as (window,):
        try:
            point = await _find_window(screen, window)
        except ScreenError as error:
            untried = Finding(TYPING, "Not tried, for want of a window.", "Get a visible window first.")
            return [Finding(WINDOW, str(error), _WINDOW_FIX), untried]
        seen = Finding(WINDOW, "A window that a command opened is on the screen.")
        return [seen, await _check_typing(screen, point, window)]


async def _run_window(guest: Guest) -> RunResult:
    await guest.write_file(_FILE, _PROGRAM)
    return await guest.run(f"{_PYTHON[guest.image.os]} {_FILE}", WINDOW_SECONDS)


async def _find_window(screen: Screen, window: asyncio.Task[RunResult]) -> Point:
    while not window.done():
        if point := await _coloured_window(screen):
            return point
        await asyncio.wait([window], timeout=0.5)
    result = window.result()
    if result.state == "timeout":
        raise ScreenError(f"The window's program ran for {WINDOW_SECONDS} s and never showed on the screen.")
    raise ScreenError(f"The window's program ended: {_last_line(result)}")


async def _coloured_window(screen: Screen) -> Point | None:
    return await asyncio.to_thread(_middle_of_colour, await screen.picture())


def _middle_of_colour(picture: Image.Image) -> Point | None:
    difference = ImageChops.difference(picture, Image.new("RGB", picture.size, _COLOUR)).convert("L")
    matching = difference.point([255] * 8 + [0] * 248)
    box = matching.getbbox()
    if box is None or matching.histogram()[255] < _MIN_PIXELS:
        return None
    return (box[0] + box[2]) // 2, (box[1] + box[3]) // 2


async def _check_typing(screen: Screen, point: Point, window: asyncio.Task[RunResult]) -> Finding:
    try:
        await screen.click(point)
        # A desktop that is still starting is slow to give the window the keyboard. It turns white then.
        while not window.done() and await _coloured_window(screen):
            await asyncio.wait([window], timeout=0.5)
        await screen.type(KEYED)
        await screen.type(PASTED)
    except ScreenError as error:
        return Finding(TYPING, str(error), _TYPING_FIX)
    result, wanted = await window, json.dumps(KEYED + PASTED)
    if wanted in result.text():
        return Finding(TYPING, "Shifted keys, and pasted lines that are not ASCII, arrived unchanged.")
    got = "no click in time" if result.state == "timeout" else _last_line(result)
    return Finding(TYPING, f"Sent {wanted}, and the window got {got}.", _TYPING_FIX)


def _last_line(result: RunResult) -> str:
    return one_line(result.text().strip().rpartition("\n")[2], 200)
