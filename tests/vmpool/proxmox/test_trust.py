"""TLS and the token, for the API's calls and for the screen's WebSocket."""

import os
import re
import socket
import ssl

import pytest
from structlog.testing import capture_logs

from guestyard.types.errors import SetupError
from guestyard_vmpool.providers.interface import ChannelError, GuestLostError, InstanceDownError
from guestyard_vmpool.providers.proxmox import api
from tests.rig.proxmox.bubble import GREETING
from tests.rig.proxmox.certificates import Certificates


def trusting(certificates, how):
    if how == "ca_file":
        return {"ca_file": str(certificates.ca_file)}
    return {"ca_file": None, "fingerprint": certificates.fingerprint}


async def receive(wire, size):
    data = b""
    while len(data) < size:
        data += await wire.receive()
    return data


@pytest.mark.parametrize("how", ["ca_file", "fingerprint"])
async def test_a_trusted_server_gives_a_guest_and_its_screen(each_pve, driver, how):
    site = await driver(each_pve, **trusting(each_pve.certificates, how))
    guest = await site.create()
    async with site.provider.screen(guest) as wire:
        assert wire.password == each_pve.guests()[0].machine.vnc_password
        assert await receive(wire, len(GREETING)) == GREETING
        more_than_a_frame = os.urandom(140_000)
        await wire.send(more_than_a_frame)
        assert await receive(wire, len(more_than_a_frame)) == more_than_a_frame
        each_pve.go_down()
        with pytest.raises(ChannelError, match="closed"):
            await wire.receive()


@pytest.mark.parametrize("how", ["ca_file", "fingerprint", "neither"])
async def test_a_server_that_is_not_trusted_never_gets_the_token(pve, driver, tmp_path, how):
    site = await driver(
        pve, **{"ca_file": None} if how == "neither" else trusting(Certificates(tmp_path), how)
    )
    with pytest.raises(InstanceDownError, match=r"not trusted.*Set ca_file"):
        await site.listed()
    assert pve.requests_seen == 0


async def test_a_certificate_for_another_host_is_not_trusted(pve, driver, tmp_path):
    pve.go_down()
    pve.certificates = Certificates(tmp_path, "127.0.0.2")
    pve.come_up()
    site = await driver(pve)
    with pytest.raises(InstanceDownError, match=r"not trusted.*mismatch"):
        await site.listed()


@pytest.mark.parametrize("how", ["ca_file", "fingerprint"])
async def test_the_websocket_checks_the_certificate_for_itself(pve, driver, tmp_path, how):
    site = await driver(pve, **trusting(pve.certificates, how))
    guest, other, seen = await site.create(), Certificates(tmp_path), []

    def change_certificate(given):
        pve.certificates.context.load_cert_chain(other.ca_file.with_name("node.pem"))
        seen.append(pve.requests_seen)

    pve.plan("POST vncproxy", change_certificate)
    with capture_logs() as logs, pytest.raises(ChannelError, match="could not be opened"):
        async with site.provider.screen(guest):
            pass
    assert re.search("verify failed|did not match", logs[-1]["error"])
    assert seen == [pve.requests_seen]


async def test_an_older_clusters_ca_is_accepted_where_python_is_strict(pve, driver, monkeypatch):
    def as_in_python_3_13(make=ssl.create_default_context, **options):
        context = make(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", as_in_python_3_13)
    assert await (await driver(pve)).listed() == {}


async def test_a_ca_file_that_cannot_be_used_stops_the_worker(pve, driver, tmp_path):
    (tmp_path / "text").write_text("no certificate")
    for name, why in (("absent", "No such file"), ("text", "no PEM certificate")):
        site = await driver(pve, ca_file=str(tmp_path / name))
        with pytest.raises(SetupError, match=f"instances.pve: .*{why}"):
            await site.provider.check()


async def test_a_wrong_token_is_named_and_not_repeated(pve, driver):
    site = await driver(pve, token_secret="not-the-secret")
    with pytest.raises(InstanceDownError, match="Check token_id and token_secret") as caught:
        await site.listed()
    assert "not-the-secret" not in str(caught.value)
    assert pve.requests_seen == 1


async def test_a_screen_that_cannot_be_opened_says_why(pve, driver):
    site = await driver(pve)
    guest = await site.create()
    pve.vnc_window_seconds = 0
    with pytest.raises(ChannelError, match="could not be opened"):
        async with site.provider.screen(guest):
            pass
    pve.run(pve.guests()[0].machine.stop())
    with pytest.raises(GuestLostError, match="powered off"):
        async with site.provider.screen(guest):
            pass


async def test_a_host_that_takes_connections_and_says_nothing_is_soon_down(pve, driver, monkeypatch):
    monkeypatch.setattr(api, "RETRY_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        site = await driver(pve, url=f"https://127.0.0.1:{silent.getsockname()[1]}", request_seconds=0.2)
        with pytest.raises(InstanceDownError, match=r"does not answer.*timed out"):
            await site.listed()
        silent.setblocking(False)
        silent.accept()[0].close()
        with pytest.raises(BlockingIOError):
            silent.accept()


async def test_the_screen_opens_once_proxmox_has_dropped_generate_password(pve, driver):
    pve.takes_generate_password = False
    site = await driver(pve)
    async with site.provider.screen(await site.create()) as wire:
        assert wire.password == pve.guests()[0].machine.vnc_password
