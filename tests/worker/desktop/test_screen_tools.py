"""Jobs on a sandbox that has been given a scripted screen."""

import asyncio
import base64
import io
import json
import shutil

import pytest
from PIL import Image

from guestyard_vmpool.screen import session
from guestyard_worker.service import WorkerService
from tests.rig.basics import until
from tests.rig.model_server import call, calls, repeat_result, say, shell
from tests.vmpool.screen.peer import showing
from tests.worker.desktop.model_view import images, results

SCREEN_TOOLS = {"screenshot", "click", "drag", "scroll", "type_text", "press_keys"}
LOOK = call("screenshot")


def offered(request):
    return {tool["function"]["name"]: tool["function"] for tool in request["tools"]}


async def test_a_screenshot_follows_all_results_of_its_step_and_only_its_owner_can_fetch_it(
    seeing, model, peer
):
    yard = await seeing().serve()
    task = model.script(calls(("screenshot", {}), ("shell", {"command": "echo hi"})), say("Seen."))
    job = await yard.run(task)

    request = model.requests[-1]
    roles = [message["role"] for message in request["messages"][2:]]
    assert roles == ["assistant", "tool", "tool", "assistant", "user"]
    assert set(offered(request)) > SCREEN_TOOLS
    (png,) = images(request)
    assert Image.open(io.BytesIO(png)).tobytes() == peer.picture.tobytes()
    assert (job.report, len(peer.wires), peer.open_wires) == ("Seen.", 1, 0)

    (event,) = await yard.events(job, "screenshot")
    for url in (event["url"], f"/v1/jobs/{job.id}/screenshot"):
        response = await yard.http().get(url)
        assert (response.headers["Content-Type"], response.content) == ("image/png", png)
        assert (await yard.http("bob").get(url)).status_code == 404
        assert (await yard.http(None).get(url)).status_code == 401
    assert (await yard.http().get(url, params={"id": "0" * 32})).status_code == 404
    assert (await yard.http().get(url, params={"id": "../x"})).status_code == 422
    in_redis = json.dumps(await yard.events(job)) + (await yard.client().transcript(job.id)).model_dump_json()
    assert base64.b64encode(png[:9]).decode() not in in_redis


@pytest.mark.slow
async def test_positions_in_a_scaled_screenshot_are_mapped_back_even_by_the_next_attempt(seeing, model, peer):
    yard = await seeing().serve()
    peer.picture = Image.new("RGB", (1920, 1080))
    acts = calls(
        ("click", {"x": 640, "y": 360.2, "button": "right", "count": None}),
        ("scroll", {"x": 1279, "y": 719, "direction": "down", "amount": 2}),
        ("drag", {"x": 0, "y": 0, "to_x": 100, "to_y": 200}),
    )
    task = model.script(LOOK, call("ask_user", question="Go?"), acts, say("Done."))
    job = await yard.reaches(await yard.client().submit(task), "waiting")
    await yard.client().answer(job.id, job.question.id, "yes")

    assert (await yard.final(job)).attempts == 2
    assert [Image.open(io.BytesIO(png)).size for png in images(model.requests[-1])] == [(1280, 720)] * 2
    assert peer.presses()[:4] == [(4, 960, 540), (16, 1919, 1079), (16, 1919, 1079), (1, 0, 0)]
    assert peer.pointer[-2:] == [(1, 150, 300), (0, 150, 300)]


@pytest.mark.slow
async def test_input_that_would_go_astray_is_refused_with_the_reason(seeing, model, peer):
    yard = await seeing().serve()
    resized = showing(peer, "red", calls(("screenshot", {}), ("click", {"x": 1, "y": 1})), size=(80, 60))
    task = model.script(
        LOOK,
        calls(
            ("click", {"x": 64, "y": 0}), ("press_keys", {"keys": "a hyper+x"}), ("type_text", {"text": "é"})
        ),
        resized,
        say("Gave up."),
    )
    await yard.run(task)

    _, outside, unknown_key, no_clipboard, _, stale = results(model.requests[-1])
    assert "64,0 is outside the 64x48 screenshot" in outside
    assert "there is no key 'hyper'" in unknown_key
    assert "clipboard could not be set" in no_clipboard
    assert "the screen's size has changed" in stale
    assert peer.pointer == peer.keys == []


@pytest.mark.slow
async def test_a_click_cut_off_by_a_hand_over_is_not_repeated(seeing, model, peer, monkeypatch):
    yard = await seeing().serve(worker=False)
    peer.on_input = lambda: monkeypatch.setattr(session, "LOOK_SECONDS", 600)
    async with WorkerService(yard.settings, yard.store).running():
        job = await yard.client().submit(model.script(call("click", x=5, y=6), repeat_result))
        await until(peer.presses)
    await yard.serve_worker()

    job = await yard.final(job)
    assert "may have happened" in job.report
    assert (job.attempts, peer.presses(), len(images(model.requests[-1]))) == (2, [(1, 5, 6)], 1)


@pytest.mark.slow
async def test_the_agent_is_told_when_a_drop_has_cut_its_typing_off(seeing, model, peer):
    yard = await seeing().serve()
    peer.on_input = peer.drop
    job = await yard.run(model.script(call("type_text", text="abc"), repeat_result))

    assert "may have happened" in job.report
    assert peer.keys == [ord("a")]


@pytest.mark.slow
async def test_a_secrets_mark_is_typed_as_its_value(seeing, model, peer):
    yard = await seeing().serve()
    task = model.script(call("type_text", text="[secret:PASSWORD]"), repeat_result)

    job = await yard.run(task, secrets={"PASSWORD": "swordfish"})

    assert (job.report, "".join(map(chr, peer.keys))) == ("Saw: Typed.", "swordfish")


async def test_a_click_is_pressed_and_released_in_one_write(seeing, model, peer):
    yard = await seeing().serve()
    peer.on_input = peer.drop
    await yard.run(model.script(call("click", x=5, y=6, count=2), repeat_result))

    # This guest has no X11, so after a first move the clicks go through the tablet.
    assert peer.pointer == [(0, 5, 6), (0, 5, 6), (1, 5, 6), (0, 5, 6)]


@pytest.mark.slow
async def test_old_screenshots_leave_the_context_all_at_once_and_before_any_text(seeing, model, peer):
    yard = await seeing(context_tokens=10_000).serve()
    await yard.run(model.script(*(showing(peer, (red, 0, 0), LOOK) for red in range(6)), say("Done.")))

    reds = [[Image.open(io.BytesIO(png)).getpixel((0, 0))[0] for png in images(r)] for r in model.requests]
    assert reds == [[], [0], [0, 1], [0, 1, 2], [0, 1, 2, 3], [4], [4, 5]]
    assert len(results(model.requests[-1])) == 6


@pytest.mark.slow
async def test_with_a_text_only_model_people_get_screenshots_and_the_report_says_so(yard, model, peer):
    changed = showing(peer, "red", shell("true"))
    job = await yard.run(model.script(shell("true"), LOOK, changed, showing(peer, "lime", say("Opened."))))

    assert (
        job.report == "Opened.\n\nNote: the agent could not see the screen, because its model is text-only."
    )
    assert not SCREEN_TOOLS & set(offered(model.requests[0]))
    assert "cannot see" in model.requests[0]["messages"][0]["content"]
    assert not images(model.requests[-1])
    assert len(await yard.events(job, "screenshot")) == 3
    newest = await yard.http().get(f"/v1/jobs/{job.id}/screenshot")
    assert Image.open(io.BytesIO(newest.content)).getpixel((0, 0)) == (0, 255, 0)


@pytest.mark.slow
async def test_a_guest_without_a_desktop_offers_no_screen(seeing, model):
    yard = await seeing().serve()
    job = await yard.run(model.script(LOOK, repeat_result))

    assert "There is no tool named screenshot" in job.report
    assert "shell" not in offered(model.requests[0])["shell"]["parameters"]["properties"]
    response = await yard.http().get(f"/v1/jobs/{job.id}/screenshot")
    assert (response.status_code, "desktop = true" in response.json()["detail"]) == (404, True)


async def test_a_screen_that_does_not_work_fails_the_call_and_not_the_job(seeing, model, peer):
    yard = await seeing().serve()
    peer.opening = b"Not a VNC server."
    job = await yard.run(model.script(LOOK, repeat_result))

    assert (job.state, job.attempts) == ("done", 1)
    assert "Error: The VNC server does not speak RFB" in job.report


@pytest.mark.slow
async def test_a_blob_store_that_does_not_work_loses_the_picture_and_not_the_click(
    seeing, model, peer, tmp_path
):
    (tmp_path / "taken").write_text("not a folder")
    yard = await seeing(blobs={"folder": str(tmp_path / "taken")}).serve()
    job = await yard.run(model.script(LOOK, call("click", x=1, y=1), repeat_result))

    assert [event["status"] for event in await yard.events(job, "tool_result")] == ["failed", "ok"]
    assert "Done. There is no screenshot. The blob store is not available" in job.report


@pytest.mark.slow
async def test_a_damaged_or_missing_blob_never_reaches_the_model(seeing, model, peer):
    yard = await seeing().serve()
    job = await yard.client().submit(model.script(LOOK, call("ask_user", question="Go?"), say("Done.")))
    job = await yard.reaches(job, "waiting")
    (stored,) = (yard.settings.data_dir / "blobs").rglob("*.png")
    stored.write_bytes(stored.read_bytes()[:50])
    await yard.client().answer(job.id, job.question.id, "yes")
    await yard.final(job)

    assert [len(images(request)) for request in model.requests] == [0, 1, 0]
    shutil.rmtree(yard.settings.data_dir / "blobs")
    response = await yard.http().get(f"/v1/jobs/{job.id}/screenshot")
    assert (response.status_code, "[blobs]" in response.json()["detail"]) == (404, True)


@pytest.mark.slow
async def test_screenshots_are_removed_once_their_job_has_expired_and_not_before(seeing, model, peer):
    yard = await seeing(retention={"job_seconds": 0.5}).serve()
    task = model.script(LOOK, call("ask_user", question="Go?"))
    live, over = await asyncio.gather(
        *[yard.reaches(await yard.client().submit(task), "waiting") for _ in "ab"]
    )
    folder = yard.settings.data_dir / "blobs" / yard.settings.namespace / "jobs"
    assert {path.name for path in folder.iterdir()} == {live.id, over.id}

    await yard.client().cancel(over.id)
    await until(lambda: not (folder / over.id).exists())
    assert (await yard.http().get(f"/v1/jobs/{live.id}/screenshot")).status_code == 200


@pytest.mark.slow
async def test_a_replay_repeats_screen_calls(seeing, model, peer):
    yard = await seeing().serve()
    task = model.script(LOOK, call("click", x=5, y=6), call("press_keys", keys="x"), say("Done."))
    again = await yard.final(await yard.client().replay((await yard.run(task)).id))

    assert (again.state, again.steps) == ("done", 3)
    assert (peer.presses(), peer.keys) == ([(1, 5, 6)] * 2, [ord("x")] * 2)


async def test_a_windows_guest_gets_its_own_prompt_and_a_choice_of_shell(yard, model, lease_as):
    lease_as(os="windows")
    await yard.run(model.script(shell("echo hi", shell="cmd"), shell("echo hi", shell="zsh"), say("Done.")))

    tool = offered(model.requests[0])["shell"]
    assert "disposable Windows machine" in model.requests[0]["messages"][0]["content"]
    assert "PowerShell 5.1" in tool["description"]
    assert tool["parameters"]["properties"]["shell"] == {"type": "string", "enum": ["powershell", "cmd"]}
    # The sandbox's runner is a Linux one, so its refusal shows that the choice reached it.
    reached, unknown = results(model.requests[-1])
    assert reached.startswith("Error:")
    assert "cmd" in reached
    assert "shell: Input should be 'powershell' or 'cmd'" in unknown


@pytest.mark.slow
async def test_the_owner_of_a_manual_job_sees_the_screen_and_clicks_on_it(yard, peer):
    peer.picture = Image.new("RGB", (1920, 1080))
    async with yard.client().guest() as guest:
        assert Image.open(io.BytesIO(await guest.screenshot())).size == (1280, 720)
        clicked = await guest.call("click", x=640, y=360)
        assert (clicked.status, peer.presses()) == ("ok", [(1, 960, 540)])
        assert (await guest.picture(clicked)).startswith(b"\x89PNG")
