"""One seed, from its first job to its history."""

import asyncio

from tests.chaos.aftermath import note_leftovers, note_releases
from tests.chaos.clients import Clients
from tests.chaos.faults import Faults
from tests.chaos.workload import plans
from tests.chaos.world import World

PROJECT_SHARE = 0.05


async def run_seed(
    folder, history, seed, *, jobs, faults, only=None, project_share=PROJECT_SHARE, source=None
):
    """The seed fixes the jobs and the faults. How they interleave is up to the machine."""
    try:
        async with (
            World(folder, plans(seed, jobs, project_share), history, source) as world,
            Clients(world) as clients,
        ):
            async with asyncio.TaskGroup() as group:
                group.create_task(clients.run())
                group.create_task(Faults(world, clients).run(seed, faults, only))
            await clients.list_jobs()
            await note_leftovers(world, clients.admin)
            if world.gitea:
                await asyncio.to_thread(note_releases, world)
    finally:
        history.save(folder / "history.jsonl")
