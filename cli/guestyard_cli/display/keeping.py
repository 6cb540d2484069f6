"""Tells a person how to use a kept guest, and how to let it go."""

import shlex
import tempfile
from collections.abc import Sequence

from guestyard.client.async_client import AsyncClient
from guestyard.types.errors import ApiError
from guestyard.types.jobs import Job
from guestyard_cli.display.line_input import read_line
from guestyard_cli.display.render import print_summary
from guestyard_cli.display.terminal import errors, notice, plain


def print_ways_in(job: Job, options: Sequence[str] = ()) -> None:
    """`options` are those that a command needs to reach the service."""
    commands = {"Look inside": ["shell", job.id], "End it": ["finish", job.id]}
    if job.kind == "task":
        commands["Go on"] = ["tell", job.id, "TEXT"]
    errors.print(plain(f"The guest is kept. {job.question.silence_warning() if job.question else ''}"))
    for what, words in commands.items():
        errors.print(
            plain(f"  {what + ':':<13}{shlex.join(['guestyard', *words, *options])}"), soft_wrap=True
        )


async def stay_with_guest(client: AsyncClient, job_id: str) -> None:
    """For an embedded run, whose guest lasts only as long as the command does."""
    job = await client.get(job_id)
    errors.print(plain(f"\n{job.report}"))
    print_summary(job)
    # In a file that only this user can read, because standard error may go to a log.
    with tempfile.NamedTemporaryFile("w", prefix="guestyard-key-") as key:
        print(client.key, file=key, flush=True)
        print_ways_in(job)
        variables = f"GUESTYARD_URL={client.url} GUESTYARD_KEY=$(cat {shlex.quote(key.name)})"
        errors.print(plain(f"In another terminal, first run: export {variables}"), soft_wrap=True)
        while not await _obey_line(client, job):
            pass


async def _obey_line(client: AsyncClient, job: Job) -> bool:
    is_task = job.kind == "task"
    errors.print(f"Press Enter to finish{', or type a message for the agent' if is_task else ''}: ", end="")
    try:
        line = await read_line()
        if line is None:
            notice("\nInput has ended, so the job is finished now.")
        await (client.tell(job.id, line) if line and is_task else client.finish(job.id))
    except UnicodeDecodeError:
        notice("That is not UTF-8 text, so it was not sent.")
        return False
    except ApiError as error:
        notice(error.detail)
        # A message that was refused can be typed again, or the job finished.
        return not line
    return True
