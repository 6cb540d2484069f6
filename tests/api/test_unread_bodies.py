"""A request that is refused before its body has been read still gets its answer."""

import asyncio
import json
from contextlib import closing
from http.client import HTTPConnection

import pytest

from guestyard_api.web import unread_bodies
from tests.rig.deployment import secret

# More than the kernel buffers, so that the client is still sending when it is refused.
PARTS = [b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n', *[b"x" * 2**20] * 24]


@pytest.fixture
async def api(deploy):
    return await deploy(files={"upload_mb": 1}).serve(worker=False)


def send_all_then_read(port, path, headers):
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("POST", path, iter(PARTS), headers)
        response = connection.getresponse()
        return response.status, response.read().decode()


@pytest.mark.parametrize("connection", ["close", "keep-alive"])
@pytest.mark.parametrize("length", [{"Content-Length": sum(map(len, PARTS))}, {}], ids=["sized", "chunked"])
async def test_a_client_that_reads_only_after_sending_everything_gets_the_refusal(api, connection, length):
    for path, key, status, words in (
        ("/v1/jobs", "alice", 413, "The body is over 1 MiB"),
        ("/v1/uploads", "alice", 413, "1 MiB (files.upload_mb)"),
        ("/mcp", "alice", 413, "too large"),
        ("/v1/uploads", "nobody", 401, "valid key"),
        ("/v1/nowhere", "alice", 404, "Not Found"),
    ):
        headers = {
            "Authorization": f"Bearer {secret(key)}",
            "Connection": connection,
            "Content-Type": "multipart/form-data; boundary=b",
        }
        got, text = await asyncio.to_thread(send_all_then_read, api.settings.api.port, path, headers | length)
        assert (got, words in text) == (status, True), text


async def test_a_client_that_waits_is_refused_without_sending_and_its_connection_ends(api, monkeypatch):
    monkeypatch.setattr(unread_bodies, "SILENCE_SECONDS", 0.01)
    reader, writer = await asyncio.open_connection("127.0.0.1", api.settings.api.port)
    with closing(writer):
        writer.write(
            f"POST /v1/uploads HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {secret('alice')}\r\n"
            f"Content-Type: multipart/form-data; boundary=b\r\nContent-Length: {2**30}\r\n"
            "Expect: 100-continue\r\nConnection: close\r\n\r\n".encode()
        )
        head, _, body = (await reader.read()).partition(b"\r\n\r\n")
    assert (head.split()[1], json.loads(body)["status"]) == (b"413", 413)
