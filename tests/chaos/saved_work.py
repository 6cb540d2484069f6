"""The checks of saved work. Commands only ever add lines and files, so whatever is missing later was lost."""

import math
from collections import defaultdict
from itertools import takewhile

from tests.chaos.history import guest_ids
from tests.chaos.workload import CALL_STAMP, written_by

# A job's note when its save did not become its project's head.
_KEPT_OUT = "stays with the job"


def done_means_saved(history):
    """Of the job's own commands. What its owner's calls wrote is checked in visits.py."""
    may_be_kept = {job.job for job in history.of("submitted") if job.keep != "never"}
    writers, ids = {job.job for job in history.of("submitted") if job.writes}, guest_ids(history)
    # A job that a restore has brought back runs again in another guest, which may have the same id.
    written, restore = defaultdict(set), _moment(history, "restore")
    for mark in history.of("ended"):
        if mark.job in writers and not CALL_STAMP.fullmatch(mark.stamp):
            written[mark.job, ids.get(mark.vm), mark.at > restore] |= written_by(mark.job, mark.stamp)
    for read in history.of("files"):
        due = written[read.job, read.guest, read.at > restore]
        # A kept job may have been restored to before the message that sent it back to work.
        if not due and read.job not in may_be_kept:
            due = written[read.job, read.guest, False]
        if read.state == "done" and (lost := due.difference(read.work)):
            yield f"job {read.job} is done, and its files lack {_some(lost)}"


def saved_work_stays(history):
    """A job's own files are found through its record, so a restore takes back its later saves."""
    snapshot, restore = (_moment(history, kind) for kind in ("snapshot", "restore"))
    for job, reads in history.by("job", "files").items():
        for earlier, later in _in_order(reads):
            is_taken_back = snapshot < earlier.at < restore < later.at
            if not is_taken_back and (lost := set(earlier.work).difference(later.work)):
                yield f"job {job} had saved {_some(lost)}, which its files lacked later"


def heads_only_grow(history):
    for (owner, project), heads in _heads(history).items():
        for earlier, later in _in_order(heads):
            if lost := set(earlier.work).difference(later.work):
                yield f"the project {project} of {owner} had {_some(lost)}, which it lacked later"
            elif lost := set(earlier.commits).difference(later.commits):
                yield f"the project {project} of {owner} had the commits {_some(lost)}, which it lacked later"


def heads_hold_their_jobs_work(history):
    heads, jobs = _heads(history), {job.job: job for job in history.of("submitted") if job.project}

    def later_heads(record):
        job = jobs.get(record.job)
        return [head for head in heads[job.owner, job.project] if head.began > record.at] if job else []

    restore = _moment(history, "restore")
    for read in (read for read in history.of("files") if read.state == "done" and read.job in jobs):
        if _KEPT_OUT not in (read.note or ""):
            if lost := {each for head in later_heads(read) for each in set(read.work).difference(head.work)}:
                yield f"job {read.job} is done, and its project lacks {_some(lost)}"
        # Jobs on a project take turns, so only one that a restore has brought back can have an old head.
        elif not jobs[read.job].at < restore < read.at:
            yield f"job {read.job} is done, and its work was kept out of its project: {read.note}"
    for review in history.of("reviewed"):
        saved = _led(review.events)
        if lost := {each for head in later_heads(review) for each in saved.difference(head.commits)}:
            yield f"job {review.job} saved the commits {_some(lost)}, which its project lacks"


def _led(events):
    """The commits that a job said it had saved. Those on the timer or after a stop do not count."""
    running = takewhile(lambda event: event.get("state") != "stopping", events)
    saves = [event for event in running if event["type"] == "saved" and not event.get("note")]
    return {event["commit"] for event in saves if "work in progress" not in event["message"]}


def _heads(history):
    heads = defaultdict(list)
    for head in history.of("head"):
        heads[head.owner, head.project].append(head)
    return heads


def _in_order(reads):
    return [(earlier, later) for earlier in reads for later in reads if earlier.at < later.began]


def _moment(history, kind):
    return min((record.at for record in history.of(kind)), default=math.inf)


def _some(items):
    return sorted(items)[:5]
