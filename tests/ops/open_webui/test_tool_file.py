"""The Tool file against a real API, with the callbacks that Open WebUI passes."""

import asyncio
import base64
import inspect
import io
import itertools
import re
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt
from PIL import Image
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from guestyard_api.chat_tool import description, dialogs
from guestyard_api.service import serve_api
from ops import open_webui_tool
from tests.rig.basics import free_port, until
from tests.rig.chat import session_id
from tests.rig.deployment import secret
from tests.rig.model_server import HANG, call, repeat_result, say, shell
from tests.vmpool.screen.peer import showing

TIMED_OUT = {"error": "Event call timed out. The browser tab may be inactive or closed."}
HOSTILE = "```\n<img src=x onerror=alert(1)> ![x](http://127.0.0.1/x) </div><script>1</script>\n````"
AS_IT_IS, LEFT_OPEN = object(), object()


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(open_webui_tool, "RETRY_PAUSE_SECONDS", 0.05)


class Page:
    """A chat in Open WebUI, whose person gives these answers to dialogs, in turn."""

    def __init__(self, yard, *answers, **valves):
        self.tools = open_webui_tool.Tools()
        self.tools.valves = self.tools.Valves(**{"url": f"{yard.url}/", "key": secret("chat")} | valves)
        self.answers, self.dialogs, self.events = list(answers), [], []

    async def call(self, task=None, **more):
        passed = {
            "__user__": {"id": "ann"},
            "__metadata__": {"chat_id": "temporary:é", "message_id": "m1"},
            "__event_emitter__": self._emit,
            "__event_call__": self._ask,
        }
        return await self.tools.vm_agent(task, task and "linux", **passed | more)

    def shown(self, kind):
        return [event["data"] for event in self.events if event["type"] == kind]

    async def shows(self, line):
        await until(lambda: {"description": line, "done": False} in self.shown("status"), what=line)

    async def _emit(self, event):
        self.events.append(event)

    async def _ask(self, event):
        assert event["type"] == "input"
        self.dialogs.append(event["data"])
        answer = self.answers.pop(0)
        if answer is LEFT_OPEN:
            await asyncio.Future()
        return event["data"]["value"] if answer is AS_IT_IS else answer


async def jobs(yard):
    return (await yard.client("chat", "ann").jobs()).jobs[::-1]


def tags(html):
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, _: found.append(tag)
    parser.feed(html)
    return found


def test_it_offers_the_same_one_tool_as_the_api():
    tools, fields = open_webui_tool.Tools(), description.arguments_schema([])["properties"]
    assert [name for name in dir(tools) if name[0] != "_" and inspect.isroutine(getattr(tools, name))] == [
        "vm_agent"
    ]
    parameters = inspect.signature(tools.vm_agent).parameters
    assert [name for name in parameters if not name.startswith("__")] == list(fields)

    words = " ".join(tools.vm_agent.__doc__.split())
    assert " ".join(description.DESCRIPTION.split()) in words
    for name, field in fields.items():
        assert f":param {name}: {field['description'].rstrip('.')}" in words


async def test_a_job_is_confirmed_shows_its_status_and_has_its_question_answered(yard, model):
    task = model.script(
        call("ask_user", question="Tea?", options=["green"]),
        repeat_result,
        task="Make a drink.\r\nAny will do.",
    )
    page = Page(yard, AS_IT_IS, "green")
    said = await page.call(task)

    assert (said.startswith("FINISHED"), "Saw: green" in said) == (True, True)
    assert [dialog["value"] for dialog in page.dialogs] == ["Make a drink.\nAny will do.", ""]
    assert "Tea?\n- green" in page.dialogs[1]["message"]
    assert [(job.confirm, job.task) for job in await jobs(yard)] == [("required", task)]
    *working, last = page.shown("status")
    lines = [status["description"] for status in working]
    assert {"Waiting for confirmation", "Waiting for an answer"} <= set(lines)
    assert all(one != other for one, other in itertools.pairwise(lines))
    assert (any(status["done"] for status in working), last) == (False, {"description": "Done", "done": True})


async def test_nothing_but_text_from_the_dialog_is_a_yes(deploy, model):
    yard = await deploy(confirm={"pickup_seconds": 0.1}).serve(worker=False)
    for answer in (TIMED_OUT, {"error": "Client session disconnected."}, True, None, " "):
        assert (await Page(yard, answer).call("Delete everything.")).startswith("NOT CONFIRMED")
    said = await Page(yard).call("Delete everything.", __event_call__=None, __event_emitter__=None)
    assert said.startswith("NOT CONFIRMED")
    assert (await Page(yard).call(session_id=session_id(said), answer="run")).startswith("CANNOT DO THAT")
    assert [job.state for job in await jobs(yard)] == ["confirming"]

    assert (await Page(yard, False).call(session_id=session_id(said))).startswith("STOPPED BY THE USER")
    assert [job.reason for job in await jobs(yard)] == ["declined"]


@pytest.mark.slow
async def test_an_edited_task_is_a_new_job_with_the_same_attachments_and_the_model_is_told(yard, model):
    def content(request):
        mine = request.headers.get("Authorization") == "Bearer ann" and request.path_params["id"] != "bobs"
        return Response(f"inside {request.path_params['id']}\n", 200 if mine else 404)

    app = Starlette(routes=[Route("/api/v1/files/{id}/content", content)])
    scope = {"type": "http", "app": app, "path": "/", "headers": [(b"authorization", b"Bearer ann")]}
    request = Request(scope | {"server": ("127.0.0.1", 80)})
    document = {"type": "file", "id": "d1", "name": "données.csv", "file": {"path": __file__}}
    picture = {"type": "image", "id": "p1", "name": "shot.png"}
    passed = {
        "__request__": request,
        "__files__": [document, {"type": "collection", "id": "c1", "name": "Handbook"}],
        "__metadata__": {"user_message": {"files": [document, picture, picture | {"id": "p2"}]}},
    }
    edited = model.script(shell("cat données.csv shot.png"), repeat_result)
    page = Page(yard, edited)
    said = await page.call("Read the files.", **passed)

    result, _, unsent = said.rpartition("\n\n")
    assert ("inside d1\ninside p1" in result, result.endswith(edited)) == (True, True)
    assert 'attachments: "Handbook". Tell' in unsent
    assert "Attached: données.csv" in page.dialogs[0]["message"]
    old, new = await jobs(yard)
    assert (old.reason, old.guest) == ("change_requested", None)
    assert [file.name for file in new.files] == ["données.csv", "shot.png", "3-shot.png"]

    said = await page.call("Read the files.", __request__=request, __files__=[document | {"id": "bobs"}])
    assert (said.startswith("FAILED: Open WebUI did not give out"), len(await jobs(yard))) == (True, 2)


@pytest.mark.slow
async def test_a_question_whose_dialog_is_closed_goes_to_the_chat(yard, model):
    page = Page(yard, AS_IT_IS, False, TIMED_OUT)
    said = await page.call(model.script(call("ask_user", question="Tea?"), repeat_result))
    assert said.startswith("QUESTION FROM THE AGENT: Tea?")
    assert await page.call(session_id=session_id(said)) == said
    assert "Saw: green" in await page.call(session_id=session_id(said), answer="green")


@pytest.mark.parametrize(
    ("answer", "line"), [(AS_IT_IS, "Waiting for the model"), (LEFT_OPEN, "Waiting for confirmation")]
)
async def test_stop_cancels_the_job_at_once_and_ends_the_status(deploy, model, answer, line):
    yard = await deploy(tool={"abandon_seconds": 999}).serve()
    page = Page(yard, answer)
    calling = asyncio.create_task(page.call(model.script(HANG)))
    await page.shows(line)
    await until(lambda: page.dialogs)
    calling.cancel()
    with pytest.raises(asyncio.CancelledError):
        await calling

    assert (await yard.final((await jobs(yard))[0])).reason == "user"
    assert page.shown("status")[-1] == {"description": "Stopped", "done": True}


@pytest.mark.slow
async def test_it_outlasts_the_wait_and_a_restart_of_the_api(deploy, model):
    yard = deploy(tool={"wait_seconds": 0.1})
    page = Page(yard, AS_IT_IS)
    async with serve_api(yard.settings, yard.store):
        calling = asyncio.create_task(page.call(model.script(say("Ran."))))
        await until(lambda: any("Queued" in status["description"] for status in page.shown("status")))
    await page.shows("Reconnecting to Guestyard")
    await yard.serve()

    assert "Ran." in await calling
    assert (len(await jobs(yard)), len(page.dialogs)) == (1, 1)


async def test_an_outage_that_lasts_gives_the_model_the_session_id(deploy):
    yard = deploy()
    page = Page(yard, AS_IT_IS, retry_seconds=0.1)
    async with serve_api(yard.settings, yard.store):
        calling = asyncio.create_task(page.call("Wait for a slot."))
        await until(lambda: any("Queued" in status["description"] for status in page.shown("status")))
    said = await calling

    assert (said[:7], page.shown("status")[-1]["done"]) == ("FAILED:", True)
    assert (await yard.store.jobs.get(session_id(said))).state == "queued"


async def test_wrong_valves_fail_at_once_and_name_the_cause(deploy):
    yard = await deploy().serve(worker=False)
    for valves, cause in [
        ({"key": ""}, "set the key"),
        ({"key": "not-the-secret"}, "401: Send a valid key"),
        ({"key": "two\nlines-of-secret"}, "no answer"),
        ({"url": f"{yard.url}/elsewhere"}, "Guestyard answered 40"),
        ({"url": f"http://127.0.0.1:{free_port()}"}, "ConnectError"),
        ({"url": "127.0.0.1"}, "UnsupportedProtocol"),
    ]:
        page = Page(yard, **valves)
        said = await page.call("Count the primes.")
        assert (said.startswith("FAILED: "), cause in said, "secret" in said) == (True, True, False), said
        assert page.shown("status")[-1]["done"]


async def test_hostile_and_long_text_stays_text_in_the_dialog(deploy):
    yard = await deploy().serve(worker=False)
    page = Page(yard, False)
    task = f"{HOSTILE}\n{'word ' * 2000}end"
    await page.call(task)

    (dialog,) = page.dialogs
    assert tags(MarkdownIt().render(dialog["message"])) == ["pre", "code", "p", "strong"]
    assert (dialog["value"], len(dialog["message"].splitlines()) < dialogs.LINES + 5) == (task, True)


@pytest.mark.slow
async def test_the_newest_screen_replaces_the_last_and_holds_no_guest_text(seeing, model, peer):
    yard, look = await seeing().serve(), call("screenshot")
    hostile = shell("sleep 999 # </div><img src=x onerror=1>")
    steps = [showing(peer, colour, look) for colour in ("red", "green", "blue")]
    page = Page(yard, AS_IT_IS)
    calling = asyncio.create_task(page.call(model.script(*steps, hostile)))
    await until(lambda: any("<img" in status["description"] for status in page.shown("status")))
    await yard.client("admin").cancel((await jobs(yard))[0].id)
    await calling

    html = page.shown("embeds")[-1]["embeds"][0]
    assert (tags(html), "onerror" in html) == (["meta", "body", "img", "script"], False)
    assert all(embed["replace"] and len(embed["embeds"]) == 1 for embed in page.shown("embeds"))
    png = base64.b64decode(re.search(r'base64,([^"]*)', html)[1])
    assert Image.open(io.BytesIO(png)).convert("RGB").getpixel((0, 0)) == (0, 0, 255)


@pytest.mark.slow
async def test_the_model_is_told_of_attachments_that_cannot_be_sent(yard, model):
    attached = [
        {"type": "collection", "id": "c1", "name": "Handbook"},
        {"type": "text", "id": "t1", "name": "notes.txt", "content": "Kept in the browser."},
        {"type": "image", "url": "data:image/png;base64,AAAA"},
    ]
    said = await Page(yard, AS_IT_IS).call(model.script(say("Done.")), __files__=attached)

    assert said.startswith("FINISHED.")
    assert 'did not get these attachments: "Handbook", "notes.txt", "image". Tell the user' in said
