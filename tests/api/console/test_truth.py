"""What the pages say of jobs and of the pool is true, and all of it can be reached."""

import json

from guestyard.types.jobs import Reason
from guestyard.types.spec import JobSpec, Limits
from tests.api.console.browser import SHARING, button, has_state, link, listed, part, shows
from tests.rig.basics import processes_with, unique_sleep, until
from tests.rig.deployment import sandboxes
from tests.rig.model_server import call, say, shell

pytestmark = SHARING

NARROW = {"viewport": {"width": 320, "height": 640}}


async def test_a_search_finds_old_jobs_and_reports_and_survives_paging_back_and_a_reload(console):
    oldest = await console.yard.final(
        await console.client.submit(script="echo okapi | rev", labels={"a": "b"})
    )
    for number in range(119):
        script = f"echo {'even' if number % 2 == 0 else 'odd'} {number}"
        limits = Limits(seconds=9, steps=9)
        spec = JobSpec(kind="script", script=script, image="ubuntu", confirm="required", limits=limits)
        job = await console.yard.store.jobs.submit(console.owner, spec)
        await console.yard.store.jobs.cancel(job.id)
    page = await console.open()
    search = page.get_by_role("searchbox")

    for words in ("OKAPI", "ipako", oldest.id, f"id:{oldest.id[:8].upper()}", "echo label:a=b"):
        await search.fill({"ipako": "project:-", "OKAPI": "label:c=d label:a=b"}.get(words, "nowhere"))
        await shows(page, "No job matches")
        await search.fill(words)
        await listed(page, oldest.script)

    await search.fill("even")
    newer, older = [[f"echo even {n}" for n in each] for each in (range(118, 18, -2), range(18, -1, -2))]
    await listed(page, *newer)
    await link(page, "Older").click()
    await listed(page, *older)
    await page.reload()
    await listed(page, *older)
    await page.locator(".jobs a").first.click()
    await has_state(page, "Cancelled")
    await page.go_back()
    await listed(page, *older)
    await page.go_back()
    await listed(page, *newer)
    assert await search.input_value() == "even"


async def test_every_page_says_that_the_only_worker_has_died(console, redeploy):
    yard = await redeploy(worker={"lease_seconds": 2}).serve(worker=False)
    worker = await yard.start_worker()
    forever, marker = unique_sleep()
    running, cancelled = [await console.client.submit(script=f"echo up; {forever}") for _ in range(2)]
    for job in (running, cancelled):
        await yard.prints(job, "up")
    page = await console.open(running)
    await has_state(page, "Running")

    worker.kill()
    third = await console.client.submit(script="echo third")
    await shows(page.get_by_role("alert"), "No worker is running")
    await has_state(page, "Stalled")
    await shows(part(page, "Timeline"), "May still be running")
    await page.goto(console.address(third))
    await shows(page.get_by_role("alert"), "No worker is running")
    assert "Starting the guest" not in await page.inner_text("main")

    await page.goto(console.address(cancelled))
    await button(page, "Cancel").click()
    await button(page, "Cancel job").click()
    await shows(page.get_by_role("alert"), "No worker is running. The stop is not confirmed")
    await yard.redis.zadd(yard.key("timers"), {f"state:{cancelled.id}": 1})
    await has_state(page, "Cancel not confirmed")
    await shows(page.get_by_role("alert"), "The cancel is not confirmed")
    await shows(part(page, "Timeline"), "May still be running")
    assert "Cut off" not in await page.inner_text("main")
    assert processes_with(marker)

    others = await console.open()
    await shows(others.locator(".jobs"), "Cancel not confirmed")
    await shows(others.locator(".jobs"), "Waiting for a worker: none is running")
    await link(others, "Pool").click()
    await shows(others, "No worker is running")
    await shows(others, "Stalled jobs")

    await yard.serve_worker()
    await shows(part(page, "Timeline"), "Cut off")
    await has_state(page, "Cancelled")
    assert not await page.get_by_role("alert").count()


async def test_the_pool_names_what_a_job_waits_for_and_who_holds_the_guests(console, redeploy):
    yard = await redeploy(instances={"lab": sandboxes(3)}, limits={"guests_per_owner": 1}).serve()
    admin, forever = yard.client("admin"), unique_sleep()[0]
    bobs = await yard.client("bob").submit(script=forever)
    first = await console.client.submit(script=forever, project="shop")
    await console.client.submit(script="echo same project", project="shop")
    await console.client.submit(script="echo over the cap")
    await yard.client("bob").submit(script="echo private")
    page = await console.open("/pool")
    queue = part(page, "Queue")

    await shows(queue, "For an earlier job on the same project to end")
    await shows(queue, "For one of the owner's other jobs to end")
    await shows(queue, "The queue has 1 more job")
    await shows(page, f"held by {console.owner}")
    await shows(page, "held by another owner")
    told = await yard.http("chat", X_Guestyard_User=console.user).get("/v1/pool")
    seen = told.text + await page.inner_text("main")
    assert not any(word in seen for word in ("bob", bobs.id, "private"))

    admins = await console.open("/pool", key="admin")
    await shows(admins, "held by bob")
    await link(part(admins, "Queue"), "echo private").wait_for()
    await admins.close()

    await admin.pause()
    await shows(page.locator(".tile", has_text="Queued"), "For an admin to resume the queue")
    await admin.drain("lab")
    await admin.resume()
    await console.client.cancel(first.id)
    await shows(page.locator(".tile", has_text="Queued"), "For an admin to resume a drained instance")


async def test_the_list_shows_a_failed_check_a_reason_in_words_and_a_deadline(console):
    for fields in ({"script": "echo checked", "checks": ["false"]}, {"script": "exit 3"}):
        await console.yard.final(await console.client.submit(**fields))
    await console.client.submit(script="echo unconfirmed", confirm="required")
    page = await console.open()

    rejected = page.locator(".jobs a", has_text="echo checked")
    await shows(rejected.locator("[data-tone=bad]"), "Not accepted")
    await shows(rejected, "Checks failed")
    await shows(page.locator(".jobs a", has_text="exit 3"), "The script failed")
    await shows(page.locator(".jobs a", has_text="To confirm"), " left")
    await page.get_by_text("echo unconfirmed").click()
    await shows(part(page, "Question"), " left), the job is cancelled.")

    reasons = [reason.value for reason in Reason]
    words = await page.evaluate(
        "async reasons => reasons.map((await import('./console/wording.js')).reasonInWords)", reasons
    )
    as_named = [
        reason
        for reason, text in zip(reasons, words, strict=True)
        if text.lower() == reason.replace("_", " ")
    ]
    assert as_named == ["asked_to_finish", "declined", "change_requested"]


async def test_all_that_the_transcript_has_of_a_burst_of_output_can_be_read(console):
    burst = "seq -f 'test %g passed' 300; echo FAILED the one; seq -f 'test %g passed' 301 900"
    # Only the output of a command that goes on running has a gap.
    steps = shell(f"({burst}) > log"), call("read_file", path="log"), shell(f"cat log; {unique_sleep()[0]}")
    job = await console.client.submit(console.model.script(*steps, say("Read.")))
    page = await console.open(job)
    await console.yard.prints(job, "test 900 passed")
    await console.client.finish(job.id)
    await shows(part(page, "Timeline"), "Asked to finish")
    assert not any("FAILED" in event["text"] for event in await console.yard.events(job, "output"))

    results = [entry for entry in (await console.client.transcript(job.id)).entries if entry.type == "result"]
    for output, result in zip(await page.locator(".output:visible").all(), results[1:], strict=True):
        await button(output, "Show all output").click()
        await shows(output, "FAILED the one")
        assert await output.locator("pre").inner_text() == result.output.rstrip()

    async with page.expect_download() as started:
        await button(page, "Download the transcript").click()
    saved = json.loads((await (await started.value).path()).read_text())
    assert [entry["output"] for entry in saved["entries"] if entry["type"] == "result"] == [
        result.output for result in results
    ]


async def test_a_check_that_the_last_round_did_not_reach_is_not_run(console):
    checks = [f"test -e fixed && {unique_sleep()[0]}", "true"]
    task = console.model.script(say("Done."), shell("touch fixed"), say("Done now."))
    job = await console.client.submit(task, checks=checks)
    page = await console.open(job)

    async def verdicts():
        return await part(page, "Checks").locator(".badge").all_inner_texts()

    await shows(part(page, "Timeline"), "touch fixed")
    await shows(page.locator(".status"), "Checking: test")
    assert await verdicts() == ["Not run", "Not run"]
    await button(page, "Finish").click()
    await button(page, "Finish now").click()
    await shows(part(page, "Report"), "Not checked")
    await shows(part(page, "Timeline"), "Check passed")
    assert await verdicts() == ["Not run", "Not run"]


async def test_a_long_report_folds_top_files_come_first_and_a_failed_download_says_why(console):
    script = "mkdir deep; (cd deep; touch $(seq 210)); echo kept > result.txt; seq 20000"
    job = await console.yard.final(await console.client.submit(script=script))
    page = await console.open(job)

    def height():
        return page.evaluate("document.documentElement.scrollHeight")

    await shows(part(page, "Files"), "11 more files")
    assert await height() < 2000
    await part(page, "Report").get_by_role("button", name="Show all").click()
    assert await height() > 20_000
    await button(page, "Show less").click()
    assert await height() < 2000
    assert await part(page, "Files").locator("li a").first.inner_text() == "result.txt"

    # The page's own readings would take the links away first.
    held = []
    await page.route(f"**/v1/jobs/{job.id}", lambda route: held.append(route))
    await until(lambda: held)
    await console.yard.redis.hdel(console.yard.key("job", job.id), "saved")
    await link(page, "result.txt").click()
    await shows(part(page, "Files").get_by_role("alert"), "The job has no files")
    assert page.url == console.address(job)


async def test_live_output_stays_selected_and_catches_up_afterwards(console):
    job = await console.client.submit(script="for n in $(seq 9999); do echo tick $n.; sleep 0.1; done")
    page = await console.open(job)
    output = page.locator(".output pre")
    await shows(output, "tick")

    await output.select_text()
    selected = await page.evaluate("getSelection().toString()")
    await console.yard.prints(job, f"tick {int(selected.split()[-1][:-1]) + 10}.")
    await console.client.cancel(job.id)
    await shows(part(page, "Timeline"), "Cancelled")
    assert await page.evaluate("getSelection().toString()") == selected

    await page.evaluate("getSelection().removeAllRanges()")
    printed = "".join(event["text"] for event in await console.yard.events(job, "output"))
    await shows(output, printed.splitlines()[-1])


async def test_a_notice_that_the_api_is_away_goes_when_it_no_longer_holds(console):
    page = await console.open("/new")
    await page.get_by_role("textbox", name="Task").fill("Anything.")
    for pattern in ("**/v1/**", "**/healthz"):
        await page.route(pattern, lambda route: route.abort())
    await button(page, "Start job").click()
    await shows(page.get_by_role("alert"), "does not answer")
    await page.unroute("**/healthz")
    await shows(page.get_by_role("alert"), "is back")

    await link(page, "Jobs").click()
    await page.locator("#offline").wait_for()
    await button(page, "Sign out").click()
    await button(page, "Sign in").wait_for()
    assert await page.locator("#offline").is_hidden()


async def test_every_page_fits_a_screen_of_320_pixels(console):
    word = "w" * 90
    failed = await console.client.submit(script=f"echo {word} > {word}", checks=[f"false {word}"])
    task = console.model.script(call("ask_user", question=word, options=[word]))
    asking = await console.client.submit(task, project="p" * 31)
    await console.client.submit(script=f"echo {word}", project="p" * 31)
    page = await console.open(failed, **NARROW)

    async def fits():
        outside = await page.evaluate(
            """[...document.querySelectorAll("header *, main *")]
                .filter((each) => !each.closest(".chips") && each.getBoundingClientRect().right > 320)
                .map((each) => each.outerHTML.slice(0, 80))"""
        )
        assert (outside, await page.evaluate("document.documentElement.scrollWidth")) == ([], 320)

    await shows(part(page, "Files"), word)
    await shows(part(page, "Report"), "Not accepted")
    await fits()
    for where, text in ((asking, "The agent asks"), ("/", "Asks:"), ("/pool", "same project")):
        await page.goto(console.address(where))
        await shows(page, text)
        await fits()

    await page.goto(console.address(f"/new?from={failed.id}"))
    await page.get_by_label("Add files").set_input_files(
        {"name": word, "mimeType": "text/plain", "buffer": b"x"}
    )
    for origin in ("A folder", "A repository"):
        await page.get_by_text(origin, exact=True).click()
        await fits()
    await button(page, "Sign out").click()
    await until(button(page, "Sign in").count)
    await fits()
