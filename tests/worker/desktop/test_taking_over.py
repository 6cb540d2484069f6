"""A person at the scripted screen of a sandbox, beside the agent."""

import asyncio
from contextlib import suppress

import pytest

from guestyard import ApiError, CallError
from guestyard.types.transcript import Call
from guestyard_worker.tools import screen
from tests.rig.basics import until
from tests.rig.model_server import call, say, shell
from tests.worker.desktop.model_view import results
from tests.worker.visits.rig import dialled, kept, viewing

pytestmark = pytest.mark.slow

UNTIL_TOLD = shell("until [ -e go ]; do sleep 0.02; done")


async def test_the_agent_waits_for_a_person_and_looks_again_before_it_acts(seeing, model, peer):
    yard = await seeing().serve()
    client = yard.client()
    clicks = [call("click", x=place, y=place) for place in (1, 2)]
    job = await client.submit(model.script(call("screenshot"), UNTIL_TOLD, *clicks, say("Done.")))

    async def has_begun(count):
        return len((await client.transcript(job.id)).every(Call)) >= count

    await until(lambda: has_begun(2))
    async with client.screen(job.id) as listener, viewing(listener) as viewer:
        await client.guest_of(job.id).run("touch go")
        await until(lambda: len(model.requests) == 3)
        await asyncio.sleep(0.5)
        viewer.type("pw")
        await until(lambda: peer.keys == [ord("p"), ord("w")])
        assert (peer.pointer, len(model.requests)) == ([], 3)

    assert (await yard.final(job)).state == "done"
    assert "a person has used the screen" in results(model.requests[3])[-1]
    assert peer.presses() == [(1, 2, 2)]
    assert "screen" in [event["way"] for event in await yard.events(job, "visit")]

    peer.pointer.clear()
    replayed = await client.replay(job.id)
    # The command lets the job end, which may come before its own answer.
    with suppress(CallError):
        await client.guest_of(replayed.id).run("touch go")
    assert ((await yard.final(replayed)).state, peer.presses()) == ("done", [(1, 2, 2)])
    assert peer.open_wires == 0


async def test_while_a_person_stays_the_agent_is_told_so_and_nothing_pictures_the_screen(
    seeing, model, peer, monkeypatch
):
    monkeypatch.setattr(screen, "TURN_SECONDS", 0.1)
    yard = await seeing().serve()
    client = yard.client()
    task = model.script(call("ask_user", question="Log in?"), call("screenshot"), shell("true"), say("Oh."))
    job = await yard.reaches(await client.submit(task), "waiting")
    pictures = len(await yard.events(job, "screenshot"))

    async with client.screen(job.id) as listener, viewing(listener):
        peer.picture.paste("red", (0, 0, 64, 48))
        await client.answer(job.id, job.question.id, "Wait.")
        assert (await yard.final(job)).state == "done"
    assert "a person is using the screen" in results(model.requests[2])[-1]
    assert len(await yard.events(job, "screenshot")) == pictures


async def test_an_outside_agent_keeps_off_too_and_only_a_model_has_to_look_again(seeing, peer, monkeypatch):
    monkeypatch.setattr(screen, "TURN_SECONDS", 0.1)
    client = (await seeing().serve()).client()

    async def click(place, **options):
        return (await guest.call("click", x=place, y=place, **options)).status

    async with client.guest() as guest, client.screen(guest.job_id) as listener:
        await guest.screenshot()
        async with viewing(listener):
            assert await click(1) == "refused"
        monkeypatch.setattr(screen, "TURN_SECONDS", 60)
        assert [await click(place, for_model=True) for place in (2, 3)] == ["refused", "ok"]
        async with viewing(listener):
            pass
        assert await click(4) == "ok"
    assert peer.presses() == [(1, 3, 3), (1, 4, 4)]


async def test_viewers_of_each_version_get_in_and_nothing_else_takes_the_screen(seeing, peer):
    yard = await seeing().serve()
    client = yard.client()
    job = await kept(client, "true")

    async with client.screen(job.id) as listener:
        async with dialled(listener) as (reader, writer):
            await reader.readexactly(12)
            writer.write(b"GET / HTTP/1.1\r\n\r\n")
            with pytest.raises(ConnectionResetError):
                await reader.read()
        assert await yard.events(job, "visit") == []
        for minor in (3, 7, 8):
            async with viewing(listener, minor) as viewer:
                viewer.type(str(minor))
                await until(lambda minor=minor: ord(str(minor)) in peer.keys)
                assert viewer.size == [64, 48]
    await until(lambda: peer.open_wires == 0)


async def test_a_guest_with_no_screen_says_so_at_once(yard):
    job = await kept(yard.client(), "true")
    with pytest.raises(ApiError, match="A sandbox has no screen") as refused:
        async with yard.client().screen(job.id):
            pass
    assert refused.value.status == 409
