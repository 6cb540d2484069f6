"""Takes the owner's calls from the store, and has several running at once."""

import asyncio
from typing import NoReturn

from guestyard.common.tasks import cancel_all
from guestyard_worker.kinds.kind import Work
from guestyard_worker.steps.presence import Presence
from guestyard_worker.visits.calls.one_call import OneCall, Shared


async def serve_calls(work: Work, presence: Presence) -> NoReturn:
    attempt, store = work.journal.attempt, work.services.store.calls
    running, failed, tasks = dict[str, OneCall](), list[BaseException](), set[asyncio.Task[None]]()
    answered: set[str] = set()

    def note_end(task: asyncio.Task[None]) -> None:
        tasks.discard(task)
        del running[task.get_name()]
        answered.add(task.get_name())
        if not task.cancelled() and (error := task.exception()):
            failed.append(error)
            attempt.call_nudges.put_nowait("")

    # Most jobs never have a call, and pay nothing for this.
    news = await store.next_calls(attempt, running, answered)
    shared = Shared.of(work)
    try:
        while not failed:
            for found in news:
                if found.request is not None:
                    running[found.id] = OneCall(shared, found.id, found.request)
                    tasks.add(task := asyncio.create_task(running[found.id].serve(), name=found.id))
                    task.add_done_callback(note_end)
                if call := running.get(found.id):
                    call.update(found)
            news = await store.next_calls(attempt, running, answered)
        raise failed[0]
    finally:
        await cancel_all(tasks)
