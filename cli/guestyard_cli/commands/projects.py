"""`projects`: list, fetch and delete a service's projects, or else those of embedded runs."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option, Typer

from guestyard.client.async_client import AsyncClient
from guestyard.settings.loading import load_settings
from guestyard.types.errors import SetupError
from guestyard.types.files import ProjectList
from guestyard_cli.commands.jobs import print_as
from guestyard_cli.display.render import print_projects
from guestyard_cli.display.terminal import errors, plain
from guestyard_cli.embedded.folders import locked, project_folders
from guestyard_cli.options import AsJson, Config, Embedded, Key, Owner, Url, client_for, names_a_service
from guestyard_cli.running.job_access import listed

app = Typer()

Name = Annotated[str, Argument(help="The project's name.")]


@dataclass(frozen=True)
class _Place:
    config: Path | None
    url: str | None
    key: str | None
    embedded: bool


@app.callback(invoke_without_command=True)
def projects(
    context: Context,
    owner: Owner = None,
    all_owners: Annotated[
        bool, Option("--all-owners", help="List every owner's projects, as an admin.")
    ] = False,
    embedded: Embedded = False,
    config: Config = None,
    url: Url = None,
    key: Key = None,
    as_json: AsJson = False,
) -> None:
    """List your projects. If no service is named, list those that `run` kept on this machine."""
    if context.invoked_subcommand:
        # Options before the subcommand count too, or a project would be deleted in the wrong place.
        given = {"config": config, "url": url, "key": key, "owner": owner, "embedded": embedded}
        context.default_map = {context.invoked_subcommand: given}
        return
    found = listed(
        "projects",
        (config, url, key),
        lambda client: client.projects(owner=owner, all_owners=all_owners),
        lambda: asyncio.run(_embedded_projects(config, owner)),
        only_embedded=embedded,
    )
    print_as(found, print_projects, as_json)


@app.command()
def bundle(
    name: Name,
    file: Annotated[Path, Argument(help="The bundle file to write.")],
    owner: Owner = None,
    embedded: Embedded = False,
    config: Config = None,
    url: Url = None,
    key: Key = None,
) -> None:
    """Write a project and its history as a bundle, for `git clone` or `git fetch`."""
    place = _Place(config, url, key, embedded)
    asyncio.run(_on(name, place, lambda client: client.download_project_bundle(name, file, owner=owner)))
    errors.print(plain(f"Wrote {file}."))


@app.command()
def drop_history(
    name: Name,
    owner: Owner = None,
    embedded: Embedded = False,
    config: Config = None,
    url: Url = None,
    key: Key = None,
) -> None:
    """Keep a project's files, and drop its earlier saves for good."""
    place = _Place(config, url, key, embedded)
    asyncio.run(_on(name, place, lambda client: client.delete_project_history(name, owner=owner)))
    errors.print(plain(f"Dropped the history of {name}. Its files stay."))


@app.command()
def delete(
    name: Name,
    owner: Owner = None,
    embedded: Embedded = False,
    config: Config = None,
    url: Url = None,
    key: Key = None,
) -> None:
    """Delete a project and its history for good."""
    place = _Place(config, url, key, embedded)
    asyncio.run(_on(name, place, lambda client: client.delete_project(name, owner=owner)))
    errors.print(plain(f"Deleted {name}."))


async def _on(name: str, place: _Place, work: Callable[[AsyncClient], Awaitable[None]]) -> None:
    if not place.embedded and names_a_service(place.config, place.url, place.key):
        async with client_for(place.config, place.url, place.key) as client:
            return await work(client)
    from guestyard_cli.embedded.service import serving_project

    settings = load_settings(place.config)
    if not (home := project_folders(settings).get(name)):
        raise SetupError(f"No embedded project is named {name}. For one on a service, pass --url and --key.")
    with locked(home):
        async with serving_project(settings, home) as client:
            return await work(client)


async def _embedded_projects(config: Path | None, owner: str | None) -> ProjectList:
    from guestyard_cli.embedded.service import serving_project

    settings, found = load_settings(config), []
    for _, home in sorted(project_folders(settings).items()):
        async with serving_project(settings, home) as client:
            found += (await client.projects(owner=owner)).projects
    return ProjectList(projects=found)
