"""Runs the tasks against a model, on the embedded service. Run it as `make eval`."""

import asyncio
import os
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from guestyard import AsyncClient
from guestyard.settings import Settings
from guestyard.types.errors import GuestyardError, SetupError
from guestyard_cli.embedded.service import check_reachable, embedded
from guestyard_cli.options import Config, Model, ModelUrl, settings_with_model
from ops.eval.peer import peer_agent
from ops.eval.suite import Agent, our_agent, try_task
from ops.eval.table import Table
from ops.eval.tasks import Task, choose_tasks


async def _evaluate(
    settings: Settings,
    tasks: Sequence[Task],
    agent: Agent,
    at_once: int,
    transcripts: Path | None,
) -> None:
    await check_reachable(settings.models["default"])
    waiting = iter(tasks)

    async def take_tasks(client: AsyncClient, table: Table) -> None:
        for task in waiting:
            table.add(await try_task(client, agent, task, transcripts))

    async with embedded(settings) as client:
        with Table() as table:
            await asyncio.gather(*(take_tasks(client, table) for _ in range(at_once)))


def main(
    names: Annotated[list[str] | None, typer.Argument(help="Only these tasks or groups.")] = None,
    model_url: ModelUrl = None,
    model: Model = None,
    config: Config = None,
    max_steps: Annotated[int, typer.Option(help="For each task.")] = 12,
    max_seconds: Annotated[float, typer.Option(help="For each task. The peer has no such limit.")] = 600,
    at_once: Annotated[int, typer.Option(min=1, help="How many tasks run side by side.")] = 1,
    transcripts: Annotated[Path | None, typer.Option(help="Write each task's transcript here.")] = None,
    peer: Annotated[
        Path | None, typer.Option(exists=True, help="Run mini-swe-agent instead, with this Python.")
    ] = None,
) -> None:
    """Give a model small tasks, check each result, and print passes, steps and tokens."""
    try:
        tasks = choose_tasks(names or ())
    except ValueError as error:
        raise SetupError(str(error)) from None
    settings = settings_with_model(config, model_url, model, os.environ.get("GUESTYARD_MODEL_KEY"))
    if "default" not in settings.models or (model and not model_url):
        raise SetupError("Pass both --model-url and --model, or only a --config with [models.default].")
    if transcripts:
        transcripts.mkdir(parents=True, exist_ok=True)
    agent = (
        partial(peer_agent, peer, settings.models["default"], max_steps)
        if peer
        else partial(our_agent, {"steps": max_steps, "seconds": max_seconds})
    )
    asyncio.run(_evaluate(settings, tasks, agent, at_once, transcripts))


if __name__ == "__main__":
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command()(main)
    try:
        app()
    except (GuestyardError, OSError) as error:
        sys.exit(f"Error: {error}")
