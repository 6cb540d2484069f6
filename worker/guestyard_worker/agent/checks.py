"""Runs a job's checks in its guest, once for each report."""

from guestyard.jobs import CheckResult
from guestyard.text import one_line
from guestyard.transcript import Check, Checked, new_call_id
from guestyard_worker.agent.basic_tools import result_of
from guestyard_worker.agent.reports import result_text
from guestyard_worker.agent.tool import Bench

OUTPUT_CHARACTERS = 2000


async def run_checks(bench: Bench) -> list[CheckResult]:
    """Fewer results than checks if the job's time ran out, or it was asked to finish, before all had run."""
    journal = bench.journal
    while len(done := journal.transcript.since_reply(Checked)) < len(commands := journal.attempt.job.checks):
        started = journal.transcript.since_reply(Check)[len(done) :]
        if _is_over(bench) and not started:
            break
        check = started[0] if started else await _start(bench, commands[len(done)])
        if (checked := await _run(bench, check)) is None:
            break
        await journal.add(checked)
    return [CheckResult(**each.model_dump()) for each in done]


def _is_over(bench: Bench) -> bool:
    return bench.journal.attempt.is_finishing or bench.budget.seconds_left() <= 0


async def _run(bench: Bench, check: Check) -> Checked | None:
    """None if the job's end cut it off, which says nothing about the work."""
    seconds = min(bench.settings.command_seconds, bench.budget.seconds_left())
    operation = "cancel" if _is_over(bench) else "shell"
    request = {"operation": operation, "command": check.command, "timeout_seconds": seconds}
    result = result_of(check.call_id, await bench.runner.run(check.call_id, check.generation, request))
    if result.status in ("timeout", "cancelled") and _is_over(bench):
        return None
    output = result_text(result, OUTPUT_CHARACTERS)
    return Checked(
        command=check.command, passed=result.status == "ok", exit_code=result.exit_code, output=output
    )


async def _start(bench: Bench, command: str) -> Check:
    check = Check(call_id=new_call_id(), command=command, generation=await bench.runner.generation())
    await bench.journal.add(check, status=one_line(f"Checking: {command}", 160))
    return check
