"""`shell`, `forward` and `screen` as commands."""

import asyncio
import os
import re
import signal
import socket
import termios
from urllib.parse import urlsplit

import pytest

from guestyard.client.listeners import Listener
from guestyard_cli.display.escapes import EscapeFilter
from tests.rig.basics import processes_with, unique_sleep, until
from tests.rig.deployment import secret
from tests.worker.visits.rig import ECHO, dialled, kept

DRAWING = "\x1b[?1049h\x1b[2;3H\x1b[38;5;9mGrüße\x1b(0q\x1b(B\x1b[K\r\n\a"
REACHING = [
    "\x1b]52;c;cm0gLXJm\a",
    "\x1b]0;title\x1b\\",
    "\x1bP$qm\x1b\\",
    "\x1b[21t",
    "\x1b[5i",
    "\x1b[>1u",
    "\x9b",
    "\x05",
]


@pytest.mark.parametrize("size", [1, 2, 3, 7, 1000])
def test_a_guest_can_draw_and_do_nothing_else_however_its_output_is_cut(size):
    data, escapes = DRAWING.join(["", *REACHING]).encode(), EscapeFilter()
    shown = b"".join(escapes.feed(data[start : start + size]) for start in range(0, len(data), size))
    assert shown.decode() == DRAWING * len(REACHING)
    assert b"\x1b[?1049l" in escapes.undo()


@pytest.mark.parametrize("inner", REACHING)
@pytest.mark.parametrize("start", ["\x1b", "\x1b[", "\x1b[2"])
def test_what_is_dropped_does_not_join_its_neighbours_into_a_sequence(start, inner):
    assert b"\x1b" not in EscapeFilter().feed(f"{start}{inner}]52;c;YQ==\a1t.".encode())


@pytest.fixture
async def job(yard, terminal):
    terminal.environment |= {"GUESTYARD_URL": yard.url, "GUESTYARD_KEY": secret("alice"), "TERM": "xterm"}
    return await kept(yard.client())


@pytest.mark.slow
async def test_shell_follows_its_window_passes_ctrl_c_on_and_restores_the_terminal(terminal, job):
    (screen, device), shown, (forever, marker) = os.openpty(), bytearray(), unique_sleep()
    loop, before = asyncio.get_running_loop(), termios.tcgetattr(device)
    loop.add_reader(screen, lambda: shown.extend(os.read(screen, 4096)))
    termios.tcsetwinsize(device, (33, 99))

    async def types(text, answer):
        os.write(screen, text)
        await until(lambda: answer in shown, what=shown)

    process = await terminal.start("shell", job.id, stdin=device, stdout=device)
    await until(lambda: shown)
    await types(b"stty size\r", b"33 99")
    termios.tcsetwinsize(device, (44, 111))
    process.send_signal(signal.SIGWINCH)
    await types(b"until stty size | grep ^44; do sleep 0.05; done\r", b"44 111")
    os.write(screen, f"{forever}\r".encode())
    await until(lambda: processes_with(marker))
    await types(b"\x03", b"^C")
    await types(b"printf '\\e]52;c;YQ==\\a\\e[?1000h%s\\n' $?\r", b"\x1b[?1000h130")
    os.write(screen, b"~.")

    assert await process.wait() == 130
    await until(lambda: b"\x1b[?1000l" in shown)
    assert (termios.tcgetattr(device), b"\x1b]" in shown) == (before, False)
    loop.remove_reader(screen), os.close(screen), os.close(device)

    piped = await terminal.run("shell", job.id, typed=b"echo $((6 * 7)); false\n")
    assert (piped.code, "42" in piped.out) == (1, True)


@pytest.mark.slow
async def test_forward_serves_on_the_loopback_until_the_job_ends_and_mistakes_are_named(yard, terminal, job):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for arguments, said in (
            (("forward", job.id, "example.org:80"), "is not a port"),
            (("forward", job.id, f"{taken.getsockname()[1]}:80"), "is in use"),
            (("forward", job.id, str(urlsplit(yard.url).port)), "console's address"),
            (("screen", job.id), "has no screen"),
        ):
            ran = await terminal.run(*arguments)
            assert (ran.code > 0, said in " ".join(ran.err.split())) == (True, True), ran.err

    process = await terminal.start("forward", job.id, f"0:{ECHO}")
    port = int(re.search(rb"at 127\.0\.0\.1:(\d+)", await process.stdout.readline())[1])
    async with dialled(Listener(port)) as (reader, writer):
        writer.write(b"there\n")
        assert await reader.readline() == b"there\n"
    with pytest.raises(ConnectionRefusedError):
        await asyncio.open_connection("127.0.0.2", port)

    await yard.client().finish(job.id)
    ran = await terminal.finish(process)
    assert (ran.code, "has ended as done" in ran.err) == (0, True)
