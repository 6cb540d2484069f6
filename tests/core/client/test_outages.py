"""The client rides out an outage of the API, which a server of canned replies stands in for."""

import asyncio
import json
from contextlib import AsyncExitStack

import pytest

from guestyard import ApiError, AsyncClient, UnreachableError
from tests.rig.basics import until

ANSWER, DROPPED = b'HTTP/1.1 200 OK\r\n\r\n{"projects": []}', b""


def refusal(status):
    return b'HTTP/1.1 %d No\r\n\r\n{"detail": "refusal"}' % status


def event(number, state):
    """The connection breaks off after it."""
    data = json.dumps({"id": number, "job_id": "j", "type": "state", "at": 0, "state": state})
    return f"HTTP/1.1 200 OK\r\nContent-Length: 9999\r\n\r\ndata: {data}\n\n".encode()


@pytest.fixture
async def api():
    """Gives a client, and the requests that have arrived. The last reply is repeated."""

    async def start(*replies, **options):
        requests = []

        async def serve(reader, writer):
            requests.append(await reader.readuntil(b"\r\n\r\n"))
            writer.write(replies[min(len(requests), len(replies)) - 1])
            writer.close()

        server = await stack.enter_async_context(await asyncio.start_server(serve, "127.0.0.1"))
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        return await stack.enter_async_context(AsyncClient(url, "key", **options)), requests

    async with AsyncExitStack() as stack:
        yield start


async def test_only_an_api_that_has_answered_is_waited_for_and_a_refusal_is_final(api):
    client, requests = await api(DROPPED, ANSWER, refusal(503), DROPPED, ANSWER, refusal(500))
    with pytest.raises(UnreachableError):
        await client.projects()
    assert await client.projects() == await client.projects()
    with pytest.raises(ApiError, match="refusal"):
        await client.projects()
    assert len(requests) == 6


async def test_an_outage_that_lasts_ends_in_its_own_error(api):
    client, requests = await api(ANSWER, refusal(503), retry_seconds=0)
    await client.projects()
    with pytest.raises(ApiError, match="refusal"):
        await client.projects()
    assert len(requests) == 2


async def test_a_call_that_waits_can_be_cancelled(api):
    client, requests = await api(ANSWER, refusal(503))
    await client.projects()
    call = asyncio.create_task(client.projects())
    await until(lambda: len(requests) > 2)
    call.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call


async def test_events_go_on_after_the_last_one_that_arrived(api):
    client, requests = await api(event(1, "running"), refusal(502), event(2, "done"))
    assert [each.id async for each in client.events("j")] == [1, 2]
    assert [b"Last-Event-ID: 1" in request for request in requests] == [False, True, True]
