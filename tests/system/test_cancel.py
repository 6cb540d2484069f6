"""Cancel really stops the guest, against real processes."""

import asyncio
import json
import signal

import pytest

from tests.rig.basics import processes_with, unique_sleep, until
from tests.rig.deployment import sandboxes
from tests.rig.model_server import HANG, call, shell


def daemons():
    sleep, marker = unique_sleep()
    daemon = f"(trap '' TERM HUP; env -i setsid nohup {sleep} >/dev/null 2>&1 &)"
    return f"{daemon}; {sleep} & until [ $(pgrep -fcx '{sleep}') = 2 ]; do :; done; echo up", marker


async def cancel(yard, job, how, marker="no such process"):
    """Cancels, and looks for the guest's processes at the moment when the job is announced as cancelled."""
    async with yard.redis.pubsub() as subscriber:
        await subscriber.subscribe(yard.key("events", job.id))
        await subscriber.get_message(timeout=30)
        if how == "route":
            await yard.client().cancel(job.id)
            await yard.client().cancel(job.id)
        else:
            await yard.redis.set(yard.key("cancel", job.id), "1")
        async with asyncio.timeout(60):
            async for message in subscriber.listen():
                if json.loads(message["data"]).get("state") == "cancelled":
                    break
    assert processes_with(marker) == []
    job = await yard.client().get(job.id)
    assert (job.reason, job.guest and job.guest.state) in (("user", None), ("user", "stopped"))
    assert not any(job.guest and job.guest.id in name for name in (await yard.guests())["local"])


@pytest.mark.slow
@pytest.mark.parametrize("how", ["route", "key"])
async def test_cancel_works_in_every_state_with_every_worker_full(deploy, model, how):
    yard = deploy(worker={"max_jobs": 1}, instances={"local": sandboxes(3)})
    await yard.start()
    client = yard.client()
    (asking, asking_marker), (busy, busy_marker), (thinking, thinking_marker) = (
        daemons(),
        daemons(),
        daemons(),
    )

    waiting = await client.submit(model.script(shell(asking), call("ask_user", question="?")))
    await yard.reaches(waiting, "waiting")
    running = await client.submit(script=f"{busy}; wait")
    await yard.prints(running, "up")
    starting, queued = await client.submit(script="true"), await client.submit(script="true")
    confirming = await client.submit(script="true", confirm="required")
    assert [job.state for job in (starting, queued, confirming)] == ["starting", "queued", "confirming"]
    await until(lambda: len(processes_with(asking_marker)) == len(processes_with(busy_marker)) == 2)

    for job in (confirming, queued, starting):
        await cancel(yard, job, how)
    await cancel(yard, waiting, how, asking_marker)
    assert len(processes_with(busy_marker)) == 2, "only the cancelled job's guest may stop"
    await cancel(yard, running, how, busy_marker)

    in_model_call = await client.submit(model.script(shell(thinking), HANG))
    await until(lambda: model.hanging and len(processes_with(thinking_marker)) == 2)
    await cancel(yard, in_model_call, how, thinking_marker)
    await until(lambda: model.hanging == 0)
    await yard.settles()


@pytest.mark.slow
@pytest.mark.parametrize(("how", "fault"), [("route", signal.SIGSTOP), ("key", signal.SIGKILL)])
async def test_cancel_does_not_wait_for_the_jobs_own_worker(deploy, how, fault):
    yard = deploy(worker={"lease_seconds": 3600})
    _, holder = await yard.start()
    command, marker = daemons()
    job = await yard.client().submit(script=f"{command}; wait")
    await yard.prints(job, "up")
    await yard.start_worker()
    holder.signal(fault)

    await cancel(yard, job, how, marker)


@pytest.mark.slow
async def test_with_no_worker_a_job_stays_stopping_until_one_comes(deploy):
    yard = deploy()
    _, worker = await yard.start()
    command, marker = daemons()
    job = await yard.client().submit(script=f"{command}; wait")
    await yard.prints(job, "up")
    worker.kill()

    for _ in range(2):
        assert (await yard.client().cancel(job.id)).state == "stopping"
    assert processes_with(marker)
    await yard.start_worker()
    assert (await yard.final(job)).state == "cancelled"
    assert processes_with(marker) == []


@pytest.mark.slow
async def test_a_cancel_at_any_moment_of_the_start_leaves_nothing(deploy):
    yard = deploy()
    await yard.start()
    command, marker = daemons()
    for step in range(12):
        job = await yard.client().submit(script=f"{command}; wait")
        await asyncio.sleep(step * 0.025)
        await cancel(yard, job, "route", marker)

    await yard.settles()
    await until(lambda: not list((yard.settings.data_dir / "sandboxes/local").iterdir()))
