"""A manual job is an ordinary job: how it starts, what it records and how it ends."""

import asyncio
import base64
import json
import zipfile

import pytest

from guestyard import ApiError, CallError, JobFailedError
from guestyard.store.sealing import unseal
from guestyard.types.calls import Input, call_id_of
from tests.rig.basics import processes_with, unique_sleep, until
from tests.rig.deployment import sandboxes
from tests.rig.model_server import say
from tests.rig.searching import all_in_redis, all_on_disk

pytestmark = pytest.mark.slow

VALUE = "planted-'5c4b3a\"2918"


async def saved(client, job_id):
    return [file.path for file in (await client.files(job_id)).files]


async def test_it_starts_from_a_source_and_a_setup_and_its_checks_run_at_the_end(yard, model, tmp_path):
    with zipfile.ZipFile(archive := tmp_path / "app.zip", "w") as packed:
        packed.writestr("app.txt", "one\n")
    client = yard.client()
    source = {"upload": (await client.upload(archive)).id}
    setup, checks = ["sleep .3; echo $MODE > /tmp/set"], ["grep two app.txt", "false"]
    job = await client.submit(manual=True, source=source, setup=setup, env={"MODE": "a"}, checks=checks)

    # It is sent before there is a guest.
    ran = await client.guest_of(job.id).run("cat /tmp/set app.txt; echo $MODE; echo two >> app.txt")
    assert ran.stdout == "a\none\na\n"
    await client.finish(job.id)
    end = await client.wait(job.id)
    assert (end.state, end.acceptance) == ("done", "unaccepted")
    assert [check.passed for check in end.check_results] == [True, False]
    assert "+two" in (await yard.http().get(f"/v1/jobs/{job.id}/diff")).text
    model.reply_to = lambda request: model.requests.append(request) or say("Seen.")
    following = await yard.run("Look.", follows=job.id, checks=["grep two app.txt"])
    assert (following.acceptance, "work in it myself" in str(model.requests)) == ("accepted", True)


async def test_a_failed_setup_is_raised_by_the_block_and_answers_a_call_that_waits(yard):
    client = yard.client()
    with pytest.raises(JobFailedError, match=r"(?s)setup_failed.*broke"):
        async with client.guest(setup=["echo broke; false"]):
            pytest.fail("The block ran.")

    forever, marker = unique_sleep()
    job = await client.submit(manual=True, setup=[forever])
    waiting = asyncio.create_task(client.guest_of(job.id).run("true"))
    await until(lambda: processes_with(marker))
    await until(lambda: yard.redis.exists(yard.key("open-calls", job.id)))
    await client.cancel(job.id)
    with pytest.raises(CallError, match="Nothing ran"):
        await waiting


async def test_it_waits_in_the_queue_under_the_caps_and_has_the_network_rule(deploy):
    yard = await deploy(instances={"local": sandboxes(1)}).serve()
    client = yard.client()
    async with client.guest() as first:
        second = await client.submit(manual=True)
        assert (second.state, second.obstacle) == ("queued", "instance_cap")
        waiting = asyncio.create_task(client.guest_of(second.id).run("echo second"))
        ran = await first.run(f"echo > /dev/tcp/127.0.0.1/{yard.settings.api.port}")
        assert ("refused" in ran.stderr, waiting.done()) == (True, False)
    assert (await waiting).stdout == "second\n"
    for wrong, field in [({"network": "internet"}, "network"), ({"script": "true"}, "manual")]:
        with pytest.raises(ApiError, match=field):
            await client.submit(manual=True, **wrong)


async def test_calls_are_in_the_transcript_and_the_events_without_their_input_or_variables(yard):
    client = yard.client()
    async with client.guest() as guest:
        waits = "cat; until [ -e go ]; do sleep .05; done; exit 2"
        running = asyncio.create_task(guest.run(waits, input="shown", env={"PIN": "not-for-links"}))
        await yard.prints(await client.get(guest.job_id), "shown")
        await guest.write("go", "not-for-links")
        await running
        with pytest.raises(ApiError, match="manual job"):
            await client.tell(guest.job_id, "Hello.")

    entries = (await client.transcript(guest.job_id)).entries
    calls = [(each.helper, each.name, each.arguments) for each in entries if each.type == "call"]
    assert calls == [
        ("owner", "exec", {"command": waits, "input": "5 bytes", "env": ["PIN"]}),
        ("owner", "write_bytes", {"path": "go", "input": "13 bytes"}),
    ]
    results = {(each.status, each.exit_code, each.output) for each in entries if each.type == "result"}
    assert results == {("failed", 2, "shown"), ("ok", None, "Wrote 13 bytes to go.")}
    kinds = [
        event["type"] for event in await yard.events(guest.job) if event["type"] not in ("state", "status")
    ]
    assert kinds == ["ready", "tool_call", "output", "tool_call", "tool_result", "tool_result", "saved"]
    assert "not-for-links" not in await all_in_redis(yard)
    with pytest.raises(ApiError, match="cannot be replayed"):
        await client.replay(guest.job_id)


async def test_a_secret_reaches_commands_and_leaves_the_guest_by_no_stream_file_or_record(yard):
    client, live, mark = yard.client(), [], "[secret:TOKEN]"
    async with client.guest(secrets={"TOKEN": VALUE}) as guest:
        halves = 'printf %s "${TOKEN:0:9}"; sleep .4; printf %s "${TOKEN:9}"'
        command = f'printf %s "$TOKEN" | tee /tmp/f >&2; {halves}; head -c 99999 /dev/zero; cat /tmp/f'
        ran = await guest.run(command, on_stdout=live.append)
        assert (ran.stderr, ran.stdout, "".join(live)) == (mark, *[mark + "\0" * 99999 + mark] * 2)
        content = await guest.read("/tmp/f")
        assert content == mark.encode()

        # What is read can be written back, and a value that the caller sends arrives as it is.
        await guest.write("/tmp/copy", content)
        assert (await guest.run(["cmp", "/tmp/f", "/tmp/copy"])).exit_code == 0
        assert (await guest.run(["grep", "-xF", VALUE, "/tmp/f"])).stdout == f"{mark}\n"
        assert (await guest.run("cmp - /tmp/f", input=VALUE)).exit_code == 0
    assert "5c4b3a" not in await all_in_redis(yard) + all_on_disk(yard.settings.data_dir / "blobs")


@pytest.mark.parametrize(("how", "state"), [("cancel", "cancelled"), ("finish", "done")])
async def test_ending_the_job_stops_and_answers_its_calls_and_saves_their_work(yard, how, state):
    client, (forever, marker) = yard.client(), unique_sleep()
    job = await client.submit(manual=True, keep="always")
    guest = client.guest_of(job.id)
    running = asyncio.create_task(guest.call("exec", command=f"touch made; {forever}"))
    await until(lambda: processes_with(marker))

    await getattr(client, how)(job.id)
    result, end = await running, await client.wait(job.id)
    assert (result.status, result.problem, end.state) == ("cancelled", "job_ended", state)
    assert (await saved(client, job.id), processes_with(marker)) == (["made"], [])
    with pytest.raises(ApiError, match="ending or over"):
        await guest.run("true")
    await client.delete(job.id)
    with pytest.raises(ApiError, match="No job has"):
        await guest.run("true")


async def test_a_caller_that_vanishes_under_a_command_costs_the_idle_time_and_its_work_is_saved(deploy):
    yard = await deploy(limits={"idle_seconds": 6}).serve()
    client, (forever, marker) = yard.client(), unique_sleep()

    async def vanishing():
        job = await client.submit(manual=True, project="left")
        body = {"name": "exec", "arguments": {"command": f"touch made; {forever}"}}
        request = asyncio.create_task(yard.http().post(f"/v1/jobs/{job.id}/calls", json=body))
        await until(lambda: processes_with(marker))
        # This closes the connection, and says nothing.
        request.cancel()
        return await yard.final(job)

    async def waiting_for_a_long_command():
        async with client.guest(keep_alive=False) as guest:
            return (await guest.run("sleep 8; echo over")).stdout

    async def thinking():
        async with client.guest() as guest:
            await asyncio.sleep(8)
            return (await guest.run("echo back")).stdout

    end, *others = await asyncio.gather(vanishing(), waiting_for_a_long_command(), thinking())
    assert (end.state, end.reason, processes_with(marker)) == ("done", "idle", [])
    assert (await yard.run(script="ls", project="left")).report == "made"
    assert others == ["over\n", "back\n"]


async def test_its_time_limit_ends_it_with_its_work_saved_and_the_block_says_so(yard):
    client = yard.client()

    async def use():
        async with client.guest(limits={"seconds": 3}) as guest:
            with pytest.raises(CallError, match="The job ended"):
                await guest.run("touch made; sleep 999", timeout=999)

    with pytest.raises(JobFailedError, match="time_limit") as failure:
        await use()
    assert await saved(client, failure.value.job_id) == ["made"]


async def test_a_block_that_is_cancelled_ends_its_job(yard):
    client, entered = yard.client(), []

    async def use():
        async with client.guest() as guest:
            await guest.write("made", "")
            entered.append(guest.job_id)
            await guest.run("sleep 999")

    using = asyncio.create_task(use())
    await until(lambda: entered)
    using.cancel()
    assert ((await client.wait(entered[0])).state, await saved(client, entered[0])) == ("done", ["made"])


@pytest.mark.parametrize("is_streamed", [False, True])
async def test_a_secret_in_a_calls_input_cannot_be_read_from_the_blob_store(deploy, is_streamed):
    yard = await deploy().serve(worker=False)
    job = await yard.client().submit(manual=True, secrets={"TOKEN": VALUE})
    encoded = base64.b64encode(b"x" * 5000 + VALUE.encode()).decode()
    arguments = {"command": "cat", "input": {"base64": encoded}, "more_input": is_streamed}
    calling = asyncio.create_task(yard.client().guest_of(job.id).call("exec", arguments))
    await until(lambda: yard.redis.exists(yard.key("open-calls", job.id)))
    (call,) = await yard.redis.keys(yard.key("call", job.id, "*"))
    key = json.loads(await yard.redis.hget(call, "request"))["key"]

    await yard.client().cancel(job.id)
    assert (await calling).problem == "job_ended"

    # The job ended before a worker had the call, so this stays until the job expires.
    (stored,) = yard.settings.data_dir.glob("blobs/**/requests/*")
    assert not any(part in stored.read_bytes() for part in (b"5c4b3a", b"xxxxxx", b"eHh4eHh4"))
    assert not await yard.redis.exists(call)
    given = Input(**json.loads(unseal(key, stored.read_bytes()))["arguments"]["input"]).inline().decode()
    assert given.lstrip("x") == (VALUE if is_streamed else "[secret:TOKEN]")


async def test_a_mark_in_one_piece_of_input_costs_the_next_piece_no_bytes(yard):
    async with yard.client().guest(secrets={"TOKEN": VALUE}) as guest:
        pieces, call_id = ["[secret:TOKEN] a ", f"{VALUE} b [secret:TOKEN]", " c " * 9], call_id_of("key")
        first = {"command": "base64 -w0", "input": {"text": pieces[0]}, "more_input": True}
        running = asyncio.create_task(guest.call("exec", first, idempotency_key="key"))
        await until(lambda: yard.redis.exists(yard.key("open-calls", guest.job_id)))
        await guest.run("until pgrep -x base64; do sleep .05; done")
        for number in (1, 2):
            place = {"offset": len("".join(pieces[:number])), "last": number == 2}
            await guest.call("send_input", place, call_id=call_id, input={"text": pieces[number]})
        arrived = base64.b64decode((await running).output).decode()
    assert arrived == "".join(pieces).replace("[secret:TOKEN]", VALUE)
