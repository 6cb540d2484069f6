"""Puts together the loop for one attempt: its tools, its budget, and what drives it."""

from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import dataclass

from guestyard.blobs import Blobs
from guestyard.jobs import Outcome, Question
from guestyard.requests import RecordedCall
from guestyard.settings import AgentSettings
from guestyard.store.coordination import Coordination
from guestyard_vmpool.pool import Lease
from guestyard_worker.agent.briefing import Briefing
from guestyard_worker.agent.budget import Budget
from guestyard_worker.agent.conclusion import run_to_the_end
from guestyard_worker.agent.desktop import Desktop
from guestyard_worker.agent.inbox import Inbox
from guestyard_worker.agent.journal import Journal
from guestyard_worker.agent.loop import Driver
from guestyard_worker.agent.model_calls import ModelCalls
from guestyard_worker.agent.model_driver import ModelDriver
from guestyard_worker.agent.plan import risks_allowed
from guestyard_worker.agent.recorded_drivers import ReplayDriver, ScriptDriver
from guestyard_worker.agent.tool import Bench
from guestyard_worker.model.client import ModelClients
from guestyard_worker.saves.keeper import Keeper

_BLIND = "Note: the agent could not see the screen, because its model is text-only."
_UNPRICED = "Note: the limit on cost did not apply to the model {}, which has no prices."


@dataclass(frozen=True)
class Agent:
    settings: AgentSettings
    clients: ModelClients
    coordination: Coordination
    blobs: Blobs

    async def work(
        self, journal: Journal, recorded: Sequence[RecordedCall], lease: Lease, keeper: Keeper
    ) -> Outcome | Question:
        job, models = journal.attempt.job, ModelCalls(self.clients, self.coordination, journal)

        def brief(model: str | None) -> Briefing:
            return Briefing(job, lease.image, models.settings(model) if model else None)

        # Makes the job `running`, and so starts its clock.
        await journal.add()
        briefing = brief(job.model)
        async with aclosing(Desktop(lease, self.blobs, journal)) as desktop:
            bench = Bench(
                journal=journal,
                budget=Budget(journal, job.limits.seconds, job.limits.steps),
                tools=briefing.tools(self.settings),
                risks=lambda: risks_allowed(journal),
                runner=lease.runner,
                desktop=desktop,
                keeper=keeper,
                models=models,
                coordination=self.coordination,
                settings=self.settings,
            )
            inbox = Inbox(bench, self.blobs)
            ending = await run_to_the_end(bench, await _driver(bench, briefing, inbox, recorded), inbox)
        if isinstance(ending, Question):
            return ending
        # A fallback may have taken over from a model that could see.
        if briefing.is_blind or brief(models.current()).is_blind:
            ending = ending.noting(_BLIND)
        for name in models.unpriced() if job.limits.cost else ():
            ending = ending.noting(_UNPRICED.format(name))
        return ending


async def _driver(bench: Bench, briefing: Briefing, inbox: Inbox, calls: Sequence[RecordedCall]) -> Driver:
    job = briefing.job
    if job.script is not None:
        return ScriptDriver(bench.budget, job.script)
    if job.kind == "replay":
        return ReplayDriver(bench.budget, calls)
    if not bench.journal.said("task"):
        await bench.journal.add(*briefing.opening(await inbox.images_among(job.files)))
    return ModelDriver(bench, inbox)
