import pytest

from guestyard import ApiError
from tests.rig.basics import processes_with, unique_sleep, until
from tests.rig.deployment import sandboxes


async def refusal(call):
    with pytest.raises(ApiError) as caught:
        await call
    return caught.value.status


async def test_only_an_admin_pulls_a_lever_and_only_on_what_exists(deploy):
    yard = await deploy().serve(worker=False)
    paths = (await yard.http().get("/openapi.json")).json()["paths"]
    levers = [path for path in paths if path.startswith("/v1/pool/")]
    assert len(levers) == 7
    for path in levers:
        assert (
            await yard.http().post(path.format(instance="local", guest_id="x"), json={})
        ).status_code == 403

    admin = yard.client("admin")
    missing = (
        admin.drain("nowhere"),
        admin.release_slot("0" * 12),
        admin.purge("local", "0" * 8),
        admin.drain("\0"),
    )
    assert [await refusal(call) for call in missing] == [404] * 4
    assert await refusal(admin.cancel_all()) == 422


async def test_a_pause_holds_jobs_in_the_queue_and_outlasts_a_restart(yard):
    admin = yard.client("admin")
    assert (await admin.pause()).paused
    job = await yard.client().submit(script="echo ran")
    await yard.store.configure()
    assert (await yard.client().get(job.id)).waiting_for == "paused"

    await admin.resume()
    assert (await yard.final(job)).report == "ran"


@pytest.mark.slow
async def test_a_drained_instance_finishes_its_jobs_and_gets_no_more(deploy):
    yard = await deploy(instances={"a": sandboxes(9, ubuntu={"warm": 1}), "b": sandboxes(1)}).serve()
    admin = yard.client("admin")

    async def a_is_open():
        return (await admin.pool()).guests

    # Until a has been surveyed, the first job could take b's only slot.
    await until(a_is_open)
    staying = await yard.reaches(await yard.client().submit(script="sleep 999"), "running")
    assert [each.drained for each in (await admin.drain("a")).instances] == [True, False]

    assert (staying.guest.instance, (await yard.run(script="true")).guest.instance) == ("a", "b")
    assert await admin.cancel_all(instance="b") == 0
    assert await admin.cancel_all(instance="a") == 1
    await yard.settles()
    await admin.resume("a")
    assert (await yard.run(script="true")).guest.instance == "a"


@pytest.mark.slow
async def test_all_of_one_owners_jobs_are_cancelled_and_nobody_elses(deploy):
    yard = await deploy(limits={"guests": 1}).serve()
    await yard.reaches(await yard.client().submit(script="sleep 999"), "running")
    for number in range(70):
        await yard.client().submit(script="sleep 999", confirm="never" if number % 9 else "required")
    spared = await yard.client("bob").submit(script="echo spared")

    assert await yard.client("admin").cancel_all(owner="alice") == 71
    assert (await yard.final(spared)).report == "spared"
    assert len((await yard.client().jobs(state="cancelled", limit=99)).jobs) == 71


async def test_a_released_slot_is_free_and_its_job_does_not_claim_that_the_guest_is_off(deploy):
    yard = await deploy(limits={"guests": 1}).serve(worker=False)
    await yard.store.guests.surveyed((await yard.store.guests.records())[0], "local", strangers=0)
    admin, stuck, behind = (
        yard.client("admin"),
        *[await yard.client().submit(script="true") for _ in range(2)],
    )
    assert await refusal(admin.release_slot(stuck.guest.id)) == 409

    await admin.cancel(stuck.id)
    await admin.release_slot(stuck.guest.id)
    stuck = await admin.get(stuck.id)
    assert (stuck.state, stuck.guest.state, (await admin.get(behind.id)).state) == (
        "cancelled",
        "stop_pending",
        "starting",
    )


@pytest.mark.slow
async def test_a_purge_destroys_the_guests_of_the_named_deployment_alone(deploy, tmp_path):
    shared = {"data_dir": str(tmp_path / "data"), "worker": {"lease_seconds": 2}}
    ours, *others = [await deploy(**shared).serve() for _ in range(3)]
    markers = []
    for yard in (ours, *others):
        sleep, marker = unique_sleep()
        await yard.client().submit(script=sleep)
        markers.append(await until(lambda: processes_with(marker) and marker))  # noqa: B023
    admin, doomed = ours.client("admin"), (await others[0].client().pool()).deployment

    async def foreign(count):
        return len((await admin.pool()).instances[0].foreign_deployments) == count

    await until(lambda: foreign(2))
    assert await refusal(admin.purge("local", (await admin.pool()).deployment)) == 404
    await admin.purge("local", doomed)
    await until(lambda: foreign(1))
    assert [bool(processes_with(marker)) for marker in markers] == [True, False, True]
