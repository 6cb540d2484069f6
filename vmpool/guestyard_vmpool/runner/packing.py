"""Hands the host an archive of what has changed. It is made piece by piece, so a full disk is no obstacle."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, Generator, Iterator

from .archive import compressed, header, unchanged_headers
from .baselines import (
    FOLDER,
    Baseline,
    Known,
    known_link,
    never_placed,
    read_baseline,
    read_uploads,
    write_baseline,
)
from .contents import Fingerprint, blocks, fingerprint_of, is_executable, open_file
from .ignoring import tracked_although_ignored
from .planning import plan
from .repository_packing import RepositoryPacker
from .scanning import FILE, SYMLINK, Found
from .selection import kept_versions
from .wire import BATCH_BYTES

# The archives under way. One that its worker has left is pushed out by later ones.
_started: dict[str, Iterator[tuple[int, bytes, bool]]] = {}


def _is_unchanged(found: Found, known: Known | None) -> bool:
    if known is None or known.size != found.size:
        return False
    if found.kind == FILE:
        # Every file is read. Its times cannot be trusted: on a tmpfs, a write through mmap may change none.
        return fingerprint_of(found.path, found.size) == known.fingerprint
    return known == (known_link(found.target) if found.kind == SYMLINK else Known(FOLDER))


def _entry(found: Found, left_out: list[Found]) -> Generator[bytes, None, Known | None]:
    """Returns what the host then has at this path, unless it is gone or must be left out after all."""
    if found.kind == SYMLINK:
        yield header(found.path, link=found.target)
        return known_link(found.target)
    if found.kind == FOLDER:
        yield header(found.path, folder=True)
        return Known(FOLDER)
    try:
        file = open_file(found.path)
    except OSError as error:
        if not isinstance(error, FileNotFoundError):
            left_out.append(found._replace(kind="unreadable"))
        return None
    with file:
        status = os.fstat(file.fileno())
        executable = is_executable(status)
        size, fingerprint = min(found.size, status.st_size), Fingerprint(executable)
        yield header(found.path, size=size, executable=executable)
        yield from blocks(file, size, fingerprint)
    return Known(str(fingerprint), size)


def _left_out_entry(found: Found, upload: Known | None) -> bytes:
    fields: dict[str, object] = {"folder": True} if found.is_folder else {}
    if upload and _is_unchanged(found._replace(kind=FILE), upload):
        fields["untouched"] = True
    if found.is_ignored:
        fields["ignored"] = True
    return header(found.path, left_out=found.kind, **fields)


def _entries(request: dict[str, Any], runner: Path) -> Iterator[bytes]:
    """None at all if nothing has changed."""
    stored = read_baseline(runner, request["since"])
    # A former worker's late request may have pushed it out, or a restored Redis may name an older one.
    before = stored or never_placed(runner)
    selection = plan(before, request["most_files"], request["most_bytes"], runner, request["is_source"])
    repositories = RepositoryPacker(selection, before.repositories, runner)
    saved, left_out, known = selection.saved, selection.left_out, before.files
    after = {each.path: known[each.path] for each in saved if _is_unchanged(each, known.get(each.path))}
    left_out += selection.incomplete
    tracked = tracked_although_ignored(runner, with_head=False)
    is_same = len(after) == len(known) == len(saved) and not left_out and repositories.is_unchanged
    is_same = is_same and set(tracked).issubset(before.tracked)
    if is_same and not (request["in_any_case"] or (stored is None and request["has_files"])):
        return
    yield b""
    yield from unchanged_headers(after)
    for found in saved:
        if found.path not in after and (sent := (yield from _entry(found, left_out))):
            after[found.path] = sent
    uploads = read_uploads(runner)
    yield from (_left_out_entry(found, uploads.get(found.path)) for found in left_out)
    yield from repositories.entries()
    if not repositories.has_top:
        tracked = tracked_although_ignored(runner, with_head=True)
    # The host takes a limited number of entries. Those that it has had before come last.
    told, most = set(before.tracked), max(2 * request["most_files"] - len(saved) - len(left_out), 0)
    tracked = sorted(tracked, key=lambda path: (path in told, path not in after))[:most]
    yield from (header(path, tracked=True) for path in tracked)
    baseline = Baseline({**kept_versions(known, left_out), **after}, repositories.after, tracked)
    write_baseline(runner, request["name"], baseline, keep=request["since"])


def _pieces(members: Iterator[bytes]) -> Iterator[tuple[int, bytes, bool]]:
    """Each with its number, and whether it is the last."""
    waiting, number = bytearray(), 0
    for member in members:
        waiting += member
        while len(waiting) > BATCH_BYTES:
            yield number, bytes(waiting[:BATCH_BYTES]), False
            del waiting[:BATCH_BYTES]
            number += 1
    yield number, bytes(waiting), True


def pack(request: dict[str, Any], data: bytes, runner: Path) -> tuple[dict[str, Any], bytes]:
    """The next piece of the archive `name`. The first request says what it is to hold."""
    name = request["name"]
    if "since" in request:
        for old in list(_started)[:-1]:
            _started.pop(old, None)
        _started[name] = _pieces(compressed(_entries(request, runner), request["level"]))
    if name not in _started:
        return {"forgotten": True}, b""
    number, piece, is_last = next(_started[name])
    if is_last:
        _started.pop(name, None)
    return {"number": number, "last": is_last}, piece
