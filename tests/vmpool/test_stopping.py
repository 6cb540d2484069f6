import asyncio
import subprocess

import pytest

from guestyard_vmpool.link.runner_client import RunnerClient
from guestyard_vmpool.link.transfer import TransferError, stop_commands
from tests.rig.basics import processes_with, unique_sleep, until
from tests.vmpool.archives import Host, file


@pytest.mark.parametrize("isolation", [True, False])
async def test_a_stop_kills_all_that_the_job_started_and_nothing_else(make_box, isolation):
    box, neighbour = await make_box(isolation=isolation), await make_box(isolation=isolation)
    (doomed, marker), (spared, other) = unique_sleep(), unique_sleep()
    await neighbour.shell(f"setsid {spared} &")
    await box.shell(f"{doomed} & (cd /; env -i setsid {doomed} >/dev/null 2>&1 &)")
    running = asyncio.create_task(box.shell(f"echo work > a; trap '' TERM; {doomed}"))
    with subprocess.Popen(spared.split()) as users_own:
        try:
            await until(lambda: len(processes_with(marker)) == 3)
            await stop_commands(box.runner)
            assert (processes_with(marker), len(processes_with(other))) == ([], 2)
        finally:
            users_own.kill()

    assert (await running).state == "cancelled"
    assert (await Host(box.runner).save()).files["a"] == b"work\n"


@pytest.mark.slow
async def test_a_stop_finds_what_was_left_under_an_earlier_runner(box):
    sleep, marker = unique_sleep()
    await box.shell(f"setsid {sleep} &")
    assert (await box.shell("kill -9 $(ps -o ppid= -p $PPID); sleep 99")).state == "interrupted"
    assert processes_with(marker)

    await stop_commands(box.runner)
    assert processes_with(marker) == []


async def test_a_stop_works_when_the_process_table_is_full(make_box):
    box, (sleep, marker) = await make_box(processes=40), unique_sleep()
    fill = f"""#!/usr/bin/env python3
import subprocess, time
while True:
    try:
        subprocess.Popen("{sleep}".split())
    except OSError:
        open("full", "w").close()
        time.sleep(0.01)
"""
    running = asyncio.create_task(box.shell(fill))
    while await box.channel.read("/project/full", 1) is None:
        await asyncio.sleep(0.02)

    await stop_commands(box.runner)
    assert (processes_with(marker), (await running).state) == ([], "cancelled")


async def test_after_a_stop_nothing_runs_or_is_written_even_by_a_new_runner(box, host):
    await stop_commands(box.runner)
    await stop_commands(box.runner)
    assert "has been stopped" in (await box.request("write_file", path="a", content="")).text()
    with pytest.raises(TransferError, match="has been stopped"):
        await host.send(file("a", input=True))

    # A runner leaves when its hello has changed.
    for name in ("hello", "inbox/wake"):
        await box.channel.write(f"{box.runner.folder}/{name}", b"")
    box.runner = host.runner = RunnerClient(box.channel)
    assert (await box.shell("touch a")).state == "not_started"
    assert await host.save() is None
