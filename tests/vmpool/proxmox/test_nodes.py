import asyncio

import pytest

from guestyard_vmpool.pool.survey import Survey
from guestyard_vmpool.providers.interface import InstanceDownError, ProviderError
from tests.rig.proxmox import TEMPLATE
from tests.vmpool.proxmox.driver import shell

NODES = ["pve1", "pve2"]


@pytest.fixture
def pve(stand_in):
    return stand_in(nodes=NODES)


def per_node(pve):
    pve.add_template(9002, "pve2")
    return {"ubuntu": {"template": [TEMPLATE, 9002]}}


async def test_guests_spread_over_nodes_that_each_have_a_template(pve, driver):
    site = await driver(pve, images=per_node(pve))
    await asyncio.gather(site.create(), site.create())
    assert sorted(vm.node for vm in pve.guests()) == NODES


async def test_a_template_on_shared_storage_serves_every_node(pve, driver):
    pve.add_template(TEMPLATE, storage="ceph")
    site = await driver(pve, nodes=NODES)
    guests = [await site.create(), await site.create()]
    assert sorted(vm.node for vm in pve.guests()) == NODES
    await asyncio.gather(*map(site.destroy, guests))
    assert pve.guests() == []


async def test_a_node_that_no_template_can_reach_is_named(pve, driver):
    site = await driver(pve, nodes=["pve2"])
    with pytest.raises(ProviderError, match="no template on pve2, and none on shared storage"):
        await site.create()


async def test_a_full_clone_goes_to_the_storage_named(pve, driver):
    site = await driver(pve, images={"ubuntu": {"full_clone": True, "storage": "ceph"}})
    await site.create()
    assert pve.called("POST clone")[0].given["full"] == 1
    assert pve.peaks["clones ceph"] == 1


@pytest.mark.parametrize("state", ["offline", "unreachable"])
async def test_a_failed_node_gets_no_guests_and_keeps_those_it_has(pve, driver, state):
    site = await driver(pve, images=per_node(pve))
    pve.statistics_seconds = 0
    first = await site.create()
    (other,) = set(NODES) - {pve.guests()[0].node}
    pve.nodes[pve.guests()[0].node] = state
    second = await site.create()
    assert pve.guests()[1].node == other
    assert await site.listed() == {first.name: True, second.name: True}


async def test_an_instance_with_no_node_left_is_down(pve, driver):
    site = await driver(pve)
    pve.nodes["pve1"] = "offline"
    for call in (site.create(), site.listed()):
        with pytest.raises(InstanceDownError, match="No node"):
            await call


async def test_a_guest_outside_the_instances_nodes_is_found_but_takes_no_capacity(pve, driver):
    site = await driver(pve, nodes=["pve1"])
    guest, store = await site.create(), site.yard.store.guests
    for node, foreign in (("pve1", 1), ("pve2", 0)):
        pve.guests()[0].node = node
        await Survey("pve", site.provider, store).once()
        assert (await store.status()).instances[0].foreign_guests == foreign
        assert await site.listed() == {guest.name: True}


async def test_a_guest_that_has_been_migrated_is_followed(pve, driver):
    site = await driver(pve)
    guest = await site.create()
    pve.guests()[0].node = "pve2"
    assert (await shell(site.runner(guest), "echo here")).text() == "here\n"
    await site.destroy(guest)
    assert pve.guests() == []


async def test_a_locked_template_is_passed_over_for_another_nodes(pve, driver):
    site = await driver(pve, images=per_node(pve))
    pve.template.config["lock"] = "backup"
    await asyncio.gather(site.create(), site.create())
    assert [vm.node for vm in pve.guests()] == ["pve2", "pve2"]


async def test_a_local_iso_keeps_clones_on_its_node_and_the_doctor_says_so(pve, driver):
    pve.add_template(TEMPLATE, storage="ceph", ide0="ceph:iso/a.iso,media=cdrom", ide1="local:iso/b.iso")
    site = await driver(pve, nodes=NODES)
    await asyncio.gather(site.create(), site.create())
    assert [vm.node for vm in pve.guests()] == ["pve1", "pve1"]
    findings = {finding.name: finding for finding in await site.provider.diagnose()}
    assert [name for name, finding in findings.items() if finding.fix] == ["image ubuntu on pve2"]
    assert "`qm set 9000 --delete ide1`" in findings["template 9000 ISO"].detail
