"""The zipped runner on Python 3.8 for Windows, with Wine's job objects, file sharing, registry and cmd."""

import asyncio
import io
import os
import shutil
import subprocess
from contextlib import suppress

import pytest

from guestyard.types.connections import End, Open
from guestyard.types.masks import Masks
from guestyard.types.transcript import new_call_id
from guestyard_vmpool.link.overview import overview_in
from guestyard_vmpool.link.runner_client import RunnerClient
from guestyard_vmpool.link.spools import Spools
from guestyard_vmpool.link.transfer import download, stop_commands, upload
from guestyard_vmpool.providers.file_piece import FilePiece
from guestyard_vmpool.providers.proxmox import dialling
from guestyard_vmpool.providers.proxmox.link_keys import LinkKeys
from guestyard_vmpool.providers.systems import SYSTEMS
from guestyard_vmpool.runner.archive import header
from guestyard_vmpool.runner.wire import seal
from tests.rig.basics import free_port, processes_with, unique_sleep, until
from tests.rig.namespaces import Namespace
from tests.vmpool.archives import Host, file, repository
from tests.vmpool.released_runner import start_released_runner
from tests.vmpool.windows.rig import Wine

pytestmark = [pytest.mark.slow, pytest.mark.timeout(240)]

# Its parent ends at once, so no walk of the process tree would find it.
ORPHAN = """
import subprocess, sys
sleep = "import sys, time; open(sys.argv[1], 'w').close(); time.sleep(600)"
subprocess.Popen([sys.executable, "-c", sleep, sys.argv[1]], creationflags=subprocess.DETACHED_PROCESS)
"""
FOR_EVER = 'python -c "import time; time.sleep(600)"'


@pytest.fixture(scope="module")
def wine(tmp_path_factory):
    wine = Wine(tmp_path_factory.mktemp("wine"))
    yield wine
    wine.power_off()
    shutil.rmtree(wine.prefix)


@pytest.fixture
def runner(wine):
    return RunnerClient(wine)


async def ask(runner, call_id=None, generation=None, **request):
    return await runner.run(call_id or new_call_id(), generation or await runner.generation(), request)


async def batch(runner, command, seconds=100, **options):
    return await ask(
        runner, operation="shell", shell="cmd", command=command, timeout_seconds=seconds, **options
    )


async def only(piece):
    yield piece


async def start_orphan(wine, runner, then, seconds=100, **options):
    marker = unique_sleep()[1]
    await wine.write("C:/project/orphan.py", ORPHAN.encode())
    command = asyncio.create_task(batch(runner, f"python orphan.py {marker}\n{then}", seconds, **options))
    await until(wine.local(f"C:/project/{marker}").exists, 100)
    return command, marker


async def hold_open(wine, path):
    """Opens a file with no leave to delete it, as the guest agent does. Returns what closes it."""
    flag = wine.local(f"C:/{new_call_id()}")
    script = (
        "import os, sys, time\nheld = open(sys.argv[1]); open(sys.argv[2], 'w').close()\n"
        "while os.path.exists(sys.argv[2]): time.sleep(0.02)"
    )
    wine.start(str(wine.python / "pythonw.exe"), "-c", script, path, f"C:/{flag.name}")
    await until(flag.exists, 100)
    return flag.unlink


@pytest.mark.parametrize(
    ("command", "code", "output"),
    [
        ("cd", 0, "C:\\project\r\n"),
        ("exit 300", 300, ""),
        ('python -c "import os; os._exit(-1073741819)"\nexit %errorlevel%', -1073741819, ""),
        # Wine's `call` turns every failure into 1, so no other code can be shown to pass through it.
        ("echo one\nexit /b 1\necho two", 1, "one\r\n"),
        ("python -c \"import sys; sys.stderr.write('native'); sys.exit(1)\"", 1, "native"),
        ('goto end\necho no\n:end\nfor %%n in (1 2) do echo "a & b" %%n', 0, '"a & b" 1\r\n"a & b" 2\r\n'),
        ("python -c \"print(repr(open(0).read()), '\\u00e9\\u65e5')\"", 0, "'' é日\r\n"),
    ],
)
async def test_batch_gives_its_output_and_exit_code(runner, command, code, output):
    result = await batch(runner, command)
    assert (result.state, result.exit_code, result.text()) == ("exited", code, output)


async def test_every_byte_of_output_survives(runner):
    result = await batch(runner, 'python -c "import sys; sys.stdout.buffer.write(bytes(range(256)))"')
    assert result.head == bytes(range(256))


async def test_a_program_gets_exact_arguments_and_input_and_gives_two_exact_streams(runner):
    words, data = ['a "b" c', "", "%PATH%", "é & \\", 'x\\\\"'], bytes(range(256)) * 999
    echo = (
        "import sys; sys.stdout.buffer.write(sys.stdin.buffer.read()); sys.stderr.write(ascii(sys.argv[1:]))"
    )
    call_id, spools = new_call_id(), Spools(runner)
    how = {"operation": "shell", "timeout_seconds": 100, "is_exact": True, "most_bytes": 2**20}

    await spools.send(call_id, only(data), 0, is_last=True)
    result = await ask(runner, call_id, command=["python", "-c", echo, *words], has_input=True, **how)
    assert (result.exit_code, result.streams["stderr"].data) == (0, ascii(words).encode())
    assert [piece async for piece in spools.fetch(call_id, "stdout", 0, len(data))] == [data]
    await spools.forget(call_id)

    result = await ask(runner, command="echo out\necho err>&2\nexit 5", shell="cmd", **how)
    assert (result.exit_code, [each.data for each in result.streams.values()]) == (
        5,
        [b"out\r\n", b"err\r\n"],
    )
    assert "no program named absent" in (await ask(runner, command=["absent"], **how)).text()


async def test_a_files_bytes_go_in_and_out_with_no_change_of_line_ends(wine, runner):
    call_id, data = new_call_id(), b"a\nb\r\n\x1a\xff"
    await Spools(runner).send(call_id, only(data), 0, is_last=True)
    await ask(runner, call_id, operation="write_bytes", path=r"new\é.bin", size=len(data))

    read = [
        await ask(runner, operation="read_bytes", path=path, most_bytes=99)
        for path in ("new/é.bin", "new", "no")
    ]
    assert wine.local("C:/project/new/é.bin").read_bytes() == read[0].streams["content"].data == data
    assert [each.problem for each in read] == [None, "is_folder", "not_found"]


async def test_an_unknown_shell_is_refused_by_name(runner):
    result = await ask(runner, operation="shell", shell="bash", command="ls", timeout_seconds=100)
    assert result.state == "not_started"
    assert result.text() == "This machine has no shell named bash. It has powershell and cmd."


async def test_the_default_shell_is_windows_powershell(wine, runner):
    # Wine's powershell.exe does nothing, so Python stands in its place, and objects to -NoLogo.
    program = wine.local("C:/windows/system32/WindowsPowerShell/v1.0/powershell.exe")
    shutil.copy(wine.python / "python.exe", program)
    result = await ask(runner, operation="shell", command="exit 0", timeout_seconds=100)
    assert result.text().startswith("Unknown option: -N")


async def test_a_program_that_was_just_installed_is_on_the_path(wine, runner):
    await wine.write("C:/tools/fresh.cmd", b"@echo found\r\n")
    await batch(runner, r"reg add HKCU\Environment /v Path /d C:\tools /f")
    assert (await batch(runner, "call fresh")).text() == "found\r\n"


async def test_a_jobs_variables_and_its_own_path_reach_a_command(wine, runner):
    await wine.write("C:/own/mine.cmd", b"@echo %MODE%\r\n")
    show = "python -c \"import os; print(ascii([os.environ[name] for name in ('EMPTY', 'WORDS')]))\""
    variables = {"Path": r"C:\own;%PATH%", "mode": "fast", "EMPTY": "", "WORDS": 'é "a" & %b%'}

    added = await batch(runner, f"call mine\n{show}", variables=variables)
    replaced = await batch(runner, "echo %PATH%", variables={"Path": r"C:\own"})

    assert added.text().splitlines() == ["fast", ascii(["", variables["WORDS"]])]
    assert replaced.text() == "C:\\own\r\n"


async def test_a_secret_is_masked_in_pieces_in_utf_16_and_with_windows_line_ends(wine, runner):
    secrets = {"TOKEN": "tök-0123456789", "KEY": "one\ntwo\nthree"}
    program = """
import os, time
token = os.environ["TOKEN"]
print(token[:6], end=""); time.sleep(0.6); print(token[6:])
print(os.environ["KEY"])
os.write(1, token.encode("utf-16-le"))
"""
    await wine.write("C:/project/show.py", program.encode())
    given = {"secrets": secrets, "masks": Masks(secrets.items()).texts}

    result = await batch(runner, "echo %TOKEN%\npython show.py", **given)

    marks = [b"[secret:TOKEN]", b"[secret:TOKEN]", b"[secret:KEY with CRLF]", b"[secret:TOKEN]\0"]
    assert result.head.splitlines() == marks


async def test_a_time_out_kills_the_whole_tree(wine, runner):
    command, marker = await start_orphan(wine, runner, FOR_EVER, seconds=15)
    assert (await command).state == "timeout"
    await until(lambda: not processes_with(marker))


async def test_a_killed_runner_takes_its_running_commands_along_but_not_what_others_left(wine, runner):
    ended, survivor = await start_orphan(wine, runner, "")
    assert (await ended).exit_code == 0
    generation = await runner.generation()
    running, victim = await start_orphan(wine, runner, FOR_EVER)
    for process in wine.runners:
        process.kill()
    assert (await running).state == "interrupted"
    await until(lambda: not processes_with(victim))
    assert processes_with(survivor)
    assert await runner.generation() == generation


async def test_a_second_runner_leaves_at_once(wine, runner):
    await batch(runner, "exit")
    folder = runner.folder
    second = wine.start(str(wine.python / "python.exe"), f"{folder}/runner.pyz", folder, "C:/project")
    assert await asyncio.to_thread(second.wait, 100) == 0


async def test_a_request_from_before_a_reboot_never_runs(wine, runner):
    before = await runner.generation()
    wine.power_off()
    assert (await batch(runner, "echo ran > ran.txt")).state == "interrupted"
    assert await runner.generation() != before
    assert (await batch(runner, "if exist ran.txt exit 1")).exit_code == 0


async def test_a_result_arrives_although_the_guest_agent_never_lets_go_of_the_links_file(wine, runner):
    wait = "import os, time\nwhile not os.path.exists('go'): time.sleep(0.02)\nprint('done')"
    await wine.write("C:/project/wait.py", wait.encode())
    await runner.generation()
    outbox = wine.local(f"{runner.folder}/outbox")
    before = set(outbox.iterdir())
    command = asyncio.create_task(batch(runner, "python wait.py"))
    (ours,) = await until(lambda: {path for path in outbox.iterdir() if not path.suffix} - before)
    close = await hold_open(wine, f"{runner.folder}/outbox/{ours.name}")
    await wine.write("C:/project/go", b"")
    assert (await command).text() == "done\r\n"
    close()


async def test_the_guest_agent_is_restarted_if_it_never_lets_go_of_a_file_that_the_host_reads(wine, runner):
    await runner.generation()
    script = f"""
import pathlib, subprocess, sys
sys.path.insert(0, "{runner.folder}/runner.pyz")
import runner
runner.__path__ += [sys.path[0] + part + "/runner" for part in (".1", ".2", ".3")]
from runner import windows
old, new, calls = pathlib.Path("C:/old"), pathlib.Path("C:/new"), []
old.touch(); new.touch(); leaked = old.open()
subprocess.run = lambda command, **_: (calls.append(command[1:]), leaked.close())
windows.LEAKED_SECONDS = 0.1
windows.replace_polled(new, old)
assert calls == [["stop", "QEMU-GA"], ["start", "QEMU-GA"]] and not new.exists()
"""
    assert await asyncio.to_thread(wine.start(str(wine.python / "python.exe"), "-c", script).wait, 100) == 0


async def test_a_file_that_a_program_keeps_open_is_left_whole(wine, runner):
    await wine.write("C:/project/held/open.txt", b"old")
    close = await hold_open(wine, "C:/project/held/open.txt")
    result = await ask(runner, operation="write_file", path="held/open.txt", content="new")
    close()
    assert result.state == "not_started"
    assert [path.read_bytes() for path in wine.local("C:/project/held").iterdir()] == [b"old"]


async def test_files_are_written_edited_and_read_by_either_kind_of_path(runner):
    await ask(runner, operation="write_file", path=r"deep\é.txt", content="one\r\ntwo\r\n")
    await ask(runner, operation="edit_file", path="C:/project/deep/é.txt", old="one\ntwo", new="日本\n2")
    assert (await ask(runner, operation="read_file", path=r"C:\project\deep\é.txt")).text() == "日本\r\n2\r\n"


async def test_file_tools_keep_links_and_line_ends_and_refuse_what_is_not_theirs_to_change(wine, runner):
    await wine.write("C:/project/kept/wide.txt", "\ufeffone\r\n".encode("utf-16-le"))
    made = await batch(
        runner, "echo old> a\nmklink /h twin a\necho keep> locked\nattrib +r locked", cwd="kept"
    )
    assert made.exit_code == 0, made.text()
    asked = ["kept/wide.txt", "kept/twin", "kept/locked", "NUL", "kept/a?b"]
    results = [await ask(runner, operation="write_file", path=path, content="é\n") for path in asked]

    assert [result.state for result in results] == ["exited"] * 2 + ["not_started"] * 3
    assert "is read-only" in results[2].text()
    assert not any("Errno" in result.text() or "WinError" in result.text() for result in results)
    assert {path.name: path.read_bytes() for path in wine.local("C:/project/kept").iterdir()} == {
        "wide.txt": "\ufeffé\r\n".encode("utf-16-le"),
        "a": "é\r\n".encode(),
        "twin": "é\r\n".encode(),
        "locked": b"keep\r\n",
    }
    missing = await ask(runner, operation="read_file", path="wide.txt")
    assert missing.text() == r"There is no file wide.txt. Did you mean kept\wide.txt?"


async def test_a_long_output_is_kept_outside_the_project_and_can_be_paged(runner):
    ran = await batch(runner, "for /l %%n in (1,1,50) do echo row %%n", as_shown=True, keep_as="1.txt")
    page = await ask(runner, operation="read_file", path=ran.kept.path, offset=25, limit=2)

    assert (page.text(), page.page.lines, ran.shown.text()[:12]) == ("row 25\nrow 26\n", 50, "row 1\nrow 2\n")
    assert "project" not in ran.kept.path


async def test_the_overview_names_windows_and_reads_notes_in_utf_16(wine, runner):
    await wine.write("C:/project/AGENTS.md", "Grüße.\r\n".encode("utf-16"))
    overview = overview_in(await ask(runner, operation="overview"))

    assert overview.system.startswith("Windows")
    assert (overview.rights, overview.folder, overview.notes) == (
        "administrator",
        r"C:\project",
        "Grüße.\r\n",
    )
    assert "AGENTS.md" in [entry.name for entry in overview.entries]


async def test_a_powershell_script_gets_a_byte_order_mark_once_it_is_not_ascii(wine, runner):
    for path in ("plain.ps1", "edited.ps1", "longer.PSM1"):
        await ask(runner, operation="write_file", path=f"marks/{path}", content="'e'")
    for path in ("written.ps1", "other.txt"):
        await ask(runner, operation="write_file", path=f"marks/{path}", content="'é'")
    await ask(runner, operation="edit_file", path="marks/edited.ps1", old="e", new="é")
    for _ in range(2):
        await ask(runner, operation="append_file", path="marks/longer.PSM1", content="#é")

    assert {path.name: path.read_text("utf-8") for path in wine.local("C:/project/marks").iterdir()} == {
        "plain.ps1": "'e'",
        "written.ps1": "\ufeff'é'",
        "edited.ps1": "\ufeff'é'",
        "longer.PSM1": "\ufeff'e'#é#é",
        "other.txt": "'é'",
    }


async def test_a_large_file_goes_in_and_out_intact(runner):
    async def ignore(*_):
        pass

    data, back = os.urandom(2_500_000), io.BytesIO()
    await upload(runner, io.BytesIO(data), len(data), "big.bin", ignore)
    await download(runner, "big.bin", back, 2**22, ignore)
    assert back.getvalue() == data


@pytest.fixture
def fresh(wine):
    """A client for a machine that has no project and no runner, and is left that way."""

    def reset():
        wine.power_off()
        for path in (wine.paths.project, wine.paths.runner):
            shutil.rmtree(wine.local(path), ignore_errors=True)

    reset()
    yield RunnerClient(wine)
    reset()


async def test_a_project_from_linux_keeps_what_windows_cannot_hold(fresh, wine):
    fine = ["sub/é 1.sh", "Case", "gone"]
    odd = ["a:b", "aux.c", "case", "SUB/other", "dot.", "back\\slash"]
    host, sparse = Host(fresh), bytes(10_000) + b"1" + bytes(10_000)
    await host.restore(
        *(file(name, executable=True) for name in fine + odd),
        file("sparse", sparse),
        header("link", link="Case"),
        header("empty", folder=True),
        # This machine has no git.
        repository("", {"head": "refs/heads/main"}),
    )
    assert wine.local("C:/project/sparse").read_bytes() == sparse
    await batch(fresh, "del gone & echo new > sub\\new.txt")

    saved = await host.save()
    assert saved.executable == {"sub/new.txt": None}
    assert saved.unchanged == {"sub/é 1.sh", "Case", "sparse", "empty"}
    assert saved.left_out == dict.fromkeys([*odd, "link"], "unplaced")
    assert saved.repositories[""].left_out == "unplaced"


async def test_a_cancel_ends_one_command_and_a_stop_ends_all_that_is_left(fresh, wine):
    ended, left = await start_orphan(wine, fresh, "")
    await ended
    running, marker = await start_orphan(wine, fresh, FOR_EVER)
    call_id = new_call_id()
    cancelled = asyncio.create_task(batch(fresh, f"echo > began\n{FOR_EVER}", call_id=call_id))
    await until(wine.local("C:/project/began").exists, 100)
    await ask(fresh, call_id, operation="cancel")
    assert (await cancelled).state == "cancelled"
    assert all(map(processes_with, (left, marker)))

    await stop_commands(fresh)
    assert (await running).state == "cancelled"
    await until(lambda: not (processes_with(left) or processes_with(marker)))
    assert (await batch(fresh, "echo late")).state == "not_started"
    assert "orphan.py" in (await Host(fresh).save()).files


async def test_a_stop_ends_the_command_of_the_first_releases_runner(fresh, wine):
    running, marker = await start_orphan(wine, fresh, FOR_EVER, generation=await start_released_runner(wine))
    assert "orphan.py" in (await Host(fresh).save()).files
    assert processes_with(marker)

    await stop_commands(fresh)
    await until(lambda: not processes_with(marker))
    assert (await running).state == "interrupted"
    assert (await batch(fresh, "echo late")).state == "not_started"


def test_the_guest_agents_command_writes_a_files_pieces_in_any_order(wine):
    def write(piece):
        command, text = SYSTEMS["windows"].write_piece(piece)
        process = wine.start(*command, stdin=subprocess.PIPE)
        process.communicate(text.encode("latin-1"))
        return process.returncode

    path, data = "C:/new folder/é & %x%", bytes(range(256)) * 300
    assert write(FilePiece(path, 2 * len(data), len(data), b"an older and longer file")) == 0
    assert write(FilePiece(path, len(data), 2**16, data[2**16 :])) == 0
    assert write(FilePiece(path, len(data), 0, data[: 2**16], exit_code=75)) == 75
    assert wine.local(path).read_bytes() == data
    assert [write(FilePiece("C:/new folder", 1, 0, b"a", code)) for code in (None, 75)] == [1, 75]


async def test_it_is_dialled_under_tls(wine, runner, monkeypatch):
    keys, data, back = LinkKeys("secret", "guest"), os.urandom(3_000_000), io.BytesIO()

    async def dial():
        with suppress(dialling.NobodyListensError):
            return (await dialling.dial("127.0.0.1", keys.context))[0]

    async def ignore(done, size):
        pass

    # Wine's server owns its sockets, so it too must start inside the namespace.
    wine.power_off()
    shutil.rmtree(wine.local(runner.folder), ignore_errors=True)
    with Namespace() as namespace:
        monkeypatch.setattr(wine, "under", namespace.under)
        monkeypatch.setattr(wine, "connect", lambda folder: until(dial))
        monkeypatch.setattr(dialling, "new_socket", namespace.socket)
        try:
            await runner.generation()
            await wine.write(f"{runner.folder}/inbox/keys", seal({"do": "listen", **keys.for_guest}))
            assert (await batch(runner, "echo here")).text().strip() == "here"
            await upload(runner, io.BytesIO(data), len(data), "dialled", ignore)
            await download(runner, "dialled", back, len(data), ignore)
            assert back.getvalue() == data
        finally:
            await runner.close()
            wine.power_off()
            shutil.rmtree(wine.local(runner.folder))


async def test_a_port_is_relayed_with_its_half_close_and_a_terminal_is_refused(wine, runner):
    port, data = free_port(), os.urandom(300_000)
    server = f"""import socket
listener = socket.create_server(("127.0.0.1", {port}))
open("listening", "w").close()
with listener.accept()[0] as peer:
    peer.sendall(peer.makefile("rb").read()[::-1])
"""
    async with runner.relay({"operation": "port", "port": port}) as relay:
        assert "Nothing in the guest listens" in (await relay.receive()).detail
    async with runner.relay({"operation": "terminal"}) as relay:
        assert "no terminal" in (await relay.receive()).detail
    await wine.write("C:/project/server.py", server.encode())
    serving = asyncio.create_task(batch(runner, "python server.py"))
    await until(wine.local("C:/project/listening").exists, 100)

    async with runner.relay({"operation": "port", "port": port}) as relay:
        assert await relay.receive() == Open()
        await relay.send(data)
        await relay.send(End())
        back = b""
        while isinstance(piece := await relay.receive(), bytes):
            back += piece
        assert (back == data[::-1], piece) == (True, End())
    assert (await serving).exit_code == 0
