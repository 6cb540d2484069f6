"""Commands and files through `client.guest()`, on real sandboxes."""

import asyncio
import hashlib
import os
from contextlib import suppress

import pytest

from guestyard import ApiError, CallError, Client, GuestFileTooLargeError
from tests.rig.basics import processes_with, unique_sleep, until
from tests.rig.deployment import secret

pytestmark = pytest.mark.slow

EVERY_BYTE = bytes(range(256))


@pytest.fixture
async def guest(yard):
    """Not a block of `client.guest()`, which must end in the task that began it."""
    client = yard.client()
    return client.guest_of((await client.submit(manual=True)).id)


async def test_a_block_runs_commands_and_saves_its_files_to_the_project(yard):
    client = yard.client()
    async with client.guest(image="ubuntu", project="sales") as guest:
        await guest.write("data.bin", b"\x00\x01")
        command = 'wc -c; pwd; echo "$A" >&2; exit 3'
        ran = await guest.run(command, input=b"abc", cwd="/tmp", env={"A": "b"}, timeout=30)
        assert (ran.exit_code, ran.stdout, ran.stderr) == (3, "3\n/tmp\n", "b\n")
        assert await guest.read("data.bin") == b"\x00\x01"

    assert (guest.job.kind, guest.job.state, guest.job.reason) == ("manual", "done", "completed")
    assert [(each.path, each.size) for each in (await client.files(guest.job_id)).files] == [("data.bin", 2)]


async def test_the_synchronous_client_does_the_same_and_an_error_in_the_block_still_saves(yard):
    def use():
        with Client(yard.url, secret("alice")) as client:
            with suppress(ZeroDivisionError), client.guest(project="sales") as first:
                first.write("deep/er/note.txt", "é")
                raise ZeroDivisionError
            with client.guest(project="sales", save=False) as second:
                seen = second.run(["cat", "deep/er/note.txt"]).stdout
                second.run("rm -r deep")
            with client.guest(project="sales") as third:
                return first.job.state, seen, second.job.state, third.read("deep/er/note.txt")

    assert await asyncio.to_thread(use) == ("done", "é", "cancelled", "é".encode())


async def test_a_list_is_a_program_with_its_arguments_and_nothing_carries_over(guest):
    words = ["a b", "$HOME", "*", "'", '"', "\n", "", "; exit 9", "é"]
    assert (await guest.run(["printf", "%s|", *words])).stdout == "|".join(words) + "|"
    assert (await guest.run(["no-such-program"])).exit_code == 127
    assert (await guest.run(["A=b"])).exit_code == 127
    await guest.run("mkdir sub; cd sub; export B=1", env={"A": "1"})
    assert (await guest.run('echo "[$A$B]"; ls; cat')).stdout == "[]\nsub\n"
    assert (await guest.run("basename $PWD", cwd="sub")).stdout == "sub\n"
    with pytest.raises(CallError, match="nowhere"):
        await guest.run("true", cwd="nowhere")


async def test_bytes_of_every_size_pass_exactly_as_files_input_and_both_streams(guest):
    # Around each size at which they begin to travel in another way.
    for size in (0, 1, 3000, 8192, 8193, 65536, 65537, 256 * 1024 + 1, 2**20, 5 * 2**20 + 1):
        data = (EVERY_BYTE + os.urandom(size))[:size]
        await guest.write("data", data)
        ran = await guest.run("cat; cat data >&2", input=data[::-1])
        got = (await guest.read("data"), ran.stdout_bytes[::-1], ran.stderr_bytes)
        assert [each == data for each in got] == [True] * 3, size


async def test_the_file_limit_holds_both_ways_and_cut_output_says_so(deploy):
    yard = await deploy(files={"upload_mb": 1}).serve()
    async with yard.client().guest() as guest:
        await guest.write("full", bytes(2**20))
        assert len(await guest.read("full")) == 2**20
        with pytest.raises(GuestFileTooLargeError):
            await guest.write("over", bytes(2**20 + 1))
        ran = await guest.run("test ! -e over && echo >> full && cat full")
        assert (ran.exit_code, len(ran.stdout_bytes), ran.stdout_left_out) == (0, 2**20, 1)
        with pytest.raises(GuestFileTooLargeError, match="full"):
            await guest.read("full")
        ran = await guest.run("echo 0123456789", max_bytes=4)
        assert (ran.stdout_bytes, ran.is_cut, "7 bytes" in ran.stdout) == (b"0123", True, True)


async def test_file_errors_are_pythons_own_and_a_write_keeps_the_mode(guest):
    await guest.run("mkdir folder; mkfifo pipe; echo old > tool; chmod 755 tool")
    for path, error in [
        ("absent", FileNotFoundError),
        ("folder", IsADirectoryError),
        ("tool/below", NotADirectoryError),
        ("pipe", OSError),
    ]:
        with pytest.raises(error, match=path):
            await guest.read(path)
    for path, error in [("folder", IsADirectoryError), ("/usr/new", PermissionError), ("pipe", OSError)]:
        with pytest.raises(error, match=path):
            await guest.write(path, b"x")
    await guest.write("tool", "#!/bin/sh\necho new")
    assert (await guest.run("./tool")).stdout == "new\n"


async def test_a_time_out_or_a_cancelled_task_stops_the_command_and_keeps_the_guest(guest):
    forever, marker = unique_sleep()
    ran = await guest.run(f"echo begun; {forever} & {forever}", timeout=1)
    assert (ran.timed_out, ran.exit_code, ran.stdout) == (True, None, "begun\n")
    assert not processes_with(marker)

    running = asyncio.create_task(guest.run(forever))
    await until(lambda: processes_with(marker))
    running.cancel()
    await asyncio.wait([running])
    assert not processes_with(marker)
    await guest.run(f"{forever} &")
    assert (await guest.run("echo on")).stdout == "on\n"
    await until(lambda: processes_with(marker))


async def test_output_comes_while_the_command_runs_and_each_byte_comes_once(guest):
    out, err = [], []
    # The two bytes of the é are written apart.
    command = r"printf 'a\303'; echo e >&2; until [ -e go ]; do sleep .05; done; printf '\251'; seq 99999"
    running = asyncio.create_task(
        guest.run(
            f"{command}; until [ -e end ]; do sleep .05; done", on_stdout=out.append, on_stderr=err.append
        )
    )
    await until(lambda: (out, err) == (["a"], ["e\n"]))
    await guest.write("go", "")
    await until(lambda: out[-1].endswith("\n99999\n"))
    await guest.write("end", "")
    assert "".join(out) == (await running).stdout == "aé" + "".join(f"{n}\n" for n in range(1, 100_000))


async def test_input_can_be_sent_while_the_command_runs(guest):
    heard, large = [], os.urandom(2**20)

    async def talk():
        yield b"one\n"
        await until(lambda: heard)
        yield large

    ran = await guest.run("read -r line; echo $line; sha256sum", input=talk(), on_stdout=heard.append)
    assert ran.stdout.split() == ["one", hashlib.sha256(large).hexdigest(), "-"]

    async def broken():
        yield b"half"
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        await guest.run("cat; touch took-it-for-the-whole", input=broken())
    assert (await guest.run("ls")).stdout == ""


async def test_several_calls_run_at_once_and_more_than_a_job_takes_wait_their_turn(guest):
    meet = "touch here-{}; until [ $(ls | wc -l) = 8 ]; do sleep .05; done; cat"
    met = await asyncio.gather(*(guest.run(meet.format(n), input=str(n), timeout=30) for n in range(8)))
    assert [ran.stdout for ran in met] == list("01234567")

    many = await asyncio.gather(*(guest.run(f"echo {n} | tee -a log") for n in range(90)))
    assert (
        [int(ran.stdout) for ran in many]
        == sorted(map(int, (await guest.read("log")).split()))
        == [*range(90)]
    )


async def test_the_agents_own_tools_work_and_a_bad_call_names_its_fault(guest):
    assert (await guest.call("write_file", path="a.txt", content="one\n")).status == "ok"
    assert (await guest.call("edit_file", path="a.txt", old="one", new="two")).status == "ok"
    result = await guest.call("shell", command="cat a.txt; exit 2")
    assert (result.status, result.output.strip(), result.exit_code) == ("failed", "two", 2)
    wrong = await guest.call("shell", comand="ls")
    assert (wrong.status, "command" in wrong.output) == ("invalid_arguments", True)
    with pytest.raises(CallError, match="no tool named screenshot"):
        await guest.screenshot()

    for name, arguments, field in [
        ("delegate", {}, "name"),
        ("exec", {}, "arguments.command"),
        ("exec", {"command": []}, "arguments.command"),
        ("exec", {"command": "a\0b"}, "arguments"),
        ("exec", {"command": "ls", "timeout": 1}, "arguments.timeout"),
        ("exec", {"command": "ls", "timeout_seconds": 0}, "arguments.timeout_seconds"),
        ("exec", {"command": "ls", "env": {"A=": "b"}}, "arguments.env"),
        ("exec", {"command": "ls", "input": {"base64": "é"}}, "arguments.input.base64"),
        ("write_bytes", {"path": "a", "input": {"upload": "absent"}}, "arguments.input.upload"),
    ]:
        with pytest.raises(ApiError) as refusal:
            await guest.call(name, arguments)
        assert (refusal.value.status, refusal.value.field[: len(field)]) == (422, field)


async def test_an_endless_time_out_is_none_and_a_bad_list_is_named(yard):
    async with yard.client().guest() as guest:
        assert (await guest.run("true", timeout=float("inf"))).exit_code == 0
        for command in ([], ["sleep", 1]):
            with pytest.raises(ApiError, match="command: must be a script, or a list of strings"):
                await guest.run(command)
