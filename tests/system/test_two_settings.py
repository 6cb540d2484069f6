"""Real processes with two settings files, as in a rolling change."""

import pytest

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
