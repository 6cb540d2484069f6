"""A guest whose runner was started by the first release."""

import asyncio
import gzip

import pytest

from guestyard_vmpool.link.runner_client import RunnerClient
from guestyard_vmpool.link.transfer import stop_commands
from tests.rig.basics import processes_with, unique_sleep, until
from tests.vmpool.archives import Host, file
from tests.vmpool.released_runner import start_released_runner


async def test_files_move_while_the_older_runners_command_goes_on(box, host):
    await start_released_runner(box.channel)
    await box.channel.write("/tmp/sent", gzip.compress(file("restored") + file("n" * 300)))
    host.baseline = (await box.request("unpack", path="/tmp/sent", baseline="old")).text()
    await box.do("ln -s restored link; head -c 99999 /dev/urandom > large")
    running = asyncio.create_task(box.shell("until [ -e go ]; do sleep 0.02; done; cat go"))

    saved = await host.save()
    assert (set(saved.files), saved.links) == ({"restored", "large"}, {"link": "restored"})
    assert saved.left_out == {"n" * 300: "unplaced"}

    # As after a hand-over to another worker.
    host.runner = RunnerClient(box.channel)
    await host.send(file("go", b"undisturbed", input=True))
    assert (await running).text() == "undisturbed"
    assert set((await host.save()).files) == {"go"}


@pytest.mark.slow
@pytest.mark.parametrize("isolation", [True, pytest.param(False, marks=pytest.mark.slow)])
async def test_a_stop_ends_the_older_runners_commands(make_box, isolation):
    box, (sleep, marker) = await make_box(isolation=isolation), unique_sleep()
    await start_released_runner(box.channel)
    await box.shell(f"setsid {sleep} >/dev/null 2>&1 &")
    running = asyncio.create_task(box.shell(f"echo work > a; cd /; {sleep}"))
    await until(lambda: len(processes_with(marker)) == 2)

    await stop_commands(box.runner)
    assert processes_with(marker) == []
    await running
    assert (await box.shell("touch late")).state in ("not_started", "interrupted")
    assert (await Host(box.runner).save()).files == {"a": b"work\n"}
