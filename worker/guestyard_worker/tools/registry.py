"""Which tools a guest offers. Add a new one here."""

from guestyard.settings.fields import OperatingSystem
from guestyard_worker.tools.commands import Shell, WindowsShell
from guestyard_worker.tools.files import EditFile, ReadFile, WriteFile
from guestyard_worker.tools.screen import Click, Drag, PressKeys, Scroll, TakeScreenshot, TypeText
from guestyard_worker.tools.tool import Tool

SHELLS: dict[OperatingSystem, type[Shell]] = {"linux": Shell, "windows": WindowsShell}
_FILE_TOOLS = (ReadFile, WriteFile, EditFile)
_SCREEN_TOOLS = (TakeScreenshot, Click, Drag, Scroll, TypeText, PressKeys)


def guest_tools(system: OperatingSystem, *, screen: bool) -> list[type[Tool]]:
    return [SHELLS[system], *_FILE_TOOLS, *(_SCREEN_TOOLS if screen else ())]
