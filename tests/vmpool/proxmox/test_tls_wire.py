"""The worker's end of a TLS link, against a server on loopback."""

import asyncio
import socket
import ssl
import tempfile

import pytest

from guestyard_vmpool.providers.interface import ChannelError
from guestyard_vmpool.providers.proxmox import dialling
from guestyard_vmpool.providers.proxmox.link_keys import LinkKeys


async def test_each_record_is_a_read_of_its_own_so_that_a_flood_of_tiny_ones_is_slowed(tmp_path, monkeypatch):
    keys, context = LinkKeys("secret", "guest"), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    (tmp_path / "identity").write_text(keys.for_guest["identity"])
    context.load_cert_chain(tmp_path / "identity")
    context.num_tickets = 0

    def serve():
        with context.wrap_socket(listener.accept()[0], server_side=True) as secured:
            secured.recv(100)
            for record in (b"\x05hello", b"a", b"b", b"c"):
                secured.sendall(record)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        monkeypatch.setattr(dialling, "PORT", listener.getsockname()[1])
        _, (wire, hello) = await asyncio.gather(
            asyncio.to_thread(serve), dialling.dial("127.0.0.1", keys.context)
        )
    assert [hello, *[await wire.receive() for _ in range(3)]] == [b"hello", b"a", b"b", b"c"]
    with pytest.raises(ChannelError, match="closed"):
        await wire.receive()
    wire.close()


def test_a_full_temporary_folder_is_a_fault_that_may_pass(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    with pytest.raises(ChannelError, match="temporary file"):
        LinkKeys("secret", "guest")
