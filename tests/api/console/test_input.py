"""Nothing that a person types or attaches is lost, and nothing starts or is answered unasked."""

import asyncio
import os
from contextlib import asynccontextmanager

import pytest

from tests.api.console.browser import SHARING, button, has_state, holds, link, part, shows
from tests.rig.basics import until
from tests.rig.git_server import make_repository
from tests.rig.model_server import call, repeat_result, say, shell
from tests.worker.saves.looking import git

pytestmark = SHARING

MIB = 2**20


def file(name, content=b"x"):
    return {"name": name, "mimeType": "text/plain", "buffer": content}


def attach(page, files):
    return page.get_by_label("Add files for the guest").set_input_files(files)


def attached(page):
    return page.locator(".attachments li > :first-child").all_inner_texts()


async def script_form(console, script):
    page = await console.open("/new")
    await page.get_by_text("Script", exact=True).click()
    await page.get_by_role("textbox", name="Script").fill(script)
    return page


async def has_uploads(console, count):
    async def look():
        return await console.yard.redis.scard(console.yard.key("uploads", console.owner)) == count

    await until(look, what=f"{count} uploads")


@asynccontextmanager
async def held_back(page, pattern):
    """Gives a future of the next such request, which goes on when the block ends."""
    held = asyncio.get_running_loop().create_future()
    await page.route(pattern, held.set_result, times=1)
    yield held
    await (await held).continue_()


async def test_signing_out_in_one_tab_signs_out_every_tab(console):
    first = await console.open()
    form, duplicate = [await first.context.new_page() for _ in range(2)]
    await form.goto(console.address("/new"))
    await duplicate.goto(console.address("/pool"))
    await duplicate.evaluate("sessionStorage.setItem('guestyard.login', localStorage['guestyard.login'])")
    await form.get_by_role("textbox", name="Task").fill("As the old user.")

    await button(first, "Sign out").click()
    for tab in (first, form, duplicate):
        await button(tab, "Sign in").wait_for()
        assert console.user not in await tab.inner_text("body")
    await duplicate.reload()
    await button(duplicate, "Sign in").wait_for()

    console.user = "another"
    await console.sign_in(form)
    assert await form.get_by_role("textbox", name="Task").input_value() == ""


async def test_the_message_box_answers_an_open_question_and_keeps_what_is_typed_meanwhile(console):
    steps = call("ask_user", question="Which?"), shell("cat list.txt"), call("ask_user", question="More?")
    job = await console.client.submit(console.model.script(*steps))
    page = await console.open(job)
    box = page.get_by_label("Reply to the agent")

    await box.fill("The red one.")
    await page.get_by_label("Attach").set_input_files(file("list.txt", b"from the file"))
    async with held_back(page, "**/answer") as answer:
        await button(page, "Send").click()
        await answer
        await box.press_sequentially(" And")
    await shows(part(page, "Question"), "More?")
    await shows(part(page, "Timeline"), "from the file")
    assert [event["text"] for event in await console.yard.events(job, "answer")] == ["The red one."]
    await holds(box, "And")
    assert await attached(page) == []
    await page.reload()
    await holds(box, "And")


async def test_a_double_click_answers_one_question(console):
    steps = [call("ask_user", question=text, options=["Yes", "No"]) for text in ("Sure?", "Really?")]
    job = await console.client.submit(console.model.script(*steps, say("Done.")))
    page = await console.open(job)
    await button(page, "Yes").hover()

    # The second half comes as late as it can: when the next question is under the pointer and takes clicks.
    await page.mouse.down()
    await page.mouse.up()
    await shows(part(page, "Question"), "Really?")
    await button(page, "Yes").click(trial=True)
    await page.mouse.down(click_count=2)
    await page.mouse.up(click_count=2)

    await button(page, "No").click()
    await has_state(page, "Done")
    assert [event["text"] for event in await console.yard.events(job, "answer")] == ["Yes", "No"]


async def test_an_answer_outlasts_a_hold_a_reload_and_its_question(console):
    job = await console.client.submit(console.model.script(call("ask_user", question="Well?"), repeat_result))
    page = await console.open(job)
    admin, box = console.yard.client("admin"), page.get_by_label("Your answer")
    await box.fill("A long thought")

    await admin.hold(job.id)
    await shows(part(page, "Question"), "On hold")
    await shows(part(page, "Not sent"), "A long thought")
    await admin.release(job.id)
    await holds(box, "A long thought")
    await page.reload()
    await holds(box, "A long thought")

    await console.client.answer(job.id, (await console.client.get(job.id)).question.id, "From elsewhere")
    await shows(part(page, "Not sent"), "A long thought")
    await button(page, "Discard").click()
    await part(page, "Not sent").wait_for(state="hidden")


@pytest.mark.parametrize("how", ["leaving", "signing out", "stopping"])
async def test_an_upload_that_is_broken_off_starts_nothing_and_loses_no_text(console, how):
    page = await script_form(console, "echo typed")
    await attach(page, [file("one"), file("two")])
    uploads = []

    async def hold_the_second(route):
        uploads.append(route)
        if len(uploads) == 1:
            await route.continue_()

    await page.route("**/v1/uploads", hold_the_second)
    await button(page, "Start job").click()
    await page.get_by_role("progressbar", name="Upload of two").wait_for()
    await until(lambda: len(uploads) == 2)
    async with page.expect_event("requestfailed", lambda request: request.url.endswith("/uploads")):
        await {
            "leaving": link(page, "Pool"),
            "signing out": button(page, "Sign out"),
            "stopping": button(page, "Stop the upload"),
        }[how].click()

    if how == "stopping":
        await page.reload()
    await has_uploads(console, 0)
    if how == "leaving":
        await page.go_back()
    elif how == "signing out":
        await console.sign_in(page)
    await holds(page.get_by_role("textbox", name="Script"), "echo typed")
    await button(page, "Start job").click()
    await shows(page.get_by_role("alert"), "one: It is no longer here")
    assert await console.jobs() == []


async def test_a_job_that_was_sent_does_not_take_over_another_page_and_leaves_no_draft(console):
    page = await script_form(console, "echo sent")
    async with page.expect_response("**/v1/jobs") as reply, held_back(page, "**/v1/jobs") as submission:
        await button(page, "Start job").click()
        await submission
        await link(page, "Pool").click()
        await shows(page, "Workers and their jobs")
    await (await reply.value).finished()

    await until(lambda: page.evaluate("sessionStorage.length == 0"))
    await link(page, "New job").click()
    assert await page.get_by_role("textbox", name="Task").input_value() == ""
    await page.go_back()
    assert page.url == console.address("/pool")


async def test_files_are_added_and_removed_and_each_fault_is_named(console, tmp_path):
    for name, content in {
        "a": b"old",
        "empty": b"",
        "b": bytes(3 * MIB),
        "c": bytes(4 * MIB),
        "d": bytes(5 * MIB),
    }.items():
        (tmp_path / name).write_bytes(content)
    page = await script_form(console, "ls; cat a empty")
    alert = page.get_by_role("alert")
    for name in ("a", "empty", "b", "c", "d"):
        await attach(page, tmp_path / name)
    await shows(page.locator(".attachments"), "over 4 MiB")
    assert await attached(page) == ["a", "empty", "b", "c", "d"]

    await button(page, "Remove d").click()
    await button(page, "Start job").click()
    await shows(alert, "c: This would take you over your quota")
    assert "/v1/" not in await alert.inner_text()
    await has_uploads(console, 3)
    await button(page, "Remove b").click()
    await has_uploads(console, 2)

    for name in ("a", "empty"):
        (tmp_path / name).write_text(f"new {name}\n")
        os.utime(tmp_path / name, (2e9, 2e9))
        await button(page, "Start job").click()
        await shows(alert, f"{name}: It has changed")
        await attach(page, tmp_path / name)
    job = await console.yard.final(await console.started(page))
    assert job.report == "a\nc\nempty\nnew a\nnew empty"
    await has_uploads(console, 3)


async def test_files_are_attached_and_removed_by_keyboard(console):
    page = await script_form(console, "ls")

    async def tab_to(target):
        for _ in range(20):
            await page.keyboard.press("Tab")
            if await target.evaluate("element => element.matches(':focus-visible')"):
                return
        raise AssertionError(f"Tab does not reach {target}")

    # Playwright starts to catch choosers without waiting for the browser, so this block opens early.
    async with page.expect_file_chooser() as chooser:
        await tab_to(page.get_by_label("Add files for the guest"))
        await page.keyboard.press("Enter")
    await (await chooser.value).set_files([file("one"), file("two")])
    for name in ("Remove one", "Start job"):
        await tab_to(button(page, name))
        await page.keyboard.press("Enter")
    await shows(part(page, "Report"), "two")
    assert [job.report for job in await console.jobs()] == ["two"]


async def test_a_refusal_is_in_the_words_of_the_form(console):
    page = await console.open("/new")
    await page.get_by_role("textbox", name="Task").fill("Anything.")
    await page.get_by_text("More options").click()

    for label, value, words in (
        ("Most seconds", "99999999", "Most seconds: this deployment allows at most"),
        ("Checks", "true\n" * 21, "Checks: there can be at most 20"),
        ("Variables", "no value", "Variables: write each as NAME=value"),
        ("Variables", "a b=c", "Variables: a variable's name"),
    ):
        await page.get_by_label(label).fill(value)
        await button(page, "Start job").click()
        await shows(page.get_by_role("alert"), words)
        await page.locator(":focus").fill("")

    for label in ("Show me a plan", "Never ask me"):
        await page.get_by_label(label).check()
    await button(page, "Start job").click()
    await shows(page.get_by_role("alert"), "approve first: this cannot go with “Never ask me a question”")


async def test_run_again_keeps_all_of_a_job_and_takes_the_change(console, tmp_path):
    (tmp_path / "data.txt").write_text("data")
    first = await console.client.submit(
        "Paint it red.",
        files=[tmp_path / "data.txt"],
        source=make_repository(tmp_path / "shop", {"a": "a"}),
        confirm="required",
        limits={"seconds": 77.5, "steps": 7, "tokens": 7000, "cost": 0.7},
        checks=["true &&\n  true"],
        setup=["echo one\necho two"],
        env={"LINES": "a\nb=c"},
        secrets={"API_KEY": "first-value"},
        labels={"team": "paint"},
        result_schema={"type": "object"},
        network="none",
        project="walls",
        plan=True,
        keep="always",
        priority="low",
    )
    page = await console.open(first)
    await page.get_by_label("what should change").fill("Blue, please")
    await button(page, "Ask for a change").click()
    await link(page, "Run again").click()
    await page.get_by_label("Secret API_KEY").fill("second-value")
    assert "second-value" not in await page.evaluate("JSON.stringify(sessionStorage)")
    second = await console.started(page)

    assert second.task == "Paint it red.\n\nWith this change: Blue, please"
    differing = {name for name, value in second if value != getattr(first, name)}
    assert differing == {"id", "task", "created_at", "question"}

    await console.client.cancel(second.id)
    await console.yard.store.uploads.forget(console.owner, first.files[0].id)
    await link(page, "Run again").click()
    await page.get_by_label("Secret API_KEY").fill("third-value")
    await button(page, "Start job").click()
    await shows(page.get_by_role("alert"), "data.txt: Its upload has expired")


IGNORES = r"*.log !keep.log /build/ .env **/cache docs/**/*.tmp [ab]?.o out/** !out/kept \#hash"
NAMES = (
    "a.log keep.log sub/keep.log sub/b.log build/x sub/build/x .env sub/.env cache/x sub/deep/cache "
    "docs/a.tmp docs/x/y/a.tmp sub/docs/a.tmp a1.o c1.o out/gone out/kept out/deep/gone #hash "
    "sub/local sub/shown.log local"
)


@pytest.mark.parametrize("index_version", [2, 4])
async def test_a_folder_goes_as_git_sees_it_with_its_history(console, tmp_path, index_version):
    long = f"{'é' * 60}/{'n' * 80}"
    shop = make_repository(
        tmp_path / "shop", {"tracked.log": "", "tool": "echo tool ran", long: "", f"{long}2": ""}
    )
    (shop / "tool").chmod(0o755)
    git(shop, "commit", "-qam", "Second")
    git(shop, "update-index", "--index-version", str(index_version))
    git(shop, "config", "remote.origin.url", "private-address")
    written = dict.fromkeys(NAMES.split(), "x") | {
        ".gitignore": IGNORES.replace(" ", " \r\n"),
        "sub/.gitignore": "local\n!shown.log\n",
    }
    for path, content in (written | {"new.sh": "#!/bin/sh\necho new ran"}).items():
        (shop / path).parent.mkdir(parents=True, exist_ok=True)
        (shop / path).write_text(content)
    (tmp_path / "outside").write_text("private")
    (shop / "untracked-link").symlink_to(tmp_path / "outside")

    page = await script_form(
        console, "./tool; ./new.sh; git log --format=%s; git remote; cat untracked-link 2>&-; true"
    )
    await page.get_by_text("A folder", exact=True).click()
    await page.get_by_label("Choose a folder").set_input_files(shop)
    await shows(page.locator(".attachments"), "with its history")
    job = await console.yard.final(await console.started(page))

    assert job.report == "tool ran\nnew ran\nSecond\nStart"
    (shop / "untracked-link").unlink()
    wanted = git(shop, "-c", "core.quotePath=false", "ls-files", "--cached", "--others", "--exclude-standard")
    assert sorted(each.path for each in (await console.client.files(job.id)).files) == sorted(
        wanted.splitlines()
    )


async def test_the_form_takes_a_repository_lists_projects_and_follows_a_job(console):
    first = await console.client.submit(script="echo $WHO > note", project="shop", env={"WHO": "first"})
    await console.yard.final(first)
    page = await script_form(console, "true")
    await page.locator("#projects option[value=shop]").wait_for(state="attached")
    await page.get_by_label("Project").fill("shop")
    await page.get_by_text("A repository", exact=True).click()
    await shows(page, "replaces this project's files")
    await page.get_by_label("Address").fill(f"{console.yard.url}/shop.git")
    await page.get_by_label("Branch, tag or commit").fill("next")
    await page.get_by_label("Token").fill("a-git-token")
    await page.get_by_text("More options").click()
    await page.get_by_label("Wait for my confirmation").check()
    cloning = await console.started(page)
    assert (cloning.source.git, cloning.source.ref) == (f"{console.yard.url}/shop.git", "next")
    assert cloning.secret_names == ["GIT_TOKEN"]

    await page.goto(console.address(f"/new?follows={first.id}"))
    await shows(page, "starts from the files and the report of")
    await page.get_by_text("Script", exact=True).click()
    await page.get_by_role("textbox", name="Script").fill("cat note; echo $WHO")
    follower = await console.yard.final(await console.started(page))
    assert (follower.follows, follower.project, follower.report) == (first.id, "shop", "first\nfirst")
