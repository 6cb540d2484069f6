"""The checks that processes with different settings fail no job, and give none the wrong model or image."""

import re
from collections import defaultdict

from tests.chaos.history import guests_by_job, is_final

# The words with which a report blames the settings. No fault explains these.
_LACK = re.compile(
    r"settings have no|in the settings|No instance has|workers lack|no such (model|image|instance)"
)
_OF_INSTANCES = re.compile("hypervisor|clones|instance")
# What the report says of the last of five fruitless attempts, and the faults that can do that.
_CRASHES = {
    "its worker went silent": re.compile("worker|Redis|settings"),
    "its instance was not available": _OF_INSTANCES,
}


def every_ending_has_a_cause(history):
    causes = _Causes(history)
    for view in {view.job: view for view in history.of("seen") if is_final(view)}.values():
        if _LACK.search(view.report or "") or not causes.explain(view):
            yield f"job {view.job} ended as {view.state}, {view.reason}, with no cause: {view.report}"


def jobs_get_what_they_asked_for(history):
    wanted = {job.job: job for job in history.of("submitted")}
    for request in history.of("asked"):
        if request.model != (model := wanted[request.job].model):
            yield f"job {request.job} asked for the model {model}, and got {request.model}"
    images = {made.vm: made.image for made in history.of("made")}
    for job, vms in guests_by_job(history).items():
        if job in wanted and (others := {images[vm] for vm in vms if vm in images} - {wanted[job].image}):
            yield f"job {job} asked for the image {wanted[job].image}, and got {sorted(others)}"


class _Causes:
    """What was done to each job: by its owner, to its guest, by the model, and to the service meanwhile."""

    def __init__(self, history):
        self._did = {kind: history.by("job", kind) for kind in ("cancelling", "finishing", "troubled")}
        self._decisions = {(each.job, each.decision) for each in history.of("answering")}
        harmed = history.by("vm", "harmed")
        self._harmed = {job for job, vms in guests_by_job(history).items() if any(harmed[vm] for vm in vms)}
        self._submitted = {job.job: job.at for job in history.of("submitted")}
        self._manual = {job.job for job in history.of("submitted") if job.is_manual}
        self._faults = history.of("fault")
        answered = {(each.job, each.question) for each in history.of("answered")}
        self._unanswered = defaultdict(set)
        for record in history.of("event"):
            question = record.event.get("question")
            if question and (record.job, question["id"]) not in answered:
                self._unanswered[record.job].add(question["kind"])

    def explain(self, view):
        job, report = view.job, view.report or ""
        if view.reason == "start_failed":
            return "attempts in a row" in report and self._met(view, _OF_INSTANCES)
        if view.reason == "crashed":
            return any(words in report and self._met(view, names) for words, names in _CRASHES.items())
        return {
            "completed": True,
            # Whether it was idle for long enough is checked in visits.py.
            "idle": job in self._manual,
            "change_requested": (job, "change") in self._decisions,
            "asked_to_finish": self._did["finishing"][job],
            "unconfirmed": "confirm" in self._unanswered[job],
            "unanswered": self._unanswered[job] - {"confirm", "kept"},
            "model_error": self._did["troubled"][job],
            **dict.fromkeys(("user", "declined"), self._did["cancelling"][job]),
            **dict.fromkeys(("guest_lost", "script_failed", "save_failed"), job in self._harmed),
        }.get(view.reason)

    def _met(self, view, names):
        since = self._submitted[view.job]
        return any(names.search(f.name) and f.since < view.at and f.until > since for f in self._faults)
