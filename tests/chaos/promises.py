"""Each check yields what breaks its promise in a history. The longer ones have files of their own.

None has a time limit. Where two witnesses are compared, one's record must have caused the other's.
"""

import re
from collections import Counter, defaultdict

from guestyard.types.jobs import State
from tests.chaos import visits
from tests.chaos.caps import no_cap_exceeded, replaced_caps_stay_replaced
from tests.chaos.endings import every_ending_has_a_cause, jobs_get_what_they_asked_for
from tests.chaos.history import guests_by_job, is_final
from tests.chaos.saved_work import (
    done_means_saved,
    heads_hold_their_jobs_work,
    heads_only_grow,
    saved_work_stays,
)
from tests.chaos.webhooks import undelivered, webhooks_are_true
from tests.chaos.workload import STAMP


def no_call_failed(history):
    for failure in history.of("failed"):
        yield f"the client of job {failure.job} failed: {failure.errors}"


def one_final_state(history):
    views, reviews = history.by("job", "seen", "listed"), history.by("job", "reviewed")
    listed, cancels = history.by("job", "listed"), history.by("job", "cancelling")
    for job in history.by("job", "submitted"):
        if len(ids := {view.id for view in views[job]}) > 1:
            yield f"job {job} was submitted once, and became {sorted(ids)}"
        if not (reviews[job] and listed[job] and is_final(listed[job][0])):
            yield f"job {job} was never seen to end, or is not listed as ended"
            continue
        events = reviews[job][0].events
        finals = [event for event in events if event["type"] == "state" and State(event["state"]).is_final]
        endings = {(event["state"], event["reason"], event["report"]) for event in finals}
        endings |= {(view.state, view.reason, view.report) for view in views[job] if is_final(view)}
        if finals != events[-1:] or len(endings) != 1:
            yield f"job {job} has {len(finals)} final events, and the endings {sorted(endings)}"
        if listed[job][0].reason == "user" and not cancels[job]:
            yield f"job {job} ended as cancelled, and nobody cancelled it"


def one_guest_and_one_attempt(history):
    for vm, marks in history.by("vm", "began").items():
        if len(jobs := {mark.job for mark in marks}) > 1:
            yield f"the VM {vm} served the jobs {sorted(jobs)}"
    # Two attempts at once would each get a reply of their own for the same step, and go on from it.
    for job, stamps in _replies_acted_on(history).items():
        if len(set(map(_step, stamps))) < len(stamps):
            yield f"job {job} went on from two replies for one step: {sorted(stamps)}"
    # Or they would both record the same reply, call or result.
    for review in history.of("reviewed"):
        written = [f"a reply for step {_step(stamp)}" for stamp in review.replies]
        written += [f"the {e['type']} {e['call_id']}" for e in review.events if e["type"].startswith("tool_")]
        for what, count in Counter(written).items():
            if count > 1:
                yield f"job {review.job} had {what} recorded {count} times"


def commands_run_once(history):
    began, ended = (Counter((m.job, m.stamp) for m in history.of(kind)) for kind in ("began", "ended"))
    for (job, stamp), count in began.items():
        if count > 1:
            yield f"job {job} ran the command {stamp} {count} times"
    for job, stamp, result in _results(history):
        if result["status"] == "ok" and not (ended[job, stamp] and result["output"].strip() == stamp):
            yield f"job {job} got {result} for the command {stamp}, which ended {ended[job, stamp]} times"
        elif result["status"] not in ("ok", "interrupted", "cancelled"):
            yield f"job {job} got {result} for the command {stamp}, which can only be cut off"


def hand_overs_keep_guest_and_transcript(history):
    marks, harmed, acted_on = (
        history.by("job", "began"),
        history.by("vm", "harmed"),
        _replies_acted_on(history),
    )
    guests = guests_by_job(history)
    for job, began in marks.items():
        if len(vms := {mark.vm for mark in began}) > 1:
            yield f"job {job} ran commands in the VMs {sorted(vms)}"
    for view in history.of("listed"):
        if view.reason == "guest_lost" and not any(harmed[vm] for vm in guests[view.job]):
            yield f"job {view.job} lost a guest that nothing had harmed: {view.report}"
    for job, stamp, result in _results(history):
        if result["status"] == "interrupted" and not any(harmed[vm] for vm in guests[job]):
            yield f"job {job} had the command {stamp} interrupted in a guest that nothing had harmed"
    asked = history.by("job", "asked")
    for review in history.of("reviewed"):
        given = {request.stamp for request in asked[review.job]}
        if lost := (acted_on[review.job] & given) - set(review.replies):
            yield f"job {review.job} acted on {sorted(lost)}, which its transcript has lost"


def final_means_off(history):
    guests, power = guests_by_job(history), history.by("vm", "on", "off")
    for view in history.of("seen"):
        if is_final(view) and (view.guest or {}).get("state") != "stop_pending":
            for vm in guests[view.job]:
                if any(last.kind == "on" or last.at > view.at for last in power[vm][-1:]):
                    yield f"job {view.job} was shown as {view.state} while the VM {vm} still ran"


def nothing_left_over(history):
    for leftover in history.of("left_over"):
        yield f"{leftover.what} is left"


def events_once_in_order(history):
    watched = history.by("job", "event")
    for review in history.of("reviewed"):
        events = [record.event for record in watched[review.job]]
        ids = [event["id"] for event in events]
        if events != review.events or ids != list(range(1, len(ids) + 1)):
            yield f"the watcher of job {review.job} got {ids}, unlike the {len(review.events)} events kept"


def one_release(history):
    releases = history.of("release")
    for release in releases:
        if release.assets > 1:
            yield f"the release {release.url} has {release.assets} assets"
    for view in history.of("listed"):
        urls = [release.url for release in releases if view.id in release.text]
        if len(urls) > 1 or (view.release_url and not urls):
            yield f"job {view.job} names the release {view.release_url}, and Gitea has {urls}"


def messages_read_or_owned_up_to(history):
    told, asked, listed = (history.by("job", kind) for kind in ("told", "asked", "listed"))
    for review in history.of("reviewed"):
        job = review.job
        heard = [request.notes for request in asked[job] if request.stamp in review.replies]
        if any(len(set(notes)) < len(notes) for notes in heard):
            yield f"job {job} read a message twice: {heard}"
        unread = {message.note for message in told[job]}.difference(*heard)
        for view in listed[job]:
            if len(unread) != (admitted := _admitted_unread(view.report or "")):
                yield f"job {job} never read {sorted(unread)}, and its report owns up to {admitted}"


# These hold only while Redis keeps the writes that it acknowledged.
UNTIL_THE_RESTORE = [
    ("promise 1", one_final_state),
    ("promise 1", visits.kept_jobs_end_as_they_said),
    ("promise 2", no_cap_exceeded),
    ("promise 3", one_guest_and_one_attempt),
    ("promise 4", commands_run_once),
    ("promise 4", hand_overs_keep_guest_and_transcript),
    ("promise 4", visits.calls_are_answered),
    ("promise 4", visits.answers_are_true),
    ("promise 5", final_means_off),
    ("promise 7", events_once_in_order),
    ("promise 8", one_release),
    ("promise 9", visits.kept_means_saved),
    ("promise 9", visits.done_means_calls_saved),
    ("promise 10", every_ending_has_a_cause),
    ("promise 10", visits.used_guests_stay),
    ("promise 10", jobs_get_what_they_asked_for),
    ("promise 10", replaced_caps_stay_replaced),
    ("messages", messages_read_or_owned_up_to),
    ("webhooks", undelivered),
    ("webhooks", webhooks_are_true),
]
THROUGHOUT = [
    ("promise 1", no_call_failed),
    ("promise 6", nothing_left_over),
    ("promise 9", done_means_saved),
    ("promise 9", saved_work_stays),
    ("promise 9", heads_only_grow),
    ("promise 9", heads_hold_their_jobs_work),
]


def broken(history):
    parts = (history.before_the_restore(), UNTIL_THE_RESTORE), (history, THROUGHOUT)
    return [f"{name}: {found}" for part, checks in parts for name, check in checks for found in check(part)]


def _step(stamp):
    return stamp.partition("-")[0]


def _replies_acted_on(history):
    """For each job, the replies that a guest ran, a later request held, or a client was shown."""
    stamps = defaultdict(set)
    for mark in history.of("began"):
        stamps[mark.job].update(STAMP.findall(mark.stamp))
    for request in history.of("asked"):
        stamps[request.job].update(request.earlier)
    for record in history.of("event"):
        stamps[record.job].update(STAMP.findall(str(record.event)))
    return stamps


def _results(history):
    for review in history.of("reviewed"):
        calls = {
            event["call_id"]: STAMP.search(event["arguments"]["command"])[0]
            for event in review.events
            if event["type"] == "tool_call" and event["name"] == "shell" and not event.get("helper")
        }
        for event in review.events:
            if event["type"] == "tool_result" and event["call_id"] in calls:
                yield review.job, calls[event["call_id"]], event


def _admitted_unread(report):
    found = re.search(r"before the agent had read the owner's last (\d*) ?message", report)
    return int(found[1] or 1) if found else 0
