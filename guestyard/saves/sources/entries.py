"""What the reader of each format gives: its entries in order, not yet checked."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import IO, Literal

from guestyard.saves.sources.errors import damaged, reporting_damage

MIB = 1024 * 1024
_BLOCK_BYTES = 256 * 1024

# "special" is a device or a pipe. "metadata" is what macOS or tar adds to an archive by itself.
EntryKind = Literal["file", "link", "folder", "hard_link", "special", "metadata"]


@dataclass(frozen=True)
class Entry:
    name: str
    kind: EntryKind
    size: int = 0
    executable: bool = False
    # Read on demand, and only until the next entry is asked for.
    blocks: Iterable[bytes] = ()
    # For a hard link, the name of the earlier entry that has its content.
    same_as: str = ""
    tracked: bool = False


def read_blocks(stream: IO[bytes], size: int) -> Iterator[bytes]:
    """Exactly `size` bytes."""
    with reporting_damage():
        while size:
            block = stream.read(min(size, _BLOCK_BYTES))
            if not block:
                raise damaged()
            size -= len(block)
            yield block


def drain(blocks: Iterable[bytes]) -> None:
    for _ in blocks:
        pass


def decode_name(name: bytes) -> str:
    """Bytes that are not UTF-8 become surrogates, which `path_problem` reports."""
    return name.decode(errors="surrogateescape")
