"""Commands and uploads through the Proxmox stand-in, on each path, against the last release.

Each figure comes from whole jobs in a warm guest, with a real API and worker. The stand-in's guest agent
calls take as long as real ones. The guests are in network namespaces, one hop from the worker.
"""

import asyncio
import os
import statistics
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from ops.bench.site import Site
from ops.bench.table import duration
from tests.rig.basics import until
from tests.rig.deployment import Deployment
from tests.rig.proxmox import StandIn
from tests.rig.proxmox.network import GuestNetwork
from tests.rig.redis_server import RedisServer
from tests.system.upgrade.release import Release

WAIT_SECONDS = 300


@dataclass(frozen=True)
class Figures:
    no_op_seconds: float
    calls_per_command: float
    calls_per_quiet_second: float
    bytes_per_second: float


@asynccontextmanager
async def serving(site: Site, pve: StandIn, release: Release | None) -> AsyncIterator[Deployment]:
    folder = Path(tempfile.mkdtemp(dir=site.folder))
    # On a Unix socket, which a worker in a namespace can reach.
    redis = RedisServer(folder / "redis", f"unixsocket {pve.folder}/redis").start()
    instance = pve.instance(1, {"ubuntu": {"warm": 1}}, **({"guest_subnets": None} if release else {}))
    yard = Deployment(folder, f"unix://{pve.folder}/redis", instances={"pve": instance})
    try:
        if release:
            await release.start(yard)
        else:
            await yard.start_api()
            await yard.spawn("worker", under=pve.network.workers.under).logged("worker_started")
        yield yard
    finally:
        await yard.close()
        redis.kill()


async def run_in_warm_guest(yard: Deployment, commands: list[str], files: list[Path]) -> list[dict]:
    """The job's events. Only the public API is used, so that the release can be measured in the same way."""
    client = yard.client()

    async def is_warm() -> bool:
        return [guest.state for guest in (await client.pool()).guests] == ["warm"]

    await until(is_warm, WAIT_SECONDS)
    calls = [{"name": "shell", "arguments": {"command": command}} for command in commands]
    job = await client.wait((await client.submit(calls=calls, files=files)).id, WAIT_SECONDS)
    assert job.state == "done", job.report
    return [event.model_dump() async for event in client.events(job.id)]


def times_of(events: list[dict], kind: str) -> list[float]:
    return [event["at"] for event in events if event["type"] == kind]


def calls_between(pve: StandIn, start: float, end: float) -> int:
    """Leaves out the survey, which lists the guests on a timer and reads each new one's settings once."""
    of_survey = ("GET /cluster/resources", "GET /nodes/{node}/qemu", "GET config")
    return sum(start < call.at < end and call.name not in of_survey for call in list(pve.calls))


async def figures(
    site: Site, size: int, *, version: int = 9, has_route: bool = True, release: Release | None = None
) -> Figures:
    no_ops, quiet = site.size(9, 2), site.size(6, 1)
    (file := site.folder / "upload").write_bytes(await asyncio.to_thread(os.urandom, size))
    with GuestNetwork() as network, StandIn(version, machines=network, delays=not site.is_tiny) as pve:
        network.forward(has_route)
        async with serving(site, pve, release) as yard:
            plain = await run_in_warm_guest(yard, ["true"] * (no_ops + 1) + [f"sleep {quiet}"], [])
            loaded = await run_in_warm_guest(yard, ["rm upload"], [file])
        *ends, slept = times_of(plain, "tool_result")
        start, loaded_start = (times_of(each, "tool_call")[0] - each[0]["at"] for each in (plain, loaded))
        return Figures(
            statistics.median(later - earlier for earlier, later in pairwise(ends)),
            calls_between(pve, ends[0], ends[-1]) / no_ops,
            calls_between(pve, ends[-1], slept) / quiet,
            # At a tiny size the difference is only noise.
            size / (loaded_start - site.size(start, 0)),
        )


def show(site: Site, name: str, found: Figures) -> Figures:
    site.table.row(f"{name}: a no-op step, median", duration(found.no_op_seconds))
    site.table.row(f"{name}: upload", f"{found.bytes_per_second / 1e6:.3g} MB/s")
    calls = f"{found.calls_per_command:.1f}, {found.calls_per_quiet_second:.1f}"
    site.table.row(f"{name}: API calls a no-op, and a quiet second", calls)
    return found


async def measure(site: Site) -> None:
    table = site.table
    direct = show(site, "direct", await figures(site, site.size(90_000_000, 1000)))
    calls = direct.calls_per_command + direct.calls_per_quiet_second
    table.row("direct: API calls while a job runs commands", f"{calls:g}", "none", calls == 0)
    no_route = show(site, "no route", await figures(site, site.size(10_000_000, 1000), has_route=False))
    if site.is_tiny:
        return
    older = show(site, "no route, 8.2", await figures(site, 4_000_000, version=8, has_route=False))
    (folder := site.folder / "release").mkdir()
    before = show(site, "the release", await figures(site, 2_000_000, release=Release(folder)))

    share = before.no_op_seconds / direct.no_op_seconds
    table.row("direct: a no-op against the release", f"1/{share:.0f}", "at most 1/20", share >= 20)
    for name, found, times in (
        ("direct", direct, 200),
        ("no route", no_route, 3),
        ("no route, 8.2", older, 3),
    ):
        ratio = found.bytes_per_second / before.bytes_per_second
        table.row(
            f"{name}: upload against the release", f"{ratio:.1f}x", f"at least {times}x", ratio >= times
        )
