"""The receiver as a witness, and the checks of what docs/reference/webhooks.md promises."""

import json
import random
from collections import Counter

from standardwebhooks import WebhookVerificationError

from tests.chaos.history import grouped, is_final
from tests.rig.receiver import Receiver

# It draws one for each message. Even when it is well, it refuses one in forty.
USUAL = [204] * 38 + [200, 500]
REFUSALS = [302, 404, 429, 500, 503]


class FickleReceiver(Receiver):
    def __init__(self, history):
        super().__init__()
        self.statuses = USUAL
        self._history = history

    def take(self, message):
        status = random.choice(self.statuses)
        try:
            body = json.loads(message.body)
        except ValueError:
            # Its sender was killed in mid-request.
            return 400
        job = body["data"]
        self._history.add(
            "webhook",
            id=message.headers["webhook-id"],
            is_signed=_is_signed(message),
            is_taken=status < 300,
            key=message.path.strip("/"),
            job=int(job["labels"]["number"]),
            says=_news(body["type"].removeprefix("job."), job),
        )
        return status


def _is_signed(message):
    try:
        message.verified()
    except WebhookVerificationError:
        return False
    return True


def _news(what, job):
    if what == "question":
        return f"the question {job['question']['id']}"
    return f"the ending {what}, {job['state']}, {job['reason']}: {job['report']}"


def _due(history):
    """For each job, the news that its watcher saw, if its key has a webhook."""
    due = {job.job: set() for job in history.of("submitted") if job.hooked}
    for record in history.of("event"):
        if record.job in due and record.event["type"] == "question":
            due[record.job].add(_news("question", record.event))
    for view in history.of("seen"):
        if view.job in due and is_final(view):
            due[view.job].add(_news(view.state, vars(view)))
    return due


def undelivered(history):
    taken = {(message.job, message.says) for message in history.of("webhook") if message.is_taken}
    for job, due in _due(history).items():
        for news in due:
            if (job, news) not in taken:
                yield f"the receiver never took {news!r} of job {job}"


def webhooks_are_true(history):
    due, owners = _due(history), {job.job: job.owner for job in history.of("submitted")}
    for message_id, tries in history.by("id", "webhook").items():
        if len(said := {(each.job, each.says) for each in tries}) > 1:
            yield f"the id {message_id} was used for {sorted(said)}"
    # A question opens again after a hold, with a new deadline, and that is news.
    events = {(each.job, each.event["id"]): each.event for each in history.of("event")}
    opened = Counter(
        (job, _news("question", event)) for (job, _), event in events.items() if event["type"] == "question"
    )
    for job, messages in history.by("job", "webhook").items():
        for message in messages:
            if not message.is_signed:
                yield f"{message.id} of job {job} has a wrong signature"
            if message.key != owners.get(job):
                yield f"{message.id} of job {job} went to the key {message.key}"
            if message.says not in due.get(job, ()):
                yield f"{message.id} told of {message.says!r}, which job {job} never had"
        for news, tries in grouped(messages, "says").items():
            if len(ids := {each.id for each in tries}) > max(opened[job, news], 1):
                yield f"{news!r} of job {job} came under the ids {sorted(ids)}"
