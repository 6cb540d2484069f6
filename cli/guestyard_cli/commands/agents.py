"""`guestyard agents`: save, list and run saved agents."""

import asyncio
import json
import tomllib
from pathlib import Path
from typing import Annotated, Any

from rich.table import Table
from typer import Argument, Context, Option, Typer

from guestyard.client.async_client import AsyncClient
from guestyard.common.text_files import read_saved
from guestyard.types.agents import Agent, AgentList
from guestyard.types.errors import SetupError
from guestyard.types.jobs import Job
from guestyard.types.text import one_line
from guestyard_cli.commands.jobs import print_as
from guestyard_cli.display.terminal import output, plain
from guestyard_cli.options import AsJson, Config, Key, Secrets, Url, client_for
from guestyard_cli.running.job_access import call
from guestyard_cli.running.one_job import run_to_the_end
from guestyard_cli.running.variables import secrets_from

app = Typer(help="List saved agents. The commands below save, show, run and delete one.")

Name = Annotated[str, Argument(help="The agent's name.")]


@app.callback(invoke_without_command=True)
def list_agents(
    context: Context, config: Config = None, url: Url = None, key: Key = None, as_json: AsJson = False
) -> None:
    if context.invoked_subcommand is None:
        print_as(call(client_for(config, url, key), lambda client: client.agents()), _print_list, as_json)


@app.command()
def save(
    name: Name,
    file: Annotated[Path, Argument(help="A TOML or JSON file with the agent's definition.")],
    secret: Secrets = None,
    config: Config = None,
    url: Url = None,
    key: Key = None,
    as_json: AsJson = False,
) -> None:
    """Save a new agent, or replace one of your own. It keeps its secrets unless you give others."""
    definition = _read_definition(file)
    if secret and "secrets" in definition:
        raise SetupError(f"Give the secrets either in {file} or with --secret, and not both.")
    if secret:
        definition["secrets"] = secrets_from(secret)
    agent = call(client_for(config, url, key), lambda client: client.save_agent(name, **definition))
    print_as(agent, _print_saved, as_json)


@app.command()
def show(
    name: Name, config: Config = None, url: Url = None, key: Key = None, as_json: AsJson = False
) -> None:
    """Show an agent. What --json prints can be edited and saved again."""
    print_as(call(client_for(config, url, key), lambda client: client.agent(name)), _print_agent, as_json)


@app.command()
def run(
    name: Name,
    message: Annotated[str, Argument(help="The message for the agent.")],
    file: Annotated[list[Path] | None, Option(help="Send this file along. May be repeated.")] = None,
    conversation: Annotated[
        str | None, Option(help="Continue the conversation of your earlier runs with this id.")
    ] = None,
    config: Config = None,
    url: Url = None,
    key: Key = None,
    as_json: AsJson = False,
) -> None:
    """Run an agent, and print its report. Ctrl-C cancels."""

    async def start(client: AsyncClient) -> Job:
        return await client.run_agent(name, message, files=file or (), conversation=conversation)

    run_to_the_end(client_for(config, url, key), start, as_json)


@app.command()
def delete(name: Name, config: Config = None, url: Url = None, key: Key = None) -> None:
    """Delete an agent. Jobs that it is running continue."""

    async def send() -> None:
        async with client_for(config, url, key) as client:
            await client.delete_agent(name)

    asyncio.run(send())
    output.print(plain(f"Deleted {name}."))


def _read_definition(file: Path) -> dict[str, Any]:
    text = read_saved(file)
    try:
        fields = json.loads(text) if text.lstrip().startswith("{") else tomllib.loads(text)
        # TOML has dates, which JSON cannot carry.
        json.dumps(fields)
    except (ValueError, TypeError, RecursionError) as error:
        raise SetupError(f"{file} is not an agent in TOML or JSON: {error}") from None
    return {name: value for name, value in fields.items() if name not in Agent.SET_BY_SERVICE}


def _print_saved(agent: Agent) -> None:
    output.print(plain(f"Saved {agent.name}, version {agent.version}."))
    if agent.secret_names:
        names = ", ".join(agent.secret_names)
        output.print(plain(f"Everyone who may run it can make use of its secrets: {names}.", "yellow"))
    if agent.project:
        output.print(plain(f"Everyone who may run it can read the project {agent.project}.", "yellow"))


def _print_list(found: AgentList) -> None:
    table = Table("name", "version", "author", "runs as", "description", box=None, pad_edge=False)
    for agent in found.agents:
        runs_as = "author" if agent.run_as_author else "caller"
        about = one_line(agent.description or agent.instructions, 60)
        table.add_row(*map(plain, (agent.name, str(agent.version), agent.author, runs_as, about)))
    output.print(table if found.agents else "No saved agents.")


def _print_agent(agent: Agent) -> None:
    for name, value in agent.model_dump(
        exclude_defaults=True, exclude={"instructions", "updated_at"}
    ).items():
        shown = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        output.print(plain(f"{name}: ", "bold") + plain(shown))
    output.print(plain(f"\n{agent.instructions}"))
