"""Decides whether a report is accepted: by the job's checks, then by a review. The agent has no say."""

from collections.abc import Awaitable, Callable

from guestyard.types.jobs import Judgement, Outcome
from guestyard.types.text import one_line
from guestyard.types.transcript import Verdict
from guestyard_worker.steps.checks import Checks

# Judges a report whose checks have not failed. It is told whether all of them ran.
Review = Callable[[bool], Awaitable[Verdict]]


async def judge(checks: Checks, review: Review | None = None) -> Verdict:
    """The verdict on the last report, which is reached only once."""
    if reached := checks.journal.transcript.since_reply(Verdict):
        return reached[0]
    verdict = await _reach(checks, review)
    if verdict.acceptance_reason != "nothing_to_check":
        await checks.journal.add(verdict)
    return verdict


async def _reach(checks: Checks, review: Review | None) -> Verdict:
    results = await checks.run()
    all_ran = len(results) == len(checks.journal.attempt.job.checks)
    if not all(result.passed for result in results):
        verdict = Verdict(acceptance="unaccepted", acceptance_reason="checks_failed")
    elif review:
        verdict = await review(all_ran)
    elif not all_ran:
        verdict = Verdict(acceptance_reason="cut_short")
    elif results:
        verdict = Verdict(acceptance="accepted", acceptance_reason="checks_passed")
    else:
        verdict = Verdict(acceptance_reason="nothing_to_check")
    verdict.check_results = results
    return verdict


def with_verdict(outcome: Outcome, verdict: Verdict) -> Outcome:
    judged = outcome.model_copy(update={"judgement": Judgement(**verdict.model_dump())})
    return judged.noting(" ".join(_findings(verdict)))


def _findings(verdict: Verdict) -> list[str]:
    findings = ["NOT ACCEPTED."] if verdict.acceptance == "unaccepted" else []
    if results := verdict.check_results:
        failed = [f"`{one_line(result.command, 80)}`" for result in results if not result.passed]
        count = f"{len(results) - len(failed)} of {len(results)} passed"
        findings.append(f"The service ran the job's checks in the guest: {count}.")
        findings += [f"Failed: {', '.join(failed)}."] if failed else []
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
