"""Decides whether a report is accepted: by the job's checks, then by a review. The agent has no say."""

from collections.abc import Awaitable, Callable

from pydantic import JsonValue

from guestyard.types.jobs import JudgedResult, Outcome
from guestyard.types.text import one_line
from guestyard.types.transcript import Verdict
from guestyard_worker.steps.checks import Checks

# Judges a report whose checks have not failed. It is told whether all of them ran.
Review = Callable[[bool], Awaitable[Verdict]]


async def judge(checks: Checks, review: Review | None = None, problem: str = "") -> Verdict:
    """The verdict on the last report, reached only once. `problem` is why its result does not fit."""
    reached = checks.journal.transcript.since_reply(Verdict)
    # A costly schema may run out of time on one worker, and not on the next.
    if reached and bool(reached[-1].problem) == bool(problem):
        return reached[-1]
    verdict = await _reach(checks, review, problem)
    if verdict.acceptance_reason != "nothing_to_check":
        await checks.journal.add(verdict)
    return verdict


async def _reach(checks: Checks, review: Review | None, problem: str) -> Verdict:
    results = await checks.run()
    all_ran = len(results) == len(checks.journal.attempt.job.checks)
    if not all(result.passed for result in results):
        verdict = Verdict(acceptance="unaccepted", acceptance_reason="checks_failed")
    elif problem:
        verdict = Verdict(acceptance="unaccepted", acceptance_reason="result_invalid")
    elif review:
        verdict = await review(all_ran)
    elif not all_ran:
        verdict = Verdict(acceptance_reason="cut_short")
    elif results:
        verdict = Verdict(acceptance="accepted", acceptance_reason="checks_passed")
    else:
        verdict = Verdict(acceptance_reason="nothing_to_check")
    verdict.check_results, verdict.problem = results, problem
    return verdict


def with_verdict(outcome: Outcome, verdict: Verdict, result: JsonValue = None) -> Outcome:
    judged = outcome.model_copy(update={"judgement": JudgedResult(**verdict.model_dump(), result=result)})
    return judged.noting(" ".join(_findings(verdict)))


def _findings(verdict: Verdict) -> list[str]:
    findings = ["NOT ACCEPTED."] if verdict.acceptance == "unaccepted" else []
    if results := verdict.check_results:
        failed = [f"`{one_line(result.command, 80)}`" for result in results if not result.passed]
        count = f"{len(results) - len(failed)} of {len(results)} passed"
        findings.append(f"The service ran the job's checks in the guest: {count}.")
        findings += [f"Failed: {', '.join(failed)}."] if failed else []
    if verdict.problem:
        findings.append(f"The report does not fit the result's schema: {verdict.problem}.")
    if verdict.reviewer:
        word = "passed" if verdict.acceptance == "accepted" else "rejected"
        findings.append(
            f"The model {verdict.reviewer} reviewed the report against the record, and {word} it."
        )
    elif verdict.acceptance_reason == "review_unavailable":
        findings.append("The report could not be reviewed.")
    elif verdict.acceptance_reason == "cut_short":
        findings.append("The job ended before the report was fully checked.")
    return findings + ([verdict.review] if verdict.acceptance != "accepted" else [])
