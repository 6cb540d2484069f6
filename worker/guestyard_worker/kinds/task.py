"""A task: a model works in the guest until it has a report. This puts the agent's parts together."""

from dataclasses import replace

from guestyard.types.jobs import Outcome, Question
from guestyard_worker.agent.asking import AskHandler, AskUser
from guestyard_worker.agent.briefing import Briefing
from guestyard_worker.agent.commit import Commit, CommitHandler
from guestyard_worker.agent.conclusion import Conclusion
from guestyard_worker.agent.helpers import Delegate, DelegateHandler
from guestyard_worker.agent.inbox import Inbox
from guestyard_worker.agent.loop import Loop
from guestyard_worker.agent.model_calls import ModelCalls
from guestyard_worker.agent.plan import risks_allowed
from guestyard_worker.agent.review import Reviewer
from guestyard_worker.kinds.kind import Work
from guestyard_worker.steps.toolbox import Toolbox

_BLIND = "Note: the agent could not see the screen, because its model is text-only."
_UNPRICED = "Note: the limit on cost did not apply to the model {}, which has no prices."


async def run_task(work: Work) -> Outcome | Question:
    job, journal, settings = work.job, work.journal, work.services.settings
    models = ModelCalls(work.services.models, work.services.store.coordination, journal)

    chosen, has_begun = job.model or "", bool(journal.said("task"))
    sized = await models.sized(chosen)
    is_guided = journal.transcript.is_guided if has_begun else models.needs_guidance(chosen)
    briefing = Briefing(job, work.guest.image, sized, is_guided)
    toolbox = _toolbox(work, briefing, models)
    inbox = Inbox(journal, work.guest, models, work.services.blobs)
    if not has_begun:
        images = await inbox.images_among(job.files)
        await journal.add(*await briefing.opening(work.guest, toolbox.budget, images))
    reviewer = Reviewer(toolbox.budget, toolbox.tools, models, settings)
    conclusion = Conclusion(toolbox.budget, inbox, work.checks(), reviewer, settings.revisions)
    ending = await conclusion.reach(Loop(toolbox, models, settings.stock_steps, inbox))
    if isinstance(ending, Question):
        return ending
    # A fallback may have taken over from a model that could see.
    if briefing.is_blind or replace(briefing, model=models.settings(models.current())).is_blind:
        ending = ending.noting(_BLIND)
    for name in models.unpriced() if job.limits.cost else ():
        ending = ending.noting(_UNPRICED.format(name))
    return ending


def _toolbox(work: Work, briefing: Briefing, models: ModelCalls) -> Toolbox:
    services = work.services
    toolbox = work.toolbox(briefing.tools(services.settings), ends_with_report=True)
    toolbox = replace(
        toolbox,
        is_for_model=True,
        risks=lambda: risks_allowed(work.journal),
        handlers={Commit.name: CommitHandler(work.folder), AskUser.name: AskHandler(toolbox.budget)},
    )
    delegating = DelegateHandler(toolbox, models, services.store.coordination, services.settings)
    return replace(toolbox, handlers={**toolbox.handlers, Delegate.name: delegating})
