import subprocess
from xml.etree import ElementTree

import pytest
import yaml

from tests.ops.proxmox.node import OPS
from tests.rig.basics import need

pytestmark = pytest.mark.slow

KEY = "AAAAA-BBBBB-CCCCC-DDDDD-12345"
SHARED = ("--bridge", "vmbr0")
NO_TAGS = {"layer2_protocols": "ARP,IPv4", "policy_out": "DROP"}
ANY_IPV4 = "OUT ACCEPT -dest 0.0.0.0/0"


@pytest.fixture
def node(prepared):
    return prepared


def windows_options(node):
    for name in ("windows.iso", "virtio.iso", "python setup.exe"):
        (node.isos / name).touch()
    isos = ["--iso", "local:iso/windows.iso", "--virtio-iso", "local:iso/virtio.iso"]
    return [*isos, "--python", node.isos / "python setup.exe"]


def answers(node, name):
    return [each.text for each in ElementTree.fromstring(node.state["cd"]["autounattend.xml"]).iterfind(name)]


def test_every_script_passes_shellcheck():
    scripts = sorted(OPS.rglob("*.sh"))
    done = subprocess.run([need("shellcheck"), "-x", *scripts], capture_output=True, text=True)
    assert scripts
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("script", ["prepare.sh", "ubuntu-template.sh", "windows-template.sh"])
def test_help_lists_the_options(node, script):
    assert "\n  --" in node.run(script, "--help").stdout
    assert node.state["calls"] == []


@pytest.mark.parametrize("version", [8, 9])
@pytest.mark.parametrize(("system", "vmid"), [("ubuntu", 9000), ("windows", 9001)])
def test_the_first_run_builds_an_isolated_template_and_the_second_changes_nothing(
    node, system, vmid, version
):
    node.api["/version"]["version"] = f"{version}.4.1"
    options, vm = windows_options(node) if system == "windows" else [], f"/nodes/pve1/qemu/{vmid}"
    node.run(f"{system}-template.sh", *options)
    config = node.api[f"{vm}/config"]
    assert (config["template"], config["agent"], config["vga"]) == (1, 1, "std")
    assert "cdrom" not in str(config)
    assert config["net0"] == "virtio,bridge=gyard,firewall=1"
    assert config["cpu"] == "host", "an older model has no AVX"
    assert system == "ubuntu" or config["localtime"] == 0
    assert node.firewall_options(vmid) == {"enable": 1, "dhcp": 1, "ndp": 0} | NO_TAGS
    assert (node.etc / f"pve/firewall/{vmid}.fw").read_text().endswith(f"GROUP guestyard\n{ANY_IPV4}\n")
    assert node.api[f"{vm}/firewall/rules"] == [{"enable": 1, "type": "group", "action": "guestyard"}]
    assert {"/storage/local-lvm", "/sdn/zones/gyard/gyard"} < {path for path, *_ in node.grants()}
    verbs = [call[:2] for call in node.changes]
    assert verbs.index(["pvesh", "create"]) < verbs.index(["qm", "start"])
    assert verbs.count(["qm", "guest"]) == 3
    assert [*node.isos.glob("guestyard*"), *(node.folder / "tmp").iterdir()] == []

    node.run(f"{system}-template.sh", *options)
    assert node.changes == []


def test_ubuntu_sets_itself_up_from_a_cloud_init_cd_on_the_chosen_storage_and_vnet(node):
    node.add_vnet("guests", "10.5.0.0/24")
    node.prepare("--bridge", "guests")
    node.run("ubuntu-template.sh", "--storage", "tank", "--bridge", "guests", "--cpu", "x86-64-v3")
    assert node.api["/nodes/pve1/qemu/9000/config"]["cpu"] == "x86-64-v3"
    assert node.state["cd"]["label"] == "cidata"
    assert node.state["cd"]["user-data"] == (OPS / "proxmox/ubuntu/provision.sh").read_text()
    assert {"/storage/tank", "/sdn/zones/lab/guests"} < {path for path, *_ in node.grants()}


def test_on_a_shared_bridge_a_guest_asks_the_open_resolvers_and_not_those_from_dhcp(node):
    assert "First run: prepare.sh --bridge vmbr0" in node.run("ubuntu-template.sh", *SHARED, code=1).stderr
    node.api["/nodes/pve1/dns"] = {"dns1": "192.168.1.53"}
    node.prepare(*SHARED)
    assert not node.guest_reaches("192.168.1.1", 53, "udp"), "the router, which hands out itself"

    node.run("ubuntu-template.sh", *SHARED)
    device = yaml.safe_load(node.state["cd"]["network-config"])["ethernets"]["any"]
    assert device["nameservers"] == {"addresses": ["192.168.1.53"]}
    assert device["dhcp4-overrides"] == {"use-dns": False}
    assert (device["accept-ra"], device["link-local"]) == (False, []), "it would take an IPv6 address"
    assert "/sdn/zones/localnetwork/vmbr0" in {path for path, *_ in node.grants()}

    node.run("windows-template.sh", *windows_options(node), *SHARED)
    assert node.state["cd"]["resolvers.txt"] == "192.168.1.53\n"


def test_a_template_from_before_is_closed_to_tagged_frames_by_another_run(node):
    node.run("ubuntu-template.sh")
    file = node.etc / "pve/firewall/9000.fw"
    options, rest = "[OPTIONS]\nenable: 1\ndhcp: 1\nndp: 0\n", "[ALIASES]\nnas 192.168.1.9\n"
    # The second policy is the operator's own, and stricter.
    for policy, added in [("ACCEPT", f"{ANY_IPV4}\n"), ("DROP", "")]:
        file.write_text(f"{options}policy_out: {policy}\n[RULES]\nGROUP guestyard\n{rest}")
        node.run("ubuntu-template.sh")
        assert node.firewall_options(9000).items() >= NO_TAGS.items()
        assert file.read_text().endswith(f"[RULES]\nGROUP guestyard\n{added}{rest}")
        assert node.changes == []


def test_windows_gets_the_git_that_is_named_or_else_the_latest(node):
    node.state["broken"] = ["latest"]
    failure = node.run("windows-template.sh", *windows_options(node), code=1).stderr
    assert "could not download Git for Windows. Name its installer with --git" in failure
    (node.isos / "git.exe").write_text("their git")
    node.run("windows-template.sh", *windows_options(node), "--git", node.isos / "git.exe")
    assert node.state["cd"]["git-setup.exe"] == "their git"
    node.state["broken"] = []
    node.run("windows-template.sh", *windows_options(node), "--vmid", 9002)
    assert node.state["cd"]["git-setup.exe"] == "the latest git"


@pytest.mark.parametrize(
    ("options", "edition", "keys"), [([], "1", []), (["--edition", 6, "--key", KEY], "6", [KEY])]
)
def test_the_answer_file_is_well_formed_and_runs_a_script_that_is_on_its_cd(node, options, edition, keys):
    node.run("windows-template.sh", *windows_options(node), *options)
    assert answers(node, ".//{*}InstallFrom//{*}Value") == [edition]
    assert answers(node, ".//{*}ProductKey/{*}Key") == keys
    assert answers(node, ".//{*}AutoLogon/{*}Username") == answers(node, ".//{*}LocalAccount/{*}Name")
    [command] = answers(node, ".//{*}CommandLine")
    assert node.state["cd"]["label"] in command
    [password] = set(answers(node, ".//{*}Password/{*}Value"))
    assert f"provision.ps1') {password}" in command
    assert "@" not in password
    assert {"provision.ps1", "check.ps1", "python-setup.exe"} < set(node.state["cd"])


def test_a_failed_build_says_why_and_the_next_run_starts_over(node):
    node.state["guest_answers"] = [
        {"exitcode": 1, "out-data": "guestyard: E: no space\x1b[2J\r\nguestyard: failed\r\n"},
        {"exitcode": 0},
    ]
    failure = node.run("ubuntu-template.sh", code=1).stderr
    assert "E: no space" in failure
    assert "\x1b" not in failure
    assert "template" not in node.api["/nodes/pve1/qemu/9000/config"]
    node.run("ubuntu-template.sh")
    assert node.changes[:2] == [["qm", "stop", "9000"], ["qm", "destroy", "9000"]]
    assert node.api["/nodes/pve1/qemu/9000/config"]["template"] == 1


def test_a_build_shows_each_step_once_and_goes_on_while_the_disk_is_written(node):
    steps = [{"exitcode": 1, "out-data": "guestyard: one\r\n"}] * 2
    end = {"exitcode": 0, "out-data": "guestyard: one\r\nguestyard: two\r\n"}
    node.state |= {"guest_answers": [None] * 60 + steps + [end], "written_each_minute": 2**28}
    shown = node.run("windows-template.sh", *windows_options(node)).stderr
    assert "After 10 min: 2560 MiB written to its disk\n  one\n  two\n" in shown


def test_a_guest_with_no_agent_yet_tells_of_its_failure_through_the_serial_port(node):
    serial = "[  3.1] boot\r\nguest login: guestyard: The guest has no DNS\r\nguestyard: failed\r\n"
    (node.etc / "serial").write_text(serial)
    node.state["guest_answers"] = [None]
    failure = node.run("ubuntu-template.sh", code=1).stderr
    assert "  The guest has no DNS\nerror: the set-up failed" in failure
    assert "boot" not in failure


@pytest.mark.parametrize(
    ("state", "message", "minutes"),
    [
        ({}, "No bootable device\nerror: the set-up has not begun", 9),
        ({"guest_answers": [{"exitcode": 1, "out-data": "guestyard: a"}]}, "stood still for 8 minutes", 9),
        ({"status_after_start": "stopped"}, "the VM stopped", 1),
    ],
)
def test_a_build_that_gets_nowhere_ends_within_minutes(node, state, message, minutes):
    node.state |= {"guest_answers": [None], "written_each_minute": 2**20} | state
    (node.etc / "serial").write_text("No bootable device\r\n")
    assert message in node.run("ubuntu-template.sh", code=1).stderr
    assert [call[:2] for call in node.changes].count(["qm", "guest"]) == minutes * 6


def test_no_vm_is_made_while_the_dhcp_server_is_down(node):
    node.host["vnets"] = {}
    assert "the DHCP server of gyard is not running" in node.run("ubuntu-template.sh", code=1).stderr
    assert node.changes == []


@pytest.mark.parametrize(
    ("place", "config"),
    [
        ({"pool": None}, {"name": "ubuntu-desktop", "template": 1}),
        ({"node": "pve2"}, {}),
        ({}, {"name": "ubuntu-desktop", "description": "Guestyard is building template 9005"}),
        ({}, {"name": "another", "template": 1}),
    ],
)
def test_a_vm_that_the_script_did_not_make_is_never_touched(node, place, config):
    vm = {"vmid": 9000, "type": "qemu", "node": "pve1", "pool": "guestyard"}
    node.api["/cluster/resources"].append(vm | place)
    node.api["/nodes/pve1/qemu/9000/config"] = config
    assert "the id 9000 is taken" in node.run("ubuntu-template.sh", code=1).stderr
    assert node.changes == []


def test_a_damaged_download_makes_no_vm(node):
    node.state["broken"] = ["image"]
    assert "does not match its checksum" in node.run("ubuntu-template.sh", code=1).stderr
    assert {call[0] for call in node.changes} == {"curl"}


@pytest.mark.parametrize(
    ("system", "options", "message"),
    [
        ("ubuntu", ["--vmid", "7"], "--vmid must be a number from 100 up"),
        ("ubuntu", ["--disk", "32G"], "--disk must be a whole number"),
        ("ubuntu", ["--storage", "local"], "Give --storage one of: local-lvm tank"),
        ("ubuntu", ["--bridge", "vmbr9"], "pve1 has no bridge vmbr9"),
        ("ubuntu", ["--cpu", "host,hidden=1"], "--cpu must be a CPU type"),
        ("windows", [], "--iso must name an uploaded ISO"),
        ("windows", ["--key", "a/b"], "--key must be five groups"),
    ],
)
def test_a_bad_option_is_named_and_changes_nothing(node, system, options, message):
    assert message in node.run(f"{system}-template.sh", *options, code=1).stderr
    assert node.changes == []


def test_a_template_needs_the_pool_and_the_security_group(bare):
    assert "run prepare.sh first" in bare.run("ubuntu-template.sh", code=1).stderr
