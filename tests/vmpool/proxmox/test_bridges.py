"""What guests may send on their bridge, and their leases on one that carries the operator's network."""

import time

import pytest

from guestyard_vmpool.providers.proxmox import bridges
from guestyard_vmpool.providers.systems import SYSTEMS
from tests.rig.proxmox.cluster import rule


@pytest.mark.parametrize("device", ["gyard", "vmbr0", "vmbr0,tag=7", "vmbr1"])
async def test_tagged_frames_must_be_dropped_on_any_bridge_and_by_either_firewall(pve, driver, device):
    pve.template.config["net0"] = f"virtio,bridge={device},firewall=1"
    pve.acl["/sdn/zones/localnetwork"] = {"SDN.Use"}
    site, rules = await driver(pve), pve.template.rules
    for protocols, policy, last_rules, is_safe in [
        ("ARP,IPv4", "DROP", [], True),
        ("ARP,IPv4", None, [rule("REJECT")], True),
        (None, "DROP", [], False),
        ("ARP,IPv4,802_1Q", "DROP", [], False),
        ("ARP,IPv4", None, [], False),
        ("ARP,IPv4", "DROP", [rule("ACCEPT")], False),
    ]:
        options = {"enable": 1, "layer2_protocols": protocols, "policy_out": policy}
        pve.template.firewall = {name: value for name, value in options.items() if value}
        pve.template.rules = rules + last_rules
        fixes = [finding.fix for finding in await site.provider.diagnose() if finding.fix]
        assert ["/etc/pve/firewall/9000.fw" in fix for fix in fixes] == ([] if is_safe else [True]), options


async def test_a_guest_that_was_made_before_that_check_is_still_used(pve, driver):
    pve.template.firewall = {"enable": 1}
    guest = await (await driver(pve, images={"ubuntu": {"require_firewall": False}})).create()
    assert await (await driver(pve)).provider.channel(guest).read("/absent", 1) is None


@pytest.mark.parametrize("is_shared", [True, False], ids=["shared bridge", "VNet"])
async def test_an_address_from_the_lans_router_is_released_before_the_stop(pve, driver, is_shared):
    if is_shared:
        pve.use_bridge("vmbr0", ",tag=7")
    site = await driver(pve)
    guest = await site.create()
    before = len(pve.calls)
    await site.destroy(guest)
    calls = [call for call in pve.calls[before:] if call.name.startswith("POST") and call.status == 200]
    release = [SYSTEMS["linux"].release_address()] if is_shared else []
    assert [call.given.get("command", call.name) for call in calls] == [*release, "POST status/stop"]


async def test_a_guest_that_does_not_release_its_address_is_stopped_all_the_same(pve, driver, monkeypatch):
    monkeypatch.setattr(bridges, "RELEASE_SECONDS", 0.2)
    pve.use_bridge("vmbr0", ",tag=7")
    site = await driver(pve)
    deaf, stuck = await site.create(), await site.create()
    pve.guests()[0].deaf_until = time.monotonic() + 3600
    await site.destroy(deaf)
    pve.plan("POST agent/exec", lambda given: given.update(command=["sleep", "600"]))
    await site.destroy(stuck)
    assert pve.guests() == []
