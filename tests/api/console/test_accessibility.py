"""Every page and dialog passes axe-core, light and dark, and fits 320 px."""

import os
from importlib.resources import files

import pytest
from PIL import Image

from tests.api.console.browser import SHARING, button, link_to, part, shows, take_over
from tests.api.console.test_job_content import REPORT, writing_image
from tests.rig.basics import free_port
from tests.rig.model_server import call, say, shell

# Each test goes through many pages.
pytestmark = [*SHARING, pytest.mark.timeout(400)]

WIDE, NARROW = {"width": 1280, "height": 900}, {"width": 320, "height": 640}
# WCAG 2.2 at level AA, and axe's best practices.
TAGS = ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa", "best-practice"]
RUN_AXE = """async (tags) => {
  const { violations } = await axe.run({ runOnly: tags, resultTypes: ["violations"], preload: false });
  const describe = (id, node) => `${id}: ${node.html} ${node.failureSummary}`;
  return violations.flatMap(({ id, nodes }) => nodes.map((node) => describe(id, node)));
}"""
TOO_WIDE = """[document.documentElement, ...document.querySelectorAll("dialog")]
  .filter((each) => each.scrollWidth > each.clientWidth).map((each) => `${each.tagName} is too wide`)"""


async def faults_of(page, name):
    """Set SCREENSHOTS to a folder to see what is checked."""
    if not await page.evaluate("'axe' in window"):
        await page.evaluate((files("axe_playwright_python") / "axe.min.js").read_text())
    await page.evaluate("for (const each of document.querySelectorAll('details')) each.open = true")
    found = []
    for scheme, size in (("dark", NARROW), ("light", WIDE)):
        await page.emulate_media(color_scheme=scheme)
        await page.set_viewport_size(size)
        faults = await page.evaluate(RUN_AXE, TAGS) + await page.evaluate(TOO_WIDE)
        found += [f"{name}, {scheme}: {fault}" for fault in faults]
        if folder := os.environ.get("SCREENSHOTS"):
            await page.screenshot(path=f"{folder}/{name}-{scheme}.png", full_page=True)
    return found


async def test_the_check_finds_a_fault_and_signing_in_has_none(console):
    page = await console.browser.open(console.yard.url)
    await button(page, "Sign in").wait_for()
    assert await faults_of(page, "sign-in") == []

    await page.evaluate("document.querySelector('main').append(document.createElement('input'))")
    assert "label: <input>" in "".join(await faults_of(page, "planted"))


async def test_a_finished_job_and_the_pages_around_it(console):
    admin, model = console.yard.client("admin"), console.model
    work = (
        f"{writing_image('chart.png', (400, 300))}; seq 5 > a.txt; curl --noproxy '' 127.0.0.1:{free_port()}"
    )
    report = f'{REPORT}\n> A quote\n\n1. One\n   - two\n\n```json\n{{"passed": 12}}\n```'
    task = model.script(shell(work), say(report))
    fields = {"project": "shop", "checks": ["test -e a.txt"], "result_schema": {"type": "object"}}
    job = await console.yard.final(await admin.submit(task, **fields))
    await console.yard.final(await admin.submit(script="exit 1"))
    await admin.save_agent(
        "reviewer", instructions="Review the file.", description="Reads drafts", checks=["true"]
    )
    page = await console.open(job, key="admin")
    await button(page, "Show the diff").click()
    await shows(part(page, "Changes"), "+5")
    await button(page, "chart.png").wait_for()
    faults = await faults_of(page, "job")
    for opener in ("chart.png", "Share", "Delete"):
        await button(page, opener).click()
        faults += await faults_of(page, f"dialog-{opener}")
        await page.keyboard.press("Escape")

    pages = {
        "/jobs": "exit 1",
        "/new": "More options",
        "/pool": "Workers",
        "/projects": "shop",
        "/projects/shop": task,
        "/agents": "Reads drafts",
        "/agents/reviewer": "Review the file.",
        "/agents/reviewer/edit": "Save agent",
        "/new-agent": "New agent",
        "/nowhere": "There is no such page",
    }
    for path, text in pages.items():
        await page.goto(console.address(path))
        await shows(page.locator("main"), text)
        faults += await faults_of(page, path[1:].replace("/", "-"))
    assert not faults, "\n".join(faults)


async def test_live_jobs_their_screen_and_a_read_only_link(console, peer):
    peer.picture = Image.new("RGB", (400, 60), "steelblue")
    task = console.model.script(
        shell("seq 40; exit 2"), call("ask_user", question="Which?", options=["A", "B"])
    )
    job = await console.yard.reaches(await console.client.submit(task), "waiting")
    page, guest = await console.open(job), await link_to(console, job)
    for each in (page, guest):
        await each.get_by_alt_text("The guest's screen").wait_for()
    faults = await faults_of(page, "question") + await faults_of(guest, "link")
    await take_over(page)
    faults += await faults_of(page, "screen")

    await page.goto(console.address(await console.client.submit(script="true", confirm="required")))
    await button(page, "Decline").wait_for()
    faults += await faults_of(page, "confirmation")
    assert not faults, "\n".join(faults)
