"""Whole jobs on a real VM's desktop, judged by what the guest itself recorded."""

import asyncio
import hashlib
import io
import json
import os
import string
from pathlib import Path

import pytest
from PIL import Image, ImageChops

from guestyard_vmpool.pool.desktop_trial import check_desktop
from guestyard_vmpool.pool.pool import Pool
from guestyard_vmpool.screen.rfb import Connection, pointer_event
from tests.api.console.browser import chromium, has_colour, take_over
from tests.rig.basics import until
from tests.rig.model_server import HANG, call, calls, repeat_result, say, shell
from tests.rig.proxmox import RealVm, StandIn
from tests.rig.vm import BUILD_SECONDS, shared_image, vms
from tests.worker.desktop.model_view import images, results
from tests.worker.visits.rig import DIGEST, START_SERVERS, output_of, read_all, viewing

pytestmark = [pytest.mark.slow, pytest.mark.timeout(BUILD_SECONDS + 600)]

KEYED = "Hello_World-42 (a>b)"
PASTED = "\nGrüße aus Köln: 5 € · Привет 世界\n\t$(touch ran) `id` 'a' \"b\" \\n %s"
OPEN_WINDOW = calls(
    ("write_file", {"path": "window.py", "content": Path(__file__).with_name("window.py").read_text()}),
    ("shell", {"command": "python3 window.py & until [ -e record.json ]; do sleep 0.2; done; sleep 1"}),
    ("screenshot", {}),
)


def shell_for_record(once_it_holds):
    wait = f"until grep -qF {once_it_holds} record.json; do sleep 0.2; done"
    return f"timeout 60 sh -c '{wait}'; cat record.json"


def read_record(once_it_holds):
    return shell(shell_for_record(once_it_holds))


def middle_of_window(request):
    """Where a model that can see would click."""
    picture = Image.open(io.BytesIO(images(request)[-1]))
    difference = ImageChops.difference(picture, Image.new("RGB", picture.size, "#ffe066")).convert("L")
    left, top, right, bottom = difference.point([255] + [0] * 255).getbbox()
    return {"x": (left + right) // 2, "y": (top + bottom) // 2}


def near(x, y):
    # The USB tablet's own scale costs a pixel.
    return [pytest.approx(x, abs=1), pytest.approx(y, abs=1)]


@pytest.fixture
def instance(request):
    """The stand-in for a version of Proxmox, or else the qemu provider."""
    if version := getattr(request, "param", None):
        shared_image()
        with StandIn(version=version, machines=RealVm) as pve:
            yield pve.instance(images={"ubuntu": {"desktop": True}})
    else:
        yield vms()


@pytest.fixture
async def desk(instance, deploy, model):
    seeing = {"base_url": model.url, "name": "scripted", "vision": True}
    return await deploy(instances={"desk": instance}, models={"default": seeing}).serve()


@pytest.mark.parametrize("instance", [9, 8, None], ids=["proxmox 9", "proxmox 8", "qemu"], indirect=True)
async def test_a_job_opens_a_window_clicks_it_and_types(desk, model, tmp_path):
    task = model.script(
        OPEN_WINDOW,
        lambda request: call("click", **middle_of_window(request)),
        calls(("type_text", {"text": KEYED}), ("type_text", {"text": PASTED})),
        read_record("%s"),
        repeat_result,
    )
    job = await desk.run(task, seconds=400)

    assert job.state == "done", job.report
    newest = await desk.http().get(f"/v1/jobs/{job.id}/screenshot")
    (tmp_path / "desktop.png").write_bytes(newest.content)
    record = json.loads(job.report.removeprefix("Saw: "))
    assert record["text"] == KEYED + PASTED
    clicked = near(**middle_of_window(model.requests[1]))
    assert record["events"] == [["down", 1, *clicked], ["up", 1, *clicked]]
    assert Image.open(io.BytesIO(newest.content)).size == (1024, 768)


@pytest.mark.parametrize("instance", [9, None], ids=["proxmox", "qemu"], indirect=True)
async def test_a_person_types_into_the_window_of_a_parked_guest_and_the_agent_goes_on(desk, model):
    client = desk.client()
    task = model.script(
        OPEN_WINDOW,
        call("ask_user", question="Please log in."),
        call("screenshot"),
        call("type_text", text=" and the agent."),
        read_record("agent."),
        repeat_result,
    )
    job = await desk.reaches(await client.submit(task, setup=[START_SERVERS]), "waiting", seconds=400)
    middle = middle_of_window(model.requests[1]).values()

    async def recorded(text):
        return await output_of(client, job, shell_for_record(text))

    async with client.screen(job.id) as listener, viewing(listener) as viewer:
        assert (viewer.size, await viewer.pixel(*middle)) == ([1024, 768], "#ffe066")
        viewer.click(*middle)
        # The keyboard is another device than the mouse, so keys could overtake the click.
        assert '["up", 1' in await recorded("up")
        viewer.type("a person")
        assert json.loads(await recorded("person"))["text"] == "a person"
    async with chromium() as browser:
        # The pointer is drawn where the viewer has left it.
        x, y = (each + 40 for each in middle)
        canvas = await take_over(await browser.signed_in(desk, f"/jobs/{job.id}"))
        await has_colour(canvas, x, y, "#ffe066")
        await canvas.press_sequentially(", A Browser?")
        scale = (await canvas.bounding_box())["width"] / 1024
        await canvas.click(button="right", position={"x": x * scale, "y": y * scale})
        record = json.loads(await recorded('"n\\", 3"'))
        assert record["events"][-1] == ["down", 3, pytest.approx(x, abs=4), pytest.approx(y, abs=4)]
        assert json.loads(await recorded("Browser?"))["text"] == "a person, A Browser?"
    assert browser.faults == []
    async with client.connect(job.id, DIGEST) as connection:
        await connection.send(data := os.urandom(300_000))
        await connection.end()
        assert await read_all(connection) == hashlib.sha256(data).hexdigest().encode()
    await client.answer(job.id, job.question.id, "Done.")

    report = (await desk.final(job, 200)).report
    assert json.loads(report.removeprefix("Saw: "))["text"] == "a person, A Browser? and the agent."


@pytest.fixture
def slow_release(monkeypatch):
    """As on a busy host, the left button's release reaches the guest well after its press."""
    press = pointer_event((600, 500), 1)

    def start(connection, *arguments, start=Connection.__init__):
        start(connection, *arguments)

        async def send(data, send=connection.send):
            if data.startswith(press):
                await send(press)
                await asyncio.sleep(3)
            await send(data.removeprefix(press))

        connection.send = send

    monkeypatch.setattr(Connection, "__init__", start)


async def test_every_key_button_and_wheel_arrives_and_a_terminal_takes_a_paste(desk, model, slow_release):
    late = Path(__file__).with_name("late_window_manager.py").read_text()
    printable = string.ascii_letters + string.digits + string.punctuation + " "
    terminal = "xterm -geometry 60x10+0+500 -e sh -c 'touch ready; head -n 2 > draft; mv draft pasted'"
    task = model.script(
        OPEN_WINDOW,
        calls(
            ("write_file", {"path": "late.py", "content": late}),
            ("shell", {"command": "python3 late.py & until [ -e held ]; do sleep 0.2; done"}),
            ("click", {"x": 600, "y": 500, "count": 2}),
            (
                "shell",
                {"command": "kill -CONT $(pidof openbox); until grep -q up record.json; do sleep 0.2; done"},
            ),
            ("click", {"x": 610, "y": 510, "button": "right"}),
            ("drag", {"x": 500, "y": 450, "to_x": 800, "to_y": 600}),
            ("scroll", {"x": 620, "y": 520, "direction": "down", "amount": 2}),
            ("scroll", {"x": 620, "y": 520, "direction": "up", "amount": 1}),
            ("type_text", {"text": printable + "\n"}),
            ("press_keys", {"keys": "x backspace shift+b c left A ctrl+shift+f5"}),
        ),
        read_record("f5"),
        shell(f"{terminal} & until [ -e ready ]; do sleep 0.2; done; sleep 1"),
        calls(("click", {"x": 100, "y": 580}), ("type_text", {"text": "één\n$(two)\n"})),
        shell("until [ -e pasted ]; do sleep 0.2; done; cat pasted", timeout_seconds=60),
        say("Done."),
    )
    await desk.run(task, seconds=400)

    *_, recorded, _, _, _, in_terminal = results(model.requests[-1])
    record = json.loads(recorded)
    assert record["text"] == printable + "\nBAc"
    assert record["events"] == [
        *[["down", 1, *near(600, 500)], ["up", 1, *near(600, 500)]] * 2,
        ["down", 3, *near(610, 510)],
        ["down", 1, *near(500, 450)],
        ["up", 1, *near(800, 600)],
        *(["down", wheel, *near(620, 520)] for wheel in (5, 5, 4)),
        ["ctrl+shift+f5"],
    ]
    assert in_terminal == "één\n$(two)"


@pytest.mark.parametrize(
    ("damage", "window", "typing"),
    [
        ("true", None, None),
        ("rm /usr/bin/xclip", None, "xclip is missing"),
        ("echo 'raise SystemExit(\"no Tk\")' > tkinter.py", "no Tk", "Not tried"),
    ],
    ids=["sound", "no xclip", "no Tk"],
)
async def test_the_desktop_checks_name_what_a_guest_lacks(desk, model, monkeypatch, damage, window, typing):
    leases = []

    async def attach(*arguments, attach=Pool.attach, **options):
        leases.append(await attach(*arguments, **options))
        return leases[-1]

    monkeypatch.setattr(Pool, "attach", attach)
    await desk.client().submit(model.script(shell(damage), HANG))
    await until(lambda: model.hanging, 200)

    findings = await check_desktop(leases[0])
    assert [finding.name for finding in findings] == ["a visible window", "typing"]
    for finding, complaint in zip(findings, (window, typing), strict=True):
        assert bool(finding.fix) == bool(complaint), finding
        assert (complaint or "") in finding.detail
