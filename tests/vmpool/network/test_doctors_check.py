"""What `doctor --live` says of a guest's network. The check asks only for a port of its own."""

import pytest

from guestyard.settings.sandbox import SandboxSettings
from guestyard_vmpool.guest import Guest
from guestyard_vmpool.pool.network_trial import check_network


@pytest.mark.slow
@pytest.mark.parametrize(
    ("image", "given", "words", "passes"),
    [
        ({}, "internet", "refuses this host's loopback", True),
        ({"network": ["a.test"]}, ["a.test"], "refuses a host outside that rule", True),
        ({"network": "none"}, "none", "refuses a host outside that rule", True),
        ({"private_hosts": ["127.0.0.1"]}, "internet", "as private_hosts says", True),
        ({}, "none", "It should reach the public internet", False),
        ({"network": "none"}, "internet", "It should reach nothing", False),
        ({"env": {"https_proxy": "http://127.0.0.1:9"}}, "internet", "Connection refused", False),
    ],
)
async def test_the_check_passes_only_for_a_guest_that_has_its_images_rule(
    make_box, image, given, words, passes
):
    box, settings = await make_box(**image), SandboxSettings(images={"ubuntu": image})
    guest = Guest(box.guest, settings.images["ubuntu"], box.provider, box.runner)
    guest.network = await box.provider.apply_network(box.guest, given)

    finding = await check_network(guest, settings)
    assert (words in finding.detail, finding.fix is None) == (True, passes), finding.detail
