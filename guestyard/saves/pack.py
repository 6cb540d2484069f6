"""Writes a git pack with no deltas, so that each object can also be read by itself, from its offsets."""

import hashlib
import os
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Literal

from guestyard.blobs import CHUNK_BYTES
from guestyard.saves.deflating import deflated
from guestyard.saves.records import Stored
from guestyard.types.errors import GuestyardError

Kind = Literal["commit", "tree", "blob"]
_NUMBERS: dict[Kind, int] = {"commit": 1, "tree": 2, "blob": 3}


def object_id(kind: Kind, data: bytes) -> str:
    return hashlib.sha1(f"{kind} {len(data)}\0".encode() + data).hexdigest()


def blocks_of(stream: IO[bytes], size: int) -> Iterator[bytes]:
    while size:
        if not (block := stream.read(min(size, CHUNK_BYTES))):
            raise GuestyardError("A stored file ends too early.")
        size -= len(block)
        yield block


def _header(kind: Kind, size: int) -> bytes:
    header, size = bytearray([_NUMBERS[kind] << 4 | size & 15]), size >> 4
    while size:
        header[-1] |= 128
        header.append(size & 127)
        size >>= 7
    return bytes(header)


class PackWriter:
    """An object that is among the `known` ones, or that was added before, is not written again."""

    def __init__(self, path: Path, name: str, known: Iterable[Stored] = ()) -> None:
        self.path, self.name = path, name
        self.known = {each.oid: each for each in known}
        self._count = 0
        self._file = path.open("w+b")
        self._file.write(bytes(12))

    def add(self, kind: Kind, size: int, blocks: Iterable[bytes]) -> Stored:
        file, digest = self._file, hashlib.sha1(f"{kind} {size}\0".encode())

        def hashed() -> Iterator[bytes]:
            for block in blocks:
                digest.update(block)
                yield block

        before = file.tell()
        start = before + file.write(_header(kind, size))
        file.writelines(deflated(hashed()))
        oid = digest.hexdigest()
        if oid in self.known:
            file.seek(before)
        else:
            self.known[oid] = Stored(oid, size, self.name, start, file.tell())
            self._count += 1
        return self.known[oid]

    def add_bytes(self, kind: Kind, data: bytes) -> Stored:
        return self.known.get(object_id(kind, data)) or self.add(kind, len(data), [data])

    def deflated(self, content: Stored) -> Iterator[bytes]:
        """Of an object that was added to this pack."""
        self._file.flush()
        for start in range(content.start, content.end, CHUNK_BYTES):
            yield os.pread(self._file.fileno(), min(CHUNK_BYTES, content.end - start), start)

    def finish(self) -> int:
        """Returns its size."""
        with self._file as file:
            file.truncate()
            file.seek(0)
            file.write(struct.pack(">4sII", b"PACK", 2, self._count))
            file.seek(0)
            file.write(hashlib.file_digest(file, "sha1").digest())
            return file.tell()

    def close(self) -> None:
        self._file.close()
