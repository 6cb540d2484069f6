"""The terminal and the chat tool pass on what keeps a job from going on."""

from guestyard.common.tasks import background
from guestyard_cli.display import follow, render
from tests.rig.basics import until
from tests.rig.chat import Chat


async def test_a_followed_job_shows_its_obstacle_as_it_changes(deploy, capsys, monkeypatch):
    monkeypatch.setattr(follow, "LOOK_SECONDS", 0.02)
    yard, printed = await deploy(worker={"lease_seconds": 3600}).serve(worker=False), []
    await yard.store.guests.surveyed((await yard.store.guests.records())[0], "local", strangers=0)
    job = await yard.client().submit(script="true")

    def shows(text):
        return until(lambda: printed.append(capsys.readouterr().err) or text in "".join(printed))

    async with background(follow.Follower(yard.client(), job.id).to_the_end()):
        await shows("Waiting for a worker: none is running")
        render.print_jobs(await yard.client().jobs())
        assert "starting (no_worker)" in capsys.readouterr().out
        assert "Starting the guest" not in "".join(printed)
        await yard.store.intake("w").renew([], 1)
        await shows("Starting the guest")


async def test_the_chat_model_is_told_the_obstacle(deploy):
    yard = await deploy(tool={"wait_seconds": 0.05}).serve(worker=False)
    said = await Chat(yard).start("Count to three.")
    assert said.startswith("STILL WORKING:")
    assert "waiting for a worker: none is running" in said
