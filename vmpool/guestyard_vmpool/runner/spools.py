"""Holds the exact bytes that go into a call or come out of it, until the host has no more use for them."""

from __future__ import annotations

import base64
import threading
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, Iterator

from .wire import BATCH_BYTES, INLINE_BYTES

# By call and name.
_spools: dict[tuple[str, str], Spool] = {}
# The calls that take no more input.
_sated: set[str] = set()


class Spool:
    """Short contents stay in memory. Longer ones go to a file with no name, which no command can delete."""

    def __init__(self) -> None:
        self.size = 0
        self._start = b""
        self._file: IO[bytes] | None = None
        self._is_whole = self._is_dropped = False
        self._changed = threading.Condition()

    def add(self, data: bytes, offset: int | None = None, is_last: bool = False) -> None:
        """With `offset`, what it has already is skipped. Raises OSError if the disk is full."""
        with self._changed:
            if offset is not None:
                if offset > self.size:
                    raise ValueError(f"The call has had {self.size} bytes of input, not {offset}.")
                data = data[self.size - offset :]
            if data and not (self._is_whole or self._is_dropped):
                self._store(data)
            self._is_whole |= is_last
            self._changed.notify_all()

    def read(self, offset: int, most: int) -> bytes:
        with self._changed:
            if self._file is None:
                return self._start[offset : offset + most]
            self._file.seek(offset)
            return self._file.read(max(min(most, self.size - offset), 0))

    def pieces(self) -> Iterator[bytes]:
        """All of it, as it comes."""
        offset = 0
        while True:
            with self._changed:
                while not (self._is_dropped or self._is_whole or offset < self.size):
                    self._changed.wait()
                piece = b"" if self._is_dropped else self.read(offset, BATCH_BYTES)
            if not piece:
                return
            offset += len(piece)
            yield piece

    def summary(self) -> dict[str, Any]:
        with self._changed:
            inline = {} if self._file else {"data": base64.b64encode(self._start).decode()}
            return {"size": self.size, **inline}

    def drop(self) -> None:
        with self._changed:
            self._is_dropped = True
            if self._file:
                self._file.close()
            self._changed.notify_all()

    def _store(self, data: bytes) -> None:
        if self._file is None and self.size + len(data) <= INLINE_BYTES:
            self._start += data
        elif self._file is None:
            # Here, because few calls need it and it would slow the runner's start.
            from tempfile import TemporaryFile

            file = TemporaryFile(buffering=0)  # noqa: SIM115
            try:
                write_all(file, self._start + data)
            except OSError:
                file.close()
                raise
            self._file, self._start = file, b""
        else:
            self._file.seek(self.size)
            write_all(self._file, data)
        self.size += len(data)


def write_all(file: IO[bytes], data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[file.write(rest) :]


def spool_of(call_id: str, name: str) -> Spool:
    return _spools.setdefault((call_id, name), Spool())


def drop(call_id: str, *names: str) -> None:
    for name in names:
        with suppress(KeyError):
            _spools.pop((call_id, name)).drop()


def end_input(call_id: str) -> None:
    _sated.add(call_id)
    drop(call_id, "input")


def take_input(request: dict[str, Any], data: bytes, runner: Path) -> tuple[dict[str, Any], bytes]:
    """A piece that comes twice is taken once. One for a call that is over is dropped."""
    if request["call"] not in _sated:
        spool_of(request["call"], "input").add(data, request["offset"], request["last"])
    return {}, b""


def give_output(request: dict[str, Any], data: bytes, runner: Path) -> tuple[dict[str, Any], bytes]:
    spool = _spools.get((request["call"], request["name"]))
    if spool is None:
        raise ValueError("The guest's runner has restarted, and lost the output.")
    return {}, spool.read(request["offset"], min(request["most"], BATCH_BYTES))


def forget(request: dict[str, Any], data: bytes, runner: Path) -> tuple[dict[str, Any], bytes]:
    end_input(request["call"])
    drop(request["call"], "stdout", "stderr", "content")
    return {}, b""
