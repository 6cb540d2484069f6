"""What an attempt does with its guest: the job's work, and hosting the visitors of a job that waits."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from functools import partial

import structlog

from guestyard.store.attempt import Attempt, Visits
from guestyard.types.jobs import Outcome, Question, Reason, State
from guestyard.types.transcript import Resumed
from guestyard_worker.engine.keeping import is_kept, kept_question
from guestyard_worker.kinds.kind import Work
from guestyard_worker.kinds.registry import KINDS
from guestyard_worker.saves.project_folder import RestoreError
from guestyard_worker.steps.network import recording_hosts
from guestyard_worker.visits.serving import Visitors, serving

log = structlog.get_logger()

# How long an attempt stays after a waiting job's last visit, and how often it looks for an answer meanwhile.
QUIET_SECONDS: float = 5
LOOK_SECONDS = 0.2
VISITED = "Save the changes made during a visit"

# Tells the store how the attempt ends, once it has let go of its guest.
LastWord = Callable[[], Awaitable[None]]


def finishing(attempt: Attempt, outcome: Outcome) -> LastWord:
    async def finish() -> None:
        await attempt.finish(outcome)
        log.info("attempt_finished", state=outcome.state, reason=outcome.reason)

    return finish


async def go_through_phases(work: Work) -> LastWord:
    async with aclosing(work.guest.screen), serving(work) as visitors:
        while True:
            if work.job.state is State.WAITING:
                last_word = await _host(work, visitors)
            elif work.job.ends_as:
                last_word = await _end_keeping(work, visitors)
            else:
                last_word = await _work(work, visitors)
            if last_word:
                return last_word


async def _work(work: Work, visitors: Visitors) -> LastWord | None:
    attempt = work.journal.attempt
    try:
        ending = await work.folder.around(partial(_drive, work, visitors))
    except RestoreError as error:
        ending = Outcome.failed(Reason.START_FAILED, str(error))
    if isinstance(ending, Question):
        ask = partial(attempt.ask, ending)
        log.info("question_asked")
    elif _will_be_kept(work, ending):
        ask = partial(attempt.ask, kept_question(work.spec), kept=ending)
        log.info("guest_kept", state=ending.state, reason=ending.reason)
    else:
        return finishing(attempt, ending)
    visits = await work.presence.look()
    if visitors.are_welcome and _has_visitors(work, visits):
        await ask(stay=True)
        return None
    return partial(ask, visits=visits.count)


async def _drive(work: Work, visitors: Visitors) -> Outcome | Question:
    journal, round_now = work.journal, work.journal.attempt.round
    last = journal.transcript.last(Resumed)
    is_new_round = round_now > (last.round if last else 0)
    # Makes the job `running`, and so starts its clock.
    await journal.add(*([Resumed(round=round_now)] if is_new_round else []))
    visitors.welcome()
    async with recording_hosts(journal.attempt, work.guest):
        ending = await work.setup().run() or await KINDS[work.spec.kind](work)
    if isinstance(ending, Outcome) and not _will_be_kept(work, ending):
        # The last save comes next, and would miss what a visitor did after it.
        await visitors.send_away()
    return ending


async def _host(work: Work, visitors: Visitors) -> LastWord | None:
    """Serves the visitors of a waiting job until they have left, or until the job goes on."""
    attempt, presence = work.journal.attempt, work.presence

    def still_waits() -> bool:
        return work.job.state is State.WAITING

    async with work.folder.saving(), recording_hosts(attempt, work.guest):
        visitors.welcome()
        while True:
            visits = await presence.look()
            if not still_waits():
                return None
            if not _has_visitors(work, visits):
                break
            await asyncio.sleep(LOOK_SECONDS)
        await work.folder.save(VISITED)
    # If somebody came during the save, another one is needed.
    after = await presence.look()
    is_over = after.count == visits.count and not _has_visitors(work, after) and still_waits()
    return partial(attempt.end_visits, visits.count) if is_over else None


async def _end_keeping(work: Work, visitors: Visitors) -> LastWord:
    await visitors.send_away()
    async with work.folder.saving(), recording_hosts(work.journal.attempt, work.guest):
        await work.folder.save(VISITED, "ending")
    return work.journal.attempt.end_keeping


def _will_be_kept(work: Work, outcome: Outcome) -> bool:
    return is_kept(work.spec, outcome) and not work.journal.attempt.is_finishing


def _has_visitors(work: Work, visits: Visits) -> bool:
    return work.presence.open_calls > 0 or (visits.count > 0 and visits.quiet_seconds < QUIET_SECONDS)
