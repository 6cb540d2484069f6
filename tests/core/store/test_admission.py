import random
from collections import Counter

import pytest

from guestyard.types.jobs import Question
from tests.rig.deployment import sandboxes


async def serve_all(driver, count):
    return [(await driver.finish(await driver.begin())) for _ in range(count)]


async def test_nothing_is_admitted_until_the_instance_has_been_counted(driver):
    await driver.configure(surveyed=False)
    job = await driver.submit()
    assert (job.state, job.waiting_for) == ("queued", "instance")

    await driver.survey("local", strangers=0)
    assert await driver.state(job) == "starting"


async def test_a_queued_job_names_the_cap_that_it_waits_for(driver):
    await driver.configure(
        limits={"guests": 4, "guests_per_owner": 2},
        instances={"a": sandboxes(2, ubuntu={}, rare={"max_guests": 1}), "b": sandboxes(9, other={})},
    )
    await driver.heartbeat()

    async def waits_for(*arguments, **fields):
        return (await driver.submit(*arguments, **fields)).waiting_for

    assert await waits_for("ann", "rare", project="p1") is None
    assert await waits_for("bob", "rare") == "image_cap"
    assert await waits_for("ann", "other", project="p1") == "project"
    assert await waits_for("ann", "ubuntu") is None
    assert await waits_for("ann", "other") == "owner_cap"
    assert await waits_for("bob", "ubuntu") == "instance_cap"
    assert await waits_for("bob", "other") is None, "a full cap must block only the jobs that it applies to"
    assert await waits_for("cat", "other") is None
    assert await waits_for("dan", "other") == "deployment_cap"


async def test_owners_take_turns_and_each_keeps_its_own_order(driver):
    await driver.configure(instances={"a": sandboxes(1)})
    jobs = {owner: [await driver.submit(owner) for _ in range(3)] for owner in ("ann", "bob", "cat")}
    assert (await driver.jobs.get(jobs["cat"][0].id)).queue_position == 2

    served = await serve_all(driver, 9)
    assert [job.id for job in served] == [jobs[owner][turn].id for turn in range(3) for owner in jobs]


async def test_the_owner_with_the_fewest_guests_goes_first(driver):
    await driver.configure(instances={"a": sandboxes(3)})
    for _ in range(6):
        await driver.submit("ann")
    late = await driver.submit("bob")
    assert late.queue_position == 1

    await serve_all(driver, 1)
    assert await driver.state(late) == "starting"


async def test_jobs_of_one_project_take_turns_and_a_cancelled_one_gives_up_its_place(driver):
    await driver.configure()
    first, second, third = [await driver.submit(project="shop") for _ in range(3)]
    assert (await driver.submit("bob", project="shop")).state == "starting"
    await driver.jobs.cancel(second.id)
    assert await driver.state(third) == "queued"

    await driver.jobs.cancel(first.id)
    assert await driver.state(third) == "queued", "the project is held until the guest is off"
    await driver.upkeep()
    assert await driver.state(third) == "starting"


async def test_a_job_goes_to_a_warm_guest_or_else_to_the_most_room(driver):
    await driver.configure(
        instances={"small": sandboxes(1, ubuntu={"warm": 1}), "mid": sandboxes(2), "big": sandboxes(4)}
    )
    (warm,) = await driver.upkeep()

    placed = [(await driver.submit()).guest for _ in range(4)]
    assert placed[0].id == warm.id
    assert [guest.instance for guest in placed] == ["small", "big", "big", "mid"]


async def test_warm_guests_are_refilled_within_the_cap(driver):
    await driver.configure(instances={"a": sandboxes(3, ubuntu={"warm": 2})})
    assert len(await driver.upkeep()) == 2
    await driver.submit()
    assert len(await driver.upkeep()) == 1
    await driver.submit()
    assert await driver.upkeep() == []


async def test_one_warm_guest_of_another_image_gives_way_and_its_slot_is_free_only_when_it_is_gone(driver):
    await driver.configure(instances={"a": sandboxes(2, ubuntu={"warm": 2}, other={})})
    await driver.upkeep()
    job = await driver.submit(image="other")
    await driver.store.sweep()
    assert await driver.state(job) == "queued"

    assert [guest.state for guest in await driver.upkeep()] == ["stopping"]
    assert await driver.state(job) == "starting"
    assert Counter(guest.state for guest in (await driver.guests.status()).guests) == {
        "warm": 1,
        "starting": 1,
    }


async def test_a_warm_guest_elsewhere_gives_way_under_the_deployments_cap(driver):
    await driver.configure(
        limits={"guests": 1}, instances={"a": sandboxes(2, ubuntu={"warm": 1}), "b": sandboxes(2, other={})}
    )
    await driver.upkeep()
    job = await driver.submit(image="other")
    await driver.upkeep()
    assert await driver.state(job) == "starting"


async def test_an_old_warm_guest_is_replaced(driver):
    await driver.configure(instances={"a": sandboxes(1, ubuntu={"warm": 1, "warm_seconds": 0.3})})
    (old,) = await driver.upkeep()

    assert [(guest.id, guest.state) for guest in await driver.sweep_until(driver.upkeep)] == [
        (old.id, "stopping")
    ]
    assert [guest.state for guest in await driver.upkeep()] == ["starting"]


async def test_a_lowered_cap_and_a_removed_instance_drain(driver):
    await driver.configure(instances={"a": sandboxes(2), "b": sandboxes(1, spare={"warm": 1})})
    await driver.upkeep()
    *_, third = [await driver.submit() for _ in range(3)]

    await driver.configure(instances={"a": sandboxes(1)})
    assert [(guest.instance, guest.state) for guest in await driver.upkeep()] == [("b", "stopping")]
    await serve_all(driver, 1)
    assert await driver.state(third) == "queued"
    await serve_all(driver, 1)
    assert await driver.state(third) == "starting"


async def test_guests_of_another_deployment_count_against_the_cap(driver):
    await driver.configure(instances={"a": sandboxes(2)})
    await driver.survey("a", strangers=2)
    await driver.heartbeat()
    job = await driver.submit()
    assert job.waiting_for == "instance_cap"

    await driver.survey("a", strangers=1)
    assert await driver.state(job) == "starting"


async def test_a_failed_instance_leaves_placement_and_its_jobs_without_a_guest_go_elsewhere(driver):
    await driver.configure(instances={"a": sandboxes(9), "b": sandboxes(2)})
    await driver.submit()
    running, unmade = (await driver.begin()).job, await driver.submit()
    assert unmade.guest.instance == "a"

    await driver.survey("a", problem="It is down.")
    assert (await driver.jobs.get(unmade.id)).guest.instance == "b"
    assert await driver.state(running) == "running"
    await driver.survey("a", strangers=0)
    assert (await driver.submit()).guest.instance == "a"


async def test_one_call_admits_a_bounded_number_and_sweeps_do_the_rest(driver):
    await driver.configure(surveyed=False, instances={"a": sandboxes(100)})
    *_, last = [await driver.submit() for _ in range(40)]
    await driver.survey("a", strangers=0)

    assert (await driver.guests.status()).jobs["starting"] == 32
    await driver.sweep_to(last, "starting")


@pytest.mark.slow
async def test_no_cap_is_passed_and_nothing_is_left_whatever_the_order_of_events(driver):
    await driver.configure(
        limits={"guests": 4, "guests_per_owner": 2},
        instances={"a": sandboxes(3, ubuntu={"warm": 1}, rare={"max_guests": 1}), "b": sandboxes(2)},
    )
    chance, jobs, intake = random.Random(7), [], driver.store.intake("w")

    async def submit():
        project = chance.choice([None, None, "p1"])
        jobs.append(
            await driver.submit(chance.choice("abc"), chance.choice(["ubuntu", "rare"]), project=project)
        )

    async def work():
        for delivery in await intake.read(1, 0.001):
            attempt = await intake.begin(delivery)
            if chance.random() < 0.2:
                return await attempt.guest_lost("gone")
            await attempt.record()
            if chance.random() < 0.3:
                return await attempt.ask(Question(id="q", kind="ask", text="?"))
            await driver.finish(attempt)
        return None

    async def cancel():
        await driver.jobs.cancel(chance.choice(jobs).id)

    await submit()
    for _ in range(150):
        await chance.choice([submit, work, work, cancel, driver.upkeep])()
        pool = await driver.guests.status()
        holding = [await driver.jobs.get(guest.job_id) for guest in pool.guests if guest.job_id]
        taken = Counter(key for guest in pool.guests for key in (guest.instance, guest.image))
        assert len(pool.guests) <= 4
        assert all(taken[name] <= cap for name, cap in {"a": 3, "b": 2, "rare": 1}.items())
        assert max(Counter(job.owner for job in holding).values(), default=0) <= 2
        assert max(Counter(job.owner for job in holding if job.project).values(), default=0) <= 1

    for job in jobs:
        await driver.jobs.cancel(job.id)
    while await driver.upkeep():
        pass
    assert [guest.state for guest in (await driver.guests.status()).guests] == ["warm"]
    assert await driver.redis.xlen(driver.store.backend.key("ready")) == 0
    assert not {key.split(":")[0] for key in await driver.keys()} & {
        "lane",
        "lanes",
        "turns",
        "holding",
        "project",
    }


async def test_a_job_whose_image_is_removed_fails_and_frees_its_project(driver):
    await driver.configure(instances={"a": sandboxes(0, old={})})
    stranded, behind = await driver.submit(image="old", project="shop"), await driver.submit(project="shop")
    await driver.configure(limits={"start_seconds": 0.2})

    assert "the image old" in (await driver.sweep_to(stranded, "failed")).report
    assert await driver.state(behind) == "starting"


async def test_an_instance_that_cannot_make_guests_rests_and_costs_the_job_nothing(driver):
    await driver.configure(
        instances={"big": sandboxes(9), "small": sandboxes(1)}, worker={"lease_seconds": 1}
    )
    job, intake = await driver.submit(), driver.store.intake("w")
    for instance in ("big", "small"):
        attempt = await intake.begin(*await intake.read(1, 1))
        assert attempt.guest.instance == instance
        await attempt.instance_down("No quorum.")
        await driver.survey(instance, strangers=0)

    assert [each.problem for each in (await driver.guests.status()).instances] == ["No quorum."] * 2
    assert (await driver.jobs.get(job.id)).waiting_for == "instance"
    await driver.sweep_to(job, "starting")
