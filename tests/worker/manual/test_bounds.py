"""What a caller or its guest can make the service hold."""

import asyncio

import pytest

from guestyard import ApiError, CallError
from guestyard.blobs import Blobs
from guestyard_worker.visits.calls import records
from guestyard_worker.visits.calls.streams import OutputShelf
from tests.rig.basics import until
from tests.rig.deployment import sandboxes

pytestmark = pytest.mark.slow


async def redis_bytes(yard, job_id):
    return sum(
        [await yard.redis.memory_usage(key, samples=0) for key in await yard.redis.keys(f"*{job_id}*")]
    )


def blobs(yard, shelf):
    return [file for file in yard.settings.data_dir.glob(f"blobs/**/{shelf}/*") if file.is_file()]


async def never():
    yield await asyncio.Future()


async def test_large_calls_take_little_of_redis_and_less_once_the_job_has_had_many(yard, monkeypatch):
    monkeypatch.setattr(records, "FULL_RECORD_BYTES", 60_000)

    async def unrecorded(_self, _result):
        """Only a command that happens to be slow has live output, which retention.output_bytes bounds."""

    monkeypatch.setattr("guestyard_worker.visits.calls.performer.OutputEvents.__call__", unrecorded)
    # Control characters are the dearest in JSON.
    command = "head -c 50000 /dev/zero | tee /dev/stderr # " + "\x01" * 100_000
    async with yard.client().guest() as guest:

        async def cost_of_a_call(times):
            before = await redis_bytes(yard, guest.job_id)
            for _ in range(times):
                ran = await guest.run(command, input=bytes(100_000), env={f"V{n}": "" for n in range(60)})
                assert ran.stdout_bytes == ran.stderr_bytes == bytes(50_000)
            return (await redis_bytes(yard, guest.job_id) - before) / times

        first, later = await cost_of_a_call(10), await cost_of_a_call(20)
    assert (first < 25_000, later < 4_000) == (True, True), (first, later)
    assert not blobs(yard, "requests")
    assert not await yard.redis.keys(yard.key("*call:*"))


async def test_the_oldest_long_outputs_make_room_and_a_repeat_says_so(deploy):
    yard = await deploy(files={"call_output_mb": 1}).serve()
    async with yard.client().guest() as guest:
        once = {"command": "echo x >> runs; seq 9999", "idempotency_key": "first"}
        await guest.call("exec", **once)
        for _ in range(3):
            assert len((await guest.run("yes | head -c 400000")).stdout) == 400_000
        assert 400_000 <= sum(file.stat().st_size for file in blobs(yard, "outputs")) <= 2**20
        with pytest.raises(ApiError, match=r"is over.*call_output_mb"):
            await guest.call("exec", **once)
        assert await guest.read("runs") == b"x\n"


async def test_a_job_takes_only_so_many_calls_and_so_many_at_once(deploy):
    yard = await deploy(limits={"job_calls": 70}).serve(worker=False)
    job, http = await yard.client().submit(manual=True), yard.http()

    async def send(size=1):
        body = {"name": "exec", "arguments": {"command": "#" * size}}
        return await http.post(f"/v1/jobs/{job.id}/calls?wait=0", json=body)

    async def cancel(replies):
        for reply in replies:
            await http.post(f"/v1/jobs/{job.id}/calls/{reply.json()['call_id']}/cancel")

    large = [await send(7 * 2**20) for _ in range(5)]
    assert [reply.status_code for reply in large] == [202] * 4 + [429]
    assert ((await send(8 * 2**20)).status_code, len(blobs(yard, "requests"))) == (413, 4)
    await cancel(large[:4])
    assert not blobs(yard, "requests")

    small = [await send() for _ in range(65)]
    assert [reply.status_code for reply in small] == [202] * 64 + [429]
    await cancel(small[:9])
    assert [(await send()).status_code for _ in range(3)] == [202, 202, 409]

    await yard.client().cancel(job.id)
    last = await http.get(f"/v1/jobs/{job.id}/calls/{small[63].json()['call_id']}")
    assert (last.json()["status"], last.json()["problem"]) == ("cancelled", "job_ended")
    assert not await yard.redis.keys(yard.key("*call:*")) + await yard.redis.keys(yard.key("open-calls*"))


async def test_a_caller_that_stops_reading_leaves_one_piece_of_live_output_in_redis(yard):
    async with yard.client().guest() as guest:
        body = {"name": "exec", "arguments": {"command": "yes | head -c 9000000; touch full; sleep 999"}}
        reply = await yard.http().post(f"/v1/jobs/{guest.job_id}/calls?stdout_from=0", json=body)
        assert (reply.status_code, reply.json()["stdout"]["size"]) == (202, 65536)
        await guest.run("until [ -e full ]; do sleep .05; done")
        assert await redis_bytes(yard, guest.job_id) < 400_000


async def test_a_crowd_of_calls_waits_in_the_client_and_leaves_room_for_input(deploy):
    yard = await deploy().serve(worker=False)
    client, is_full, statuses = yard.client(), asyncio.Event(), []
    job = await client.submit(manual=True)

    async def note(response):
        statuses.append(response.status_code)

    async def late():
        await is_full.wait()
        yield b"x"

    async def are_open(count):
        return await yard.redis.llen(yard.key("open-calls", job.id)) == count

    client._api._http.event_hooks = {"response": [note]}
    guest = client.guest_of(job.id)
    calls = [guest.run("cat", input=late()) for _ in range(70)]
    running = asyncio.gather(*calls, return_exceptions=True)
    await until(lambda: are_open(64))
    is_full.set()
    await until(lambda: are_open(80))
    await client.cancel(job.id)
    assert ({type(error) for error in await running}, 429 in statuses) == ({CallError, ApiError}, False)


async def test_a_guest_with_too_many_processes_says_so(deploy):
    yard = await deploy(instances={"local": sandboxes(ubuntu={"processes": 20})}).serve()
    async with yard.client().guest(save=False) as guest:
        calls = [asyncio.create_task(guest.run("read -t 99", input=never())) for _ in range(12)]
        errors = await until(lambda: [call.exception() for call in calls if call.done() and call.exception()])
        assert "as many processes and threads as it may" in str(errors[0])
    await asyncio.gather(*calls, return_exceptions=True)


async def test_outputs_that_are_stored_at_the_same_time_stay_within_the_limit(deploy):
    settings = deploy(files={"call_output_mb": 1}).settings
    store = Blobs(settings)
    shelf, has_begun = OutputShelf(store, "a" * 32, settings.files), asyncio.Barrier(6)

    async def content():
        await has_begun.wait()
        yield bytes(400_000)

    await asyncio.gather(*(shelf.put(f"call{number}", "stdout", content(), 400_000) for number in range(6)))
    assert list((await store.of_job("a" * 32).within("outputs").sizes()).values()) == [400_000] * 2


async def test_marks_cannot_swell_a_call_in_the_workers_memory(yard):
    async with yard.client().guest(secrets={"A": "long" * 8000}) as guest:
        marks = "[secret:A]" * 1000
        with pytest.raises(CallError, match=r"Nothing ran.*marks of secrets"):
            await guest.run(f"# {marks}")
        assert (await guest.run("wc -c", input=marks)).stdout == "32000000\n"
