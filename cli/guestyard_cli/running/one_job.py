"""Runs one job from a command: sends its files, starts it, follows it, takes its work back, and exits."""

import asyncio
import signal
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import NoReturn

from typer import Abort, Exit

from guestyard.client.async_client import AsyncClient
from guestyard.common.tasks import cancel_all
from guestyard.types.jobs import Job
from guestyard_cli.display.follow import Follower, exit_for, report
from guestyard_cli.display.keeping import print_ways_in
from guestyard_cli.display.terminal import errors, plain, print_json
from guestyard_cli.running.run_files import RunFiles, Taken
from guestyard_cli.signals import on_signals

Start = Callable[[AsyncClient], Awaitable[Job]]


def run_to_the_end(
    service: AbstractAsyncContextManager[AsyncClient],
    start: Start,
    as_json: bool,
    *,
    files: RunFiles | None = None,
    is_embedded: bool = False,
) -> NoReturn:
    job, taken = asyncio.run(_run(service, start, files, is_embedded))
    # An embedded service's link has died with it.
    report(job.model_copy(update={"files_url": None}) if is_embedded else job, as_json)
    for line in taken.lines:
        errors.print(line)
    if job.is_kept:
        print_ways_in(job, files.options if files else ())
    raise exit_for(job) if taken.is_complete else Exit(1)


def submit_only(client: AsyncClient, start: Start, as_json: bool, files: RunFiles) -> None:
    """Standard output gets the job's id and nothing else, for a script to keep."""

    async def submit() -> Job:
        async with client:
            await files.send(client)
            return await start(client)

    job = asyncio.run(submit())
    if as_json:
        print_json(job)
    else:
        print(job.id, flush=True)


async def _run(
    service: AbstractAsyncContextManager[AsyncClient], start: Start, files: RunFiles | None, is_embedded: bool
) -> tuple[Job, Taken]:
    interrupted = asyncio.Event()
    # A job on a service outlives a closed terminal. An embedded one cannot.
    hang_up = [signal.SIGHUP] if is_embedded and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN else []
    with on_signals(interrupted, signal.SIGINT, signal.SIGTERM, *hang_up):
        async with service as client:
            if files:
                await _send(files, client, interrupted)
            if interrupted.is_set():
                raise Abort
            job = await start(client)
            # Nothing is kept of the demo's job, so its id would be of no use.
            if files or not is_embedded:
                errors.print(plain(f"Job {job.id}", "dim"))
            job = await Follower(client, job.id, interrupted, is_embedded).to_the_end()
            return job, await files.take_back(client, job, is_embedded) if files else Taken()


async def _send(files: RunFiles, client: AsyncClient, interrupted: asyncio.Event) -> None:
    """Gives up as soon as the user interrupts."""
    sending, waiting = asyncio.create_task(files.send(client)), asyncio.create_task(interrupted.wait())
    try:
        await asyncio.wait([sending, waiting], return_when=asyncio.FIRST_COMPLETED)
    finally:
        await cancel_all([sending, waiting])
    # Ctrl-C also reaches git, whose failure is then no news.
    if not sending.cancelled() and sending.exception() and not interrupted.is_set():
        sending.result()
