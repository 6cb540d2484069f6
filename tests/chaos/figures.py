"""What each seed did and met, added up."""

import json
from collections import Counter

from tests.chaos.promises import peaks


def figures_of(history, broken, seconds):
    ended, (caps,) = history.of("listed"), history.of("caps")
    events = [event for review in history.of("reviewed") for event in review.events]
    pending = {view.job for view in history.of("seen") if (view.guest or {}).get("state") == "stop_pending"}
    totals = {
        "seeds": 1,
        "jobs": len(history.of("submitted")),
        "faults": len(history.of("fault")),
        "breaches": len(broken),
        "seconds": round(seconds),
        "VMs made": len(history.of("made")),
        "attempts": sum(view.attempts for view in ended),
        "commands run": len(history.of("began")),
        "commands reported as interrupted": sum(event.get("status") == "interrupted" for event in events),
        "jobs that ended with stop_pending": len(pending),
        "events watched": len(history.of("event")),
        "messages accepted": len(history.of("told")),
        "releases": len(history.of("release")),
    }
    return {
        "totals": totals,
        "faults": Counter(fault.name for fault in history.of("fault")),
        "endings": Counter(f"{view.state}, {view.reason}" for view in ended),
        "seeds that reached the cap of": {
            what: 1
            for what, (peak, cap) in peaks(history, caps).items()
            if peak == cap and "project" not in what
        },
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
