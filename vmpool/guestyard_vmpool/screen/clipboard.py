"""Puts text on a guest's clipboard. It travels as base64, so no shell ever reads it as code."""

import base64
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from guestyard.settings.fields import OperatingSystem
from guestyard.types.text import one_line
from guestyard_vmpool.link.output import RunResult
from guestyard_vmpool.screen.reader import ScreenError

COPY_SECONDS = 60

# Runs a command in the guest, for at most so many seconds.
Run = Callable[[str, float], Awaitable[RunResult]]

# Shift+Insert pastes in terminals too, though there from the primary selection, so both are set.
# xclip returns before it owns the selection, and then stays behind to serve it.
_XCLIP = """\
command -v xclip >/dev/null || { echo 'xclip is missing. Install it in the image.'; exit 1; }
text=BASE64
for selection in clipboard primary; do
  printf %s "$text" | base64 -d | xclip -selection $selection >/dev/null 2>&1 ||
    { echo "xclip cannot open the display '$DISPLAY'. The image needs an X11 desktop there."; exit 1; }
  until [ "$(xclip -o -selection $selection 2>/dev/null | base64 -w0)" = "$text" ]; do sleep 0.1; done
done
"""
_SET_CLIPBOARD = """\
$ErrorActionPreference = 'Stop'
Set-Clipboard -Value ([Text.Encoding]::UTF8.GetString([Convert]::FromBase64String('BASE64')))
"""


@dataclass(frozen=True)
class Clipboard:
    script: str
    line_end: str
    paste_keys: str

    def command(self, text: str) -> str:
        encoded = base64.b64encode(text.replace("\n", self.line_end).encode())
        return self.script.replace("BASE64", encoded.decode())

    async def copy(self, run: Run, text: str) -> None:
        result = await run(self.command(text), COPY_SECONDS)
        if result.state != "exited" or result.exit_code:
            why = one_line(result.text(), 300) or f"{result.state}, with code {result.exit_code}."
            raise ScreenError(f"Nothing was typed, because the guest's clipboard could not be set: {why}")


CLIPBOARDS: dict[OperatingSystem, Clipboard] = {
    "linux": Clipboard(_XCLIP, "\n", "shift+insert"),
    "windows": Clipboard(_SET_CLIPBOARD, "\r\n", "ctrl+v"),
}
