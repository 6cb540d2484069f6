"""Links over a real VM's virtio ports."""

import asyncio
import io
import os
import time

import pytest

from guestyard.types.transcript import new_call_id
from guestyard_vmpool.link import transfer
from guestyard_vmpool.link.runner_client import RunnerClient
from guestyard_vmpool.pool.pool import Pool
from guestyard_vmpool.providers.qemu.ports import MAX_PORTS
from guestyard_vmpool.providers.streams import StreamWire
from tests.rig.basics import until
from tests.rig.vm import BUILD_SECONDS, vms

pytestmark = [pytest.mark.slow, pytest.mark.timeout(BUILD_SECONDS + 400)]


async def shell(runner, command):
    request = {"operation": "shell", "command": command, "timeout_seconds": 200}
    return (await runner.run(new_call_id(), await runner.generation(), request)).text()


async def nothing(*_):
    pass


async def test_a_vm_is_reached_through_ports_that_idle_workers_cannot_use_up_and_across_a_pause(deploy):
    yard = await deploy(instances={"local": vms(desktop=False, warm=1)}).serve()

    async def warm():
        return [guest for guest in (await yard.store.guests.records())[1] if guest.state == "warm"]

    (guest,) = await until(warm, 240)
    provider = Pool(yard.settings, yard.store).providers["local"]
    runner = RunnerClient(provider.channel(guest), wake=lambda: provider.resume(guest))
    running = asyncio.create_task(
        shell(runner, "echo x >> runs; until [ -e go ]; do sleep 1; done; cat runs")
    )
    await until(lambda: runner.channel.read("/project/runs", 1), 100)

    # Each takes a port and keeps it, so the running command's link is pushed out.
    idle = [await runner.channel.connect(runner.folder) for _ in range(2 * MAX_PORTS)]
    assert all(isinstance(wire, StreamWire) for wire in idle)
    data, back = os.urandom(1_500_000), io.BytesIO()
    await transfer.upload(runner, io.BytesIO(data), len(data), "go", nothing)
    await transfer.download(runner, "go", back, len(data), nothing)
    assert (await running, back.getvalue() == data) == ("x\n", True)
    assert int(await shell(runner, "ls /dev/vport* | wc -l")) <= MAX_PORTS + 1

    # A late pause, which the runner's client notices and undoes.
    await provider.pause(guest)
    assert await shell(runner, "echo awake") == "awake\n"
    before = time.time()
    assert float(await shell(runner, "date +%s.%N")) > before - 1.5
    await runner.close()
    for wire in idle:
        wire.close()
