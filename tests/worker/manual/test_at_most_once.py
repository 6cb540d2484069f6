"""A call runs at most once and is answered, whatever dies under it."""

import asyncio
import os

import pytest

from guestyard import ApiError
from guestyard.types.calls import call_id_of
from tests.rig.basics import processes_with, until
from tests.rig.gate import Gate

pytestmark = pytest.mark.slow


async def test_calls_outlive_a_killed_worker_and_a_killed_api(deploy):
    yard = deploy(worker={"lease_seconds": 3})
    api, worker = await yard.start()
    client, live, given = yard.client(), [], os.urandom(300_000)
    async with client.guest() as guest:

        def start(folder, **options):
            """It counts its runs, and reads its input only after the fault."""
            gate = Gate()
            command = f"mkdir -p {folder}; cd {folder}; {gate.command}; cat >&2"
            return gate, asyncio.create_task(guest.run(command, input=given, **options))

        (early, ends_unseen), (late, outlasts_both) = start("a"), start("b", on_stdout=live.append)
        await until(lambda: live and processes_with(early.marker) and processes_with(late.marker))
        worker.kill()
        await early.open()
        sent_to_nobody = asyncio.create_task(guest.run("echo x >> runs; wc -l < runs"))
        await yard.start_worker()
        assert (await sent_to_nobody).stdout == "1\n"
        api.kill()
        await late.open()
        await yard.start_api()

        for ran in await asyncio.gather(ends_unseen, outlasts_both):
            assert (ran.exit_code, ran.stdout, ran.stderr_bytes == given) == (0, "begun\nruns: 1\n", True)
        assert "".join(live) == "begun\nruns: 1\n"
    assert [len(await yard.events(guest.job, kind)) for kind in ("tool_call", "tool_result")] == [3, 3]
    assert guest.job.state == "done"


async def test_a_call_outlives_a_restart_of_redis(deploy, own_redis):
    yard, gate = await deploy(own_redis.url).serve(), Gate()
    async with yard.client().guest() as guest:
        running = asyncio.create_task(guest.run(gate.command))
        await until(lambda: processes_with(gate.marker))
        own_redis.kill()
        await gate.open()
        await asyncio.to_thread(own_redis.start)
        assert (await running).stdout == "begun\nruns: 1\n"


async def test_a_call_whose_runner_dies_is_answered_as_interrupted_and_never_run_again(yard):
    async with yard.client().guest() as guest:
        ran = await guest.run("echo x >> runs; kill -9 $(cut -d' ' -f4 /proc/$PPID/stat); sleep 99")
        assert (ran.status, ran.exit_code) == ("interrupted", None)
        assert await guest.read("runs") == b"x\n"


async def test_a_key_runs_once_however_often_it_is_sent_and_belongs_to_one_job(yard):
    client, gate = yard.client(), Gate()
    http, body = yard.http(Idempotency_Key="k"), {"name": "shell", "arguments": {"command": gate.command}}
    async with client.guest() as guest, client.guest() as other:
        path = f"/v1/jobs/{guest.job_id}/calls"
        early = await http.post(path, json=body, params={"wait": 0})
        assert (early.status_code, early.json()["status"]) == (202, "running")
        repeats = asyncio.gather(*(http.post(path, json=body) for _ in range(3)))
        assert (await other.call("shell", command="echo other", idempotency_key="k")).output == "other\n"
        with pytest.raises(ApiError) as refusal:
            await guest.call("shell", command="true", idempotency_key="k")
        assert refusal.value.status == 409
        await gate.open()
        replies = await repeats

        assert (await http.post(f"{path}/{call_id_of('late')}/cancel")).json()["status"] == "cancelled"
        assert (await guest.call("shell", command=">ran", idempotency_key="late")).status == "cancelled"
        assert (await guest.run("ls")).stdout == "runs\n"
    replies += [await http.post(path, json=body), await http.get(f"{path}/{early.json()['call_id']}")]
    assert {(each.status_code, each.json()["output"]) for each in replies} == {(200, "begun\nruns: 1\n")}
