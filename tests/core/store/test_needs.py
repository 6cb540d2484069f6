"""Workers with different settings or versions: jobs and upkeep go to one that can do them."""

from typing import Literal

import pytest

from guestyard.settings import Settings
from guestyard.store import Store
from guestyard.types.errors import LeaseLostError
from guestyard.types.spec import JobSpec, Limits
from guestyard.types.transcript import Fallback
from tests.rig.deployment import sandboxes
from tests.rig.receiver import WEBHOOK_SECRET

BIG = {"models": {"big": {"base_url": "http://127.0.0.1:1/v1", "name": "big"}}}
WAITS = "waiting for a worker that can run it: one with "


class Worker:
    def __init__(self, driver, name, **values):
        self.store = Store(driver.redis, Settings.model_validate({"namespace": driver.namespace, **values}))
        self.intake = self.store.intake(name)

    async def arrive(self, max_jobs=9):
        await self.intake.renew([], max_jobs)
        return self

    async def take(self):
        """The attempts that one round of a worker's intake begins."""
        begun = []
        for delivery in await self.intake.claim(9) + await self.intake.read(9, 0.001):
            try:
                begun.append(await self.intake.begin(delivery))
            except LeaseLostError:
                continue
        return begun


async def test_a_job_that_no_worker_can_run_says_why_takes_no_slot_and_holds_up_no_other(driver):
    await driver.configure(**BIG)
    old = await Worker(driver, "old").arrive()
    stuck, cancelled, behind = [await driver.submit(model=model) for model in ("big", "big", None)]

    assert (stuck.status, stuck.guest) == (f"Queued, {WAITS}the model big in its settings", None)
    assert (stuck.obstacle, stuck.waiting_for) == ("no_able_worker", "instance")
    assert [attempt.job.id for attempt in await old.take()] == [behind.id]
    assert (await driver.jobs.cancel(cancelled.id)).state == "cancelled"

    new = await Worker(driver, "new", **BIG).arrive()
    await driver.sweep_to(stuck, "starting")
    assert await old.take() == []
    assert await old.intake.claim(9) + await old.intake.read(9, 0.001) == []
    assert [(attempt.job.id, attempt.job.attempts) for attempt in await new.take()] == [(stuck.id, 1)]
    assert not {key for key in await driver.keys() if key.startswith(("aside", "passed"))}


async def test_a_job_placed_before_any_worker_came_gives_its_slot_back_and_fails_in_the_end(driver):
    await driver.configure(**BIG, limits={"guests": 1})
    stuck, behind = await driver.submit(model="big"), await driver.submit()
    old = await Worker(driver, "old").arrive()
    assert (stuck.state, await old.take()) == ("starting", [])

    await driver.sweep_to(stuck, "queued")
    await driver.upkeep()
    assert await driver.state(behind) == "starting"

    await driver.configure(limits={"start_seconds": 0.01}, worker={"lease_seconds": 999})
    failed = await driver.sweep_to(stuck, "failed")
    assert (failed.reason, failed.attempts) == ("start_failed", 0)
    assert failed.report.endswith("The workers lack: model:big.")


async def test_a_hand_over_waits_for_a_worker_with_the_fallback_that_the_job_changed_to(driver):
    await driver.configure(**BIG)
    job = await driver.submit()
    await (await driver.begin("first")).record([Fallback(model="big", why="The first failed.")])
    await driver.store.intake("first").leave()

    old = await Worker(driver, "old").arrive()
    assert await old.take() == []
    assert (await driver.jobs.get(job.id)).status.lower() == f"{WAITS}the model big in its settings"
    new = await Worker(driver, "new", **BIG).arrive(max_jobs=0)
    assert (await driver.jobs.get(job.id)).obstacle == "workers_full"
    assert [attempt.job.attempts for attempt in await new.take()] == [2]


def proxmox(*images):
    login = {"url": "https://pve.test", "token_id": "guestyard@pve!worker", "token_secret": "x" * 36}
    return {"provider": "proxmox", **login, "images": {name: {"template": 9000} for name in images}}


def local(*images):
    return {"provider": "sandbox", "images": {name: {} for name in images}}


@pytest.mark.parametrize(("instance", "taker"), [(local, "without"), (proxmox, "with")])
async def test_after_its_image_has_left_the_settings_a_job_goes_to_a_worker_that_can_reach_its_guest(
    driver, instance, taker
):
    settings = {"without": {"a": instance("other")}, "with": {"a": instance("ubuntu", "other")}}
    await driver.configure(instances=settings["with"])
    await driver.submit()
    await driver.begin("first")
    await driver.store.intake("first").leave()
    await driver.configure(instances=settings["without"])

    for name, instances in settings.items():
        worker = await Worker(driver, name, instances=instances).arrive()
        assert len(await worker.take()) == (name == taker)


class LaterLimits(Limits):
    disk_mb: int | None = None


class LaterSpec(JobSpec):
    kind: Literal["task", "survey"] = "replay"
    limits: LaterLimits
    climate: str = "mild"


@pytest.mark.parametrize(
    ("fields", "lacking"),
    [
        ({}, None),
        ({"climate": "cold"}, "climate"),
        ({"kind": "survey"}, "kind=survey"),
        ({"limits": {"seconds": 9, "steps": 9, "disk_mb": 1}}, "limits.disk_mb"),
    ],
)
async def test_a_field_from_a_later_version_is_never_ignored(driver, fields, lacking):
    await driver.configure()
    await driver.heartbeat()
    spec = LaterSpec(**{"kind": "task", "image": "ubuntu", "limits": {"seconds": 9, "steps": 9}} | fields)
    waits = f"Queued, {WAITS}a version that knows the field {lacking}"
    assert (await driver.jobs.submit("ann", spec)).status == (waits if lacking else "Starting the guest")


async def test_a_job_waits_for_the_instance_of_the_worker_that_can_run_it_and_lets_others_by(driver):
    await driver.configure(**BIG, instances={"a": sandboxes(1), "b": sandboxes(3)})
    on_a = await Worker(driver, "a", **BIG, instances={"a": sandboxes(1)}).arrive()
    await Worker(driver, "b", instances={"b": sandboxes(3)}).arrive()
    first, second, other = [await driver.submit(model=model) for model in ("big", "big", None)]
    assert (first.guest.instance, second.obstacle, other.guest.instance) == ("a", "instance_cap", "b")

    (attempt,) = await on_a.take()
    await driver.finish(attempt)
    assert (await driver.jobs.get(second.id)).guest.instance == "a"


async def test_upkeep_leaves_alone_the_guests_of_an_instance_or_image_that_it_does_not_know(driver):
    await driver.configure(instances={"local": sandboxes(2, new={"warm": 1}), "b": sandboxes(1)})
    job = await driver.submit()
    old = await Worker(driver, "old").arrive()
    stopping = await driver.jobs.cancel(job.id)

    assert stopping.status == f"Stopping, {WAITS}the instance b in its settings"
    assert await old.store.guests.take_upkeep("old", 9, []) == []
    assert {(guest.image, guest.state) for guest in await driver.upkeep()} == {
        ("new", "starting"),
        ("ubuntu", "stopping"),
    }


async def test_a_webhook_is_left_to_a_worker_that_has_its_settings(driver):
    ann = {"secret": "x" * 16, "webhook_url": "http://127.0.0.1/", "webhook_secret": WEBHOOK_SECRET}
    await driver.configure(keys={"ann": ann}, limits={"guests": 0})
    await driver.jobs.cancel((await driver.submit()).id)

    assert await Worker(driver, "old").store.follow_ups.take([], 8) == ([], [])
    assert [each.tries for each in (await driver.store.follow_ups.take([], 8))[0]] == [1]
