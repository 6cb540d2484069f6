"""Reads a line from standard input. Unlike input() on a thread, this can be cancelled."""

import asyncio
import codecs
import os
import re
import sys
import termios
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from rich.cells import cell_len


async def _readable(descriptor: int) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    try:
        loop.add_reader(descriptor, ready.set)
    except PermissionError:
        # A file, which is always ready.
        return
    try:
        await ready.wait()
    finally:
        loop.remove_reader(descriptor)


async def _read_byte(descriptor: int) -> bytes:
    """Only one, to leave the next answer in the pipe. Empty at the end of input."""
    await _readable(descriptor)
    return os.read(descriptor, 1)


async def read_line(on_key: Callable[[], None] | None = None) -> str | None:
    """None at the end of input. On a terminal, `on_key` is called for each key as it is pressed.

    Raises UnicodeDecodeError for a line that is not UTF-8.
    """
    if on_key and sys.stdin and sys.stdin.isatty():
        return await _edit_line(sys.stdin.fileno(), on_key)
    line = b""
    while sys.stdin and not line.endswith(b"\n") and (byte := await _read_byte(sys.stdin.fileno())):
        line += byte
    return line.decode("utf-8-sig").strip() if line else None


@contextmanager
def _key_by_key(terminal: int) -> Iterator[dict[bytes, int]]:
    """Turns the terminal's own line editing off. Gives its editing keys, each with its termios role."""
    usual, mode = termios.tcgetattr(terminal), termios.tcgetattr(terminal)
    roles = (termios.VERASE, termios.VWERASE, termios.VKILL, termios.VEOF)
    mode[3] &= ~(termios.ICANON | termios.ECHO)
    mode[6][termios.VMIN], mode[6][termios.VTIME] = 1, 0
    termios.tcsetattr(terminal, termios.TCSANOW, mode)
    try:
        yield {b"\b": termios.VERASE} | {usual[6][role]: role for role in roles}
    finally:
        # After a hang-up there is no terminal to restore.
        with suppress(termios.error):
            termios.tcsetattr(terminal, termios.TCSANOW, usual)


async def _edit_line(terminal: int, on_key: Callable[[], None]) -> str | None:
    """A terminal that edits the line itself passes nothing on until Enter, so the editing is done here."""
    line, decoder = "", codecs.getincrementaldecoder("utf-8")("replace")

    def echo(text: str) -> None:
        with suppress(OSError):
            os.write(sys.stderr.fileno() if sys.stderr.isatty() else terminal, text.encode())

    with _key_by_key(terminal) as roles:
        while (byte := await _read_byte(terminal)) not in (b"\n", b"\r"):
            role = roles.get(byte)
            if not byte or (role == termios.VEOF and not line):
                return None
            on_key()
            if role is None:
                typed = "".join(filter(_is_text, decoder.decode(byte).replace("\t", " ")))
                line += typed
                echo(typed)
            else:
                kept = _erased(line, role)
                echo("\b \b" * cell_len(line[len(kept) :]))
                line = kept
        echo("\n")
    return line.strip()


def _is_text(character: str) -> bool:
    return character >= " " and not "\x7f" <= character <= "\x9f"


def _erased(line: str, role: int) -> str:
    match role:
        case termios.VERASE:
            return line[:-1]
        case termios.VWERASE:
            return re.sub(r"\S*$", "", line.rstrip())
        case termios.VKILL:
            return ""
    return line
