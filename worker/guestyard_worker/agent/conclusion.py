"""What stands between the loop's answer and the job's end: the plan, the owner's messages, the checks."""

from dataclasses import dataclass

from guestyard.types.jobs import Outcome, Question, Reason, State
from guestyard.types.text import clip
from guestyard.types.transcript import Prompt, Verdict
from guestyard_worker.agent.inbox import Inbox
from guestyard_worker.agent.loop import Loop
from guestyard_worker.agent.plan import is_planning, put_to_owner
from guestyard_worker.agent.result import AS_JSON, read_result
from guestyard_worker.agent.review import Reviewer
from guestyard_worker.steps.budget import Budget
from guestyard_worker.steps.checks import Checks
from guestyard_worker.steps.verdicts import judge, with_verdict

FAILURES_SHOWN = 3


@dataclass(frozen=True)
class Conclusion:
    budget: Budget
    inbox: Inbox
    checks: Checks
    reviewer: Reviewer
    # How often work that was not accepted is sent back.
    revisions: int

    async def reach(self, loop: Loop) -> Outcome | Question:
        while True:
            reached = await loop.run()
            ending = reached if isinstance(reached, Question) else await self._weigh(reached)
            if isinstance(ending, Outcome):
                await self.inbox.close()
            if ending:
                return ending

    async def _weigh(self, outcome: Outcome) -> Outcome | Question | None:
        """None when the agent has been told something, and goes on."""
        budget, journal, inbox = self.budget, self.budget.journal, self.inbox
        if outcome.state is not State.DONE:
            # Its report may quote an answer that was found wrong.
            earlier = journal.transcript.last(Verdict)
            return (
                with_verdict(outcome, earlier) if earlier and earlier.acceptance == "unaccepted" else outcome
            )
        is_agents_choice = outcome.reason is Reason.COMPLETED
        if is_planning(journal):
            reason = (budget.spent() or budget.interruption()) if is_agents_choice else outcome.reason
            if reason:
                return Outcome.failed(reason, outcome.report).noting(
                    "No plan was approved, so nothing was changed."
                )
            ending = await put_to_owner(journal, outcome.report)
            return None if isinstance(ending, Question) and await inbox.read() else ending

        def may_go_on() -> bool:
            return is_agents_choice and not budget.spent()

        if may_go_on() and await inbox.read():
            return None
        result = await read_result(journal)
        verdict = await judge(self.checks, self.reviewer.of(outcome.report), result.problem)
        if may_go_on() and (note := self._revision(verdict)):
            await journal.add(note)
            return None
        if may_go_on() and await inbox.read(close="if_empty"):
            return None
        return with_verdict(outcome, verdict, result.value)

    def _revision(self, verdict: Verdict) -> Prompt | None:
        """The note that sends failed work back, if another try could help."""
        journal = self.budget.journal
        verdicts = journal.transcript.every(Verdict)
        unchanged = verdict.reviewed and sum(each.reviewed == verdict.reviewed for each in verdicts) > 1
        mark = str(journal.attempt.round) if journal.attempt.round else None
        sent_back = sum(prompt.mark == mark for prompt in journal.said("revise"))
        if unchanged or sent_back >= self.revisions or self.budget.running_out():
            return None
        misfit = verdict.problem and f"It does not fit the JSON Schema: {verdict.problem}."
        if verdict.acceptance_reason == "result_invalid":
            return Prompt(
                role="user", topic="revise", text=f"Your report was not accepted. {misfit} {AS_JSON}"
            )
        if verdict.acceptance_reason == "checks_failed":
            failed = [result for result in verdict.check_results if not result.passed][:FAILURES_SHOWN]
            why = "\n\n".join(
                f"This check failed:\n$ {clip(each.command, 400)}\n{clip(each.output, 600)}"
                for each in failed
            )
        elif verdict.acceptance_reason == "review_failed":
            why = f"A reviewer rejected it: {verdict.review}"
        else:
            return None
        why = f"{misfit}\n\n{why}".strip()
        text = (
            f"Your report was not accepted. {why}\n\nFix the work, then report again. If you cannot, say so."
        )
        return Prompt(role="user", topic="revise", text=text, mark=mark)
