"""The pages for projects and saved agents."""

import io
import zipfile

from tests.api.console.browser import SHARING, button, has_state, holds, link, part, saved_by, shows
from tests.rig.deployment import secret
from tests.rig.model_server import repeat_result, say, shell

pytestmark = SHARING


async def test_a_projects_files_are_found_and_downloaded_and_it_is_deleted_once_idle(console):
    script = "mkdir src; for n in $(seq 250); do echo $n > src/$n.txt; done; echo top > 'a #?%.txt'"
    job = await console.yard.final(await console.client.submit(script=script, project="shop"))
    page = await console.open("/projects")
    await page.get_by_role("link", name="shop").click()

    await shows(page, "These are the first 200 of 251 files")
    await link(part(page, "Newest jobs"), job.script).wait_for()
    assert await saved_by(page, button(page, "a #?%.txt")) == ("a #_%.txt", b"top\n")
    await page.get_by_label("Find a file").fill("SRC/99")
    assert await saved_by(page, button(page, "src/99.txt")) == ("99.txt", b"99\n")
    name, zipped = await saved_by(page, button(page, "Download all"))
    assert (name, zipfile.ZipFile(io.BytesIO(zipped)).read("src/250.txt")) == ("shop.zip", b"250\n")
    assert job.saved.commit.encode() in (await saved_by(page, button(page, "Download the git bundle")))[1]
    await link(page, "Start a job on it").click()
    await holds(page.locator("[name=project]"), "shop")
    await page.go_back()

    busy = await console.client.submit(script="sleep 600", project="shop")
    await button(page, "Delete").click()
    await button(page, "Delete project").click()
    await shows(page.get_by_role("dialog"), "A job on this project is queued or running")
    await console.yard.final(await console.client.cancel(busy.id))
    await button(page, "Delete project").click()
    await shows(page, "No projects yet")


async def test_an_admin_sees_whose_a_project_is_and_others_do_not_see_it(console, tmp_path):
    for client, text in ((console.client, "theirs"), (console.yard.client("admin"), "own")):
        await console.yard.final(await client.submit(script=f"echo {text} > a.txt", project="twin"))
    admin, bob = console.yard.client("admin"), console.yard.http("bob")
    assert [each.path for each in (await admin.project_files("twin", owner=console.owner)).files] == ["a.txt"]
    await admin.download_project_file("twin", "a.txt", tmp_path / "a", owner=console.owner)
    await admin.download_project_zip("twin", tmp_path / "z", owner=console.owner)
    assert (tmp_path / "a").read_bytes() == zipfile.ZipFile(tmp_path / "z").read("a.txt") == b"theirs\n"
    assert (await console.yard.http("admin").get("/v1/projects/twin/files/none")).status_code == 404
    for route in ("files", "files.zip", "files/a.txt"):
        url = f"/v1/projects/twin/{route}"
        replies = await bob.get(url), await bob.get(url, params={"owner": console.owner})
        assert [reply.status_code for reply in replies] == [404, 403]

    page = await console.open("/projects", key="admin")
    await page.get_by_role("link", name=f"twin {console.owner}").click()
    await shows(page, f"Owned by {console.owner}")
    assert await link(page, "Start a job on it").count() == 0
    assert await saved_by(page, button(page, "a.txt")) == ("a.txt", b"theirs\n")
    await button(page, "Delete").click()
    await button(page, "Delete project").click()
    await page.get_by_role("heading", name="Projects").wait_for()
    assert [each.owner for each in (await admin.projects(all_owners=True)).projects] == ["admin"]


async def test_an_agent_is_made_run_and_deleted(console, tmp_path):
    admin = console.yard.client("admin")
    await admin.save_agent("taken", instructions="Stay.")
    page = await console.open("/agents", key="admin")
    await link(page, "New agent").click()
    await page.locator("[name=name]").fill("taken")
    await page.get_by_label("Instructions").fill("Read the file.")
    await page.get_by_label("delegate").uncheck()
    await page.get_by_text("What its author lends").click()
    await page.locator("[name=secrets]").fill("TOKEN=a-long-secret-value")
    assert "a-long-secret" not in await page.evaluate("JSON.stringify(sessionStorage)")
    await button(page, "Save agent").click()
    await shows(page, "Name: there is an agent of this name already")
    await page.locator("[name=name]").fill("reader")
    await button(page, "Save agent").click()
    await shows(page.get_by_role("alert"), "secrets lend the author's access")
    await page.get_by_label("Run as its author").check()
    await button(page, "Save agent").click()

    await shows(part(page, "Settings"), "TOKEN")
    agent = await admin.agent("reader")
    assert (agent.instructions, "delegate" in agent.tools, "shell" in agent.tools) == (
        "Read the file.",
        False,
        True,
    )
    (tmp_path / "draft.md").write_text("Once upon a time")
    await page.get_by_role("textbox", name="Message", exact=True).fill(
        console.model.script(shell("cat draft.md"), repeat_result)
    )
    await page.get_by_label("Attach").set_input_files(tmp_path / "draft.md")
    await button(page, "Run agent").click()
    await shows(part(page, "Report"), "Once upon a time")

    await page.goto(console.address("/agents/reader"))
    await button(page, "Delete").click()
    await button(page, "Delete agent").click()
    await page.get_by_role("link", name="taken admin · Stay.").wait_for()
    assert await page.get_by_role("link", name="reader").count() == 0


async def test_an_edit_changes_only_what_was_touched_and_overwrites_no_later_version(console):
    admin = console.yard.client("admin")
    before = await admin.save_agent(
        "full",
        instructions="Old.\n",
        description="Has everything",
        image="ubuntu",
        tools=["read_file", "shell"],
        limits={"seconds": 60.5, "steps": 5, "tokens": 1000},
        checks=["test -e a &&\n\ntest -e b"],
        result_schema={"type": "object"},
        plan=True,
        run_as_author=True,
        source={"git": "https://git.test/a.git", "ref": "main"},
        env={"TEXT": "two\nlines"},
        network="none",
        secrets={"TOKEN": "a-long-secret-value"},
    )
    page = await console.open("/agents/full", key="admin")
    await link(page, "Edit").click()
    await page.get_by_role("textbox", name="Instructions").fill("New.")
    await page.reload()
    await button(page, "Save agent").click()
    await shows(part(page, "Instructions"), "New.")
    changed = {name for name, value in await admin.agent("full") if value != getattr(before, name)}
    assert changed == {"instructions", "version", "updated_at"}

    await link(page, "Edit").click()
    await page.get_by_label("Delete its secrets").check()
    await admin.save_agent("full", instructions="Meanwhile.", run_as_author=True)
    await button(page, "Save agent").click()
    await shows(page, "has been changed or deleted since you began")
    await button(page, "Start over").click()
    await holds(page.get_by_role("textbox", name="Instructions"), "Meanwhile.")
    await page.get_by_label("Delete its secrets").check()
    await button(page, "Save agent").click()
    await shows(part(page, "Instructions"), "Meanwhile.")
    assert (await admin.agent("full")).secret_names == []


async def test_a_key_runs_an_agent_that_is_shared_with_it_and_cannot_enter_its_guest(console, redeploy):
    caller = {"secret": secret("caller"), "scopes": ["jobs:run", "agents:run:lent"]}
    yard = await redeploy(keys={"caller": caller}).serve()
    await yard.client("admin").save_agent("lent", instructions="Private.", run_as_author=True, plan=True)
    await shows(await console.open("/agents"), "No agents for this key")

    page = await console.open("/agents", key="caller")
    await page.get_by_role("link", name="lent").click()
    await page.get_by_role("textbox", name="Message", exact=True).fill(console.model.script(say("My plan.")))
    assert await link(page, "Edit").count() == 0
    await button(page, "Run agent").click()

    await has_state(page, "Waiting")
    assert not await page.get_by_text("Run a command in the guest").is_visible()
    as_admin = await console.open(page.url.partition("#")[2], key="admin")
    await shows(as_admin, "Run a command in the guest")
