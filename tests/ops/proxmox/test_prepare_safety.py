"""prepare.sh asks first, harms nothing of the operator's, survives being cut off, and undoes itself."""

import os

import pytest

pytestmark = pytest.mark.slow

ON = "[OPTIONS]\nenable: 1\n"
FLAGGED = "virtio=BC:24:11:00:00:01,bridge=vmbr0,firewall=1"


def test_it_shows_every_change_and_makes_none_without_a_yes(bare):
    before = bare.settings()
    for arguments, typed in [((), ""), (("--firewall", "yes"), "n\n")]:
        shown = bare.run("prepare.sh", *arguments, typed=typed, code=1).stderr
        assert (bare.changes, bare.settings()) == ([], before)
    bare.run("prepare.sh", "--firewall", "yes")
    made = [" ".join(call) for call in bare.changes if call[0].startswith("pve") and "token" not in call]
    assert len(made) > 20
    assert [call for call in made if call not in shown.replace("'", "")] == []


def test_the_node_stays_as_reachable_as_it_was(prepared):
    assert prepared.firewall_options()["enable"] == 1
    assert all(prepared.admits("tailscale0", "tcp", port) for port in (22, 8006, 2049))
    assert prepared.admits("vmbr1", "udp", 67)


def test_the_firewall_is_not_turned_on_over_settings_that_would_cut_something_off(bare):
    bare.add_node()
    (bare.etc / "pve/firewall/cluster.fw").write_text("[OPTIONS]\nenable: 0\npolicy_out: DROP\n")
    rules = [(0, "DROP"), (1, "ACCEPT"), (1, "REJECT")]
    bare.api["/nodes/pve2/firewall/rules"] = [{"enable": on, "type": "in", "action": a} for on, a in rules]
    bare.add_vm(100, FLAGGED, ON)
    bare.add_vm(101, FLAGGED)
    bare.add_vm(102, FLAGGED.removesuffix(",firewall=1"), ON)
    for host in bare.state["hosts"].values():
        host["iptables"].append("-A POSTROUTING -s 10.10.10.0/24 -o eno1 -j MASQUERADE")
    bare.host["iptables"][0] = "-P FORWARD DROP"

    named = bare.refusal("--firewall", "yes").split("through:\n")[1].split("\nNothing")[0].splitlines()
    assert [line.strip().split(",")[0] for line in named] == [
        "the datacenter's policy_out",
        "rule 2 of /nodes/pve2/firewall/rules",
        "the firewall of VM 100",
        "the DROP policy of the FORWARD chain on pve1",
        "the NAT on pve2",
    ]
    assert "stays off" in bare.prepare("--firewall", "no").stderr
    assert bare.firewall_options() == {"enable": 0, "policy_out": "DROP"}


def test_nobody_elses_pending_changes_are_applied(bare):
    bare.add_node()
    for file, node in [("interfaces.new", "pve1"), ("other-node.new", "pve2")]:
        (bare.etc / "network" / file).touch()
        assert f"{node} has network changes that are not applied" in bare.refusal()
        (bare.etc / "network" / file).unlink()

    bare.add_vnet("draft", "10.5.0.0/24", applied=False)
    (bare.etc / "pve/sdn/.running-config").touch()
    for name, modified in [("fabrics.cfg", 2**32), ("controllers.cfg", 0)]:
        (bare.etc / "pve/sdn" / name).write_text("a section")
        os.utime(bare.etc / "pve/sdn" / name, (modified, modified))
    assert "not applied (lab, draft, 10.5.0.0/24, /etc/pve/sdn/fabrics.cfg)" in bare.refusal()


def test_a_node_that_cannot_be_checked_stops_the_run(bare):
    bare.add_node()
    bare.state["broken"] = ["ssh"]
    assert "could not check the node pve2" in bare.refusal()
    bare.api["/cluster/status"][-1]["online"] = 0
    assert "the node pve2 is offline" in bare.refusal()


def test_a_subnet_that_is_in_use_is_refused(bare):
    assert "overlaps 10.0.0.0/8, which is in --workers" in bare.refusal("--workers", "10.0.0.0/8")
    bare.environment["SSH_CONNECTION"] = "10.77.3.4 50000 192.168.1.10 22"
    assert "where you are logged in from" in bare.refusal()
    bare.add_vnet("other", "10.77.8.0/24", applied=False)
    assert "a subnet of the VNet other" in bare.refusal()
    bare.host["routes"] += ["0.0.0.0/1 dev tun0", "10.76.0.0/15 dev wg0 table 52"]
    assert "overlaps 10.76.0.0/15, which is a route of this node" in bare.refusal()

    bare.add_vnet("other", "10.77.8.0/24")
    bare.add_vnet("gyard", "10.6.0.0/24")
    bare.prepare("--subnet", "172.20.4.0/22")
    assert bare.host["vnets"] == {"other": "10.77.8.1/24", "gyard": "10.6.0.1/24", "gyard2": "172.20.4.1/22"}
    assert "has the subnet 172.20.4.0/22 already" in bare.refusal("--subnet", "172.21.0.0/22")


def test_a_node_that_cannot_be_set_up_is_left_alone(bare):
    bare.state["broken"] = ["/access/roles"]
    assert "could not read /access/roles" in bare.refusal()
    bare.state["broken"] = ["/cluster/firewall/rules"]
    assert "could not read /cluster/firewall/rules" in bare.refusal()
    bare.host["sockets"] = ["0.0.0.0:53"]
    assert "a DNS server listens on all of this node's addresses" in bare.refusal()
    bare.host["sockets"] = []
    (bare.etc / "network/interfaces").write_text("auto vmbr0\n")
    assert "Add this line to the end of /etc/network/interfaces" in bare.refusal()
    bare.api["/nodes/pve1/dns"] = {"dns1": "127.0.0.53", "dns2": "100.100.100.100"}
    assert "Name one with --dns" in bare.refusal("--bridge", "vmbr0")
    bare.api["/version"]["version"] = "7.4.1"
    assert "Proxmox VE 7 is too old" in bare.refusal()


def test_a_run_that_is_cut_off_is_finished_by_the_next(bare, prepared):
    options = ("--workers", "192.168.1.5")
    for step in ("apt-get install", "create /cluster/sdn/vnets --vnet", "set /cluster/sdn"):
        bare.state["cut_at"] = step
        assert "Run this again to go on" in bare.prepare(*options, code=1).stderr
    bare.state |= {"cut_at": "", "broken": ["reload"]}
    assert "the network gyard did not come up" in bare.prepare(*options, code=1).stderr
    bare.state["broken"] = []
    for step in ("--dest 224", "--proto udp --dport 67", "--policy_in"):
        bare.state["cut_at"] = step
        bare.prepare(*options, code=1)
    bare.state["cut_at"] = "acl modify"
    assert "the-secret" in bare.prepare(*options, code=1).stdout
    bare.state["cut_at"] = ""
    bare.prepare(*options)
    assert bare.settings() == prepared.settings()


def test_undo_leaves_the_node_as_it_was_even_if_it_is_cut_off(bare, prepared):
    theirs = {"enable": 1, "type": "in", "action": "ACCEPT", "dport": 22}
    for node in (bare, prepared):
        node.api["/nodes/pve1/firewall/rules"].insert(1, theirs)
    prepared.run("prepare.sh", "--undo", typed="n\n", code=1)
    assert prepared.changes == []
    for step in ("delete /cluster/sdn/zones", "set /cluster/sdn"):
        prepared.state["cut_at"] = step
        prepared.prepare("--undo", code=1)
    prepared.state["cut_at"] = ""
    prepared.prepare("--undo")
    assert prepared.settings() == bare.settings()
    assert "Nothing needs changing" in prepared.prepare("--undo").stderr


def test_undo_takes_back_a_run_that_was_cut_off(bare):
    before = bare.settings()
    bare.state["cut_at"] = "set /cluster/sdn"
    bare.prepare(code=1)
    bare.state["cut_at"] = ""
    bare.prepare("--undo")
    assert bare.settings() == before


def test_undo_deletes_no_vm_and_takes_nothing_that_one_relies_on(prepared):
    prepared.api["/cluster/resources"].append({"vmid": 9000, "pool": "guestyard"})
    assert "the pool guestyard still holds: 9000" in prepared.refusal("--undo")
    prepared.api["/cluster/resources"][-1] = {"type": "pool", "pool": "guestyard"}
    prepared.add_vm(100, "virtio,bridge=gyard")
    assert "these VMs use the network gyard: 100" in prepared.refusal("--undo")
    prepared.add_vm(100, FLAGGED, f"{ON}[RULES]\nGROUP guestyard\n")
    assert "these VMs use the security group guestyard: 100" in prepared.refusal("--undo")
    prepared.add_vm(100, FLAGGED, ON)
    prepared.host["iptables"].append("-A POSTROUTING -s 10.10.10.0/24 -o eno1 -j MASQUERADE")
    shown = prepared.prepare("--undo").stderr
    assert "Leave the datacenter firewall on, for: the firewall of VM 100" in shown
    assert "your own NAT needs this rule" in shown
    assert prepared.firewall_options() == {"enable": 1, "policy_in": "ACCEPT"}
