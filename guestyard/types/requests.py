"""What clients send, and how it is checked."""

import json
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, JsonValue, model_validator

from guestyard.types.git_sources import GitRef, GitUrl
from guestyard.types.network import NetworkRule
from guestyard.types.text import is_storable, one_line, storable
from guestyard.types.variables import Secrets, Variables, check_names_differ

MAX_TEXT = 20_000
MAX_DEPTH = 20
# A schema takes two levels for each of its value's.
MAX_SCHEMA_DEPTH = 64
PROJECT_NAME = r"[a-z0-9][a-z0-9-]{0,29}[a-z0-9]"
PROJECT_RULE = "a project name is 2 to 31 lower-case letters, digits and inner hyphens"
AGENT_NAME = r"[a-z0-9][a-z0-9._-]{0,62}"
AGENT_RULE = "an agent's name is a lower-case letter or digit, then up to 62 of those, '.', '_' or '-'"

JobKind = Literal["task", "script", "replay", "manual"]
# The field of a request that asks for each kind.
FIELD_OF_KIND: dict[JobKind, str] = {
    "task": "task",
    "script": "script",
    "replay": "calls",
    "manual": "manual",
}
ConfirmMode = Literal["never", "if_watched", "required"]
Keep = Literal["never", "on_failure", "always"]
Priority = Literal["high", "normal", "low"]
Decision = Literal["run", "change", "cancel"]
ReplayableTool = Literal[
    "shell",
    "read_file",
    "write_file",
    "edit_file",
    "screenshot",
    "click",
    "drag",
    "scroll",
    "type_text",
    "press_keys",
]


def matching(pattern: str, rule: str) -> AfterValidator:
    """Like pydantic's `pattern`, but the error states the rule in words."""

    def check(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(rule)
        return value

    return AfterValidator(check)


def explain(error: Mapping[str, Any], noun: str = "field") -> tuple[str, str]:
    """One pydantic error as a dotted name and a message. The input, which may be a secret, is left out."""
    field = ".".join(one_line(storable(str(part)), 60) for part in error["loc"] if part != "[key]")
    messages = {
        "extra_forbidden": f"there is no such {noun}; check the spelling or remove it",
        "missing": f"this {noun} is required",
    }
    return field, messages.get(error["type"]) or error["msg"].removeprefix("Value error, ")


def _storable(text: str) -> str:
    if not is_storable(text):
        raise ValueError("must not hold NUL characters or lone surrogates; remove them")
    return text


def _storable_within(value: JsonValue, depth: int = 0, most: int = MAX_DEPTH) -> JsonValue:
    if depth > most:
        raise ValueError(f"must not be nested more than {most} deep")
    if isinstance(value, str):
        _storable(value)
    elif isinstance(value, dict | list):
        for part in [*value, *value.values()] if isinstance(value, dict) else value:
            _storable_within(part, depth + 1, most)
    return value


def _small_schema(schema: JsonValue) -> JsonValue:
    if len(json.dumps(schema, ensure_ascii=False, separators=(",", ":"))) > MAX_TEXT:
        raise ValueError(f"must be at most {MAX_TEXT} characters as JSON, since the agent has to read it")
    return _storable_within(schema, most=MAX_SCHEMA_DEPTH)


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be empty")
    return text


Text = Annotated[str, Field(max_length=MAX_TEXT), AfterValidator(_storable)]
ShortText = Annotated[str, Field(max_length=200), AfterValidator(_storable)]
FilledText = Annotated[Text, AfterValidator(_not_blank)]
Arguments = Annotated[dict[str, JsonValue], AfterValidator(_storable_within)]
Commands = Annotated[list[FilledText], Field(max_length=20)]
ResultSchema = Annotated[dict[str, JsonValue], AfterValidator(_small_schema)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, data: object) -> object:
        return (
            {name: value for name, value in data.items() if value is not None}
            if isinstance(data, dict)
            else data
        )


class JobLimits(Body):
    seconds: Annotated[float, Field(gt=0)] | None = None
    steps: Annotated[int, Field(gt=0)] | None = None
    tokens: Annotated[int, Field(gt=0, le=10**12)] | None = None
    cost: Annotated[float, Field(gt=0)] | None = None


class RecordedCall(Body):
    """A tool call to run again. `ok` says whether it succeeded when it was recorded."""

    name: ReplayableTool
    arguments: Arguments
    ok: bool = True


class Source(Body):
    """The upload of a zip, a tar or a git bundle. Or a repository, which the guest clones."""

    upload: ShortText | None = None
    git: GitUrl | None = None
    ref: GitRef | None = None

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if (self.upload is None) == (self.git is None):
            raise ValueError("send exactly one of upload and git")
        if self.ref and not self.git:
            raise ValueError("ref goes only with git; leave it out")
        return self


class JobOptions(Body):
    """The fields that go from a request into the job's spec as they are. Declare a new one here.

    Its default must mean what its absence meant, because stored jobs lack it.
    """

    task: FilledText | None = None
    script: Annotated[str, AfterValidator(_storable), AfterValidator(_not_blank)] | None = None
    # No agent and no script: its owner makes the calls.
    manual: bool = False
    project: Annotated[str, matching(PROJECT_NAME, PROJECT_RULE)] | None = None
    unattended: bool = False
    labels: Annotated[dict[ShortText, ShortText], Field(max_length=32)] = {}
    checks: Commands = []
    result_schema: ResultSchema | None = None
    plan: bool = False
    # None stands for the image's rule.
    network: NetworkRule | None = None
    setup: Commands = []
    env: Variables = {}
    # When the guest stays after the report.
    keep: Keep = "never"
    # Among the queued jobs of its own owner.
    priority: Priority = "normal"


class JobRequest(JobOptions):
    # The API resolves these first, against the settings, the caller's key, uploads and earlier jobs.
    calls: Annotated[list[RecordedCall], Field(min_length=1)] | None = None
    image: ShortText | None = None
    model: ShortText | None = None
    confirm: ConfirmMode = "never"
    limits: JobLimits = JobLimits()
    files: Annotated[list[ShortText], Field(max_length=100)] = []
    source: Source | None = None
    follows: ShortText | None = None
    secrets: Secrets = Field(default={}, exclude=True, repr=False)

    @property
    def kind(self) -> JobKind:
        return self._kinds()[0]

    def _kinds(self) -> list[JobKind]:
        return [kind for kind, name in FIELD_OF_KIND.items() if getattr(self, name)]

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if len(self._kinds()) != 1:
            _, *others, last = FIELD_OF_KIND.values()
            raise ValueError(
                f"send exactly one of task (prose for the agent), {', '.join(others)} and {last}"
            )
        return self

    @model_validator(mode="after")
    def _each_name_once(self) -> Self:
        check_names_differ(self.env, self.secrets)
        return self


class ReplayRequest(Body):
    # The job's own were deleted when it ended.
    secrets: Secrets = Field(default={}, exclude=True, repr=False)


class CancelRequest(Body):
    # Destroy the guest at once, with no last save.
    discard: bool = False


class AnswerRequest(Body):
    question_id: ShortText
    decision: Decision | None = None
    text: Text | None = None


class MessageRequest(Body):
    text: FilledText
    files: Annotated[list[ShortText], Field(max_length=10)] = []
