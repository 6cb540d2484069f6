"""What a warm guest saves and the runner costs on real VMs, under qemu and through the Proxmox stand-in."""

import statistics
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from guestyard.types.guests import GuestRecord
from guestyard.types.transcript import new_call_id
from guestyard_vmpool.link.runner_client import RunnerClient
from guestyard_vmpool.pool.pool import Pool
from guestyard_vmpool.providers.interface import Channel
from guestyard_vmpool.providers.proxmox.api import Api
from guestyard_vmpool.providers.qemu.image import RAM
from ops.bench.site import Site
from ops.bench.table import duration, spread
from tests.rig.basics import until
from tests.rig.deployment import Deployment
from tests.rig.proxmox import ColdVm, RealVm, StandIn
from tests.rig.vm import shared_image, vms

WARM_JOBS = 5
NO_OPS = 11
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


async def warm_channel(yard: Deployment) -> Channel:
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


async def no_op(
    site: Site,
    name: str,
    channel: Channel,
    bare_exec: Callable[[], Awaitable[object]],
    count_calls: Callable[[], int] = lambda: 0,
) -> tuple[float, float]:
    """The runner's cost against a bare exec, and its calls. In turns, so that load weighs on both."""
    runner = RunnerClient(channel)
    request = {"operation": "shell", "command": "true", "timeout_seconds": 60}
    generation = await runner.generation()
    bare, ours, calls = [], [], []
    for _ in range(NO_OPS):
        started = time.monotonic()
        await bare_exec()
        between, before = time.monotonic(), count_calls()
        result = await runner.run(new_call_id(), generation, request)
        ours.append(time.monotonic() - between)
        bare.append(between - started)
        calls.append(count_calls() - before)
        assert result.exit_code == 0, result
    site.table.row(f"{name}: a bare exec with its status poll", spread(bare))
    site.table.row(f"{name}: a no-op through the runner", spread(ours))
    return statistics.median(ours) / statistics.median(bare), statistics.median(calls)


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
        channel = await warm_channel(yard)
        ratio, _ = await no_op(site, "qemu", channel, partial(channel.call, {"do": "run", "command": BARE}))
    site.table.row("qemu: the runner against a bare exec", f"{ratio:.2f}x")


async def exec_through(api: Api, node: str, vmid: int) -> None:
    agent = f"/nodes/{node}/qemu/{vmid}/agent"
    process = await api.call("post", f"{agent}/exec", {"command": BARE})
    while not (await api.get(f"{agent}/exec-status", pid=process["pid"]))["exited"]:
        pass


def calls_to_vms(pve: StandIn) -> int:
    """Leaves out the survey's listings, which run on a timer."""
    return sum("vmid" in call.given for call in list(pve.calls))


async def on_proxmox(site: Site) -> None:
    with StandIn(machines=ColdVm, delays=True) as pve:
        cold = await start(site, "proxmox: submit to first command, cold boot", pve.instance())
    # Restored, like a guest that has been warm for a while: one that has just booted is still starting X.
    with StandIn(machines=RealVm, delays=True) as pve:
        async with serving(site, pve.instance(images={"ubuntu": {"warm": 1}})) as yard:
            await warm_start(site, "proxmox", yard, cold, times=10)
            channel, api = await warm_channel(yard), Api(yard.settings.instances["here"])
            (vm,) = pve.guests()
            bare_exec = partial(exec_through, api, vm.node, vm.vmid)
            ratio, calls = await no_op(site, "proxmox", channel, bare_exec, partial(calls_to_vms, pve))
            api.close()
    site.table.at_most_times("proxmox: the runner against a bare exec", ratio, 2.5)
    site.table.row("proxmox: calls for a no-op, median", f"{calls:g}", "at most 2", calls <= 2)


async def measure(site: Site) -> None:
    shared_image()
    await on_qemu(site)
    await on_proxmox(site)
