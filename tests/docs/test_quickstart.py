"""Follows docs/quickstart.md in a fresh copy of the checkout: its commands in one shell, then a browser."""

import os
import re
import shutil
import signal
import subprocess
from contextlib import suppress
from itertools import pairwise

import pytest

from tests.api.console.browser import button, chromium, has_state, link, shows
from tests.docs.pages import files, tokens
from tests.rig.basics import ROOT, free_port, need, processes_in, until
from tests.rig.deployment import Process, clean_environment
from tests.rig.model_server import say, shell

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

PAGE = ROOT / "docs/quickstart.md"
# The headings of the parts that only some readers follow. Every reader runs the commands of all other parts.
CLONE, WHEEL = {"From the clone"}, {"From a wheel"}
MODEL, NO_MODEL = {"Name the model", "With a model"}, {"Without a model"}
OPTIONAL = CLONE | WHEEL | MODEL | NO_MODEL | {"Start a server"}


def commands(chosen):
    blocks, heading = {}, None
    for before, token in pairwise(tokens(PAGE)):
        if before.type == "heading_open":
            heading = token.content
        elif token.type == "fence":
            blocks[heading] = blocks.get(heading, "") + token.content
    assert set(blocks) >= OPTIONAL
    return "".join(text for heading, text in blocks.items() if heading in chosen or heading not in OPTIONAL)


def named(label):
    """A label that the page tells the reader to look for."""
    assert f"**{label}**" in PAGE.read_text()
    return label


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """Shared, so that `make setup` installs only once."""
    need("bwrap"), need("redis-server"), need("make")
    copy = tmp_path_factory.mktemp("tour") / "guestyard"
    for file in files():
        (copy / file.relative_to(ROOT)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, copy / file.relative_to(ROOT))
    return copy


@pytest.fixture
def tour(checkout):
    folder = checkout.with_name("guestyard-tour")
    yield folder
    for pid in processes_in(folder):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    shutil.rmtree(folder, ignore_errors=True)


async def watch_a_job(url, key, kind, text):
    async with chromium() as browser:
        page = await browser.open(url)
        await page.get_by_label(named("Key")).first.fill(key)
        await button(page, named("Sign in")).click()
        await link(page, named("New job")).first.click()
        if kind == "Script":
            await page.get_by_text(kind, exact=True).first.click()
        await page.get_by_role("textbox", name=named(kind)).fill(text)
        await button(page, named("Start job")).click()
        await page.wait_for_url("**/#/jobs/*")
        await shows(page, "Counted 1")
        await has_state(page, named("Done"))
        await shows(page, "Counted 10" if kind == "Script" else "I counted to ten.")
    assert browser.faults == []


@pytest.mark.parametrize(
    "chosen", [CLONE | MODEL, WHEEL | MODEL, CLONE | NO_MODEL], ids=["clone", "wheel", "no-model"]
)
async def test_a_reader_gets_a_fixed_repository_and_watches_a_job(checkout, tour, model, tmp_path, chosen):
    task, script = re.findall(r"type\s+`(.+?)`", PAGE.read_text())
    model.script(shell("sed -i 's/.1:.//' shop.py"), say("It skipped a price."), task="Fix the failing test.")
    model.script(shell(script), say("I counted to ten."), task=task)
    port = free_port()
    environment = clean_environment(
        GUESTYARD_API__PORT=str(port), GUESTYARD_INSTANCES__LOCAL__IMAGES__UBUNTU__NETWORK="none"
    )
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    typed = commands(chosen).replace("http://127.0.0.1:11434/v1", model.url)
    typed = typed.replace("guestyard demo\n", "command -v guestyard\nguestyard demo\n")
    # With a trap, bash waits for the command that Ctrl-C stops, and ends with its status.
    terminal = Process(
        ["bash", "-ec", f"trap : INT\n{typed}"],
        tmp_path / "terminal",
        cwd=checkout,
        env=environment,
        start_new_session=True,
    )
    try:
        await until(
            lambda: "console is at" in terminal.log.read_text() or terminal.popen.poll() is not None, 480
        )
        said = terminal.log.read_text()
        assert f"The console is at http://127.0.0.1:{port}" in said, said
        assert ("/guestyard-env/bin/guestyard" in said) == (chosen > WHEEL)
        assert "1229 primes below 10000" in said
        assert "\n+    return sum(prices)\n" in said
        changes = subprocess.check_output(["git", "status", "--short"], cwd=tour / "shop", text=True)
        assert changes == " M shop.py\n"

        kind, text = ("Task", task) if chosen > MODEL else ("Script", script)
        await watch_a_job(f"http://127.0.0.1:{port}", (tour / "data/key").read_text(), kind, text)

        os.killpg(terminal.popen.pid, signal.SIGINT)
        assert await terminal.exited() == 0, terminal.log.read_text()
    finally:
        with suppress(ProcessLookupError):
            os.killpg(terminal.popen.pid, signal.SIGKILL)
        terminal.popen.wait()
