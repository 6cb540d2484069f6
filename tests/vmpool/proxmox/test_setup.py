"""Settings, the firewall, and what `diagnose` makes of a cluster."""

import pytest
from pydantic import ValidationError

from guestyard.settings.proxmox import ProxmoxSettings
from guestyard_vmpool.providers.interface import ProviderError
from tests.rig.proxmox.cluster import PRIVATE, rule

EXAMPLE = {
    "provider": "proxmox",
    "url": "https://pve.example.org:8006",
    "token_id": "guestyard@pve!worker",
    "token_secret": "...",
    "images": {"windows": {"os": "windows", "template": 9001}},
}
NO_IPV6 = rule("DROP", "::/0")

OPEN = {
    "datacenter firewall is off": lambda pve: pve.firewall.clear(),
    "firewall option of VM 9000 is off": lambda pve: pve.template.firewall.pop("enable"),
    "net1 of VM 9000 lacks firewall=1": lambda pve: pve.template.config.update(net1="virtio,bridge=gyard"),
    "drops all traffic to 10.0.0.0/8": lambda pve: pve.template.rules[0].pop("enable"),
    "frames with a VLAN tag would pass": lambda pve: pve.template.firewall.pop("layer2_protocols"),
    "has ebtables off": lambda pve: pve.firewall.update(ebtables=0),
    "may not read the datacenter firewall": lambda pve: pve.acl.pop("/"),
}
UNFIT = {
    "cannot see it": lambda pve: setattr(pve.template, "pool", None),
    "not a template": lambda pve: pve.template.config.pop("template"),
    "guest agent turned off": lambda pve: pve.template.config.update(agent="enabled=0,type=virtio"),
    "could not be deleted": lambda pve: pve.template.config.update(protection=1),
    "lacks the display": lambda pve: pve.template.config.update(vga="serial0"),
}


async def problems(site):
    return [finding for finding in await site.provider.diagnose() if finding.fix]


@pytest.mark.parametrize("cause", [*OPEN, *UNFIT])
async def test_an_unfit_image_is_refused_and_diagnosed_by_name(pve, driver, cause):
    (OPEN | UNFIT)[cause](pve)
    site = await driver(pve, images={"ubuntu": {"desktop": True}})
    with pytest.raises(ProviderError, match=f"image ubuntu is refused.*{cause}") as caught:
        await site.create()
    assert type(caught.value) is ProviderError
    assert ("require_firewall = false" in str(caught.value)) == (cause in OPEN)
    assert pve.called("POST clone") == []
    assert cause in (await problems(site))[-1].detail


async def test_the_operator_can_opt_out_of_the_firewall(pve, driver):
    for turn_off in OPEN.values():
        turn_off(pve)
    site = await driver(pve, images={"ubuntu": {"require_firewall": False}}, firewall_seconds=3600)
    await site.create()
    assert await problems(site) == []


async def test_rules_count_only_if_they_really_shut_the_lan_out(pve, driver):
    site = await driver(pve)
    del pve.template.firewall["policy_out"]
    for shut, rules in (
        (True, [rule("REJECT", "0.0.0.0-255.255.255.255"), NO_IPV6]),
        (True, [rule("ACCEPT", "10.1.2.3"), rule("DROP")]),
        (False, [rule("ACCEPT"), rule("DROP")]),
        (False, [rule("DROP", PRIVATE)]),
        (False, [rule("DROP", PRIVATE, proto="tcp"), NO_IPV6]),
        (False, [rule("DROP", PRIVATE, iface="net1"), NO_IPV6]),
        (False, [rule("DROP", PRIVATE, type="in"), NO_IPV6]),
        (False, [rule("DROP", PRIVATE.replace("/8", "/9")), NO_IPV6]),
        (False, [rule("DROP", "+lan"), NO_IPV6]),
        (False, [rule("absent", type="group")]),
    ):
        pve.template.rules = rules
        names = [finding.name for finding in await problems(site) if "tagged" not in finding.name]
        assert names == ([] if shut else ["template 9000 firewall rules"]), rules


@pytest.mark.slow
async def test_each_privilege_that_is_missing_is_named(each_pve, driver):
    site = await driver(each_pve, nodes=["pve1"])
    del each_pve.acl["/storage/ceph"]
    assert await problems(site) == []
    for held in each_pve.acl.values():
        for privilege in sorted(held):
            held.remove(privilege)
            first = (await problems(site))[0]
            assert privilege in first.name
            assert "pveum acl modify" in first.fix
            held.add(privilege)
    assert {call.name.split()[0] for call in each_pve.calls} == {"GET"}


@pytest.mark.parametrize(
    ("device", "path"),
    [
        ({"usb0": "mapping=key"}, "/mapping/usb/key"),
        ({"hostpci1": "mapping=gpu,pcie=1"}, "/mapping/pci/gpu"),
        ({"virtiofs0": "data,cache=auto"}, "/mapping/dir/data"),
        ({"rng0": "source=/dev/hwrng"}, "/mapping/hwrng"),
        ({"cpu": "custom-avx,flags=+aes"}, "/mapping/cpu/avx"),
    ],
)
async def test_a_mapping_that_a_clone_needs_is_named(pve, driver, device, path):
    pve.template.config |= device | {"usb1": "spice"}
    site = await driver(pve)
    with pytest.raises(ProviderError, match=path):
        await site.create()
    assert [finding.name for finding in await problems(site)] == [f"privilege Mapping.Use on {path}"]
    pve.acl[path] = {"Mapping.Use"}
    assert await problems(site) == []


async def test_a_device_that_only_root_may_clone_is_named(pve, driver):
    pve.template.config |= {"usb0": "host=1-2", "hostpci0": "0000:01:00.0,pcie=1"}
    (problem,) = await problems(await driver(pve))
    assert "`qm set 9000 --delete usb0,hostpci0`" in problem.fix


async def test_diagnosis_says_how_to_get_the_direct_link(pve, driver):
    async def link(site):
        return next(each for each in await site.provider.diagnose() if each.name == "template 9000 link")

    unset = await link(await driver(pve))
    assert (unset.fix, "no guest_subnets" in unset.detail) == (None, True)
    site = await driver(pve, guest_subnets=["10.77.0.0/20"])
    inbound = pve.groups["guestyard"][-1]
    for ports, is_open in (("7439", True), ("22,7000:8000", True), ("22", False), ("ssh,74390", False)):
        inbound["dport"] = ports
        assert ((await link(site)).fix is None) == is_open


async def test_diagnosis_names_a_wrong_node_and_a_wrong_token(pve, driver):
    (node,) = await problems(await driver(pve, nodes=["pve1", "pve7"]))
    assert (node.detail, "pve1" in node.fix) == ("The node pve7 is not in this cluster.", True)
    (token,) = await problems(await driver(pve, token_secret="wrong"))
    assert (token.name, "token_secret" in token.fix) == ("connection", True)


def test_settings_take_the_forms_that_people_write():
    assert ProxmoxSettings(**EXAMPLE).images["windows"].template == [9001]
    loose = {
        "url": "https://pve/#v1:0",
        "vmids": "500, 599",
        "nodes": "a,b",
        "fingerprint": "AB:" * 31 + "AB",
    }
    settings = ProxmoxSettings(**EXAMPLE | loose)
    assert (settings.url, settings.vmids, settings.nodes) == ("https://pve:8006", (500, 599), ["a", "b"])
    assert settings.fingerprint == "ab" * 32


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"url": "http://pve:8006"}, "https://"),
        ({"url": "https://root:secret@pve"}, "only a host and a port"),
        ({"token_id": "guestyard@pve"}, "guestyard@pve!worker"),
        ({"fingerprint": "AB:CD"}, "SHA-256"),
        ({"fingerprint": "a" * 64, "ca_file": "ca.pem"}, "not both"),
        ({"vmids": [600, 500]}, "first, last"),
        ({"guest_subnets": ["10.77.0.1/20"]}, "IPv4 network"),
        ({"nodes": ["../access"]}, "letters"),
        ({"images": {"ubuntu": {}}}, "template"),
        ({"images": {"ubuntu": {"template": 9000, "storage": "fast"}}}, "full_clone"),
    ],
)
def test_an_impossible_setting_is_named(change, message):
    with pytest.raises(ValidationError, match=message):
        ProxmoxSettings(**EXAMPLE | change)
