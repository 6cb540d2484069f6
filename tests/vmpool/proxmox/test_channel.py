import asyncio
import io
import itertools
import os
import time
from dataclasses import replace

import pytest

from guestyard_vmpool.link import transfer
from guestyard_vmpool.providers.interface import ChannelError, GuestLostError, ProviderError
from guestyard_vmpool.providers.proxmox import api
from guestyard_vmpool.providers.proxmox.channel import WRITE_BYTES
from tests.rig.basics import until
from tests.rig.proxmox.cluster import API_WORKERS
from tests.rig.proxmox.routing import Refusal
from tests.vmpool.proxmox.driver import shell


async def test_every_byte_survives_and_the_largest_part_fits_in_a_request(each_pve, driver):
    site = await driver(each_pve)
    channel = site.provider.channel(await site.create())
    # In base64 the last is all slashes, each of which a form would triple.
    for data in (b"", "café €".encode(), bytes(range(256)), b"\xff" * WRITE_BYTES):
        await channel.write("/tmp/new/folder/file", data)
        assert await channel.read("/tmp/new/folder/file", 2**20) == data
    assert await channel.read("/tmp/new/folder/file", 10) == b"\xff" * 10
    assert await channel.read("/tmp/absent", 10) is None
    with pytest.raises(ChannelError, match="directory"):
        await channel.read("/tmp", 10)
    assert [call.status for call in each_pve.called("GET agent/file-read")].count(400) == (
        each_pve.version == 8
    )


async def test_a_large_incompressible_file_is_read_whole(each_pve, driver):
    site = await driver(each_pve)
    channel = site.provider.channel(await site.create())
    data = os.urandom(2**20 + 1)
    (each_pve.guests()[0].machine.folder / "project" / "big").write_bytes(data)
    assert await channel.read("/project/big", channel.limits.read_bytes) == data


async def test_text_that_would_hang_the_agent_never_reaches_it(pve, driver):
    site = await driver(pve)
    guest = await site.create()
    with pytest.raises(ChannelError, match="non-ASCII"):
        await site.provider.channel(guest).start_python(["café"])
    result = await shell(site.runner(guest), "echo café; 'ls -la'")
    assert result.text().startswith("café\n")
    assert (result.exit_code, "not found" in result.text()) == (127, True)


async def test_a_command_that_does_nothing_costs_six_agent_steps(stand_in, driver):
    pve = stand_in()
    site = await driver(pve)
    runner = site.runner(await site.create())
    await shell(runner, "true")
    pve.delays, costs = True, []
    # The best of a few, since a loaded machine may need a second look at the result.
    while 6 not in costs and len(costs) < 10:
        before = pve.agent_steps
        assert (await shell(runner, "true")).exit_code == 0
        costs.append(pve.agent_steps - before)
    assert min(costs) == 6


@pytest.mark.slow
async def test_calls_to_one_nodes_agents_are_capped_across_providers(pve, driver):
    site = await driver(pve, agent_calls_per_node=1)
    guests = await asyncio.gather(*(site.create() for _ in range(4)))
    pve.delays = True
    await asyncio.gather(*(site.another_provider().channel(guest).read("/absent", 1) for guest in guests))
    assert pve.peaks["agent calls pve1"] == 1


@pytest.mark.slow
async def test_an_agent_that_answers_and_then_vanishes_in_a_first_boot_is_waited_for(pve, driver):
    def restart(given):
        pve.guests()[0].deaf_until = time.monotonic() + 0.4

    pve.boot_seconds = 0.2
    pve.plan("POST agent/exec", restart)
    site = await driver(pve)
    assert (await shell(site.runner(await site.create()), "echo up")).text() == "up\n"
    assert pve.called("POST agent/exec")[0].status == 500


async def test_a_guest_whose_agent_never_answers_is_given_up_with_the_fix(pve, driver):
    pve.boot_seconds = 3600
    site = await driver(pve, images={"ubuntu": {"boot_seconds": 0.2}})
    with pytest.raises(ProviderError, match=r"guest agent is not running.*Install qemu-guest-agent"):
        await site.create()


async def test_a_desktop_that_never_comes_is_given_up_with_the_fix(pve, driver):
    site = await driver(pve, images={"ubuntu": {"desktop": True}})
    channel = site.provider.channel(await (await driver(pve)).create())
    channel.limits = replace(channel.limits, patience_seconds=0)
    with pytest.raises(ProviderError, match=r"had no desktop.*(:0 is not up|X11 is not).*log on"):
        await channel.wait_for_boot()


@pytest.mark.slow
async def test_an_outage_during_the_check_at_attach_loses_no_guest(pve, driver, monkeypatch):
    def fail(given):
        raise Refusal("Connection refused")

    monkeypatch.setattr(api, "RETRY_PAUSES", ())
    site = await driver(pve)
    guest = await site.create()
    generation = await site.runner(guest).generation()
    runner = site.runner(guest)
    pve.go_down()
    with pytest.raises(ChannelError):
        await runner.channel.read("/a", 1)
    pve.come_up()
    firewall = ("/cluster/firewall/options", "firewall/rules", "/cluster/firewall/groups/{group}")
    for name, fault in itertools.product(("config", *firewall), ("refused", "hung up", fail)):
        pve.plan(f"GET {name}", fault)
        with pytest.raises(ChannelError):
            await runner.channel.read("/a", 1)
    pve.plan("GET config", "refused", "refused", "refused")
    assert await runner.generation() == generation


async def test_a_program_that_may_have_started_is_not_started_again(pve, driver):
    site = await driver(pve)
    channel = site.provider.channel(await site.create())
    before = len(pve.called("POST agent/exec"))
    pve.plan("POST agent/exec", "reply lost")
    with pytest.raises(ChannelError):
        await channel.start_python(["-c", "open('/project/ran', 'w')"])
    await until((pve.guests()[0].machine.folder / "project" / "ran").exists)
    assert len(pve.called("POST agent/exec")) == before + 1


async def test_a_guest_that_is_off_or_gone_is_lost_and_says_which(pve, driver):
    site = await driver(pve)
    guest = await site.create()
    pve.run(pve.guests()[0].machine.stop())
    with pytest.raises(GuestLostError, match="powered off"):
        await site.provider.channel(guest).read("/a", 1)
    await site.destroy(guest)
    with pytest.raises(GuestLostError, match="deleted"):
        await site.provider.channel(guest).write("/a", b"")


@pytest.mark.slow
@pytest.mark.timeout(300)
async def test_twenty_megabytes_go_in_and_out_intact_with_progress(each_pve, driver):
    site = await driver(each_pve)
    runner = site.runner(await site.create())
    data, back, progress = os.urandom(20_000_000), io.BytesIO(), []

    async def note(done, size):
        progress.append((done, size))

    await transfer.upload(runner, io.BytesIO(data), len(data), "big", note)
    assert (each_pve.guests()[0].machine.folder / "project" / "big").read_bytes() == data
    up, progress = progress, []
    await transfer.download(runner, "big", back, len(data), note)
    assert back.getvalue() == data
    for steps in (up, progress):
        assert len(steps) >= 5
        assert steps == sorted(steps)
        assert steps[-1] == (len(data), len(data))


@pytest.mark.parametrize(("version", "steps"), [(9, 2), (8, 16)])
async def test_a_posted_file_costs_two_agent_steps_for_each_request_that_it_fills(
    stand_in, driver, version, steps
):
    pve = stand_in(version)
    site = await driver(pve)
    channel, data = site.provider.channel(await site.create()), os.urandom(WRITE_BYTES)
    before, file = pve.agent_steps, pve.guests()[0].machine.folder / "project" / "new" / "posted"
    await channel.post("/project/new/posted", data)
    assert pve.agent_steps - before == steps
    await until(lambda: file.exists() and file.read_bytes() == data)
    # Only the first is tried whole where that is too large.
    requests = pve.requests_seen
    await channel.post("/project/again", data)
    assert pve.requests_seen - requests == steps / 2


async def test_a_short_file_is_not_in_the_command_that_the_guest_agent_logs(pve, driver):
    site = await driver(pve)
    await site.provider.channel(await site.create()).post("/tmp/a", b"a secret" * 5000)
    assert len(str(pve.called("POST agent/exec")[-1].given["command"])) < 500


async def test_a_write_that_fails_says_why(pve, driver):
    site = await driver(pve)
    with pytest.raises(ChannelError, match="Read-only file system"):
        await site.provider.channel(await site.create()).write("/usr/file", b"a")


async def test_the_ending_of_a_posted_file_is_not_taken_for_that_of_a_later_command(pve, driver):
    """The agent answers with its oldest record of a process id, and a guest uses its ids again."""
    site = await driver(pve)
    channel, (vm,) = site.provider.channel(await site.create()), pve.guests()
    await channel.post("/project/posted", b"a")
    await until((vm.machine.folder / "project" / "posted").exists)
    posted = pve.called("POST agent/exec")[-1].answer["pid"]
    pve.plan("GET agent/exec-status", lambda given: given.update(pid=posted))
    with pytest.raises(ChannelError, match="Read-only file system"):
        await channel.write("/usr/file", b"a")


@pytest.mark.slow
async def test_by_default_one_of_a_nodes_api_workers_is_left_for_its_owner(pve, driver):
    site = await driver(pve)
    guests = await asyncio.gather(*(site.create() for _ in range(API_WORKERS)))
    pve.delays = True
    await asyncio.gather(*(site.provider.channel(guest).read("/absent", 1) for guest in guests))
    assert pve.peaks["agent calls pve1"] < API_WORKERS
