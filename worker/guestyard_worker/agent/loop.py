"""The loop that runs every kind of job, and every helper. Its whole state is the transcript."""

from typing import Protocol

from guestyard.jobs import Outcome, Question
from guestyard_worker.agent.tool import Bench
from guestyard_worker.agent.toolbox import run_call


class Driver(Protocol):
    async def advance(self) -> Outcome | None:
        """Record the next step, or say how the work ends."""


async def run_loop(bench: Bench, driver: Driver) -> Outcome | Question:
    while True:
        for call, started in bench.journal.transcript.open_calls():
            if question := await run_call(bench, call, started):
                return question
        if not (bench.journal.helper or bench.budget.interruption()):
            await bench.desktop.show()
        if outcome := await driver.advance():
            return outcome
