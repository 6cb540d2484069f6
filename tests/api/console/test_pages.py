"""Signing in, the list, the form and the pool, in a real browser."""

import pytest

from tests.api.console.browser import button, has_state, link, listed, part, shows, sign_in
from tests.rig.deployment import sandboxes, secret
from tests.rig.model_server import call, calls, repeat_result, say

pytestmark = pytest.mark.slow

PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}
HOSTILE = "<img src=x onerror=alert(1)><b>bold</b> \x1b[2J \u202egnp.exe " + "w" * 150
INERT = r"<img src=x onerror=alert(1)><b>bold</b> \x1b[2J \u202egnp.exe"


async def test_a_key_is_checked_and_kept_only_as_long_as_asked_and_a_gateway_names_its_user(deploy, browser):
    yard = await deploy().serve(worker=False)
    job = await yard.client("chat", "Zoë").submit(script="echo hers")
    page = await browser.open(f"{yard.url}/#/jobs/{job.id}")

    async def new_tab_is_signed_in():
        tab = await page.context.new_page()
        await tab.goto(yard.url)
        await tab.get_by_role("heading", level=1).wait_for()
        found = await button(tab, "Sign out").count()
        await tab.close()
        return bool(found)

    for key, problem in (("nobody", "does not know this key"), ("author", "lacks the scope")):
        await sign_in(page, key)
        await shows(page, problem)
    await sign_in(page, "bob")
    await shows(page, "This page cannot be shown")
    assert not await new_tab_is_signed_in()

    await button(page, "Sign out").click()
    await sign_in(page, "chat")
    await page.get_by_role("textbox", name="User").fill("Zoë")
    await page.get_by_label("Stay signed in").check()
    await button(page, "Sign in").click()
    await shows(page, "echo hers")
    assert await new_tab_is_signed_in()

    del yard.settings.keys["chat"]
    await shows(page, "no longer knows your key")
    assert not await new_tab_is_signed_in()


async def test_the_list_is_live_filtered_and_paged_and_an_admin_sees_every_owner(deploy, browser):
    yard = await deploy().serve(worker=False)
    page = await browser.signed_in(yard)
    await shows(page, "No jobs yet")

    await yard.client("bob").submit(script="echo bob")
    first = await yard.client().submit(script="echo first")
    await listed(page, "echo first")
    await page.locator(".jobs a").focus()
    await yard.client().submit(script="echo second", confirm="required")
    await yard.client().cancel(first.id)
    await listed(page, "echo second", "echo first")
    await shows(page.locator(".jobs a:focus"), "Cancelled")

    await page.get_by_role("searchbox").fill("FIRST")
    await listed(page, "echo first")
    await page.get_by_role("searchbox").fill("echo")
    await link(page, "To confirm").click()
    await listed(page, "echo second")

    for number in range(50):
        await yard.client().submit(script=f"echo {number}")
    admin = await browser.signed_in(yard, key="admin")
    await link(admin, "Older").click()
    await listed(admin, "echo second", "echo first", "echo bob")
    await shows(admin, "bob · ubuntu")


async def test_a_refused_form_keeps_its_input_and_a_lost_reply_makes_no_second_job(deploy, browser):
    yard = await deploy(models={}, files={"upload_mb": 1}).serve(worker=False)
    page = await browser.signed_in(yard, "/new")
    await page.get_by_text("Script", exact=True).click()
    await page.get_by_role("textbox", name="Script").fill("echo one\necho two")
    await page.get_by_label("Project").fill("Not a name")
    await button(page, "Start job").click()
    await shows(page.get_by_role("alert"), "lower-case letters")
    await page.locator("[name=project]:focus").fill("a-name")

    files = page.get_by_label("Add files for the guest")
    await files.set_input_files({"name": "big", "mimeType": "text/plain", "buffer": bytes(2**20 + 1)})
    await button(page, "Start job").click()
    await shows(page.get_by_role("alert"), "big: It is over 1 MiB")
    await button(page, "Remove big").click()

    async def lose_the_reply(route):
        await route.fetch()
        await route.abort()

    await page.route("**/v1/jobs", lose_the_reply, times=1)
    await button(page, "Start job").click()
    await shows(page.get_by_role("alert"), "does not answer")
    await button(page, "Start job").click()
    await has_state(page, "Queued")

    [job] = (await yard.client().jobs()).jobs
    assert (job.script, job.project) == ("echo one\necho two", "a-name")


async def test_the_pool_is_shown_against_its_caps(deploy, browser):
    yard = await deploy(instances={"lab": sandboxes(3, ubuntu={"max_guests": 1})}).serve()
    page = await browser.signed_in(yard, "/pool")
    await shows(page, "0 of 3")

    running, _ = [await yard.client().submit(script="sleep 600") for _ in range(2)]
    await shows(page.locator(".gauge", has_text="ubuntu"), "1 of 1")
    await shows(page.locator(".tile", has_text="Queued"), "1")
    await yard.client("admin").pause()
    await shows(page, "has paused the queue")
    await link(page, f"Job {running.id[:8]}").click()
    await has_state(page, "Running")


async def test_a_job_is_run_answered_and_cancelled_by_keyboard_alone(yard, model, browser):
    task = model.script(call("ask_user", question="First?"), call("ask_user", question="Second?"))
    page = await browser.open(yard.url)
    keys = page.keyboard

    async def tab_to(target):
        await target.wait_for()
        for _ in range(30):
            if await target.evaluate("element => element.matches(':focus-visible')"):
                return
            await keys.press("Tab")
        raise AssertionError(f"Tab does not reach {target}")

    async def enter(target, text="", key="Enter"):
        await tab_to(target)
        await keys.type(text)
        await keys.press(key)

    await enter(page.get_by_label("Key").first, secret("strict"))
    await enter(link(page.get_by_role("main"), "New job"))
    await enter(page.get_by_role("textbox", name="Task"), task, "Control+Enter")
    await enter(button(page, "Run"))
    await enter(page.get_by_label("Your answer"), "By keys", "Control+Enter")
    await shows(part(page, "Question"), "Second?")
    await shows(part(page, "Timeline"), "By keys")
    await enter(button(page, "Cancel"))
    await keys.press("Escape")
    await keys.press("Enter")
    await enter(button(page, "Cancel job"))
    await has_state(page, "Cancelled")


async def test_hostile_text_stays_text_and_fits_a_phone_in_light_and_dark(yard, model, browser):
    progress = r"printf '\033[31m10%%\r100%%\033[0m\n\033]0;title\007<i>out</i>\n'"
    task = model.script(
        calls(
            ("shell", {"command": progress}),
            ("write_file", {"path": "<u>a", "content": "x"}),
            (HOSTILE, {}),
            ("shell", {"command": {"toString": 1}}),
        ),
        call("ask_user", question=HOSTILE, options=[HOSTILE]),
        say(HOSTILE),
        task=HOSTILE,
    )
    job = await yard.client().submit(task, labels={HOSTILE[:99]: HOSTILE[:99]})
    page = await browser.signed_in(yard, **PHONE)

    async def stays_inert(scope):
        await shows(scope, INERT)
        assert await page.locator("main :is(b, i, u, img[src=x])").count() == 0
        assert not {"\x1b", "\u202e"} & set(await page.inner_text("body") + await page.title())
        assert await page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]

    await stays_inert(page.locator(".jobs"))
    await page.locator(".jobs a").tap()
    await stays_inert(part(page, "Question"))
    await button(page, f"{INERT} {'w' * 150}").tap()
    await stays_inert(part(page, "Report"))
    await shows(part(page, "Files"), "<u>a")
    assert await page.locator(".output pre").first.inner_text() == "100%\n<i>out</i>"
    assert [event["text"] for event in await yard.events(job, "answer")] == [HOSTILE]

    background = "getComputedStyle(document.body).backgroundColor"
    light = await page.evaluate(background)
    await page.emulate_media(color_scheme="dark")
    assert await page.evaluate(background) != light


async def test_an_idle_tab_asks_seldom_and_a_hidden_one_gives_up_its_connection(yard, model, browser):
    task = model.script(call("ask_user", question="Well?"), repeat_result)
    job = await yard.reaches(await yard.client().submit(task), "waiting")
    page = await browser.open("about:blank")
    await page.clock.install()
    await page.goto(f"{yard.url}/#/jobs/{job.id}")
    await sign_in(page, "alice")
    await shows(part(page, "Timeline"), "Well?")

    async def requests_in_two_minutes():
        before = len(browser.requests)
        for _ in range(120):
            await page.clock.run_for(1000)
        return browser.requests[before:]

    def set_hidden(hidden):
        return page.evaluate(
            """value => {
                Object.defineProperty(document, "hidden", {value, configurable: true});
                document.dispatchEvent(new Event("visibilitychange"));
            }""",
            hidden,
        )

    assert 1 <= len(await requests_in_two_minutes()) <= 25
    async with page.expect_event("requestfailed", lambda request: request.url.endswith("/events")):
        await set_hidden(True)
    asked = await requests_in_two_minutes()
    assert len(asked) <= 4
    assert not any(url.endswith("/events") for url in asked)

    await yard.client().answer(job.id, job.question.id, "While you were away")
    await set_hidden(False)
    await shows(part(page, "Timeline"), "While you were away")
