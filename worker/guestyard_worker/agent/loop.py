"""The loop that runs every kind of job. Its whole state is the transcript."""

from typing import Protocol

from guestyard.jobs import Outcome, Question, Reason
from guestyard.transcript import Reply
from guestyard_worker.agent.journal import Journal
from guestyard_worker.agent.reports import stopped_early
from guestyard_worker.agent.toolbox import Toolbox
from guestyard_worker.model.client import ModelError


class Driver(Protocol):
    """Decides what happens next, from the transcript alone."""

    def outcome(self) -> Outcome | None:
        """How the job ends, if the transcript says that it is over."""

    async def next_step(self) -> Reply:
        """Raises TimeoutError when the job's time is up."""


async def run_loop(journal: Journal, driver: Driver, toolbox: Toolbox) -> Outcome | Question:
    transcript = journal.transcript
    # Makes the job `running`, and so starts its clock.
    await journal.add()
    while True:
        for call, started in transcript.open_calls():
            if started is None and journal.attempt.seconds_left() <= 0:
                return stopped_early(Reason.TIME_LIMIT, journal)
            if question := await toolbox.run(call, started):
                return question
        await toolbox.show_screen()
        if outcome := driver.outcome():
            return outcome
        if journal.attempt.seconds_left() <= 0:
            return stopped_early(Reason.TIME_LIMIT, journal)
        try:
            await journal.add(await driver.next_step())
        except TimeoutError:
            return stopped_early(Reason.TIME_LIMIT, journal)
        except ModelError as error:
            return stopped_early(Reason.MODEL_ERROR, journal, str(error))
