import asyncio

import pytest

from tests.rig.basics import until

JOBS = 200
CAP = 10
KILLS = 4


@pytest.mark.slow
@pytest.mark.timeout(600)
async def test_two_hundred_jobs_end_while_calls_fail_and_workers_die_in_mid_clone(stand_in, deploy):
    pve = stand_in(nodes=("pve1", "pve2"))
    pve.add_template(9002, "pve2")
    strangers = [
        pve.add_vm(510, name="outside-the-pool"),
        pve.add_vm(520, pool="guestyard", name="inside-the-pool"),
        pve.add_vm(530, "pve2", pool="guestyard", name="gy-0123abcd-0123456789ab"),
    ]
    images = {"ubuntu": {"template": [9000, 9002]}}
    instance = pve.instance(CAP, images, vmids=[500, 559], request_seconds=2, agent_calls_per_node=4)
    yard = await deploy(instances={"pve": instance}, worker={"lease_seconds": 3}).serve(worker=False)
    workers = list(await asyncio.gather(yard.start_worker(), yard.start_worker()))
    script = "echo ran >> log; echo job {} $(cat log)."
    jobs = [await yard.client().submit(script=script.format(number)) for number in range(2 * CAP)]

    # The caps are exact only so far: a call that fails, or whose worker dies, can outlast its turn.
    await until(lambda: len(pve.deleted) >= 2 * CAP, 300)
    for node in pve.nodes:
        assert 1 <= pve.peaks[f"clones {node}/local-lvm"] <= 2
        assert 1 <= pve.peaks[f"agent calls {node}"] <= 4
    pve.fault_rate, calm_calls = 0.1, len(pve.calls)
    jobs += [await yard.client().submit(script=script.format(number)) for number in range(len(jobs), JOBS)]

    for kill in range(1, KILLS + 1):
        await until(lambda kill=kill: len(pve.deleted) >= kill * JOBS // (KILLS + 2), 300)
        usual, pve.clone_seconds = pve.clone_seconds, 600
        await until(lambda: any("lock" in vm.config for vm in pve.guests()), 120)
        # Both, so that the one which asked for the clone is sure to die.
        for worker in workers:
            worker.kill()
        pve.clone_seconds = usual
        workers = await asyncio.gather(yard.start_worker(), yard.start_worker())

    ended = [await yard.final(job, 300) for job in jobs]
    await yard.settles(120)
    assert [(job.reason, job.report) for job in ended if job.state != "done"] == []
    assert all(f"job {number} ran." in job.report for number, job in enumerate(ended))
    assert sum(job.attempts > 1 for job in ended) >= KILLS
    assert sum(call.fault is not None for call in pve.calls) > (len(pve.calls) - calm_calls) / 12
    assert pve.peaks["guests"] <= CAP
    assert pve.guests() == []
    assert all(pve.vms[vm.vmid] is vm for vm in strangers)
    touched = {int(call.given.get("vmid", 0)) for call in pve.calls if not call.name.startswith("GET")}
    assert not touched & {vm.vmid for vm in strangers}
