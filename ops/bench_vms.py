"""How much a warm guest saves, and what the runner costs, on real VMs: python -m ops.bench_vms

Exits with 1 if a ratio misses its target.
"""

import asyncio
import statistics
import sys
import tempfile
import time
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from guestyard.logs import configure_logs
from guestyard.transcript import new_call_id
from guestyard_vmpool.pool import Pool
from guestyard_vmpool.proxmox.api import Api
from guestyard_vmpool.qemu.image import RAM
from guestyard_vmpool.runner_client import RunnerClient
from tests.rig.basics import until
from tests.rig.deployment import Deployment
from tests.rig.proxmox import ColdVm, RealVm, StandIn
from tests.rig.redis_server import RedisServer
from tests.rig.vm import shared_image, vms

WARM_JOBS = 5
NO_OPS = 11
WAIT_SECONDS = 300
BARE = ["/bin/sh", "-c", "true"]


class Bench:
    def __init__(self, folder, redis_url):
        self.folder = folder
        self.missed = False
        self._redis_url = redis_url

    @asynccontextmanager
    async def serving(self, instance):
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        yard = Deployment(folder, self._redis_url, instances={"here": instance})
        try:
            yield await yard.serve()
        finally:
            await yard.close()

    def show(self, name, value, target="", met=True):
        self.missed |= not met
        verdict = f"{'meets' if met else 'MISSES'} {target}" if target else ""
        print(f"  {name:<48}{value:>9}  {verdict}".rstrip(), flush=True)

    async def start(self, name, instance):
        async with self.serving(instance) as yard:
            seconds = await first_command(yard)
        self.show(f"submit to first command, {name}", f"{seconds:.2f} s")
        return seconds

    async def warm_start(self, yard, cold, times):
        """The next guest is warmed meanwhile, as it would be in use."""
        samples = []
        for _ in range(WARM_JOBS):
            await warm_guest(yard)
            samples.append(await first_command(yard))
        warm = statistics.median(samples)
        self.show(f"submit to first command, warm (median of {WARM_JOBS})", f"{warm:.2f} s")
        self.show("warm against cold boot", f"1/{cold / warm:.1f}", f"1/{times}", warm * times <= cold)

    async def no_op(self, channel, bare_exec, count_calls=lambda: 0):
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
        bare, ours = statistics.median(bare), statistics.median(ours)
        self.show(f"bare exec with its status poll (median of {NO_OPS})", f"{bare:.3f} s")
        self.show(f"no-op through the runner (median of {NO_OPS})", f"{ours:.3f} s")
        return ours / bare, statistics.median(calls)


async def first_command(yard):
    """From before the HTTP request until the first command's result is recorded."""
    client = yard.client()
    started = time.time()
    job = await client.wait((await client.submit(script="true")).id, WAIT_SECONDS)
    assert job.state == "done", job.report
    return (await yard.events(job, "tool_result"))[0]["at"] - started


async def warm_guest(yard):
    async def look():
        _, guests = await yard.store.guests.records()
        return guests[0] if [guest.state for guest in guests] == ["warm"] else None

    return await until(look, WAIT_SECONDS)


async def warm_channel(yard):
    return Pool(yard.settings, yard.store).providers["here"].channel(await warm_guest(yard))


def without_saved_ram(folder):
    folder.mkdir()
    for path in shared_image().iterdir():
        if path.name != RAM:
            (folder / path.name).symlink_to(path)
    return str(folder)


async def on_qemu(bench):
    print("qemu")
    cold = await bench.start(
        "cold boot", vms(desktop=False, template=without_saved_ram(bench.folder / "cold"))
    )
    await bench.start("from saved RAM", vms(desktop=False))
    async with bench.serving(vms(desktop=False, warm=1)) as yard:
        await bench.warm_start(yard, cold, times=20)
        channel = await warm_channel(yard)
        ratio, _ = await bench.no_op(channel, partial(channel.call, {"do": "run", "command": BARE}))
    bench.show("runner against bare exec", f"{ratio:.2f}x")


async def exec_through(api, vm):
    agent = f"/nodes/{vm.node}/qemu/{vm.vmid}/agent"
    process = await api.call("post", f"{agent}/exec", {"command": BARE})
    while not (await api.get(f"{agent}/exec-status", pid=process["pid"]))["exited"]:
        pass


def calls_to_vms(pve):
    """Leaves out the survey's listings, which run on a timer."""
    return sum("vmid" in call.given for call in list(pve.calls))


async def on_proxmox(bench):
    print("proxmox, through the stand-in with its delays on")
    with StandIn(machines=ColdVm, delays=True) as pve:
        cold = await bench.start("cold boot", pve.instance())
    # Restored, like a guest that has been warm for a while: one that has just booted is still starting X.
    with StandIn(machines=RealVm, delays=True) as pve:
        async with bench.serving(pve.instance(images={"ubuntu": {"warm": 1}})) as yard:
            await bench.warm_start(yard, cold, times=10)
            channel, api = await warm_channel(yard), Api(yard.settings.instances["here"])
            (vm,) = pve.guests()
            ratio, calls = await bench.no_op(
                channel, partial(exec_through, api, vm), lambda: calls_to_vms(pve)
            )
            api.close()
    bench.show("runner against bare exec", f"{ratio:.2f}x", "2.5x", ratio <= 2.5)
    bench.show("Proxmox calls for a no-op (median)", f"{calls:g}", "2", calls <= 2)


def main():
    configure_logs("error")
    shared_image()
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        redis = RedisServer(Path(folder, "redis")).start()
        bench = Bench(Path(folder), redis.url)
        try:
            asyncio.run(on_qemu(bench))
            asyncio.run(on_proxmox(bench))
        finally:
            redis.kill()
    sys.exit(bench.missed)


if __name__ == "__main__":
    main()
