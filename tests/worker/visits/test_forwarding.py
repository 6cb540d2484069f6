"""A guest's ports on the caller's loopback, on real sandboxes."""

import asyncio
import hashlib
import os
import signal
import socket

import httpx
import pytest

from guestyard import ApiError, Client, GuestyardError
from guestyard_vmpool.network.variables import PORT as PROXY_PORT
from tests.rig.basics import until
from tests.rig.deployment import sandboxes, secret
from tests.rig.model_server import call, repeat_result, shell
from tests.worker.visits.rig import DIGEST, ECHO, FLOOD, GREET, ON_IPV6, dialled, kept, output_of, read_all

pytestmark = pytest.mark.slow

WEB_SERVER = """echo "<h1>$RANDOM$RANDOM</h1>" > /tmp/index.html
python3 -m http.server 8000 -d /tmp >/dev/null 2>/tmp/requests &
echo $! > /tmp/pid
until (: < /dev/tcp/127.0.0.1/8000) 2>/dev/null; do sleep 0.05; done; cat /tmp/index.html"""


async def test_an_agents_web_server_is_fetched_and_all_goes_on_in_its_guest_after_the_worker_is_killed(
    deploy, model
):
    yard = await deploy(worker={"lease_seconds": 3}).serve(worker=False)
    worker, client, errors = await yard.start_worker(), yard.client(), []
    task = model.script(
        shell(WEB_SERVER),
        call("ask_user", question="Is the page right?"),
        shell("kill -0 $(cat /tmp/pid) && grep -c 'GET / ' /tmp/requests"),
        repeat_result,
    )
    job = await yard.reaches(await client.submit(task), "waiting")

    async with (
        client.forward(job.id, 8000, on_error=errors.append) as listener,
        httpx.AsyncClient(base_url=f"http://{listener.host}:{listener.port}", timeout=60) as browser,
    ):
        # To its end, or killing the worker would cut this connection too.
        async with dialled(listener) as (reader, writer):
            writer.write(b"GET / HTTP/1.0\r\n\r\n")
            writer.write_eof()
            page = (await reader.read()).decode().partition("\r\n\r\n")[2]
        assert page.startswith("<h1>")
        assert page.strip() in model.requests_for(task)[1]["messages"][-1]["content"]

        async with client.connect(job.id, 8000) as open_one:
            worker.kill()
            with pytest.raises(ApiError, match="worker has gone"):
                await open_one.receive()
        await yard.serve_worker()
        assert (await browser.get("/")).text == page

    await client.answer(job.id, job.question.id, "Yes.")
    assert ((await yard.final(job)).report, errors) == ("Saw: 2", [])
    assert {(each["way"], each["by"]) for each in await yard.events(job, "visit")} == {("port", "alice")}
    assert "has used this machine" in str(model.requests_for(task)[2]["messages"])


async def test_bytes_arrive_whole_in_both_directions_and_either_end_can_close_its_half(yard):
    client, data = yard.client(), os.urandom(5 * 2**20 + 1)
    job = await kept(client)

    async with client.forward(job.id, ECHO) as listener, dialled(listener) as (reader, writer):
        writer.write(data)
        writer.write_eof()
        assert await reader.read() == data
    async with client.connect(job.id, DIGEST) as connection:
        await connection.send(data)
        await connection.end()
        assert await read_all(connection) == hashlib.sha256(data).hexdigest().encode()
        assert await connection.wait() is None
    async with client.forward(job.id, GREET) as listener:
        async with dialled(listener) as (reader, writer):
            assert await reader.read() == b"hello"
            writer.write(b"still here")
        await until(lambda: output_of(client, job, "grep -x 'still here' /tmp/heard"))

    def blocking():
        port = ON_IPV6 if socket.has_dualstack_ipv6() else ECHO
        with Client(yard.url, secret("alice")) as sync, sync.forward(job.id, port) as listener:
            with socket.create_connection(("localhost", listener.port)) as plain:
                plain.sendall(b"a")
                first = plain.recv(1)
            with sync.connect(job.id, ECHO) as connection:
                connection.send(b"b")
                return first + connection.receive()

    assert await asyncio.to_thread(blocking) == b"ab"


async def test_connections_over_the_cap_are_refused_and_a_listener_lets_them_take_turns(deploy):
    yard = await deploy(connections={"per_job": 8}).serve()
    client = yard.client()
    job = await kept(client)

    async def echoed(listener, number):
        async with dialled(listener) as (reader, writer):
            writer.write(b"%d" % number * 5000)
            writer.write_eof()
            return await reader.read() == b"%d" % number * 5000

    async def hold(count):
        async with client.connect(job.id, ECHO):
            return await hold(count + 1)

    with pytest.raises(ApiError, match=r"has 8 connections \(connections.per_job\)") as refused:
        await hold(0)
    assert refused.value.status == 429
    async with client.forward(job.id, ECHO) as listener:
        assert all(await asyncio.gather(*(echoed(listener, number) for number in range(40))))


async def sent_until_held_back(client, job):
    """How many MiB the guest's flood has sent, once it stands still."""
    counts = []

    async def stands_still():
        counts.append(int(await output_of(client, job, "wc -c < /tmp/flooded")))
        return len(counts) > 2 and counts[-1] == counts[-3] > 0

    await until(stands_still)
    return counts[-1]


async def test_a_reader_that_stalls_holds_the_guests_program_back_and_nobody_else(yard):
    client = yard.client()
    job = await kept(client)

    async with client.connect(job.id, FLOOD) as stalled:
        sent = await sent_until_held_back(client, job)
        # Of 256 MiB. Most of it is in the kernel's socket buffers.
        assert sent < 128
        received = 0
        while received < (sent + 8) * 2**20:
            received += len(await stalled.receive())


async def test_only_the_guests_own_ports_are_reached(deploy):
    instances = {"local": sandboxes(), "open": sandboxes(bare={}) | {"isolation": False}}
    yard = await deploy(instances=instances).serve()
    client, errors = yard.client(), []
    job, unisolated = await kept(client, "true", image="ubuntu"), await kept(client, "true", image="bare")

    with socket.create_server(("127.0.0.1", 0)) as on_the_host:
        port = on_the_host.getsockname()[1]
        for guest, wanted, why in (
            (job, port, "Nothing in the guest listens"),
            (job, PROXY_PORT, "not the guest's own"),
            (unisolated, port, "not the guest's own"),
        ):
            with pytest.raises(ApiError, match=why):
                async with client.connect(guest.id, wanted):
                    pass
        async with client.forward(job.id, port, on_error=errors.append) as listener:
            with pytest.raises(ConnectionResetError):
                async with dialled(listener) as (reader, _):
                    await reader.read()
        assert [error.status for error in errors] == [502]
        on_the_host.setblocking(False)
        with pytest.raises(BlockingIOError):
            on_the_host.accept()
    assert await yard.events(job, "visit") == []


@pytest.mark.parametrize(
    ("end", "why"), [("finish", "ending or over"), ("cancel", "ending or over"), ("hold", "on hold")]
)
async def test_a_connection_ends_with_its_job_or_its_hold_and_no_new_one_opens(yard, end, why):
    client, admin = yard.client(), yard.client("admin")
    job = await kept(client)

    async with client.connect(job.id, ECHO) as port, client.shell(job.id) as terminal:
        await (admin.hold(job.id, "A look.") if end == "hold" else getattr(client, end)(job.id))
        for connection in (port, terminal):
            with pytest.raises(ApiError, match=why):
                await connection.wait()
    with pytest.raises(ApiError) as refused:
        async with admin.connect(job.id, ECHO):
            pass
    assert refused.value.status == 409


async def test_a_connection_keeps_its_job_until_it_has_been_idle_for_too_long(deploy):
    yard = await deploy(connections={"idle_seconds": 4}, limits={"keep_seconds": 6}).serve()
    client = yard.client()
    job = await kept(client)

    async with client.connect(job.id, ECHO) as connection:
        for _ in range(40):
            await connection.send(b"x")
            assert await connection.receive() == b"x"
            await asyncio.sleep(0.2)
        with pytest.raises(ApiError, match=r"connections\.idle_seconds"):
            await connection.receive()
    assert (await yard.final(job)).state == "done"


async def test_a_restart_of_redis_cuts_a_connection_openly_and_the_next_one_works(deploy, own_redis):
    yard = await deploy(own_redis.url).serve()
    client = yard.client()
    job = await kept(client)

    async with client.connect(job.id, ECHO) as connection:
        own_redis.kill()
        with pytest.raises(ApiError, match="Redis is not available"):
            await connection.receive()
    await asyncio.to_thread(own_redis.start)
    assert await output_of(client, job, "ls /tmp/listening") == "/tmp/listening"


async def test_a_stopping_worker_or_api_cuts_its_connections_and_logs_no_key_and_no_error(deploy):
    yard = deploy()
    api, worker = await yard.start()
    client = yard.client()
    job = await kept(client)

    for process, cut in ((worker, "let go of it"), (api, "broke")):
        async with client.connect(job.id, FLOOD), client.connect(job.id, ECHO) as connection:
            await sent_until_held_back(client, job)
            process.signal(signal.SIGTERM)
            with pytest.raises(GuestyardError, match=cut):
                await connection.receive()
            assert await process.exited() == 0
        assert [record for record in process.records() if record["level"] == "error"] == []
        assert secret("alice") not in process.log.read_text()
        if process is worker:
            await yard.serve_worker()


async def test_one_owner_cannot_take_all_of_the_connections(deploy):
    yard = await deploy(connections={"per_process": 4}).serve()
    alice, bob = yard.client(), yard.client("bob")
    mine, theirs = await asyncio.gather(kept(alice), kept(bob))
    async with alice.connect(mine.id, ECHO):
        async with alice.connect(mine.id, ECHO):
            with pytest.raises(ApiError, match="the rest are for others"):
                async with alice.connect(mine.id, ECHO):
                    pass
            async with bob.connect(theirs.id, ECHO) as connection:
                await connection.send(b"in")
                assert await connection.receive() == b"in"
        # A listener waits until the API and the worker have seen the second one close.
        async with alice.forward(mine.id, ECHO) as listener, dialled(listener) as (reader, writer):
            writer.write(b"again")
            assert await reader.read(5) == b"again"
