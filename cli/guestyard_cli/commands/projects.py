"""`projects`: list, fetch and delete a service's projects, or else those of embedded runs."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Typer

from guestyard.client.async_client import AsyncClient
from guestyard.settings.loading import load_settings
from guestyard.types.errors import SetupError
from guestyard.types.files import ProjectList
from guestyard_cli.commands.jobs import call, print_as
from guestyard_cli.display.render import print_projects
from guestyard_cli.display.terminal import errors, notice, plain
from guestyard_cli.embedded.folders import locked, project_folders
from guestyard_cli.options import AsJson, Config, Key, Url, client_for, names_a_service

app = Typer()

Name = Annotated[str, Argument(help="The project's name.")]


@app.callback(invoke_without_command=True)
def projects(
    context: Context, config: Config = None, url: Url = None, key: Key = None, as_json: AsJson = False
) -> None:
    """List your projects. If no service is named, those of embedded runs."""
    if context.invoked_subcommand:
        # Options before the subcommand count too, or a project would be deleted in the wrong place.
        context.default_map = {context.invoked_subcommand: {"config": config, "url": url, "key": key}}
    elif names_a_service(config, url, key):
        print_as(call(client_for(config, url, key), AsyncClient.projects), print_projects, as_json)
    else:
        notice("No service is named, so these are the projects of embedded runs.")
        print_as(asyncio.run(_embedded_projects()), print_projects, as_json)


@app.command()
def bundle(
    name: Name,
    file: Annotated[Path, Argument(help="Where to write it.")],
    config: Config = None,
    url: Url = None,
    key: Key = None,
) -> None:
    """Write a project and its history as a bundle, for `git clone` or `git fetch`."""
    asyncio.run(_on(name, config, url, key, lambda client: client.download_project_bundle(name, file)))
    errors.print(plain(f"Wrote {file}."))


@app.command()
def drop_history(name: Name, config: Config = None, url: Url = None, key: Key = None) -> None:
    """Keep a project's files, and drop its earlier saves for good."""
    asyncio.run(_on(name, config, url, key, lambda client: client.delete_project_history(name)))
    errors.print(plain(f"Dropped the history of {name}. Its files stay."))


@app.command()
def delete(name: Name, config: Config = None, url: Url = None, key: Key = None) -> None:
    """Delete a project and its history for good."""
    asyncio.run(_on(name, config, url, key, lambda client: client.delete_project(name)))
    errors.print(plain(f"Deleted {name}."))


async def _on(
    name: str,
    config: Path | None,
    url: str | None,
    key: str | None,
    work: Callable[[AsyncClient], Awaitable[None]],
) -> None:
    if names_a_service(config, url, key):
        async with client_for(config, url, key) as client:
            return await work(client)
    from guestyard_cli.embedded.service import serving_project

    settings = load_settings()
    if not (home := project_folders(settings).get(name)):
        raise SetupError(f"No embedded project is named {name}. For one on a service, pass --url and --key.")
    with locked(home):
        async with serving_project(settings, home) as client:
            return await work(client)


async def _embedded_projects() -> ProjectList:
    from guestyard_cli.embedded.service import serving_project

    settings, found = load_settings(), []
    for _, home in sorted(project_folders(settings).items()):
        async with serving_project(settings, home) as client:
            found += (await client.projects()).projects
    return ProjectList(projects=found)
