"""Reads a zip's entries. The fields of each say which system wrote it, and so how to read its name."""

import io
import stat
import struct
import zipfile
import zlib
from collections.abc import Generator, Iterator
from pathlib import Path

from guestyard.saves.sources.entries import Entry, EntryKind, decode_name, read_blocks
from guestyard.saves.sources.errors import SourceError, printable, reporting_damage, too_many_files
from guestyard.saves.sources.layout import most_entries
from guestyard.settings.files import FileSettings

SIGNATURES = (b"PK\x03\x04", b"PK\x05\x06")

_ENCRYPTED_FLAG, _UTF8_FLAG = 0x1, 0x800
_UNIX_SYSTEMS = (3, 19)
_UNICODE_PATH_FIELD = 0x7075
_DIRECTORY_RECORD = b"PK\x01\x02"
_DOS_FOLDER = 0x10
# Python inflates the other methods with no bound on memory.
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


class _CountedFile(io.FileIO):
    """`ZipFile` reads its whole directory at once, and makes an object of each record. This bounds both."""

    def __init__(self, file: Path, limits: FileSettings) -> None:
        super().__init__(file)
        self._limits = limits

    def read(self, size: int | None = -1) -> bytes:
        most = most_entries(self._limits)
        if size is not None and size > 512 * most:
            raise too_many_files(self._limits)
        data = super().read(size)
        if data.count(_DIRECTORY_RECORD) > most:
            raise too_many_files(self._limits)
        return data


def zip_entries(file: Path, limits: FileSettings) -> Generator[Entry, None, None]:
    with _CountedFile(file, limits) as stream, reporting_damage(), zipfile.ZipFile(stream) as archive:
        for info in archive.infolist():
            name = _name(info)
            _check_readable(info, name)
            mode = info.external_attr >> 16 if info.create_system in _UNIX_SYSTEMS else 0
            kind = _kind(info, name, mode)
            yield Entry(name, kind, info.file_size, bool(mode & stat.S_IXUSR), _content(archive, info))


def _check_readable(info: zipfile.ZipInfo, name: str) -> None:
    if info.flag_bits & _ENCRYPTED_FLAG:
        raise SourceError("The source is an encrypted zip. Make it again without a password.")
    if info.compress_type not in _METHODS:
        raise SourceError(
            f"The source compresses '{printable(name)}' with a method other than deflate. "
            "Make an ordinary zip, or a tar."
        )


def _content(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> Iterator[bytes]:
    with reporting_damage(), archive.open(info) as stream:
        yield from read_blocks(stream, info.file_size)


def _kind(info: zipfile.ZipInfo, name: str, mode: int) -> EntryKind:
    if name.partition("/")[0] == "__MACOSX" or name.rpartition("/")[2] == ".DS_Store":
        return "metadata"
    if name.endswith("/") or stat.S_ISDIR(mode) or info.external_attr & _DOS_FOLDER:
        return "folder"
    if stat.S_ISLNK(mode):
        return "link"
    return "file" if stat.S_IFMT(mode) in (0, stat.S_IFREG) else "special"


def _name(info: zipfile.ZipInfo) -> str:
    unix = info.create_system in _UNIX_SYSTEMS
    name = info.orig_filename
    if not info.flag_bits & _UTF8_FLAG:
        # Python has read it as cp437, which is right for Windows. Unix tools write the name's own bytes.
        raw = name.encode("cp437")
        name = _unicode_path(info.extra, raw) or (decode_name(raw) if unix else name)
    return name if unix else name.replace("\\", "/")


def _unicode_path(extra: bytes, raw_name: bytes) -> str | None:
    """The UTF-8 name in Info-ZIP's extra field. Its checksum says which plain name it stands for."""
    while len(extra) >= 4:
        field, size = struct.unpack_from("<HH", extra)
        data, extra = extra[4 : 4 + size], extra[4 + size :]
        if field == _UNICODE_PATH_FIELD and data[:5] == struct.pack("<BI", 1, zlib.crc32(raw_name)):
            return decode_name(data[5:])
    return None
