"""A seed's last phase: Redis goes back to its snapshot, and the service carries on from there."""

import asyncio
import signal
import time
from dataclasses import replace

from guestyard.types.errors import ApiError
from tests.chaos.clients import unless_too_late
from tests.chaos.layout import PATIENCE_SECONDS
from tests.chaos.reading import note_files, note_head

_AT_ONCE = 4


async def restore_and_carry_on(world, clients):
    projects = {(plan.owner, plan.project): plan for plan in world.plans if plan.project}
    await _note_heads(world, clients, projects)
    restore = world.history.add("restore", revived=0)
    await asyncio.gather(*(role.end(signal.SIGKILL) for role in world.apis + world.workers))
    await world.redis.restore()
    # As docs/how-to/back-up-and-restore.md says, but no job is cancelled, so live ones repeat their work.
    await asyncio.gather(*(role.start(world.editions.newest) for role in world.apis))
    revived = [job for job in await clients.jobs() if not job.state.is_final]
    restore.revived = len(revived)
    await _note_heads(world, clients, projects)
    await asyncio.gather(*(role.start(world.editions.newest) for role in world.workers))
    await asyncio.gather(*(_see_to_its_end(world, clients, job) for job in revived))
    # The projects of the last jobs are the ones that have moved on since the snapshot.
    last = sorted(projects.values(), key=lambda plan: plan.number)[-_AT_ONCE:]
    plain = {"acts": [], "confirm": "never", "kind": "script", "keep": "never"}
    more = [replace(plan, number=len(world.plans) + n, **plain) for n, plan in enumerate(last)]
    async with asyncio.timeout(PATIENCE_SECONDS):
        await asyncio.gather(*map(clients.see_through, more))
    await _note_heads(world, clients, projects)
    await _note_all_files(world, clients)


async def _note_heads(world, clients, projects):
    for owner, project in projects:
        await note_head(world.history, clients.of(owner), owner, project)


async def _see_to_its_end(world, clients, job):
    deadline, owner = time.monotonic() + PATIENCE_SECONDS, clients.of(job.owner)
    while not job.state.is_final and time.monotonic() < deadline:
        with unless_too_late():
            if job.question and job.question.kind == "operator":
                await clients.admin.release(job.id)
            elif job.is_kept:
                await owner.finish(job.id)
            elif job.question:
                await owner.answer(job.id, job.question.id, "Yes.", decision="run")
        job = await owner.wait(job.id, PATIENCE_SECONDS)
    if not job.state.is_final:
        world.history.add("left_over", what=f"job {job.labels['number']}, {job.state} after the restore,")


async def _note_all_files(world, clients):
    """Once more, for every job that has had its files read."""
    known = {job.id: job for job in await clients.jobs()}
    reads = iter({read.job: read for read in world.history.of("files")}.values())

    async def one_after_another():
        for read in reads:
            if read.id not in known:
                lacking = {"id": read.id, "state": "unknown", "guest": None, "note": None, "work": []}
                world.history.add("files", job=read.job, began=time.time(), **lacking)
                continue
            try:
                await note_files(world.history, clients.admin, known[read.id])
            except ApiError as error:
                world.history.add("failed", job=read.job, errors=[repr(error)])

    await asyncio.gather(*(one_after_another() for _ in range(_AT_ONCE)))
