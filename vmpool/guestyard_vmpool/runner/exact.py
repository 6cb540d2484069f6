"""Commands and files with exact bytes, for programs. Only secrets are changed, into marks and back."""

from __future__ import annotations

import errno
import os
import threading
from contextlib import contextmanager, suppress
from typing import Any, Iterator

from .capture import Capture
from .masking import Masker
from .overwriting import overwrite
from .paths import real_path
from .pipes import Pipes
from .spools import drop, end_input, spool_of, write_all
from .wire import BATCH_BYTES

_PROBLEMS = {
    errno.ENOENT: "not_found",
    errno.EISDIR: "is_folder",
    errno.ENOTDIR: "not_a_folder",
    errno.EEXIST: "not_a_folder",
    errno.EACCES: "not_allowed",
    errno.EPERM: "not_allowed",
    errno.EROFS: "not_allowed",
    errno.EFBIG: "too_large",
    errno.ENOSPC: "disk_full",
}


def problem_of(error: Exception) -> str | None:
    return _PROBLEMS.get(getattr(error, "errno", 0))


class _Stream:
    """One output, masked. What is beyond its limit, or does not fit on the disk, is only counted."""

    def __init__(self, request: dict[str, Any], name: str) -> None:
        self.masker = Masker(request.get("masks", {}))
        self._call_id, self._name, self._most = request["id"], name, request["most_bytes"]
        self._spool = spool_of(self._call_id, name)
        self.left_out = 0

    def keep(self, data: bytes) -> None:
        before = self._spool.size
        if not self.left_out:
            with suppress(OSError):
                self._spool.add(data[: self._most - before])
        self.left_out += len(data) - (self._spool.size - before)

    def summary(self, is_final: bool) -> dict[str, Any]:
        summary = dict(self._spool.summary(), left_out=self.left_out)
        if is_final and "data" in summary:
            drop(self._call_id, self._name)
        return summary


class ExactCapture(Capture):
    """Keeps a command's two streams apart and whole, beside the start and the end of both together."""

    def __init__(self, request: dict[str, Any]) -> None:
        super().__init__()
        self._streams = {name: _Stream(request, name) for name in ("stdout", "stderr")}

    def add(self, data: bytes) -> None:
        self._add_to(self._streams["stdout"], data)

    def add_error(self, data: bytes) -> None:
        self._add_to(self._streams["stderr"], data)

    def cut(self) -> None:
        with self._lock:
            self._is_cut = True
            for stream in self._streams.values():
                self._pass_on(stream, stream.masker.cut())

    def live(self) -> dict[str, Any]:
        return dict(super().live(), streams=self._summaries(is_final=False))

    def final(self) -> dict[str, Any]:
        with self._lock:
            for stream in self._streams.values():
                self._pass_on(stream, stream.masker.end())
        return dict(super().final(), streams=self._summaries(is_final=True))

    def _add_to(self, stream: _Stream, data: bytes) -> None:
        with self._lock:
            if not self._is_cut:
                self._pass_on(stream, stream.masker.feed(data))

    def _pass_on(self, stream: _Stream, data: bytes) -> None:
        stream.keep(data)
        self._keep(data)

    def _summaries(self, is_final: bool) -> dict[str, Any]:
        with self._lock:
            return {name: stream.summary(is_final) for name, stream in self._streams.items()}


def _revealed(pieces: Iterator[bytes], request: dict[str, Any]) -> Iterator[bytes]:
    """With the values of secrets for their marks, so that a file can be read and written back."""
    masker = Masker({text: mark for mark, text in request.get("masks", {}).items()})
    for piece in pieces:
        yield masker.feed(piece)
    yield masker.end()


def _feed(pipe: int, pieces: Iterator[bytes]) -> None:
    # A command need not read all of its input.
    with suppress(OSError), open(pipe, "wb", buffering=0) as file:
        for piece in pieces:
            write_all(file, piece)


@contextmanager
def pipes_for(request: dict[str, Any], capture: Capture) -> Iterator[Pipes]:
    """The command gets the call's input as it arrives, if it has any."""
    outputs = [capture.add, capture.add_error] if isinstance(capture, ExactCapture) else [capture.add]
    if not request.get("has_input"):
        yield Pipes(outputs)
        return
    reading, writing = os.pipe()
    try:
        pieces = _revealed(spool_of(request["id"], "input").pieces(), request)
        try:
            threading.Thread(target=_feed, args=(writing, pieces), daemon=True).start()
        except RuntimeError:
            os.close(writing)
            raise
        yield Pipes(outputs, reading)
    finally:
        os.close(reading)
        end_input(request["id"])


def _error(number: int, words: str = "") -> OSError:
    return OSError(number, words or os.strerror(number))


@contextmanager
def _naming(path: str) -> Iterator[None]:
    """Errors name the path as it was given, and never a draft or the target of a symlink."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None


def _require_regular(path: os.PathLike[str]) -> None:
    if os.path.isdir(path):
        raise _error(errno.EISDIR)
    # Opening a pipe or a device could block for ever.
    if os.path.exists(path) and not os.path.isfile(path):
        raise _error(errno.EINVAL, "Not a regular file")


def read_bytes(request: dict[str, Any]) -> dict[str, Any]:
    """Takes a copy, so that the host gets one version of the file however long it needs."""
    path, content = real_path(request["path"], request), _Stream(request, "content")
    try:
        with _naming(request["path"]):
            _require_regular(path)
            with path.open("rb") as file:
                size = 0
                while piece := file.read(BATCH_BYTES):
                    size += len(piece)
                    if size > request["most_bytes"]:
                        raise _error(errno.EFBIG, f"Larger than the limit of {request['most_bytes']} bytes")
                    content.keep(content.masker.feed(piece))
            content.keep(content.masker.end())
            if content.left_out:
                raise _error(errno.ENOSPC, "No room for the copy that is handed over")
    except OSError:
        drop(request["id"], "content")
        raise
    return {"streams": {"content": content.summary(is_final=True)}}


def write_bytes(request: dict[str, Any]) -> dict[str, Any]:
    """The host has sent all of the content before."""
    spool = spool_of(request["id"], "input")
    try:
        if spool.size != request["size"]:
            raise ValueError("The guest's runner has restarted, and lost the content. Nothing was written.")
        spool.add(b"", is_last=True)
        data = b"".join(_revealed(spool.pieces(), request))
    finally:
        end_input(request["id"])
    path = real_path(request["path"], request)
    with _naming(request["path"]):
        _require_regular(path)
        if path.exists() and not os.access(path, os.W_OK):
            raise _error(errno.EACCES)
        overwrite(path, data)
    return {}


FILE_OPERATIONS = {"read_bytes": read_bytes, "write_bytes": write_bytes}
