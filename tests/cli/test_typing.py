"""Answering a confirmation on a real terminal."""

import asyncio
import os
import sys
import termios

import pytest

from guestyard.common.tasks import background
from guestyard_cli.display import questions
from guestyard_cli.display.line_input import read_line
from tests.rig.basics import until


@pytest.fixture
def keyboard(monkeypatch):
    """Gives a function that types, once the terminal passes single keys on."""
    keys, device = os.openpty()
    usual = termios.tcgetattr(device)

    async def press(text):
        await until(lambda: not termios.tcgetattr(device)[3] & termios.ICANON)
        os.write(keys, text.encode())

    with open(keys, "rb"), open(device) as terminal:
        monkeypatch.setattr(sys, "stdin", terminal)
        yield press
        assert termios.tcgetattr(device) == usual


async def test_a_key_pushes_the_deadline_back_before_enter_is_pressed(deploy, keyboard, capsys):
    yard = await deploy(confirm={"pickup_seconds": 600, "answer_seconds": 9000}).serve(worker=False)
    client = yard.client()
    job = await client.submit(script="true", confirm="if_watched")

    async def is_pushed_back():
        return (await client.get(job.id)).question.deadline > job.created_at + 8999

    async with background(questions.ask(client, job.id, job.question)) as (asking,):
        await keyboard("Use")
        await until(is_pushed_back)
        await keyboard(" Rust\n")
        assert await asking
    assert (await client.get(job.id)).report == "Use Rust"
    assert ", the job runs.\n" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("keys", "line"),
    [
        ("caféé\x7f 茶\n", "café 茶"),
        ("use go \x17Rust\n", "use Rust"),
        ("yes\x15n\x04o\r", "no"),
        ("\x7f\n", ""),
        ("\x04", None),
    ],
)
async def test_the_usual_editing_keys_work(keyboard, keys, line):
    read, _ = await asyncio.gather(read_line(lambda: None), keyboard(keys))
    assert read == line


async def test_a_question_that_closes_leaves_the_terminal_as_it_was(keyboard):
    pressed = asyncio.Event()
    async with background(read_line(pressed.set)):
        await keyboard("n")
        await pressed.wait()
