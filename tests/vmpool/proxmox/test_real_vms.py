"""Jobs that go through proxmoxer and the stand-in into QEMU."""

import pytest

from guestyard_vmpool.screen.session import Session
from tests.rig.basics import until
from tests.rig.model_server import repeat_result, shell
from tests.rig.proxmox import ColdVm, RealVm
from tests.rig.proxmox.agent_routes import file_write
from tests.rig.vm import BUILD_SECONDS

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
