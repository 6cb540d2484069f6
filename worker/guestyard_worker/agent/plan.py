"""A job with `plan` only reads until its owner approves. Its first answer is the plan."""

from guestyard.store.jobs import digest
from guestyard.types.jobs import PLAN_OPTIONS, Outcome, Question, Reason, State
from guestyard.types.transcript import Prompt
from guestyard_worker.steps.journal import Journal
from guestyard_worker.tools.tool import ALL_RISKS, Risk

_APPROVALS = (PLAN_OPTIONS[0], "approved", "yes", "ok", "run")
_REFUSALS = (PLAN_OPTIONS[1], "no")


def is_planning(journal: Journal) -> bool:
    return journal.attempt.job.plan and not journal.said("plan_approval")


def risks_allowed(journal: Journal) -> frozenset[Risk]:
    return ALL_RISKS - {"write", "run"} if is_planning(journal) else ALL_RISKS


async def put_to_owner(journal: Journal, plan: str) -> Question | Outcome | None:
    """None once the agent has the owner's answer, and goes on."""
    question_id = digest(journal.attempt.job.id, len(journal.transcript.replies()))
    answer = journal.attempt.answers.get(question_id)
    if answer is None:
        return Question(id=question_id, kind="ask", text=plan, options=PLAN_OPTIONS, plan=True)
    word = answer.strip().rstrip(".!").casefold()
    if word in _REFUSALS:
        return Outcome(state=State.CANCELLED, reason=Reason.DECLINED, report="The plan was declined.")
    if word in _APPROVALS:
        # Repeated here, so that it outlives every compaction.
        text = f"I approve this plan, and you may now use every tool. Carry it out, then report.\n\n{plan}"
        await journal.add(Prompt(role="user", topic="plan_approval", text=text))
    else:
        text = f"{answer}\n\nThe plan is not approved yet. Reply with a new one."
        await journal.add(Prompt(role="user", topic="plan_change", text=text))
    return None
