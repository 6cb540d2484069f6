"""A Windows image through the Proxmox channel, against a scripted guest agent."""

import time

import pytest

from guestyard_vmpool.link import dialler
from guestyard_vmpool.providers.interface import ChannelError
from guestyard_vmpool.providers.systems import SYSTEMS
from tests.rig.proxmox import TEMPLATE
from tests.rig.proxmox.scripted_windows import GENERATION, ScriptedWindows

WINDOWS = SYSTEMS["windows"]
FOLDER = "C:/ProgramData/Guestyard"
IN_USE = "The process cannot access the file because it is being used by another process."


@pytest.fixture
def pve(stand_in, monkeypatch):
    monkeypatch.setattr(dialler, "RESTART_SECONDS", 0.05)
    made = stand_in(machines=ScriptedWindows)
    made.add_template(TEMPLATE, ostype="win11")
    return made


async def test_a_first_boot_is_awaited_through_a_restart_and_until_someone_logs_on(pve, driver):
    def restart(given):
        pve.guests()[0].deaf_until = time.monotonic() + 0.2
        pve.guests()[0].machine.refusals_before_logon = 2
        pve.guests()[0].machine.refusals_before_desktop = 1

    pve.plan("GET agent/exec-status", restart)
    await (await driver(pve, images={"ubuntu": {"os": "windows", "desktop": True}})).create()
    commands = pve.guests()[0].machine.commands
    assert commands == [WINDOWS.make_folder(FOLDER)] * 2 + [WINDOWS.need_desktop()] * 4


async def test_the_runner_starts_despite_passing_faults_once_someone_is_logged_on(pve, driver):
    site = await driver(pve, images={"ubuntu": {"os": "windows"}})
    runner = site.runner(await site.create())
    machine = pve.guests()[0].machine
    machine.refusals_before_logon = 2
    with pytest.raises(ChannelError, match=r"Nobody is logged on\. The template needs automatic logon\.$"):
        await runner.channel.start_python([])
    machine.file_errors = [IN_USE] * 3
    pve.plan("POST agent/exec", "refused", "request lost")
    assert await runner.generation() == GENERATION
    assert (
        machine.commands[-2:]
        == [WINDOWS.start_python([f"{runner.folder}/runner.pyz", runner.folder, "C:/project"])] * 2
    )
    assert machine.files[f"{runner.folder}/runner.pyz"].startswith(b"PK")


async def test_a_missing_path_is_told_from_a_file_in_use_and_is_made_for_a_write(pve, driver):
    site = await driver(pve, images={"ubuntu": {"os": "windows"}})
    channel = site.provider.channel(await site.create())
    assert await channel.read("C:/new/file", 999) is None
    await channel.write("C:/new/file", bytes(range(256)))
    assert await channel.read("C:/new/other", 999) is None
    pve.guests()[0].machine.file_errors = [IN_USE]
    with pytest.raises(ChannelError, match="used by another process"):
        await channel.read("C:/new/file", 999)
    assert await channel.read("C:/new/file", 999) == bytes(range(256))


async def test_its_address_is_released_on_a_shared_bridge(pve, driver):
    pve.use_bridge("vmbr0", ",tag=7")
    site = await driver(pve, images={"ubuntu": {"os": "windows"}})
    guest = await site.create()
    machine = pve.guests()[0].machine
    await site.destroy(guest)
    assert machine.commands[-1][-2:] == ["ipconfig.exe", "/release"]


@pytest.mark.parametrize(("version", "pieces"), [(9, 3), (8, 4)])
async def test_a_large_file_goes_in_pieces_that_fill_a_commands_input(stand_in, driver, version, pieces):
    pve = stand_in(version, machines=ScriptedWindows)
    site = await driver(pve, images={"ubuntu": {"os": "windows"}})
    channel, data = site.provider.channel(await site.create()), bytes(range(256)) * 700
    before = len(pve.called("POST agent/exec"))
    await channel.write("C:/file", data)
    assert (pve.guests()[0].machine.files["C:/file"], len(pve.called("POST agent/exec")) - before) == (
        data,
        pieces,
    )
