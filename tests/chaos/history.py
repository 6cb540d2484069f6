"""What was seen from outside the service, in order. Every witness reads this machine's clock.

witness   kinds of record
clients   submitted, cancelling, finishing, answering, answered, told, event, seen, reviewed, listed, failed,
          calling, called, kept, files, head
model     asked, troubled
hosts     made, on, off, gone
guests    began, ended
Gitea     release
receiver  webhook
the run   caps, slots, up, fault, harmed, snapshot, restore, left_over
"""

import json
import math
import time
from collections import defaultdict
from types import SimpleNamespace

from guestyard.types.jobs import State


class History:
    def __init__(self):
        self.records = []

    def add(self, kind, **fields):
        """Safe from any thread."""
        self.records.append(record := SimpleNamespace(**{"kind": kind, "at": time.time()} | fields))
        return record

    def before_the_restore(self):
        """The part in which Redis kept every write that it acknowledged."""
        part, end = History(), min((record.at for record in self.of("restore")), default=math.inf)
        part.records = [record for record in self.records if record.at < end]
        return part

    def of(self, *kinds):
        return [record for record in self.records if record.kind in kinds]

    def by(self, field, *kinds):
        return grouped(self.of(*kinds), field)

    def save(self, path):
        in_order = sorted(self.records, key=lambda record: record.at)
        path.write_text("".join(json.dumps(vars(record)) + "\n" for record in in_order))


def grouped(records, field):
    groups = defaultdict(list)
    for record in records:
        groups[getattr(record, field)].append(record)
    return groups


def is_final(view):
    return State(view.state).is_final


def guest_ids(history):
    """For each VM, the id by which the service knows it."""
    return {made.vm: made.name.rpartition("-")[2] for made in history.of("made")}


def guests_by_job(history):
    """For each job, the VMs in which it ran and the one that it was shown to end with."""
    vms, guests = defaultdict(set), defaultdict(set)
    for vm, guest_id in guest_ids(history).items():
        vms[guest_id].add(vm)
    for mark in history.of("began"):
        guests[mark.job].add(mark.vm)
    for view in history.of("seen"):
        if is_final(view) and view.guest:
            guests[view.job] |= vms[view.guest["id"]]
    return guests
