"""A job as clients see it."""

from datetime import UTC, datetime, tzinfo
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, JsonValue

from guestyard.types.network import NetworkUse
from guestyard.types.spec import InputFile, PublicSpec, Save
from guestyard.types.tolerance import Open, OpenEnum, if_unknown


class State(OpenEnum):
    CONFIRMING = "confirming"
    QUEUED = "queued"
    STARTING = "starting"
    RUNNING = "running"
    WAITING = "waiting"
    STOPPING = "stopping"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def is_final(self) -> bool:
        return self in (State.DONE, State.FAILED, State.CANCELLED)


class Reason(OpenEnum):
    COMPLETED = "completed"
    SCRIPT_FAILED = "script_failed"
    REPLAY_DIVERGED = "replay_diverged"
    TIME_LIMIT = "time_limit"
    STEP_LIMIT = "step_limit"
    TOKEN_LIMIT = "token_limit"
    COST_LIMIT = "cost_limit"
    ASKED_TO_FINISH = "asked_to_finish"
    MODEL_ERROR = "model_error"
    START_FAILED = "start_failed"
    SETUP_FAILED = "setup_failed"
    GUEST_LOST = "guest_lost"
    CRASHED = "crashed"
    SAVE_FAILED = "save_failed"
    IDLE = "idle"
    USER = "user"
    DECLINED = "declined"
    CHANGE_REQUESTED = "change_requested"
    UNCONFIRMED = "unconfirmed"
    UNANSWERED = "unanswered"
    ABANDONED = "abandoned"


_CANCELS = (Reason.USER, Reason.DECLINED, Reason.CHANGE_REQUESTED, Reason.UNCONFIRMED, Reason.ABANDONED)
# The state in which each reason leaves a job, unless the model gave a best-effort report.
ENDINGS = (
    dict.fromkeys(Reason, State.FAILED)
    | dict.fromkeys(_CANCELS, State.CANCELLED)
    | dict.fromkeys((Reason.COMPLETED, Reason.IDLE), State.DONE)
)

Acceptance = Literal["accepted", "unaccepted", "unchecked"]
AcceptanceReason = Literal[
    "checks_passed",
    "checks_failed",
    "result_invalid",
    "review_passed",
    "review_failed",
    "review_unavailable",
    "nothing_to_check",
    "cut_short",
]
RESULT_CHARACTERS = 250_000
# The options of the `ask` question that puts a plan to the owner. Any other answer asks for a change.
PLAN_OPTIONS = ["approve", "cancel"]
HELD = "An operator holds this job, and only an admin's release lets it go on."

GuestState = Literal["starting", "warm", "running", "paused", "stopping", "stop_pending", "stopped"]
# Released clients refuse any other value, so a finer cause goes in a job's `obstacle`.
WaitingFor = Literal[
    "paused", "project", "owner_cap", "deployment_cap", "instance_cap", "image_cap", "instance", "turn"
]

# Each obstacle's nearest `waiting_for`, and the words that follow "waiting for".
OBSTACLES: dict[str, tuple[WaitingFor, str]] = {
    "paused": ("paused", "an admin to resume the queue"),
    "project": ("project", "an earlier job on the same project to end"),
    "kept_job": ("project", "a kept job on the same project to be finished"),
    "owner_cap": ("owner_cap", "one of the owner's other jobs to end"),
    "deployment_cap": ("deployment_cap", "a free guest in this deployment"),
    "instance_cap": ("instance_cap", "a free guest"),
    "image_cap": ("image_cap", "a free guest of this image"),
    "instance": ("instance", "a worker that can reach an instance with this image"),
    "instance_down": ("instance", "an instance with this image to come back into service"),
    "drained": ("instance", "an admin to resume a drained instance"),
    "no_image": ("instance", "its image, which no instance has any more"),
    "no_worker": ("instance", "a worker: none is running"),
    "no_able_worker": ("instance", "a worker that can run it"),
    "workers_full": ("turn", "a worker: all of them are full"),
    "take_over": ("turn", "another worker to take over: its own has gone silent"),
    "turn": ("turn", "its turn"),
}
_STATUS = {
    State.CONFIRMING: "Waiting for confirmation",
    State.QUEUED: "Queued",
    State.STARTING: "Starting the guest",
    State.RUNNING: "Working",
    State.WAITING: "Waiting for an answer",
    State.STOPPING: "Stopping the guest",
    State.DONE: "Done",
    State.FAILED: "Failed",
    State.CANCELLED: "Cancelled",
}


def describe(state: State, obstacle: str | None = None) -> str:
    """A state as one line for a person."""
    if obstacle is None:
        return _STATUS.get(state, state.capitalize())
    _, words = OBSTACLES[obstacle]
    if state in (State.QUEUED, State.STOPPING):
        return f"{state.capitalize()}, waiting for {words}"
    return f"Waiting for {words}"


class Question(BaseModel):
    id: str
    kind: Open[Literal["confirm", "ask", "operator", "kept"]]
    text: str
    options: list[str] = []
    # An `ask` that puts a plan up for approval. The agent's own questions never are, whatever their options.
    plan: bool = False
    asked_at: float = 0
    seen: bool = False
    # When it ends unanswered, and what the job then does. The store fills both in.
    deadline: float | None = None
    on_silence: Open[Literal["run", "cancel", "fail", "end"]] | None = None

    def silence_warning(self, zone: tzinfo | None = None) -> str:
        """The deadline and what follows it as a sentence, by default in local time. Empty if unknown."""
        what = {"run": "runs", "cancel": "is cancelled", "fail": "fails", "end": "ends"}
        if self.deadline is None or self.on_silence not in what:
            return ""
        when = datetime.fromtimestamp(self.deadline, UTC).astimezone(zone)
        who = {"operator": "no admin releases it", "kept": "nobody uses it"}.get(self.kind, "nobody answers")
        return f"If {who} by {when:%Y-%m-%d %H:%M:%S %Z}, the job {what[self.on_silence]}."


class JobGuest(BaseModel):
    id: str
    instance: str
    state: Open[GuestState]


class Usage(BaseModel):
    prompt_tokens: int = 0
    completion_tokens: int = 0
    total_tokens: int = 0
    # In the currency of the models' prices.
    cost: float = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(**{name: amount + getattr(other, name) for name, amount in self})


class CheckResult(BaseModel):
    command: str
    passed: bool
    exit_code: int | None = None
    output: str = ""


class Judgement(BaseModel):
    """What the service found when it checked a report."""

    # A verdict that this version does not know must not pass for success.
    acceptance: Annotated[Acceptance, if_unknown("unaccepted")] = "unchecked"
    acceptance_reason: Open[AcceptanceReason] | None = None
    check_results: list[CheckResult] = []


class JudgedResult(Judgement):
    # A task's last answer: with a `result_schema` the value that fits it, and without one the agent's words.
    result: JsonValue = None


class Message(BaseModel):
    """What an owner says to a job while it works."""

    role: Open[Literal["user"]] = "user"
    text: str
    files: list[InputFile] = []


class Job(JudgedResult, PublicSpec):
    """What was asked for, and how it stands. Times are seconds since 1970, by Redis's clock."""

    id: str
    owner: str
    state: State
    status: str
    reason: Reason | None = None
    report: str | None = None
    exit_code: int | None = None
    question: Question | None = None
    # Of a kept job, which has its report already: the state in which it will end.
    ends_as: State | None = None
    # Nobody answered its `if_watched` confirmation, so it went ahead.
    ran_unconfirmed: bool = False
    guest: JobGuest | None = None
    attempts: int = 0
    steps: int = 0
    seconds: float = 0
    usage: Usage = Usage()
    queue_position: int | None = None
    waiting_for: Open[WaitingFor] | None = None
    # A key of OBSTACLES, or one that a later version adds.
    obstacle: str | None = None
    # The files that the job started with, its uploads among them, and its last save.
    base: Save | None = None
    saved: Save | None = None
    # What the last save left out, or why it failed.
    files_note: str | None = None
    files_url: str | None = None
    release_url: str | None = None
    release_note: str | None = None
    # None if its guest has asked for no host, or if its provider cannot see them.
    network_use: NetworkUse | None = None
    created_at: float
    started_at: float | None = None
    finished_at: float | None = None

    @property
    def has_result(self) -> bool:
        """Tells a null that fits the schema from no result."""
        was_tried = self.result_schema is not None and self.acceptance_reason is not None
        return self.result is not None or (was_tried and self.acceptance != "unaccepted")

    @property
    def has_ended(self) -> bool:
        """Also in a final state that this version does not know."""
        return self.state.is_final or self.finished_at is not None

    @property
    def outcome(self) -> State | None:
        """The state in which it has ended, or in which a kept job will."""
        return self.state if self.has_ended else self.ends_as

    @property
    def is_kept(self) -> bool:
        """It has its report, and waits with its guest running."""
        return self.question is not None and self.question.kind == "kept"


class JobPage(BaseModel):
    jobs: list[Job]
    next: str | None = None


class Event(BaseModel):
    """Each type adds its own fields, as attributes."""

    model_config = ConfigDict(extra="allow")

    id: int
    job_id: str
    type: str
    at: float

    @property
    def is_final(self) -> bool:
        # Only a final state comes with a reason, which tells it from others that this version does not know.
        fields = self.model_extra or {}
        return self.type == "state" and (State(fields["state"]).is_final or bool(fields.get("reason")))


class Outcome(BaseModel):
    """How a job ends, once its guest is off."""

    state: Literal[State.DONE, State.FAILED, State.CANCELLED]
    reason: Reason
    report: str
    exit_code: int | None = None
    judgement: JudgedResult | None = None

    @classmethod
    def failed(cls, reason: Reason, report: str) -> "Outcome":
        return cls(state=State.FAILED, reason=reason, report=report)

    def noting(self, note: str) -> "Outcome":
        return self.model_copy(update={"report": f"{self.report}\n\n{note}".strip()})
