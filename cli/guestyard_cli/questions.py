"""Asks a job's question at the terminal."""

import asyncio
import os
import sys
import termios

from guestyard.client import AsyncClient
from guestyard.errors import ApiError
from guestyard.jobs import Question
from guestyard.requests import Decision
from guestyard_cli.render import question_text
from guestyard_cli.terminal import errors, notice, plain

_DECISIONS: dict[str, Decision] = {
    **dict.fromkeys(("y", "yes", "run"), "run"),
    **dict.fromkeys(("n", "no", "cancel"), "cancel"),
}


async def _readable(descriptor: int) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    try:
        loop.add_reader(descriptor, ready.set)
    except PermissionError:
        # A file, which is always ready.
        return
    try:
        await ready.wait()
    finally:
        loop.remove_reader(descriptor)


async def _read_line() -> str | None:
    """None at the end of input. Unlike input() on a thread, this can be cancelled."""
    line = b""
    while sys.stdin and not line.endswith(b"\n"):
        await _readable(sys.stdin.fileno())
        # A byte at a time, to leave the next answer in the pipe.
        if not (byte := os.read(sys.stdin.fileno(), 1)):
            break
        line += byte
    return line.decode("utf-8-sig", "replace").strip() if line else None


def interpret(question: Question, reply: str) -> tuple[Decision | None, str | None]:
    if question.kind == "confirm":
        decision = _DECISIONS.get(reply.lower())
        return (decision, None) if decision else ("change", reply)
    numbered = {str(number): option for number, option in enumerate(question.options, 1)}
    return None, reply if reply in question.options else numbered.get(reply, reply)


async def ask(client: AsyncClient, job_id: str, question: Question) -> bool:
    """False if input has ended, so that nobody here can answer."""
    if sys.stdin and sys.stdin.isatty():
        # What was typed before the question was shown is no answer to it.
        termios.tcflush(sys.stdin, termios.TCIFLUSH)
    errors.print(plain(f"\n{question_text(question)}", "bold"))
    while True:
        errors.print(
            "yes, no, or what to change: " if question.kind == "confirm" else "Your answer: ", end=""
        )
        reply = await _read_line()
        if reply is None or not sys.stdin.isatty():
            errors.print(plain(reply or ""))
        if reply is None:
            return False
        if not reply:
            continue
        decision, text = interpret(question, reply)
        try:
            await client.answer(job_id, question.id, text, decision=decision)
        except ApiError as error:
            notice(error.detail)
            if error.status == 422:
                continue
        return True
