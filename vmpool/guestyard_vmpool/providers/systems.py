"""What differs between a Linux and a Windows VM, as seen through QEMU's guest agent."""

import base64
from collections.abc import Sequence
from typing import Protocol

from guestyard.settings.fields import OperatingSystem
from guestyard_vmpool.providers.file_piece import INPUT_CHARACTERS, SMALL_PIECE_BYTES, FilePiece
from guestyard_vmpool.providers.interface import GuestPaths
from guestyard_vmpool.providers.windows import Windows


class GuestSystem(Protocol):
    """Each command is an ASCII list for guest-exec, starts with a shell that exists, and ends soon."""

    @property
    def paths(self) -> GuestPaths: ...

    @property
    def large_piece_bytes(self) -> int:
        """The most of a file that one command can write, in a request of 512 KiB."""

    def make_folder(self, path: str) -> list[str]: ...

    def write_piece(self, piece: FilePiece) -> tuple[list[str], str]:
        """A command, which makes the file's folder if need be, and its input."""

    def start_python(self, arguments: Sequence[str]) -> list[str]:
        """Starts Python where the desktop's programs run, and leaves it running."""

    def need_desktop(self) -> list[str]:
        """Fails, saying why, until the desktop can take a window."""

    def release_address(self) -> list[str]:
        """Gives back its DHCP lease, for a guest that is about to be stopped."""


# The guest agent's own environment is bare, and it waits for any child that holds its pipes. Under systemd,
# a restart of the agent kills its whole cgroup, so the runner gets a scope of its own where one can be had.
_START = """
command -v python3 >/dev/null || { echo 'python3 is missing. Install it in the image.' >&2; exit 127; }
export HOME=/root LANG=C.UTF-8 TERM=dumb DISPLAY=:0 PYTHONUNBUFFERED=1 DEBIAN_FRONTEND=noninteractive
exec </dev/null >/dev/null 2>&1
{
  scope='systemd-run --scope --quiet --collect'
  $scope true || scope=
  exec setsid $scope python3 -I -S "$@"
} &
"""

# A window manager owns the selection WM_S0. Every desktop has libX11, but not every one has xprop.
_NEED_DESKTOP = """
import ctypes, sys
try:
    x = ctypes.CDLL("libX11.so.6")
except OSError:
    sys.exit("X11 is not installed.")
x.XOpenDisplay.restype = ctypes.c_void_p
display = ctypes.c_void_p(x.XOpenDisplay(b":0"))
if not display:
    sys.exit("The display :0 is not up, or is closed to root.")
if not x.XGetSelectionOwner(display, ctypes.c_ulong(x.XInternAtom(display, b"WM_S0", 0))):
    sys.exit("The display :0 has no window manager.")
"""

_WRITE = """
size=$1 offset=$2
shift 2
{ [ -d "${0%/*}/" ] || mkdir -p "${0%/*}"; } && truncate -s "$size" "$0" &&
{ cat; printf %s "$@"; } | base64 -d |
  dd of="$0" bs=64k seek="$offset" oflag=seek_bytes conv=notrunc status=none
"""
# Linux takes no argument of 128 KiB or more.
_ARGUMENT_CHARACTERS = 120_000

# Whichever of these holds the lease sends its release as it stops.
_RELEASE = """
systemctl stop systemd-networkd.socket systemd-networkd.service
pidof dhclient && dhclient -r
pidof dhcpcd && dhcpcd -k
exit 0
"""


class Linux:
    large_piece_bytes = 8 * SMALL_PIECE_BYTES
    paths = GuestPaths(runner="/run/guestyard", project="/project")

    def make_folder(self, path: str) -> list[str]:
        return ["/bin/sh", "-c", 'mkdir -p "$0"', path]

    def write_piece(self, piece: FilePiece) -> tuple[list[str], str]:
        """Only what the input cannot hold goes in the arguments, because the guest agent logs those."""
        script = _WRITE if piece.exit_code is None else f"exec 2>/dev/null{_WRITE}exit {piece.exit_code}"
        text = base64.b64encode(piece.data).decode()
        starts = range(INPUT_CHARACTERS, len(text), _ARGUMENT_CHARACTERS)
        overflow = [text[start : start + _ARGUMENT_CHARACTERS] for start in starts]
        place = [piece.path, str(piece.file_size), str(piece.offset)]
        return ["/bin/sh", "-c", script, *place, *overflow], text[:INPUT_CHARACTERS]

    def start_python(self, arguments: Sequence[str]) -> list[str]:
        return ["/bin/sh", "-c", _START, "sh", *arguments]

    def need_desktop(self) -> list[str]:
        return ["/bin/sh", "-c", 'HOME=/root python3 -I -S -c "$1"', "sh", _NEED_DESKTOP]

    def release_address(self) -> list[str]:
        return ["/bin/sh", "-c", _RELEASE]


SYSTEMS: dict[OperatingSystem, GuestSystem] = {"linux": Linux(), "windows": Windows()}
