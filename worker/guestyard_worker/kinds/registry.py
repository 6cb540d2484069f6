"""Every kind of job, under the name that a job's spec gives. Add a new one here."""

from guestyard.types.requests import JobKind
from guestyard_worker.kinds.kind import Kind
from guestyard_worker.kinds.manual import run_manual
from guestyard_worker.kinds.replay import run_replay
from guestyard_worker.kinds.script import run_script
from guestyard_worker.kinds.task import run_task

KINDS: dict[JobKind, Kind] = {
    "task": run_task,
    "script": run_script,
    "replay": run_replay,
    "manual": run_manual,
}
