"""Reads the text files that people write: settings, scripts and agents."""

from pathlib import Path

import webencodings

from guestyard.types.errors import SetupError


def decode_saved(data: bytes, name: str) -> str:
    """Decode UTF-8, or UTF-16 with its byte-order mark, with any line ends. No encoding is guessed."""
    try:
        text: str = webencodings.decode(data, "utf-8", errors="strict")[0]
    except UnicodeDecodeError as error:
        raise _not_text(name, error.object[: error.start].decode(error.encoding)) from None
    # Other encodings, such as UTF-16 with no mark, can be valid UTF-8 that is full of NULs.
    if "\0" in text:
        raise _not_text(name, text.partition("\0")[0], "holds NUL bytes, so it ")
    return _with_unix_line_ends(text)


def read_saved(path: Path) -> str:
    try:
        return decode_saved(path.read_bytes(), str(path))
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from None


def _with_unix_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n") if "\n" in text else text.replace("\r", "\n")


def _not_text(name: str, text_before: str, cause: str = "") -> SetupError:
    line = _with_unix_line_ends(text_before).count("\n") + 1
    return SetupError(f"{name}, line {line}: this {cause}is not UTF-8 text. Save the file as UTF-8.")
