import copy
import subprocess
from xml.etree import ElementTree

import pytest

from tests.ops.node import OPS, PretendedNode
from tests.rig.basics import need

pytestmark = pytest.mark.slow

KEY = "AAAAA-BBBBB-CCCCC-DDDDD-12345"


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    node = PretendedNode(tmp_path_factory.mktemp("prepared"), 9)
    node.run("prepare.sh")
    return node.api


@pytest.fixture
def node(tmp_path, prepared):
    node = PretendedNode(tmp_path, 9)
    node.state["api"] = copy.deepcopy(prepared)
    return node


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
    assert config["net0"] == "virtio,bridge=vmbr0,firewall=1"
    assert node.api[f"{vm}/firewall/options"]["enable"] == 1
    assert node.api[f"{vm}/firewall/rules"] == [{"enable": 1, "type": "group", "action": "guestyard"}]
    assert {"/storage/local-lvm", "/sdn/zones/localnetwork/vmbr0"} < {path for path, *_ in node.grants()}
    verbs = [call[:2] for call in node.changes]
    assert verbs.index(["pvesh", "create"]) < verbs.index(["qm", "start"])
    assert verbs.count(["qm", "guest"]) == 3
    assert [*node.isos.glob("guestyard*"), *(node.folder / "tmp").iterdir()] == []

    node.run(f"{system}-template.sh", *options)
    assert node.changes == []


def test_ubuntu_sets_itself_up_from_a_cloud_init_cd_on_the_chosen_storage_and_vnet(node):
    node.run("ubuntu-template.sh", "--storage", "tank", "--bridge", "guests")
    assert node.state["cd"]["label"] == "cidata"
    assert node.state["cd"]["user-data"] == (OPS / "proxmox/ubuntu/provision.sh").read_text()
    assert {"/storage/tank", "/sdn/zones/nat/guests"} < {path for path, *_ in node.grants()}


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
    node.state["guest_answers"] = [{"exitcode": 3, "out-data": "E: no space\x1b[2J\n"}, {"exitcode": 0}]
    failure = node.run("ubuntu-template.sh", code=1).stderr
    assert "E: no space" in failure
    assert "\x1b" not in failure
    assert "template" not in node.api["/nodes/pve1/qemu/9000/config"]
    node.run("ubuntu-template.sh")
    assert node.changes[:2] == [["qm", "stop", "9000"], ["qm", "destroy", "9000"]]
    assert node.api["/nodes/pve1/qemu/9000/config"]["template"] == 1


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
    node.state["broken"] = ["download"]
    assert "does not match its checksum" in node.run("ubuntu-template.sh", code=1).stderr
    assert {call[0] for call in node.changes} == {"curl"}


@pytest.mark.parametrize(
    ("system", "options", "message"),
    [
        ("ubuntu", ["--vmid", "7"], "--vmid must be a number from 100 up"),
        ("ubuntu", ["--disk", "32G"], "--disk must be a whole number"),
        ("ubuntu", ["--storage", "local"], "Give --storage one of: local-lvm tank"),
        ("ubuntu", ["--bridge", "vmbr9"], "pve1 has no bridge vmbr9"),
        ("windows", [], "--iso must name an uploaded ISO"),
        ("windows", ["--key", "a/b"], "--key must be five groups"),
    ],
)
def test_a_bad_option_is_named_and_changes_nothing(node, system, options, message):
    assert message in node.run(f"{system}-template.sh", *options, code=1).stderr
    assert node.changes == []


def test_a_template_needs_the_pool_and_the_security_group(tmp_path):
    assert "run prepare.sh first" in PretendedNode(tmp_path, 9).run("ubuntu-template.sh", code=1).stderr
