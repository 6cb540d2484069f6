"""What a Linux guest is told to run, with stand-ins for the programs that it calls."""

import shutil
import subprocess
import sys

import pytest

from guestyard_vmpool.pool.desktop_trial import _PROGRAM
from guestyard_vmpool.providers.systems import SYSTEMS
from tests.rig.basics import until

SYSTEMD_RUN = {
    "running": '[ "$1" = --scope ] || exit 1; shift 3; export PLACE=scope; exec "$@"',
    "failing": "exit 1",
    "absent": None,
}
LATE_DISPLAY = """
from unittest.mock import Mock
class TclError(Exception): pass
Tk = Mock(side_effect=[TclError("couldn't connect to display"), Mock()])
Text = Mock(**{"return_value.get.return_value": "typed"})
"""


def start_python(folder, programs):
    for name in ("setsid", "true"):
        (folder / name).symlink_to(shutil.which(name))
    for name, body in programs.items():
        if body:
            (folder / name).write_text(f"#!/bin/sh\n{body}\n")
            (folder / name).chmod(0o755)
    command = SYSTEMS["linux"].start_python(["a b"])
    return subprocess.run(command, env={"PATH": str(folder)}, cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize("systemd", SYSTEMD_RUN)
async def test_the_runner_leaves_the_agents_cgroup_where_systemd_lets_it(tmp_path, systemd):
    python = 'echo "${PLACE:-agent} $DISPLAY $3" >> ran'
    done = start_python(tmp_path, {"python3": python, "systemd-run": SYSTEMD_RUN[systemd]})
    assert (done.returncode, done.stderr) == (0, "")
    ran = tmp_path / "ran"
    await until(lambda: ran.exists() and ran.read_text())
    assert ran.read_text() == f"{'scope' if systemd == 'running' else 'agent'} :0 a b\n"


def test_a_guest_without_python_says_so(tmp_path):
    done = start_python(tmp_path, {})
    assert (done.returncode, done.stderr) == (127, "python3 is missing. Install it in the image.\n")


def test_the_window_check_waits_for_a_display_that_is_late(tmp_path):
    (tmp_path / "tkinter.py").write_text(LATE_DISPLAY)
    (tmp_path / "window.py").write_text(_PROGRAM)
    done = subprocess.run([sys.executable, tmp_path / "window.py"], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ('"typed"\n', "")


def test_each_dhcp_client_that_runs_is_told_to_release_its_lease(tmp_path):
    for name in ("systemctl", "dhclient", "dhcpcd", "pidof"):
        body = '[ "$1" = dhclient ]' if name == "pidof" else f'echo {name} "$@"'
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    told = subprocess.check_output(SYSTEMS["linux"].release_address(), env={"PATH": str(tmp_path)}, text=True)
    assert told == "systemctl stop systemd-networkd.socket systemd-networkd.service\ndhclient -r\n"
