"""A real runner, whose link breaks. Each test runs on a socket, and through files."""

import asyncio
import io
import itertools
import os
import random

import pytest

from guestyard_vmpool.link import dialler, transfer, tunnel
from guestyard_vmpool.link.runner_client import RunnerClient
from guestyard_vmpool.runner.switchboard import MAX_CONNECTIONS
from guestyard_vmpool.runner.wire import BATCH_BYTES
from tests.rig.basics import processes_with, unique_sleep, until
from tests.rig.cut_wire import CutWire
from tests.vmpool.archives import Host, file


async def nothing(*_):
    return None


@pytest.fixture
async def tunnelled(box, monkeypatch):
    monkeypatch.setattr(box.channel, "connect", nothing)
    return box


@pytest.fixture(params=["socket", "files"])
def linked(request):
    return request.getfixturevalue("box" if request.param == "socket" else "tunnelled")


@pytest.fixture
def cut_links(monkeypatch):
    """Takes the `passes` of a CutWire."""
    link = dialler.Link
    return lambda passes: monkeypatch.setattr(
        dialler, "Link", lambda wire, *rest: link(CutWire(wire, passes), *rest)
    )


@pytest.mark.slow
@pytest.mark.parametrize("way", ["sent", "received"])
async def test_a_command_runs_once_and_is_answered_whichever_byte_the_link_is_cut_at(
    linked, cut_links, way, monkeypatch
):
    # A link that never worked has the runner started again, which is tested elsewhere, and is slow.
    await linked.runner.generation()
    monkeypatch.setattr(linked.channel, "start_python", nothing)
    left = None

    def passes(direction, size):
        nonlocal left
        if direction != way or left is None:
            return size
        size, left = min(size, left), left - size if left >= size else None
        return size

    cut_links(passes)
    for byte in itertools.count():
        await linked.runner.close()
        left = byte
        assert await linked.text("echo >> runs; wc -l < runs") == f"{byte + 1}\n"
        if left is not None:
            break
    assert byte > 100


@pytest.mark.slow
async def test_files_and_archives_arrive_whole_over_links_that_keep_breaking(linked, cut_links):
    chance, cuts = random.Random(1), []

    def passes(way, size):
        if size < 1000 or chance.random() > size / (2 * BATCH_BYTES):
            return size
        cuts.append(way)
        return chance.randrange(size)

    cut_links(passes)
    data, back, host = os.urandom(5 * BATCH_BYTES), io.BytesIO(), Host(linked.runner)
    await host.restore(file("restored", data))
    await transfer.upload(linked.runner, io.BytesIO(data), len(data), "uploaded", nothing)
    await transfer.download(linked.runner, "restored", back, len(data), nothing)

    assert (back.getvalue() == data, (await host.save()).files == {"uploaded": data}) == (True, True)
    assert set(cuts) == {"sent", "received"}


async def test_a_caller_that_does_not_read_holds_up_no_other_call(linked):
    is_stuck, go_on = asyncio.Event(), asyncio.Event()

    async def stall(result):
        is_stuck.set()
        await go_on.wait()

    flood = asyncio.create_task(
        linked.shell("until [ -e enough ]; do seq 9999; done; echo END", on_progress=stall)
    )
    await is_stuck.wait()
    assert await linked.text("touch enough; echo heard") == "heard\n"
    go_on.set()
    assert (await flood).text().endswith("9999\nEND\n")


async def test_workers_that_never_let_go_of_their_links_lock_nobody_out(linked):
    generation, request = await linked.runner.generation(), {"operation": "read_file", "path": "/dev/null"}
    frozen = [RunnerClient(linked.channel) for _ in range(MAX_CONNECTIONS + 1)]
    for number, client in enumerate([*frozen, frozen[0]]):
        assert "not a regular file" in (await client.run(f"call{number}", generation, request)).text()
    for client in frozen:
        await client.close()


async def test_a_call_that_is_given_up_goes_on_and_can_be_cancelled(linked):
    sleep, marker = unique_sleep()
    waiting = asyncio.create_task(linked.shell(sleep, call_id="left"))
    await until(lambda: processes_with(marker))
    waiting.cancel()
    await linked.runner.close()

    assert (await linked.text("echo other"), len(processes_with(marker))) == ("other\n", 1)
    assert ((await linked.request("cancel", "left")).state, processes_with(marker)) == ("cancelled", [])


async def test_a_result_is_still_there_after_many_others(linked):
    assert (await linked.shell("echo x >> runs; cat runs", call_id="first")).text() == "x\n"
    for _ in range(10):
        await linked.request("read_file", path="runs")
    assert (await linked.shell("echo x >> runs; cat runs", call_id="first")).text() == "x\n"


@pytest.mark.parametrize("fault", ["lost", "late", "twice"])
async def test_a_piece_of_a_tunnel_may_be_lost_late_or_sent_twice(tunnelled, monkeypatch, fault):
    monkeypatch.setattr(tunnel, "LOST_PIECE_SECONDS", 0.2)
    post, pieces = tunnelled.channel.post, []

    async def unreliable(path, data):
        pieces.append(data)
        if len(pieces) != 2 or fault == "twice":
            await post(path, data)
        if len(pieces) == 3 and fault != "lost":
            await post(f"{path}-again", pieces[1])

    await tunnelled.shell("true")
    monkeypatch.setattr(tunnelled.channel, "post", unreliable)
    assert await tunnelled.text(f"x={'a' * 2 * BATCH_BYTES}; echo ${{#x}} >> runs; cat runs") == "2097152\n"


@pytest.mark.slow
async def test_a_runner_that_is_killed_behind_a_tunnel_comes_back(tunnelled):
    assert (await tunnelled.shell("kill -9 $(ps -o ppid= -p $PPID); sleep 99")).state == "interrupted"
    assert await tunnelled.text("echo back") == "back\n"
