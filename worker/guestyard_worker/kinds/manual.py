"""A manual job: its owner makes the calls, so it only waits for them to be over."""

import asyncio
from contextlib import suppress
from dataclasses import replace

from guestyard.types.jobs import Outcome, Reason, State
from guestyard.types.transcript import OWNER, Call
from guestyard_worker.kinds.kind import Work
from guestyard_worker.steps.verdicts import judge, with_verdict

# For the calls that are still open to stop, so that the last save finds their files at rest.
STOP_SECONDS = 5
LOOK_SECONDS = 0.02


async def run_manual(work: Work) -> Outcome:
    attempt, calls = work.journal.attempt, work.services.store.calls
    if attempt.seconds_left() <= 0:
        # Also if it is asked to finish, which a caller does as soon as the limit has stopped its command.
        ending = _out_of_time(work)
    elif attempt.is_finishing:
        ending = Outcome(state=State.DONE, reason=Reason.COMPLETED, report="Its owner finished the job.")
    else:
        await work.journal.set_status("Taking calls")
        ending = await _wait(work, await calls.open_manual_job(attempt))
    with suppress(TimeoutError):
        async with asyncio.timeout(STOP_SECONDS):
            while await calls.close_manual_job(attempt):
                await asyncio.sleep(LOOK_SECONDS)
    made = sum(call.helper == OWNER for call in work.journal.whole.every(Call))
    ending.report += f" It had {made} call{'s' * (made != 1)}."
    if ending.reason is not Reason.COMPLETED:
        return ending
    return with_verdict(ending, await judge(replace(work.checks(), outlast_finish=True)))


async def _wait(work: Work, idle_seconds: float) -> Outcome:
    """`finish` never ends this wait. It starts a new attempt."""
    attempt = work.journal.attempt
    # The time left grows when Redis has been away.
    while (left := attempt.seconds_left()) > 0:
        with suppress(TimeoutError):
            async with asyncio.timeout(left):
                await work.presence.until_unused(idle_seconds)
                why = f"Nobody used the guest for {idle_seconds:g} seconds (limits.idle_seconds)."
                return Outcome(state=State.DONE, reason=Reason.IDLE, report=why)
        await work.journal.add()
    return _out_of_time(work)


def _out_of_time(work: Work) -> Outcome:
    return Outcome.failed(Reason.TIME_LIMIT, work.toolbox().budget.describe(Reason.TIME_LIMIT))
