"""The address rule and the spelling of hosts, as functions. Nothing here sends a packet."""

from ipaddress import ip_address, ip_network

import pytest

from guestyard_vmpool.network.addresses import is_public, own_networks
from guestyard_vmpool.network.files import PROXY, RULE
from guestyard_vmpool.network.guest_folder import fix_rule, read_use
from guestyard_vmpool.network.ledger import HOSTS_PER_OUTCOME, Ledger
from guestyard_vmpool.network.policy import NotReachedError, Policy, Target

OWN = [ip_network("93.184.217.0/24"), ip_network("2606:2800:1::/64")]
PRIVATE_IPV4 = """0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.1 100.100.100.200 127.0.0.1 127.255.0.1 168.63.129.16
    169.254.169.254 172.16.0.1 172.31.255.255 192.0.0.192 192.0.2.1 192.88.99.1 192.168.0.1 198.18.0.1
    198.51.100.1 203.0.113.1 224.0.0.1 239.255.255.250 240.0.0.1 255.255.255.255 93.184.217.9"""
PRIVATE_IPV6 = """:: ::1 fe80::1 fec0::1 fc00::1 fd00:ec2::254 ff02::1 ff0e::1 100::1 2001:db8::1 3fff::1
    2001::1 2002:a00:1:: 64:ff9b:1::a00:1 ::10.0.0.1 ::ffff:0:10.0.0.1 2606:2800:1::9"""


def test_no_form_of_a_private_or_local_address_is_public():
    wrapped = [prefix + text for text in PRIVATE_IPV4.split() for prefix in ("", "::ffff:", "64:ff9b::")]
    assert [text for text in wrapped + PRIVATE_IPV6.split() if is_public(ip_address(text), OWN)] == []


def test_public_addresses_are_public():
    texts = "93.184.216.34 172.32.0.1 100.128.0.1 2606:2800::34 ::ffff:93.184.216.34 64:ff9b::93.184.216.34"
    assert [text for text in texts.split() if not is_public(ip_address(text), OWN)] == []


def test_the_hosts_own_networks_are_found():
    assert ip_network("127.0.0.0/8") in own_networks()


@pytest.mark.parametrize(
    ("given", "read"),
    [
        ("Example.ORG.:0443", "example.org:443"),
        ("example.org", "example.org:80"),
        ("1.2.3.4.:1", "1.2.3.4:1"),
        ("[2606:2800:0:0::34]:443", "[2606:2800::34]:443"),
    ],
)
def test_a_host_is_read_in_one_spelling(given, read):
    assert str(Target.parse(given, 80)) == read


def test_any_other_spelling_is_refused():
    for given in (
        *("2130706433", "0x7f000001", "0x7f.1", "0177.0.0.1", "127.1", "127.0.0.01", "0", "0x", "1.2.3.4.5"),
        *(
            "a.org@10.0.0.1",
            "a.org#.b.org",
            "a.org\\.b.org",
            "%61.org",
            "bücher.org",
            "a.org..",
            ".a.org",
            "",
        ),
        *("::1", "[fe80::1%eth0]", "[1.2.3.4]", "a.org:0", "a.org:65536", "a.org:80\n", "a." * 200 + "org"),
    ):
        with pytest.raises(NotReachedError, match="usual spelling"):
            Target.parse(given, 80)


def reasons(policy, *targets):
    found = []
    for target in targets:
        try:
            found.append(str(*policy.addresses(Target.parse(target))))
        except NotReachedError as error:
            found.append("rule" if "rule" in error.reason else "private")
    return found


@pytest.mark.parametrize(
    ("rule", "verdicts"),
    [
        ("internet", ["93.184.216.34", "10.0.0.5", "private", "private"]),
        (["10.0.0.5", "10.0.0.6"], ["rule", "10.0.0.5", "private", "private"]),
        (["93.184.216.34:443"], ["93.184.216.34", "rule", "rule", "rule"]),
        ("none", ["rule"] * 4),
    ],
)
def test_the_first_rule_stays_and_private_hosts_open_only_what_it_allows(tmp_path, rule, verdicts):
    targets = "93.184.216.34:443", "10.0.0.5:3141", "10.0.0.5:22", "10.0.0.6:3141"
    assert fix_rule(tmp_path, rule, []) == "none", "this guest has no proxy"
    (tmp_path / PROXY).touch()
    assert reasons(Policy.load(tmp_path / RULE), *targets) == ["rule"] * 4

    assert fix_rule(tmp_path, rule, ["10.0.0.5:3141"]) == rule
    assert fix_rule(tmp_path, "internet", ["10.0.0.6"]) == rule
    assert reasons(Policy.load(tmp_path / RULE), *targets) == verdicts


def test_the_record_is_bounded_and_outlives_its_proxy(tmp_path):
    for number in range(HOSTS_PER_OUTCOME + 5):
        Ledger(tmp_path / "hosts").add(f"h{number}.test:80", "reached")
    for _ in range(2):
        Ledger(tmp_path / "hosts").add("lan.test:80", "refused", "is private")

    use = read_use(tmp_path)
    assert (len(use.hosts), use.connections) == (HOSTS_PER_OUTCOME + 1, {"reached": 55, "refused": 2})
    assert (use.hosts[-1].host, use.hosts[-1].connections) == ("lan.test:80", 2)
