import asyncio
import base64
import os
from dataclasses import replace

import pytest

from guestyard_vmpool.link.output import RunResult
from guestyard_vmpool.link.runner_client import RunnerClient
from guestyard_vmpool.providers.interface import ChannelError, GuestLostError
from guestyard_vmpool.runner.wire import HEAD_BYTES, TAIL_BYTES, seal
from tests.rig.basics import processes_with, unique_sleep, until

KILL_RUNNER = "kill -9 $(ps -o ppid= -p $PPID)"


async def test_a_command_gives_both_streams_and_its_exit_code_and_reads_no_input(box):
    result = await box.shell("pwd; echo err >&2; cat; read line || echo closed; exit 42")

    assert (result.state, result.exit_code, result.text()) == ("exited", 42, "/project\nerr\nclosed\n")
    assert (await box.shell("kill -TERM $$")).exit_code == 143


async def test_a_command_runs_in_the_folder_that_it_names_and_the_next_one_does_not(box):
    await box.do("mkdir -p src/app; touch notes")
    asked = ("src/app", "src/app", None, "/tmp", "app", "notes")

    assert [(await box.shell("pwd", cwd=cwd)).text() for cwd in asked] == [
        "/project/src/app\n",
        "/project/src/app\n",
        "/project\n",
        "/tmp\n",
        "Nothing ran. There is no folder app. Did you mean src/app?",
        "Nothing ran. notes is not a folder that you can enter.",
    ]


async def test_a_command_can_be_long_and_can_name_its_interpreter(box):
    assert await box.text(f"x={'a' * 1_500_000}; echo ${{#x}}") == "1500000\n"
    assert await box.text("#!/usr/bin/env python3\nprint(6 * 7)") == "42\n"


async def test_text_and_bytes_come_back_exactly(box):
    text = "é ü ß € 日本語 🌍 'a' \"b\" $HOME `x` \\n"
    assert await box.text(f"cat <<'END'\n{text}\nEND") == f"{text}\n"
    result = await box.shell("python3 -c 'import sys; sys.stdout.buffer.write(bytes(range(256)))'")
    assert result.head == bytes(range(256))


async def test_a_time_out_kills_the_whole_tree_and_nothing_else(box):
    (doomed, marker), (spared, other) = unique_sleep(), unique_sleep()
    await box.shell(f"setsid {spared} >/dev/null 2>&1 &")
    daemons = f"(setsid {doomed} &); (env -i setsid nohup {doomed} &)"
    escapes = f"{doomed} & {daemons}; trap '' TERM; echo started; {doomed}"
    running = asyncio.create_task(box.shell(escapes, timeout_seconds=4))
    await until(lambda: len(processes_with(marker)) == 4)

    result = await running
    assert (result.state, result.text()) == ("timeout", "started\n")
    assert processes_with(marker) == []
    assert len(processes_with(other)) == 1


async def test_a_background_child_neither_hangs_the_command_nor_dies_of_writing(box):
    result = await box.shell(
        "(until [ -e go ]; do sleep 0.02; done; seq 100000; touch survived; sleep 999) & echo back"
    )
    assert (result.state, result.text()) == ("exited", "back\n")

    assert (await box.shell("touch go; until [ -e survived ]; do sleep 0.02; done", 20)).state == "exited"


async def test_output_arrives_while_the_command_runs(box):
    async def on_progress(result):
        if result.state == "running" and result.text() == "ready\n":
            await box.channel.write("/project/go", b"")

    result = await box.shell(
        "echo ready; until [ -e go ]; do sleep 0.02; done; echo set", 20, on_progress=on_progress
    )
    assert result.text() == "ready\nset\n"


async def test_a_flood_keeps_its_head_and_tail_and_splits_no_character(box):
    result = await box.shell("echo START; yes €€€€€ | head -n 4000000; printf 'THE END'")

    assert (result.total, len(result.head), len(result.tail)) == (64_000_013, HEAD_BYTES, TAIL_BYTES)
    head, note, tail = result.text().partition(" bytes left out ...]\n")
    assert head.startswith("START\n€")
    assert tail.endswith("€\nTHE END")
    assert note
    assert "\ufffd" not in result.text()


@pytest.mark.parametrize("window", [5, 6, 7, 1000])
def test_live_chunks_account_for_every_byte_wherever_they_are_cut(window):
    data, offset, accounted, text = "aé€🌍".encode() * 30, 0, 0, ""
    for total in [*range(0, len(data), 9), len(data)]:
        tail = base64.b64encode(data[:total][-window:])
        if chunk := RunResult(state="running", total=total, tail=tail).since(offset):
            offset, text = chunk.end, text + chunk.text
            accounted += chunk.skipped + len(chunk.text.encode())

    assert accounted == offset == len(data)
    assert "\ufffd" not in text


async def test_an_id_runs_once_however_often_and_from_wherever_it_is_sent(box):
    generation = await box.runner.generation()
    request = {
        "operation": "shell",
        "command": "echo x >> count; sleep 0.3; cat count",
        "timeout_seconds": 60,
    }
    clients = [RunnerClient(box.provider.channel(box.guest)) for _ in range(4)]

    results = await asyncio.gather(*(client.run("same", generation, request) for client in clients))
    results.append(await box.runner.run("same", generation, request))
    assert [result.text() for result in results] == ["x\n"] * 5


async def test_a_half_written_request_never_runs(box):
    request = {
        "id": "half",
        "generation": await box.runner.generation(),
        "do": "request",
        "operation": "shell",
        "timeout_seconds": 9,
    }
    await box.channel.write(f"{box.runner.folder}/inbox/1", seal(request | {"command": "touch half"})[:-1])
    await box.channel.write(f"{box.runner.folder}/inbox/2", seal(request | {"command": "touch whole"}))

    assert await box.text("until [ -e whole ]; do sleep 0.02; done; ls") == "whole\n"


async def test_a_request_for_another_generation_is_never_run(box):
    await box.runner.generation()
    assert (await box.shell("touch ran", generation="0" * 16)).state == "interrupted"
    assert await box.text("ls") == ""


async def test_a_killed_runner_comes_back_and_reports_and_kills_what_it_was_running(box):
    sleep, marker = unique_sleep()
    result = await box.shell(f"echo x >> count; {KILL_RUNNER}; {sleep}", call_id="cut")

    assert result.state == "interrupted"
    assert processes_with(marker) == []
    assert (await box.shell("echo x >> count", call_id="cut")).state == "interrupted"
    assert await box.text("cat count") == "x\n"


@pytest.mark.parametrize("havoc", ["kill -9 -1", "rm -rf /run/guestyard/*", "rm -rf /project"])
async def test_the_guest_works_on_after_the_agent_wrecks_it(box, havoc):
    await box.shell(havoc)
    assert await box.text("pwd") == "/project\n"


@pytest.mark.slow
async def test_an_idle_runner_whose_hello_was_deleted_makes_way_for_a_new_one(box):
    before = await box.runner.generation()
    await box.do(f"rm {box.runner.folder}/hello")
    assert await RunnerClient(box.channel).generation() != before


async def test_nonsense_in_a_result_file_is_not_believed(box):
    for nonsense in (
        {"state": "exited", "total": 0, "head": "eHg="},
        {"state": "exited", "exit_code": 10**30},
    ):
        with pytest.raises(ValueError, match="validation error"):
            RunResult.model_validate(nonsense)
    await box.shell("mkfifo fifo; head -c 5000000 /dev/zero > big")
    assert await box.channel.read("/project/fifo", 10) == b""
    assert await box.channel.read("/project/big", 10) == bytes(10)


async def test_without_isolation_commands_run_in_a_folder_of_their_own_and_are_still_all_killed(
    make_box, tmp_path
):
    box, (sleep, marker) = await make_box(isolation=False), unique_sleep()
    assert (await box.text(f"(setsid {sleep} >/dev/null 2>&1 &); pwd")).startswith(str(tmp_path))
    assert await box.text("id -u") == f"{os.getuid()}\n"
    await until(lambda: processes_with(marker))

    await box.provider.destroy(box.guest.name)
    assert processes_with(marker) == []


async def test_a_runner_that_cannot_be_started_loses_the_guest_with_the_reason(box, monkeypatch):
    async def refuse(_arguments):
        raise ChannelError("Nobody is logged on.")

    monkeypatch.setattr(box.channel, "start_python", refuse)
    monkeypatch.setattr(box.channel, "limits", replace(box.channel.limits, patience_seconds=0))
    with pytest.raises(GuestLostError, match=r"could not be started\. Nobody is logged on"):
        await box.runner.generation()
