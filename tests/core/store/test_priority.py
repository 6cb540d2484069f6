"""A job's priority orders its owner's own queue, and nothing else."""

from tests.rig.deployment import sandboxes


async def order_of_starts(driver, jobs):
    """Lets the jobs in, and cancels each as it starts. `jobs` is by name."""
    names, order = {job.id: name for name, job in jobs.items()}, []
    await driver.store.levers.resume()
    while starting := (await driver.jobs.page(state="starting")).jobs:
        order += sorted(names[job.id] for job in starting)
        for job in starting:
            await driver.jobs.cancel(job.id)
        await driver.upkeep()
    assert not [key for key in await driver.keys() if key.startswith(("lane", "turns"))]
    return order


async def paused(driver, **instances):
    await driver.configure(instances=instances or {"a": sandboxes(1, ubuntu={}, big={})})
    await driver.store.levers.pause()


async def test_an_owners_jobs_start_by_priority_and_then_in_order_and_say_so(driver):
    await paused(driver)
    names = ["low 1", "normal 1", "high 1", "low 2", "high 2", "normal 2", "high 3"]
    jobs = {name: await driver.submit(priority=name.split()[0]) for name in names}
    await driver.jobs.cancel(jobs.pop("high 3").id)
    expected = ["high 1", "high 2", "normal 1", "normal 2", "low 1", "low 2"]

    assert [(await driver.jobs.get(jobs[name].id)).queue_position for name in expected] == [1, 2, 3, 4, 5, 6]
    assert await order_of_starts(driver, jobs) == expected


async def test_owners_take_turns_whatever_their_priorities(driver):
    await paused(driver)
    asked = {"ann 1": "low", "ann 2": "low", "bob 1": "high", "bob 2": "high"}
    jobs = {name: await driver.submit(name[:3], priority=priority) for name, priority in asked.items()}

    assert await order_of_starts(driver, jobs) == ["ann 1", "bob 1", "ann 2", "bob 2"]


async def test_priority_counts_across_the_images_that_share_a_slot(driver):
    await paused(driver)
    jobs = {
        "ann low": await driver.submit(priority="low"),
        "bob": await driver.submit("bob", "big"),
        "ann high": await driver.submit(image="big", priority="high"),
    }

    assert await order_of_starts(driver, jobs) == ["ann high", "bob", "ann low"]


async def test_a_turn_at_one_instance_does_not_pass_another_owner_at_the_next(driver):
    await paused(driver, a=sandboxes(1), b=sandboxes(1, big={}))
    jobs = {
        "ann low": await driver.submit(priority="low"),
        "bob": await driver.submit("bob", "big"),
        "ann high": await driver.submit(image="big", priority="high"),
    }

    assert await order_of_starts(driver, jobs) == ["ann low", "bob", "ann high"]


async def test_the_jobs_of_a_project_keep_their_order(driver):
    await paused(driver)
    jobs = {
        "first": await driver.submit(project="shop", priority="low"),
        "second": await driver.submit(project="shop", priority="high"),
        "other": await driver.submit(),
    }

    assert await order_of_starts(driver, jobs) == ["other", "first", "second"]
