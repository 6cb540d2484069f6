"""The Ubuntu template's scripts, run in a real guest. Not in CI: `make test-ubuntu-template` runs this."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.ops.proxmox.real_guest.clone import Clone
from tests.ops.proxmox.real_guest.cloud_image import cloud_image
from tests.ops.proxmox.real_guest.network import make_devices, serving
from tests.ops.proxmox.real_guest.template import build_template
from tests.rig.basics import ROOT
from tests.rig.deployment import GUESTYARD, clean_environment
from tests.rig.proxmox import StandIn

pytestmark = pytest.mark.timeout(1800)


@pytest.fixture(scope="module", autouse=True)
def image():
    make_devices()
    return cloud_image()


@pytest.mark.parametrize(("missing", "cause"), [("dhcp", "got no address"), ("dns", "has no DNS")])
def test_a_build_fails_with_the_cause(prepared, image, missing, cause):
    with serving(image / "mirror", **{missing: False}):
        assert cause in build_template(prepared, image, code=1)


def test_a_build_shows_its_steps_and_ends_in_a_template(prepared, image):
    with serving(image / "mirror"):
        shown = build_template(prepared, image)
    assert "it has the address 10.77." in shown
    assert "installing the guest agent" in shown
    assert "Template 9000 is ready" in shown


@pytest.fixture
def guestyard(image, tmp_path):
    """Runs the command with the settings file of the set-up page, on clones of that template."""
    page = (ROOT / "docs/how-to/set-up-proxmox.md").read_text()
    settings = re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1]

    def run(*arguments, typed=""):
        command = [*GUESTYARD, *arguments, "--config", "guestyard.toml"]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, input=typed, capture_output=True, text=True
        )
        print(done.stdout, done.stderr)
        assert (done.returncode, pve.guests()) == (0, [])
        return done.stdout

    environment = clean_environment(XDG_STATE_HOME=str(tmp_path / "state"))
    with serving(image / "mirror"), StandIn(machines=Clone) as pve:
        shutil.copy(pve.certificates.ca_file, tmp_path / "pve-root-ca.pem")
        settings = settings.replace("https://192.168.1.10:8006", pve.url).replace("...", pve.secret)
        (tmp_path / "guestyard.toml").write_text(settings)
        yield run


def test_doctor_passes_a_clone_with_its_desktop_and_its_link(guestyard):
    shown = " ".join(guestyard("doctor", "--live").split())
    for check in (
        "a visible window",
        "typing",
        "connects to it directly",
        "It resolves",
        "clock after a pause",
    ):
        assert check in shown


def test_a_job_has_python_pip_and_git_and_outlives_the_guest_agent(guestyard):
    script = f"python --version && git --version\n{Path(__file__).with_name('job.sh').read_text()}"
    report = guestyard("run", "--script", "-", typed=script)
    assert re.search(r"Python 3.*git version.*\.scope.*outlived the guest agent", report, re.DOTALL)
