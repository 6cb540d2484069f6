"""What a warm guest saves on real VMs, under qemu and the Proxmox stand-in, and what a command costs."""

import asyncio
import statistics
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from guestyard.types.guests import GuestRecord
from guestyard.types.transcript import new_call_id
from guestyard_vmpool.link.runner_client import RunnerClient
from guestyard_vmpool.pool.pool import Pool
from guestyard_vmpool.providers.qemu.channel import VmChannel
from guestyard_vmpool.providers.qemu.image import RAM
from ops.bench.site import Site
from ops.bench.table import duration, spread
from tests.rig.basics import until
from tests.rig.deployment import Deployment
from tests.rig.proxmox import ColdVm, RealVm, StandIn
from tests.rig.vm import shared_image, vms

WARM_JOBS = 5
NO_OPS = 21
PAUSE_SECONDS = 0.2
WAIT_SECONDS = 300
BARE = ["/bin/sh", "-c", "true"]


@asynccontextmanager
async def serving(site: Site, instance: dict[str, object]) -> AsyncIterator[Deployment]:
    async with site.deployment(instances={"here": instance}) as yard:
        yield await yard.serve()


async def first_command(yard: Deployment) -> float:
    """From before the HTTP request until the first command's result is recorded."""
    client = yard.client()
    started = time.time()
    job = await client.wait((await client.submit(script="true")).id, WAIT_SECONDS)
    assert job.state == "done", job.report
    return (await yard.events(job, "tool_result"))[0]["at"] - started


async def warm_guest(yard: Deployment) -> GuestRecord:
    async def look() -> GuestRecord | None:
        _, guests = await yard.store.guests.records()
        return guests[0] if [guest.state for guest in guests] == ["warm"] else None

    return await until(look, WAIT_SECONDS)


async def warm_channel(yard: Deployment) -> VmChannel:
    return Pool(yard.settings, yard.store).providers["here"].channel(await warm_guest(yard))


async def start(site: Site, name: str, instance: dict[str, object]) -> float:
    async with serving(site, instance) as yard:
        seconds = await first_command(yard)
    site.table.row(name, duration(seconds))
    return seconds


async def warm_start(site: Site, name: str, yard: Deployment, cold: float, times: int) -> None:
    """The next guest is warmed meanwhile, as it would be in use."""
    samples = []
    for _ in range(WARM_JOBS):
        await warm_guest(yard)
        samples.append(await first_command(yard))
    share = cold / statistics.median(samples)
    site.table.row(f"{name}: submit to first command, warm", spread(samples))
    site.table.row(f"{name}: warm against cold", f"1/{share:.1f}", f"at most 1/{times}", share >= times)


async def no_op(site: Site, channel: VmChannel) -> None:
    """In turns, so that load weighs on both. The pauses let the guest finish what follows each reply."""
    runner = RunnerClient(channel)
    request = {"operation": "shell", "command": "true", "timeout_seconds": 60}
    generation = await runner.generation()

    async def through_the_link() -> None:
        result = await runner.run(new_call_id(), generation, request)
        assert result.exit_code == 0, result

    bare, ours = list[float](), list[float]()
    for _ in range(NO_OPS):
        for samples, run in (
            (bare, partial(channel.call, {"do": "run", "command": BARE})),
            (ours, through_the_link),
        ):
            await asyncio.sleep(PAUSE_SECONDS)
            started = time.monotonic()
            await run()
            samples.append(time.monotonic() - started)
    await runner.close()
    site.table.row("qemu: a bare exec with its status poll", spread(bare))
    site.table.row("qemu: a no-op through the link", spread(ours))
    ratio = statistics.median(ours) / statistics.median(bare)
    site.table.row("qemu: the link against a bare exec", f"{ratio:.2f}x", "under 1x", ratio < 1)


def without_saved_ram(folder: Path) -> str:
    folder.mkdir()
    for path in shared_image().iterdir():
        if path.name != RAM:
            (folder / path.name).symlink_to(path)
    return str(folder)


async def on_qemu(site: Site) -> None:
    unsaved = vms(desktop=False, template=without_saved_ram(site.folder / "cold"))
    cold = await start(site, "qemu: submit to first command, cold boot", unsaved)
    await start(site, "qemu: submit to first command, from saved RAM", vms(desktop=False))
    async with serving(site, vms(desktop=False, warm=1)) as yard:
        await warm_start(site, "qemu", yard, cold, times=20)
        await no_op(site, await warm_channel(yard))


async def on_proxmox(site: Site) -> None:
    with StandIn(machines=ColdVm, delays=True) as pve:
        cold = await start(site, "proxmox: submit to first command, cold boot", pve.instance())
    # Restored, like a guest that has been warm for a while: one that has just booted is still starting X.
    with StandIn(machines=RealVm, delays=True) as pve:
        async with serving(site, pve.instance(images={"ubuntu": {"warm": 1}})) as yard:
            await warm_start(site, "proxmox", yard, cold, times=10)


async def measure(site: Site) -> None:
    shared_image()
    await on_qemu(site)
    await on_proxmox(site)
