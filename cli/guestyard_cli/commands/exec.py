"""`exec`: one command in a job's guest, as if it ran here."""

import asyncio
import codecs
import os
import signal
import sys
import threading
from collections.abc import AsyncIterator
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Annotated, TextIO

from typer import Argument, Exit, Option

from guestyard.client.guest import Ran
from guestyard.types.errors import GuestyardError
from guestyard.types.text import printable
from guestyard_cli.display.terminal import errors, notice, plain
from guestyard_cli.options import Config, JobId, Key, Url, client_for
from guestyard_cli.running.job_access import whole_id
from guestyard_cli.running.standard_input import read_input
from guestyard_cli.running.variables import variables_from

# As `timeout` and `docker exec` have them.
TIMED_OUT, NOT_RUN = 124, 125
PIECE_BYTES = 2**18
# Input that ends within this time goes with the command, in one call.
GATHER_SECONDS = 0.02
_ENDINGS = {
    "timeout": "The command's time ran out, so it was stopped.",
    "cancelled": "The command was cancelled.",
}


class _Output:
    """A pipe or a file gets the exact bytes. A terminal gets text that cannot control it."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace") if file.isatty() else None

    def write(self, data: bytes) -> None:
        if self._decoder:
            self._file.write(printable(self._decoder.decode(data)))
        else:
            self._file.buffer.write(data)
        self._file.flush()


class _Input:
    """Reads the standard input in a thread, the one way that works for pipes and files everywhere."""

    def __init__(self) -> None:
        self._read: asyncio.Queue[bytes] = asyncio.Queue(4)
        self._is_over = False
        self._error: OSError | None = None
        threading.Thread(target=self._read_all, args=(asyncio.get_running_loop(),), daemon=True).start()

    async def whole_or_stream(self) -> bytes | AsyncIterator[bytes]:
        start = await self._gather(b"")
        return start if self._is_over else self._stream(start)

    async def _stream(self, start: bytes) -> AsyncIterator[bytes]:
        yield start
        while not self._is_over and (first := await self._next()):
            yield await self._gather(first)

    async def _gather(self, start: bytes) -> bytes:
        """Each piece is a call, so what comes together is sent together."""
        piece = bytearray(start)
        with suppress(TimeoutError):
            async with asyncio.timeout(GATHER_SECONDS):
                while len(piece) < 16 * PIECE_BYTES and not self._is_over:
                    piece += (more := await self._next())
                    self._is_over = not more
        return bytes(piece)

    async def _next(self) -> bytes:
        if not (data := await self._read.get()) and self._error:
            raise GuestyardError(f"Cannot read the standard input: {self._error.strerror}.")
        return data

    def _read_all(self, loop: asyncio.AbstractEventLoop) -> None:
        # These two mean that the command has ended first.
        with suppress(RuntimeError, CancelledError):
            while True:
                try:
                    data = read_input(PIECE_BYTES)
                except OSError as error:
                    data, self._error = b"", error
                asyncio.run_coroutine_threadsafe(self._read.put(data), loop).result()
                if not data:
                    return


def exec_command(
    job_id: JobId,
    command: Annotated[
        list[str],
        Argument(help="After `--`: a program and its arguments, or one line for the guest's shell."),
    ],
    cwd: Annotated[str | None, Option(help="The folder to run in. By default the project folder.")] = None,
    env: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="Set a variable. May be repeated.")
    ] = None,
    timeout: Annotated[float | None, Option(help="Stop the command after this many seconds.")] = None,
    config: Config = None,
    url: Url = None,
    key: Key = None,
) -> None:
    """Run a command in a job's guest, and exit with its status."""
    outputs = {"stdout": _Output(sys.stdout), "stderr": _Output(sys.stderr)}

    async def run() -> Ran:
        this = asyncio.current_task()
        assert this
        with suppress(NotImplementedError):
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, this.cancel)
        async with client_for(config, url, key) as client:
            is_piped = sys.stdin is not None and not sys.stdin.isatty()
            return await client.guest_of(await whole_id(client, job_id)).run(
                command[0] if len(command) == 1 else command,
                input=(await _Input().whole_or_stream() or None) if is_piped else None,
                cwd=cwd,
                env=variables_from(env),
                timeout=timeout,
                on_bytes=lambda name, data: outputs[name].write(data),
            )

    try:
        raise Exit(_status_of(asyncio.run(run())))
    except KeyboardInterrupt:
        raise Exit(128 + signal.SIGINT) from None
    except asyncio.CancelledError:
        raise Exit(128 + signal.SIGTERM) from None
    except BrokenPipeError:
        # Otherwise Python complains once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise Exit(141) from None
    except GuestyardError as error:
        errors.print(plain("Error: ", "bold red") + plain(str(error)))
        raise Exit(NOT_RUN) from None


def _status_of(ran: Ran) -> int:
    for name, count in (("output", ran.stdout_left_out), ("error", ran.stderr_left_out)):
        if count:
            notice(f"The last {count} bytes of its standard {name} are left out: see files.upload_mb.")
    if ran.exit_code is None:
        notice(_ENDINGS.get(ran.status, "The guest restarted. The command may have run, in part or in full."))
        return TIMED_OUT if ran.timed_out else NOT_RUN
    # A Windows status such as 256 must not pass for success here, and nor must output that is cut.
    return ran.exit_code % 256 or (1 if ran.exit_code else NOT_RUN if ran.is_cut else 0)
