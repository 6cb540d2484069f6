"""A guest whose runner was started by the first release."""

import asyncio
import gzip

import pytest

from guestyard_vmpool.link.runner_client import RunnerClient
from guestyard_vmpool.link.transfer import stop_commands
from tests.rig.basics import processes_with, unique_sleep, until
from tests.vmpool.archives import Host, file
from tests.vmpool.released_runner import start_as_released, start_released_runner


async def test_files_move_while_the_older_runners_command_goes_on(box, host):
    old = await start_released_runner(box.channel)
    await box.channel.write("/tmp/sent", gzip.compress(file("restored") + file("n" * 300)))
    host.baseline = (await box.request("unpack", generation=old, path="/tmp/sent", baseline="old")).text()
    await box.do("ln -s restored link; head -c 99999 /dev/urandom > large")
    command = "echo x >> /tmp/count; until [ -e go ]; do sleep 0.02; done; cat go /tmp/count"
    await start_as_released(box.channel, "old", old, operation="shell", command=command, timeout_seconds=60)
    running = asyncio.create_task(box.shell(command, call_id="old", generation=old))

    saved = await host.save()
    assert (set(saved.files), saved.links) == ({"restored", "large"}, {"link": "restored"})
    assert saved.left_out == {"n" * 300: "unplaced"}

    # As after a hand-over to another worker.
    host.runner = RunnerClient(box.channel)
    await host.send(file("go", b"undisturbed", input=True))
    assert (await running).text() == "undisturbedx\n"
    assert set((await host.save()).files) == {"go"}


@pytest.mark.slow
async def test_the_older_runners_command_shows_its_output_can_be_cancelled_and_ends_with_that_runner(box):
    old, (sleep, marker), seen = await start_released_runner(box.channel), unique_sleep(), asyncio.Event()

    async def on_progress(result):
        if result.text() == "begun\n":
            seen.set()

    running = asyncio.create_task(
        box.shell(f"echo begun; {sleep}", call_id="old", generation=old, on_progress=on_progress)
    )
    await seen.wait()
    assert (await box.request("cancel", "old", old)).state == (await running).state == "cancelled"

    killed = await box.shell(f"kill -9 $(ps -o ppid= -p $PPID); {sleep}", generation=old)
    assert (killed.state, processes_with(marker)) == ("interrupted", [])


@pytest.mark.slow
@pytest.mark.parametrize("isolation", [True, pytest.param(False, marks=pytest.mark.slow)])
async def test_a_stop_ends_the_older_runners_commands(make_box, isolation):
    box, (sleep, marker) = await make_box(isolation=isolation), unique_sleep()
    old = await start_released_runner(box.channel)
    await box.shell(f"setsid {sleep} >/dev/null 2>&1 &", generation=old)
    running = asyncio.create_task(box.shell(f"echo work > a; cd /; {sleep}", generation=old))
    await until(lambda: len(processes_with(marker)) == 2)

    await stop_commands(box.runner)
    assert processes_with(marker) == []
    await running
    assert (await box.shell("touch late")).state in ("not_started", "interrupted")
    assert (await Host(box.runner).save()).files == {"a": b"work\n"}
