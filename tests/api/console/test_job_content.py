"""What a finished job has to show: its report, result, diff, images and hosts. And what follows it."""

import base64
import io

import pytest
from PIL import Image

from guestyard.types.errors import ApiError
from tests.api.console.browser import SHARING, button, link, link_to, listed, part, saved_by, shows
from tests.rig.basics import free_port
from tests.rig.model_server import say, shell

pytestmark = SHARING

REPORT = """## Findings

The **build** is `green`. See [the log](https://ci.test/log) or [this](javascript:alert(1)).

| test | seconds |
|---|--:|
| cart | 12 |

<img src="https://tracker.test/a.png" onerror="alert(1)"> ![a chart](https://tracker.test/b.png) &#x202e;
"""


def writing_image(name, size=(40, 30), mode="RGB"):
    Image.new(mode, size, "red").save(data := io.BytesIO(), "PNG")
    return f"echo {base64.b64encode(data.getvalue()).decode()} | base64 -d > '{name}'"


async def finished(console, *steps, **fields):
    task = console.model.script(*steps) if steps else None
    return await console.yard.final(await console.client.submit(task, **fields))


async def test_a_report_is_formatted_and_nothing_in_it_loads_or_runs(console):
    job = await finished(console, say(REPORT))

    for page in (await console.open(job), await link_to(console, job)):
        report = part(page, "Report")
        await report.get_by_role("heading", name="Findings", level=3).wait_for()
        assert await report.locator("strong, code, td").all_inner_texts() == ["build", "green", "cart", "12"]
        links = await report.locator("a").evaluate_all("links => links.map(each => each.href)")
        assert links == ["https://ci.test/log", "https://tracker.test/b.png"]
        for text in ('<img src="https://tracker.test/a.png"', "this (javascript:alert(1))", r"\u202e"):
            await shows(report, text)
        assert await report.locator("img").count() == await part(page, "Result").locator("pre").count() == 0
    await button(page, "Show it as written").click()
    await shows(report, "The **build** is `green`.")


async def test_a_long_report_folds_until_tab_reaches_its_link_and_the_result_has_all_of_it(console):
    steps = "".join(f"- step {number} of the work\n" for number in range(1500))
    page = await console.open(await finished(console, say(f"{steps}\n[The end](https://ci.test)")))
    report = part(page, "Report")
    await link(report, "The end").wait_for()

    assert (await report.bounding_box())["height"] < 600
    assert "step 750 " not in await report.text_content()
    assert "step 750 " in await part(page, "Result").text_content()
    await report.get_by_role("button", name="Show all").focus()
    await page.keyboard.press("Tab")
    await button(report, "Show less").wait_for()


async def test_a_report_that_is_costly_or_a_scripts_or_cannot_be_formatted_is_shown_as_it_is(console):
    deep = ">" * 100 + " **deep**"
    page = await console.open(await finished(console, say(deep)))
    await shows(part(page, "Report"), deep)
    await page.goto(console.address(await finished(console, script="echo '# __init__'")))
    await shows(part(page, "Report"), "# __init__")

    await page.route("**/report", lambda route: route.abort())
    await page.goto(console.address(await finished(console, say("**Bold**"))))
    await shows(part(page, "Report"), "**Bold**")
    await shows(part(page, "Report"), "could not be loaded")


async def test_a_result_is_shown_exactly_and_a_null_too(console):
    page = await console.open()
    for answer, text in (('{"id": 9007199254740993}', '{\n  "id": 9007199254740993\n}'), ("null", "null")):
        job = await finished(console, say(answer), result_schema={"type": ["object", "null"]})
        await page.goto(console.address(job))
        await shows(part(page, "Result"), text)
        assert await part(page, "Result").locator("pre").text_content() == text


async def test_the_diff_names_each_file_and_downloads_whole_and_a_link_gets_none(console):
    start = "echo old > edit.txt; echo bye > gone.txt; seq 50 > before.txt; touch run.sh"
    change = (
        r"printf 'new <b>\ndiff --git a/fake b/fake\n' > edit.txt; rm gone.txt; mv before.txt 'after b.txt';"
        r"chmod +x run.sh; printf '\0\1' > 'größe \"1\".bin'; seq 5000 > long.txt".replace(r"\"", '"')
    )
    job = await finished(console, script=change, follows=(await finished(console, script=start)).id)
    page = await console.open(job)
    changes = part(page, "Changes")
    await button(changes, "Show the diff").click()

    await shows(changes, "+new <b>")
    assert [text.split("\n")[0] for text in await changes.locator("li").all_inner_texts()] == [
        "after b.txt was before.txt",
        "edit.txt +2 \N{MINUS SIGN}1",
        "gone.txt deleted, +0 \N{MINUS SIGN}1",
        'größe "1".bin new, binary',
        "long.txt new, +5000 \N{MINUS SIGN}0",
        "run.sh now executable",
    ]
    assert await changes.locator("del").all_inner_texts() == ["-old", "-bye"]
    await changes.get_by_text("long.txt").click()
    await shows(changes, "2,001 more lines")
    patch = (await console.yard.http("admin").get(f"/v1/jobs/{job.id}/diff")).content
    assert await saved_by(page, button(changes, "Download the patch")) == (f"{job.id}.patch", patch)
    assert b"git bundle" in (await saved_by(page, button(changes, "Download the git bundle")))[1][:20]

    guest = await link_to(console, job)
    await shows(part(guest, "Files"), "edit.txt")
    assert await guest.locator(".changes, .prompt, .buttons").count() == 0


async def test_a_diff_of_many_megabytes_shows_its_start(console):
    page = await console.open(await finished(console, script="seq 900000 > a.txt; echo z > z.txt"))
    await button(page, "Show the diff").click()
    await shows(part(page, "Changes"), "This is only the start")
    assert await part(page, "Changes").locator("code").all_inner_texts() == ["a.txt"]


async def test_only_real_images_of_safe_types_are_shown(console):
    svg = '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"><script>alert(1)</script></svg>'
    images = [writing_image("chart #1.PNG"), writing_image("huge.png", (6000, 6000), "1")]
    script = f"{'; '.join(images)}; echo '{svg}' | tee drawing.svg > fake.png; ln -s huge.png link.png"
    job = await finished(console, script=script)

    for page in (await console.open(job), await link_to(console, job)):
        card = part(page, "Images")
        await shows(card, "huge.png: Too large to show")
        assert await card.locator("li").all_inner_texts() == [
            "chart #1.PNG",
            "fake.png: Not an image",
            "huge.png: Too large to show",
        ]
    await button(card, "chart #1.PNG").press("Enter")
    picture = page.get_by_alt_text("The image chart #1.PNG")
    assert await picture.evaluate("image => image.decode().then(() => image.naturalWidth)") == 40


async def test_the_hosts_are_shown_to_the_owner_and_not_to_a_link(console):
    host = f"127.0.0.1:{free_port()}"
    job = await finished(console, shell(f"for n in 1 2; do curl -s --noproxy '' {host}; done"), say("No."))
    page = await console.open(job)

    for text in (host, "Refused", "2 connections. It is not allowed"):
        await shows(part(page, "Hosts"), text)
    guest = await link_to(console, job)
    await shows(part(guest, "Report"), "No.")
    assert not await part(guest, "Hosts").is_visible()


async def test_a_finished_job_is_followed_up_by_its_owner_alone_and_can_be_deleted(console):
    job = await finished(console, script="echo first > note.txt")
    admin = await console.open(job, key="admin")
    await shows(part(admin, "Details"), console.owner)
    assert await link(admin, "Follow up").count() == 0
    await link(admin, "Jobs").click()
    await shows(admin.locator(".jobs"), console.owner)

    page = await console.open(job)
    await link(page, "Follow up").click()
    await page.get_by_label("Script").check()
    await page.get_by_role("textbox", name="Script").fill("cat note.txt")
    follower = await console.started(page)
    await shows(part(page, "Report"), "first")

    await button(page, "Delete").click()
    await button(page, "Keep it").click()
    assert len(await console.jobs()) == 2
    await button(page, "Delete").click()
    await button(page, "Delete job").click()
    await listed(page, job.script)
    with pytest.raises(ApiError) as refusal:
        await console.client.get(follower.id)
    assert refusal.value.status == 404
