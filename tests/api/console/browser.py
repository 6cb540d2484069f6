"""Debian's Chromium under Playwright, and the steps that most tests take."""

from contextlib import asynccontextmanager

from tests.rig.basics import need
from tests.rig.deployment import secret

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
PATIENCE_MS = 40_000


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

    def _on_message(self, message):
        # The console's own calls may fail, and it says so. Chromium logs those too.
        if message.type == "error" and "/v1/" not in message.location["url"]:
            self.faults.append(message.text)

    def _on_request(self, request):
        self.requests.append(request.url)
        if not request.url.startswith(("http://127.0.0.1:", "blob:")) or "secret-of-" in request.url:
            self.faults.append(f"asked for {request.url}")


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
