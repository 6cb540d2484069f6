"""`pool`, and under it an admin's levers."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from guestyard.client.async_client import AsyncClient
from guestyard.types.guests import PoolStatus
from guestyard_cli.commands.jobs import print_as
from guestyard_cli.display.render import print_pool
from guestyard_cli.display.terminal import notice
from guestyard_cli.options import AsJson, Config, Key, Url, client_for
from guestyard_cli.running.job_access import call

app = typer.Typer()

Instance = Annotated[str, Argument(help="An instance's name.")]


def _show(
    work: Callable[[AsyncClient], Awaitable[PoolStatus]],
    config: Path | None,
    url: str | None,
    key: str | None,
    as_json: bool,
) -> None:
    print_as(call(client_for(config, url, key), work), print_pool, as_json)


@app.callback(invoke_without_command=True)
def pool(
    context: typer.Context, config: Config = None, url: Url = None, key: Key = None, as_json: AsJson = False
) -> None:
    """Show instances, guests and workers against their caps. Its subcommands need an admin's key."""
    if context.invoked_subcommand is None:
        _show(AsyncClient.pool, config, url, key, as_json)
    else:
        # Options before the subcommand count too, or a lever would be pulled on the wrong service.
        given = {"config": config, "url": url, "key": key, "as_json": as_json}
        context.default_map = {context.invoked_subcommand: given}


@app.command()
def pause(config: Config = None, url: Url = None, key: Key = None, as_json: AsJson = False) -> None:
    """Stop starting jobs. New jobs still queue, and those that have a guest continue."""
    _show(AsyncClient.pause, config, url, key, as_json)


@app.command()
def resume(
    instance: Annotated[
        str | None, Argument(help="The drained instance to resume. Leave it out to end a pause.")
    ] = None,
    config: Config = None,
    url: Url = None,
    key: Key = None,
    as_json: AsJson = False,
) -> None:
    """End a pause, or an instance's drain."""
    _show(lambda client: client.resume(instance), config, url, key, as_json)


@app.command()
def drain(
    instance: Instance, config: Config = None, url: Url = None, key: Key = None, as_json: AsJson = False
) -> None:
    """Stop placing jobs at an instance, and destroy its warm guests."""
    _show(lambda client: client.drain(instance), config, url, key, as_json)


@app.command()
def purge(
    instance: Instance,
    deployment: Annotated[str, Argument(help="The other deployment's id, as `guestyard pool` shows it.")],
    config: Config = None,
    url: Url = None,
    key: Key = None,
    as_json: AsJson = False,
) -> None:
    """Destroy another deployment's guests at an instance, whether or not it still uses them."""
    _show(lambda client: client.purge(instance, deployment), config, url, key, as_json)
    notice("A worker destroys them at its next survey.")


@app.command()
def release(
    guest: Annotated[str, Argument(help="A stopping guest's id.")],
    config: Config = None,
    url: Url = None,
    key: Key = None,
    as_json: AsJson = False,
) -> None:
    """Free the slot of a guest whose stop cannot be confirmed."""
    _show(lambda client: client.release_slot(guest), config, url, key, as_json)


@app.command()
def cancel(
    owner: Annotated[str | None, Option(help="Cancel every unfinished job of this owner.")] = None,
    instance: Annotated[
        str | None, Option(help="Cancel every job that has a guest at this instance.")
    ] = None,
    config: Config = None,
    url: Url = None,
    key: Key = None,
    as_json: AsJson = False,
) -> None:
    """Cancel many jobs at once."""

    async def work(client: AsyncClient) -> PoolStatus:
        notice(f"Jobs cancelled: {await client.cancel_all(owner=owner, instance=instance)}.")
        return await client.pool()

    _show(work, config, url, key, as_json)
