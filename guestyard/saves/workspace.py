"""Folders and threads for the work on saves."""

import fcntl
import os
import shutil
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar, TypeVarTuple

from anyio import to_thread

from guestyard.settings import Settings

_YOUNG_SECONDS = 60

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


async def in_thread(work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """Not in asyncio's few threads, which a handful of large saves would keep from looking up host names."""
    return await to_thread.run_sync(work, *arguments, abandon_on_cancel=True)


async def each_in_thread(items: Iterator[T]) -> AsyncIterator[T]:
    """Takes each item in a thread. None of them may be None."""
    while (item := await in_thread(partial(next, items, None))) is not None:
        yield item


def _root(settings: Settings) -> Path:
    return settings.data_dir / "work"


class Workspace:
    """Locked for as long as it is open, so that one whose process was killed can be told apart."""

    def __init__(self, settings: Settings) -> None:
        _root(settings).mkdir(mode=0o700, parents=True, exist_ok=True)
        self.folder = Path(tempfile.mkdtemp(dir=_root(settings)))
        self._lock = os.open(self.folder, os.O_RDONLY)
        fcntl.flock(self._lock, fcntl.LOCK_EX)

    def close(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        os.close(self._lock)


def remove_abandoned(settings: Settings) -> None:
    for folder in _root(settings).glob("*"):
        with suppress(OSError):
            lock = os.open(folder, os.O_RDONLY)
            try:
                # A young one may be about to be locked.
                if time.time() - os.fstat(lock).st_mtime > _YOUNG_SECONDS:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(folder)
            finally:
                os.close(lock)
