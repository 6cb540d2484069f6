"""/mcp/guest, through the official client."""

import asyncio
import base64
import io
import os
import re
import signal
import zipfile

import pytest
from PIL import Image

from guestyard.store.jobs import JobStore
from guestyard.types.errors import StoreUnavailableError
from guestyard_worker.steps.presence import Presence
from guestyard_worker.tools.registry import guest_tools
from ops import tool_definitions
from tests.rig.basics import free_port, until
from tests.rig.deployment import sandboxes
from tests.rig.vm import BUILD_SECONDS, vms

BOTH_ERAS = pytest.mark.parametrize("mode", ["auto", "legacy"])


@pytest.fixture(scope="module")
def connect():
    """Imported late, because collecting would cost every test process a second."""
    from tests.rig.mcp_client import connect

    return lambda *urls, query="", **options: connect(*urls, query=f"/guest{query}", **options)


def id_in(text):
    return re.search(r"\b[0-9a-f]{32}\b", text)[0]


async def jobs(yard):
    return (await yard.client("admin").jobs()).jobs


def test_the_served_definitions_are_the_agents():
    assert tool_definitions.FILE.read_text() == tool_definitions.definitions(), "Run `make tools`."


@pytest.mark.slow
@BOTH_ERAS
async def test_a_model_works_in_a_guest_of_its_own_across_two_replicas(connect, deploy, mode):
    yard = await deploy().serve()
    yard.configure(api={"port": free_port()})
    await yard.serve(worker=False)
    async with connect(yard.url, f"http://127.0.0.1:{yard.settings.api.port}", mode=mode) as user:
        tools = {tool.name: tool for tool in (await user.client.list_tools()).tools}
        assert (tools["shell"].input_schema["required"], "click" in tools) == (["guest_id", "command"], False)
        assert not await jobs(yard)
        one, other = id_in(await user.use("start_guest")), id_in(await user.use("start_guest"))

        await user.use("write_file", guest_id=one, path="a.txt", content="one\n")
        await user.use("edit_file", guest_id=one, path="a.txt", old="one", new="two")
        assert "two" in await user.use("read_file", guest_id=one, path="a.txt")
        assert await user.use("shell", guest_id=one, command="cat a.txt; exit 3") == "two\n[exit code 3]"
        assert "a.txt" not in await user.use("shell", guest_id=other, command="ls")
        await user.use("end_guest", guest_id=other)
        assert "Send the guest_id" in await user.use("shell", command="rm a.txt")

        link = (await user.use("end_guest", guest_id=one)).split()[-1]
        assert (
            zipfile.ZipFile(io.BytesIO((await yard.http(None).get(link)).content)).read("a.txt") == b"two\n"
        )
        assert f"follows {one}" in await user.use("shell", guest_id=one, command="ls")
        third = id_in(await user.use("start_guest", follows=one))
        assert await user.use("shell", guest_id=third, command="cat a.txt") == "two"
        await user.use("end_guest", guest_id=third)
        assert len(set(user.ports)) == 2
    await yard.settles()


@pytest.mark.slow
async def test_a_named_address_has_exactly_the_agents_tools_and_one_guest(connect, deploy):
    yard = await deploy(limits={"idle_seconds": 5}).serve()
    async with connect(yard.url, query="?name=a") as user, connect(yard.url, query="?name=b") as other:
        listed = {tool.name: tool for tool in (await user.client.list_tools()).tools}
        for tool in guest_tools("linux", screen=False):
            served, own = listed[tool.name], tool.definition()["function"]
            assert (served.description, served.input_schema) == (own["description"], own["parameters"])

        await asyncio.gather(*(user.use("shell", command=f"touch file{n}") for n in range(3)))
        assert len(await jobs(yard)) == 1
        assert "file" not in await other.use("shell", command="ls")
        await yard.settles()
        assert {job.reason for job in await jobs(yard)} == {"idle"}
        said = await user.use("shell", command="ls")
        assert said.startswith("[The last machine has ended.")
        assert said.endswith("file0\nfile1\nfile2")
        await user.use("end_guest")
        assert await user.use("shell", command="ls") == said


@pytest.mark.slow
async def test_each_chat_of_each_user_has_its_own_guest(connect, yard):
    async def count_in(user, chat):
        headers = {"X-OpenWebUI-User-Id": user, "X-OpenWebUI-Chat-Id": chat}
        async with connect(yard.url, key="chat", headers=headers) as client:
            return int(await client.use("shell", command="echo >>seen; wc -l <seen"))

    assert [await count_in(*each) for each in ("a1", "a2", "b1", "a1")] == [1, 1, 1, 2]


@pytest.mark.slow
async def test_a_client_that_vanishes_costs_only_the_idle_time_and_its_work_is_saved(
    connect, deploy, monkeypatch
):
    has_vanished, until_unused = asyncio.Event(), Presence.until_unused

    async def once_it_has_vanished(self, seconds):
        await has_vanished.wait()
        await until_unused(self, seconds)

    # The time between the two clients must not count.
    monkeypatch.setattr(Presence, "until_unused", once_it_has_vanished)
    yard = await deploy(limits={"idle_seconds": 2}).serve()
    async with connect(yard.url, query="?name=a") as user:
        await user.use("write_file", path="work", content="half")
    async with connect(yard.url, query="?name=a&wait=0.2") as user:
        assert (await user.use("shell", command="sleep 600")).startswith("STILL RUNNING")
    has_vanished.set()

    job = await yard.final((await jobs(yard))[0])
    assert (job.reason, job.saved.files) == ("idle", 1)
    await yard.settles()


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
async def test_a_guest_and_its_command_outlive_the_api_process(connect, deploy, how):
    yard = await deploy().serve()
    doomed = await yard.start_api(free_port())
    command = "echo ran >>runs; until [ -e go ]; do sleep 0.1; done; cat runs; touch finished"
    async with connect(yard.url, query="?name=a") as survivor:

        async def exists(name):
            return name in await survivor.use("shell", command="ls")

        async def call():
            async with connect(doomed.url, query="?name=a") as user:
                # As real clients do. Otherwise it asks for the list after the result, when the API has gone.
                await user.client.list_tools()
                sent = len(user.ports)
                said = await user.use("shell", command=command)
                assert len(user.ports) == sent + 1
                return said

        calling = asyncio.create_task(call())
        await until(lambda: exists("runs"))
        doomed.signal(how)
        await doomed.exited()
        (said,) = await asyncio.gather(calling, return_exceptions=True)
        await survivor.use("shell", command="touch go")

        await until(lambda: exists("finished"))
        if how == signal.SIGTERM:
            assert await survivor.use("wait", call_id=id_in(said)) == "ran"
        assert await survivor.use("shell", command="cat runs") == "ran"
        assert len(await jobs(yard)) == 1


@pytest.mark.slow
async def test_a_long_command_is_waited_for_and_stopped(connect, yard):
    async with connect(yard.url, query="?name=a&wait=0.3") as user:

        async def to_the_end(said):
            while said.startswith("STILL RUNNING"):
                said = await user.use("wait", call_id=id_in(said))
            return said

        said = await user.use(
            "shell", command="echo ran >>runs; until [ -e go ]; do sleep 0.1; done; cat runs"
        )
        assert said.startswith("STILL RUNNING")
        await to_the_end(await user.use("shell", command="touch go"))
        assert await to_the_end(said) == "ran"

        said = await user.use("shell", command="sleep 600")
        assert "cancelled" in await to_the_end(await user.use("wait", call_id=id_in(said), stop=True))


@pytest.mark.slow
async def test_a_model_hears_of_a_new_machine_while_it_starts_and_never_to_repeat_a_call(
    connect, deploy, monkeypatch
):
    yard = await deploy().serve(worker=False)
    async with connect(yard.url, query="?name=a&wait=0.1") as user:
        await user.use("shell", command="true")
        await yard.client().cancel((await jobs(yard))[0].id)
        said = await user.use("shell", command="true")
        assert (said.startswith("[The last machine has ended."), "STILL RUNNING" in said) == (True, True)

        async def fail(*_):
            raise StoreUnavailableError

        # Redis goes away after the call was stored.
        with monkeypatch.context() as patch:
            patch.setattr(JobStore, "get", fail)
            assert "Do not repeat it" in await user.use("shell", command="true")


@pytest.mark.slow
async def test_ending_a_held_guest_says_that_it_is_held(connect, yard):
    async with connect(yard.url, query="?name=a") as user:
        await user.use("shell", command="true")
        await yard.client("admin").hold((await jobs(yard))[0].id)
        assert "holds this job" in await user.use("end_guest")


@pytest.mark.slow
async def test_a_client_that_gives_up_on_a_call_stops_its_command(connect, yard):
    async with connect(yard.url, query="?name=a") as user:

        async def is_running():
            return await user.use("shell", command="pgrep -cx sleep") == "1"

        async def is_gone():
            return not await is_running()

        calling = asyncio.create_task(user.use("shell", command="sleep 600"))
        await until(is_running)
        calling.cancel()
        await until(is_gone)


@pytest.mark.slow
async def test_files_go_in_and_out_byte_for_byte_and_an_image_is_seen(connect, yard, tmp_path):
    png, large = io.BytesIO(), os.urandom(3 * 2**20)
    Image.new("RGB", (40, 30), "red").save(png, "PNG")
    (tmp_path / "large").write_bytes(large)
    upload = await yard.client().upload(tmp_path / "large")
    async with connect(yard.url, query="?name=a") as user:
        await user.use("put_file", path="in/a b.png", base64=base64.b64encode(png.getvalue()).decode())
        await user.use("put_file", path="/tmp/large", upload=upload.id)
        for path, content in (("in/a b.png", png.getvalue()), ("/tmp/large", large)):
            await user.use("get_file", path=path)
            assert base64.b64decode(user.result.content[1].resource.blob) == content

        await user.use("read_file", path="in/a b.png")
        assert Image.open(io.BytesIO(base64.b64decode(user.result.content[1].data))).size == (40, 30)
        for path in ("missing", "/dev/zero"):
            assert (path in await user.use("get_file", path=path), user.result.is_error) == (True, True)


@pytest.mark.slow
async def test_bad_calls_say_why_and_nobody_enters_anothers_guest(connect, deploy):
    yard = await deploy(instances={"local": sandboxes(ubuntu={})}).serve()
    async with connect(yard.url) as user, connect(yard.url, key="bob") as bob:
        assert "No guest" in await user.use("end_guest")
        guest_id = id_in(await user.use("start_guest"))
        script = await yard.client().submit(script="true")
        for who, name, arguments, why in [
            (user, "shell", {"guest_id": guest_id}, "command"),
            (user, "shell", {"guest_id": script.id, "command": "ls"}, "id of a script"),
            (user, "click", {"guest_id": guest_id, "x": 1, "y": 1}, "click"),
            (user, "put_file", {"guest_id": guest_id, "path": "a", "base64": "!"}, "base64"),
            (user, "wait", {"guest_id": guest_id, "call_id": "0" * 32}, "call"),
            (user, "start_guest", {"git": "nowhere"}, "git"),
            (bob, "shell", {"guest_id": guest_id, "command": "ls"}, "no job has this id"),
            (bob, "end_guest", {"guest_id": guest_id}, "no job has this id"),
        ]:
            said = await who.use(name, **arguments)
            assert (why in said.lower(), who.result.is_error) == (True, True), said
    async with connect(yard.url, key="strict", query="?name=a") as strict:
        assert "must first confirm" in await strict.use("shell", command="ls")
    for key, query, status in [(None, "", 401), ("author", "", 403), ("alice", "?image=none", 422)]:
        assert (await yard.http(key).post(f"/mcp/guest{query}", json={})).status_code == status


@pytest.mark.slow
@pytest.mark.timeout(BUILD_SECONDS)
async def test_a_model_sees_a_real_desktop_and_clicks_on_it(connect, deploy, monkeypatch):
    # An emulated desktop may be slow to draw. The wait still ends once the screen has changed and is at rest.
    for name in ("REACT_SECONDS", "SETTLE_SECONDS"):
        monkeypatch.setattr(f"guestyard_vmpool.screen.session.{name}", 20)
    yard = await deploy(instances={"local": vms()}).serve()
    async with connect(yard.url, query="?name=a&wait=80") as user:
        assert {"screenshot", "click"} <= {tool.name for tool in (await user.client.list_tools()).tools}
        await user.use("screenshot")
        before = user.result.content[1].data
        width, height = Image.open(io.BytesIO(base64.b64decode(before))).size
        await user.use("click", x=width // 2, y=height // 2, button="right")

        assert not user.result.is_error
        assert user.result.content[1].data != before
