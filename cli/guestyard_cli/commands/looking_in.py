"""`shell`, `forward` and `screen`: reach into a job's guest while it is there."""

import asyncio
import re
import signal
import time
from contextlib import AbstractAsyncContextManager, suppress
from typing import Annotated

from typer import Argument, Exit, Option

from guestyard.client.async_client import AsyncClient
from guestyard.client.listeners import Listener
from guestyard.common.tasks import background
from guestyard.types.errors import ApiError, GuestyardError, SetupError, UnreachableError
from guestyard_cli.display.terminal import notice, output, plain
from guestyard_cli.options import Config, JobId, Key, Url
from guestyard_cli.running.job_access import on_service
from guestyard_cli.running.remote_shell import run_shell
from guestyard_cli.signals import on_signals

LOOK_SECONDS = 2
# A page asks for many files at once, and each would fail in the same way.
SAY_AGAIN_SECONDS = 5


def shell(job_id: JobId, config: Config = None, url: Url = None, key: Key = None) -> None:
    """Open a terminal in a job's guest. To leave a frozen one, type Enter, ~ and a full stop."""
    raise Exit(on_service(job_id, config, url, key, run_shell))


def forward(
    job_id: JobId,
    ports: Annotated[
        str,
        Argument(
            metavar="[LOCAL:]PORT",
            help="The guest's port. LOCAL defaults to the same number, and 0 picks a free port.",
        ),
    ],
    config: Config = None,
    url: Url = None,
    key: Key = None,
) -> None:
    """Forward a local port to a port in a job's guest. It listens on loopback only."""
    found = re.fullmatch(r"(?:([0-9]{1,5}):)?([0-9]{1,5})", ports)
    local, port = (int(found[1] or found[2]), int(found[2])) if found else (0, 0)
    if not (0 < port < 2**16 and local < 2**16):
        raise SetupError(f"{ports} is not a port. Write 8000, or 9000:8000 to have it at 9000 here.")

    async def run(client: AsyncClient, job_id: str) -> None:
        listening = client.forward(job_id, port, local_port=local, on_error=_Complaints())
        await _serve(client, job_id, listening, f"Port {port} of the guest is at {{}}")

    on_service(job_id, config, url, key, run)


def screen(
    job_id: JobId,
    port: Annotated[int, Option(min=0, max=65535, help="The port on this machine. 0 picks a free one.")] = 0,
    config: Config = None,
    url: Url = None,
    key: Key = None,
) -> None:
    """Serve the screen of a job's guest on a loopback port, for a VNC viewer."""

    async def run(client: AsyncClient, job_id: str) -> None:
        listening = client.screen(job_id, local_port=port, on_error=_Complaints())
        await _serve(client, job_id, listening, "Point a VNC viewer at {} with no password")

    on_service(job_id, config, url, key, run)


class _Complaints:
    def __init__(self) -> None:
        self._last, self._said_at = "", 0.0

    def __call__(self, error: GuestyardError) -> None:
        if str(error) != self._last or time.monotonic() - self._said_at > SAY_AGAIN_SECONDS:
            self._last, self._said_at = str(error), time.monotonic()
            notice(self._last)


async def _serve(
    client: AsyncClient, job_id: str, listening: AbstractAsyncContextManager[Listener], where: str
) -> None:
    stop = asyncio.Event()
    async with listening as listener:
        with on_signals(stop, signal.SIGINT, signal.SIGTERM):
            output.print(plain(where.format(f"{listener.host}:{listener.port}") + " until you press Ctrl-C."))
            async with background(_until_over(client, job_id), stop.wait()) as tasks:
                for done in (await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED))[0]:
                    done.result()


async def _until_over(client: AsyncClient, job_id: str) -> None:
    while True:
        try:
            with suppress(UnreachableError):
                if (job := await client.wait(job_id)).state.is_final:
                    notice(f"The job has ended as {job.state}, and its guest has gone.")
                    return
        except ApiError as error:
            if error.status < 500:
                raise
        await asyncio.sleep(LOOK_SECONDS)
