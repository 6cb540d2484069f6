"""`up`, `api` and `worker`. They import the service when they run, so that client commands start fast."""

import asyncio
import os
from typing import Annotated

from typer import Option

from guestyard.settings.loading import load_settings
from guestyard_cli.options import Config, Model, ModelUrl, NoIsolation, settings_with_model, without_isolation

ForgetHost = Annotated[
    bool, Option("--forget-host", help="Take the deployment over from a host whose sandboxes are gone.")
]


def up(
    config: Config = None, model_url: ModelUrl = None, model: Model = None, no_isolation: NoIsolation = False
) -> None:
    """Run Redis, the API with its console, and a worker together."""
    from guestyard_cli.commands import roles

    settings = settings_with_model(config, model_url, model, os.environ.get("GUESTYARD_MODEL_KEY"))
    asyncio.run(roles.run_all(without_isolation(settings) if no_isolation else settings, config))


def api(config: Config = None) -> None:
    """Run the API. Any replica can serve any request."""
    from guestyard_cli.commands import roles

    asyncio.run(roles.run_api(load_settings(config)))


def worker(config: Config = None, no_isolation: NoIsolation = False, forget_host: ForgetHost = False) -> None:
    """Run a worker. On SIGTERM it hands its jobs to other workers at once."""
    from guestyard_cli.commands import roles

    settings = load_settings(config)
    asyncio.run(roles.run_worker(without_isolation(settings) if no_isolation else settings, forget_host))
