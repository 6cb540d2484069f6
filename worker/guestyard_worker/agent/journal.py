"""The transcript as one attempt keeps it: each entry is in Redis before anything acts on it."""

from guestyard.store.attempt import Attempt, NewEvent
from guestyard.text import clip
from guestyard.transcript import Call, Entry, Reply, Result, Screenshot, Transcript

# Events are for watching. The transcript has the whole text.
EVENT_CHARACTERS = 2000


def _events(entry: Entry, job_id: str) -> list[NewEvent]:
    if isinstance(entry, Call):
        shown = {
            name: clip(value, EVENT_CHARACTERS) if isinstance(value, str) else value
            for name, value in entry.arguments.items()
        }
        return [("tool_call", {"call_id": entry.call_id, "name": entry.name, "arguments": shown})]
    if isinstance(entry, Result):
        fields = entry.model_dump(exclude={"type"})
        return [("tool_result", fields | {"output": clip(entry.output, EVENT_CHARACTERS)})]
    if isinstance(entry, Reply) and entry.calls and entry.text:
        return [("message", {"role": "assistant", "text": clip(entry.text, EVENT_CHARACTERS)})]
    if isinstance(entry, Screenshot):
        url = f"/v1/jobs/{job_id}/screenshot?id={entry.screenshot_id}"
        return [("screenshot", entry.model_dump(exclude={"type"}) | {"url": url})]
    return []


class Journal:
    def __init__(self, attempt: Attempt, transcript: Transcript) -> None:
        self.attempt = attempt
        self.transcript = transcript

    async def add(self, *entries: Entry, status: str | None = None) -> None:
        events = [event for entry in entries for event in _events(entry, self.attempt.job.id)]
        await self.attempt.record(entries, events, status)
        self.transcript.entries += entries

    async def set_status(self, status: str) -> None:
        await self.add(status=status)
