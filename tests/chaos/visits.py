"""The checks of what owners do in a guest themselves: their calls, and their manual and kept jobs."""

from collections import Counter

from tests.chaos.history import guests_by_job, is_final
from tests.chaos.workload import CALL_STAMP, UNUSED_SECONDS, written_by

# The words with which an answer says that its call has not run.
_NOT_RUN = "Nothing ran."
# Those with which a call is refused for good.
_OVER = "ending or over"


def calls_are_answered(history):
    answered = {(call.job, call.stamp) for call in history.of("called")}
    for call in history.of("calling"):
        if (call.job, call.stamp) not in answered:
            yield f"the call {call.stamp} of job {call.job} was never answered"


def answers_are_true(history):
    """That no call ran twice is checked with the agent's commands, whose marks are the same."""
    began, ended = (Counter((m.job, m.stamp) for m in history.of(kind)) for kind in ("began", "ended"))
    harmed, guests = history.by("vm", "harmed"), guests_by_job(history)
    for job, calls in history.by("job", "called").items():
        is_harmed = any(harmed[vm] for vm in guests[job])
        for call in calls:
            said = f"the call {call.stamp} of job {job} got {call.status}, {call.output!r},"
            if call.status == "ok":
                if not (ended[job, call.stamp] and call.output.strip() == call.stamp):
                    yield f"{said} and ended {ended[job, call.stamp]} times"
            elif began[job, call.stamp] and (call.status == "refused" or _NOT_RUN in call.output):
                yield f"{said} and yet it ran"
            elif call.status == "cancelled" or call.problem == "job_ended" or _OVER in call.output:
                if any(later.status == "ok" and later.since > call.at for later in calls):
                    yield f"{said} and yet the job went on"
            elif call.status != "refused" and not is_harmed:
                yield f"{said} in a guest that nothing had harmed"


def kept_jobs_end_as_they_said(history):
    reviews, listed = history.by("job", "reviewed"), history.by("job", "listed")
    for kept in history.of("kept"):
        if any(_is_last_word(kept.question, review.events) for review in reviews[kept.job]):
            for view in listed[kept.job]:
                if (ending := [view.state, view.reason, view.report]) != kept.ending:
                    yield f"job {kept.job} was kept to end as {kept.ending}, and ended as {ending}"


def used_guests_stay(history):
    """A manual or a kept job that nobody ends must last for its whole time of disuse after each call."""
    ended_by_owner, harmed = history.by("job", "cancelling", "finishing"), history.by("vm", "harmed")
    guests, calls, kept = guests_by_job(history), history.by("job", "called"), history.by("job", "kept")
    reviews = history.by("job", "reviewed")
    for job, views in history.by("job", "seen").items():
        if not (view := next(filter(is_final, views), None)):
            continue
        was_kept = any(_is_last_word(each.question, r.events) for each in kept[job] for r in reviews[job])
        has_other_cause = ended_by_owner[job] or any(harmed[vm] for vm in guests[job])
        if view.reason == "idle" or (was_kept and not has_other_cause):
            for call in calls[job]:
                if call.status == "ok" and view.at - call.since < UNUSED_SECONDS:
                    yield f"job {job} ended for disuse {view.at - call.since:.1f} s after {call.stamp}"


def kept_means_saved(history):
    writers, marks = _writers(history), history.by("job", "ended")
    for kept in history.of("kept"):
        if kept.job in writers and kept.ending[0] == "done":
            own = [mark for mark in marks[kept.job] if not CALL_STAMP.fullmatch(mark.stamp)]
            if lost := _written(mark for mark in own if mark.at < kept.asked_at).difference(kept.work):
                yield f"job {kept.job} is kept as done, and its files lack {sorted(lost)}"


def done_means_calls_saved(history):
    """A kept job is `done` whatever becomes of its last save, but it must then say what was lost."""
    writers, calls = _writers(history), history.by("job", "called")
    may_be_kept = {job.job for job in history.of("submitted") if job.keep != "never"}
    for read in history.of("files"):
        lost = _written(call for call in calls[read.job] if call.status == "ok").difference(read.work)
        owns_up = read.note and read.job in may_be_kept
        if lost and read.state == "done" and read.job in writers and not owns_up:
            yield f"job {read.job} is done, and its files lack what its owner's calls wrote: {sorted(lost)}"


def _writers(history):
    return {job.job for job in history.of("submitted") if job.writes}


def _written(commands):
    return {line for command in commands for line in written_by(command.job, command.stamp)}


def _is_last_word(question_id, events):
    """Whether no message sent the job back to work after this question."""
    ids = [e["question"]["id"] if e["type"] == "question" else e["type"] for e in events]
    return question_id in ids and "message" not in ids[ids.index(question_id) :]
