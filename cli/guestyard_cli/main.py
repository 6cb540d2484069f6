"""The command table, and how errors reach the terminal."""

import sys
from collections.abc import Callable
from importlib.metadata import version
from typing import Annotated

import typer

from guestyard.types.errors import GuestyardError
from guestyard_cli.commands import agents as agent_commands
from guestyard_cli.commands import changes as change_commands
from guestyard_cli.commands import files as file_commands
from guestyard_cli.commands import images as image_commands
from guestyard_cli.commands import jobs as client_commands
from guestyard_cli.commands import listing, looking_in, records
from guestyard_cli.commands import pool as pool_commands
from guestyard_cli.commands import projects as project_commands
from guestyard_cli.commands import run as run_commands
from guestyard_cli.commands import servers as server_commands
from guestyard_cli.commands import setup as setup_commands
from guestyard_cli.commands import steering as steering_commands
from guestyard_cli.commands.exec import exec_command
from guestyard_cli.display.terminal import errors, escape_unencodable_output, plain
from guestyard_cli.leaving import leaving_without_teardown

app = typer.Typer(
    help="Hand an AI agent a disposable machine, and get one short report back.",
    no_args_is_help=True,
    add_completion=False,
    # A rich traceback would print local variables, and so secrets.
    pretty_exceptions_enable=False,
)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"guestyard {version('guestyard')}")
        raise typer.Exit


@app.callback()
def _options(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


_PANELS: dict[str, tuple[Callable[..., None], ...]] = {
    "Run a job": (run_commands.demo, run_commands.run, run_commands.replay),
    "Take a job's work": (
        change_commands.diff,
        change_commands.apply,
        change_commands.bundle,
        file_commands.files,
    ),
    "Look into a guest": (looking_in.shell, looking_in.forward, looking_in.screen),
    "Serve": (server_commands.up, server_commands.api, server_commands.worker),
    "Talk to a running service": (
        listing.jobs,
        client_commands.show,
        records.transcript,
        client_commands.watch,
        client_commands.answer,
        steering_commands.tell,
        steering_commands.finish,
        client_commands.cancel,
        steering_commands.hold,
        steering_commands.release,
        records.delete,
        records.usage,
        records.forget,
    ),
    "Set up": (setup_commands.init, setup_commands.doctor),
}
for panel, commands in _PANELS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)
app.command("exec", rich_help_panel="Look into a guest")(exec_command)
app.add_typer(project_commands.app, name="projects", rich_help_panel="Take a job's work")
app.add_typer(agent_commands.app, name="agents", rich_help_panel="Talk to a running service")
app.add_typer(pool_commands.app, name="pool", rich_help_panel="Talk to a running service")
app.add_typer(image_commands.app, name="image", rich_help_panel="Set up")


@leaving_without_teardown()
def main() -> None:
    escape_unencodable_output()
    try:
        app(prog_name="guestyard")
    except GuestyardError as error:
        errors.print(plain("Error: ", "bold red") + plain(str(error)))
        sys.exit(2)
