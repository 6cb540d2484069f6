"""The record of a job, from which any worker can continue it."""

import secrets
from collections.abc import Sequence
from itertools import takewhile
from typing import Annotated, Any, Literal, TypeVar, get_args

from pydantic import BaseModel, Field, PrivateAttr, TypeAdapter, field_validator

from guestyard.types.jobs import CheckResult, Judgement, Reason, Usage
from guestyard.types.tolerance import Open

CallStatus = Literal[
    "ok", "failed", "timeout", "cancelled", "interrupted", "uncertain", "invalid_arguments", "refused"
]
NOT_REPLAYED: tuple[CallStatus, ...] = ("refused", "invalid_arguments", "cancelled")
Topic = Literal[
    "history",
    "task",
    "message",
    "plan_change",
    "plan_approval",
    "revise",
    "no_answer",
    "call_now",
    "time",
    "stock",
    "progress",
    "repeat",
    "wrap_up",
    "visit",
    "resumed",
]
Way = Literal["command", "terminal", "port", "screen"]


# In place of a helper's name, on the calls that the job's owner made.
OWNER = "owner"
# The mark of the system prompt of an agent that is guided, as a small model needs.
GUIDED = "guided"


def new_call_id() -> str:
    return secrets.token_hex(8)


class _Entry(BaseModel):
    # The `delegate` call whose helper wrote this. None for the job's own agent, and OWNER for its owner.
    helper: str | None = None


class Prompt(_Entry):
    """Something said to the model."""

    type: Literal["prompt"] = "prompt"
    role: Open[Literal["system", "user", "assistant"]]
    text: str
    topic: Open[Topic] = "task"
    # Tells apart the prompts of one topic that are each said once.
    mark: str | None = None
    # Digests of PNGs in the blob store.
    images: list[str] = []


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


class Reply(_Entry):
    """One step: what the model said, and the calls that it asked for."""

    type: Literal["reply"] = "reply"
    text: str = ""
    calls: list[ToolCall] = []
    # Of every request for this step. `discarded` is the part spent on requests that gave no usable reply.
    usage: Usage = Usage()
    discarded: Usage = Usage()
    # Reasoning and other fields that the server wants back untouched.
    extra: dict[str, Any] = {}
    # The text is not a whole answer: a limit or a failure cut it off.
    cut: bool = False
    # The name in the settings, how long it took, and our estimate of its request.
    model: str | None = None
    seconds: float = 0
    estimated_tokens: int = 0
    # The size of the context, where the server tells it.
    context_tokens: int | None = None
    # Set on the last reply of a loop that was cut short, which could make no call and is not a step.
    wraps_up: Reason | None = None
    # The service took this step for a guided agent, and no model was asked.
    by_service: bool = False

    @property
    def is_answer(self) -> bool:
        return bool(self.text) and not (self.calls or self.cut)


# The arguments that each tool has gained since revision 1, which ignored them.
_LATER_ARGUMENTS = {
    "shell": ("cwd",),
    "read_file": ("offset", "limit", "column", "encoding", "verbatim"),
    "write_file": ("append", "encoding", "verbatim"),
    "edit_file": ("encoding",),
}
TOOLS_REVISION = 2


class Call(_Entry):
    """Written before a call runs. The generation names the runner that may run it."""

    type: Literal["call"] = "call"
    call_id: str
    name: str
    arguments: dict[str, Any]
    generation: str
    # The job's time left as the call began. Deadlines count from it, so they survive a hand-over.
    seconds_left: float = 0
    # Of the tools that ran it.
    revision: int = 1

    def arguments_to_replay(self) -> dict[str, Any]:
        """Those with which today's tool does what this call did."""
        if self.revision > 1:
            return self.arguments
        ignored = _LATER_ARGUMENTS.get(self.name, ())
        read = {name: value for name, value in self.arguments.items() if name not in ignored}
        return read | {"verbatim": True} if "verbatim" in ignored else read


class CallEnding(_Entry):
    call_id: str
    status: Open[CallStatus]
    output: str
    exit_code: int | None = None
    seconds: float = 0


class Page(BaseModel):
    """Where a page that `read_file` gave starts, counted from 1, and how many lines its file has."""

    line: int
    column: int
    lines: int
    is_last: bool

    @property
    def is_whole(self) -> bool:
        return self.is_last and self.line == self.column == 1


class KeptOutput(BaseModel):
    """The file in the guest that has a command's output, or its first `size` bytes."""

    path: str
    size: int
    is_whole: bool
    # The result's own `output` lacks a part.
    is_cut: bool


class FileChanges(BaseModel):
    """What became of the project's files while a command ran. A folder's path ends in a slash."""

    created: list[str] = []
    changed: list[str] = []
    deleted: list[str] = []
    # The number of changes that are not listed.
    more: int = 0

    @property
    def is_empty(self) -> bool:
        return not (self.created or self.changed or self.deleted or self.more)


class Result(CallEnding):
    type: Literal["result"] = "result"
    # None if the files were not watched.
    changes: FileChanges | None = None
    page: Page | None = None
    kept: KeptOutput | None = None
    # The digest of a PNG in the blob store: an image file that was read. It is not the screen.
    image: str | None = None


class SetupCall(_Entry):
    """Written before one of the job's `setup` commands runs. They count from 1, and 0 is the clone."""

    type: Literal["setup_call"] = "setup_call"
    call_id: str
    number: int
    command: str
    generation: str


class SetupResult(CallEnding):
    type: Literal["setup_result"] = "setup_result"


class Screenshot(_Entry):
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


class Compaction(_Entry):
    """What the model is sent from here on. Positions count the entries of the same agent or helper."""

    type: Literal["compaction"] = "compaction"
    # Earlier steps give way to the digest, and earlier images to a line of text.
    steps_from: int = 0
    images_from: int = 0
    # Earlier messages of the conversation that the job carries on are left out.
    history_from: int = 0
    digest: str = ""
    # These three belong together: a fallback model starts afresh.
    model: str
    result_tokens: int
    # The size of the context, where the server has shown it to be less than the settings say.
    context_tokens: int | None = None


class Fallback(_Entry):
    """Another model has taken over, for the rest of the job."""

    type: Literal["fallback"] = "fallback"
    model: str
    why: str


class Check(_Entry):
    """Written before the service runs one of the job's checks."""

    type: Literal["check"] = "check"
    call_id: str
    command: str
    generation: str


class Checked(CheckResult, _Entry):
    type: Literal["checked"] = "checked"


class Verdict(Judgement, _Entry):
    """What the service made of the last report."""

    type: Literal["verdict"] = "verdict"
    # The reviewer's model, its words, and a digest of what it was shown.
    reviewer: str | None = None
    review: str = ""
    reviewed: str | None = None
    # Why the report does not fit the job's `result_schema`.
    problem: str = ""
    usage: Usage = Usage()


class Visit(_Entry):
    """The owner or an admin stepped in. What they did in a terminal or on the screen is not recorded."""

    type: Literal["visit"] = "visit"
    way: Open[Way]
    # Who, as an owner's name.
    by: str


class Resumed(_Entry):
    """A message has sent the kept job back to work, with fresh limits. The job's first round is 0."""

    type: Literal["resumed"] = "resumed"
    round: int


def screenshot_blob(screenshot_id: str) -> str:
    return f"screenshots/{screenshot_id}.png"


_Known = (
    Prompt
    | Reply
    | Call
    | Result
    | Screenshot
    | Compaction
    | Fallback
    | Check
    | Checked
    | Verdict
    | SetupCall
    | SetupResult
    | Visit
    | Resumed
)
ENTRY_TYPES = [kind.model_fields["type"].default for kind in get_args(_Known)]


class OtherEntry(_Entry, extra="allow"):
    """An entry of a type that a later version adds."""

    type: str

    @field_validator("type")
    @classmethod
    def _is_unknown(cls, name: str) -> str:
        if name in ENTRY_TYPES:
            raise ValueError(f"is a damaged {name} entry")
        return name


Entry = Annotated[
    Annotated[_Known, Field(discriminator="type")] | OtherEntry, Field(union_mode="left_to_right")
]
ENTRY: TypeAdapter[Entry] = TypeAdapter(Entry)
E = TypeVar("E", bound=_Entry)


class Transcript(BaseModel):
    """Entries are only ever appended."""

    entries: list[Entry] = []
    _by_type: dict[type, list[Any]] = PrivateAttr(default_factory=dict)

    @property
    def is_guided(self) -> bool:
        return any(prompt.mark == GUIDED for prompt in self.every(Prompt)[:1])

    def every(self, kind: type[E]) -> Sequence[E]:
        """Indexed, so that a step costs no more as the job grows."""
        index = self._by_type
        for entry in self.entries[sum(map(len, index.values())) :]:
            index.setdefault(type(entry), []).append(entry)
        return index.get(kind, ())

    def last(self, kind: type[E]) -> E | None:
        found = self.every(kind)
        return found[-1] if found else None

    def since_reply(self, kind: type[E]) -> list[E]:
        newer = takewhile(lambda entry: not isinstance(entry, Reply), reversed(self.entries))
        found: list[E] = [entry for entry in newer if isinstance(entry, kind)]
        return found[::-1]

    def of(self, helper: str | None) -> "Transcript":
        """The entries of one helper, or of the job's own agent."""
        return Transcript(entries=[entry for entry in self.entries if entry.helper == helper])

    def replies(self) -> Sequence[Reply]:
        return self.every(Reply)

    def screenshots(self) -> Sequence[Screenshot]:
        return self.every(Screenshot)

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
        calls = {call.call_id: call for call in self.every(Call)}
        return [(calls[result.call_id], result) for result in self.every(Result)]

    def own_calls(self) -> list[tuple[Call, Result]]:
        """The finished calls that the job made itself: not its owner's."""
        return [(call, result) for call, result in self.finished_calls() if call.helper != OWNER]

    def open_calls(self) -> list[tuple[ToolCall, Call | None]]:
        """The last step's calls that have no result, each with its record if it has been started."""
        reply = self.last(Reply)
        started = {call.call_id: call for call in self.since_reply(Call)}
        finished = {result.call_id for result in self.since_reply(Result)}
        return [
            (call, started.get(call.id)) for call in (reply.calls if reply else ()) if call.id not in finished
        ]
