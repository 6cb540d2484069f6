"""Runs the tasks against a model, on the embedded service. Run it as `make eval`."""

import asyncio
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

import typer

from guestyard.settings import Settings
from guestyard.types.errors import GuestyardError, SetupError
from guestyard_cli.embedded.service import check_reachable, embedded
from guestyard_cli.options import Config, Model, ModelUrl, settings_with_model
from ops.eval.suite import Task, Trial, load_tasks, try_task

_ROW = "{:<17}{:<8}{:>6}{:>9}{:>9}  {}"


def _print_row(name: str, result: str, trials: Sequence[Trial], note: str = "") -> None:
    steps = sum(trial.job.steps for trial in trials)
    tokens = sum(trial.job.usage.total_tokens for trial in trials)
    seconds = round(sum(trial.job.seconds for trial in trials))
    print(_ROW.format(name, result, steps, tokens, seconds, note).rstrip(), flush=True)


async def _evaluate(
    settings: Settings, tasks: Sequence[Task], limits: Mapping[str, float], transcripts: Path | None
) -> None:
    await check_reachable(settings.models["default"])
    trials: list[Trial] = []
    async with embedded(settings) as client:
        print(_ROW.format("task", "result", "steps", "tokens", "seconds", "ended"))
        try:
            for task in tasks:
                trials.append(trial := await try_task(client, task, limits))
                ended = f"{trial.job.reason}, {trial.job.acceptance}"
                _print_row(task.name, "pass" if trial.passed else "FAIL", [trial], ended)
                if transcripts:
                    text = (await client.transcript(trial.job.id)).model_dump_json(indent=1)
                    await asyncio.to_thread((transcripts / f"{task.name}.json").write_text, text, "utf-8")
        finally:
            # Also after Ctrl-C, since a slow model takes hours.
            _print_row("total", f"{sum(trial.passed for trial in trials)}/{len(trials)}", trials)


def main(
    names: Annotated[list[str] | None, typer.Argument(help="Only these tasks.")] = None,
    model_url: ModelUrl = None,
    model: Model = None,
    config: Config = None,
    max_steps: Annotated[int, typer.Option(help="For each task.")] = 12,
    max_seconds: Annotated[float, typer.Option(help="For each task.")] = 600,
    transcripts: Annotated[Path | None, typer.Option(help="Write each task's transcript here.")] = None,
) -> None:
    """Give a model small tasks, check each result, and print passes, steps and tokens."""
    tasks = load_tasks()
    if unknown := set(names or ()) - set(tasks):
        raise SetupError(f"There is no task {', '.join(sorted(unknown))}. There are: {', '.join(tasks)}.")
    settings = settings_with_model(config, model_url, model, os.environ.get("GUESTYARD_MODEL_KEY"))
    if "default" not in settings.models or (model and not model_url):
        raise SetupError("Pass both --model-url and --model, or only a --config with [models.default].")
    if transcripts:
        transcripts.mkdir(parents=True, exist_ok=True)
    limits = {"steps": max_steps, "seconds": max_seconds}
    asyncio.run(_evaluate(settings, [tasks[name] for name in names or tasks], limits, transcripts))


if __name__ == "__main__":
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command()(main)
    try:
        app()
    except (GuestyardError, OSError) as error:
        sys.exit(f"Error: {error}")
