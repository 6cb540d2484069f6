"""Reads a tar's entries, front to back, whether it is plain or compressed."""

import bz2
import gzip
import io
import lzma
import re
import stat
import tarfile
from collections.abc import Generator
from dataclasses import replace
from pathlib import Path
from typing import IO, cast

from guestyard.saves.sources.entries import MIB, Entry, read_blocks
from guestyard.saves.sources.errors import SourceError, damaged, reporting_damage
from guestyard.types.source_marks import tracked_count

_END_BLOCK = bytes(tarfile.BLOCKSIZE)
# The checksum and the type of a header, and 100 bytes later the format's name.
_HEADER = re.compile(rb"[0-7]{6}[0-7\0 ]{2}.{101}ustar", re.DOTALL)
_VOLUME_LABEL = b"V"
_APPLE_DOUBLE = b"\x00\x05\x16\x07"
# All headers together may take this much, and a little more for each entry. No single one may take more.
_HEADER_BYTES = 4 * MIB
_HEADER_BYTES_PER_ENTRY = 8192


class _MeteredStream:
    """`tarfile` reads an extended header into memory whatever its size, so its reads have an allowance."""

    def __init__(self, stream: io.BufferedIOBase) -> None:
        self._stream = stream
        self.seek, self.tell, self.seekable = stream.seek, stream.tell, stream.seekable
        self.allowance = _HEADER_BYTES
        self.in_content = False
        self.last_read = b""

    def read(self, size: int) -> bytes:
        if not self.in_content:
            self.allowance -= size
            if size < 0 or self.allowance < 0:
                raise damaged()
        self.last_read = self._stream.read(size)
        return self.last_read


def tar_entries(file: Path) -> Generator[Entry, None, None]:
    with _decompressed(file) as plain, reporting_damage():
        stream = _MeteredStream(plain)
        archive = _open(stream)
        tracked_left = tracked_count(archive.pax_headers)
        while info := archive.next():
            if info.size < 0 or archive.offset <= info.offset:
                raise damaged()
            stream.in_content = True
            yield replace(_entry(archive, info, tracked_left > 0), tracked=tracked_left > 0)
            tracked_left -= 1
            stream.in_content = False
            stream.allowance = min(stream.allowance + _HEADER_BYTES_PER_ENTRY, _HEADER_BYTES)
            # It would keep every header.
            archive.members.clear()  # type: ignore[attr-defined]
        # `tarfile` takes a broken or missing header for the end of the archive.
        if stream.last_read != _END_BLOCK:
            raise damaged()
        # A compressed stream's checksum comes after the padding.
        if _HEADER.search(plain.read(_HEADER_BYTES)):
            raise SourceError(
                "The source has more entries after the end of its tar, so it is damaged or is several tars "
                "joined together. Make one archive of it all."
            )


def _decompressed(file: Path) -> io.BufferedIOBase:
    with file.open("rb") as stream:
        start = stream.read(10)
    if start.startswith(b"\x1f\x8b"):
        return gzip.open(file)
    if start.startswith(b"\xfd7zXZ\x00"):
        return lzma.open(file)
    if re.fullmatch(rb"BZh[1-9]1AY&SY", start):
        return bz2.open(file)
    return file.open("rb")


def _open(stream: _MeteredStream) -> tarfile.TarFile:
    try:
        return tarfile.TarFile(fileobj=cast(IO[bytes], stream), encoding="utf-8")
    except tarfile.ReadError:
        raise SourceError(
            "The source is not a zip, a tar (plain, .gz, .bz2 or .xz) or a git bundle. "
            "Send one of those, or put single files in the job's `files`."
        ) from None


def _entry(archive: tarfile.TarFile, info: tarfile.TarInfo, is_tracked: bool) -> Entry:
    if info.type == _VOLUME_LABEL:
        return Entry(info.name, "metadata")
    if info.isdir():
        return Entry(info.name, "folder")
    if info.issym():
        target = info.linkname.encode(errors="surrogateescape")
        return Entry(info.name, "link", len(target), blocks=[target])
    if info.islnk():
        return Entry(info.name, "hard_link", same_as=info.linkname)
    if not info.isreg():
        return Entry(info.name, "special", info.size)
    content = cast(io.BufferedReader, archive.extractfile(info))
    # macOS keeps the extended attributes of NAME in an entry called ._NAME.
    may_be_litter = info.name.rpartition("/")[2].startswith("._") and not is_tracked
    if may_be_litter and content.peek().startswith(_APPLE_DOUBLE):
        return Entry(info.name, "metadata", info.size)
    return Entry(
        info.name, "file", info.size, bool(info.mode & stat.S_IXUSR), read_blocks(content, info.size)
    )
