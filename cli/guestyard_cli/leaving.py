"""Ends the process without Python's own teardown.

A thread of the blob store's library can still be handing over its last result when a command ends. If it
then meets an interpreter that is being torn down, it aborts the process, and the exit status is lost.
"""

import atexit
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# Python's own status for output that could not be flushed at exit.
_NOT_FLUSHED = 120


@contextmanager
def leaving_without_teardown() -> Iterator[None]:
    """Python's threads are still joined, and exit handlers that the block registers still run."""
    status = 1

    @atexit.register
    def leave() -> None:
        try:
            for stream in (sys.stderr, sys.stdout):
                if stream and not stream.closed:
                    stream.flush()
        except OSError:
            os._exit(status or _NOT_FLUSHED)
        os._exit(status)

    try:
        yield
        status = 0
    except SystemExit as wanted:
        status = wanted.code if isinstance(wanted.code, int) else int(wanted.code is not None)
        raise
