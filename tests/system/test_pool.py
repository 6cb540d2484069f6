"""Caps, fairness and ownership of guests, counted where the guests run."""

import asyncio
import shutil
import signal
from collections import Counter
from pathlib import Path

import httpx
import pytest

from guestyard.types.guests import GuestRecord
from guestyard_vmpool.pool.pool import Pool
from guestyard_vmpool.runner.processes import descendants
from tests.rig.basics import free_port, processes_in, processes_with, unique_sleep, until
from tests.rig.deployment import sandboxes
from tests.rig.model_server import HANG


def most_at_once(jobs):
    changes = sorted([(job.started_at, 1) for job in jobs] + [(job.finished_at, -1) for job in jobs])
    return max(sum(change for _, change in changes[: index + 1]) for index in range(len(changes)))


@pytest.mark.slow
async def test_no_cap_is_exceeded_and_a_backlog_does_not_hold_up_a_first_job(deploy):
    yard = deploy(
        limits={"guests": 4, "guests_per_owner": 3},
        instances={"a": sandboxes(3, ubuntu={"warm": 1}, rare={"max_guests": 1}), "b": sandboxes(2)},
        worker={"max_jobs": 2},
    )
    _, *workers = await yard.start(workers=3)
    peak = Counter()

    async def count():
        while True:
            # A name in two listings in a row was there all the while between them.
            first, second = await yard.guests(), await yard.guests()
            now = Counter({name: len(set(first[name]) & set(second[name])) for name in first})
            for name, guests in (*now.items(), ("all", now.total())):
                peak[name] = max(peak[name], guests)
            await asyncio.sleep(0.01)

    async def submit(user, jobs):
        images = ("rare" if number % 4 == 3 else "ubuntu" for number in range(jobs))
        return [await yard.client("chat", user).submit(script="sleep 0.3", image=image) for image in images]

    counting = asyncio.create_task(count())
    submitted = (
        await submit("ann", 20) + await submit("bob", 8) + await submit("cat", 4) + await submit("dan", 1)
    )
    jobs = [await yard.final(job, 100) for job in submitted]
    counting.cancel()

    assert {job.state for job in jobs} == {"done"}
    assert (peak["a"] <= 3, peak["b"] <= 2, peak["all"]) == (True, True, 4), peak
    assert most_at_once([job for job in jobs if job.image == "rare"]) == 1
    assert most_at_once([job for job in jobs if job.owner == "chat/ann"]) <= 3
    assert len({job.guest.id for job in jobs}) == len(jobs)
    assert {job.guest.instance for job in jobs} == {"a", "b"}
    assert all(worker.records("attempt_finished") for worker in workers)

    admitted = {job.id: (await yard.events(job, "state"))[1]["at"] for job in jobs}
    ahead = [job for job in jobs if jobs[-1].created_at < admitted[job.id] < admitted[jobs[-1].id]]
    assert len(ahead) <= 3, "each other owner may have one turn first"
    assert sum(admitted[job.id] > admitted[jobs[-1].id] for job in jobs[:20]) > 3


@pytest.mark.slow
async def test_a_second_deployment_counts_the_first_ones_guests_and_reaps_only_its_own(deploy, tmp_path):
    shared = {
        "data_dir": str(tmp_path / "data"),
        "instances": {"local": sandboxes(2)},
        "worker": {"lease_seconds": 2},
    }
    first, second = deploy(**shared), deploy(**shared)
    _, first_worker = await first.start()
    sleep, marker = unique_sleep()
    kept = await first.client().submit(script=f"echo up; {sleep}")
    await first.prints(kept, "up")
    first_worker.kill()

    _, worker = await second.start()
    assert (await second.run(script="true")).state == "done"
    deployment = (await second.client().pool()).deployment
    stray = GuestRecord(
        id="f" * 12,
        name=f"gy-{deployment}-{'f' * 12}",
        instance="local",
        provider="sandbox",
        image="ubuntu",
        state="starting",
    )
    provider = Pool(second.settings, second.store).providers["local"]
    # Frozen meanwhile, because it would reap the stray halfway through its making.
    worker.signal(signal.SIGSTOP)
    await provider.create(stray, lambda _: asyncio.sleep(0))
    worker.signal(signal.SIGCONT)

    assert (await worker.logged("guest_reaped"))["name"] == stray.name
    await second.reaches(await second.client().submit(script="sleep 999"), "running")
    assert (await second.client().submit(script="true")).waiting_for == "instance_cap"
    assert (await second.client().pool()).instances[0].foreign_guests == 1
    assert len(processes_with(marker)) == 1
    assert len(worker.records("guest_reaped")) == 1


@pytest.mark.slow
async def test_a_guest_that_dies_ends_its_job_even_during_a_model_call(deploy, model):
    yard = await deploy(worker={"lease_seconds": 3}).serve()
    jobs = [
        await yard.client().submit(model.script(HANG)),
        await yard.client().submit(script="echo up; sleep 999"),
    ]
    await yard.prints(jobs[1], "up")
    await until(lambda: model.hanging)
    shutil.rmtree(yard.settings.data_dir / "sandboxes")

    for job in jobs:
        job = await yard.final(job)
        assert (job.reason, job.report) == ("guest_lost", "The guest was lost: it is no longer running.")
    await yard.settles()


@pytest.mark.slow
async def test_a_dead_warm_guest_is_replaced_and_its_job_never_notices(deploy):
    yard = await deploy(
        instances={"local": sandboxes(1, ubuntu={"warm": 1})}, worker={"lease_seconds": 3600}
    ).serve()

    async def warm():
        return [guest for guest in (await yard.client().pool()).guests if guest.state == "warm"]

    (dead,) = await until(warm)
    shutil.rmtree(yard.settings.data_dir / "sandboxes")
    await until(lambda: not processes_in(yard.settings.data_dir))

    job = await yard.run(script="echo fine")
    assert (job.report, job.guest.id != dead.id) == ("fine", True)


@pytest.mark.slow
async def test_a_worker_from_another_host_is_refused_and_changes_no_rule(deploy, tmp_path):
    yard = await deploy().serve()
    elsewhere = yard.spawn(
        "worker", GUESTYARD_DATA_DIR=str(tmp_path / "elsewhere"), GUESTYARD_LIMITS__GUESTS="7"
    )

    assert await elsewhere.exited() == 2
    assert "another host" in elsewhere.log.read_text()
    assert (await yard.client().pool()).max_guests is None


@pytest.mark.slow
async def test_each_worker_answers_for_its_own_health(deploy):
    yard, ports = deploy(), [free_port(), free_port()]
    first, _ = await asyncio.gather(
        *(yard.start_worker(GUESTYARD_WORKER__METRICS_PORT=str(port)) for port in ports)
    )
    first.popen.terminate()
    await first.exited()

    async with httpx.AsyncClient() as http:
        assert (await http.get(f"http://127.0.0.1:{ports[1]}/healthz")).status_code == 200


@pytest.mark.slow
async def test_a_warm_guest_that_hangs_is_passed_over(deploy, monkeypatch):
    monkeypatch.setattr("guestyard_vmpool.pool.pool.WARM_SECONDS", 1)
    yard = await deploy(instances={"local": sandboxes(1, ubuntu={"warm": 1})}).serve()

    async def warm():
        return [guest for guest in (await yard.store.guests.records())[1] if guest.state == "warm"]

    (hung,) = await until(warm)
    await Pool(yard.settings, yard.store).providers["local"].pause(hung)
    (warden,) = processes_in(yard.settings.data_dir)
    await until(lambda: all(") T " in Path(f"/proc/{pid}/stat").read_text() for pid in descendants(warden)))

    job = await yard.run(script="echo fine")
    assert (job.report, job.guest.id != hung.id) == ("fine", True)
