"""`init` and `doctor`."""

import asyncio
import dataclasses
import json
import os
import re
import secrets
import shlex
import sys
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Annotated

from typer import Exit, Option

from guestyard.common.logs import configure_logs
from guestyard.settings.loading import load_settings
from guestyard.types.errors import SetupError
from guestyard.types.findings import Finding
from guestyard_cli import settings_file
from guestyard_cli.display.terminal import errors, output, plain
from guestyard_cli.options import AsJson, Config, Model, ModelUrl


def _is_local(url: str) -> bool:
    """A hosted model has a public name, and TLS."""
    return re.match(r"https://[^/]+\.(?!local|lan|internal)[a-z]+(:\d+)?(/|$)", url.strip().lower()) is None


def init(
    config: Annotated[
        Path | None, Option("--config", envvar="GUESTYARD_CONFIG", help="The file to write.")
    ] = None,
    model_url: ModelUrl = None,
    model: Model = None,
) -> None:
    """Write a starting settings file, with a new key. It is guestyard.toml unless --config names another."""
    path = config or settings_file.NAME
    mark = settings_file.new_mark()
    values = {
        "model_url": model_url or "http://127.0.0.1:11434/v1",
        "model": model or "qwen3",
        "secret": secrets.token_urlsafe(24),
    }
    template = Template((files(__package__) / "starting_settings.toml").read_text("utf-8"))
    text = template.substitute(
        {name: json.dumps(value, ensure_ascii=False) for name, value in values.items()},
        mark=mark,
        max_concurrent="max_concurrent = 1" if _is_local(values["model_url"]) else "# max_concurrent = 8",
    )
    try:
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise SetupError(f"Cannot create {path}: {error.strerror}.") from None
    # Without that record, the file still works with --config.
    with suppress(OSError):
        settings_file.remember(path, mark)
    is_found = path.resolve() == settings_file.NAME.resolve() and settings_file.is_from_init(path)
    option = "" if is_found else f" --config {shlex.quote(str(path))}"
    output.print(plain(f"Wrote {path}. Next: guestyard doctor{option}, then guestyard up{option}"))


def _print_finding(subject: str, finding: Finding) -> None:
    mark = plain("FAIL ", "bold red") if finding.fix else plain("ok   ", "green")
    output.print(mark + plain(f"{subject}, {finding.name}: ", "bold") + plain(finding.detail))
    if finding.fix:
        output.print(plain(f"     Fix: {finding.fix}", "yellow"))


async def _print_progress(done: int, total: int) -> None:
    end = "\r" if errors.is_terminal and done < total else "\n"
    print(f"     Moving a file in and out: {done / total:.0%}", end=end, file=sys.stderr, flush=True)


def doctor(
    config: Config = None,
    live: Annotated[bool, Option("--live", help="Also lease a guest of each image, and try it.")] = False,
    file_mb: Annotated[
        float, Option(min=0.001, max=500, help="The size of the file that --live moves.")
    ] = 0.25,
    report: Annotated[
        Path | None,
        Option(help="Where to write a report with no secrets. With --live, doctor-report.json in data_dir."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Check Redis, the models and the instances, and name each fix. Exits with 1 if a check fails."""
    from guestyard_cli.commands.doctor import examine
    from guestyard_cli.commands.doctor_report import write_report
    from guestyard_vmpool.pool.trial import FileTrial

    settings, checks = load_settings(config), []
    trial = FileTrial(round(file_mb * 10**6), _print_progress) if live else None
    configure_logs("error")

    async def run() -> None:
        async for subject, finding in examine(settings, trial):
            checks.append({"subject": subject, "ok": not finding.fix, **dataclasses.asdict(finding)})
            if not as_json:
                _print_finding(subject, finding)

    asyncio.run(run())
    if as_json:
        print(json.dumps({"checks": checks}))
    if report or live:
        path = report or settings.data_dir / "doctor-report.json"
        try:
            write_report(path, settings, checks)
            errors.print(plain(f"Wrote {path}, which holds no secrets and can go with a bug report."))
        except OSError as error:
            problem = (
                f"Cannot write the report to {path}: {error.strerror}. Name another place with --report."
            )
            if report:
                raise SetupError(problem) from None
            errors.print(plain(problem, "yellow"))
    raise Exit(0 if all(check["ok"] for check in checks) else 1)
