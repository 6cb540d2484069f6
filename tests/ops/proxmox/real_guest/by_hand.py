"""The Ubuntu template's scripts, run in a real guest. Not in CI: `make test-ubuntu-template` runs this."""

import pytest

from tests.ops.proxmox.real_guest.cloud_image import cloud_image
from tests.ops.proxmox.real_guest.network import make_devices, serving
from tests.ops.proxmox.real_guest.template import build_template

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
