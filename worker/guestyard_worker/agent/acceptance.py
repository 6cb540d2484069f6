"""Decides whether a report is accepted: by the job's checks, then by a review. The agent has no say."""

from guestyard.jobs import Judgement, Outcome
from guestyard.text import clip, one_line
from guestyard.transcript import Prompt, Verdict
from guestyard_worker.agent.checks import run_checks
from guestyard_worker.agent.review import changed_something, review
from guestyard_worker.agent.tool import Bench

FAILURES_SHOWN = 3


async def judge(bench: Bench, report: str) -> Verdict:
    """The verdict on the last report, which is reached only once."""
    if reached := bench.journal.transcript.since_reply(Verdict):
        return reached[0]
    verdict = await _reach(bench, report)
    if verdict.acceptance_reason != "nothing_to_check":
        await bench.journal.add(verdict)
    return verdict


async def _reach(bench: Bench, report: str) -> Verdict:
    results = await run_checks(bench)
    if not all(result.passed for result in results):
        return Verdict(acceptance="unaccepted", acceptance_reason="checks_failed", check_results=results)
    attempt, needs_review = bench.journal.attempt, _needs_review(bench)
    all_ran = len(results) == len(attempt.job.checks)
    if all_ran and not needs_review:
        if results:
            return Verdict(acceptance="accepted", acceptance_reason="checks_passed", check_results=results)
        return Verdict(acceptance_reason="nothing_to_check")
    may_review = all_ran and not (bench.budget.spent() or attempt.is_finishing)
    verdict = await review(bench, report) if may_review else Verdict(acceptance_reason="cut_short")
    verdict.check_results = results
    if needs_review and bench.settings.review == "required" and verdict.acceptance == "unchecked":
        verdict.acceptance = "unaccepted"
    return verdict


def _needs_review(bench: Bench) -> bool:
    job, mode = bench.journal.attempt.job, bench.settings.review
    if job.kind != "task" or mode == "off":
        return False
    return mode == "required" or (not job.checks and changed_something(bench))


def revision(bench: Bench, verdict: Verdict) -> Prompt | None:
    """The note that sends failed work back, if another try could help."""
    journal = bench.journal
    verdicts = journal.transcript.every(Verdict)
    unchanged = verdict.reviewed and sum(each.reviewed == verdict.reviewed for each in verdicts) > 1
    if unchanged or len(journal.said("revise")) >= bench.settings.revisions or bench.budget.running_out():
        return None
    if verdict.acceptance_reason == "checks_failed":
        failed = [result for result in verdict.check_results if not result.passed][:FAILURES_SHOWN]
        why = "\n\n".join(
            f"This check failed:\n$ {clip(each.command, 400)}\n{clip(each.output, 600)}" for each in failed
        )
    elif verdict.acceptance_reason == "review_failed":
        why = f"A reviewer rejected it: {verdict.review}"
    else:
        return None
    text = f"Your report was not accepted. {why}\n\nFix the work, then report again. If you cannot, say so."
    return Prompt(role="user", topic="revise", text=text)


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
