"""Who may open a WebSocket to a guest, and what it takes."""

import base64
import json
from contextlib import suppress

import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed, InvalidStatus

from guestyard import ApiError
from guestyard.types.connections import MAX_MESSAGE_BYTES
from guestyard_api.jobs import connections
from tests.api.agents.conftest import share  # noqa: F401
from tests.rig.deployment import secret
from tests.worker.visits.rig import kept, output_of

WAYS = ("terminal", "ports/80", "screen")


def opening(yard, job, way, key=None, user=None, **options):
    """As a browser does it."""
    offered = {"key": key and secret(key), "user": user}
    protocols = [
        f"guestyard.{name}.{base64.urlsafe_b64encode(text.encode()).decode().rstrip('=')}"
        for name, text in offered.items()
        if text
    ]
    url = f"{yard.url.replace('http', 'ws')}/v1/jobs/{job.id}/{way}"
    return connect(url, subprotocols=["guestyard", *protocols], proxy=None, **options)


async def status(*arguments, **options):
    try:
        async with opening(*arguments, **options) as socket:
            assert socket.subprotocol == "guestyard"
            return 101
    except InvalidStatus as refusal:
        return json.loads(refusal.response.body)["status"]


@pytest.mark.parametrize("way", WAYS)
async def test_only_the_owner_and_an_admin_get_in(deploy, way):
    yard = await deploy().serve(worker=False)
    job = await yard.client("chat", "Zoë").submit(script="true")
    link = (await yard.http("admin").post(f"/v1/jobs/{job.id}/link")).json()["url"]
    expected = {
        ("chat", "Zoë"): 101,
        ("admin", None): 101,
        ("chat", "eve"): 404,
        ("other-chat", "Zoë"): 404,
        ("bob", "Zoë"): 404,
        ("chat", None): 400,
        ("author", None): 403,
        ("nobody", None): 401,
        (None, None): 401,
    }

    assert {caller: await status(yard, job, way, *caller) for caller in expected} == expected
    token = link.rpartition("=")[2]
    assert await status(yard, job, f"{way}?token={token}") == 401
    assert await status(yard, job, way, additional_headers={"Authorization": f"Bearer {token}"}) == 401
    assert (await yard.http("admin").get(f"/v1/jobs/{job.id}/{way}")).status_code == 426


@pytest.mark.parametrize(
    ("definition", "for_a_member"),
    [({}, 101), ({"run_as_author": True}, 403), ({"run_as_author": True, "secrets": {"A": "b" * 20}}, 403)],
)
async def test_a_saved_agents_callers_stay_out_of_what_its_author_lends(share, definition, for_a_member):  # noqa: F811
    yard = await share(**definition)
    for key, expected in (("guest", 403), ("member", for_a_member)):
        job = await yard.client(key).run_agent("helper", "Hello.")
        assert [await status(yard, job, way, key) for way in WAYS] == [expected] * 3
    assert await status(yard, job, "terminal", "admin") == 101


async def test_only_the_services_own_pages_may_connect(deploy):
    yard = await deploy(public_url="https://yard.example.org/base").serve(worker=False)
    job = await yard.client().submit(script="true")
    expected = {
        yard.url: 101,
        "https://yard.example.org": 101,
        "http://yard.example.org": 403,
        "https://yard.example.org.example.net": 403,
        # Where a forwarded port's page would be.
        "http://127.0.0.1:8000": 403,
        "null": 403,
    }
    assert {each: await status(yard, job, "screen", "alice", origin=each) for each in expected} == expected


async def test_bad_requests_are_refused_and_a_job_that_does_not_start_is_not_waited_for(deploy, monkeypatch):
    monkeypatch.setattr(connections, "WORKER_SECONDS", 0.05)
    yard = await deploy().serve(worker=False)
    client = yard.client()
    job = await client.submit(script="true")
    for way in (
        "ports/0",
        "ports/65536",
        "ports/host:80",
        "ports/80?host=a",
        "terminal?rows=0",
        "terminal?term=../a",
    ):
        assert await status(yard, job, way, "alice") == 422, way

    # What arrives through a proxy that drops the upgrade.
    plain = await yard.http().get(f"/v1/jobs/{job.id}/terminal?rows=1&columns=1&term=xterm")
    assert "a proxy has dropped" in plain.json()["detail"]

    with pytest.raises(ApiError, match="No worker has answered for the job, which is queued"):
        await output_of(client, job, "true")
    await client.cancel(job.id)
    with pytest.raises(ApiError, match="no guest to enter"):
        async with client.forward(job.id, 80):
            pass


@pytest.mark.slow
async def test_nonsense_ends_only_its_own_connection(yard):
    client = yard.client("chat", "Zoë 山")
    job = await kept(client, "true")
    for message, *codes in (
        ("{", 4422),
        ('{"type": "open"}', 4422),
        (bytes(MAX_MESSAGE_BYTES + 1), 1009, 1006),
    ):
        async with opening(yard, job, "terminal", "chat", "Zoë 山") as socket:
            assert json.loads(await socket.recv()) == {"type": "open"}
            with suppress(ConnectionClosed):
                await socket.send(message)
            await socket.wait_closed()
            # A server that closes over unread bytes may reset the socket before its code is read.
            assert socket.close_code in codes
    assert await output_of(client, job, "echo fine") == "fine"
