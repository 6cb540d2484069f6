"""The transcript as one attempt keeps it: each entry is in Redis before anything acts on it."""

from collections.abc import Sequence
from typing import Unpack

from pydantic import BaseModel

from guestyard.store.attempt import Attempt, Facts
from guestyard.store.quotes import NewEvent
from guestyard.types.masks import Masks
from guestyard.types.text import clip
from guestyard.types.transcript import (
    Call,
    Checked,
    Entry,
    Prompt,
    Reply,
    Result,
    Screenshot,
    SetupCall,
    SetupResult,
    Topic,
    Transcript,
    Verdict,
    Visit,
)

# Events are for watching. The transcript has the whole text.
EVENT_CHARACTERS = 2000
_FREE_TEXT = ("text", "output", "arguments", "problem", "extra", "command", "digest", "review", "why")
_PATHS = ("created", "changed", "deleted")


def _mask(record: BaseModel, masks: Masks) -> None:
    """In place, because the model's requests and the job's report are made from the same objects."""
    for name, value in record:
        if name in _FREE_TEXT or name in _PATHS:
            setattr(record, name, masks.hide(value))
        elif isinstance(value, BaseModel):
            _mask(value, masks)
        elif isinstance(value, list):
            for part in (each for each in value if isinstance(each, BaseModel)):
                _mask(part, masks)


def _setup_event(entry: SetupCall | SetupResult) -> NewEvent:
    """Like those of a `shell` call, so that every watcher shows it."""
    if isinstance(entry, SetupCall):
        arguments = {"command": clip(entry.command, EVENT_CHARACTERS)}
        return "tool_call", {"call_id": entry.call_id, "name": "shell", "arguments": arguments, "setup": True}
    fields = entry.model_dump(exclude={"type", "helper"})
    return "tool_result", fields | {"output": clip(entry.output, EVENT_CHARACTERS), "setup": True}


def _event(entry: Entry, job_id: str) -> NewEvent | None:
    if isinstance(entry, SetupCall | SetupResult):
        return _setup_event(entry)
    if isinstance(entry, Call):
        shown = {
            name: clip(value, EVENT_CHARACTERS) if isinstance(value, str) else value
            for name, value in entry.arguments.items()
        }
        return "tool_call", {"call_id": entry.call_id, "name": entry.name, "arguments": shown}
    if isinstance(entry, Result | Checked):
        fields = entry.model_dump(exclude={"type", "helper", "page", "kept", "image", "changes"}) | {
            "output": clip(entry.output, EVENT_CHARACTERS)
        }
        return "tool_result" if isinstance(entry, Result) else "check", fields
    if isinstance(entry, Reply) and entry.calls and entry.text:
        return "message", {"role": "assistant", "text": clip(entry.text, EVENT_CHARACTERS)}
    if isinstance(entry, Verdict) and entry.reviewer:
        return "review", {"passed": entry.acceptance == "accepted", "text": entry.review}
    if isinstance(entry, Visit):
        return "visit", {"way": entry.way, "by": entry.by}
    if isinstance(entry, Screenshot):
        url = f"/v1/jobs/{job_id}/screenshot?id={entry.screenshot_id}"
        return "screenshot", entry.model_dump(exclude={"type", "helper"}) | {"url": url}
    return None


class Journal:
    """`transcript` has the entries of the job's own agent, or of one helper, and `whole` has everyone's."""

    def __init__(self, attempt: Attempt, whole: Transcript, helper: str | None = None) -> None:
        self.attempt = attempt
        self.whole = whole
        self.transcript = whole.of(helper)
        self.helper = helper

    async def add(self, *entries: Entry, status: str | None = None, **facts: Unpack[Facts]) -> None:
        for entry in entries:
            entry.helper = self.helper
            self.mask(entry)
            if isinstance(entry, Reply) and not self.helper:
                facts["messages_read"] = len(self.said("message"))
        events = [self.signed(event) for entry in entries if (event := _event(entry, self.attempt.job.id))]
        await self.attempt.record(entries, events, status and self._shown(status), **facts)
        self.transcript.entries += entries
        self.whole.entries += entries

    async def set_status(self, status: str) -> None:
        await self.add(status=status)

    def has_status(self, status: str) -> bool:
        return self.attempt.status == self._shown(status)

    def mask(self, entry: Entry) -> None:
        # A system prompt is made of masked parts. A secret such as "project" must not garble the rest.
        if self.attempt.masks and not (isinstance(entry, Prompt) and entry.role == "system"):
            _mask(entry, self.attempt.masks)

    def said(self, topic: Topic) -> Sequence[Prompt]:
        return [prompt for prompt in self.transcript.every(Prompt) if prompt.topic == topic]

    def signed(self, event: NewEvent) -> NewEvent:
        return (event[0], {**event[1], "helper": self.helper}) if self.helper else event

    def _shown(self, status: str) -> str:
        return self.attempt.masks.hide(f"Helper: {status}" if self.helper else status)
