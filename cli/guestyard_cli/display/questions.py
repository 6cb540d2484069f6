"""Asks a job's question at the terminal."""

import asyncio
import sys
import termios
from collections.abc import Callable
from contextlib import suppress

from guestyard.client.async_client import AsyncClient
from guestyard.common.tasks import background
from guestyard.types.errors import ApiError, GuestyardError
from guestyard.types.jobs import Question
from guestyard.types.requests import Decision
from guestyard_cli.display.line_input import read_line
from guestyard_cli.display.render import question_text
from guestyard_cli.display.terminal import errors, notice, plain

TYPING_GAP_SECONDS = 1

_DECISIONS: dict[str, Decision] = {
    **dict.fromkeys(("y", "yes", "run"), "run"),
    **dict.fromkeys(("n", "no", "cancel"), "cancel"),
}


def interpret(question: Question, reply: str) -> tuple[Decision | None, str | None]:
    if question.kind == "confirm":
        decision = _DECISIONS.get(reply.lower())
        return (decision, None) if decision else ("change", reply)
    numbered = {str(number): option for number, option in enumerate(question.options, 1)}
    return None, reply if reply in question.options else numbered.get(reply, reply)


async def ask(client: AsyncClient, job_id: str, question: Question) -> bool:
    """False if input has ended, so that nobody here can answer."""
    typed = asyncio.Event()
    async with background(_report_typing(client, job_id, question, typed)):
        return await _ask(client, job_id, question, typed.set if question.kind == "confirm" else None)


async def _report_typing(client: AsyncClient, job_id: str, question: Question, typed: asyncio.Event) -> None:
    while True:
        await typed.wait()
        typed.clear()
        # The next key tries again, and the job's events tell of a question that has closed.
        with suppress(GuestyardError):
            await client.typing(job_id, question.id)
        await asyncio.sleep(TYPING_GAP_SECONDS)


async def _ask(
    client: AsyncClient, job_id: str, question: Question, on_key: Callable[[], None] | None
) -> bool:
    if sys.stdin and sys.stdin.isatty():
        # What was typed before the question was shown is no answer to it.
        termios.tcflush(sys.stdin, termios.TCIFLUSH)
    errors.print(plain(f"\n{question_text(question)}", "bold"))
    while True:
        errors.print(
            "yes, no, or what to change: " if question.kind == "confirm" else "Your answer: ", end=""
        )
        try:
            reply = await read_line(on_key)
        except UnicodeDecodeError:
            notice("That answer is not UTF-8 text, so it was not sent.")
            if sys.stdin.isatty():
                continue
            # A pipe's next line is meant for the next question.
            return False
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
