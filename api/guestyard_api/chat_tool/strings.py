"""What the tool says to a chat model. Each string opens with our words and says what to do next.

Chat prompts and filters match on the opening markers, so those do not change.
"""

import re
from datetime import UTC

from guestyard.types.jobs import Job, Reason, State
from guestyard.types.text import clip, one_line, printable

QUOTE_CHARACTERS = 4000
# Marks a job whose task the person edited. Its value is the id of the job that it replaced.
EDIT_LABEL = "edit_of"

# A chat server takes a string that holds one of these for an image, and drops the text.
_IMAGE_URI = re.compile(r"data:\s*image/[^\s\"')<>]*", re.IGNORECASE)
_NO_RETRY = "Do not call this tool again unless the user asks."
_CHECKED = {
    "accepted": "The service checked this report, and accepted it.",
    "unaccepted": "NOT ACCEPTED: This report failed the service's check. Say so, whatever it claims.",
    "unchecked": "The service did not check this report.",
}

UNAVAILABLE = (
    "FAILED: The service is not available just now. A job that has started is not lost. "
    "Tell the user to try again shortly."
)


def is_error(text: str) -> bool:
    return text.startswith(("CANNOT DO THAT:", "FAILED:"))


def status(job: Job) -> str:
    """For the person, not the model."""
    return one_line(printable(job.status), 200)


def without_images(text: str) -> str:
    return _IMAGE_URI.sub("[image left out]", text)


def _quote(text: str | None) -> str:
    return clip(without_images(printable(text or "")), QUOTE_CHARACTERS)


def _session(job: Job) -> str:
    return f'session_id "{job.id}"'


def _effort(job: Job) -> str:
    return f"({job.steps} step{'s' * (job.steps != 1)}, {job.seconds:.0f} seconds)"


def _link(job: Job) -> str:
    """The link to a final job's files, or why there is none."""
    notes = "".join(f"{_quote(note)} " for note in (job.files_note, job.release_note) if note)
    if job.release_url and job.release_note and job.files_url:
        # The note may be that this user cannot open the release, or that it has no zip.
        notes += f"If the release fails them, the user can download the files from {job.files_url}\n"
    if url := job.release_url or job.files_url:
        return f"{notes}Give the user this link to the files, exactly as it is: {url}\n"
    return f"{notes}There is no link, because no files were kept. Do not make one up. "


def cannot(why: str) -> str:
    return f"CANNOT DO THAT: {why}"


def could_not_start(why: str) -> str:
    return f"FAILED: The job could not be started. {why} Tell the user. {_NO_RETRY}"


def wrong_system(sign: str, system: str, image: str) -> str:
    return (
        f'ASK THE USER FIRST: The task mentions "{sign}", which belongs on {system.title()}, '
        f'but os is "{image}". '
        "Nothing has started. Ask the user which system they want, then call again with that os. "
        "The same call again will go through."
    )


def after_cancel(job: Job, was_over: bool) -> str:
    if was_over:
        return f"ALREADY OVER: The job had already ended as {job.state}. Tell the user. {_NO_RETRY}"
    if job.state.is_final and (job.guest is None or job.guest.state == "stopped"):
        return f"STOPPED BY THE USER: The job is stopped, and nothing of it runs. Say so. {_NO_RETRY}"
    return (
        "STILL STOPPING: The job was told to stop, but its machine is not yet confirmed off. Tell the user. "
        f"To check, call again with {_session(job)} and cancel true."
    )


def not_for_the_model(job: Job, base_url: str) -> str:
    if job.question and job.question.plan:
        return _plan_waits(job, base_url)
    if job.is_kept:
        return f"This job has ended its work, and has no agent to answer. {_NO_RETRY}"
    who = "the user can confirm" if job.state is State.CONFIRMING else "an operator can release"
    return (
        f"Only {who} this job, and not through you. To wait for that, call again with only {_session(job)}."
    )


def not_confirmed(job: Job, base_url: str) -> str:
    return (
        "NOT CONFIRMED: Nothing has run, because the user did not answer the dialog. Tell them that "
        f"{_in_the_console(job, base_url)}. If they ask for it here, call again with only {_session(job)}."
    )


def _in_the_console(job: Job, base_url: str) -> str:
    return f"it waits at {base_url}/#/jobs/{job.id} for their confirmation"


def _plan_waits(job: Job, base_url: str) -> str:
    return (
        "Only the user can approve this plan or ask for a change, and not through you. Tell them that "
        f"{_in_the_console(job, base_url)}. When they have answered, call again with only {_session(job)}."
    )


def standing(job: Job, base_url: str, watch_url: str) -> str:
    """Where a job stands: its end, its question, or that it goes on."""
    edit = f"\n\nThe user changed the task, before it ran, to:\n\n{_quote(job.task)}"
    silence = f"\n{job.question.silence_warning(UTC)}" if job.question else ""
    return (
        _standing(job, base_url, watch_url)
        + _kept(job)
        + silence
        + (edit if EDIT_LABEL in job.labels else "")
    )


def _kept(job: Job) -> str:
    if not job.is_kept:
        return ""
    more = f" If they ask for more work on it, call again with {_session(job)} and their words as answer."
    return f"\nIts machine is kept for the user.{more if job.kind == 'task' else ''}"


def _standing(job: Job, base_url: str, watch_url: str) -> str:
    state = job.ends_as if job.is_kept and job.ends_as else job.state
    if state is State.DONE:
        return (
            f"FINISHED. The agent's report:\n\n{_quote(job.report)}\n\n"
            f"{_CHECKED[job.acceptance]} {_link(job)}"
            f"Tell the user the result in a few sentences, and do not paste files. {_NO_RETRY} {_effort(job)}"
        )
    if state.is_final:
        return _not_done(job)
    if job.question and job.question.plan:
        return (
            f"NOT APPROVED: The agent's plan:\n\n{_quote(job.question.text)}\n\n{_plan_waits(job, base_url)}"
        )
    if job.question and job.question.kind == "ask":
        options = f"\nOptions: {_quote('; '.join(job.question.options))}" if job.question.options else ""
        return (
            f"QUESTION FROM THE AGENT: {_quote(job.question.text)}{options}\n\n"
            "Ask the user this question. Do not answer it yourself. "
            f"Then call this tool again with only {_session(job)} and answer."
        )
    if job.question and job.question.kind == "operator":
        return (
            "ON HOLD: An operator has paused the job, and only an operator can release it. Tell the user. "
            f"When they ask you to check, call this tool again with only {_session(job)}."
        )
    doing = f"The job is not finished. The user can watch it at {watch_url} meanwhile."
    if job.obstacle:
        doing += f' Tell them its status: "{status(job)}".'
    if job.state is State.CONFIRMING:
        doing = f"The job has not started. Tell the user now that {_in_the_console(job, base_url)}."
    return (
        f"STILL WORKING: {doing} Do not start it again. "
        f"To keep waiting, call this tool again with only {_session(job)}."
    )


def _not_done(job: Job) -> str:
    may_be_on = job.guest and job.guest.state != "stopped" and not job.is_kept
    unsure = " Its machine is not yet confirmed off." if may_be_on else ""
    kept = _link(job) if job.files_url or job.files_note else ""
    if job.reason is Reason.CHANGE_REQUESTED:
        return (
            f"NOT YET: Nothing ran, because the user wants a change. They said:\n\n{_quote(job.report)}\n\n"
            "Rewrite the task with that change, and call this tool again."
        )
    if job.reason in (Reason.USER, Reason.DECLINED):
        return f"STOPPED BY THE USER. {job.report}{unsure} Say so in one sentence. {kept}{_NO_RETRY}"
    return (
        f"FAILED: {_quote(job.report)}{unsure}\n\n"
        f"Tell the user what went wrong. {kept}Do not do the task yourself. {_NO_RETRY} {_effort(job)}"
    )
