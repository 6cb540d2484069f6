"""`tell`, `finish`, `hold` and `release`: change a job's course while it works."""

from typing import Annotated

from typer import Argument

from guestyard.client.async_client import AsyncClient
from guestyard.types.jobs import Job
from guestyard_cli.commands.jobs import print_as
from guestyard_cli.display.terminal import output, plain
from guestyard_cli.options import AsJson, Config, JobId, Key, Url
from guestyard_cli.running.job_access import on_service


def _report(job: Job, done: str, as_json: bool) -> None:
    print_as(job, lambda _: output.print(plain(f"{job.id} is {job.state}. {done}".strip())), as_json)


def tell(
    job_id: JobId,
    text: Annotated[str, Argument(help="What the agent should know or do.")],
    config: Config = None,
    url: Url = None,
    key: Key = None,
    as_json: AsJson = False,
) -> None:
    """Send a message to a job's agent. A kept task goes back to work."""
    job = on_service(job_id, config, url, key, lambda client, job: client.tell(job, text))
    _report(job, "The agent reads this before its next step.", as_json)


def finish(
    job_id: JobId, config: Config = None, url: Url = None, key: Key = None, as_json: AsJson = False
) -> None:
    """Have a job wrap up now, with a best-effort report, or end a kept or a manual job."""
    job = on_service(job_id, config, url, key, AsyncClient.finish)
    if job.ends_as:
        # It was kept, so its work is over. It is `running` only for its last save.
        line = f"{job.id} will end as {job.ends_as}, once its files are saved and its guest is destroyed."
        print_as(job, lambda _: output.print(plain(line)), as_json)
    else:
        _report(job, "" if job.state.is_final else "It is wrapping up.", as_json)


def hold(
    job_id: JobId,
    reason: Annotated[str | None, Argument(help="The reason, which the job's owner sees.")] = None,
    config: Config = None,
    url: Url = None,
    key: Key = None,
    as_json: AsJson = False,
) -> None:
    """Freeze a job and its guest, as an admin."""
    job = on_service(job_id, config, url, key, lambda client, job: client.hold(job, reason))
    _report(job, "It is held." if job.state == "waiting" else "It will be held as it starts.", as_json)


def release(
    job_id: JobId, config: Config = None, url: Url = None, key: Key = None, as_json: AsJson = False
) -> None:
    """Let a held job go on, as an admin."""
    _report(on_service(job_id, config, url, key, AsyncClient.release), "It is not held.", as_json)
