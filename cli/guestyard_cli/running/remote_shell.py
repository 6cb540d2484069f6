"""Joins this process's terminal, or its pipes, to a shell in a guest."""

import asyncio
import os
import re
import shutil
import signal
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress

from guestyard.client.async_client import AsyncClient
from guestyard.client.guest_connections import GuestConnection
from guestyard.common.tasks import background
from guestyard.types.connections import DEFAULT_TERM, TERM_PATTERN
from guestyard.types.errors import GuestyardError, SetupError
from guestyard_cli.display.escapes import EscapeFilter
from guestyard_cli.running.standard_input import read_input
from guestyard_cli.signals import on_signals

# The exit status when the user leaves, or a signal ends this command, before the shell has ended.
LEFT = 130


async def run_shell(client: AsyncClient, job_id: str) -> int:
    """Gives the shell's exit status."""
    if sys.platform == "win32":
        raise SetupError("`guestyard shell` needs a Unix terminal. Run it in WSL, or use `guestyard exec`.")
    term = os.environ.get("TERM", "")
    term = term if re.fullmatch(TERM_PATTERN, term) else DEFAULT_TERM
    rows, columns = _size()
    leave, escapes = asyncio.Event(), EscapeFilter()
    async with client.shell(job_id, rows=rows, columns=columns, term=term) as shell:
        with on_signals(leave, signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT), _raw(escapes):
            loop = asyncio.get_running_loop()
            # A thread, because the event loop cannot watch a file.
            threading.Thread(target=_type, args=(shell, loop, leave), daemon=True).start()
            async with background(_show(shell, escapes), leave.wait(), _follow_size(shell)) as tasks:
                await asyncio.wait(tasks[:2], return_when=asyncio.FIRST_COMPLETED)
                if tasks[0].done():
                    return int(tasks[0].result() or 0)
        raise SystemExit(LEFT)


def _size() -> tuple[int, int]:
    """COLUMNS and LINES do not follow a window, so they count only without one."""
    columns, rows = shutil.get_terminal_size()
    for descriptor in (1, 0):
        with suppress(OSError):
            columns, rows = os.get_terminal_size(descriptor)
    return min(rows or 24, 10_000), min(columns or 80, 10_000)


@contextmanager
def _raw(escapes: EscapeFilter) -> Iterator[None]:
    import termios
    import tty

    before = termios.tcgetattr(0) if os.isatty(0) else None
    try:
        if before:
            tty.setraw(0, termios.TCSANOW)
        yield
    finally:
        # The terminal itself may have gone.
        with suppress(OSError):
            if os.isatty(1):
                _write(escapes.undo())
        with suppress(termios.error):
            if before:
                # Drops unread input, so that the local shell gets no answer to what the guest has asked.
                termios.tcsetattr(0, termios.TCSAFLUSH, before)


def _write(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


async def _show(shell: GuestConnection, escapes: EscapeFilter) -> int | None:
    while data := await shell.receive():
        _write(escapes.feed(data))
        # Keys must get their turn during a flood.
        await asyncio.sleep(0)
    return await shell.wait()


async def _follow_size(shell: GuestConnection) -> None:
    changed, loop = asyncio.Event(), asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGWINCH, changed.set)
    try:
        with suppress(GuestyardError):
            while True:
                # Also at first, since the window may have changed while the guest was waking.
                changed.clear()
                await shell.resize(*_size())
                await changed.wait()
    finally:
        loop.remove_signal_handler(signal.SIGWINCH)


def _type(shell: GuestConnection, loop: asyncio.AbstractEventLoop, leave: asyncio.Event) -> None:
    """As in ssh, `~.` at the start of a line leaves, even if the guest no longer answers."""
    recent, is_keyboard = b"\r", os.isatty(0)
    with suppress(GuestyardError, CancelledError, RuntimeError):
        with suppress(OSError):
            while data := read_input(65536):
                recent = (recent + data)[-3:]
                if is_keyboard and recent == b"\r~.":
                    loop.call_soon_threadsafe(leave.set)
                    return
                asyncio.run_coroutine_threadsafe(shell.send(data), loop).result()
        asyncio.run_coroutine_threadsafe(shell.end(), loop).result()
