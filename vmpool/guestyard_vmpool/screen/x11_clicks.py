"""Makes a double or triple click from inside a Linux guest, where nothing can come between its events.

A window manager grabs the first press, and X queues what follows until the manager answers. If that happens
while the tablet's button is down again, X drops the queued release and press, and one click is left. A sender
outside the guest cannot rule that out. A client that has grabbed the server can.
"""

from guestyard.types.text import one_line
from guestyard_vmpool.screen.clipboard import Run
from guestyard_vmpool.screen.pixels import Point
from guestyard_vmpool.screen.session import InputUncertainError

CLICK_SECONDS = 60

_BEGUN = "Clicking."
_COMMAND = """\
python3 -ISu -c '
import ctypes, sys
x11, xtest = ctypes.CDLL("libX11.so.6"), ctypes.CDLL("libXtst.so.6")
x11.XOpenDisplay.restype = ctypes.c_void_p
display, now = ctypes.c_void_p(x11.XOpenDisplay(None)), ctypes.c_ulong(0)
if not (display and xtest.XTestFakeMotionEvent(display, -1, {x}, {y}, now)):
    sys.exit(1)
print("{begun}")
x11.XGrabServer(display)
for is_down in (1, 0) * {count}:
    xtest.XTestFakeButtonEvent(display, {button}, is_down, now)
x11.XUngrabServer(display)
x11.XSync(display, 0)
'
"""


async def click_inside(run: Run, point: Point, button: int, count: int) -> bool:
    """False if nothing was clicked, because the guest lacks X11 or its XTEST library."""
    command = _COMMAND.format(x=point[0], y=point[1], button=button, count=count, begun=_BEGUN)
    result = await run(command, CLICK_SECONDS)
    if result.state in ("exited", "not_started") and _BEGUN not in result.text():
        return False
    if result.state != "exited" or result.exit_code:
        raise InputUncertainError(f"The clicks were cut off ({result.state}). {one_line(result.text(), 300)}")
    return True
