"""Debian's Chromium under Playwright, and the steps that most tests take."""

import json
import re
import secrets
from contextlib import asynccontextmanager

import pytest
from PIL import ImageColor

from tests.rig.basics import need, until
from tests.rig.deployment import secret

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
PATIENCE_MS = 40_000
# The `pytestmark` of a module whose tests use the `console` fixture.
SHARING = [pytest.mark.slow, pytest.mark.asyncio(loop_scope="module")]


class Browser:
    def __init__(self, launched):
        self.faults = []
        self.requests = []
        self._launched = launched

    async def open(self, url, **options):
        """A page in a profile of its own."""
        context = await self._launched.new_context(**options)
        context.set_default_timeout(PATIENCE_MS)
        context.on("weberror", lambda error: self.faults.append(error.error.stack))
        context.on("console", self._on_message)
        context.on("request", self._on_request)
        page = await context.new_page()
        await page.goto(url)
        return page

    async def signed_in(self, yard, path="/", key="alice", **options):
        page = await self.open(f"{yard.url}/#{path}", **options)
        await sign_in(page, key)
        await button(page, "Sign out").wait_for()
        return page

    async def close_pages(self):
        for context in self._launched.contexts:
            await context.close()

    def _on_message(self, message):
        # The console's own calls may fail, and it says so. Chromium logs those too.
        if message.type == "error" and not re.search("/v1/|/healthz", message.location["url"]):
            self.faults.append(message.text)

    def _on_request(self, request):
        self.requests.append(request.url)
        if not request.url.startswith(("http://127.0.0.1:", "blob:")) or "secret-of-" in request.url:
            self.faults.append(f"asked for {request.url}")


class Console:
    """One test's use of a shared browser and deployment, as a gateway's user whom no other test has."""

    def __init__(self, browser, yard, model):
        self.browser, self.yard, self.model = browser, yard, model
        self.user = secrets.token_hex(4)
        self.owner = f"chat/{self.user}"

    @property
    def client(self):
        return self.yard.client("chat", self.user)

    async def open(self, where="/", key=None, **options):
        """Signed in already. `where` is a path or a job."""
        login = {"key": secret(key or "chat"), "user": "" if key else self.user}
        stored = [{"name": "guestyard.login", "value": json.dumps(login)}]
        state = {"origins": [{"origin": self.yard.url, "localStorage": stored}]}
        return await self.browser.open(self.address(where), storage_state=state, **options)

    def address(self, where):
        return f"{self.yard.url}/#{where if isinstance(where, str) else f'/jobs/{where.id}'}"

    async def sign_in(self, page):
        await sign_in(page, "chat")
        await page.get_by_role("textbox", name="User").fill(self.user)
        await button(page, "Sign in").click()

    async def jobs(self):
        return (await self.client.jobs()).jobs

    async def started(self, page):
        """Sends the form, and gives the job that it made."""
        await button(page, "Start job").click()
        await page.wait_for_url("**/#/jobs/*")
        return await self.client.get(page.url.rpartition("/")[2])


@asynccontextmanager
async def chromium():
    # Imported here, so that collecting the quick tests does not pay for it.
    from playwright.async_api import async_playwright

    program = need("chromium")
    async with async_playwright() as playwright:
        launched = await playwright.chromium.launch(executable_path=program, args=FLAGS)
        yield Browser(launched)
        await launched.close()


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def link(scope, name):
    return scope.get_by_role("link", name=name, exact=True)


def part(page, name):
    """The timeline, or one of the cards of a job's page."""
    return page.get_by_label(name, exact=True)


async def shows(scope, text):
    await scope.get_by_text(text).first.wait_for()


async def has_state(page, label):
    await page.locator(".status .badge").get_by_text(label).wait_for()


async def sign_in(page, key):
    await page.get_by_label("Key").first.fill(secret(key))
    await button(page, "Sign in").click()


async def listed(page, *titles):
    async def look():
        return await page.locator(".jobs .title").all_inner_texts() == list(titles)

    await until(look, what=f"the list to be {titles}")


async def holds(box, text):
    async def look():
        return await box.input_value() == text

    await until(look, what=f"the box to hold {text!r}")


async def saved_by(page, control):
    """The name and the bytes of what a click on it downloads."""
    async with page.expect_download() as started:
        await control.click()
    download = await started.value
    return download.suggested_filename, (await download.path()).read_bytes()


async def link_to(console, job):
    """The job's page, as its read-only link shows it."""
    made = await console.yard.http("admin").post(f"/v1/jobs/{job.id}/link")
    return await console.browser.open(made.json()["url"])


async def take_over(page):
    """Gives the canvas, once it has the keys."""
    await button(page, "Take over").click()
    await shows(page, "You have the screen")
    return page.get_by_role("application")


async def has_colour(canvas, x, y, colour):
    read = f"canvas => [...canvas.getContext('2d').getImageData({x}, {y}, 1, 1).data].slice(0, 3)"

    async def look():
        return tuple(await canvas.evaluate(read)) == ImageColor.getrgb(colour)

    await until(look, what=f"the screen to be {colour}")
