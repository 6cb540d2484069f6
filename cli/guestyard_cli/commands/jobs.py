"""The commands that talk to a running service."""

from collections.abc import Callable
from contextlib import aclosing
from enum import StrEnum
from typing import Annotated, TypeVar

from pydantic import BaseModel
from typer import Argument, Option

from guestyard.client.async_client import AsyncClient
from guestyard.types.errors import SetupError
from guestyard.types.jobs import Job
from guestyard_cli.display import render
from guestyard_cli.display.follow import Follower, exit_for, open_question
from guestyard_cli.display.keeping import print_ways_in
from guestyard_cli.display.questions import interpret
from guestyard_cli.display.terminal import output, plain, print_json
from guestyard_cli.options import AsJson, Config, JobId, Key, Url
from guestyard_cli.running.job_access import find_kept, on_service, options_to_repeat

CANCEL_WAIT_SECONDS = 90

T = TypeVar("T", bound=BaseModel)


class Choice(StrEnum):
    RUN = "run"
    CHANGE = "change"
    CANCEL = "cancel"


def print_as(value: T, draw: Callable[[T], None], as_json: bool) -> None:
    (print_json if as_json else draw)(value)


def _print_state(job: Job) -> None:
    output.print(plain(f"{job.id} is {job.state}."))


def show(
    job_id: JobId, config: Config = None, url: Url = None, key: Key = None, as_json: AsJson = False
) -> None:
    """Show one job, with its question or its report."""
    kept = find_kept(job_id, config, url, key)
    job = kept.job if kept else on_service(job_id, config, url, key, AsyncClient.get)
    print_as(job, render.print_job, as_json)


def watch(
    job_id: JobId, config: Config = None, url: Url = None, key: Key = None, as_json: AsJson = False
) -> None:
    """Follow a job to its report. Ctrl-C leaves it running. With --json, prints one event a line."""

    async def print_events(client: AsyncClient, job_id: str) -> Job:
        async with aclosing(client.events(job_id)) as events:
            async for event in events:
                print_json(event)
                if (question := await open_question(client, event)) and question.kind == "kept":
                    break
        return await client.get(job_id)

    if as_json:
        raise exit_for(on_service(job_id, config, url, key, print_events))
    job = on_service(job_id, config, url, key, lambda client, job: Follower(client, job).to_the_end())
    render.print_ending(job)
    if job.is_kept:
        print_ways_in(job, options_to_repeat(config, url))
    raise exit_for(job)


def answer(
    job_id: JobId,
    text: Annotated[
        str | None,
        Argument(help="The answer, or an option's number. For a confirmation: yes, no, or what to change."),
    ] = None,
    decision: Annotated[
        Choice | None, Option(help="Answer a confirmation with this decision instead of with text.")
    ] = None,
    config: Config = None,
    url: Url = None,
    key: Key = None,
    as_json: AsJson = False,
) -> None:
    """Answer a job's open question."""
    if not (text or decision):
        raise SetupError("Give the answer in quotes, or --decision.")

    async def send(client: AsyncClient, job_id: str) -> Job:
        job = await client.get(job_id)
        if job.question is None:
            raise SetupError(f"The job is {job.state}, and has no open question.")
        chosen, words = (decision.value, text) if decision else interpret(job.question, text or "")
        return await client.answer(job_id, job.question.id, words, decision=chosen)

    print_as(on_service(job_id, config, url, key, send), _print_state, as_json)


def cancel(
    job_id: JobId,
    discard: Annotated[
        bool, Option("--discard", help="Drop the work done since the job's last save.")
    ] = False,
    config: Config = None,
    url: Url = None,
    key: Key = None,
    as_json: AsJson = False,
) -> None:
    """Cancel a job, and wait until its work is saved and its guest is off."""

    async def stop(client: AsyncClient, job_id: str) -> Job:
        await client.cancel(job_id, discard=discard)
        return await client.wait(job_id, CANCEL_WAIT_SECONDS)

    print_as(on_service(job_id, config, url, key, stop), _print_state, as_json)
