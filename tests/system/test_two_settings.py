"""Real processes with two settings files, as in a rolling change."""

from contextlib import aclosing

import pytest

from guestyard_cli.commands.doctor import examine
from tests.rig.basics import until
from tests.rig.deployment import sandboxes
from tests.rig.model_server import say


@pytest.mark.slow
async def test_a_job_waits_out_an_old_worker_at_its_start_and_at_a_hand_over(deploy, model):
    yard = deploy()
    old = await yard.start_worker()
    yard.configure(
        models={"new": {"base_url": model.url, "name": "scripted"}},
        instances={"local": sandboxes(), "added": sandboxes(extra={})},
    )
    await yard.serve(worker=False)
    client = yard.client()
    task = await client.submit(model.script(say("Done.")), model="new")
    script = await client.submit(script="echo up; sleep 999", image="extra")

    assert (await yard.run(script="echo meanwhile")).report == "meanwhile"
    assert (await client.get(task.id)).status.endswith("one with the model new in its settings")
    new = await yard.start_worker()
    assert ((task := await yard.final(task)).state, task.attempts) == ("done", 1)

    await yard.prints(script, "up")
    new.popen.terminate()
    await new.exited()
    await until(lambda: yard.redis.exists(yard.key("passed")))
    assert (await client.get(script.id)).status.endswith("one with the image added/extra in its settings")
    await yard.serve_worker()

    async def taken_over():
        return (await client.get(script.id)).attempts == 2

    await until(taken_over)
    await client.cancel(script.id)
    assert (await yard.final(script)).report == "The job was cancelled."
    assert len(old.records("attempt_started")) == 1


@pytest.mark.slow
async def test_old_caps_come_back_with_a_roll_back_and_not_with_a_late_restart(deploy):
    yard = deploy(limits={"guests": 9}, worker={"lease_seconds": 3})
    await yard.store.configure()
    yard.configure(limits={"guests": 2})
    new = await yard.start_api()
    await until(lambda: yard.redis.exists(yard.key("processes")))
    yard.configure(limits={"guests": 9})
    old = await yard.start_worker()

    assert (await old.logged("settings_not_in_force"))["differing"] == ["limits"]
    pool = await yard.client().pool()
    assert (pool.max_guests, pool.processes_with_other_settings) == (2, 1)
    async with aclosing(examine(yard.settings, None)) as findings:
        finding = await anext(each async for _, each in findings if "in force" in each.detail)
    assert ("differ from those in force in: limits" in finding.detail, bool(finding.fix)) == (True, True)

    new.kill()
    await old.logged("settings_back_in_force")
    assert (await yard.store.guests.status()).max_guests == 9
