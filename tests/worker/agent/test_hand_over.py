import itertools

import pytest

from guestyard.types.transcript import Compaction
from tests.rig.basics import processes_with, until
from tests.rig.gate import Gate
from tests.rig.model_server import HANG, call, repeat_result, say, shell
from tests.worker.agent.rig import models, said

pytestmark = pytest.mark.slow


def hangs_once(reply):
    tries = itertools.count()
    return lambda request: reply(request) if next(tries) else HANG


@pytest.fixture
async def crashing(deploy, model):
    yard = deploy(
        worker={"lease_seconds": 2}, models=models(model, context_tokens=4000), agent={"helpers": 1}
    )
    await yard.serve(worker=False)
    worker = await yard.start_worker()

    async def crash():
        worker.kill()
        await yard.serve_worker()

    yard.crash = crash
    return yard


async def test_a_helper_goes_on_from_where_it_was(crashing, model):
    helper = model.script(shell("ls"), hangs_once(repeat_result))
    job = await crashing.client().submit(
        model.script(shell("touch a"), call("delegate", task=helper), repeat_result)
    )
    await until(lambda: model.hanging)
    await crashing.crash()

    job = await crashing.final(job)
    assert (job.report, job.attempts, job.steps) == ("Saw: Saw: a", 2, 5)
    _, cut_off, again = model.requests_for(helper)
    assert again == cut_off


async def test_a_check_runs_once_and_the_model_is_not_asked_again(crashing, model):
    gate = Gate()
    job = await crashing.client().submit(model.script(say("Done.")), checks=["echo x >> runs", gate.command])
    await until(lambda: processes_with(gate.marker))
    await crashing.crash()
    await gate.open()

    job = await crashing.final(job)
    assert (job.acceptance, job.attempts, len(model.requests)) == ("accepted", 2, 1)
    assert job.check_results[1].output == "begun\nruns: 2"


async def test_just_after_a_compaction_the_same_request_is_sent_again(crashing, model):
    last = hangs_once(lambda request: say("Done."))

    def step(request):
        return last(request) if "left out here" in str(said(request)) else shell("seq $$ 9000")

    job = await crashing.client().submit(model.script(step))
    await until(lambda: model.hanging)
    await crashing.crash()

    assert ((await crashing.final(job)).attempts, model.requests[-1]) == (2, model.requests[-2])
    assert len((await crashing.client().transcript(job.id)).every(Compaction)) == 1
