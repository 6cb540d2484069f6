"""Reads the text files that people write: settings, scripts and tasks."""

import codecs
import re
from pathlib import Path

from guestyard.types.errors import SetupError

_COMMENT = re.compile(rb"^[ \t]*#[^\r\n]*", re.MULTILINE)
# UTF-32 first: its little-endian mark starts with UTF-16's.
_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def decode_saved(data: bytes, name: str, *, has_comments: bool = False) -> str:
    """Decode text as editors save it: with or without a byte-order mark, with any line ends."""
    encoding = next((codec for bom, codec in _BOMS if data.startswith(bom)), "utf-8-sig")
    if has_comments and encoding == "utf-8-sig":
        # The encoding of a whole-line comment makes no difference, so it is no reason to refuse a file.
        data = _COMMENT.sub(lambda line: line[0].decode(errors="replace").encode(), data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise SetupError(f"{name}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from None
    if "\x00" in text:
        raise SetupError(f"{name} holds NUL bytes, so it is not UTF-8 text. Save the file as UTF-8.")
    return text.replace("\r\n", "\n") if "\n" in text else text.replace("\r", "\n")


def read_saved(path: Path, *, has_comments: bool = False) -> str:
    try:
        return decode_saved(path.read_bytes(), str(path), has_comments=has_comments)
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from None
