"""The owner's ways into a guest from the console: a command, and the screen."""

import asyncio

import pytest
from PIL import Image

from tests.api.console.browser import (
    SHARING,
    button,
    has_colour,
    has_state,
    holds,
    link_to,
    part,
    shows,
    take_over,
)
from tests.rig.basics import processes_with, unique_sleep, until
from tests.vmpool.screen.peer import counted, raw, rectangle, resize, update

pytestmark = SHARING

SHIFT, CONTROL, ALT, TAB, ENTER, ESCAPE, DELETE = 0xFFE1, 0xFFE3, 0xFFE9, 0xFF09, 0xFF0D, 0xFF1B, 0xFFFF


async def test_a_command_runs_in_a_kept_guest_and_can_be_stopped_after_a_reload(console):
    job = await console.client.submit(script="echo kept > note.txt", keep="always")
    page = await console.open(await console.yard.reaches(job, "waiting"))
    box, (forever, marker) = part(page, "Command"), unique_sleep()
    await button(page, "Show the diff").click()

    await box.fill("rev note.txt | tee turned.txt; exit 3")
    await box.press("Enter")
    await shows(part(page, "Timeline"), "tpek")
    await shows(page, "It ended with exit code 3")
    await holds(box, "")
    await button(page, "Compare again").click()
    await shows(part(page, "Changes"), "+tpek")

    await box.fill(forever)
    await button(page, "Run command").click()
    await until(lambda: processes_with(marker))
    await holds(box, "")
    await box.fill("echo next")
    await page.reload()
    await box.press("Enter")
    await shows(page, "The last command is still running")
    await button(page, "Stop").click()
    await shows(page, "It was stopped.")
    assert not processes_with(marker)
    await holds(box, "echo next")

    guest = await link_to(console, job)
    await shows(part(guest, "Report"), "Report")
    assert await guest.locator("form").count() == 0


async def test_a_command_runs_beside_a_live_script_and_the_box_goes_when_the_job_ends(console):
    job = await console.client.submit(script="until [ -e go ]; do sleep 0.1; done")
    page = await console.open(job)

    opener = page.get_by_text("Run a command in the guest")
    await opener.wait_for()
    await opener.press("Enter")
    await page.keyboard.press("Tab")
    await page.keyboard.type("touch go\n")

    await has_state(page, "Done")
    await part(page, "Command").wait_for(state="hidden")


async def test_the_owner_clicks_and_types_on_the_screen_while_the_agent_keeps_off(console, peer):
    peer.picture = Image.new("RGB", (1400, 100), "red")
    job = await console.client.submit(manual=True)
    guest = console.client.guest_of(job.id)
    await guest.screenshot()
    page = await console.open(job)
    canvas = await take_over(page)
    await has_colour(canvas, 5, 5, "red")
    peer.picture = Image.new("RGB", (2000, 200), "#123456")
    await has_colour(canvas, 1999, 199, "#123456")
    # The agent's own tool, which waits for as long as a person has the screen.
    agents = asyncio.create_task(guest.call("press_keys", keys="z"))
    await shows(part(page, "Timeline"), "press_keys z")

    box = await canvas.bounding_box()
    await canvas.click(position={"x": box["width"] / 4, "y": box["height"] / 2})
    await canvas.click(button="right")
    await page.mouse.wheel(0, 100)
    await until(lambda: len(peer.presses()) == 3)
    quarter, half, y = (pytest.approx(each, abs=3) for each in (500, 1000, 100))
    assert peer.presses() == [(1, quarter, y), (4, half, y), (16, half, y)]
    for key in ("a", "Shift+B", "Control+c", "Tab", "Escape", "F8"):
        await page.keyboard.press(key)
    assert await page.evaluate("document.activeElement.textContent") == "Give it back"
    await page.get_by_label("Text to type").fill("né")
    await button(page, "Type").click()
    await shows(page, "has no key for “é”")
    await page.get_by_label("Text to type").fill("x!")
    for name in ("Type", "Enter", "Ctrl+Alt+Del"):
        await button(page, name).click()
    assert not agents.done()
    await button(page, "Give it back").click()

    await agents
    on_the_screen = [ord("a"), SHIFT, ord("B"), CONTROL, ord("c"), TAB, ESCAPE]
    below_it = [ord("x"), SHIFT, ord("!"), ENTER, CONTROL, ALT, DELETE]
    assert peer.keys == [*on_the_screen, *below_it, ord("z")]
    watcher = await link_to(console, job)
    await watcher.get_by_alt_text("The guest's screen").wait_for()
    assert await button(watcher, "Take over").count() == 0


async def test_a_screen_that_misbehaves_or_ends_says_so_and_is_given_back(console, peer):
    job = await console.client.submit(manual=True)
    await console.client.guest_of(job.id).screenshot()
    page = await console.open(job)
    faults = {
        "cannot be shown": resize(5000, 5000),
        "lies outside it": update(raw(Image.new("RGB", (8, 8)), 60, 0)),
        "far more than was asked for": update(rectangle(0, 0, 1, 1, 6, b"\x7f\xff\xff\xff")),
        "a broken picture": update(rectangle(0, 0, 1, 1, 6, counted(b"no zlib"))),
    }
    for why, answer in faults.items():
        # Only now is the page sure to be the one that gets it.
        await take_over(page)
        peer.answers = [answer]
        await shows(page.get_by_role("dialog"), why)
        await button(page, "Close").click()

    canvas = await take_over(page)
    peer.answers = [update(raw(Image.new("RGB", (8, 8), "#fedcba"), 4, 4)), b""]
    await has_colour(canvas, 5, 5, "#fedcba")
    await console.client.cancel(job.id)
    await button(page.get_by_role("dialog"), "Close").wait_for()
    assert await page.get_by_role("dialog").get_by_role("alert").inner_text()
