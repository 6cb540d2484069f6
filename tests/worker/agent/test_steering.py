import asyncio
import io

import pytest
from PIL import Image

from tests.rig.basics import processes_with, until
from tests.rig.gate import Gate
from tests.rig.model_server import HANG, repeat_result, say, shell
from tests.worker.agent.rig import Held, last_said, models, refusal, said
from tests.worker.desktop.model_view import images


def echo(request):
    return say(f"Heard: {last_said(request)}")


async def test_a_message_and_its_image_reach_the_next_step(deploy, model):
    yard = await deploy(models=models(model, vision=True)).serve()
    gate, photo = Gate(), io.BytesIO()
    Image.new("RGB", (4000, 2000), "red").save(photo, "JPEG")
    job = await yard.client().submit(model.script(shell(gate.command), shell("cat notes.txt"), repeat_result))
    await yard.prints(job, "begun")
    sent = [("photo.jpg", photo.getvalue()), ("notes.txt", b"from the owner")]
    files = [(await yard.http().post("/v1/uploads", files={"file": file})).json()["id"] for file in sent]
    await yard.client().tell(job.id, "Make it <b>this</b> red.", files=files)
    await gate.open()

    assert (await yard.final(job)).report == "Saw: from the owner"
    text = last_said(model.requests[1])[0]["text"]
    assert text == "Make it <b>this</b> red.\n\n[Now in the project folder: photo.jpg, notes.txt]"
    assert [Image.open(io.BytesIO(png)).size for png in images(model.requests[1])] == [(1280, 640)]
    assert [event["role"] for event in await yard.events(job, "message")] == ["user"]


@pytest.mark.slow
async def test_a_message_that_comes_during_the_final_answer_or_the_checks_is_read(yard, model):
    answer, gate = Held(say("Done.")), Gate()
    check = f"test -e runs || {{ {gate.command}; }}"
    job = await yard.client().submit(model.script(answer, echo, echo), checks=[check])
    await until(lambda: answer.asked)
    await yard.client().tell(job.id, "One.")
    answer.release()
    await until(lambda: processes_with(gate.marker))
    await yard.client().tell(job.id, "Two.")
    await gate.open()

    assert (await yard.final(job)).report.startswith("Heard: Two.")
    assert said(model.requests[-1])[1:] == ["One.", "Two."]
    assert await refusal(yard.client().tell(job.id, "Three.")) == 409


@pytest.mark.slow
async def test_every_message_that_races_the_end_is_either_read_or_refused(yard, model):
    async def race(delay):
        job, accepted = await yard.client().submit(model.script(say("Done."))), []
        await yard.reaches(job, "running", "stopping", "done")
        for number in range(4):
            await asyncio.sleep(delay)
            reply = await yard.http().post(f"/v1/jobs/{job.id}/messages", json={"text": f"m{number}"})
            assert reply.status_code in (200, 409)
            accepted += [f"m{number}"] * reply.is_success
        assert (await yard.final(job)).report == "Done."
        assert " ".join(said(model.requests_for(job.task)[-1])[1:]).split() == accepted

    await asyncio.gather(*(race(n / 200) for n in range(6)))


@pytest.mark.slow
async def test_a_message_during_the_last_call_is_refused_and_a_cancel_owns_up_to_an_unread_one(yard, model):
    last = Held(say("So far."))
    limited = await yard.client().submit(model.script(shell("true"), last), limits={"steps": 1})
    hanging = await yard.client().submit(model.script(HANG))
    await until(lambda: last.asked and model.hanging)
    assert await refusal(yard.client().tell(limited.id, "More.")) == 409
    last.release()

    once = yard.http(Idempotency_Key="a")
    for _ in range(2):
        assert (await once.post(f"/v1/jobs/{hanging.id}/messages", json={"text": "Hi."})).is_success
    report = (await yard.final(await yard.client().cancel(hanging.id))).report
    assert report.endswith("before the agent had read the owner's last message.")


@pytest.mark.slow
async def test_only_the_owner_steers_and_only_a_task(yard, model):
    job = await yard.client().submit(model.script(HANG))
    script = await yard.client().submit(script="sleep 1000")

    assert await refusal(yard.client("bob").tell(job.id, "Hi.")) == 404
    assert await refusal(yard.client("bob").finish(job.id)) == 404
    assert await refusal(yard.client().tell(job.id, " ")) == 422
    assert await refusal(yard.client().tell(job.id, "Hi.", files=["nothing"])) == 422
    assert await refusal(yard.client().tell(script.id, "Hi.")) == 409


async def test_what_would_make_an_unattended_job_wait_is_refused_at_once(yard):
    assert await refusal(yard.client().submit("Do it.", unattended=True, plan=True)) == 422
    assert await refusal(yard.client().submit("Do it.", unattended=True, confirm="required")) == 422
    assert await refusal(yard.client("strict").submit("Do it.", unattended=True)) == 422
