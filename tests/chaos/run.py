"""One seed, from its first job to its history."""

import asyncio

from tests.chaos.aftermath import await_follow_ups, note_leftovers, note_releases
from tests.chaos.clients import AT_ONCE, Clients
from tests.chaos.faults import Faults
from tests.chaos.layout import Layout
from tests.chaos.restoring import restore_and_carry_on
from tests.chaos.workload import LAST_JOBS, plans
from tests.chaos.world import World

PROJECT_SHARE = 0.04


async def run_seed(
    folder, history, seed, *, jobs, faults, only=None, project_share=PROJECT_SHARE, source=None, layout=None
):
    """The seed fixes the layout, the jobs and the faults. How they interleave is up to the machine."""
    world = World(folder, layout or Layout.of(seed), plans(seed, jobs, project_share), history, source)
    try:
        async with world, Clients(world) as clients:
            await world.note_slots(clients.admin)
            troubles = Faults(world, clients)
            async with asyncio.TaskGroup() as group:
                group.create_task(clients.run())
                group.create_task(troubles.run(seed, faults, only))
                # Some of the last jobs are live by then, and the others are yet to be submitted.
                group.create_task(troubles.take_snapshot(max(jobs - AT_ONCE - LAST_JOBS // 4, jobs // 4)))
            await await_follow_ups(world, clients)
            await clients.list_jobs()
            await note_leftovers(world, clients.admin, expire=False)
            if world.gitea:
                await asyncio.to_thread(note_releases, world)
            await restore_and_carry_on(world, clients)
            await note_leftovers(world, clients.admin, expire=True)
    finally:
        history.save(folder / "history.jsonl")
