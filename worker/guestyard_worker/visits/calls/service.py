"""Takes the owner's calls from the store, and has several running at once."""

import asyncio
from typing import NoReturn

from guestyard.common.tasks import cancel_all
from guestyard_worker.kinds.kind import Work
from guestyard_worker.steps.presence import Presence
from guestyard_worker.visits.calls.one_call import OneCall, Shared


async def serve_calls(work: Work, presence: Presence) -> NoReturn:
    attempt, store = work.journal.attempt, work.services.store.calls
    # Most jobs never have a call, and pay nothing for this.
    await attempt.calls_changed.wait()
    shared, running, failed = Shared.of(work), dict[str, OneCall](), list[BaseException]()
    tasks: set[asyncio.Task[None]] = set()

    def note_end(task: asyncio.Task[None]) -> None:
        tasks.discard(task)
        del running[task.get_name()]
        if not task.cancelled() and (error := task.exception()):
            failed.append(error)
            attempt.calls_changed.set()

    try:
        while True:
            await attempt.calls_changed.wait()
            if failed:
                raise failed[0]
            attempt.calls_changed.clear()
            for found in await store.take(attempt, list(running)):
                if found.request is not None:
                    running[found.id] = OneCall(shared, found.id, found.request)
                    tasks.add(task := asyncio.create_task(running[found.id].serve(), name=found.id))
                    task.add_done_callback(note_end)
                if call := running.get(found.id):
                    call.update(found)
    finally:
        await cancel_all(tasks)
