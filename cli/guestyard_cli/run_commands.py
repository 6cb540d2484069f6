"""`demo`, `run` and `replay`: start one job and follow it."""

import asyncio
import json
import os
import signal
import sys
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from importlib.resources import files
from pathlib import Path
from typing import Annotated

from typer import Abort, Argument, Option

from guestyard.client import AsyncClient
from guestyard.errors import GuestyardError, SetupError
from guestyard.jobs import Job
from guestyard.settings import Settings
from guestyard.text import decode_saved, read_saved
from guestyard_cli.file_commands import Inputs, Out, check_ends, fetch_all
from guestyard_cli.follow import Follower, report_and_exit
from guestyard_cli.options import (
    AsJson,
    Config,
    JobId,
    Key,
    Model,
    ModelUrl,
    NoIsolation,
    Url,
    client_for,
    settings_with_model,
    without_isolation,
)
from guestyard_cli.render import counted, print_ending
from guestyard_cli.signals import on_signals
from guestyard_cli.terminal import errors, notice, plain

Start = Callable[[AsyncClient], Awaitable[Job]]

_NO_MODEL = (
    "A task needs a model. Pass --model-url and --model, for example "
    "--model-url http://127.0.0.1:11434/v1 --model qwen3, or --url for a running service."
)


async def _follow(
    service: AbstractAsyncContextManager[AsyncClient], start: Start, only_client: bool, out: Path | None
) -> Job:
    interrupted = asyncio.Event()
    # A job on a service outlives a closed terminal. An embedded one cannot.
    hang_up = [signal.SIGHUP] if only_client and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN else []
    with on_signals(interrupted, signal.SIGINT, signal.SIGTERM, *hang_up):
        async with service as client:
            if interrupted.is_set():
                raise Abort
            job = await start(client)
            if not only_client:
                errors.print(plain(f"Job {job.id}", "dim"))
            job = await Follower(client, job.id, interrupted, only_client).to_the_end()
            # An embedded service's link dies with this command.
            job = job.model_copy(update={"files_url": None}) if only_client else job
            try:
                if out:
                    await fetch_all(client, job.id, out)
            except GuestyardError:
                print_ending(job)
                raise
            return job


def on_service(client: AsyncClient, start: Start, out: Path | None = None) -> Job:
    return asyncio.run(_follow(client, start, only_client=False, out=out))


def _embedded(
    settings: Settings,
    start: Start,
    no_isolation: bool,
    *,
    model: str | None,
    is_task: bool,
    project: str | None = None,
    out: Path | None = None,
) -> Job:
    from guestyard_cli.embedded import check_reachable, embedded

    if is_task and not settings.models:
        raise SetupError(_NO_MODEL)
    if no_isolation:
        notice("No isolation: commands run straight on this machine, as you, in a temporary folder.")
        settings = without_isolation(settings)
    unnamed = next(iter(settings.models)) if len(settings.models) == 1 else "default"
    if is_task and (chosen := settings.models.get((model or unnamed).strip().lower())):
        asyncio.run(check_reachable(chosen))
    return asyncio.run(_follow(embedded(settings, project), start, only_client=True, out=out))


def demo(
    config: Config = None,
    model_url: ModelUrl = None,
    model: Model = None,
    no_isolation: NoIsolation = False,
    as_json: AsJson = False,
) -> None:
    """Run one whole job on this machine: with your model, or else from a recording."""
    from guestyard_vmpool.sandbox.launch import has_bubblewrap

    settings = settings_with_model(config, model_url, model, os.environ.get("GUESTYARD_MODEL_KEY"))
    shipped = json.loads((files(__package__) / "demo.json").read_text("utf-8"))
    is_task, name = bool(settings.models or model), None if model_url else model
    errors.print(plain("Task: ", "bold") + plain(shipped["task"]))
    if not is_task:
        notice(
            "No model was given, so this replays a shipped transcript: its commands really run. "
            "For a live agent, pass --model-url and --model."
        )
        if not has_bubblewrap():
            notice("bubblewrap is not installed, so this replay runs without a sandbox.")
            no_isolation = True

    def start(client: AsyncClient) -> Awaitable[Job]:
        if is_task:
            return client.submit(shipped["task"], model=name, unattended=True, limits={"steps": 20})
        return client.submit(calls=shipped["calls"])

    report_and_exit(_embedded(settings, start, no_isolation, model=name, is_task=is_task), as_json)


def run(
    task: Annotated[str | None, Argument(help="What the agent should do, in plain words.")] = None,
    script: Annotated[
        Path | None, Option(help="Run this file instead, with no model. - is standard input.")
    ] = None,
    image: Annotated[str | None, Option(help="The guest's image.")] = None,
    project: Annotated[str | None, Option(help="Go on from this project's files, and save to it.")] = None,
    inputs: Inputs = None,
    out: Out = None,
    confirm: Annotated[bool, Option("--confirm", help="Ask before a guest is leased.")] = False,
    unattended: Annotated[bool, Option("--unattended", help="The agent may not ask questions.")] = False,
    check: Annotated[
        list[str] | None, Option(help="A command that must pass afterwards. May be repeated.")
    ] = None,
    plan: Annotated[
        bool, Option("--plan", help="Approve the agent's plan before it changes anything.")
    ] = False,
    max_seconds: Annotated[float | None, Option(help="A lower time limit.")] = None,
    max_steps: Annotated[int | None, Option(help="A lower step limit.")] = None,
    max_tokens: Annotated[int | None, Option(help="A limit on tokens.")] = None,
    max_cost: Annotated[float | None, Option(help="A limit on cost, by the model's prices.")] = None,
    model_url: ModelUrl = None,
    model: Model = None,
    no_isolation: NoIsolation = False,
    config: Config = None,
    url: Url = None,
    key: Key = None,
    as_json: AsJson = False,
) -> None:
    """Run a task or a script, and print its report. With no --url, on this machine. Ctrl-C cancels."""
    if (task is None) == (script is None):
        raise SetupError("Give either a task in quotes, or --script FILE.")
    check_ends(inputs or (), out)
    text = None
    if script:
        text = (
            decode_saved(sys.stdin.buffer.read(), "The input") if str(script) == "-" else read_saved(script)
        )
    asked = {"seconds": max_seconds, "steps": max_steps, "tokens": max_tokens, "cost": max_cost}
    # Beside a model's URL, --model is the server's name for the model, not that of a setting.
    names_a_setting = not model_url or (url and model != os.environ.get("GUESTYARD_MODEL"))
    name = model if names_a_setting else None

    def start(client: AsyncClient) -> Awaitable[Job]:
        return client.submit(
            task,
            script=text,
            image=image,
            project=project,
            files=inputs or (),
            model=name,
            confirm="required" if confirm else None,
            unattended=unattended,
            checks=check,
            plan=plan,
            limits={limit: value for limit, value in asked.items() if value is not None},
        )

    if url:
        if no_isolation or model_url != (os.environ.get("GUESTYARD_MODEL_URL") or None):
            raise SetupError(
                "--model-url and --no-isolation are for a run on this machine. Unset the API's URL."
            )
        job = on_service(AsyncClient(url, key), start, out)
    else:
        settings = settings_with_model(config, model_url, model, os.environ.get("GUESTYARD_MODEL_KEY"))
        job = _embedded(
            settings, start, no_isolation, model=name, is_task=task is not None, project=project, out=out
        )
        if job.saved and job.saved.files and not (out or project):
            notice(
                f"The guest is gone, and {counted(job.saved.files, 'file')} with it. --out FOLDER keeps them."
            )
    report_and_exit(job, as_json)


def replay(
    job_id: JobId, config: Config = None, url: Url = None, key: Key = None, as_json: AsJson = False
) -> None:
    """Run a past job's tool calls again, on a fresh guest and with no model."""
    report_and_exit(on_service(client_for(config, url, key), lambda client: client.replay(job_id)), as_json)
