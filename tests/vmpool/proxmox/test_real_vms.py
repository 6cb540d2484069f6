"""Jobs that go through proxmoxer and the stand-in into QEMU."""

import asyncio
import time

import pytest

from guestyard_vmpool.providers.proxmox import dialling
from guestyard_vmpool.runner.tls_links import PORT
from guestyard_vmpool.screen.session import Session
from tests.rig.basics import until
from tests.rig.model_server import repeat_result, shell
from tests.rig.namespaces import Namespace
from tests.rig.proxmox import ColdVm, RealVm
from tests.rig.proxmox.agent_routes import file_write
from tests.rig.vm import BUILD_SECONDS, Vm
from tests.vmpool.proxmox.driver import is_direct
from tests.vmpool.proxmox.driver import shell as run

pytestmark = [pytest.mark.slow, pytest.mark.timeout(BUILD_SECONDS + 600)]


async def test_a_job_runs_in_a_vm_that_boots_cold_once_its_desktop_is_up(stand_in, deploy):
    pve = stand_in(8, machines=ColdVm, delays=True)
    yard = await deploy(instances={"pve": pve.instance(images={"ubuntu": {"desktop": True}})}).serve()
    script = "xdotool get_num_desktops && cat /sys/class/dmi/id/sys_vendor && echo 'café €'"
    job = await yard.run(script=script, seconds=400)
    assert job.state == "done"
    assert "QEMU\ncafé €" in job.report
    assert pve.guests() == []


async def test_a_job_goes_on_after_its_agent_kills_the_runner_and_reboots_the_vm(stand_in, deploy, model):
    pve = stand_in(machines=RealVm)
    boot_id = "cat /proc/sys/kernel/random/boot_id"
    task = model.script(
        shell(f"{boot_id} > before; sync; kill -9 $PPID; sleep 600"),
        shell("reboot; sleep 600"),
        shell(f'[ -s before ] && [ "$({boot_id})" != "$(cat before)" ] && echo back after one reboot'),
        repeat_result,
    )
    yard = deploy(instances={"pve": pve.instance()}, agent={"review": "off"})
    job = await (await yard.serve()).run(task, seconds=400)
    assert (job.state, job.attempts) == ("done", 1)
    assert "back after one reboot" in job.report


async def test_a_killed_worker_hands_over_in_the_same_vm_and_cancel_powers_it_off(stand_in, deploy):
    pve = stand_in(machines=RealVm)
    yard = await deploy(instances={"pve": pve.instance()}, worker={"lease_seconds": 4}).serve(worker=False)
    worker = await yard.start_worker()
    job = await yard.client().submit(
        script="echo once >> log; echo started; "
        "until [ -e go ]; do sleep 0.2; done; echo ran $(cat log) only; sleep 600"
    )
    await yard.prints(job, "started", 200)
    (vm,) = pve.guests()
    worker.kill()
    await yard.start_worker()

    async def taken_over():
        return (await yard.store.jobs.get(job.id)).attempts > 1

    await until(taken_over)
    place = {"node": vm.node, "vmid": vm.vmid}
    pve.run(file_write(pve, place | {"file": "/project/go", "content": ""}))
    await yard.prints(job, "ran once only", 200)
    assert pve.cloned == [vm.vmid]
    assert vm.machine.qemu.is_running

    await yard.client().cancel(job.id)
    assert (await yard.final(job)).state == "cancelled"
    assert not vm.machine.qemu.is_running
    assert pve.guests() == []


async def test_the_screen_comes_from_qemus_own_vnc_server(stand_in, driver):
    site = await driver(stand_in(8, machines=RealVm))
    guest = await site.create()
    session = Session(lambda: site.provider.screen(guest))
    picture = await session.picture()
    await session.close()
    assert picture.size == (1024, 768)
    assert len(picture.getcolors(2**24)) > 2


async def test_a_vm_is_dialled_whatever_its_clock_says_and_each_path_corrects_it(
    stand_in, driver, monkeypatch
):
    address = "10.0.2.15"

    async def seconds_behind(runner):
        await run(runner, "true")
        before = time.time()
        return before - int((await run(runner, "date +%s")).text())

    with Namespace() as workers:
        # QEMU holds the guest's address in the workers' namespace, and passes the link's port on.
        # The guest would drop a connection that seemed to come from its own address.
        workers.run("ip", "route", "add", "local", address, "dev", "lo", "src", "127.0.0.1")
        # It stays in its own folder, and so enters only the network.
        monkeypatch.setattr(
            Vm, "under", [word for word in workers.under if not word.startswith(("--wd", "--mount"))]
        )
        monkeypatch.setattr(dialling, "new_socket", workers.socket)
        pve = stand_in(machines=RealVm)
        site = await driver(pve, guest_subnets=[f"{address}/32"])
        guest = await site.create()
        forward = {"command-line": f"hostfwd_add proxy tcp:{address}:{PORT}-{address}:{PORT}"}
        assert pve.guests()[0].machine.qemu.qmp("human-monitor-command", **forward) == ""

        through_agent = (await driver(pve)).runner(guest)
        await site.runner(guest).generation()
        await site.provider.pause(guest)
        await asyncio.sleep(5)
        await site.provider.resume(guest)
        assert await seconds_behind(through_agent) < 4
        assert (await run(through_agent, "date -s 1971-01-01")).exit_code == 0
        direct = site.runner(guest)
        await until(lambda: is_direct(pve, direct), 120)
        assert await seconds_behind(direct) < 4
