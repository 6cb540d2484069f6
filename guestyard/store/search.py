"""Finds the jobs that pass a filter, by reading an index in short batches."""

import re
import time
import unicodedata
from dataclasses import dataclass

from pydantic_core import from_json

from guestyard.store.backend import Backend, Reply
from guestyard.store.views import job_from_view
from guestyard.types.jobs import Acceptance, Job, JobPage, Judgement, State

# After this a search gives what it has, with a cursor, before a client or a proxy gives up on it.
SEARCH_SECONDS = 20
# An index is in the order of submission, and so in that of time, unless Redis's clock was set back.
_CLOCK_SLACK_MS = 3600 * 1000
# Those of Latin, Greek and Cyrillic letters, and the optional vowel marks of Hebrew and Arabic.
# In other scripts a mark makes another letter.
_ACCENTS = re.compile(r"[\u0300-\u036f\u05b0-\u05bd\u05c1\u05c2\u064b-\u0652]")


def _folded(text: str) -> str:
    """Without case and accents. Composed again, so that no word matches a part of a Korean syllable."""
    bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", bare.replace("\N{LATIN SMALL LETTER DOTLESS I}", "i"))


def words_of(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_folded(text).split()))


@dataclass(frozen=True)
class JobFilter:
    # From `words_of`.
    words: tuple[str, ...] = ()
    # Each as NAME=VALUE.
    labels: frozenset[str] = frozenset()
    project: str | None = None
    acceptance: Acceptance | None = None
    since_ms: int | None = None
    id_prefix: str | None = None
    # Only the runs of these saved agents.
    agents: frozenset[str] | None = None

    def scan_arguments(self) -> Reply:
        wanted = {
            "spec": bool(self.words or self.labels or self.agents is not None),
            "report": bool(self.words),
            "judgement": bool(self.acceptance),
        }
        return {"id_prefix": self.id_prefix, "project": self.project, "wanted": wanted}

    def passes(self, row: Reply) -> bool:
        """The scan has applied `project` and `id_prefix` already."""
        if self.since_ms is not None and int(row["created_at"]) < self.since_ms:
            return False
        if self.acceptance and self.acceptance != _acceptance(row):
            return False
        if "spec" not in row:
            return True
        spec = from_json(row["spec"])
        if self.agents is not None and spec.get("agent") not in self.agents:
            return False
        if self.labels and not self.labels <= {"=".join(pair) for pair in spec.get("labels", {}).items()}:
            return False
        if not self.words:
            return True
        text = _folded(f"{spec.get('task') or ''}\n{spec.get('script') or ''}\n{row.get('report', '')}")
        return all(word in text for word in self.words)

    def is_past(self, row: Reply) -> bool:
        """No job that follows this one in the index can pass."""
        return self.since_ms is not None and int(row["created_at"]) < self.since_ms - _CLOCK_SLACK_MS


ANY_JOB = JobFilter()


def _acceptance(row: Reply) -> Acceptance:
    return Judgement.model_validate_json(row["judgement"]).acceptance if "judgement" in row else "unchecked"


async def search(
    backend: Backend, scope: str, state: State | None, matching: JobFilter, before: int | None, limit: int
) -> JobPage:
    """It looks for one job more than `limit`, so that a cursor does not lead to an empty page."""
    deadline = time.monotonic() + SEARCH_SECONDS
    arguments = {"scope": scope, "state": state or "any", **matching.scan_arguments()}
    found: list[Reply] = []
    while True:
        reply = await backend.run("scan", before=before, **arguments)
        rows = reply["rows"]
        found += ({"id": row["id"], "number": row["number"]} for row in rows if matching.passes(row))
        cursor = None if rows and matching.is_past(rows[-1]) else reply.get("next")
        if len(found) > limit:
            cursor = found[limit - 1]["number"]
        if len(found) > limit or cursor is None or time.monotonic() >= deadline:
            break
        before = int(cursor)
    jobs = await _read(backend, [row["id"] for row in found[:limit]])
    # A job may have moved on since the scan.
    still = [
        job for job in jobs if state in (None, job.state) and matching.acceptance in (None, job.acceptance)
    ]
    return JobPage(jobs=still, next=cursor)


async def _read(backend: Backend, ids: list[str]) -> list[Job]:
    jobs: list[Job] = []
    while ids:
        reply = await backend.run("get_many", ids=ids)
        jobs += map(job_from_view, reply["jobs"])
        ids = ids[reply["read"] :]
    return jobs
