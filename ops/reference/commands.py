"""The page of commands, from their help."""

import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

from typer.main import get_command

from guestyard_cli.main import app

FILE = Path(__file__).parents[2] / "docs/reference/commands.md"
_OPENING = """\
<!-- `make docs` writes this page from the commands' help in cli/guestyard_cli/. Edit that. -->

# Commands

This page lists every command and option, as `guestyard COMMAND --help` does.
[The command line](command-line.md) explains exit statuses, where a job runs, what `--dir` sends
and how a change is applied.

```sh
guestyard run "Fix the failing test." --dir . --check "python3 -m unittest" --apply
```
"""
# These are described once, from the first command that has them.
_COMMON = ("--config", "--url", "--key", "--json")
_HEADER = "| argument or option | meaning |\n|---|---|"
_VALUE_NAMES = {int: "NUMBER", float: "NUMBER", Path: "PATH"}


def _help(thing: Any) -> str:
    if not thing.help:
        raise ValueError(f"The command, option or argument {thing.name!r} needs a help text.")
    return " ".join(inspect.cleandoc(thing.help).split())


def _name(parameter: Any) -> str:
    if parameter.param_type_name == "argument":
        return str(parameter.metavar or parameter.name.upper() + ("..." if parameter.nargs == -1 else ""))
    names = ", ".join(parameter.opts + parameter.secondary_opts)
    if parameter.is_flag:
        return names
    kind = parameter.type_descriptor.annotation
    kind = get_args(kind)[0] if parameter.multiple and get_args(kind) else kind
    return (
        f"{names} {parameter.metavar or _VALUE_NAMES.get(kind) or parameter.opts[0].split('-')[-1].upper()}"
    )


def _row(parameter: Any) -> str:
    text = _help(parameter)
    choices = parameter.type_descriptor.choices or ()
    if not all(str(each) in text for each in choices):
        text += f" One of {', '.join(f'`{each}`' for each in choices)}."
    if parameter.default is True:
        text += " On by default."
    elif parameter.default is not None and parameter.default is not False:
        text += f" Default: `{parameter.default}`."
    if parameter.envvar:
        text += f" Variable: `{parameter.envvar}`."
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in (f"`{_name(parameter)}`", text)) + " |"


def _command(path: str, command: Any, common: list[str]) -> Iterator[str]:
    shown = [each for each in command.params if not each.hidden]
    arguments = [each for each in shown if each.param_type_name == "argument"]
    usage = [path, *(_name(each) if each.required else f"[{_name(each)}]" for each in arguments)]
    yield f"### {path}"
    yield _help(command)
    if arguments:
        yield f"```sh\n{' '.join(usage)}\n```"
    if rows := [_row(each) for each in shown if _row(each) not in common]:
        yield "\n".join([_HEADER, *rows])
    if shared := [f"`{each.opts[0]}`" for each in shown if _row(each) in common]:
        yield f"[Common options](#common-options): {', '.join(shared)}."
    for name, inner in getattr(command, "commands", {}).items():
        yield from _command(f"{path} {name}", inner, common)


def current() -> str:
    root: Any = get_command(app)
    everything = [each for command in root.commands.values() for each in command.params]
    common = [next(_row(each) for each in everything if name in each.opts) for name in _COMMON]
    panels: dict[str, list[str]] = {}
    for name, command in root.commands.items():
        panels.setdefault(command.rich_help_panel, []).append(name)

    contents = (
        f"| {panel} | {', '.join(f'[`{name}`](#guestyard-{name})' for name in names)} |"
        for panel, names in panels.items()
    )
    parts = ["\n".join(["| to | use |", "|---|---|", *contents]), "## Common options"]
    parts += ["`guestyard` itself takes:", "\n".join([_HEADER, *map(_row, root.params)])]
    parts += ["Many commands take these, and each says which:", "\n".join([_HEADER, *common])]
    for panel, names in panels.items():
        parts.append(f"## {panel}")
        for name in names:
            parts += _command(f"guestyard {name}", root.commands[name], common)
    return _OPENING + "\n" + "\n\n".join(parts) + "\n"
