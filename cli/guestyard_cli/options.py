"""Options that several commands share."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from guestyard.client.async_client import AsyncClient
from guestyard.settings import Settings
from guestyard.settings.loading import Table, load_settings
from guestyard.types.errors import SetupError
from guestyard_cli import settings_file
from guestyard_cli.display.terminal import notice

# What this command has found in the current folder, once it has looked.
_found: list[Path | None] = []


def _look_for_settings() -> Path | None:
    name = settings_file.NAME
    if settings_file.is_from_init(name):
        notice(f"Using the settings in {name}.")
        return name
    if os.path.lexists(name):
        why = "it is not a private file that your `guestyard init` wrote here"
        notice(f"{name} is not used, because {why}. If you trust it, pass --config {name}.")
    return None


def _or_found(context: Context, config: Path | None) -> Path | None:
    # An option on the command line has been read by now, and one from the environment has not.
    takes_a_url = any(each.name == "url" for each in context.command.params)
    has_url = context.params.get("url") or (takes_a_url and os.environ.get("GUESTYARD_URL"))
    if config or has_url:
        return config
    if not _found:
        _found.append(_look_for_settings())
    return _found[0]


Config = Annotated[
    Path | None,
    Option(
        "--config",
        envvar="GUESTYARD_CONFIG",
        callback=_or_found,
        help="The settings file. The default is the one that `init` wrote in this folder.",
    ),
]
Url = Annotated[str | None, Option("--url", envvar="GUESTYARD_URL", help="The address of a running service.")]
Key = Annotated[str | None, Option("--key", envvar="GUESTYARD_KEY", help="An API key for that service.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON, for scripts.")]
JobId = Annotated[str, Argument(metavar="JOB", help="A job's id, or a unique start of it.")]
Owner = Annotated[
    str | None, Option("--owner", help="The owner to work on. Only an admin can name someone else.")
]
Embedded = Annotated[
    bool, Option("--embedded", help="Use what `run` kept on this machine, even if a service is named.")
]
Out = Annotated[Path | None, Option("--out", help="Write the job's files in this folder.")]
Secrets = Annotated[
    list[str] | None,
    Option(
        "--secret",
        metavar="NAME",
        help="Give the job this variable from your environment, and mask it in output. May be repeated.",
    ),
]
Branch = Annotated[
    str | None, Option("--branch", help="Put the change on this new branch, and leave the work tree alone.")
]
ModelUrl = Annotated[
    str | None,
    Option(
        "--model-url",
        envvar="GUESTYARD_MODEL_URL",
        help="The base URL of an OpenAI-compatible model server. It often ends in /v1.",
    ),
]
Model = Annotated[
    str | None,
    Option(
        "--model",
        envvar="GUESTYARD_MODEL",
        help="The model's name on the server at --model-url, or else the name of a model in the settings.",
    ),
]
NoIsolation = Annotated[
    bool,
    Option("--no-isolation", help="Use no sandbox: run the job's commands directly on this machine, as you."),
]


def is_found(config: Path | None) -> bool:
    """Whether the command found this file by itself."""
    return config is not None and config in _found


def names_a_service(config: Path | None, url: str | None, key: str | None) -> bool:
    return bool(config or url or key)


def client_for(config: Path | None, url: str | None, key: str | None) -> AsyncClient:
    """With a settings file, its address and its first key stand in for --url and --key."""
    if config and not url:
        settings = load_settings(config)
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.api.host, settings.api.host)
        url = f"http://{f'[{host}]' if ':' in host else host}:{settings.api.port}"
        key = key or next(
            (k.secret[0].get_secret_value() for k in settings.keys.values() if not k.gateway), None
        )
    return AsyncClient(url, key)


def settings_with_model(
    config: Path | None, model_url: str | None, model: str | None, key: str | None
) -> Settings:
    """The settings, with the model from the command line as `models.default`."""
    overrides: Table = {}
    if model_url:
        if not model:
            raise SetupError("--model-url needs --model, the model's name on that server.")
        # The key and the headers of a model in the settings must not go to another server.
        credentials = {"api_key": key, "headers": None}
        overrides = {"models": {"default": {"base_url": model_url, "name": model, **credentials}}}
    return load_settings(config, overrides=overrides)


def without_isolation(settings: Settings) -> Settings:
    instances = {
        name: each.model_copy(update={"isolation": False}) if each.provider == "sandbox" else each
        for name, each in settings.instances.items()
    }
    return settings.model_copy(update={"instances": instances})
