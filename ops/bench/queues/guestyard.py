"""Guestyard, whose address is its settings file. A job has started once a worker holds it under a token."""

from pathlib import Path

from guestyard.settings.loading import load_settings
from guestyard.store import Store
from guestyard.store.attempt import Attempt
from guestyard.store.backend import connect
from guestyard_cli.commands.roles import run_worker
from guestyard_worker.engine.attempt import AttemptRunner
from ops.bench.hollow import hollow_out
from ops.bench.queues.program import ADDRESS, VARIANT, main, ready, send_each, started
from ops.bench.site import script_job

settings = load_settings(Path(ADDRESS))
_run = AttemptRunner.run


async def _announce_and_run(runner: AttemptRunner, attempt: Attempt) -> None:
    started(int(attempt.job.script.removeprefix("sleep ")))
    await _run(runner, attempt)


async def work() -> None:
    AttemptRunner.run = _announce_and_run
    if VARIANT == "hollow":
        hollow_out()
    ready()
    await run_worker(settings, forget_host=False)


async def send() -> None:
    jobs = Store(connect(settings.redis_url.get_secret_value()), settings).jobs
    await send_each(lambda seconds: jobs.submit("ann", script_job(f"sleep {seconds}")))


main(work, send)
