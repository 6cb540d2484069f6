"""Guests on a bridge that they share with the operator's network."""

import time

import pytest

from guestyard_vmpool.providers.proxmox import bridges
from guestyard_vmpool.providers.systems import SYSTEMS


@pytest.mark.parametrize(
    ("bridge", "device", "protocols", "is_safe"),
    [
        ("vmbr0", "", None, False),
        ("vmbr0", "", "ARP,IPv4", True),
        ("vmbr0", "", "ARP,IPv4,802_1Q", False),
        ("vmbr0", ",tag=7", None, True),
        ("vmbr0", ",tag=7,trunks=2;3", None, False),
        ("vmbr1", "", None, True),
    ],
)
async def test_tagged_frames_must_have_no_way_onto_the_lan(pve, driver, bridge, device, protocols, is_safe):
    pve.use_bridge(bridge, device)
    pve.template.firewall |= {"layer2_protocols": protocols} if protocols else {}
    fixes = [finding.fix for finding in await (await driver(pve)).provider.diagnose() if finding.fix]
    assert ["/etc/pve/firewall/9000.fw" in fix for fix in fixes] == ([] if is_safe else [True])


async def test_a_guest_that_was_made_before_that_check_is_still_used(pve, driver):
    pve.use_bridge("vmbr0")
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
