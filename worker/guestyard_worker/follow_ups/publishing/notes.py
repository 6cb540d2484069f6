"""A release's title and notes. Words from a person, a model or a guest stay text in Gitea's Markdown."""

import re

from guestyard.types.jobs import CheckResult, Job
from guestyard.types.text import clip, one_line

# Together they fit MySQL's 64 KiB column, at four bytes a character.
REPORT_CHARACTERS = 4000
CHECKS_CHARACTERS = 9000


def title(job: Job) -> str:
    return one_line(job.task or f"{job.kind.title()} {job.id[:8]}", 100)


def notes(job: Job) -> str:
    why = f" (`{job.acceptance_reason}`)" if job.acceptance_reason else ""
    parts = [
        f"Job `{job.id}` ended as **{job.state}** (`{job.reason}`) in {job.seconds:.0f} s.",
        "## Report",
        _fenced(job.report or "", REPORT_CHARACTERS),
        *([_fenced(job.files_note, 1000)] if job.files_note else []),
        "## Checks",
        f"The result is **{job.acceptance}**{why}.",
    ]
    share = CHECKS_CHARACTERS // max(len(job.check_results), 1)
    parts += [_check(number, check, share) for number, check in enumerate(job.check_results, 1)]
    return "\n\n".join(parts)


def _check(number: int, check: CheckResult, limit: int) -> str:
    verdict = "passed" if check.passed else "failed"
    ending = "no exit code" if check.exit_code is None else f"exit code {check.exit_code}"
    return f"Check {number} **{verdict}**, with {ending}:\n\n" + _fenced(
        f"$ {check.command}\n{check.output}", limit
    )


def _fenced(text: str, limit: int) -> str:
    # Very long runs are cut first, because the fence must be longer than any of them.
    text = clip(re.sub("`{20,}", "`" * 20, text), limit).rstrip()
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"
