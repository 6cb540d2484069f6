"""Reads this process's standard input, for a command or a shell in a guest."""

import errno
import os
import select


def read_input(most: int) -> bytes:
    """Waits for the next bytes. It gives none only at the end, so nobody takes a part for the whole."""
    while True:
        try:
            return os.read(0, most)
        except BlockingIOError:
            # Another program that shares the pipe or the terminal has made it non-blocking.
            select.select([0], [], [])
        except OSError as error:
            # nohup leaves a standard input that is not open for reading.
            if error.errno != errno.EBADF:
                raise
            return b""
