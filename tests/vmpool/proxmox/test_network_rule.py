"""A guest has its template's network. Any other rule is refused."""

import pytest
from pydantic import ValidationError

from guestyard.settings.proxmox import ProxmoxImage
from guestyard.types.errors import ApiError
from guestyard_vmpool.providers.interface import GuestLostError, ProviderError

CLOSED = {"ubuntu": {"network": "none", "require_firewall": False}}


def test_an_image_cannot_have_a_list_of_hosts():
    with pytest.raises(ValidationError, match="cannot enforce a list of hosts"):
        ProxmoxImage(template=9000, network=["example.org"])


async def test_a_job_that_asks_for_another_rule_than_its_images_is_refused_at_submit(pve, deploy):
    instance = pve.instance(images={"open": {}, "closed": {"network": "none"}})
    client = (await deploy(instances={"pve": instance}).serve(worker=False)).client()
    for image, rule, why in (
        ("open", "none", "token may not change"),
        ("open", ["example.org"], "token may not change"),
        ("closed", "internet", "may only narrow"),
        ("closed", ["example.org"], "may only narrow"),
    ):
        with pytest.raises(ApiError, match=why):
            await client.submit(script="true", image=image, network=rule)
    for image, rule in (("open", "internet"), ("closed", "none")):
        assert (await client.submit(script="true", image=image, network=rule)).state == "queued"


@pytest.mark.parametrize("device", [None, "virtio,bridge=gyard,link_down=1"])
async def test_an_image_with_no_network_must_have_no_connected_device(pve, driver, device):
    site = await driver(pve, images=CLOSED)
    with pytest.raises(ProviderError, match=r'network is "none".*qm set 9000 --delete net0'):
        await site.create()
    del pve.template.config["net0"]
    pve.template.config |= {"net0": device} if device else {}
    guest = await site.create()
    assert await site.provider.apply_network(guest, "none") == "none"
    assert [finding for finding in await site.provider.diagnose() if finding.fix] == []


async def test_a_guest_made_with_a_network_is_not_used_once_its_image_has_none(pve, driver):
    site = await driver(pve)
    guest = await site.create()
    with pytest.raises(ProviderError, match="token may not change"):
        await site.provider.apply_network(guest, "none")
    with pytest.raises(GuestLostError, match="a network that it should not have"):
        await (await driver(pve, images=CLOSED)).provider.channel(guest).read("/a", 1)
