"""What differs between a Linux and a Windows VM, as seen through QEMU's guest agent."""

from collections.abc import Sequence
from typing import Protocol

from guestyard.settings.fields import OperatingSystem
from guestyard_vmpool.provider import GuestPaths
from guestyard_vmpool.windows import Windows


class GuestSystem(Protocol):
    """Each command is an ASCII list for guest-exec, starts with a shell that exists, and ends soon."""

    @property
    def paths(self) -> GuestPaths: ...

    def make_folder(self, path: str) -> list[str]: ...

    def start_python(self, arguments: Sequence[str]) -> list[str]:
        """Starts Python where the desktop's programs run, and leaves it running."""


class Linux:
    paths = GuestPaths(runner="/run/guestyard", project="/project")

    def make_folder(self, path: str) -> list[str]:
        return ["/bin/sh", "-c", 'mkdir -p "$0"', path]

    def start_python(self, arguments: Sequence[str]) -> list[str]:
        # The guest agent's own environment is bare, and it waits for any child that holds its pipes.
        environment = (
            "HOME=/root LANG=C.UTF-8 TERM=dumb DISPLAY=:0 PYTHONUNBUFFERED=1 DEBIAN_FRONTEND=noninteractive"
        )
        script = f'{environment} setsid python3 -I -S "$@" </dev/null >/dev/null 2>&1 &'
        return ["/bin/sh", "-c", script, "sh", *arguments]


SYSTEMS: dict[OperatingSystem, GuestSystem] = {"linux": Linux(), "windows": Windows()}
