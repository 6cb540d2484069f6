"""The record of a job, from which any worker can continue it."""

import secrets
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, TypeAdapter

from guestyard.jobs import Usage

CallStatus = Literal["ok", "failed", "timeout", "interrupted", "uncertain", "invalid_arguments", "refused"]


def new_call_id() -> str:
    return secrets.token_hex(8)


class Prompt(BaseModel):
    """Something said to the model."""

    type: Literal["prompt"] = "prompt"
    role: Literal["system", "user"]
    text: str


class ToolCall(BaseModel):
    # Ours, because a model's ids repeat.
    id: str = Field(default_factory=new_call_id)
    model_call_id: str | None = None
    name: str
    arguments: dict[str, Any]
    # Why the call cannot run, when the model sent it broken.
    problem: str | None = None
    # Fields that we do not know, such as a signature, which the server wants back untouched.
    extra: dict[str, Any] = {}


class Reply(BaseModel):
    """One step: what the model said, and the calls that it asked for."""

    type: Literal["reply"] = "reply"
    text: str = ""
    calls: list[ToolCall] = []
    usage: Usage = Usage()
    # Reasoning and other fields that the server wants back untouched.
    extra: dict[str, Any] = {}
    # The token limit cut the text off.
    cut: bool = False


class Call(BaseModel):
    """Written before a call runs. The generation names the runner that may run it."""

    type: Literal["call"] = "call"
    call_id: str
    name: str
    arguments: dict[str, Any]
    generation: str


class Result(BaseModel):
    type: Literal["result"] = "result"
    call_id: str
    status: CallStatus
    output: str
    exit_code: int | None = None
    seconds: float = 0


class Screenshot(BaseModel):
    """Refers to a PNG in the blob store. One that no call took is for people, and the model never gets it."""

    type: Literal["screenshot"] = "screenshot"
    # A digest of the PNG, so a screen that has not changed is stored once.
    screenshot_id: str
    call_id: str | None = None
    width: int
    height: int
    # The screen's own size, before scaling.
    screen_width: int
    screen_height: int


def screenshot_blob(screenshot_id: str) -> str:
    return f"screenshots/{screenshot_id}.png"


Entry = Annotated[Prompt | Reply | Call | Result | Screenshot, Field(discriminator="type")]
ENTRY: TypeAdapter[Entry] = TypeAdapter(Entry)


class Transcript(BaseModel):
    entries: list[Entry] = []

    def replies(self) -> list[Reply]:
        return [entry for entry in self.entries if isinstance(entry, Reply)]

    def screenshots(self) -> list[Screenshot]:
        return [entry for entry in self.entries if isinstance(entry, Screenshot)]

    def last_seen(self) -> Screenshot | None:
        """The newest screenshot that the model had when it wrote its last reply."""
        newest = seen = None
        for entry in self.entries:
            if isinstance(entry, Screenshot) and entry.call_id:
                newest = entry
            elif isinstance(entry, Reply):
                seen = newest
        return seen

    def finished_calls(self) -> list[tuple[Call, Result]]:
        calls = {entry.call_id: entry for entry in self.entries if isinstance(entry, Call)}
        return [(calls[entry.call_id], entry) for entry in self.entries if isinstance(entry, Result)]

    def open_calls(self) -> list[tuple[ToolCall, Call | None]]:
        """The last step's calls that have no result, each with its record if it has been started."""
        started: dict[str, Call] = {}
        finished: set[str] = set()
        for entry in reversed(self.entries):
            if isinstance(entry, Reply):
                return [(call, started.get(call.id)) for call in entry.calls if call.id not in finished]
            if isinstance(entry, Call):
                started[entry.call_id] = entry
            elif isinstance(entry, Result):
                finished.add(entry.call_id)
        return []
