"""A part of a file on its way into a VM, through one command of its guest agent."""

from dataclasses import dataclass

# The most that Proxmox passes to a command's input.
INPUT_CHARACTERS = 2**16
# As base64, with its command, this fits in the 64 KiB that a request could have before Proxmox VE 8.4.
SMALL_PIECE_BYTES = 47 * 1024


@dataclass(frozen=True)
class FilePiece:
    """The pieces of a file may land in any order."""

    path: str
    file_size: int
    offset: int
    data: bytes
    # If given, its command ends with this whatever happens.
    exit_code: int | None = None
