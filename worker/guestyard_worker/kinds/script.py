"""A script: one command, with no model."""

from guestyard.types.jobs import Outcome, Reason, State
from guestyard.types.transcript import Reply, Result, ToolCall
from guestyard_worker.kinds.kind import Work
from guestyard_worker.steps.reports import REPORT_CHARACTERS, result_text, why_failed
from guestyard_worker.steps.verdicts import judge, with_verdict


async def run_script(work: Work) -> Outcome:
    toolbox, transcript = work.toolbox(), work.journal.transcript
    if not transcript.replies():
        arguments = {"command": work.spec.script, "timeout_seconds": toolbox.budget.seconds}
        await work.journal.add(Reply(calls=[ToolCall(name="shell", arguments=arguments)]))
    await toolbox.run_open_calls()
    (result,) = transcript.every(Result)
    report = result_text(result, REPORT_CHARACTERS)
    if result.status != "ok":
        reason = why_failed(result, toolbox.budget, Reason.SCRIPT_FAILED)
        return Outcome(state=State.FAILED, reason=reason, report=report, exit_code=result.exit_code)
    done = Outcome(state=State.DONE, reason=Reason.COMPLETED, report=report, exit_code=0)
    return with_verdict(done, await judge(work.checks()))
