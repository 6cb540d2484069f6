"""Proxmox's address is for operators, and is in no error that a job's owner can read."""

import pytest
from structlog.testing import capture_logs

from guestyard_vmpool.providers.interface import ChannelError, InstanceDownError
from guestyard_vmpool.providers.proxmox import api, screen


@pytest.fixture(autouse=True)
def no_retries(monkeypatch):
    monkeypatch.setattr(api, "RETRY_PAUSES", ())


async def test_an_outage_names_the_address_to_operators_only(pve, driver):
    site = await driver(pve)
    guest = await site.create()
    pve.go_down()

    with pytest.raises(ChannelError) as on_the_channel:
        await site.provider.channel(guest).read("/tmp/a", 1)
    with pytest.raises(ChannelError) as on_the_screen:
        async with site.provider.screen(guest):
            pass
    assert str(on_the_channel.value) == str(on_the_screen.value) == "Proxmox is not available."

    with pytest.raises(InstanceDownError, match=pve.url):
        await site.listed()
    assert pve.url in (await site.provider.diagnose())[0].fix
    pve.come_up()


async def test_a_screen_that_cannot_be_dialled_names_the_address_in_the_log_only(pve, driver, monkeypatch):
    async def refuse(*_, **__):
        raise ConnectionRefusedError(f"Connect call failed {pve.url}")

    site = await driver(pve)
    guest = await site.create()
    monkeypatch.setattr(screen, "_Connect", refuse)
    with capture_logs() as logs, pytest.raises(ChannelError, match=r"opened\. See the worker's log\.$"):
        async with site.provider.screen(guest):
            pass
    assert [each["url"] for each in logs if each["event"] == "screen_not_opened"] == [pve.url]
