"""What a measure is given: a folder, the run's Redis, and the table."""

import asyncio
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from guestyard.types.jobs import Job
from guestyard.types.spec import JobSpec, Limits
from ops.bench.table import Table
from tests.rig.deployment import Deployment, Process, clean_environment
from tests.rig.redis_server import RedisServer

T = TypeVar("T")


@dataclass(frozen=True)
class Site:
    folder: Path
    redis: RedisServer
    table: Table
    is_tiny: bool

    def size(self, full: T, tiny: T) -> T:
        return tiny if self.is_tiny else full

    @asynccontextmanager
    async def deployment(self, model_url: str | None = None, **settings: object) -> AsyncIterator[Deployment]:
        yard = Deployment(Path(tempfile.mkdtemp(dir=self.folder)), self.redis.url, model_url, **settings)
        try:
            yield yard
        finally:
            await yard.close()


async def start_hollow_worker(yard: Deployment) -> Process:
    command = [sys.executable, "-m", "ops.bench.hollow", str(yard.config)]
    yard.processes.append(worker := Process(command, yard.folder / "hollow.log", env=clean_environment()))
    await worker.logged("worker_started")
    return worker


async def open_without_workers(yard: Deployment) -> str:
    """Jobs then get guest records with no guests behind them. Returns the deployment's id."""
    await yard.store.configure()
    deployment, _ = await yard.store.guests.records()
    await yard.store.guests.surveyed(deployment, "local", strangers=0)
    return deployment


async def finished(yard: Deployment, **request: object) -> Job:
    """Runs a job that must end well, since the figures of one that failed would mean nothing."""
    response = await yard.http().post("/v1/jobs", json=request)
    return _if_done(await yard.final(Job.model_validate(response.raise_for_status().json()), seconds=600))


async def timed_job(yard: Deployment, **fields: object) -> tuple[Job, float]:
    """The same through the Python client, with the time from the submission until that sees the end."""
    client, began = yard.client(), time.perf_counter()
    job = await client.wait((await client.submit(**fields)).id)
    return _if_done(job), time.perf_counter() - began


def _if_done(job: Job) -> Job:
    if job.state != "done" or job.files_note:
        raise RuntimeError(f"The job is {job.state}. {job.report} {job.files_note or ''}")
    return job


def script_job(script: str = "true") -> JobSpec:
    return JobSpec(kind="script", script=script, image="ubuntu", limits=Limits(seconds=3600, steps=1))


async def for_each(count: int, step: Callable[[int], Awaitable[T]], at_once: int = 16) -> list[T]:
    """The results are in the order in which the steps ended."""
    numbers, results = iter(range(count)), list[T]()

    async def work() -> None:
        for number in numbers:
            results.append(await step(number))

    await asyncio.gather(*(work() for _ in range(at_once)))
    return results
