"""What stands between the loop's answer and the job's end: the plan, the owner's messages, the checks."""

from guestyard.jobs import Outcome, Question, Reason, State
from guestyard.transcript import Verdict
from guestyard_worker.agent.acceptance import judge, revision, with_verdict
from guestyard_worker.agent.inbox import Inbox
from guestyard_worker.agent.loop import Driver, run_loop
from guestyard_worker.agent.plan import is_planning, put_to_owner
from guestyard_worker.agent.tool import Bench


async def run_to_the_end(bench: Bench, driver: Driver, inbox: Inbox) -> Outcome | Question:
    while True:
        reached = await run_loop(bench, driver)
        ending = reached if isinstance(reached, Question) else await _weigh(bench, reached, inbox)
        if isinstance(ending, Outcome) and bench.journal.attempt.job.kind == "task":
            await inbox.close()
        if ending:
            return ending


async def _weigh(bench: Bench, outcome: Outcome, inbox: Inbox) -> Outcome | Question | None:
    """None when the agent has been told something, and goes on."""
    journal = bench.journal
    if outcome.state is not State.DONE:
        # Its report may quote an answer that was found wrong.
        earlier = journal.transcript.last(Verdict)
        return with_verdict(outcome, earlier) if earlier and earlier.acceptance == "unaccepted" else outcome
    is_agents_choice = journal.attempt.job.kind == "task" and outcome.reason is Reason.COMPLETED
    if is_planning(journal):
        reason = (bench.budget.spent() or bench.budget.interruption()) if is_agents_choice else outcome.reason
        if reason:
            return Outcome.failed(reason, outcome.report).noting(
                "No plan was approved, so nothing was changed."
            )
        ending = await put_to_owner(journal, outcome.report)
        return None if isinstance(ending, Question) and await inbox.read() else ending

    def may_go_on() -> bool:
        return is_agents_choice and not bench.budget.spent()

    if may_go_on() and await inbox.read():
        return None
    verdict = await judge(bench, outcome.report)
    if may_go_on() and (note := revision(bench, verdict)):
        await journal.add(note)
        return None
    if may_go_on() and await inbox.read(close="if_empty"):
        return None
    return with_verdict(outcome, verdict)
