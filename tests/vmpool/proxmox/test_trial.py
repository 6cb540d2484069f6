"""What `doctor --live` makes of a guest's network. Each host that it contacts is in the test's namespaces."""

import asyncio
import socket
import struct
from contextlib import ExitStack

import pytest

from guestyard.common.tasks import background
from guestyard_vmpool.pool import clock_trial, route_trial, trial
from guestyard_vmpool.providers.proxmox import dialling
from tests.rig.proxmox.network import GATEWAY, NODE, GuestNetwork

pytestmark = pytest.mark.slow

PUBLIC = "203.0.113.9"
OURS = ("address", "DNS", "internet", "the node is out of reach", "clock after a pause", "link")


@pytest.fixture
def network(monkeypatch):
    with GuestNetwork() as made:
        monkeypatch.setattr(dialling, "new_socket", made.workers.socket)
        made.node.run("ip", "address", "add", PUBLIC, "dev", "lo")
        yield made


@pytest.fixture
def examine(deploy, monkeypatch):
    monkeypatch.setattr(trial, "TREE_SECONDS", 1)
    monkeypatch.setattr(clock_trial, "PAUSE_SECONDS", 0)
    monkeypatch.setattr(route_trial, "ADDRESS_SECONDS", 0)

    async def ignore(done, size):
        pass

    async def run(instance):
        yard = deploy(instances={"pve": instance})
        found = [
            each async for each in trial.try_guest(yard.settings, yard.store, trial.FileTrial(10, ignore))
        ]
        return {each.name: each for each in found if each.name in OURS}

    return run


def failed(findings):
    return [name for name, finding in findings.items() if finding.fix]


async def resolve_every_name(network):
    loop, record = (
        asyncio.get_running_loop(),
        struct.pack("!3HIH", 0xC00C, 1, 1, 0, 4) + socket.inet_aton(PUBLIC),
    )
    with network.node.socket(kind=socket.SOCK_DGRAM) as resolver:
        resolver.bind((GATEWAY, 53))
        resolver.setblocking(False)
        while True:
            asked, sender = await loop.sock_recvfrom(resolver, 512)
            resolver.sendto(asked[:2] + struct.pack("!5H", 0x8180, 1, 1, 0, 0) + asked[12:] + record, sender)


async def test_a_good_network_passes_and_each_fault_is_named(network, stand_in, examine, monkeypatch):
    pve = stand_in(machines=network)
    assert failed(await examine(pve.instance())) == ["DNS"]

    async def node_address(host):
        return [NODE]

    async with background(resolve_every_name(network)):
        assert failed(await examine(pve.instance())) == ["internet"]
        with ExitStack() as servers:
            servers.enter_context(network.node.listen(PUBLIC, 443))
            good = await examine(pve.instance())
            assert (tuple(good), failed(good), "directly" in good["link"].detail) == (OURS, [], True)

            # The stand-in's own address is a loopback one.
            monkeypatch.setattr(route_trial, "_addresses_of", node_address)
            servers.enter_context(network.node.listen(GATEWAY, 22))
            servers.enter_context(network.node.listen(NODE, 8006))
            network.forward(False)
            bad = await examine(pve.instance())
    assert failed(bad) == ["the node is out of reach", "link"]
    assert "a route to guest_subnets" in bad["link"].fix
    assert bad["the node is out of reach"].detail == f"It can connect to {GATEWAY}:22, {NODE}:8006."


async def test_a_guest_with_no_address_fails_that_check_and_tries_no_host(pve, examine):
    found = await examine(pve.instance())
    assert (list(found), failed(found)) == (["address", "clock after a pause", "link"], ["address"])
    assert "no guest_subnets" in found["link"].detail
