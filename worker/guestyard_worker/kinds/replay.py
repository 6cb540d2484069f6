"""A replay: recorded tool calls, with no model. It stops at a call that fails where it once succeeded."""

from dataclasses import replace

from guestyard.common.tasks import until_redis_answers
from guestyard.types.jobs import Outcome, Reason, State
from guestyard.types.text import clip
from guestyard.types.transcript import Reply, Result, ToolCall
from guestyard_worker.kinds.kind import Work
from guestyard_worker.steps.reports import REPORT_CHARACTERS, list_calls, stopped_early, why_failed
from guestyard_worker.steps.verdicts import judge, with_verdict


async def run_replay(work: Work) -> Outcome:
    calls = await until_redis_answers(lambda: work.services.store.jobs.recorded_calls(work.job.id))
    toolbox = replace(work.toolbox(), ignores_unknown_arguments="replay_of" in work.spec.labels)
    budget, transcript = toolbox.budget, work.journal.transcript
    while True:
        await toolbox.run_open_calls()
        results = transcript.every(Result)
        done = len(results)
        if done and calls[done - 1].ok and results[-1].status != "ok":
            why = f"Call {done} of {len(calls)} had succeeded when it was recorded, and now did not."
            if "stepped_in" in work.spec.labels:
                why += " Someone had stepped in on the recorded job, and what they did is not replayed."
            return stopped_early(why_failed(results[-1], budget, Reason.REPLAY_DIVERGED), budget, why)
        if done == len(calls):
            break
        if reason := budget.interruption():
            return stopped_early(reason, budget)
        await work.journal.add(
            Reply(calls=[ToolCall(name=calls[done].name, arguments=calls[done].arguments)])
        )
    printed = clip(list_calls(transcript.finished_calls(), REPORT_CHARACTERS), REPORT_CHARACTERS)
    report = f"Replayed {done} recorded call{'s' * (done != 1)}, with no model.\n\n{printed}"
    outcome = Outcome(state=State.DONE, reason=Reason.COMPLETED, report=report)
    return with_verdict(outcome, await judge(work.checks()))
