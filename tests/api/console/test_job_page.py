"""A job from start to end, in a real browser."""

import io
import signal
import zipfile

import pytest
from PIL import Image

from tests.api.console.browser import button, has_state, link, part, saved_by, shows
from tests.rig.basics import processes_with, unique_sleep, until
from tests.rig.model_server import call, may_call, repeat_result, say, shell

pytestmark = pytest.mark.slow


async def downloaded(page, name):
    return await saved_by(page, link(part(page, "Files"), name))


async def test_a_task_is_submitted_confirmed_watched_answered_checked_and_downloaded(
    deploy, model, browser, tmp_path
):
    yard = await deploy().serve()
    task = model.script(
        shell("cat menu.txt"),
        call("ask_user", question="Which drink?", options=["tea", "coffee"]),
        lambda request: shell(f"echo {request['messages'][-1]['content']} > 'my order.txt'"),
        say("Ordered."),
    )
    (tmp_path / "menu.txt").write_text("Only hot drinks")
    page = await browser.signed_in(yard, "/new")

    await page.get_by_role("textbox", name="Task").fill(task)
    await page.get_by_label("Add files for the guest").set_input_files(tmp_path / "menu.txt")
    await page.get_by_text("More options").click()
    await page.get_by_label("Checks").fill("grep coffee 'my order.txt'\n\n")
    await page.get_by_label("Wait for my confirmation").check()
    await button(page, "Start job").click()

    await shows(part(page, "Question"), task)
    assert await yard.guests() == {"local": []}
    await button(page, "Run").click()
    await shows(part(page, "Timeline"), "Only hot drinks")
    await button(page, "coffee").click()

    await shows(part(page, "Report"), "Ordered.")
    await shows(part(page, "Report"), "Accepted")
    await shows(part(page, "Checks"), "Passed")
    await shows(part(page, "Timeline"), "Check passed")
    assert await downloaded(page, "my order.txt") == ("my order.txt", b"coffee\n")
    _, archive = await downloaded(page, "Download all")
    assert any(name.endswith("my order.txt") for name in zipfile.ZipFile(io.BytesIO(archive)).namelist())


async def test_output_streams_until_the_job_is_cancelled(yard, browser):
    forever, marker = unique_sleep()
    job = await yard.client().submit(script=f"seq -f 'line %g.' 30; {forever}")
    page = await browser.signed_in(yard, f"/jobs/{job.id}")
    output = page.locator(".output")

    await shows(output, "line 30.")
    assert "line 1." not in await output.inner_text()
    await button(page, "Show 30 lines").click()
    await shows(output, "line 1.")

    await button(page, "Cancel").click()
    await button(page, "Keep going").click()
    assert (await yard.client().get(job.id)).state == "running"
    await button(page, "Cancel").click()
    await button(page, "Cancel job").click()
    await has_state(page, "Cancelled")
    await shows(part(page, "Timeline"), "Cut off")
    assert processes_with(marker) == []


async def test_a_page_shows_each_line_once_across_an_api_that_is_killed_and_one_that_stops(deploy, browser):
    yard = deploy()
    api = await yard.start_api()
    await yard.serve_worker()
    job = await yard.client().submit(script="for n in $(seq 9999); do echo tick $n.; sleep 0.1; done")
    page = await browser.signed_in(yard, f"/jobs/{job.id}")
    offline = page.locator("#offline")

    async def printed():
        return "".join(event["text"] for event in await yard.events(job, "output")).splitlines()

    await shows(page.locator(".output"), "tick")
    await page.locator(".output button").click()
    for number in (signal.SIGKILL, signal.SIGTERM):
        api.signal(number)
        await api.exited()
        await offline.wait_for()
        missed = f"tick {len(await printed()) + 2}."
        await yard.prints(job, missed)
        api = await yard.start_api()
        await shows(page.locator(".output"), missed)
        await offline.wait_for(state="hidden")

    await button(page, "Cancel").click()
    await button(page, "Cancel job").click()
    await shows(part(page, "Timeline"), "Cancelled")
    assert (await page.locator(".output pre").inner_text()).splitlines() == await printed()


async def test_a_job_is_steered_and_then_asked_to_finish(yard, model, browser):
    def obey(request):
        heard = any("Use metric units" in str(message["content"]) for message in request["messages"])
        return shell(f"echo heard={heard}; sleep 0.2") if may_call(request) else say("Half done.")

    job = await yard.client().submit(model.script(obey))
    page = await browser.signed_in(yard, f"/jobs/{job.id}")

    await page.get_by_label("Tell the agent").fill("Use metric units")
    await button(page, "Send").click()
    await shows(part(page, "Timeline"), "Use metric units")
    await shows(part(page, "Timeline"), "heard=True")
    assert await page.get_by_label("Tell the agent").input_value() == ""

    await button(page, "Finish").click()
    await button(page, "Finish now").click()
    await shows(part(page, "Report"), "Half done.")
    await shows(page.locator(".status"), "Asked to finish")


async def test_a_plan_is_approved_after_a_hold_and_a_failed_check_is_shown(yard, model, browser):
    task = model.script(say("First this, then that."), say("All done."))
    job = await yard.client().submit(task, plan=True, checks=["echo broken; false"])
    await yard.client("admin").hold(job.id)
    page = await browser.signed_in(yard, f"/jobs/{job.id}")

    await shows(part(page, "Question"), "An operator holds")
    assert await part(page, "Question").get_by_role("button").count() == 0
    await yard.client("admin").release(job.id)
    await shows(part(page, "Question"), "First this, then that.")
    await button(page, "Approve").click()

    await shows(part(page, "Report"), "Not accepted: checks failed")
    await shows(part(page, "Checks"), "Failed")
    await shows(page.locator(".output"), "broken")


async def test_a_confirmation_is_sent_back_or_declined_and_the_job_can_be_run_again(deploy, browser):
    yard = await deploy().serve(worker=False)
    job = await yard.client("strict").submit(script="echo one")
    page = await browser.signed_in(yard, f"/jobs/{job.id}", "strict")

    await page.get_by_label("what should change").fill("Say two")
    await button(page, "Ask for a change").click()
    await shows(page.locator(".status"), "Change requested")
    await shows(part(page, "Report"), "Say two")

    await link(page, "Run again").click()
    assert await page.get_by_role("textbox", name="Script").input_value() == "echo one"
    await button(page, "Start job").click()
    await button(page, "Decline").click()
    await shows(page.locator(".status"), "Declined")
    assert job.id not in page.url


async def test_typing_a_change_pushes_the_deadline_back_and_keeps_what_was_typed(deploy, browser):
    yard = await deploy(confirm={"pickup_seconds": 600}).serve(worker=False)
    job = await yard.client().submit(script="echo one", confirm="if_watched")
    page = await browser.signed_in(yard, f"/jobs/{job.id}")
    await shows(part(page, "Question"), ", the job runs.")

    async def question():
        return (await yard.client().get(job.id)).question

    async def is_seen():
        return (await question()).seen

    await until(is_seen)
    before = (await question()).deadline
    async with page.expect_response("**/typing"):
        await page.get_by_label("what should change").press_sequentially("Say two")
    assert (await question()).deadline > before
    assert await page.get_by_label("what should change").input_value() == "Say two"

    await yard.redis.zadd(yard.key("timers"), {f"state:{job.id}": 1})
    await shows(part(page, "Details"), "went ahead when nobody answered")
    await shows(page.locator(".status"), "a worker: none is running")


async def test_a_shared_link_shows_the_live_job_its_screen_and_its_files_and_no_control(
    yard, model, browser, peer
):
    peer.picture = Image.new("RGB", (64, 48), "red")
    task = model.script(shell("echo hi > note.txt"), call("ask_user", question="Go on?"), repeat_result)
    job = await yard.reaches(await yard.client().submit(task), "waiting")
    owner = await browser.signed_in(yard, f"/jobs/{job.id}")
    await button(owner, "Share").click()
    await button(owner, "Make a link").click()
    url = await owner.get_by_role("textbox", name="Link").input_value()
    await button(owner, "Close").click()

    guest = await browser.open(url)
    await shows(part(guest, "Question"), "Go on?")
    for page in (owner, guest):
        picture = page.get_by_alt_text("The guest's screen")
        await until(lambda picture=picture: picture.evaluate("image => image.naturalWidth == 64"))
    assert await guest.locator("form, .buttons").count() == 0

    await owner.get_by_label("Your answer").fill("Yes, please")
    await button(owner, "Answer").click()
    await shows(part(guest, "Report"), "Yes, please")
    assert await downloaded(guest, "note.txt") == ("note.txt", b"hi\n")

    await guest.goto(url.replace(job.id, (await yard.client().submit(script="true")).id))
    await shows(guest, "This link is not valid")


async def test_a_release_is_linked_only_if_its_address_is_a_web_address(deploy, browser):
    yard = await deploy().serve(worker=False)
    job = await yard.client().cancel((await yard.client().submit(script="true")).id)
    page = await browser.signed_in(yard)

    for url, links in ((f"{yard.url}/release", 1), ("javascript:alert(1)", 0)):
        await yard.redis.hset(yard.key("job", job.id), "release_url", url)
        await page.goto(f"{yard.url}/#/jobs/{job.id}?links={links}")
        await shows(part(page, "Report"), "Open the release")
        assert await page.locator(f'a[href="{url}"]').count() == links


async def test_a_kept_job_shows_its_report_until_it_is_finished(yard, browser):
    page = await browser.signed_in(yard, "/new")
    await page.get_by_label("Script").check()
    await page.get_by_role("textbox", name="Script").fill("echo broke; exit 3")
    await page.get_by_text("More options").click()
    await page.get_by_label("Keep the guest").select_option("on_failure")
    await button(page, "Start job").click()

    await shows(part(page, "Report"), "broke")
    await shows(part(page, "Question"), "If nobody uses it by")
    await button(page, "Finish").click()
    await button(page, "Finish job").click()
    await has_state(page, "Failed")
