"""What prepare.sh makes. test_prepare_safety.py has what it must leave alone."""

import tomllib

import pytest

from guestyard_vmpool.providers.proxmox.diagnosis import POOL_PRIVILEGES
from guestyard_vmpool.providers.proxmox.firewall import PRIVATE, _blocks
from tests.ops.proxmox.node import RULES, PretendedNode

pytestmark = pytest.mark.slow

SERVICES = [("udp", 67), ("udp", 53), ("tcp", 53)]


def privileges(node):
    return {role["roleid"]: set(role["privs"].split(",")) for role in node.api["/access/roles"]}


@pytest.mark.parametrize(
    ("version", "agent"), [("8.2.4", "VM.Monitor"), ("9.2.11", "VM.GuestAgent.Unrestricted")]
)
def test_the_first_run_makes_everything_and_the_second_nothing(tmp_path, version, agent):
    node = PretendedNode(tmp_path, version)
    first = node.run("prepare.sh", "--workers", "192.168.1.5", typed="y\n")
    token, subnets = {"token_id": "guestyard@pve!worker", "token_secret": "the-secret"}, ["10.77.0.0/20"]
    assert tomllib.loads(first.stdout) == token | {"guest_subnets": subnets}
    assert "ip route add 10.77.0.0/20 via 192.168.1.10" in first.stderr
    assert "the-secret" not in first.stderr
    wanted = {*POOL_PRIVILEGES, agent, "VM.Clone", "Datastore.AllocateSpace", "SDN.Use"}
    assert (privileges(node)["Guestyard"], privileges(node)["GuestyardAudit"]) == (wanted, {"Sys.Audit"})
    assert node.grants() == {("/pool/guestyard", "Guestyard", 1), ("/", "GuestyardAudit", 0)}
    assert node.firewall_options()["enable"] == 1
    assert all(_blocks(node.api[RULES], "net0", network, "ACCEPT") for network in PRIVATE)

    second = node.run("prepare.sh")
    assert node.changes == []
    assert tomllib.loads(second.stdout) == {"guest_subnets": subnets}
    assert "[y/N]" not in second.stderr


def test_guests_get_a_network_of_their_own_with_nat_and_addresses_that_proxmox_frees(prepared):
    sdn = prepared.state["running_sdn"]
    assert sdn["zones"] == {"gyard": {"type": "simple", "nodes": "pve1", "ipam": "pve", "dhcp": "dnsmasq"}}
    assert sdn["vnets"] == {"gyard": {"zone": "gyard", "isolate-ports": 1}}
    subnet = sdn["subnets"]["gyard-10.77.0.0-20"]
    assert (subnet["gateway"], subnet["snat"]) == ("10.77.0.1", 1)
    assert subnet["dhcp-range"] == "start-address=10.77.0.2,end-address=10.77.15.254"
    assert prepared.host["vnets"] == {"gyard": "10.77.0.1/20"}
    assert prepared.host["sockets"] == [], "dnsmasq's default service must never start"


def test_a_guest_reaches_the_internet_and_dns_but_no_lan_and_no_node(prepared):
    assert prepared.guest_reaches("192.0.2.80")
    assert prepared.guest_reaches("10.77.0.1", 53, "udp")
    closed = ["192.168.1.1", "10.1.2.3", "172.31.0.1", "100.64.0.1", "169.254.1.1", "2001:db8::1", "fe80::1"]
    assert [each for each in [*closed, "203.0.113.7", "10.77.0.1"] if prepared.guest_reaches(each)] == []
    assert not prepared.guest_reaches("192.168.1.1", 53)
    assert all(prepared.admits("gyard", *service) for service in SERVICES)
    assert not prepared.admits("gyard", "tcp", 8006)

    # A later rule goes on top, where it would hide the resolver's.
    prepared.prepare("--block", "192.0.2.0/24,10.77.0.0/16")
    assert not prepared.guest_reaches("192.0.2.80")
    assert prepared.guest_reaches("10.77.0.1", 53, "udp")


def test_only_the_workers_may_connect_to_a_guest_and_only_to_the_link(prepared):
    prepared.prepare("--workers", "192.168.1.6,10.9.0.0/24")
    sources = ["192.168.1.5", "192.168.1.6", "10.9.0.9", "10.77.0.3"]
    assert [each for each in sources if prepared.guest_admits(each, 7439)] == ["192.168.1.6", "10.9.0.9"]
    assert not prepared.guest_admits("192.168.1.6", 22)
    assert [rule["type"] for rule in prepared.api[RULES]].count("in") == 1


def test_a_vnet_of_the_operators_keeps_its_dhcp_and_dns_under_a_firewall_that_drops(bare):
    bare.add_vnet("guests", "10.5.0.0/24")
    (bare.etc / "pve/firewall/cluster.fw").write_text("[OPTIONS]\nenable: 1\n")
    assert not bare.admits("guests", "udp", 67)
    done = bare.prepare("--bridge", "guests")
    assert all(bare.admits("guests", *service) for service in SERVICES)
    assert bare.guest_reaches("10.5.0.1", 53, "udp")
    assert bare.firewall_options() == {"enable": 1}
    assert [*bare.state["sdn"]["vnets"]] == ["guests"]
    assert "Name the workers with --workers" in done.stderr


def test_a_shared_bridge_is_warned_of_and_needs_no_sdn(bare):
    bare.host["packages"] = []
    assert "apt-get install libpve-network-perl" in bare.refusal()
    done = bare.prepare("--bridge", "vmbr0", "--workers", "192.168.1.5")
    assert "its addresses will run out" in done.stderr
    assert "ubuntu-template.sh --bridge vmbr0" in done.stderr
    assert tomllib.loads(done.stdout)["guest_subnets"] == ["192.168.1.0/24"]
    assert bare.guest_reaches("192.168.1.1", 53, "udp")
    assert bare.api["/nodes/pve1/firewall/rules"] == []


def test_each_node_of_a_cluster_gets_a_subnet_and_a_route_of_its_own(bare):
    bare.add_node()
    before = bare.settings()
    bare.prepare("--workers", "192.168.1.5")
    assert "dnsmasq" in bare.state["hosts"]["pve2"]["packages"], "it could not reload its network without"
    assert not bare.guest_reaches("198.51.100.2")

    bare.log_in_to("pve2")
    done = bare.prepare()
    assert tomllib.loads(done.stdout) == {"guest_subnets": ["10.77.0.0/20", "10.77.16.0/20"]}
    assert "ip route add 10.77.16.0/20 via 198.51.100.2" in done.stderr
    vnets = [host["vnets"] for host in bare.state["hosts"].values()]
    assert vnets == [{"gyard": "10.77.0.1/20"}, {"gyard2": "10.77.16.1/20"}]

    assert "until this has also been run on: pve1" in bare.prepare("--undo").stderr
    assert (bare.guest_reaches("10.77.0.1", 53), bare.guest_reaches("10.77.16.1", 53)) == (True, False)
    bare.log_in_to("pve1")
    bare.prepare("--undo")
    assert bare.settings()[1:] == before[1:]


def test_an_uplink_that_is_no_bridge_is_made_to_forward_replies(prepared):
    prepared.host["uplink"] = "eno2.40"
    prepared.prepare()
    assert "eno2.40" in prepared.host["forwarding"]
    prepared.prepare("--undo")
    assert [*(prepared.etc / "sysctl.d").iterdir()] == []


def test_a_run_after_an_upgrade_mends_the_role_and_a_rule_that_was_turned_off(prepared):
    [role] = [role for role in prepared.api["/access/roles"] if role["roleid"] == "Guestyard"]
    role["privs"] = role["privs"].replace("VM.GuestAgent.Unrestricted", "VM.Monitor")
    next(rule for rule in prepared.api[RULES] if rule.get("dest") == "10.0.0.0/8")["enable"] = 0
    prepared.prepare()
    assert "VM.GuestAgent.Unrestricted" in privileges(prepared)["Guestyard"]
    assert not prepared.guest_reaches("10.1.2.3")
    assert prepared.guest_reaches("10.77.0.1", 53, "udp")


def test_a_token_that_is_made_anew_may_use_the_templates_storage_and_network(prepared):
    acl = prepared.api["/access/acl"]
    for path in ("/storage/local-lvm", "/sdn/zones/gyard/gyard"):
        acl.append({"path": path, "roleid": "Guestyard", "propagate": 1, "ugid": "guestyard@pve"})
    # Proxmox forgets a token's grants when the token is removed.
    acl[:] = [row for row in acl if "!" not in row["ugid"]]
    prepared.api["/access/users/guestyard@pve/token"] = []
    assert "the-secret" in prepared.prepare().stdout
    assert {path for path, *_ in prepared.grants()} > {"/storage/local-lvm", "/sdn/zones/gyard/gyard"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--force"], "there is no option --force"),
        (["--dns"], "--dns needs a value"),
        (["--dns", "router.lan"], "--dns must be IPv4 addresses"),
        (["--block", "300.0.0.0/8"], "--block must be IPv4 networks"),
        (["--workers", "0.0.0.0/0"], "--workers must be IPv4 networks"),
        (["--workers", "192.168.1.5/24"], "write 192.168.1.5/24 as 192.168.1.0/24, or as 192.168.1.5"),
        (["--subnet", "10.0.0.0/8"], "--subnet must be an IPv4 network from /16 to /28"),
        (["--subnet", "198.51.100.0/24"], "--subnet must be inside one of"),
        (["--subnet", "10.1.0.0/24", "--bridge", "vmbr0"], "leave out --bridge"),
        (["--bridge", "a;b"], "--bridge must be the name of a bridge"),
        (["--firewall", "maybe"], "--firewall must be yes or no"),
    ],
)
def test_a_bad_option_is_named_before_anything_is_called(bare, arguments, message):
    assert message in bare.prepare(*arguments, code=1).stderr
    assert bare.state["calls"] == []
