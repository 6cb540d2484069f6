"""What the tool says to a chat model. Each string opens with our words and says what to do next.

Chat prompts and filters match on the opening markers, so those do not change.
"""

import re

from guestyard.jobs import Job, Reason, State
from guestyard.text import clip

QUOTE_CHARACTERS = 4000

# A chat server takes a string that holds one of these for an image, and drops the text.
_IMAGE_URI = re.compile(r"data:\s*image/[^\s\"')<>]*", re.IGNORECASE)
_NO_RETRY = "Do not call this tool again unless the user asks."
_NO_LINK = "There is no link, because this service does not keep the guest's files. Do not make one up."


def without_images(text: str) -> str:
    return _IMAGE_URI.sub("[image left out]", text)


def _quote(text: str | None) -> str:
    return clip(without_images(text or ""), QUOTE_CHARACTERS)


def _session(job: Job) -> str:
    return f'session_id "{job.id}"'


def _effort(job: Job) -> str:
    return f"({job.steps} step{'s' * (job.steps != 1)}, {job.seconds:.0f} seconds)"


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


def standing(job: Job) -> str:
    """Where a job stands: its end, its question, or that it goes on."""
    if job.state is State.DONE:
        return (
            f"FINISHED. The agent's report:\n\n{_quote(job.report)}\n\n"
            f"The service did not check this report. {_NO_LINK} "
            f"Tell the user the result in a few sentences, and do not paste files. {_NO_RETRY} {_effort(job)}"
        )
    if job.state.is_final:
        return _not_done(job)
    if job.question and job.question.kind == "ask":
        options = f"\nOptions: {_quote('; '.join(job.question.options))}" if job.question.options else ""
        return (
            f"QUESTION FROM THE AGENT: {_quote(job.question.text)}{options}\n\n"
            "Ask the user this question. Do not answer it yourself. "
            f"Then call this tool again with only {_session(job)} and answer."
        )
    doing = "waits for the user to confirm it" if job.state is State.CONFIRMING else "is not finished"
    return (
        f"STILL WORKING: The job {doing}. Do not start it again. "
        f"To keep waiting, call this tool again with only {_session(job)}."
    )


def _not_done(job: Job) -> str:
    unsure = " Its machine is not yet confirmed off." if job.guest and job.guest.state != "stopped" else ""
    if job.reason is Reason.CHANGE_REQUESTED:
        return (
            f"NOT YET: Nothing ran, because the user wants a change. They said:\n\n{_quote(job.report)}\n\n"
            "Rewrite the task with that change, and call this tool again."
        )
    if job.reason in (Reason.USER, Reason.DECLINED):
        return f"STOPPED BY THE USER. {job.report}{unsure} Say so in one sentence. {_NO_RETRY}"
    return (
        f"FAILED: {_quote(job.report)}{unsure}\n\n"
        f"Tell the user what went wrong. Do not do the task yourself. {_NO_RETRY} {_effort(job)}"
    )
