"""What was seen from outside the service, in order. Every witness reads this machine's clock.

witness     kinds of record
clients     submitted, cancelling, told, event, seen, reviewed, listed, failed
model       asked
hypervisor  made, on, off, gone
guests      began, ended
Gitea       release
the run     caps, fault, harmed, left_over
"""

import json
import time
from collections import defaultdict
from types import SimpleNamespace


class History:
    def __init__(self):
        self.records = []

    def add(self, kind, **fields):
        """Safe from any thread."""
        self.records.append(SimpleNamespace(**{"kind": kind, "at": time.time()} | fields))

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
