"""Hands the host an archive of what has changed. It is made piece by piece, so a full disk is no obstacle."""

from __future__ import annotations

import base64
import hashlib
import json
import os
import zlib
from pathlib import Path
from typing import Any, BinaryIO, Generator, Iterator

from .archive import BLOCK_BYTES, UNPLACED, Fingerprint, header, read_baseline, write_baseline
from .scanning import scan

# A piece this small travels in the reply, which saves the host a call.
INLINE_BYTES = 32 * 1024
_GZIP = 31
# The file may have become a link or a pipe since it was found.
_CAREFULLY = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)

# The archives under way. One that its worker has left is pushed out by later ones.
_started: dict[str, Iterator[tuple[bytes, bool]]] = {}


def _open(path: str) -> BinaryIO:
    return open(path, "rb", opener=lambda name, flags: os.open(name, flags | _CAREFULLY))


def _is_executable(file: BinaryIO) -> bool | None:
    return None if os.name == "nt" else bool(os.fstat(file.fileno()).st_mode & 0o100)


def _blocks(file: BinaryIO, size: int, fingerprint: Fingerprint) -> Iterator[bytes]:
    """Exactly `size` bytes. A file that shrinks meanwhile is padded, and the next save puts it right."""
    for start in range(0, size, BLOCK_BYTES):
        wanted = min(BLOCK_BYTES, size - start)
        block = (file.read(wanted) or b"").ljust(wanted, b"\0")
        fingerprint.add(block)
        yield block


def _is_unchanged(path: str, size: int, known: str | None) -> bool:
    if not known:
        return False
    try:
        with _open(path) as file:
            fingerprint = Fingerprint(_is_executable(file))
            for _ in _blocks(file, size, fingerprint):
                pass
    except OSError:
        return False
    return str(fingerprint) == known


def _file_entry(path: str, size: int) -> Generator[bytes, None, str | None]:
    try:
        file = _open(path)
    except OSError as error:
        yield b"" if isinstance(error, FileNotFoundError) else header(path, left_out="unreadable")
        return None
    with file:
        executable = _is_executable(file)
        size, fingerprint = min(size, os.fstat(file.fileno()).st_size), Fingerprint(executable)
        yield header(path, size=size, executable=executable)
        yield from _blocks(file, size, fingerprint)
    return str(fingerprint)


def _entries(request: dict[str, Any], runner: Path) -> Iterator[bytes]:
    """None at all if nothing has changed."""
    before = read_baseline(runner, request["since"])
    known = before or {}
    sizes, left_out = scan(request["most_files"], request["most_bytes"], known)
    after = {path: known[path] for path in sizes if _is_unchanged(path, sizes[path], known.get(path))}
    is_same = after == known and len(after) == len(sizes) and not left_out
    if is_same and not (request["in_any_case"] or (before is None and request["has_files"])):
        return
    yield b""
    for path in sorted(sizes):
        if path in after:
            yield header(path)
        elif fingerprint := (yield from _file_entry(path, sizes[path])):
            after[path] = fingerprint
    for path in known:
        if known[path] == UNPLACED and path not in sizes:
            after[path], left_out[path] = UNPLACED, "unplaced"
    for path in sorted(left_out):
        yield header(path, left_out=left_out[path])
    write_baseline(runner, request["name"], after, keep=request["since"])


def _pieces(entries: Iterator[bytes], length: int) -> Iterator[tuple[bytes, bool]]:
    """Each with whether it is the last."""
    compressor, waiting, is_empty = zlib.compressobj(1, wbits=_GZIP), b"", True
    for data in entries:
        waiting, is_empty = waiting + compressor.compress(data), False
        while len(waiting) > length:
            yield waiting[:length], False
            waiting = waiting[length:]
    waiting += b"" if is_empty else compressor.flush()
    for start in range(0, len(waiting) or 1, length):
        yield waiting[start : start + length], start + length >= len(waiting)


def pack(request: dict[str, Any], runner: Path) -> str:
    """The next piece of the archive `name`. The first request says what it is to hold."""
    name, part = request["name"], runner / "parts" / "packed"
    if "since" in request:
        for old in list(_started)[:-1]:
            _started.pop(old, None)
        _started[name] = _pieces(_entries(request, runner), request["length"])
    if name not in _started:
        return json.dumps({"forgotten": True})
    piece, is_last = next(_started[name])
    if is_last:
        _started.pop(name, None)
    if len(piece) <= INLINE_BYTES:
        return json.dumps({"last": is_last, "data": base64.b64encode(piece).decode()})
    part.parent.mkdir(exist_ok=True)
    part.write_bytes(piece)
    return json.dumps({"last": is_last, "sha256": hashlib.sha256(piece).hexdigest()})
