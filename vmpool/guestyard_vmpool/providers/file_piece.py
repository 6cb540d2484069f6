"""A part of a file on its way into a VM."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FilePiece:
    """Its bytes are base64, on the input of the command that writes it. Pieces may land in any order."""

    path: str
    file_size: int
    offset: int
    # The end of the base64, if the input could not hold it all. The guest agent logs it with the command.
    overflow: str = ""
