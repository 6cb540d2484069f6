"""Reads, writes and edits text files. Raises ValueError with a message for the agent."""

from __future__ import annotations

import codecs
import errno
import os
import re
import stat
import sys
from pathlib import Path
from typing import Any, NamedTuple

from .capture import Capture
from .editing import edited
from .kept_output import output_folder
from .masking import Masker
from .overwriting import append, overwrite
from .paths import is_in_project, listing, not_found, real_path
from .safeguards import check_not_a_fragment, check_syntax
from .text_files import (
    STRAY_BYTE,
    TextFile,
    after_lines,
    decoded,
    known_encoding,
    last_line_end,
    with_line_ends,
)
from .wire import HEAD_BYTES, TAIL_BYTES, TEXT_FILE_BYTES

_IMAGE = re.compile(rb"\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|BM....\0\0\0\0", re.DOTALL)
_NAME_THE_ENCODING = 'Add the argument encoding, such as "cp1252", or use the shell.'


class _Target(NamedTuple):
    # As the request has it.
    name: str
    path: Path
    exists: bool

    def read(self) -> bytes:
        """One byte more than the limit, if it has that many."""
        if not self.exists:
            if os.path.islink(self.name):
                raise ValueError(f"{self.name} is a symlink to {os.readlink(self.name)}, which is missing.")
            if self.path.parent == output_folder().resolve():
                raise ValueError(f"No output is kept in {self.name} now. Run its command again.")
            raise ValueError(not_found(self.name, self.path))
        # Some files in /proc would wait for more.
        waitless = getattr(os, "O_NONBLOCK", 0)
        with open(self.path, "rb", opener=lambda name, flags: os.open(name, flags | waitless)) as file:
            return file.read(TEXT_FILE_BYTES + 1) or b""

    def text_in(self, data: bytes, encoding: str | None) -> TextFile:
        if len(data) > TEXT_FILE_BYTES:
            raise ValueError(f"{self.name} is over {TEXT_FILE_BYTES >> 20} MiB. Use the shell for it.")
        if (file := decoded(data, encoding)) is None:
            raise ValueError(f"{self.name} is a binary file of {len(data)} bytes. Use the shell for it.")
        return file

    def check_writable(self) -> None:
        # By its mode too, because root may write to anything.
        if self.exists and not self.path.stat().st_mode & 0o222:
            raise ValueError(f"{self.name} is read-only, so it was not changed.")
        if self.exists and not os.access(self.path, os.W_OK):
            raise PermissionError(errno.EACCES, "Permission denied")

    def check_encoding(self, file: TextFile, new: str, old: str = "") -> None:
        """ASCII is the same in every legacy encoding, so only that can be changed without knowing which."""
        if not (stray := STRAY_BYTE.search(file.text)):
            return
        # In Shift JIS, GBK and Big5, the second byte of a character may look like ASCII from "0" on.
        may_split = old >= "0" and re.search(r"[^\0-\x7f]" + re.escape(old.partition("\n")[0]), file.text)
        if may_split or not (old + new).isascii():
            raise self.other_encoding(file, stray[0], file.text.count("\n", 0, stray.start()) + 1)

    def other_encoding(self, file: TextFile, stray: str, line: int) -> ValueError:
        cause = f"line {line} has the byte 0x{ord(stray) & 0xFF:X}"
        advice = "Its byte-order mark says that it is. Use the shell." if file.mark else _NAME_THE_ENCODING
        return ValueError(f"{self.name} is not in {file.encoding.upper()}: {cause}. {advice}")

    def marked(self, data: bytes) -> bytes:
        """Windows PowerShell reads a script with no byte-order mark in the ANSI code page, not as UTF-8."""
        is_script = sys.platform == "win32" and self.path.suffix.lower() in (".ps1", ".psm1", ".psd1")
        needs_mark = is_script and not data.isascii() and not data.startswith(codecs.BOM_UTF8)
        return codecs.BOM_UTF8 + data if needs_mark else data

    def done(self, what: str) -> str:
        # Small models invent a home folder, and their work would be lost without a word.
        is_kept = is_in_project(self.path)
        return what if is_kept else f"{what} It is outside the project folder, so it will not be kept."


def _target(request: dict[str, Any]) -> _Target:
    name = request["path"]
    path = real_path(name, request)
    try:
        mode = path.stat().st_mode
    except (FileNotFoundError, NotADirectoryError):
        if name.endswith(("/", os.sep)):
            raise ValueError(f"{name} names a folder. Give the path of a file.") from None
        if blocker := next(filter(os.path.isfile, path.parents), None):
            raise ValueError(f"There can be no {name}, since {blocker.name} is a file.") from None
        return _Target(name, path, exists=False)
    if stat.S_ISDIR(mode):
        raise ValueError(f"{name} is a folder. {listing(path)}")
    # Opening a pipe or a device could block for ever.
    if not stat.S_ISREG(mode):
        raise ValueError(f"{name} is not a regular file. Use the shell for it.")
    return _Target(name, path, exists=True)


def _read(target: _Target, request: dict[str, Any]) -> dict[str, Any]:
    """One page. `offset` and `column` count from 1, and an offset below 0 counts from the end."""
    data = target.read()
    if _IMAGE.match(data) and b"\0" in data:
        return {"image": str(target.path).encode("utf-8", "replace").decode()}
    file = target.text_in(data, request.get("encoding"))
    # Before it is cut into pages, or a page could end in the middle of a secret.
    masker = Masker(request.get("masks", {}))
    whole = masker.feed(file.text.encode("utf-8", "surrogateescape")) + masker.end()
    total = whole.count(b"\n") + (not whole.endswith(b"\n") and bool(whole))
    offset, column = request.get("offset", 1), max(request.get("column", 1), 1)
    first = max(total + offset + 1 if offset < 0 else offset, 1)
    rest = whole[after_lines(whole, first - 1) :]
    if column > 1:
        line = rest.partition(b"\n")[0].decode("utf-8", "surrogateescape")
        rest = rest[len(line[: column - 1].encode("utf-8", "surrogateescape")) :]
        column = min(column, len(line) + 1)
    page = _page(rest, request.get("limit"), request.get("page_bytes", HEAD_BYTES + TAIL_BYTES))
    text = page.decode("utf-8", "surrogateescape")
    if not request.get("verbatim") and (stray := STRAY_BYTE.search(text)):
        raise target.other_encoding(file, stray[0], first + text.count("\n", 0, stray.start()))
    capture = Capture()
    capture.add(page)
    place = {"line": first, "column": column, "lines": total, "is_last": len(page) == len(rest)}
    return {**capture.final(), "page": place}


def _page(rest: bytes, limit: int | None, most_bytes: int) -> bytes:
    """Whole lines, unless the first is too long by itself."""
    page = rest[:most_bytes]
    if limit and page.count(b"\n") >= limit:
        return page[: after_lines(page, limit)]
    if len(page) == len(rest):
        return page
    if b"\n" in page:
        return page[: page.rindex(b"\n") + 1]
    # Not in the middle of a character, whose later bytes all start with the bits 10.
    ends = range(most_bytes, most_bytes - 4, -1)
    return page[: next((end for end in ends if rest[end] & 0xC0 != 0x80), most_bytes)]


def _form_to_keep(target: _Target, request: dict[str, Any]) -> TextFile:
    """The old text, or as much of it as shows its encoding and line ends."""
    target.check_writable()
    file = None
    if target.exists and not request.get("verbatim") and os.access(target.path, os.R_OK):
        data = target.read()
        file = decoded(data[:TEXT_FILE_BYTES], request.get("encoding"))
        if file is None and request["operation"] == "append_file":
            raise ValueError(f"{target.name} is a binary file. Use the shell for it.")
        if file and len(data) > TEXT_FILE_BYTES:
            # The cut may have split a character.
            file = file._replace(text=file.text[:-3])
    return file or TextFile(encoding=known_encoding(request.get("encoding")))


def _is_ascii_only(file: TextFile) -> bool:
    """Such a file has no encoding yet that would have to stay."""
    return not file.mark and file.encoding == "utf-8" and file.text.isascii()


def _write(target: _Target, request: dict[str, Any]) -> str:
    old, content = _form_to_keep(target, request), request["content"]
    if "encoding" not in request:
        target.check_encoding(old, content)
    text, broken = with_line_ends(content, old.text), ""
    if request.get("is_guided"):
        check_not_a_fragment(target.name, old.text, text)
        broken = check_syntax(target.name, old.text, text)
    data = old.mark + old.encode(text.lstrip("\ufeff") if old.mark else text)
    data = target.marked(data) if _is_ascii_only(old) else data
    overwrite(target.path, data)
    # A model that meant to change them must learn that it has not.
    ends = " It keeps its line ends." if text != content or old.has_cr_ends else ""
    return target.done(f"Wrote {len(data)} bytes to {target.name}.{ends}{broken}")


def _append(target: _Target, request: dict[str, Any]) -> str:
    old = _form_to_keep(target, request)
    target.check_encoding(old, request["content"])
    data = old.encode(with_line_ends(request["content"], "", last_line_end(old.text)))
    if not target.exists or (_is_ascii_only(old) and target.marked(data) != data):
        start = target.path.read_bytes() if target.exists else b""
        overwrite(target.path, target.marked(start + data) if _is_ascii_only(old) else data)
    else:
        append(target.path, data)
    return target.done(f"Appended {len(data)} bytes to {target.name}.")


def _edit(target: _Target, request: dict[str, Any]) -> str:
    before, old, new = target.read(), request["old"], request["new"]
    file = target.text_in(before, request.get("encoding"))
    target.check_writable()
    target.check_encoding(file, new, old)
    if file.mark + file.encode(file.text) != before:
        raise ValueError(f"Writing {target.name} as {file.encoding} would change other text. Use the shell.")
    if file.has_cr_ends:
        old, new = (part.replace("\r\n", "\n").replace("\r", "\n") for part in (old, new))
    text = edited(file.text, old, new, target.name, request.get("masks", {}).values())
    data = file.mark + file.encode(text)
    if data == before:
        return f"Nothing changed in {target.name}: old and new are the same."
    broken = check_syntax(target.name, file.text, text) if request.get("is_guided") else ""
    overwrite(target.path, target.marked(data) if _is_ascii_only(file) else data)
    return f"Edited {target.name}.{broken}"


_CHANGES = {"write_file": _write, "append_file": _append, "edit_file": _edit}


def use_file(request: dict[str, Any], capture: Capture) -> dict[str, Any]:
    """The fields of the result. What it has to say goes to `capture`, but for a page, which is in them."""
    name, is_read = request["path"], request["operation"] == "read_file"
    try:
        if is_read:
            return _read(_target(request), request)
        capture.add(_CHANGES[request["operation"]](_target(request), request).encode("utf-8", "replace"))
        return {}
    except MemoryError:
        raise ValueError(f"There is too little memory for {name}. Use the shell for it.") from None
    except OSError as error:
        cause = (error.strerror or str(error)).rstrip(".")
        is_elsewhere = not (is_read or is_in_project(real_path(name, request)))
        advice = " Use a path in the project folder." if is_elsewhere else ""
        raise ValueError(f"{name} cannot be {'read' if is_read else 'written'}: {cause}.{advice}") from None
