from ipaddress import ip_address, ip_network

import pytest

from guestyard_vmpool.providers.proxmox.diagnosis import POOL_PRIVILEGES
from guestyard_vmpool.providers.proxmox.firewall import PRIVATE, _blocks
from tests.ops.node import PretendedNode

pytestmark = pytest.mark.slow

RULES = "/cluster/firewall/groups/guestyard"


@pytest.fixture
def node(tmp_path):
    return PretendedNode(tmp_path, 9)


def reaches(node, address, port=443):
    for rule in node.api[RULES]:
        matches = ip_address(address) in ip_network(rule["dest"]) and rule.get("dport", port) == port
        if rule.get("enable") and rule["type"] == "out" and matches:
            return rule["action"] == "ACCEPT"
    return True


def privileges(node):
    return {role["roleid"]: set(role["privs"].split(",")) for role in node.api["/access/roles"]}


@pytest.mark.parametrize(("version", "agent"), [(8, "VM.Monitor"), (9, "VM.GuestAgent.Unrestricted")])
def test_the_first_run_makes_everything_and_the_second_nothing(tmp_path, version, agent):
    node = PretendedNode(tmp_path, version)
    first = node.run("prepare.sh", typed="y\n")
    assert first.stdout == 'token_id = "guestyard@pve!worker"\ntoken_secret = "the-secret"\n'
    wanted = {*POOL_PRIVILEGES, agent, "VM.Clone", "Datastore.AllocateSpace", "SDN.Use"}
    assert (privileges(node)["Guestyard"], privileges(node)["GuestyardAudit"]) == (wanted, {"Sys.Audit"})
    assert node.grants() == {("/pool/guestyard", "Guestyard", 1), ("/", "GuestyardAudit", 0)}
    assert node.api["/cluster/firewall/options"] == {"enable": 1}
    assert all(_blocks(node.api[RULES], "net0", network, "ACCEPT") for network in PRIVATE)

    second = node.run("prepare.sh")
    assert node.changes == []
    assert second.stdout == ""
    assert "[y/N]" not in second.stderr


def test_a_guest_reaches_the_internet_and_dns_but_no_lan_and_no_node(node):
    node.run("prepare.sh")
    assert reaches(node, "192.0.2.80")
    assert reaches(node, "192.168.1.1", 53)
    closed = ["192.168.1.1", "10.1.2.3", "172.31.0.1", "100.64.0.1", "169.254.1.1", "2001:db8::1", "fe80::1"]
    assert [address for address in [*closed, "203.0.113.7", "198.51.100.2"] if reaches(node, address)] == []
    assert not reaches(node, "192.168.1.2", 53)

    # A later rule goes on top, where it would hide the resolver's.
    node.run("prepare.sh", "--block", "192.0.2.0/24,192.168.1.0/24")
    assert not reaches(node, "192.0.2.80")
    assert reaches(node, "192.168.1.1", 53)


def test_the_datacenter_firewall_stays_off_without_a_yes(node):
    for arguments, typed in [((), ""), ((), "n\n"), (("--firewall", "no"), "y\n")]:
        done = node.run("prepare.sh", *arguments, typed=typed)
        assert ("[y/N]" in done.stderr, "stays off" in done.stderr) == (not arguments, True)
        assert node.api["/cluster/firewall/options"] == {}
    node.run("prepare.sh", "--firewall", "yes")
    assert node.changes == [["pvesh", "set", "/cluster/firewall/options", "--enable", "1"]]


def test_a_run_after_an_upgrade_mends_the_role_and_a_rule_that_was_turned_off(tmp_path):
    node = PretendedNode(tmp_path, 8)
    node.run("prepare.sh")
    node.api["/version"]["version"] = "9.0.3"
    next(rule for rule in node.api[RULES] if rule["dest"] == "10.0.0.0/8")["enable"] = 0
    node.run("prepare.sh")
    assert "VM.GuestAgent.Unrestricted" in privileges(node)["Guestyard"]
    assert not reaches(node, "10.1.2.3")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--yes"], "there is no option --yes"),
        (["--dns"], "--dns needs a value"),
        (["--dns", "router.lan"], "--dns must be IPv4 addresses"),
        (["--block", "300.0.0.0/8"], "--block must be IPv4 networks"),
        (["--firewall", "maybe"], "--firewall must be yes or no"),
    ],
)
def test_a_bad_option_is_named_before_anything_is_called(node, arguments, message):
    assert message in node.run("prepare.sh", *arguments, code=1).stderr
    assert node.state["calls"] == []


def test_a_node_that_cannot_be_set_up_is_left_alone(node):
    node.state["broken"] = ["/access/roles"]
    assert "could not read /access/roles" in node.run("prepare.sh", code=1).stderr
    assert node.changes == []
    node.api["/nodes/pve1/dns"] = {"dns1": "127.0.0.53"}
    assert "Name one with --dns" in node.run("prepare.sh", code=1).stderr
    node.api["/version"]["version"] = "7.4.1"
    assert "Proxmox VE 7 is too old" in node.run("prepare.sh", code=1).stderr


def test_only_the_workers_may_connect_to_a_guest_and_only_to_the_link(node):
    assert "Name the workers with --workers" in node.run("prepare.sh").stderr
    node.run("prepare.sh", "--workers", "192.168.1.5")
    done = node.run("prepare.sh", "--workers", "192.168.1.6,10.9.0.0/24")
    link = {"action": "ACCEPT", "source": "192.168.1.6,10.9.0.0/24", "proto": "tcp", "dport": 7439}
    assert [rule for rule in node.api[RULES] if rule["type"] == "in"] == [{"enable": 1, "type": "in"} | link]
    assert done.stdout == 'guest_subnets = ["192.168.1.0/24"]\n'
    assert "ip route add 192.168.1.0/24 via 192.168.1.10" in done.stderr
