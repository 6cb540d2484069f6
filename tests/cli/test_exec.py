"""`guestyard exec`, as a real process."""

import os
import signal

import pytest

from tests.rig.basics import processes_with, unique_sleep, until
from tests.rig.deployment import secret

pytestmark = pytest.mark.slow


@pytest.fixture
async def job(yard, terminal):
    terminal.environment |= {"GUESTYARD_URL": yard.url, "GUESTYARD_KEY": secret("alice")}
    return (await yard.client().submit(manual=True)).id


async def test_it_passes_bytes_both_ways_and_exits_with_the_commands_status(job, terminal):
    data, script = os.urandom(5 * 2**20), 'cat; printf "%s|" "$A" "$PWD" "$@" >&2; exit 7'
    options = ("--env", "A=b", "--cwd", "/tmp")
    process = await terminal.start("exec", job[:8], *options, "--", "sh", "-c", script, "sh", "a b", "--help")

    out, err = await process.communicate(data)
    assert (process.returncode, err, out == data) == (7, b"b|/tmp|a b|--help|", True)


async def test_on_a_terminal_the_guests_text_controls_nothing(job, terminal):
    # The last sequence comes in two pieces.
    command = r"printf '\033]52;c;aGk=\a\302\233H\233' >&2; printf 'é\033'; sleep .4; printf '[2J'"
    shown = await terminal.on_screen("exec", job, "--", command)
    assert ("é" in shown, "[2J" in shown, "52;c" in shown) == (True, True, True)
    assert not set(shown) & set("\x1b\a\x9b")


async def test_it_talks_while_its_input_is_open_and_ctrl_c_stops_the_command(job, terminal):
    forever, marker = unique_sleep()
    process = await terminal.start("exec", job, "--", f"read -r line; echo got $line; {forever}")
    process.stdin.write(b"one\n")
    assert await process.stdout.readline() == b"got one\n"
    await until(lambda: set(processes_with(marker)) - {process.pid})

    process.send_signal(signal.SIGINT)
    assert (await process.wait(), processes_with(marker), await process.stderr.read()) == (130, [], b"")


async def test_its_own_failures_have_statuses_of_their_own(job, terminal):
    late = await terminal.run("exec", job, "--timeout", "0.2", "--", "sleep", "99")
    assert (late.code, "time ran out" in late.err) == (124, True)
    piped = await terminal.start("exec", job, "--", "yes")
    await piped.stdout.readline()
    piped._transport.get_pipe_transport(1).close()
    assert (await piped.wait(), await piped.stderr.read()) == (141, b"")
    lost = await terminal.run("exec", job, "--cwd", "nowhere", "--", "true")
    assert (lost.code, "nowhere" in lost.err) == (125, True)


async def test_it_never_takes_a_part_of_its_input_for_the_whole(job, terminal):
    reading, writing = os.pipe2(os.O_NONBLOCK)
    os.write(writing, b"one\n")
    process = await terminal.start("exec", job, "--", "cat", stdin=reading)
    assert await process.stdout.readline() == b"one\n"
    os.write(writing, b"two\n")
    os.close(writing)
    assert (await process.stdout.read(), await process.wait()) == (b"two\n", 0)
    os.close(reading)

    # Reading this file at its start fails.
    broken = os.open("/proc/self/mem", os.O_RDONLY)
    process = await terminal.start("exec", job, "--", "cat", stdin=broken)
    assert (b"Cannot read the standard input" in await process.stderr.read(), await process.wait()) == (
        True,
        125,
    )
    os.close(broken)
