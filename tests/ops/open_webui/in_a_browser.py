"""A real Open WebUI in Chromium, as a user who is no admin. Only `make test-open-webui` runs this."""

import asyncio

import pytest
from PIL import Image
from playwright.async_api import async_playwright

from guestyard_api.chat_tool.description import arguments_schema
from tests.api.console.browser import FLAGS, button, shows
from tests.ops.open_webui.server import OpenWebUI
from tests.rig.basics import need, processes_with, unique_sleep, until
from tests.rig.deployment import secret
from tests.rig.model_server import call, repeat_result, say, shell
from tests.vmpool.screen.peer import showing

pytestmark = pytest.mark.timeout(600)

ONLY_LOOPBACK = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
UPLOADING = "form .spinner_ajPY"  # The spinner on an attachment.
QUESTION = call("ask_user", question="Which tea?", options=["green", "black"])


@pytest.fixture(scope="module")
def webui(tmp_path_factory):
    server = OpenWebUI(tmp_path_factory.mktemp("open-webui"))
    try:
        asyncio.run(until(server.is_up, 400))
        server.user_token = asyncio.run(server.set_up())
        yield server
    finally:
        server.close()


@pytest.fixture
async def yard(deploy):
    return await deploy(confirm={"pickup_seconds": 0.5}, tool={"abandon_seconds": 1}).serve()


@pytest.fixture
async def chat(webui, yard, tmp_path):
    """Opens a new chat with the tool connected in one way. The last screen is kept in the test's folder."""
    tools = await webui.connect(yard.url, secret("chat"))
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(
            executable_path=need("chromium"), args=[*FLAGS, ONLY_LOOPBACK]
        )
        page = await browser.new_page()
        page.set_default_timeout(60_000)
        await page.add_init_script(f"if (window === top) localStorage.token = '{webui.user_token}'")

        async def start(way):
            await page.goto(f"{webui.url}/?model=scripted&tools={tools.get(way, '')}")
            return page

        yield start
        await page.screenshot(path=tmp_path / "last.png")
        await browser.close()


async def send(page, text):
    await page.locator("#chat-input").fill(text)
    await page.locator("#send-message-button").click()


async def fill_in(page, title, text=None):
    dialog = page.get_by_role("dialog", name=title)
    if text:
        await dialog.get_by_role("textbox").fill(text)
    await button(dialog, "Confirm").click()


async def jobs(yard):
    return (await yard.client("admin").jobs()).jobs[::-1]


@pytest.mark.parametrize("way", ["plain", "file", "mcp"])
async def test_the_model_is_offered_exactly_one_more_tool(webui, chat, way):
    offered = []
    for page_way in (None, way):
        webui.model.requests.clear()
        page = await chat(page_way)
        await send(page, "Hello.")
        await shows(page, "CANNOT DO THAT" if page_way else "I have no such tool.")
        offered.append(webui.model.offered(webui.model.requests[0]))

    (name,) = offered[1].keys() - offered[0].keys()
    assert name == ("yard_vm_agent" if way == "mcp" else "vm_agent")
    assert list(offered[1][name]["parameters"]["properties"]) == list(arguments_schema([])["properties"])
    assert not offered[1][name]["parameters"].get("required")


async def test_the_plain_server_runs_a_job_whose_question_is_answered_in_the_chat(chat, yard, model):
    page = await chat("plain")
    await send(page, model.script(QUESTION, repeat_result))
    await shows(page, "QUESTION FROM THE AGENT: Which tea?")
    await send(page, "green")
    await shows(page, "Saw: green")
    assert [(job.state, job.owner[:5]) for job in await jobs(yard)] == [("done", "chat/")]


async def test_the_tool_file_confirms_asks_and_shows_status_and_one_screen(chat, yard, model, peer, tmp_path):
    looks = [showing(peer, colour, shell("true"), (1024, 640)) for colour in ("red", "steelblue")]
    task = model.script(*looks, QUESTION, repeat_result)
    page = await chat("file")
    await send(page, task)
    assert await page.get_by_role("dialog").get_by_role("textbox").input_value() == task
    await shows(page, "Waiting for confirmation")
    await page.screenshot(path=tmp_path / "confirm.png", animations="disabled")
    await fill_in(page, "Run this on ubuntu?")
    await shows(page.get_by_role("dialog"), "Which tea?")
    await shows(page, "Waiting for an answer")
    await fill_in(page, "The agent has a question", "green")
    await shows(page, "Saw: green")

    screen = page.frame_locator("iframe").get_by_alt_text("The guest's screen")
    await screen.screenshot(path=tmp_path / "screen.png")
    assert Image.open(tmp_path / "screen.png").convert("RGB").getpixel((100, 100)) == (70, 130, 180)
    assert await page.locator("iframe").count() == 1


async def test_the_tool_file_runs_an_edited_task_with_the_attachments(chat, yard, model, tmp_path):
    (tmp_path / "données.csv").write_text("tea,42\n")
    Image.new("RGB", (8, 8)).save(tmp_path / "shot.png")
    edited = model.script(shell("cat données.csv; head -c4 shot.png | tail -c3"), repeat_result)
    page = await chat("file")
    await page.locator("#chat-input").wait_for()
    await page.locator("input[type=file][multiple]").first.set_input_files(
        [tmp_path / "données.csv", tmp_path / "shot.png"]
    )
    await shows(page, "données.csv")
    await page.locator("form img[src*='/files/']").wait_for()
    await page.locator(UPLOADING).first.wait_for(state="detached")
    await send(page, "Read the files.")
    await fill_in(page, "Run this on ubuntu?", edited)
    await shows(page, "FINISHED")

    old, new = await jobs(yard)
    assert (old.reason, new.task, sorted(file.name for file in new.files)) == (
        "change_requested",
        edited,
        ["données.csv", "shot.png"],
    )
    assert "tea,42\nPNG" in new.report


async def test_a_long_hostile_task_stays_text_and_can_be_cancelled(chat, yard, tmp_path):
    page = await chat("file")
    await send(page, "<img src=x> ![x](x) and more words " * 100)
    dialog = page.get_by_role("dialog")
    await shows(dialog, "more lines")
    await page.screenshot(path=tmp_path / "long.png", animations="disabled")
    assert await dialog.locator("img").count() == 0
    await button(dialog, "Cancel").click()
    await shows(page, "STOPPED BY THE USER")
    assert [(job.reason, job.guest) for job in await jobs(yard)] == [("declined", None)]


@pytest.mark.parametrize(("way", "reason"), [("plain", "abandoned"), ("file", "user")])
async def test_stop_ends_the_job_and_its_command(chat, yard, model, way, reason):
    command, marker = unique_sleep()
    page = await chat(way)
    await send(page, model.script(shell(command), say("Not stopped.")))
    if way == "file":
        await fill_in(page, "Run this on ubuntu?")
        await shows(page, command)
    await until(lambda: processes_with(marker))
    await button(page, "Stop").click()

    assert (await yard.final((await jobs(yard))[0])).reason == reason
    await until(lambda: not processes_with(marker))


async def test_its_mcp_client_shows_both_forms(chat, yard, model, tmp_path):
    page = await chat("mcp")
    await send(page, model.script(QUESTION, repeat_result))
    await shows(page, "Run this on ubuntu?")
    await page.screenshot(path=tmp_path / "form.png", animations="disabled")
    await button(page, "Submit").click()
    await page.get_by_label("Your answer").fill("green")
    await button(page, "Submit").click()
    await shows(page, "Saw: green")
