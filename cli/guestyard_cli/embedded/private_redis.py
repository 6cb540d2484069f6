"""A Redis of our own, for when the settings name none."""

import asyncio
import ctypes
import fcntl
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote

from guestyard.common.tasks import background, repeat
from guestyard.store.backend import connect, translated
from guestyard.types.errors import SetupError, StoreUnavailableError

START_SECONDS = 60
_MAX_SOCKET_PATH = 100
_PR_SET_PDEATHSIG = 1
_prctl = getattr(ctypes.CDLL(None), "prctl", None)


def find_server() -> str | None:
    return shutil.which("redis-server") or shutil.which("valkey-server")


def _die_with_parent() -> None:
    if _prctl:
        _prctl(_PR_SET_PDEATHSIG, signal.SIGTERM, 0, 0, 0)


class _Process:
    def __init__(self, command: list[str], folder: Path, log: BinaryIO) -> None:
        self._start = partial(
            subprocess.Popen,
            command,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            # Out of Ctrl-C's reach, because we need it while we stop.
            start_new_session=True,
            preexec_fn=_die_with_parent,
        )
        self.popen = self._start()

    async def keep_running(self) -> None:
        if self.popen.poll() is not None:
            self.popen = self._start()

    def stop(self) -> None:
        self.popen.terminate()
        self.popen.wait()


@asynccontextmanager
async def private_redis(folder: Path, *, durable: bool) -> AsyncIterator[str]:
    """Gives the URL. It listens on a socket in a folder that only this user can enter, and on no port."""
    server = find_server()
    if server is None:
        raise SetupError(
            "No redis-server is installed. Run `apt-get install redis-server`, or set redis_url."
        )
    with ExitStack() as stack:
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            log = stack.enter_context((folder / "redis.log").open("ab"))
            fcntl.flock(log, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SetupError(
                f"Another `guestyard up` is using {folder}. Stop it, or set another data_dir."
            ) from None
        except OSError as error:
            raise SetupError(f"data_dir: cannot write to {folder}: {error.strerror}.") from None
        address = folder / "redis.sock"
        if len(bytes(address)) > _MAX_SOCKET_PATH:
            address = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))) / "redis.sock"
        options = {
            "port": "0",
            "unixsocket": str(address),
            "save": "",
            "appendonly": "yes" if durable else "no",
            "appendfsync": "always",
        }
        command = [server, *(word for name, value in options.items() for word in (f"--{name}", value))]
        process = _Process(command, folder, log)
        stack.callback(process.stop)
        url = f"unix://{quote(str(address))}"
        await _wait_until_ready(url, process.popen, folder / "redis.log")
        async with background(repeat("private_redis", process.keep_running, 1)):
            yield url


async def _wait_until_ready(url: str, process: subprocess.Popen[Any], log: Path) -> None:
    deadline = time.monotonic() + START_SECONDS
    async with connect(url) as redis:
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(StoreUnavailableError):
                async with translated():
                    await redis.dbsize()
                return
            await asyncio.sleep(0.01)
    last_lines = "\n".join(log.read_text(errors="replace").splitlines()[-5:])
    raise SetupError(f"redis-server did not start. The end of {log}:\n{last_lines}")
