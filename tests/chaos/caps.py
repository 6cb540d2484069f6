"""The checks of the caps, which change with each edition of the settings.

A lowered cap drains, so guests may stay above it for a while. But the last of them to get its slot got it
while all the others held theirs. So if one of them came after a change, together they must fit the new cap.
"""

import math
from bisect import bisect_right
from collections import defaultdict

from tests.chaos.history import guest_ids
from tests.chaos.layout import LEASE_SECONDS

# Older settings return three leases after the last beat of a process with the newer, which precedes its end.
_LAPSE_SECONDS = 2 * LEASE_SECONDS


def no_cap_exceeded(history):
    for what, crowd in _worst(history, lambda crowd: max(crowd.caps)).items():
        yield f"{what} had {crowd.count} guests at once, and a cap of {max(crowd.caps)}"


def replaced_caps_stay_replaced(history):
    for what, crowd in _worst(history, lambda crowd: crowd.cap_in_force).items():
        yield f"{what} grew to {crowd.count} guests after its cap had become {crowd.cap_in_force}"


def reached(history):
    return sorted({crowd.what for crowd in _crowds(history) if crowd.count >= crowd.cap_in_force})


class _Crowd:
    """The guests under one cap at one moment. `caps` are those of each edition so far."""

    def __init__(self, what, editions, caps):
        self.what, self.count, self.caps = what, len(editions), caps
        self.cap_in_force = max(caps if None in editions else caps[max(editions) :])


def _worst(history, cap_of):
    over = [crowd for crowd in _crowds(history) if crowd.count > cap_of(crowd)]
    return {crowd.what: crowd for crowd in sorted(over, key=lambda crowd: crowd.count - cap_of(crowd))}


def _crowds(history):
    editions, oldest = history.of("caps"), _oldest_editions(history)
    written, steps, caps = [edition.at for edition in editions], defaultdict(list), {}
    for what, caps[what], vm, start, end in (*_lives(history, editions), *_uses(history, editions)):
        if end > start:
            steps[what] += [(start, True, vm), (end, False, vm)]
    for what, changes in steps.items():
        present = {}
        for at, comes, vm in sorted(changes):
            if comes:
                present[vm] = oldest.get(vm, 0)
                yield _Crowd(what, present.values(), caps[what][: bisect_right(written, at)])
            else:
                del present[vm]


def _oldest_editions(history):
    """For each VM, the number of the oldest edition under which it can have got its slot.

    None if it may have come while the newest edition had lapsed.
    """
    written, ids = [edition.at for edition in history.of("caps")], guest_ids(history)
    readings = []
    for slots in history.of("slots"):
        number = bisect_right(written, slots.at) - 1
        readings.append((slots, number, _held_until(history, number, slots.at)))
    oldest = {}
    for made in history.of("made"):
        before = [each for each in readings if each[0].at < made.at and ids[made.vm] not in each[0].ids]
        _, number, until = max(before, key=lambda each: each[0].at, default=(None, 0, math.inf))
        oldest[made.vm] = number if made.at < until else None
    return oldest


def _held_until(history, number, since):
    """When the edition in force at `since` may have lapsed, because faults kept its processes away."""
    spans = [up for up in history.of("up") if up.edition >= number and not up.can_be_cut_off]
    held = max((up.until for up in spans if up.at <= since), default=since)
    for up in sorted(spans, key=lambda up: up.at):
        if up.at <= held + _LAPSE_SECONDS:
            held = max(held, up.until)
    return held + _LAPSE_SECONDS


def _lives(history, editions):
    gone = {record.vm: record.at for record in history.of("gone")}
    for made in history.of("made"):
        span = made.vm, made.at, gone.get(made.vm, math.inf)
        yield "the deployment", [each.deployment for each in editions], *span
        yield (
            f"the instance {made.instance}",
            [each.instances.get(made.instance, 0) for each in editions],
            *span,
        )
        caps = [each.images.get(made.image, math.inf) for each in editions]
        yield f"the image {made.image} at {made.instance}", caps, *span


def _uses(history, editions):
    """A VM is an owner's from its first command until it is off, or until its job has ended all the same."""
    off = {record.vm: record.at for record in history.of("off")}
    ends = {review.job: review.events[-1]["at"] for review in history.of("reviewed")}
    submitted = history.by("job", "submitted")
    for vm, (first, *_) in history.by("vm", "began").items():
        for job in submitted[first.job]:
            span = vm, first.at, min(off.get(vm, math.inf), ends.get(job.job, math.inf))
            yield job.owner, [each.owner for each in editions], *span
            if job.project:
                yield f"the project {job.project} of {job.owner}", [each.project for each in editions], *span
