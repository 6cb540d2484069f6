"""Cloning, power and deletion, against the ways in which Proxmox has tripped others up."""

import asyncio
import time

import pytest
from urllib3.connection import HTTPSConnection

from guestyard_vmpool.providers.interface import GuestLostError, InstanceDownError, ProviderError
from guestyard_vmpool.providers.proxmox import api
from guestyard_vmpool.providers.proxmox.cloning import Clone
from tests.rig.basics import until
from tests.rig.proxmox import TEMPLATE
from tests.rig.proxmox.cluster import VNET
from tests.rig.proxmox.server import FAULTS

LOCK_TIMEOUT = "clone failed: cfs-lock 'storage-ceph' error: got lock request timeout"


async def abandoned_in_mid_clone(pve, site):
    pve.clone_seconds, guest = 600, site.record()
    creating = asyncio.create_task(site.create(guest))
    await until(pve.guests)
    creating.cancel()
    await asyncio.wait([creating])
    return guest


@pytest.mark.slow
async def test_clones_made_at_once_get_distinct_ids_and_take_turns_at_the_storage(pve, driver):
    pve.clone_seconds = 0.2
    site = await driver(pve, vmids=[500, 599])
    guests = await asyncio.gather(*(site.create() for _ in range(5)))
    assert await site.listed() == {guest.name: True for guest in guests}
    assert len(pve.called("POST clone")) == len(set(pve.cloned)) == 5
    assert all(500 <= vmid <= 599 for vmid in pve.cloned)
    assert pve.peaks["clones pve1/local-lvm"] <= 2


async def test_a_freed_id_rests_and_a_taken_one_is_passed_over(pve, driver):
    pve.add_vm(501, name="stranger")
    site = await driver(pve, vmids=[500, 503])
    for _ in range(3):
        await site.destroy(await site.create())
    assert sorted(pve.cloned) == [500, 502, 503]


async def test_a_full_range_is_named(pve, driver):
    pve.add_vm(500, name="stranger")
    site = await driver(pve, vmids=[500, 500], max_guests=1)
    with pytest.raises(InstanceDownError, match="No VMID from 500 to 500 is free"):
        await site.create()


@pytest.mark.parametrize(
    ("node", "config"),
    [("pve1", {}), ("pve2", {}), ("pve2", {"lock": "clone"})],
    ids=["refused at once", "refused in the task", "being cloned"],
)
async def test_an_id_that_a_stranger_takes_first_stays_the_strangers(stand_in, driver, node, config):
    pve = stand_in(nodes=("pve1", "pve2"))
    pve.plan(
        "POST clone", lambda given: pve.add_vm(given["newid"], node, "guestyard", name="theirs", **config)
    )
    site = await driver(pve)
    await site.destroy(await site.create())
    theirs, ours = (call.given["newid"] for call in pve.called("POST clone"))
    assert pve.deleted == [ours]
    assert pve.vms[theirs].machine is None
    assert pve.template.machine is None


async def test_a_clone_that_waited_too_long_for_its_storage_is_made_again(pve, driver):
    pve.endings["qmclone"] = [LOCK_TIMEOUT, LOCK_TIMEOUT]
    site = await driver(pve)
    guest = await site.create()
    assert await site.listed() == {guest.name: True}
    assert len(pve.called("POST clone")) == 3


@pytest.mark.parametrize("task", ["qmclone", "qmstart"])
async def test_a_failed_task_gives_its_reason_and_leaves_nothing(pve, driver, task):
    pve.endings[task] = ["no space left on device"]
    site = await driver(pve)
    guest = site.record()
    with pytest.raises(ProviderError, match="no space left on device"):
        await site.create(guest)
    await site.destroy(guest)
    assert pve.guests() == []


async def test_a_task_that_ends_with_warnings_has_worked(pve, driver):
    for kind in ("qmclone", "qmstart", "qmstop", "qmdestroy"):
        pve.endings[kind] = ["WARNINGS: 1"]
    site = await driver(pve)
    await site.destroy(await site.create())
    assert [task.kind for task in pve.tasks.values()] == ["qmclone", "qmstart", "qmstop", "qmdestroy"]
    assert pve.guests() == []


@pytest.mark.parametrize("fault", FAULTS)
async def test_a_fault_in_each_call_still_makes_and_removes_one_vm(pve, driver, fault):
    for name in ("POST clone", "POST status/start", "POST status/stop", "DELETE vm"):
        pve.plan(name, fault)
    site = await driver(pve, request_seconds=1 if fault == "request lost" else 35)
    await site.destroy(await site.create())
    assert len(pve.cloned) == 1
    assert pve.guests() == []


async def test_the_next_worker_goes_on_with_the_same_clone(pve, driver):
    site = await driver(pve)
    guest = await abandoned_in_mid_clone(pve, site)
    pve.clone_seconds = 0
    await site.create(guest)
    await site.create(guest)
    assert len(pve.called("POST clone")) == len(pve.called("POST status/start")) == 1


@pytest.mark.parametrize("heard", [True, False], ids=["task known", "reply lost long ago"])
async def test_destroy_waits_for_a_clone_that_it_cannot_see(pve, driver, heard):
    site = await driver(pve)
    guest = await abandoned_in_mid_clone(pve, site)
    clone = Clone.of(guest).model_copy(update={"upid": next(iter(pve.tasks)) if heard else None})
    guest = guest.model_copy(update={"handle": clone.model_dump_json(), "handle_age_seconds": 3600})
    assert await site.listed() == {}
    looks = len(pve.calls)
    destroying = asyncio.create_task(site.provider.destroy(guest.name, guest))
    await until(lambda: len(pve.calls) > looks + 5 or destroying.done())
    assert not destroying.done()
    pve.clone_seconds = 0
    await destroying
    assert pve.deleted == [clone.vmid]


async def test_a_clone_that_proxmox_refused_is_not_waited_for(pve, driver):
    del pve.acl[VNET]
    site = await driver(pve)
    guest = site.record()
    with pytest.raises(ProviderError, match=r"SDN\.Use.*guestyard doctor"):
        await site.create(guest)
    pve.go_down()
    await site.destroy(guest)


async def test_a_worker_that_stalls_after_recording_a_clone_does_not_send_it(pve, driver):
    site = await driver(pve, request_seconds=0.5)

    async def stall(handle):
        await asyncio.sleep(0.6 if "vmid" in handle else 0)

    with pytest.raises(InstanceDownError, match="in time"):
        await site.provider.create(site.record(), stall)
    assert pve.called("POST clone") == []


async def test_nor_does_one_that_stalls_while_it_connects(pve, driver, monkeypatch):
    site, connect = await driver(pve, request_seconds=1), HTTPSConnection.connect

    def connect_and_stall(connection):
        connect(connection)
        time.sleep(1.1)

    async def remember(handle):
        if "vmid" in handle:
            monkeypatch.setattr(api, "KEEP_SECONDS", 0)
            monkeypatch.setattr(HTTPSConnection, "connect", connect_and_stall)

    with pytest.raises(InstanceDownError, match="in time"):
        await site.provider.create(site.record(), remember)
    assert pve.called("POST clone") == []


async def test_deletion_is_confirmed_although_a_deleted_vm_answers_403(each_pve, driver):
    site = await driver(each_pve)
    guest = await site.create()
    await site.destroy(guest)
    await site.another_provider().destroy(guest.name, guest)
    assert [(call.name, call.status) for call in each_pve.calls[-2:]] == [
        ("GET config", 403),
        ("GET /cluster/nextid", 200),
    ]
    assert each_pve.guests() == []


async def test_a_guest_taken_out_of_the_pool_is_not_reported_gone(pve, driver):
    site = await driver(pve)
    guest = await site.create()
    pve.guests()[0].pool = None
    with pytest.raises(ProviderError, match=f"may still be running.*pool release {guest.id}"):
        await site.destroy(guest)
    pve.guests()[0].pool = "guestyard"
    await site.destroy(guest)
    assert pve.guests() == []


async def test_a_stranger_who_takes_the_id_after_our_delete_holds_no_slot(pve, driver):
    site = await driver(pve)
    guest = await site.create()
    pve.plan("GET config", None, lambda given: pve.add_vm(int(given["vmid"]), name="theirs"))
    await site.destroy(guest)
    await site.destroy(guest)
    assert pve.vms[Clone.of(guest).vmid].config == {"name": "theirs"}


async def test_a_guest_whose_id_has_gone_to_the_next_is_gone_and_its_channel_is_dead(pve, driver):
    site = await driver(pve, vmids=[500, 500], max_guests=1, images={"ubuntu": {"require_firewall": False}})
    old = await site.create()
    await site.destroy(old)
    new = site.provider.channel(await site.create())
    await new.write("/project/a", b"the next job's")
    stale = site.provider.channel(old)
    for call in (stale.read("/project/a", 99), stale.write("/project/a", b"")):
        with pytest.raises(GuestLostError, match="deleted"):
            await call
    await site.another_provider().destroy(old.name, old)
    assert await new.read("/project/a", 99) == b"the next job's"


async def test_an_abandoned_clone_holds_its_turn_while_it_is_awaited(pve, driver):
    site = await driver(pve, clones_per_storage=1)
    guest = await abandoned_in_mid_clone(pve, site)
    looks = len(pve.calls)
    destroying = asyncio.create_task(site.destroy(guest))
    await until(lambda: len(pve.calls) > looks + 2)
    creating = asyncio.create_task(site.create())
    await until(lambda: len(pve.called("GET /cluster/firewall/groups/{group}")) == 2)
    looks = len(pve.calls)
    await until(lambda: len(pve.calls) > looks + 4)
    pve.clone_seconds = 0
    await asyncio.gather(destroying, creating)
    assert pve.peaks["clones pve1/local-lvm"] == 1


async def test_a_token_that_lost_its_rights_does_not_take_its_guests_for_gone(pve, driver):
    site = await driver(pve)
    guest = await site.create()
    del pve.acl["/pool/guestyard"]
    for call in (site.destroy(guest), site.listed()):
        with pytest.raises(InstanceDownError, match=r"Grant VM\.Audit on /pool/guestyard"):
            await call


async def test_a_locked_vm_is_reported_and_its_lock_is_never_skipped(pve, driver):
    site = await driver(pve)
    guest = await site.create()
    pve.guests()[0].config["lock"] = "backup"
    with pytest.raises(ProviderError, match=r"VM is locked \(backup\)"):
        await site.destroy(guest)
    assert not any("skiplock" in call.given for call in pve.calls)
    del pve.guests()[0].config["lock"]
    await site.destroy(guest)
    assert pve.guests() == []


@pytest.mark.parametrize(
    "change",
    [{"template": 1}, {"name": "kept"}, {"description": "Mine now."}, {"name": "kept", "description": ""}],
    ids=str,
)
async def test_a_guest_that_someone_has_made_their_own_is_left_alone(pve, driver, change):
    site = await driver(pve)
    guest = await site.create()
    await site.listed()
    pve.guests()[0].config |= change
    with pytest.raises(ProviderError, match="may still be running"):
        await site.destroy(guest)
    await site.provider.destroy(guest.name)
    assert pve.guests()[0].running
    assert await site.listed() == {}


async def test_a_copy_of_a_guest_is_neither_listed_nor_reaped(pve, driver):
    site = await driver(pve)
    guest = await site.create()
    pve.add_vm(777, pool="guestyard", **pve.guests()[0].config)
    pve.add_vm(778, pool="guestyard", name=guest.name).kind = "lxc"
    await site.provider.destroy(guest.name)
    assert sorted(pve.vms) == [777, 778, TEMPLATE]
    assert await site.listed() == {}


async def test_a_stale_listing_misleads_nothing(pve, driver):
    pve.statistics_seconds = 3600
    site = await driver(pve)
    await site.listed()
    guest = await site.create()
    assert await site.listed() == {guest.name: True}
    pve.run(pve.guests()[0].machine.stop())
    assert await site.listed() == {guest.name: False}
    await site.create(guest)
    assert pve.guests()[0].running
    calls = len(pve.calls)
    await site.listed()
    assert len(pve.calls) == calls + 2


async def test_pause_and_resume_are_safe_to_repeat(pve, driver):
    site = await driver(pve)
    guest = await site.create()
    for step, paused in ((site.provider.pause, True), (site.provider.resume, False)):
        await step(guest)
        await step(guest)
        assert pve.guests()[0].paused == paused
        assert await site.listed() == {guest.name: True}


async def test_a_guest_is_not_handed_out_before_the_rules_have_been_rebuilt(pve, driver):
    site = await driver(pve, firewall_seconds=1)
    starts = []
    pve.plan("POST clone", lambda given: starts.append(time.monotonic()))
    await site.create()
    assert time.monotonic() - starts[0] >= 1


async def test_the_wait_for_the_rules_counts_from_the_clone_and_not_from_the_start(pve, driver):
    guest = await (await driver(pve)).create()
    pve.run(pve.guests()[0].machine.stop())
    site = await driver(pve, firewall_seconds=3600)
    await site.provider.create(guest.model_copy(update={"handle_age_seconds": 3600}), None)
    assert pve.guests()[0].running


@pytest.mark.parametrize("since", ["GET config", "POST clone"])
async def test_a_template_that_a_backup_has_locked_is_waited_for(pve, driver, since):
    pve.plan(since, lambda given: pve.template.config.update(lock="backup"))
    creating = asyncio.create_task((await driver(pve)).create())
    await until(lambda: len(pve.called("GET /cluster/resources")) > 3 or creating.done())
    assert len(pve.called("POST clone")) == (since == "POST clone")
    del pve.template.config["lock"]
    await creating
    assert len(pve.cloned) == 1


async def test_a_template_that_stays_locked_is_named_with_the_fix(pve, driver):
    pve.template.config["lock"] = "backup"
    with pytest.raises(ProviderError, match=r"9000 has been locked \(backup\).*out of backup jobs"):
        await (await driver(pve, task_seconds=0.1)).create()
