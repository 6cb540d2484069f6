"""How provision.sh reports a failure. real_guest/ runs the whole of it, by hand."""

import subprocess

import pytest

from tests.ops.proxmox.node import OPS
from tests.rig.basics import need

pytestmark = pytest.mark.slow

WORKING_NETWORK = """
unset SECONDS; SECONDS=0
sleep() { SECONDS=$((SECONDS + $1)); echo "$1" >>/run/waited; }
ip() { echo default via 10.77.0.1; }
hostname() { echo 10.77.0.2; }
apt-get() { echo http://archive.test/ubuntu/; }
getent() { :; }
curl() { :; }
"""


@pytest.mark.parametrize(
    ("difference", "cause"),
    [
        ("ip() { :; }", "The guest got no address"),
        ("getent() { false; }", "could not look up archive.test at its resolvers (192.168.1.1)"),
        ("curl() { false; }", "has DNS but no internet"),
        # It gets as far as its first write, on a disk that is read-only.
        ("", "guestyard: the end of the log\nguestyard: Line "),
    ],
)
def test_a_failure_reaches_the_serial_port_within_a_minute_with_its_cause(tmp_path, difference, cause):
    (tmp_path / "systemd/resolve").mkdir(parents=True)
    files = {"serial": "", "waited": "", "functions": WORKING_NETWORK + difference}
    files["systemd/resolve/resolv.conf"] = "nameserver 192.168.1.1\n"
    files["cloud-init-output.log"] = "the end of the log\n"
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    walls = [need("bwrap"), "--unshare-all", "--ro-bind", "/", "/", "--dev", "/dev"]
    walls += [
        "--bind",
        tmp_path / "serial",
        "/dev/ttyS0",
        "--bind",
        tmp_path,
        "/run",
        "--bind",
        tmp_path,
        "/var/log",
    ]
    environment = {"PATH": "/usr/bin:/bin", "BASH_ENV": "/run/functions"}
    done = subprocess.run([*walls, "bash", OPS / "proxmox/ubuntu/provision.sh"], env=environment)
    report = (tmp_path / "serial").read_text()
    assert (done.returncode, cause in report, report.endswith("guestyard: failed\n")) == (1, True, True), (
        report
    )
    assert sum(map(int, (tmp_path / "waited").read_text().split())) <= 60
