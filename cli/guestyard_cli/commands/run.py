"""`demo`, `run` and `replay`: start one job and follow it."""

import asyncio
import json
import os
import sys
from collections.abc import Awaitable
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any

from pydantic_core import from_json
from typer import Argument, Option

from guestyard.client.async_client import AsyncClient
from guestyard.common.text_files import decode_saved, read_saved
from guestyard.settings import Settings
from guestyard.settings.loading import load_settings
from guestyard.types.errors import SetupError
from guestyard.types.jobs import Job
from guestyard.types.network import rule_from_text
from guestyard.types.requests import Keep, Priority
from guestyard_cli.display.terminal import errors, notice, plain
from guestyard_cli.embedded.kept_jobs import KeptJobs
from guestyard_cli.options import (
    AsJson,
    Branch,
    Config,
    JobId,
    Key,
    Model,
    ModelUrl,
    NoIsolation,
    Out,
    Secrets,
    Url,
    client_for,
    names_a_service,
    settings_with_model,
    without_isolation,
)
from guestyard_cli.running.job_access import options_to_repeat, whole_id
from guestyard_cli.running.one_job import run_to_the_end, submit_only
from guestyard_cli.running.run_files import RunFiles
from guestyard_cli.running.variables import labels_from, secrets_from, variables_from

_NO_MODEL = (
    "A task needs a model. Pass --model-url and --model, for example "
    "--model-url http://127.0.0.1:11434/v1 --model qwen3, or --url for a running service."
)


def _for_embedding(settings: Settings, no_isolation: bool, *, model: str | None, is_task: bool) -> Settings:
    from guestyard_cli.embedded.service import check_reachable

    if is_task and not settings.models:
        raise SetupError(_NO_MODEL)
    if no_isolation:
        notice("No isolation: commands run straight on this machine, as you, in a temporary folder.")
        settings = without_isolation(settings)
    unnamed = next(iter(settings.models)) if len(settings.models) == 1 else "default"
    if is_task and (chosen := settings.models.get((model or unnamed).strip().lower())):
        asyncio.run(check_reachable(chosen))
    return settings


def _schema_in(path: Path) -> dict[str, Any]:
    try:
        schema = from_json(read_saved(path), allow_inf_nan=False)
    except ValueError as error:
        raise SetupError(f"{path} is not valid JSON: {error}.") from None
    if not isinstance(schema, dict):
        raise SetupError(f"{path} must hold a JSON Schema, which is a JSON object.")
    return schema


def _check_start(folder: Path | None, git: str | None, ref: str | None, follow: str | None) -> None:
    if ref is not None and git is None:
        raise SetupError("--ref names a branch, tag or commit of --git. Pass --git URL too.")
    if git is not None and (folder or follow):
        raise SetupError("A job starts from one of --git, --dir and --follow. Pass only one.")


def _check_detach(*, takes_files: bool, has_service: bool) -> None:
    if takes_files:
        raise SetupError("--detach does not wait for the job's files. Take them with `apply` or `files`.")
    if not has_service:
        raise SetupError("--detach needs a service that keeps running. Start `guestyard up`, and pass --url.")


def demo(
    config: Config = None,
    model_url: ModelUrl = None,
    model: Model = None,
    no_isolation: NoIsolation = False,
    as_json: AsJson = False,
) -> None:
    """Run one whole job on this machine: with your model, or else from a recording."""
    from guestyard_cli.embedded.service import embedded
    from guestyard_vmpool.providers.sandbox.launch import has_bubblewrap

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

    settings = _for_embedding(settings, no_isolation, model=name, is_task=is_task)
    run_to_the_end(embedded(settings), start, as_json, is_embedded=True)


def run(
    task: Annotated[str | None, Argument(help="What the agent should do, in plain words.")] = None,
    script: Annotated[
        Path | None,
        Option(help="Run this script instead of a task, with no model. Use - for standard input."),
    ] = None,
    image: Annotated[str | None, Option(help="The image that the guest starts from.")] = None,
    project: Annotated[
        str | None, Option(help="Start from this project's files, and save the work to it.")
    ] = None,
    folder: Annotated[
        Path | None, Option("--dir", help="Start from this repository, folder, zip, tar or git bundle.")
    ] = None,
    git: Annotated[
        str | None,
        Option(metavar="URL", help="Start from a clone of this repository, which the guest makes."),
    ] = None,
    ref: Annotated[
        str | None, Option(metavar="NAME", help="The branch, tag or commit that --git checks out.")
    ] = None,
    follow: Annotated[
        str | None, Option(metavar="JOB", help="Start from this finished job's files, task and report.")
    ] = None,
    inputs: Annotated[
        list[Path] | None, Option("--file", help="Put this file in the project folder. May be repeated.")
    ] = None,
    setup: Annotated[
        list[str] | None,
        Option(
            metavar="COMMAND",
            help="Run this command first, for example to install packages. May be repeated.",
        ),
    ] = None,
    env: Annotated[
        list[str] | None,
        Option(metavar="NAME=VALUE", help="Set an environment variable for every command. May be repeated."),
    ] = None,
    secret: Secrets = None,
    network: Annotated[
        list[str] | None,
        Option(
            metavar="RULE",
            help="What the guest may reach: internet, none, or a comma-separated list of hosts.",
        ),
    ] = None,
    out: Out = None,
    apply: Annotated[
        bool, Option("--apply", help="If the job succeeds, apply its change to --dir or the current folder.")
    ] = False,
    branch: Branch = None,
    confirm: Annotated[
        bool, Option("--confirm", help="Ask for your confirmation before the job gets a guest.")
    ] = False,
    unattended: Annotated[bool, Option("--unattended", help="Do not let the agent ask questions.")] = False,
    check: Annotated[
        list[str] | None, Option(help="A command that must pass when the work is done. May be repeated.")
    ] = None,
    result_schema: Annotated[
        Path | None,
        Option(
            metavar="FILE", help="A JSON Schema for the result, which is then printed instead of the report."
        ),
    ] = None,
    plan: Annotated[
        bool, Option("--plan", help="Have the agent ask you to approve its plan before it changes anything.")
    ] = False,
    keep: Annotated[
        Keep | None,
        Option(metavar="WHEN", help="Keep the guest after the report: never, on_failure or always."),
    ] = None,
    label: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="A label to find the job by. May be repeated.")
    ] = None,
    priority: Annotated[
        Priority | None, Option(help="The job's priority among your own queued jobs.")
    ] = None,
    detach: Annotated[
        bool, Option("--detach", help="Hand the job to a running service, print its id, and do not wait.")
    ] = False,
    max_seconds: Annotated[
        float | None, Option(help="Limit the job's running time, below the service's own limit.")
    ] = None,
    max_steps: Annotated[
        int | None, Option(help="Limit the agent's steps, below the service's own limit.")
    ] = None,
    max_tokens: Annotated[int | None, Option(help="Limit the tokens that the job may use.")] = None,
    max_cost: Annotated[
        float | None, Option(help="Limit the job's cost, by the model's prices in the settings.")
    ] = None,
    model_url: ModelUrl = None,
    model: Model = None,
    no_isolation: NoIsolation = False,
    config: Config = None,
    url: Url = None,
    key: Key = None,
    as_json: AsJson = False,
) -> None:
    """Run a task or a script and print its report. It runs on this machine unless --url is given."""
    if (task is None) == (script is None):
        raise SetupError("Give either a task in quotes, or --script FILE.")
    _check_start(folder, git, ref, follow)
    if detach:
        _check_detach(takes_files=bool(apply or branch or out), has_service=names_a_service(config, url, key))
    is_for_a_service, labels = bool(url or detach), labels_from(label)
    cloned = {name: value for name, value in {"git": git, "ref": ref}.items() if value is not None}
    variables, secrets = variables_from(env), secrets_from(secret)
    run_files = RunFiles(
        folder=folder,
        follows=follow,
        inputs=inputs or (),
        out=out,
        apply=apply or branch is not None,
        branch=branch,
        options=options_to_repeat(config, url),
    )
    run_files.check()
    schema = _schema_in(result_schema) if result_schema else None
    text = None
    if script:
        text = (
            decode_saved(sys.stdin.buffer.read(), "The input") if str(script) == "-" else read_saved(script)
        )
    asked = {"seconds": max_seconds, "steps": max_steps, "tokens": max_tokens, "cost": max_cost}
    # Beside a model's URL, --model is the server's name for the model, not that of a setting.
    names_a_setting = not model_url or (is_for_a_service and model != os.environ.get("GUESTYARD_MODEL"))
    name = model if names_a_setting else None

    async def start(client: AsyncClient) -> Job:
        return await client.submit(
            task,
            script=text,
            image=image,
            project=project,
            files=run_files.uploads,
            source=cloned or run_files.source,
            follows=run_files.follows and await whole_id(client, run_files.follows),
            setup=setup,
            env=variables,
            secrets=secrets,
            network=rule_from_text(",".join(network)) if network else None,
            model=name,
            confirm="required" if confirm else None,
            unattended=unattended,
            checks=check,
            result_schema=schema,
            plan=plan,
            keep=keep,
            labels=labels,
            priority=priority,
            limits={limit: value for limit, value in asked.items() if value is not None},
        )

    if is_for_a_service:
        if no_isolation or model_url != (os.environ.get("GUESTYARD_MODEL_URL") or None):
            raise SetupError(
                "--model-url and --no-isolation are for a run on this machine. Unset the API's URL."
            )
        if folder:
            run_files.configure(load_settings(config), config)
        if detach:
            submit_only(client_for(config, url, key), start, as_json, run_files)
        else:
            run_to_the_end(AsyncClient(url, key), start, as_json, files=run_files)
    else:
        from guestyard_cli.embedded.service import embedded_and_kept

        settings = settings_with_model(config, model_url, model, os.environ.get("GUESTYARD_MODEL_KEY"))
        run_files.configure(settings, config)
        followed = KeptJobs(settings).get(follow) if follow else None
        run_files.follows = followed.job.id if followed else None
        settings = _for_embedding(settings, no_isolation, model=name, is_task=task is not None)
        service = embedded_and_kept(settings, project, followed, work_tree=run_files.work_tree)
        run_to_the_end(service, start, as_json, files=run_files, is_embedded=True)


def replay(
    job_id: JobId,
    secret: Secrets = None,
    config: Config = None,
    url: Url = None,
    key: Key = None,
    as_json: AsJson = False,
) -> None:
    """Run a past job's tool calls again, on a fresh guest and with no model."""
    secrets = secrets_from(secret)

    async def start(client: AsyncClient) -> Job:
        return await client.replay(await whole_id(client, job_id), secrets=secrets)

    run_to_the_end(client_for(config, url, key), start, as_json)
