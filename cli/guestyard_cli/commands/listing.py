"""`jobs`: list and search a service's jobs, or else those of embedded runs."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from guestyard.settings.loading import load_settings
from guestyard.types.errors import SetupError
from guestyard.types.jobs import Acceptance, JobPage, State
from guestyard.types.times import seconds_since_1970
from guestyard_cli.commands.jobs import print_as
from guestyard_cli.display import render
from guestyard_cli.embedded.kept_jobs import KeptJobs
from guestyard_cli.options import AsJson, Config, Embedded, Key, Owner, Url
from guestyard_cli.running.job_access import listed
from guestyard_cli.running.variables import labels_from


def jobs(
    state: Annotated[State | None, Option(help="Only jobs in this state.")] = None,
    search: Annotated[
        str | None,
        Option(
            "--search",
            "--q",
            "-q",
            metavar="WORDS",
            help="Only jobs with these words in their task, script or report.",
        ),
    ] = None,
    label: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="Only jobs with this label. May be repeated.")
    ] = None,
    project: Annotated[str | None, Option(help="Only jobs on this project.")] = None,
    owner: Owner = None,
    acceptance: Annotated[Acceptance | None, Option(help="Only jobs with this verdict.")] = None,
    since: Annotated[
        str | None,
        Option(
            metavar="TIME", help="Only jobs since this local date or time (as in 2030-01-31) or Unix time."
        ),
    ] = None,
    limit: Annotated[int, Option(help="The most jobs to list.")] = 20,
    cursor: Annotated[str | None, Option(help="Continue from the cursor that an earlier page gave.")] = None,
    embedded: Embedded = False,
    config: Config = None,
    url: Url = None,
    key: Key = None,
    as_json: AsJson = False,
) -> None:
    """List jobs, newest first. If no service is named, list the jobs that `run` kept on this machine."""
    filters: dict[str, Any] = {
        "state": state,
        "q": search,
        "label": labels_from(label),
        "project": project,
        "owner": owner,
        "acceptance": acceptance,
        "since": None if since is None else _seconds(since),
    }
    page = listed(
        "jobs",
        (config, url, key),
        lambda client: client.jobs(**filters, cursor=cursor, limit=limit),
        lambda: _embedded_jobs(config, filters, limit),
        only_embedded=embedded,
    )
    print_as(page, render.print_jobs, as_json)


def _seconds(since: str) -> float:
    try:
        return seconds_since_1970(since, None)
    except ValueError as error:
        raise SetupError(f"--since {error}.") from None


def _embedded_jobs(config: Path | None, filters: dict[str, Any], limit: int) -> JobPage:
    from guestyard.store.search import JobFilter, words_of

    wanted = JobFilter(
        words=words_of(filters["q"] or ""),
        labels=frozenset(map("=".join, (filters["label"] or {}).items())),
        acceptance=filters["acceptance"],
        since_ms=filters["since"] and round(filters["since"] * 1000),
    )
    found = [
        kept.job
        for kept in KeptJobs(load_settings(config)).unexpired()
        if wanted.passes(kept.record["job"] | kept.record["spec"])
        and all(filters[name] in (None, getattr(kept.job, name)) for name in ("state", "project", "owner"))
    ]
    return JobPage(jobs=found[:limit])
