"""What each seed did and met, added up."""

import json
from collections import Counter

from tests.chaos.caps import reached


def figures_of(whole, layout, broken, seconds):
    history = whole.before_the_restore()
    ended, webhooks = history.of("listed"), history.of("webhook")
    events = [event for review in history.of("reviewed") for event in review.events]
    pending = {view.job for view in history.of("seen") if (view.guest or {}).get("state") == "stop_pending"}
    totals = {
        "seeds": 1,
        "jobs": len(history.of("submitted")),
        "faults": len(history.of("fault")),
        "breaches": len(broken),
        "seconds": round(seconds),
        "guests made": len(history.of("made")),
        "attempts": sum(view.attempts for view in ended),
        "commands run": len(history.of("began")),
        "commands reported as interrupted": sum(event.get("status") == "interrupted" for event in events),
        "jobs that ended with stop_pending": len(pending),
        "events watched": len(history.of("event")),
        "messages accepted": len(history.of("told")),
        "manual jobs": sum(job.is_manual for job in history.of("submitted")),
        "jobs that were kept": len(history.by("job", "kept")),
        "releases": len(history.of("release")),
        "webhooks delivered": len({each.id for each in webhooks if each.is_taken}),
        "tries at a webhook that were refused": sum(not each.is_taken for each in webhooks),
        "jobs that saved work": len({read.job for read in history.of("files") if read.work}),
        "readings of a job's files": len(whole.of("files")),
        "readings of a project's head": len(whole.of("head")),
        "jobs that needed the newest settings": sum(
            job.image not in ("common", "rare") or job.model not in (None, "default")
            for job in history.of("submitted")
        ),
        "restores of Redis": len(whole.of("restore")),
        "jobs that a restore made live again": sum(restore.revived for restore in whole.of("restore")),
    }
    return {
        "totals": totals,
        "seeds on": {str(layout): 1},
        "faults": Counter(fault.name for fault in history.of("fault")),
        "endings": Counter(f"{view.state}, {view.reason}" for view in ended),
        "answers to owners' calls": Counter(call.status for call in history.of("called")),
        "seeds that reached the cap of": {what: 1 for what in reached(history) if "project" not in what},
    }


def added_up(paths):
    tables = {}
    for path in paths:
        for title, counts in json.loads(path.read_text()).items():
            tables.setdefault(title, Counter()).update(counts)
    return "\n\n".join(
        "\n".join([title, *(f"{count:9,}  {name}" for name, count in counts.items())])
        for title, counts in tables.items()
    )
