"""Whole jobs, from HTTP through proxmoxer and the stand-in to a real guest agent."""

import asyncio

import pytest

from tests.rig.basics import until
from tests.rig.proxmox import TEMPLATE
from tests.vmpool.proxmox.driver import shell


async def test_a_job_runs_in_a_clone_that_is_then_deleted(each_pve, deploy):
    yard = await deploy(instances={"pve": each_pve.instance()}).serve()
    job = await yard.run(script="echo 'café €'; exit 3")
    assert (job.state, job.exit_code) == ("failed", 3)
    assert "café €" in job.report
    await yard.settles()
    assert each_pve.deleted == each_pve.cloned != []
    assert list(each_pve.vms) == [each_pve.template.vmid]


async def test_an_image_with_its_firewall_off_fails_its_job_with_the_fix(pve, deploy):
    pve.firewall["enable"] = 0
    yard = await deploy(instances={"pve": pve.instance()}).serve()
    job = await yard.run(script="true")
    assert (job.state, job.reason) == ("failed", "start_failed")
    assert "pvesh set /cluster/firewall/options --enable 1" in job.report


@pytest.mark.slow
async def test_a_warm_guest_is_not_leased_once_the_firewall_has_been_turned_off(pve, deploy):
    yard = await deploy(instances={"pve": pve.instance(images={"ubuntu": {"warm": 1}})}).serve()

    async def is_warm():
        return [guest.state for guest in (await yard.store.guests.status()).guests] == ["warm"]

    await until(is_warm)
    pve.firewall["enable"] = 0
    job = await yard.run(script="true")
    assert (job.state, job.steps) == ("failed", 0)
    assert "datacenter firewall is off" in job.report


@pytest.mark.slow
async def test_a_guest_that_dies_ends_its_job_as_lost(pve, deploy):
    yard = await deploy(instances={"pve": pve.instance()}).serve()
    job = await yard.client().submit(script="echo started; sleep 600")
    await yard.prints(job, "started")
    pve.run(pve.guests()[0].machine.stop())
    job = await yard.final(job)
    assert job.reason == "guest_lost"
    assert "powered off" in job.report or "no longer running" in job.report
    assert pve.guests() == []


@pytest.mark.slow
async def test_a_guest_that_reboots_gets_its_runner_back(pve, driver):
    site = await driver(pve)
    runner = site.runner(await site.create())
    machine = pve.guests()[0].machine
    running = asyncio.create_task(shell(runner, "echo once >> ran; sleep 600"))
    await until((machine.folder / "project" / "ran").exists)
    pve.run(machine.reboot())
    assert (await running).state == "interrupted"
    assert (await shell(runner, "cat ran")).text() == "once\n"


@pytest.mark.slow
async def test_a_failed_instance_leaves_placement_until_it_recovers(stand_in, deploy):
    big, small = stand_in(9), stand_in(8)
    instances = {"big": big.instance(max_guests=8), "small": small.instance(max_guests=1)}
    yard = await deploy(instances=instances, worker={"lease_seconds": 4}).serve()

    async def healthy():
        return {each.name for each in (await yard.store.guests.status()).instances if each.healthy}

    async def becomes_healthy(*names):
        while await healthy() != set(names):
            await asyncio.sleep(0.05)

    await becomes_healthy("big", "small")
    big.clone_seconds = 600
    job = await yard.client().submit(script="true")
    await until(big.guests)
    big.go_down()
    job = await yard.final(job)
    assert (job.state, job.guest.instance) == ("done", "small")
    await becomes_healthy("small")
    assert (await yard.run(script="true")).guest.instance == "small"

    big.clone_seconds = 0
    big.come_up()
    await becomes_healthy("big", "small")
    assert (await yard.run(script="true")).guest.instance == "big"
    await yard.settles()
    assert big.guests() == small.guests() == []


@pytest.mark.slow
async def test_two_instances_on_one_cluster_leave_each_others_guests_alone(stand_in, deploy):
    pve = stand_in(nodes=("pve1", "pve2"))
    pve.add_template(TEMPLATE, storage="ceph")
    instances = {node: pve.instance(max_guests=1, nodes=[node]) for node in pve.nodes}
    yard = await deploy(instances=instances, worker={"lease_seconds": 4}).serve()
    jobs = [await yard.client().submit(script="echo started; sleep 600") for _ in pve.nodes]
    for job in jobs:
        await yard.prints(job, "started")
    surveys = len(pve.called("GET /cluster/resources"))
    await until(lambda: len(pve.called("GET /cluster/resources")) > surveys + 8)
    assert sorted(vm.node for vm in pve.guests() if vm.running) == ["pve1", "pve2"]
